"""A shape between its mesh and its warp, in a form that can be mixed with another."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation
from torch import Tensor

from hndf_med.geometry.spaces import Affine, Array, Points, affine_from, apply_affine, best_similarity
from hndf_med.geometry.surface import Surface
from hndf_med.model.layout import centre_of
from hndf_med.model.organ import OrganModel
from hndf_med.model.warp import Warp
from hndf_med.registration.fit import fit_vertices

# Evaluations of the energy, when a stage's planes are fitted to a shape. The finest must keep its texture.
_COARSE_EVALUATIONS = 20
_MIDDLE_EVALUATIONS = 10
_FINE_EVALUATIONS = 26
_COARSE_VERTICES = 1000  # about so many guide the coarsest stage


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

    @staticmethod
    def fitted(model: OrganModel, goal: Surface) -> "Latent":
        """The latent whose `surface` is `goal`. The planes do what they can, and the detail the rest."""
        flow = model.flow
        pose = best_similarity(model.template_mm.vertices, goal.vertices)
        vertices = apply_affine(np.linalg.inv(pose @ model.to_mm), goal.vertices)

        some = slice(None, None, max(len(vertices) // _COARSE_VERTICES, 1))
        guides = Surface(model.template.vertices[some], model.template.faces[:0])
        [planes] = fit_vertices(model, guides, flow.zero_code()[:1], 0, vertices[some], _COARSE_EVALUATIONS)
        detail = flow.to_template([planes], flow.tensor(vertices)) - flow.tensor(model.template.vertices)
        return Latent(planes.cpu(), detail.cpu(), _rotation_of(pose), float(np.log(goal.volume / 1000)))

    def toward(self, other: "Latent", share: float) -> "Latent":
        """Mixed velocities bend an organ where mixed vertices would shrink it."""
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Latent(*(ours + share * (theirs - ours) for ours, theirs in pairs))

    def warp(self, model: OrganModel, centre_mm: Points | float = 0.0) -> Warp:
        """The flow of this shape, at its volume and with its centre there."""
        code = model.flow.zero_code()
        goal = model.template.vertices + self.detail.numpy()
        for stage in range(1, len(code)):
            evaluations = _FINE_EVALUATIONS if stage == len(code) - 1 else _MIDDLE_EVALUATIONS
            code = list(fit_vertices(model, model.template, code, stage, goal, evaluations))

        warp = Warp(model, [self.planes.to(model.flow.device), *code[1:]], np.eye(4))
        return replace(warp, pose=self._pose(warp.surface(), centre_mm))

    def surface(self, model: OrganModel, centre_mm: Points | float = 0.0) -> Surface:
        """Nearly the mesh of `warp`, with no planes fitted to the detail. Nothing is guaranteed of it."""
        unposed = self._unposed(model)
        return unposed.transformed(self._pose(unposed, centre_mm))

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
