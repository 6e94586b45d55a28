"""Nearest neighbours by position and normal, for points that move a little between searches.

A fit makes some 200,000 searches. SciPy's tree has to be rebuilt whenever its points move and cannot start from
the last answer; this one keeps its order and only refits its boxes.
"""

import numpy as np
from scipy.spatial import KDTree

from hndf_med.geometry.spaces import Array, Points
from hndf_med.kernel_cache.jit import njit
from hndf_med.lanes import LANES, larger, load, smaller, store, total

_LEAF = 8  # the most rows in a box that is not split


def oriented(points: Points, normals: Points, weight: float) -> Array:
    """Rows whose Euclidean distance counts a unit change of normal like `weight` of position."""
    rows = np.zeros((len(points), LANES), np.float32)
    rows[:, :3] = points
    rows[:, 3:6] = weight * normals
    return rows


def spatial_order(rows: Array) -> Array:
    """An order in which each half, quarter and so on lies close together."""
    return np.asarray(KDTree(rows, leafsize=2, compact_nodes=False).indices)


class Tree:
    """Boxes around the halves, quarters and so on of `rows`. Any order is right, and `spatial_order` is quick."""

    def __init__(self, rows: Array) -> None:
        self._rows = rows
        self._boxes = _fit_boxes(rows)

    def nearest(self, queries: Array, guesses: Array | None = None) -> Array:
        """The number of the nearest row to each query. Good guesses only make it quicker."""
        guesses = np.zeros(len(queries), int) if guesses is None else guesses
        return _search(self._rows, self._boxes, queries, guesses)


@njit(cache=True, nogil=True)
def _fit_boxes(rows: Array) -> Array:
    """(nodes, 2, LANES) corners, as a heap: node k has the children 2k and 2k + 1."""
    leaves = 1
    while leaves * _LEAF < len(rows):
        leaves *= 2

    boxes = np.zeros((2 * leaves, 2, LANES), np.float32)
    for node in range(2 * leaves - 1, 0, -1):
        if node >= leaves:
            source = rows
            first, last = (node - leaves) * len(rows) // leaves, (node - leaves + 1) * len(rows) // leaves
        else:
            source = boxes.reshape(-1, LANES)
            first, last = 4 * node, 4 * node + 4  # the two children's corners
        low = high = load(source, first * LANES)
        for k in range(first + 1, last):
            low, high = smaller(low, load(source, k * LANES)), larger(high, load(source, k * LANES))
        store(boxes, 2 * node * LANES, low)
        store(boxes, (2 * node + 1) * LANES, high)
    return boxes


@njit(cache=True, forceinline=True)
def _gap_to_box(boxes: Array, node: int, query: Array) -> float:
    """The squared distance to a node's box."""
    gap = larger(larger(load(boxes, 2 * node * LANES) - query, query - load(boxes, (2 * node + 1) * LANES)), 0)
    return total(gap * gap)


@njit(cache=True, forceinline=True)
def _gap_to_row(rows: Array, row: int, query: Array) -> float:
    """The squared distance to a row."""
    gap = load(rows, row * LANES) - query
    return total(gap * gap)


@njit(cache=True, nogil=True)
def _search(rows: Array, boxes: Array, queries: Array, guesses: Array) -> Array:
    """A depth-first search that skips each box which is farther away than the best row so far."""
    leaves = len(boxes) // 2
    found = np.empty(len(queries), np.int64)
    stack = np.empty(64, np.int64)

    best = 0
    for n in range(len(queries)):
        query = load(queries, n * LANES)
        if _gap_to_row(rows, guesses[n], query) < _gap_to_row(rows, best, query):  # or the last query's answer
            best = guesses[n]
        least = _gap_to_row(rows, best, query)

        stack[0], depth = 1, 1
        while depth:
            depth -= 1
            node = stack[depth]
            if node >= leaves:
                for row in range((node - leaves) * len(rows) // leaves, (node - leaves + 1) * len(rows) // leaves):
                    gap = _gap_to_row(rows, row, query)
                    best, least = (row, gap) if gap < least else (best, least)
                continue
            for child in range(2 * node, 2 * node + 2):
                stack[depth] = child
                depth += _gap_to_box(boxes, child, query) < least
        found[n] = best
    return found
