"""How much of each other a patient's organs touch."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from hndf_med.geometry.distance import closest_points, contains
from hndf_med.geometry.spaces import Array, Points, unit
from hndf_med.geometry.surface import Surface
from hndf_med.model.anatomy import Anatomy


@dataclass(frozen=True, eq=False)
class Gaps:
    """From some vertices of one organ to another organ.

    Attributes:
        vertices: Their numbers.
        shares: The share of the organ's surface that each stands for.
        lengths_mm: Their distances, which are negative inside the other organ.
        directions: Unit vectors that lead out of the other organ.
        opposite: The other organ's vertices at the far ends.
    """

    vertices: Array
    shares: Array
    lengths_mm: Array
    directions: Points
    opposite: Array

    @staticmethod
    def between(one: Surface, other: Surface, reach_mm: float, among: slice = slice(None)) -> "Gaps":
        """Of the vertices `among`. Some of those that are further than `reach_mm` are left out."""
        vertices = np.arange(len(one.vertices))[among]
        shares = one.vertex_areas[among] / one.vertex_areas[among].sum()
        points = one.vertices[among]

        low, high = other.vertices.min(0) - reach_mm, other.vertices.max(0) + reach_mm
        is_near = ((low < points) & (points < high)).all(1)
        points = points[is_near]

        distances_mm, faces, closest = closest_points(other, points, slack=0.02)
        signs = np.where(contains(other, points), -1, 1)
        directions = signs[:, None] * unit(points - closest)
        return Gaps(vertices[is_near], shares[is_near], signs * distances_mm, directions, other.faces[faces, 0])

    def share_within(self, reach_mm: float) -> float:
        return float(self.shares[self.lengths_mm < reach_mm].sum())

    def quantile_mm(self, share: float) -> float:
        """The distance within which this share of the surface lies. Infinite if it is not within reach."""
        order = np.argsort(self.lengths_mm)
        position = np.searchsorted(np.cumsum(self.shares[order]), share)
        return float(np.append(self.lengths_mm[order], np.inf)[position])


def organ_pairs(anatomy: Anatomy) -> list[tuple[str, str]]:
    """Each two organs, the smaller first. A pair's *contact* is the share of that one's surface that touches."""
    by_area = sorted(anatomy.organs, key=lambda organ: anatomy.organs[organ].template_mm.area)
    return list(combinations(by_area, 2))


def touch_mm(anatomy: Anatomy) -> float:
    """Surfaces that lie closer than this touch. It is the templates' mean edge: about 3 mm in an abdomen."""
    return float(np.mean([part.edge * np.linalg.norm(part.to_mm[0, :3]) for part in anatomy.parts]))
