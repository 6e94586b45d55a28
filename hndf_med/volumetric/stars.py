"""A tetrahedral mesh that kernels can edit, and the one edit that they make.

The star of a node, an edge or a face is the set of elements that contain it. `cone` replaces a star by the cone from
one node, the apex, over the star's boundary. That is every local operation of mesh improvement:

    simplex    apex                 operation
    a face     the node behind it   the 2-3 flip
    an edge    a node round it      edge removal, of which the 3-2 and 4-4 flips are the simplest
    a node     a neighbour          the collapse of their edge
    any        a new node           a split

If every new element has a positive volume, the mesh is as valid as it was.
"""

from typing import NamedTuple

import numpy as np

from hndf_med.geometry.spaces import Array, Points
from hndf_med.kernel_cache.jit import njit

# A node, an edge or a face, as three node numbers. A node is (a, a, a), and an edge is (a, b, b).
Simplex = tuple[int, int, int]

NONE = -1
NODES, ELEMENTS = 0, 1  # the places in `EditableMesh.counts`


class EditableMesh(NamedTuple):
    """Arrays with room to grow. Corner 4 e + k is the k-th node of element e.

    Attributes:
        nodes: Their places.
        elements: Four nodes each, or NONE where an element was removed.
        first: For each node, the first corner in the linked list of those that it is.
        following: For each corner, the next in that list.
        counts: How many rows of `nodes` and of `elements` are in use.
        on_surface: So many of the first nodes are the surface's, and are never moved or removed.
    """

    nodes: Points
    elements: Array
    first: Array
    following: Array
    counts: Array
    on_surface: int


def editable(nodes: Points, elements: Array, on_surface: int, *, room: int = 0) -> EditableMesh:
    """A copy with `room` for so many more nodes, and as many more elements."""
    mesh = EditableMesh(
        nodes=np.concatenate([nodes, np.zeros((room, 3))]),
        elements=np.full((len(elements) + room, 4), NONE, np.int64),
        first=np.full(len(nodes) + room, NONE, np.int64),
        following=np.full(4 * (len(elements) + room), NONE, np.int64),
        counts=np.array([len(nodes), 0], np.int64),
        on_surface=on_surface,
    )
    add_elements(mesh, np.array(elements, np.int64, order="C"))
    return mesh


def contents(mesh: EditableMesh) -> tuple[Points, Array]:
    """The nodes, some of which may be in no element any more, and the elements."""
    return mesh.nodes[: mesh.counts[NODES]], mesh.elements[mesh.elements[:, 0] != NONE]


def with_room(mesh: EditableMesh) -> EditableMesh:
    """The same nodes and elements, in arrays that they fill by a quarter at most."""
    nodes, elements = contents(mesh)
    return editable(nodes, elements, mesh.on_surface, room=3 * len(elements) + 1000)


@njit(cache=True, nogil=True)
def is_crowded(mesh: EditableMesh) -> bool:
    """Whether it is time for `with_room`. Until then a few more edits fit, however large their stars."""
    return 3 * mesh.counts[ELEMENTS] > 2 * len(mesh.elements)


@njit(cache=True, nogil=True)
def add_node(mesh: EditableMesh, place: Points) -> int:
    node = mesh.counts[NODES]
    mesh.counts[NODES] += 1
    for axis in range(3):
        mesh.nodes[node, axis] = place[axis]
    return node


@njit(cache=True, nogil=True)
def add_elements(mesh: EditableMesh, elements: Array) -> None:
    start = mesh.counts[ELEMENTS]
    if start + len(elements) > len(mesh.elements):
        raise MemoryError("a tetrahedral mesh outgrew its arrays")
    mesh.counts[ELEMENTS] += len(elements)

    for row in range(len(elements)):
        for k in range(4):
            node = elements[row, k]
            corner = 4 * (start + row) + k
            mesh.elements[start + row, k] = node
            mesh.following[corner] = mesh.first[node]
            mesh.first[node] = corner


@njit(cache=True, nogil=True)
def _remove_element(mesh: EditableMesh, element: int) -> None:
    for k in range(4):
        node = mesh.elements[element, k]
        corner = 4 * element + k
        mesh.elements[element, k] = NONE

        if mesh.first[node] == corner:
            mesh.first[node] = mesh.following[corner]
            continue
        before = mesh.first[node]
        while mesh.following[before] != corner:
            before = mesh.following[before]
        mesh.following[before] = mesh.following[corner]


@njit(cache=True, nogil=True, forceinline=True)
def has_node(elements: Array, element: int, node: int) -> bool:
    a, b, c, d = elements[element, 0], elements[element, 1], elements[element, 2], elements[element, 3]
    return (a == node) | (b == node) | (c == node) | (d == node)


@njit(cache=True, nogil=True)
def star_of(mesh: EditableMesh, simplex: Simplex) -> Array:
    """The elements that contain the simplex."""
    a, b, c = simplex
    elements, following = mesh.elements, mesh.following

    size = 0
    corner = mesh.first[a]
    while corner != NONE:
        size += 1
        corner = following[corner]

    star = np.empty(size, np.int64)
    size = 0
    corner = mesh.first[a]
    while corner != NONE:
        star[size] = corner // 4
        size += has_node(elements, corner // 4, b) & has_node(elements, corner // 4, c)
        corner = following[corner]
    return star[:size]


@njit(cache=True, nogil=True)
def coned_elements(elements: Array, star: Array, simplex: Simplex, apex: int) -> Array:
    """Each of the star's elements that lacks the apex, with it in place of each node of the simplex in turn."""
    coned = np.empty((3 * len(star), 4), np.int64)
    size = 0
    for element in star:
        if has_node(elements, element, apex):
            continue
        for k in range(4):
            node = elements[element, k]
            if node == simplex[0] or node == simplex[1] or node == simplex[2]:
                for other in range(4):
                    coned[size, other] = elements[element, other]
                coned[size, k] = apex
                size += 1
    return coned[:size]


@njit(cache=True, nogil=True)
def cone(mesh: EditableMesh, simplex: Simplex, apex: int) -> None:
    star = star_of(mesh, simplex)
    coned = coned_elements(mesh.elements, star, simplex, apex)
    for element in star:
        _remove_element(mesh, element)
    add_elements(mesh, coned)
