"""A tree of bounding boxes over a surface's triangles, built in linear time by sorting along a Morton curve."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from hndf_med.geometry.spaces import Array, Faces, Points
from hndf_med.geometry.surface import Surface
from hndf_med.kernel_cache.jit import njit

_LEAF = 6  # the most triangles in a box that is not split
_BITS = 10  # of a Morton code, for each axis
MAX_DEPTH = 96  # of a search's stack: 3 x _BITS splits in space, then halving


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

        keys = np.sort(_morton_keys(vertices, faces))
        order = keys & 0xFFFFFFFF
        faces = faces.take(order, axis=0)

        nodes = _split(keys >> 32)
        _trees[surface] = BoxTree(vertices, faces, order, nodes, _bound(vertices, faces, nodes))
    return _trees[surface]


@njit(cache=True, nogil=True)
def _morton_keys(vertices: Points, faces: Faces) -> Array:
    """Each centroid's place on the curve in the high 32 bits, and its face's number in the low ones."""
    spread = np.zeros(1 << _BITS, np.int64)  # each number with two zeros put between its bits
    for value in range(1, len(spread)):
        spread[value] = spread[value >> 1] << 3 | value & 1

    low = np.array([vertices[:, axis].min() for axis in range(3)])
    length = max([vertices[:, axis].max() - low[axis] for axis in range(3)])
    scale = (len(spread) - 1) / max(length, 1e-30)

    keys = np.arange(len(faces))
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        for axis in range(3):
            centre = (vertices[a, axis] + vertices[b, axis] + vertices[c, axis]) / 3
            keys[face] |= spread[int((centre - low[axis]) * scale) & (len(spread) - 1)] << (32 + axis)
    return keys


@njit(cache=True, nogil=True)
def _split(codes: Array) -> Array:
    """Split each run of sorted codes at its highest differing bit. Children come after their parents."""
    nodes = np.empty((2 * len(codes), 3), np.int32)
    nodes[0, 0], nodes[0, 1] = 0, len(codes)
    node = 0
    count = 1
    while node < count:
        start, stop = nodes[node, 0], nodes[node, 1]
        nodes[node, 2] = 0
        if stop - start > _LEAF:
            middle = (start + stop) // 2
            differing = codes[start] ^ codes[stop - 1]
            if differing:
                bit = int(np.log2(differing))
                middle = start + np.searchsorted(codes[start:stop], codes[stop - 1] >> bit << bit)
            nodes[node, 2] = count
            nodes[count, 0], nodes[count, 1] = start, middle
            nodes[count + 1, 0], nodes[count + 1, 1] = middle, stop
            count += 2
        node += 1
    return nodes[:count].copy()


@njit(cache=True, nogil=True)
def _bound(vertices: Points, faces: Faces, nodes: Array) -> Array:
    """Each node's box, from the leaves up."""
    boxes = np.empty((len(nodes), 6))
    for node in range(len(nodes) - 1, -1, -1):
        child = nodes[node, 2]
        for axis in range(3):
            low, high = np.inf, -np.inf
            if child:
                low = min(boxes[child, axis], boxes[child + 1, axis])
                high = max(boxes[child, axis + 3], boxes[child + 1, axis + 3])
            else:
                for face in range(nodes[node, 0], nodes[node, 1]):
                    for corner in range(3):
                        value = vertices[faces[face, corner], axis]
                        low, high = min(low, value), max(high, value)
            boxes[node, axis], boxes[node, axis + 3] = low, high
    return boxes
