"""How closely a generator's mean, slope and modes can be fitted to a shape. `training.privacy` says why it matters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from hndf_med.generation.gaussian import LinearPart
from hndf_med.generation.latent import Latent
from hndf_med.geometry.spaces import Array, Points, superimposed
from hndf_med.model.organ import OrganModel
from hndf_med.training import privacy

_VERTICES = 320  # errors are measured at about so many, which are spread evenly since vertices are in spatial order


@dataclass(frozen=True, eq=False)
class Exposure:
    """Fits to these latents, made in each way that is open to someone who holds the generator."""

    model: OrganModel
    latents: Sequence[Latent]

    def allowance(self, most_modes: int) -> privacy.Allowance | None:
        """What a generator of these latents can bear."""
        log_volumes = np.array([latent.log_volume for latent in self.latents])
        sizes = (log_volumes - log_volumes.mean()) / (log_volumes.std() + 1e-6)

        def errors(count: int, weights: Array, chosen: Array) -> Array:
            return self.errors(LinearPart.of(self._rows, sizes, count, weights), np.flatnonzero(chosen))

        return privacy.allowance(errors, len(self.latents), most_modes)

    def errors(self, linear: LinearPart, cases: Array) -> Array:
        """(4, cases) errors of least-squares fits.

        The first three are of the fit to the latent: in its row, on its mesh as it lies, and on its mesh after
        alignment. The last is of the fit of the modes' motions to the mesh itself. The last two are millimetres.
        """
        directions = np.concatenate([linear.slope[None], linear.modes])
        axes = privacy.orthonormal(directions)

        mean_mesh = self._mesh(linear.mean)
        motions = [self._mesh(linear.mean + direction) - mean_mesh for direction in directions]
        mesh_axes = privacy.orthonormal(np.reshape(motions, (len(motions), -1)))

        def measure(case: int) -> list[float]:
            row = privacy.nearest_in_span(self._rows[case], linear.mean, axes)
            fitted = self._mesh(row)
            mesh = self._meshes[case]
            mesh_mm = mesh * np.cbrt(1000 * np.exp(self.latents[case].log_volume) / self._volumes[case])
            return [
                float(np.linalg.norm(row - self._rows[case])),
                privacy.mean_distance(fitted, mesh),
                privacy.mean_distance(superimposed(fitted, mesh_mm), mesh_mm),
                privacy.aligned_fit_error(mesh_mm, mean_mesh, mesh_axes),
            ]

        return np.transpose([measure(case) for case in cases])

    @cached_property
    def _rows(self) -> Array:
        return torch.stack([latent.row() for latent in self.latents]).numpy()

    @cached_property
    def _meshes(self) -> list[Points]:
        return [self._mesh(row) for row in self._rows]

    @cached_property
    def _volumes(self) -> list[float]:
        return [self.model.template.with_vertices(self._vertices(latent, 1)).volume for latent in self.latents]

    def _mesh(self, row: Array) -> Points:
        """Some vertices of a row's shape, centred."""
        latent = Latent.from_row(torch.from_numpy(row), self.latents[0].planes.shape)
        vertices = self._vertices(latent, max(len(latent.detail) // _VERTICES, 1))
        return vertices - vertices.mean(0)

    def _vertices(self, latent: Latent, stride: int) -> Points:
        """At the size of `template_mm`."""
        flow = self.model.flow
        detailed = flow.tensor(self.model.template.vertices[::stride] + latent.detail[::stride].numpy())
        vertices = flow.leg(0, latent.planes.to(flow.device), detailed).cpu().numpy()
        return np.asarray(vertices @ (Rotation.from_rotvec(latent.rotation).as_matrix() @ self.model.to_mm[:3, :3]).T)
