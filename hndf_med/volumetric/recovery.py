"""A valid tetrahedral mesh whose boundary is exactly a given surface.

The Delaunay tetrahedra of the vertices and the seeds have most of the triangles as faces. The rest are cut smaller
until their pieces are faces too. The cuts are then undone, last first, by sinking each point that was added into the
volume and filling the dent with two elements. A point can always sink a little, so this cannot fail.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import Delaunay

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Array, Faces, Points
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.vectors import arm, combined, cross, dot
from hndf_med.kernel_cache.jit import njit
from hndf_med.volumetric.elements import EDGES, faces_of, jacobians, simplex_keys
from hndf_med.volumetric.improvement import settle
from hndf_med.volumetric.seeds import jittered
from hndf_med.volumetric.smoothing import distortion
from hndf_med.volumetric.stars import (
    NONE,
    EditableMesh,
    add_elements,
    add_node,
    cone,
    editable,
    is_crowded,
    star_of,
    with_room,
)

UNEVEN = "the template's triangles are too uneven to be filled with tetrahedra. Remesh it with `vertices=`."

_MOST_ROUNDS = 60
_MOST_CUTS = 100_000
_MOST_HALVINGS = 50
_BOX = 4.0 * (2 * np.indices((2, 2, 2)).reshape(3, -1).T - 1)  # keeps the surface off the convex hull
_JITTER = 1e-5  # of an edge; it keeps the points on two edges off one circle
_GOLDEN = 0.6180339887498949  # its multiples, modulo one, never repeat


class Cut(NamedTuple):
    """The edge ab, between the triangles abc and bad, was split at `point`. If that is NONE, it was flipped to cd."""

    a: int
    b: int
    c: int
    d: int
    point: int


def filled(surface: Surface, seeds: Points) -> EditableMesh:
    """Tetrahedra within a surface of about unit radius, wound outward. Its vertices are the first nodes."""
    pieces = _Pieces(surface, np.concatenate([seeds, jittered(_BOX, 0.1)]))
    for _ in range(_MOST_ROUNDS):
        nodes, faces = np.array(pieces.points), pieces.faces()
        elements = _delaunay(nodes)
        missing = faces[~np.isin(simplex_keys(faces, len(nodes)), simplex_keys(faces_of(elements), len(nodes)))]
        if not len(missing):
            mesh = editable(nodes, _enclosed(elements, faces, len(nodes)), len(surface.vertices))
            return _with_cuts_undone(with_room(mesh), pieces.cuts)
        if len(pieces.cuts) > _MOST_CUTS:
            break
        for a, b in _edges_to_split(nodes, elements, missing).tolist():
            pieces.split(a, b)
    raise InputError(UNEVEN)


def _delaunay(nodes: Points) -> Array:
    """Positive elements, in an order that does not depend on how Qhull found them."""
    elements = np.sort(Delaunay(nodes).simplices.astype(np.int64), axis=1)
    elements = elements[np.lexsort(elements.T[::-1])]
    return np.where(jacobians(nodes, elements)[:, None] > 0, elements, elements[:, [1, 0, 2, 3]])


def _edges_to_split(nodes: Points, elements: Array, missing: Faces) -> Array:
    """Each missing triangle's missing edges, or its longest edge if it has all three."""
    edges = missing[:, EDGES[:3]]
    present = simplex_keys(elements[:, EDGES].reshape(-1, 2), len(nodes))
    is_missing = ~np.isin(simplex_keys(edges.reshape(-1, 2), len(nodes)), present).reshape(-1, 3)

    x, y, z = np.square(nodes[edges[..., 0]] - nodes[edges[..., 1]]).T
    is_longest = np.arange(3) == (x + y + z).argmax(axis=0)[:, None]
    return edges[np.where(is_missing.any(axis=1, keepdims=True), is_missing, is_longest)]


def _enclosed(elements: Array, faces: Faces, nodes: int) -> Array:
    """The elements that cannot be reached from the convex hull without crossing one of `faces`."""
    keys = simplex_keys(faces_of(elements), nodes)
    order = np.argsort(keys, kind="stable")
    keys, owners = keys[order], order // 4

    is_shared = keys[1:] == keys[:-1]
    is_open = is_shared & ~np.isin(keys[1:], simplex_keys(faces, nodes))
    doors = sparse.coo_array(
        (np.ones(is_open.sum()), (owners[1:][is_open], owners[:-1][is_open])), (len(elements),) * 2
    )
    rooms = connected_components(doors, directed=False)[1]

    on_hull = ~np.r_[is_shared, False] & ~np.r_[False, is_shared]
    return elements[rooms != rooms[owners[on_hull][0]]]


class _Pieces:
    """A surface whose triangles are being cut up. The pieces of each one are kept Delaunay within its plane."""

    def __init__(self, surface: Surface, others: Points) -> None:
        self.points: list[Points] = [*surface.vertices, *others]
        self.cuts: list[Cut] = []
        self._vertices = len(surface.vertices)
        self._facing: dict[tuple[int, int], int] = {}  # for each directed edge, its triangle's third corner
        self._flat: set[frozenset[int]] = set()  # the edges that lie within one of the surface's triangles
        for a, b, c in surface.faces.tolist():
            self._add(a, b, c)

    def faces(self) -> Faces:
        return np.array([(a, b, c) for (a, b), c in self._facing.items() if a < b and a < c])

    def split(self, a: int, b: int) -> None:
        if (a, b) not in self._facing:  # it has been cut already
            return
        c, d = self._facing.pop((a, b)), self._facing.pop((b, a))
        point = len(self.points)
        self.points.append(self._splitting_point(min(a, b), max(a, b)))
        self.cuts.append(Cut(a, b, c, d, point))

        rim = [(c, a), (b, c), (a, d), (d, b)]
        for start, end in rim:
            self._add(start, end, point)
        flat_to = (a, b, c, d) if frozenset((a, b)) in self._flat else (c, d)
        self._flat.update(frozenset((point, other)) for other in flat_to)

        while rim:
            rim += self._flip_unless_delaunay(*rim.pop())

    def _splitting_point(self, a: int, b: int) -> Points:
        """Near the middle, but a power of two from a vertex, lest edges at a sharp angle split each other for ever."""
        edge = self.points[b] - self.points[a]
        share = 0.5
        if a < self._vertices <= b:
            length = math.sqrt(_dot(edge, edge))
            share = math.ldexp(1, math.frexp(length / 3)[1]) / length
        return self.points[a] + (share + _JITTER * (len(self.points) * _GOLDEN % 1 - 0.5)) * edge

    def _flip_unless_delaunay(self, a: int, b: int) -> list[tuple[int, int]]:
        """Returns the edges that must be looked at next."""
        if frozenset((a, b)) not in self._flat:
            return []
        c, d = self._facing[a, b], self._facing[b, a]
        if self._cosine(c, a, b) + self._cosine(d, a, b) > -1e-9:
            return []

        del self._facing[a, b], self._facing[b, a]
        self._add(a, d, c)
        self._add(d, b, c)
        self._flat.add(frozenset((c, d)))
        self.cuts.append(Cut(a, b, c, d, NONE))
        return [(a, d), (d, b)]

    def _cosine(self, corner: int, a: int, b: int) -> float:
        to_a, to_b = self.points[a] - self.points[corner], self.points[b] - self.points[corner]
        return _dot(to_a, to_b) / math.sqrt(_dot(to_a, to_a) * _dot(to_b, to_b))

    def _add(self, a: int, b: int, c: int) -> None:
        self._facing.update({(a, b): c, (b, c): a, (c, a): b})


def _dot(a: Points, b: Points) -> float:
    """NumPy's may fuse a product with a sum, on some processors and not on others."""
    return float(a[0] * b[0] + a[1] * b[1] + a[2] * b[2])


def _with_cuts_undone(mesh: EditableMesh, cuts: list[Cut]) -> EditableMesh:
    for a, b, c, d, point in reversed(cuts):
        mesh = with_room(mesh) if is_crowded(mesh) else mesh
        if point == NONE:  # split where it crosses ab, the edge cd gives just the triangles that a split of ab would
            point = add_node(mesh, _crossing(*mesh.nodes[[a, b, c, d]]))
            cone(mesh, (c, d, d), point)
        add_elements(mesh, np.array([[a, c, b, point], [b, d, a, point]], np.int64))
        _sink(mesh, point, a, b, c, d)
    return mesh


def _crossing(a: Points, b: Points, c: Points, d: Points) -> Points:
    """Of the diagonals ab and cd of a flat quadrilateral."""
    before, after = np.cross(b - a, c - a), np.cross(d - a, b - a)
    return c + (d - c) * _dot(before, before) / _dot(before, before + after)


@njit(cache=True, nogil=True, error_model="numpy")
def _sink(mesh: EditableMesh, point: int, a: int, b: int, c: int, d: int) -> None:
    """Move a point off the edge ab, to behind both its triangles, by little enough that its elements stay positive."""
    nodes = mesh.nodes
    edge = arm(nodes, b, nodes, a)
    left, right = cross(arm(nodes, c, nodes, a), edge), cross(edge, arm(nodes, d, nodes, a))
    inward = combined(1 / math.sqrt(dot(left, left)), left, 1 / math.sqrt(dot(right, right)), right)

    start = nodes[point, 0], nodes[point, 1], nodes[point, 2]
    depth = math.sqrt(dot(edge, edge)) / 8
    star = star_of(mesh, (point, point, point))
    for _ in range(_MOST_HALVINGS):
        nodes[point, 0], nodes[point, 1], nodes[point, 2] = combined(1.0, start, depth, inward)
        worst = 0.0
        for element in star:
            worst = max(worst, distortion(nodes, mesh.elements, element))
        if worst < math.inf:
            break
        depth /= 2
    settle(mesh, point)
