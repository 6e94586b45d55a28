"""One patient's map to and from the template."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from hndf_med.flow.flow import Code
from hndf_med.geometry.spaces import Affine, Array, Points, apply_affine
from hndf_med.geometry.surface import Surface
from hndf_med.model.implicit import refined_level_set
from hndf_med.model.organ import OrganModel

_IMPLICIT_CELLS = 256
_ROUGHNESS = 3  # a rough warp takes this many times fewer steps
_FEWEST_ROUGH_STEPS = 3


@dataclass(frozen=True, eq=False)
class Warp:
    """The flow of one shape's triplanes, then its pose. Points are in LPS millimetres on both sides.

    Attributes:
        model: The model whose template and decoders are meant.
        code: The triplanes.
        pose: The similarity that places the deformed `template_mm` in the patient.
        steps: The solver's steps in each stage. `untangle` chooses them.
    """

    model: OrganModel
    code: Code
    pose: Affine
    steps: tuple[int, ...] = ()

    @property
    def edge_mm(self) -> float:
        """The model's unit of length, at this patient's size."""
        return self.model.edge * float(np.linalg.norm((self.pose @ self.model.to_mm)[0, :3]))

    @property
    def rough(self) -> "Warp":
        """The same map in fewer steps, for the nodes of a grid. Interpolating between those errs far more."""
        return replace(self, steps=tuple(max(-(-count // _ROUGHNESS), _FEWEST_ROUGH_STEPS) for count in self.steps))

    def to_patient(self, points_mm: Points) -> Points:
        """Carry points (..., 3) from the template to the patient."""
        return self._carry(self.model.flow.to_patient, points_mm, self.model.to_mm, self.pose @ self.model.to_mm)

    def to_template(self, points_mm: Points) -> Points:
        """Carry points (..., 3) from the patient to the template."""
        return self._carry(self.model.flow.to_template, points_mm, self.pose @ self.model.to_mm, self.model.to_mm)

    def surface(self) -> Surface:
        """The template's mesh in the patient, rounded as files hold it, so that what is checked is what is written."""
        template = self.model.template_mm
        return template.with_vertices(self.to_patient(template.vertices).astype(np.float32).astype(float))

    def scaffold(self) -> Points:
        """The scaffold's vertices in the patient."""
        return self.to_patient(apply_affine(self.model.to_mm, self.model.scaffold.vertices))

    def level_set(self) -> Surface:
        """The implicit reconstruction: the zero level of the implicit template after eq. 1, by marching cubes."""
        model = self.model

        def distances(points_mm: Points) -> Array:
            points = apply_affine(np.linalg.inv(model.to_mm), self.to_template(points_mm))
            return model.implicit(model.flow.tensor(points)).cpu().numpy()

        return refined_level_set(distances, self.surface(), _IMPLICIT_CELLS)

    def arrays(self) -> dict[str, Array]:
        planes = {f"planes_{k}": stage.cpu().numpy() for k, stage in enumerate(self.code)}
        return {"pose": self.pose, "steps": np.array(self.steps, int), **planes}

    @staticmethod
    def from_arrays(model: OrganModel, arrays: Mapping[str, Array]) -> "Warp":
        code = [model.flow.tensor(arrays[f"planes_{k}"]) for k in range(len(model.flow.decoders))]
        return Warp(model, code, arrays["pose"], tuple(arrays["steps"].tolist()))

    def _carry(self, way: Callable[..., Tensor], points_mm: Points, source: Affine, target: Affine) -> Points:
        points = self.model.flow.tensor(apply_affine(np.linalg.inv(source), np.reshape(points_mm, (-1, 3))))
        moved = way(self.code, points, self.steps)
        return apply_affine(target, moved.cpu().numpy().astype(float)).reshape(np.shape(points_mm))
