"""Whether one patient's organs keep out of each other."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hndf_med.geometry.distance import contains
from hndf_med.geometry.surface import Surface, joined
from hndf_med.geometry.validity import crossing_pairs


@dataclass(frozen=True)
class Overlap:
    """For one organ: the pairs of triangles in which it crosses another, and the organs that it lies wholly inside."""

    between: int
    inside: tuple[str, ...]


def overlaps(meshes: Mapping[str, Surface]) -> dict[str, Overlap]:
    """By exact predicates. A pair of triangles counts for both of its organs."""
    of_triangle = np.repeat(np.arange(len(meshes)), [len(mesh.faces) for mesh in meshes.values()])
    pairs = of_triangle[crossing_pairs(joined(list(meshes.values())))]
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]

    def holders(organ: str) -> tuple[str, ...]:
        vertices = meshes[organ].vertices
        return tuple(
            other
            for other, mesh in meshes.items()
            if other != organ and contains(mesh, vertices[:1]).all() and contains(mesh, vertices).all()
        )

    return {organ: Overlap(int(np.sum(pairs == number)), holders(organ)) for number, organ in enumerate(meshes)}
