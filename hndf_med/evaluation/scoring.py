"""All the measures of a set of meshes, case by case and as a cohort."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

import numpy as np
from scipy.spatial import KDTree

from hndf_med.evaluation.correspondence import landmark_errors_mm, part_agreement_percent, stretch
from hndf_med.evaluation.metrics import MeshScore, score_mesh
from hndf_med.evaluation.reference import reference_surface
from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface, in_correspondence
from hndf_med.geometry.voxelise import mask_of
from hndf_med.shapes.shape import Shape


@dataclass(frozen=True, eq=False)
class Evaluated:
    """A mesh with its score, the mask's label nearest each vertex if it has several, and the case's landmarks."""

    mesh: Surface
    score: MeshScore
    parts: Array | None
    landmarks: Mapping[str, Points]


def evaluate_mesh(mesh: Surface, shape: Shape, landmarks: Mapping[str, Points], *, paper: bool = False) -> Evaluated:
    reference = reference_surface(shape, paper=paper)
    parts = None if shape.parts is None else shape.parts[KDTree(shape.surface.vertices).query(mesh.vertices)[1]]
    return Evaluated(mesh, score_mesh(mesh, reference, shape.mask or mask_of(shape.surface)), parts, landmarks)


def cohort_measures(cases: Sequence[Evaluated]) -> dict[str, float]:
    """The mean of each score and, where the meshes correspond and enough cases allow, the correspondence."""
    measures: dict[str, float] = {"cases": len(cases)}
    if not cases:
        return measures
    scores, meshes = [asdict(case.score) for case in cases], [case.mesh for case in cases]
    measures |= {key: float(np.mean([score[key] for score in scores])) for key in scores[0]}
    measures["worst_dice"] = min(case.score.dice for case in cases)
    if not all(in_correspondence(mesh, meshes[0]) for mesh in meshes):
        return measures
    if len(cases) > 2:
        measures["stretch"] = stretch(meshes)
    if len(parts := [case.parts for case in cases if case.parts is not None]) > 2:
        measures["parts_percent"] = part_agreement_percent([c.mesh for c in cases if c.parts is not None], parts)
    errors = landmark_errors_mm([(case.mesh, case.landmarks) for case in cases])
    return measures | {f"{name}_mm": error for name, error in errors.items()}
