"""A shape as the generator sees it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from hndf_med.geometry.spaces import Affine, Array, Points, affine_from, apply_affine, best_similarity
from hndf_med.geometry.surface import Surface
from hndf_med.model.layout import centre_of
from hndf_med.model.organ import OrganModel
from hndf_med.model.warp import Warp
from hndf_med.registration.fit import fit_vertices

_EVALUATIONS = 14  # of the energy, when a finer stage's planes are fitted to the detail

# How much the parts of a latent count in its row, beside the planes.
_ROTATION_WEIGHT = 30.0  # enough for the modes to hold all of the rotation
_DETAIL_WEIGHT = 3.0


@dataclass(frozen=True, eq=False)
class Latent:
    """The coarsest stage's triplanes, and what the finer stages do rather than their planes.

    The finer stages undo each other's creases, and one motion can come from many sets of their planes. Their planes
    therefore mix badly: samples come out faceted. Their net motion mixes well, and planes are fitted to it afterwards.

    Attributes:
        planes: The coarsest stage's.
        detail: (vertices, 3) motions of the template's vertices, in model space, before that stage.
        rotation: A rotation vector from the template's orientation.
        log_volume: Of millilitres.
    """

    planes: Tensor
    detail: Tensor
    rotation: Array
    log_volume: float

    @staticmethod
    def of(warp: Warp, surface: Surface) -> "Latent":
        flow = warp.model.flow
        planes, *finer = warp.code
        vertices = flow.tensor(warp.model.template.vertices)
        detail = flow.to_patient([0 * planes, *finer], vertices, (1, *warp.steps[1:])) - vertices

        rotation = _rotation_of(warp.pose)
        return Latent(planes.cpu(), detail.cpu(), rotation, float(np.log(abs(surface.signed_volume) / 1000)))

    def row(self) -> Tensor:
        """All but the volume as one vector, in which the generator's modes lie."""
        rotation = _ROTATION_WEIGHT * torch.tensor(self.rotation).float()
        return torch.cat([rotation, self.planes.flatten(), _DETAIL_WEIGHT * self.detail.flatten()])

    @staticmethod
    def from_row(row: Tensor, planes_shape: torch.Size, log_volume: float = 0.0) -> "Latent":
        rotation, planes, detail = row.tensor_split([3, 3 + planes_shape.numel()])
        return Latent(
            planes.view(planes_shape),
            detail.view(-1, 3) / _DETAIL_WEIGHT,
            rotation.double().numpy() / _ROTATION_WEIGHT,
            log_volume,
        )

    def state(self) -> dict[str, Any]:
        return vars(self) | {"rotation": self.rotation.tolist()}

    @staticmethod
    def from_state(state: Mapping[str, Any]) -> "Latent":
        return Latent(**{**state, "rotation": np.array(state["rotation"])})

    def toward(self, other: "Latent", share: float) -> "Latent":
        """Mixed velocities bend an organ where mixed vertices would shrink it."""
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Latent(*(ours + share * (theirs - ours) for ours, theirs in pairs))

    def warp(self, model: OrganModel, centre_mm: Points | float = 0.0) -> Warp:
        """The flow of this shape, at its volume and with its centre there."""
        code = model.flow.zero_code()
        goal = model.template.vertices + self.detail.numpy()
        for stage in range(1, len(code)):
            code = list(fit_vertices(model, model.template, code, stage, goal, _EVALUATIONS))

        warp = Warp(model, [self.planes.to(model.flow.device), *code[1:]], np.eye(4))
        return replace(warp, pose=self._pose(warp.surface(), centre_mm))

    def surface(self, model: OrganModel, centre_mm: Points) -> Surface:
        """Nearly the mesh of `warp`, with no planes fitted to the detail. Nothing is guaranteed of it."""
        unposed = self._unposed(model)
        return unposed.transformed(self._pose(unposed, centre_mm))

    def deformed(self, model: OrganModel, goal: Surface) -> "Latent":
        """The latent whose `surface` is `goal`, which differs smoothly from this one's. The planes do what they can."""
        flow = model.flow
        pose = best_similarity(self._unposed(model).vertices, goal.vertices)
        vertices = apply_affine(np.linalg.inv(pose @ model.to_mm), goal.vertices)

        detailed = model.template.with_vertices(model.template.vertices + self.detail.numpy())
        [planes] = fit_vertices(model, detailed, [self.planes.to(flow.device)], 0, vertices, _EVALUATIONS)
        detail = flow.to_template([planes], flow.tensor(vertices)) - flow.tensor(model.template.vertices)
        return Latent(planes.cpu(), detail.cpu(), _rotation_of(pose), self.log_volume)

    def _unposed(self, model: OrganModel) -> Surface:
        detailed = model.flow.tensor(model.template.vertices + self.detail.numpy())
        vertices = model.flow.leg(0, self.planes.to(model.flow.device), detailed).cpu().numpy()
        return model.template.with_vertices(vertices.astype(float)).transformed(model.to_mm)

    def _pose(self, unposed: Surface, centre_mm: Points | float) -> Affine:
        scale = np.cbrt(1000 * np.exp(self.log_volume) / unposed.volume)
        linear = scale * Rotation.from_rotvec(self.rotation).as_matrix()
        return affine_from(linear, centre_mm - linear @ centre_of(unposed))


def _rotation_of(similarity: Affine) -> Array:
    linear = similarity[:3, :3]
    return np.asarray(Rotation.from_matrix(linear / np.cbrt(np.linalg.det(linear))).as_rotvec())
