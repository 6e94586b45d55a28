"""All the measures of a set of meshes, case by case and as a cohort."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from hndf_med.evaluation.correspondence import landmark_errors_mm, part_agreement_percent, stretch
from hndf_med.evaluation.metrics import MeshScore, score_mesh
from hndf_med.evaluation.reference import reference_surface
from hndf_med.geometry.distance import signed_distance
from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface, in_correspondence
from hndf_med.geometry.voxelise import mask_of
from hndf_med.shapes.shape import Shape

_FEWEST = 3  # cases, for a mean shape or a majority to compare each with


@dataclass(frozen=True, eq=False)
class Evaluated:
    """A mesh with its score, the mask's label nearest each vertex if it has several, and the case's landmarks."""

    mesh: Surface
    score: MeshScore
    parts: Array | None
    landmarks: Mapping[str, Points]
    warnings: Sequence[str] = ()
    between: int | None = None  # pairs of triangles in which it crosses the patient's other organs


def evaluate_mesh(mesh: Surface, shape: Shape, landmarks: Mapping[str, Points], *, paper: bool = False) -> Evaluated:
    reference = reference_surface(shape, paper=paper)
    score = score_mesh(mesh, reference, shape.mask or mask_of(shape.surface))
    parts = None if shape.parts is None else shape.parts[KDTree(shape.surface.vertices).query(mesh.vertices)[1]]

    warnings = list(shape.warnings)
    if score.dice == 0:
        warnings.append("the mesh misses the mask: check that it is that case's, and tag it SPACE=RAS if it is in RAS")
    if landmarks and signed_distance(shape.surface, np.concatenate([*landmarks.values()])).min() > reference.radius / 2:
        warnings.append("the landmarks lie far from the organ and were not used: check their case and coordinates")
        landmarks = {}
    return Evaluated(mesh, score, parts, landmarks, warnings)


def nearest_landmarks(landmarks: Mapping[str, Points], meshes: Mapping[str, Surface], organ: str) -> dict[str, Points]:
    """Those that lie nearer to `organ` than to the patient's other meshes."""

    def nearest(band: Points) -> str:
        return min(meshes, key=lambda name: float(signed_distance(meshes[name], band).mean()))

    return {name: band for name, band in landmarks.items() if nearest(band) == organ}


def cohort_measures(cases: Sequence[Evaluated]) -> dict[str, float]:
    """The lines of cohort.csv: the mean of each score and, where the meshes correspond, how well they do."""
    measures: dict[str, float] = {"cases": len(cases)}
    if not cases:
        return measures

    for name in asdict(cases[0].score):
        measures[name] = float(np.mean([getattr(case.score, name) for case in cases]))
    if crossings := [case.between for case in cases if case.between is not None]:
        measures["between"] = float(np.mean(crossings))
    measures["worst_dice"] = min(case.score.dice for case in cases)

    # The other side of a pair is written with its triangles reversed.
    first = cases[0].mesh
    windings = (first, Surface(first.vertices, first.faces[:, ::-1]))
    if all(any(in_correspondence(case.mesh, wound) for wound in windings) for case in cases):
        measures |= _correspondence([replace(case, mesh=first.with_vertices(case.mesh.vertices)) for case in cases])
    return measures


def _correspondence(cases: Sequence[Evaluated]) -> dict[str, float]:
    measures = {}
    if len(cases) >= _FEWEST:
        measures["stretch"] = stretch([case.mesh for case in cases])

    parts = [case.parts for case in cases if case.parts is not None]
    if len(parts) >= _FEWEST:
        meshes = [case.mesh for case in cases if case.parts is not None]
        measures["parts_percent"] = part_agreement_percent(meshes, parts)

    errors = landmark_errors_mm([(case.mesh, case.landmarks) for case in cases])
    return measures | {f"{name}_mm": error for name, error in errors.items()}
