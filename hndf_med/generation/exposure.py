"""How closely a generator's mean, slope and modes can be fitted to a shape. `training.privacy` says why it matters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hndf_med.generation.cohort import FieldCohort, LinearPart
from hndf_med.geometry.spaces import Array, Points
from hndf_med.training import privacy

_VERTICES = 640  # errors are measured at about so many, which are spread evenly since vertices are in spatial order


@dataclass(frozen=True, eq=False)
class Exposure:
    """Fits to this cohort's shapes, made in each way that is open to someone who holds the generator."""

    cohort: FieldCohort

    def allowance(self, most_modes: int) -> privacy.Allowance | None:
        """What a generator of this cohort can bear."""
        cohort = self.cohort

        def errors(count: int, weights: Array, chosen: Array) -> Array:
            linear = LinearPart.of(cohort.amplitudes, cohort.sizes, count, weights)
            directions = np.r_[[linear.slope], linear.modes]
            return self.errors(cohort.mean_field(linear, weights), directions, np.flatnonzero(chosen))

        return privacy.allowance(errors, len(cohort.fields), most_modes)

    def errors(self, mean_field: Array, directions: Array, cases: Array) -> Array:
        """(3, cases) errors of least-squares fits of a mean, and of (directions, 3 x waves) amplitudes.

        They are of the fit to the amplitudes, to the mesh as it lies, and to the aligned mesh at its own size.
        """
        cohort = self.cohort
        mean_amplitudes = cohort.basis.amplitudes(mean_field[None])[0]
        axes = privacy.orthonormal(directions)

        mean_mesh = self._mesh(mean_field)
        motions = directions.reshape(len(directions), 3, -1) @ self._waves
        mesh_axes = privacy.orthonormal(motions.mT.reshape(len(motions), -1))

        def measure(case: int) -> list[float]:
            amplitudes = cohort.amplitudes[case]
            mesh = self._mesh(cohort.fields[case])
            return [
                float(np.linalg.norm(privacy.nearest_in_span(amplitudes, mean_amplitudes, axes) - amplitudes)),
                privacy.mean_distance(privacy.nearest_in_span(mesh, mean_mesh, mesh_axes), mesh),
                privacy.aligned_fit_error(cohort.scales_mm[case] * mesh, mean_mesh, mesh_axes),
            ]

        return np.transpose([measure(case) for case in cases])

    @cached_property
    def _waves(self) -> Array:
        return self._mesh(self.cohort.basis.smooth_waves).T

    def _mesh(self, field: Array) -> Points:
        """Some of its vertices."""
        return field.T[:: max(field.shape[1] // _VERTICES, 1)]
