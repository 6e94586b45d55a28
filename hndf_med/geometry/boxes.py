"""A tree of bounding boxes over a surface's triangles, built in linear time by sorting along a Morton curve."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from hndf_med.geometry.spaces import Array, Faces, Points
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.vectors import row
from hndf_med.kernel_cache.jit import kernel

_LEAF = 6  # the most triangles in a box that is not split
_BITS = 10  # of a Morton code, for each axis
MAX_DEPTH = 96  # of a search's stack: 3 x _BITS splits in space, then halving

# Each number with two zeros put between its bits.
_SPREAD = (np.arange(1 << _BITS)[:, None] >> np.arange(_BITS) & 1) @ 8 ** np.arange(_BITS)


class BoxTree(NamedTuple):
    vertices: Points
    faces: Faces  # in the tree's order
    order: Array  # their numbers in the surface
    nodes: Array  # (nodes, 3): first face, last face + 1, and the first of two adjacent children (0 in a leaf)
    boxes: Array  # (nodes, 6): low corner, high corner


_trees: WeakKeyDictionary[Surface, BoxTree] = WeakKeyDictionary()


def box_tree(surface: Surface) -> BoxTree:
    """The surface's tree, which is kept for as long as the surface is."""
    if surface not in _trees:
        vertices = np.array(surface.vertices, dtype=np.float64, order="C")
        faces = np.ascontiguousarray(surface.faces, dtype=np.int64)

        keys = np.arange(len(faces))
        scale = (len(_SPREAD) - 1) / max(float(surface.extent.max()), 1e-30)
        _add_morton_codes(vertices, faces, surface.bounds[0].astype(float), scale, _SPREAD, keys)
        keys.sort()
        order = keys & 0xFFFFFFFF
        faces = faces.take(order, axis=0)

        nodes = np.empty((2 * len(faces), 3), np.int32)
        nodes = nodes[: _split(keys >> 32, nodes)]
        boxes = np.empty((len(nodes), 6))
        _bound(vertices, faces, nodes, boxes)
        _trees[surface] = BoxTree(vertices, faces, order, nodes, boxes)
    return _trees[surface]


@kernel
def _add_morton_codes(vertices: Points, faces: Faces, low: Points, scale: float, spread: Array, keys: Array) -> None:
    """Put each centroid's place on the curve in the high 32 bits of its key."""
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        for axis in range(3):
            centre = (vertices[a, axis] + vertices[b, axis] + vertices[c, axis]) * (1 / 3)
            keys[face] |= spread[np.int64((centre - low[axis]) * scale) & (len(spread) - 1)] << (32 + axis)


@kernel
def _split(codes: Array, nodes: Array) -> int:
    """Split each run of sorted codes at its highest differing bit, and count the nodes. Children follow parents."""
    nodes[0, 0], nodes[0, 1] = 0, len(codes)
    node = 0
    count = 1
    while node < count:
        start, stop = np.int64(nodes[node, 0]), np.int64(nodes[node, 1])
        nodes[node, 2] = 0
        if stop - start > _LEAF:
            first, last = codes[start], codes[stop - 1]
            below, above = start, stop - 1 if first != last else (start + stop) >> 1
            while first != last and above - below > 1:  # bisect: a code that has that bit is more like the last one
                middle = (below + above) >> 1
                is_above = codes[middle] ^ last < codes[middle] ^ first
                below, above = below if is_above else middle, middle if is_above else above

            nodes[node, 2] = count
            nodes[count, 0], nodes[count, 1] = start, above
            nodes[count + 1, 0], nodes[count + 1, 1] = above, stop
            count += 2
        node += 1
    return count


@kernel
def _bound(vertices: Points, faces: Faces, nodes: Array, boxes: Array) -> None:
    """Each node's box, from the leaves up."""
    for node in range(len(nodes) - 1, -1, -1):
        child = nodes[node, 2]
        if child:
            for axis in range(3):
                boxes[node, axis] = min(boxes[child, axis], boxes[child + 1, axis])
                boxes[node, axis + 3] = max(boxes[child, axis + 3], boxes[child + 1, axis + 3])
            continue

        low, high = (np.inf, np.inf, np.inf), (-np.inf, -np.inf, -np.inf)
        for face in range(nodes[node, 0], nodes[node, 1]):
            for corner in range(3):
                x, y, z = row(vertices, faces[face, corner])
                low = min(low[0], x), min(low[1], y), min(low[2], z)
                high = max(high[0], x), max(high[1], y), max(high[2], z)
        boxes[node, 0], boxes[node, 1], boxes[node, 2] = low
        boxes[node, 3], boxes[node, 4], boxes[node, 5] = high
