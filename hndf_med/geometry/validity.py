"""Exact checks that a mesh is a surface at all."""

import numpy as np
from igl.predicates import find_self_intersections
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from hndf_med.geometry.spaces import Array
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.suspects import suspect_faces


def crossing_pairs(surface: Surface) -> Array:
    """(pairs, 2) triangles that cross each other, by exact predicates."""
    suspects = suspect_faces(surface)
    if not len(suspects):
        return np.zeros((0, 2), np.int64)

    vertices = np.ascontiguousarray(surface.vertices, dtype=np.float64)
    return suspects[np.reshape(find_self_intersections(vertices, surface.faces[suspects])[1], (-1, 2))]


def is_sphere(surface: Surface) -> bool:
    return has_genus(surface, 0)


def has_genus(surface: Surface, genus: int) -> bool:
    """Whether the surface is one closed, consistently wound piece with so many handles."""
    directed = directed_edges(surface)
    closed = directed.max() == 1 and (directed != directed.T).nnz == 0
    euler = len(surface.vertices) - len(surface.faces) / 2
    return bool(closed and connected_components(directed)[0] == 1 and euler == 2 - 2 * genus)


def largest_piece(surface: Surface) -> Surface:
    """The connected piece with the most vertices."""
    pieces = connected_components(directed_edges(surface))[1]
    kept = pieces == np.bincount(pieces).argmax()

    faces = surface.faces[kept[surface.faces[:, 0]]]
    new_numbers = np.cumsum(kept) - 1
    return Surface(surface.vertices[kept], new_numbers[faces])


def directed_edges(surface: Surface) -> sparse.csr_array:
    """How many triangles run from each vertex to each other one."""
    ends = surface.faces.ravel(), np.roll(surface.faces, -1, axis=1).ravel()
    return sparse.csr_array((np.ones(surface.faces.size, np.int32), ends), shape=(len(surface.vertices),) * 2)
