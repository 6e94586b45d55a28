"""Whether vertex i is the same anatomy in every case. A close fit alone says nothing of that."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from hndf_med.geometry.procrustes import procrustes
from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface, unmirrored


def stretch(meshes: Sequence[Surface]) -> float:
    """How unevenly the mean shape is stretched onto a case: the SD of the edges' log length ratios, averaged."""
    shapes = procrustes(np.stack([unmirrored(mesh).vertices for mesh in meshes]), remove_size=True)[0]
    first, second = meshes[0].edges.T

    def log_lengths(vertices: Points) -> Array:
        return np.log(np.linalg.norm(vertices[first] - vertices[second], axis=1))

    usual = log_lengths(shapes.mean(0))
    return float(np.mean([np.std(log_lengths(shape) - usual) for shape in shapes]))


def landmark_errors_mm(cases: Sequence[tuple[Surface, Mapping[str, Points]]]) -> dict[str, float]:
    """Carry each case's landmarks to every other through the nearest vertices, and see how far they miss.

    A landmark may be a band of points, so a miss is the mean distance to the nearest point, taken both ways.
    Landmarks that only one case has are passed over.
    """
    misses: dict[str, list[float]] = {}
    for source, (source_mesh, source_marks) in enumerate(cases):
        tree = KDTree(source_mesh.vertices)
        for name, band in source_marks.items():
            marked = tree.query(band)[1]
            for target, (mesh, marks) in enumerate(cases):
                if target != source and name in marks:
                    apart = cdist(mesh.vertices[marked], marks[name])
                    misses.setdefault(name, []).append((apart.min(axis=0).mean() + apart.min(axis=1).mean()) / 2)
    return {name: float(np.mean(values)) for name, values in sorted(misses.items())}


def part_agreement_percent(meshes: Sequence[Surface], parts: Sequence[Array]) -> float:
    """The share of the surface on which a case's part is the one that most other cases have at that vertex."""
    ballots = np.stack(parts)[..., None] == np.unique(parts)
    tally = ballots.sum(0)

    shares = []
    for own, mesh in zip(ballots, meshes, strict=True):
        others_choice = (tally - own).argmax(axis=1)
        agrees = own[np.arange(len(own)), others_choice]
        shares.append(np.average(agrees, weights=mesh.vertex_areas))
    return 100 * float(np.mean(shares))
