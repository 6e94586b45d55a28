"""Which separate pieces are parts of one organ, and which are islands or the other side's organ.

Lengths are measured in *sizes*: the cube root of the smaller piece's volume. The limits part the gaps that
`benchmarks/gaps.py` cuts into training organs from the islands that it sets beside them.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface
from hndf_med.shapes.cuts import LEFT_RIGHT
from hndf_med.shapes.pieces import is_pair

_POINTS = 16384  # on each piece
_ROUGH_POINTS = 1024  # the first of those, for all but the gap's own faces

_FACE_DEPTH = 0.15  # in sizes: a face is the surface that is at most this much further off than the closest point
_BROAD_FACE = 0.8  # in square sizes. A ball's face has 0.4, and half a ball's 1.9
_LARGE = 0.1  # of the larger piece's volume. Islands are smaller
_SLENDER = 2.0  # the longest principal spread over the next
_END_TO_END = 0.3  # the most of the smaller piece's length that may lie beside the larger

# The widest gap, in sizes, by what shows that the pieces belong together:
_BETWEEN_FACES = 1.0
_IN_LINE_WITH_LARGE = 1.3  # a network often loses the thin neck of a gland
_IN_LINE = 0.4  # with a piece that may also be an island, or the other side's organ
_BESIDE_LARGE = 0.3

_FEWEST_BANK_POINTS = 3
_FACING = 0.4  # the least cosine between a bank's normal and the way across
_REACH_WIDTHS = 1.2  # the banks reach this many of its gap's least width, for faces that are not straight across,
_REACH_SIZES = 0.25  # and this many of the larger piece's sizes more, for faces that are ragged or tapered


@dataclass(frozen=True, eq=False)
class Piece:
    """Even points on one piece's surface, in random order, and its measures."""

    points: Points
    normals: Points
    volume_mm3: float
    area_mm2: float

    @staticmethod
    def of(surface: Surface) -> "Piece":
        points, faces = surface.sample(_POINTS, np.random.default_rng(0))
        return Piece(points, surface.face_normals[faces], surface.volume, surface.area)

    @property
    def size_mm(self) -> float:
        return float(np.cbrt(self.volume_mm3))

    @property
    def outline(self) -> Points:
        return self.points[:_ROUGH_POINTS]

    def distances_mm(self, points: Points, within_mm: float = np.inf) -> Array:
        return np.asarray(self._tree.query(points, distance_upper_bound=within_mm)[0])

    def facing(self, other: "Piece", within_mm: float) -> Points:
        """The points that are within reach of the other piece, and whose normals lean toward it."""
        distances_mm, closest = other._tree.query(self.points, distance_upper_bound=within_mm)
        near = np.flatnonzero(np.isfinite(distances_mm))
        across = other.points[closest[near]] - self.points[near]
        return self.points[near[(across * self.normals[near]).sum(1) > _FACING * distances_mm[near]]]

    def area_of(self, chosen: Array) -> float:
        return float(self.area_mm2 * chosen.mean())

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points, leafsize=64, balanced_tree=False, compact_nodes=False)  # quick for far points


@dataclass(frozen=True, eq=False)
class Link:
    """Two pieces, and the gap between them."""

    larger: Piece
    smaller: Piece

    @cached_property
    def width_mm(self) -> float:
        """Where the gap is narrowest."""
        return float(self._from_smaller_mm.min())

    @property
    def reach_mm(self) -> float:
        """How far apart the banks may lie."""
        return _REACH_WIDTHS * self.width_mm + _REACH_SIZES * self.larger.size_mm

    @cached_property
    def banks(self) -> tuple[Points, Points]:
        """Where a bridge rests on either piece."""
        return self.larger.facing(self.smaller, self.reach_mm), self.smaller.facing(self.larger, self.reach_mm)

    @property
    def middle(self) -> Points:
        """Half way between the closest points."""
        start = self.smaller.points[self._from_smaller_mm.argmin()]
        end = self.larger.points[np.linalg.norm(self.larger.points - start, axis=1).argmin()]
        return np.asarray(start + end) / 2

    @property
    def is_large(self) -> bool:
        return self.smaller.volume_mm3 >= _LARGE * self.larger.volume_mm3

    @property
    def axis(self) -> int:
        """The LPS axis along which their centres lie furthest apart."""
        return int(np.abs(self.larger.outline.mean(0) - self.smaller.outline.mean(0)).argmax())

    @property
    def is_pair(self) -> bool:
        return self.is_large and is_pair(self.larger.outline, self.smaller.outline)

    @property
    def has_broad_face(self) -> bool:
        size_mm = self.smaller.size_mm
        face = self._from_smaller_mm < self.width_mm + _FACE_DEPTH * size_mm
        return self.smaller.area_of(face) > _BROAD_FACE * size_mm**2

    def is_end_to_end(self, axis: Array) -> bool:
        first = self.larger.outline @ axis
        second = self.smaller.outline @ axis
        beside = min(first.max(), second.max()) - max(first.min(), second.min())
        return bool(beside < _END_TO_END * np.ptp(second))

    @cached_property
    def _from_smaller_mm(self) -> Array:
        """Infinite for the points that are out of reach."""
        rough_mm = self.larger.distances_mm(self.smaller.outline).min()
        beyond_mm = _REACH_WIDTHS * rough_mm + _REACH_SIZES * self.larger.size_mm
        return self.larger.distances_mm(self.smaller.points, beyond_mm)


def find_links(pieces: Sequence[Piece], *, is_paired: bool, is_explained: Callable[[Link], bool]) -> Iterator[Link]:
    """The narrowest links that join whatever belongs together.

    Args:
        pieces: Largest first.
        is_paired: The mask is known to hold a left and a right organ.
        is_explained: Whether something is known to lie in a gap and to part the organ, such as a tumour.
    """
    axis = _long_axis(pieces)
    joined = DisjointSet(pieces)
    for link in sorted((Link(*two) for two in combinations(pieces, 2)), key=lambda link: link.width_mm):
        if joined.connected(link.larger, link.smaller) or (is_paired and link.is_large and link.axis == LEFT_RIGHT):
            continue
        is_narrow = link.width_mm < _widest_gap(link, axis) * link.smaller.size_mm
        if (is_narrow or is_explained(link)) and min(map(len, link.banks)) >= _FEWEST_BANK_POINTS:
            joined.merge(link.larger, link.smaller)
            yield link


def _widest_gap(link: Link, long_axis: Array | None) -> float:
    between_faces = _BETWEEN_FACES if link.has_broad_face else 0
    is_one_large = link.is_large and not link.is_pair
    if long_axis is not None and link.is_end_to_end(long_axis):
        return max(between_faces, _IN_LINE_WITH_LARGE if is_one_large else _IN_LINE)
    return max(between_faces, _BESIDE_LARGE if is_one_large else 0)


def _long_axis(pieces: Sequence[Piece]) -> Array | None:
    """Of all the pieces together, if they are slender."""
    points = np.concatenate([piece.outline for piece in pieces])
    areas = np.repeat([piece.area_mm2 for piece in pieces], _ROUGH_POINTS)
    variances, axes = np.linalg.eigh(np.cov(points.T, aweights=areas))
    return axes[:, 2] if variances[2] > _SLENDER**2 * variances[1] else None
