"""Tetrahedra as rows of node numbers, in the order that VTK, Abaqus and FEBio share.

An element is positive if its first three nodes run anticlockwise seen from its fourth. A quadratic element has six
more nodes, one on each of `EDGES`.
"""

import numpy as np

from hndf_med.geometry.spaces import Array, Faces, Points

EDGES = np.array([[0, 1], [1, 2], [0, 2], [0, 3], [1, 3], [2, 3]])
OPPOSITE_FACES = np.array([[1, 2, 3], [0, 3, 2], [0, 1, 3], [0, 2, 1]])  # of each node, anticlockwise from outside

_EDGES_AT_CORNERS = np.array([[0, 2, 3], [0, 1, 4], [1, 2, 5], [3, 4, 5]])
_MIRRORED = np.array([0, 2, 1, 3, 6, 5, 4, 7, 9, 8])
_FLAT = 1e-6  # of the longest edge, cubed: an element with a smaller Jacobian counts as flat


def jacobians(nodes: Points, elements: Array) -> Array:
    """Six times each element's signed volume."""
    origin, *others = (nodes.take(corner, axis=0) for corner in elements.T[:4])
    a, b, c = (other - origin for other in others)
    return np.einsum("ij,ij->i", np.cross(a, b), c)


def edge_lengths(nodes: Points, elements: Array) -> Array:
    """(elements, 6)."""
    sides = nodes.take(elements[:, EDGES[:, 1]], axis=0) - nodes.take(elements[:, EDGES[:, 0]], axis=0)
    return np.sqrt(np.einsum("ijk,ijk->ij", sides, sides))


def scaled_jacobians(nodes: Points, elements: Array) -> Array:
    """VTK's measure, sqrt(2) J / (the largest product of three edges that meet): 1 if regular, and 0 if flat."""
    products = edge_lengths(nodes, elements)[:, _EDGES_AT_CORNERS].prod(axis=2)
    return np.sqrt(2) * jacobians(nodes, elements) / products.max(axis=1)


def faces_of(elements: Array) -> Faces:
    """Row 4 e + k is the face of element e that lies opposite its k-th node."""
    return elements[:, OPPOSITE_FACES].reshape(-1, 3)


def simplex_keys(simplices: Array, nodes: int) -> Array:
    """One number for each edge or face, whatever the order of its nodes, which are numbered below `nodes`."""
    return np.ravel_multi_index(tuple(np.sort(simplices, axis=1).T), (nodes,) * simplices.shape[1])


def distinct(simplices: Array, nodes: int) -> tuple[Array, Array]:
    """Each edge or face once, in ascending order, and which of those each row of `simplices` is."""
    keys, places = np.unique(simplex_keys(simplices, nodes), return_inverse=True)
    return np.stack(np.unravel_index(keys, (nodes,) * simplices.shape[1]), axis=1), places


def mirrored(elements: Array) -> Array:
    """With the second and third nodes swapped, which makes the elements positive in a mirror image."""
    return elements[:, _MIRRORED[: elements.shape[1]]]


def is_valid(nodes: Points, elements: Array) -> Array:
    """Whether each element's Jacobian is positive at every point in it, beyond any doubt from rounding.

    Middle nodes that lie within d of their edges' middles change each column of the Jacobian matrix by at most 8 d.
    With l the longest edge, they then change its determinant by at most (l + 8 d)^3 - l^3.
    """
    longest = edge_lengths(nodes, elements).max(axis=1)
    stray = 0.0
    if elements.shape[1] > 4:
        offsets = nodes[elements[:, 4:]] - (nodes[elements[:, EDGES[:, 0]]] + nodes[elements[:, EDGES[:, 1]]]) / 2
        stray = np.sqrt(np.einsum("ijk,ijk->ij", offsets, offsets).max(axis=1))
    return jacobians(nodes, elements) > (longest + 8 * stray) ** 3 - (1 - _FLAT) * longest**3


def quadratic(elements: Array, nodes: int) -> Array:
    """With a node on each edge, numbered after the `nodes` that there are."""
    middles = distinct(elements[:, EDGES].reshape(-1, 2), nodes)[1]
    return np.c_[elements, nodes + middles.reshape(-1, 6)]


def with_middles(values: Array, elements: Array) -> Array:
    """Values at the corner nodes, such as their places, and after them the mean on each edge that has a node."""
    extended = np.zeros((elements.max() + 1, *values.shape[1:]))
    extended[: len(values)] = values
    for middle, (start, end) in zip(elements.T[4:], EDGES, strict=False):
        extended[middle] = (values[elements[:, start]] + values[elements[:, end]]) / 2
    return extended
