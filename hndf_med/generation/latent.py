"""A shape as the generator sees it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation
from torch import Tensor

from hndf_med.geometry.spaces import Array, affine_from
from hndf_med.geometry.surface import Surface
from hndf_med.model.organ import OrganModel
from hndf_med.model.warp import Warp
from hndf_med.registration.fit import fit_vertices

_EVALUATIONS = 14


@dataclass(frozen=True, eq=False)
class Latent:
    """The coarsest stage's triplanes, and what the finer stages do rather than their planes.

    The finer stages undo each other's creases, and one motion can come from many sets of their planes. Their planes
    therefore mix badly: samples come out faceted. Their net motion mixes well, and planes are fitted to it afterwards.

    Attributes:
        planes: The coarsest stage's.
        detail: (vertices, 3) motions of the template's vertices, in model space, before that stage.
        turn: A rotation vector from the template's orientation.
        log_volume: Of millilitres.
    """

    planes: Tensor
    detail: Tensor
    turn: Array
    log_volume: float

    @staticmethod
    def of(warp: Warp, surface: Surface) -> "Latent":
        flow, (planes, *finer), linear = warp.model.flow, warp.code, warp.pose[:3, :3]
        vertices = flow.tensor(warp.model.template.vertices)
        detail = flow.to_patient([0 * planes, *finer], vertices, (1, *warp.steps[1:])) - vertices
        turn = Rotation.from_matrix(linear / np.cbrt(np.linalg.det(linear))).as_rotvec()
        return Latent(planes.cpu(), detail.cpu(), turn, float(np.log(abs(surface.volume) / 1000)))

    def state(self) -> dict[str, Any]:
        return vars(self) | {"turn": self.turn.tolist()}

    @staticmethod
    def from_state(state: Mapping[str, Any]) -> "Latent":
        return Latent(**{**state, "turn": np.array(state["turn"])})

    def toward(self, other: "Latent", share: float) -> "Latent":
        """Mixed velocities bend an organ where mixed vertices would shrink it."""
        ours, theirs = vars(self).values(), vars(other).values()
        return Latent(*(a + share * (b - a) for a, b in zip(ours, theirs, strict=True)))

    def warp(self, model: OrganModel) -> Warp:
        """The flow of this shape, at its volume and centred on the origin."""
        code, goal = model.flow.zero_code(), model.template.vertices + self.detail.numpy()
        for stage in range(1, len(code)):
            code = list(fit_vertices(model, model.template, code, stage, goal, _EVALUATIONS))
        warp = Warp(model, [self.planes.to(model.flow.device), *code[1:]], np.eye(4))
        draft = warp.surface()
        linear = Rotation.from_rotvec(self.turn).as_matrix() * np.cbrt(1000 * np.exp(self.log_volume) / draft.volume)
        centre = np.average(draft.vertices, axis=0, weights=draft.vertex_areas)
        return replace(warp, pose=affine_from(linear, -linear @ centre))
