"""Nearest neighbours by position and normal, for points that move a little between searches.

A fit makes some 200,000 searches. SciPy's tree has to be rebuilt whenever its points move and cannot start from
the last answer. This one keeps its order and only refits its boxes, and a packet of queries descends it as one.
"""

import numpy as np
from scipy.spatial import KDTree

from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.vectors import dot
from hndf_med.kernel_cache.jit import inline, kernel
from hndf_med.lanes import LANES, Lanes, anywhere, lane, larger, lower_half, numbers, smaller, where, zeros
from hndf_med.lanes.memory import as_indices, gather_padded, load, load_rows, store

_WIDTH = LANES // 2  # of a row: a position, a normal and two zeros
_LEAF = 16  # the most rows in a box that is not split


def oriented(points: Points, normals: Points, weight: float) -> Array:
    """Rows whose Euclidean distance counts a unit change of normal like `weight` of position."""
    rows = np.zeros((len(points), _WIDTH), np.float32)
    rows[:, :3] = points
    rows[:, 3:6] = weight * normals
    return rows


def spatial_order(rows: Array) -> Array:
    """An order in which each half, quarter and so on lies close together."""
    return np.asarray(KDTree(rows[:, :6], leafsize=2, compact_nodes=False).indices)


def neighbourhoods(points: Points, count: int) -> Array:
    """The numbers of each point's `count` nearest, itself included, for a few thousand points in spatial order."""
    columns = np.full((3, -(-len(points) // LANES) * LANES), np.inf, np.float32)
    columns[:, : len(points)] = points.T

    found = np.zeros((len(points), count), np.int64)
    _keep_nearest(*columns, found, np.full(found.shape, np.inf, np.float32))
    return found


class Tree:
    """Boxes around the halves, quarters and so on of `rows`. Any order is right, and `spatial_order` is quick."""

    def __init__(self, rows: Array) -> None:
        self._rows = rows
        leaves = 1 << ((len(rows) - 1) // _LEAF).bit_length()
        self._boxes = np.empty((2 * leaves, LANES), np.float32)
        _fit_boxes(rows.reshape(-1), self._boxes)

    def nearest(self, queries: Array, guesses: Array | None = None) -> Array:
        """The number of the nearest row to each query. Good guesses and queries in spatial order are quicker."""
        found = np.zeros(len(queries), np.int64) if guesses is None else guesses.astype(np.int64)
        _search(self._rows, self._boxes, queries, found, np.empty(len(self._boxes) + 1, np.int32))
        return found


@kernel
def _fit_boxes(rows: Array, boxes: Array) -> None:
    """Each node's low corner and its high corner negated, as a heap: node k has the children 2k and 2k + 1."""
    leaves = len(boxes) // 2
    share = len(rows) / _WIDTH / leaves
    signs = where(numbers() < _WIDTH, 1, -1)
    for leaf in range(leaves):
        box = zeros() + np.inf
        for row in range(int(leaf * share), int((leaf + 1) * share)):
            box = smaller(box, signs * lower_half(load_rows(rows, row * _WIDTH)))
        store(boxes, (leaves + leaf) * LANES, box)
    for node in range(leaves - 1, 0, -1):
        store(boxes, node * LANES, smaller(load(boxes, 2 * node * LANES), load(boxes, (2 * node + 1) * LANES)))


@inline
def _gap_to_box(boxes: Array, node: int, queries: tuple[Lanes, ...]) -> Lanes:
    """The squared distance to a node's box."""
    square = zeros()
    for axis in range(6):
        gap = larger(larger(boxes[node, axis] - queries[axis], queries[axis] + boxes[node, _WIDTH + axis]), 0)
        square = square + gap * gap
    return square


@inline
def _gap_to_row(rows: Array, row: int, queries: tuple[Lanes, ...]) -> Lanes:
    """The squared distance to a row."""
    square = zeros()
    for axis in range(6):
        gap = queries[axis] - rows[row, axis]
        square = square + gap * gap
    return square


@kernel
def _search(rows: Array, boxes: Array, queries: Array, found: Array, queue: Array) -> None:
    """Replace each guess in `found` by the nearest row, skipping the boxes that are farther than it from every query.

    The search goes breadth first, since the processor can then test many boxes at once and has no branch to predict.
    """
    leaves = len(boxes) // 2
    share = len(rows) / leaves  # exact, since `leaves` is a power of two

    for first in range(0, len(queries), LANES):
        count = min(LANES, len(queries) - first)
        starts = as_indices(smaller(numbers(), count - 1) * _WIDTH)
        packet = gather_padded(queries, starts, first * _WIDTH) + gather_padded(queries, starts, first * _WIDTH + 3)

        # Each query starts from the best of this packet's guesses and the last one's answers.
        best = zeros()
        least = zeros() + np.inf
        for n in range(max(first - LANES, 0), first + count):
            gap = _gap_to_row(rows, found[n], packet)
            best = where(gap < least, found[n], best)
            least = smaller(gap, least)

        queue[0] = 1
        head = 0
        tail = 1
        while head < tail and queue[head] < leaves:
            for child in (2 * queue[head], 2 * queue[head] + 1):
                queue[tail] = child
                tail += anywhere(_gap_to_box(boxes, child, packet) < least)
            head += 1

        for place in range(head, tail):
            leaf = queue[place] - leaves
            if anywhere(_gap_to_box(boxes, queue[place], packet) < least):
                for row in range(int(leaf * share), int((leaf + 1) * share)):
                    gap = _gap_to_row(rows, row, packet)
                    best = where(gap < least, row, best)
                    least = smaller(gap, least)

        for n in range(count):
            found[first + n] = lane(best, n)


@kernel
def _keep_nearest(x: Array, y: Array, z: Array, found: Array, squares: Array) -> None:
    """Each point tries all the others, from close by in their order, and inserts the nearer into its sorted list."""
    last = found.shape[1] - 1
    for point in range(len(found)):
        first = max(point // LANES - 1, 0) * LANES
        for _ in range(len(x) // LANES):
            gap = load(x, first) - x[point], load(y, first) - y[point], load(z, first) - z[point]
            square = dot(gap, gap)
            if anywhere(square < squares[point, last]):
                for n in range(LANES):
                    place = last + 1
                    while place and lane(square, n) < squares[point, place - 1]:
                        place -= 1
                        if place < last:
                            squares[point, place + 1] = squares[point, place]
                            found[point, place + 1] = found[point, place]
                    if place <= last:
                        squares[point, place], found[point, place] = lane(square, n), first + n
            first = first + LANES if first + LANES < len(x) else 0
