"""From any valid mesh of a surface to a good one, in which only the surface's own edges and faces join its nodes.

A chord, which is an inner edge or face between surface nodes alone, lies outside the organ in any patient whose
surface bends the other way there. No motion of inner nodes could mend that, so the template has no chords.

An inner node must lie behind every triangle that it forms an element with. Those are its patch. Where a patient's
surface is creased, no point lies behind all of a wide patch, so a patch is safe only if it is small, or a small fan.
"""

import math

import numpy as np

from hndf_med.geometry.spaces import Array, Faces, Points
from hndf_med.kernel_cache.jit import njit
from hndf_med.volumetric.elements import EDGES, OPPOSITE_FACES, distinct, simplex_keys
from hndf_med.volumetric.smoothing import Objective, distortion, move_node, smooth
from hndf_med.volumetric.stars import (
    ELEMENTS,
    NODES,
    NONE,
    EditableMesh,
    Simplex,
    add_node,
    cone,
    coned_elements,
    contents,
    is_crowded,
    star_of,
    with_room,
)

_ROUNDS = 4  # of smoothing and then editing
_SWEEPS = 3  # of smoothing in each round
_STEPS_OF_NEW_NODE = 4
_ANY_PATCH = 4  # triangles
_LARGEST_FAN = 6  # triangles round one vertex
_FLIPPED_ABOVE = 1.4  # the distortion above which an element's edges and faces are tried for flips
_REBUILT_ABOVE = 2.0  # and that above which nodes are removed or added too


def without_chords(mesh: EditableMesh, faces: Faces) -> EditableMesh:
    """Split each chord at a new node. `faces` are the surface's."""
    for of_elements, of_faces in ((EDGES, EDGES[:3]), (OPPOSITE_FACES, np.arange(3)[None])):
        size = of_elements.shape[1]
        simplices = contents(mesh)[1][:, of_elements].reshape(-1, size)
        simplices = distinct(simplices[simplices.max(axis=1) < mesh.on_surface], mesh.on_surface)[0]
        own = simplex_keys(faces[:, of_faces].reshape(-1, size), mesh.on_surface)

        for chord in simplices[~np.isin(simplex_keys(simplices, mesh.on_surface), own)].tolist():
            mesh = with_room(mesh) if is_crowded(mesh) else mesh
            split(mesh, (chord[0], chord[1], chord[-1]))
    return mesh


def with_fans(mesh: EditableMesh) -> EditableMesh:
    """Add nodes until every patch is safe."""
    while not _split_patches(mesh):
        mesh = with_room(mesh)
    return mesh


def improved(mesh: EditableMesh) -> EditableMesh:
    """Smooth and edit by turns. Each edit lowers the sum of D^4 - 1 over the elements, and keeps both rules."""
    for rounds_left in range(_ROUNDS, -1, -1):
        mesh = with_room(mesh)
        smooth(mesh, mesh.nodes, Objective(), _SWEEPS)
        if rounds_left:
            _edit_poor_elements(mesh)
    return mesh


@njit(cache=True, nogil=True)
def settle(mesh: EditableMesh, node: int) -> None:
    """Move a new node to where its elements are best."""
    for _ in range(_STEPS_OF_NEW_NODE):
        move_node(mesh, node, mesh.nodes, Objective(0.0, 0.0))


@njit(cache=True, nogil=True)
def split(mesh: EditableMesh, simplex: Simplex) -> int:
    """Put a new node in the middle of an inner edge or face, and settle it."""
    a, b, c = simplex
    middle = np.empty(3)
    for axis in range(3):
        ends = mesh.nodes[a, axis] + mesh.nodes[b, axis]
        middle[axis] = ends / 2 if b == c else (ends + mesh.nodes[c, axis]) / 3

    node = add_node(mesh, middle)
    cone(mesh, simplex, node)
    settle(mesh, node)
    return node


@njit(cache=True, nogil=True)
def _edit_poor_elements(mesh: EditableMesh) -> None:
    for element in range(mesh.counts[ELEMENTS]):
        if mesh.elements[element, 0] == NONE or is_crowded(mesh):
            continue
        value = distortion(mesh.nodes, mesh.elements, element)
        if value > _FLIPPED_ABOVE and not _flipped(mesh, element) and value > _REBUILT_ABOVE:
            _rebuild(mesh, element)


@njit(cache=True, nogil=True)
def _flipped(mesh: EditableMesh, element: int) -> bool:
    nodes = mesh.elements[element]
    for edge in EDGES:
        if _coned_if_better(mesh, (nodes[edge[0]], nodes[edge[1]], nodes[edge[1]])):
            return True
    for face in OPPOSITE_FACES:  # noqa: SIM110 (Numba has no `any` of a generator)
        if _coned_if_better(mesh, (nodes[face[0]], nodes[face[1]], nodes[face[2]])):
            return True
    return False


@njit(cache=True, nogil=True)
def _rebuild(mesh: EditableMesh, element: int) -> None:
    """Remove one of the element's nodes, or else split one of its edges, if that is better."""
    nodes = mesh.elements[element].copy()
    for node in nodes:
        if _coned_if_better(mesh, (node, node, node)):
            return

    for edge in EDGES:
        a, b = nodes[edge[0]], nodes[edge[1]]
        if max(a, b) < mesh.on_surface or is_crowded(mesh):
            continue
        before = _cost(mesh.nodes, mesh.elements, star_of(mesh, (a, b, b)), math.inf)
        node = split(mesh, (a, b, b))
        if _cost(mesh.nodes, mesh.elements, star_of(mesh, (node, node, node)), before) < before:
            return
        cone(mesh, (node, node, node), a)  # which undoes the split


@njit(cache=True, nogil=True)
def _coned_if_better(mesh: EditableMesh, simplex: Simplex) -> bool:
    """Cone an inner simplex from the best of the nodes round it, unless it is best as it is."""
    if max(simplex[0], simplex[1], simplex[2]) < mesh.on_surface:
        return False
    star = star_of(mesh, simplex)
    least = _cost(mesh.nodes, mesh.elements, star, math.inf)

    best = NONE
    tried = [simplex[0], simplex[1], simplex[2]]
    for element in star:
        for apex in mesh.elements[element]:
            if apex in tried:
                continue
            tried.append(apex)
            coned = coned_elements(mesh.elements, star, simplex, apex)
            cost = _cost(mesh.nodes, coned, np.arange(len(coned)), least)
            if cost < least and _is_allowed(mesh, coned, apex):
                least = cost
                best = apex

    if best != NONE:
        cone(mesh, simplex, best)
    return best != NONE


@njit(cache=True, nogil=True)
def _cost(nodes: Points, elements: Array, chosen: Array, limit: float) -> float:
    """The sum of D^4 - 1, given up once it passes `limit`."""
    cost = 0.0
    for element in chosen:
        value = distortion(nodes, elements, element)
        cost += (value * value) * (value * value) - 1
        if cost >= limit:
            break
    return cost


@njit(cache=True, nogil=True)
def _is_allowed(mesh: EditableMesh, coned: Array, apex: int) -> bool:
    """Whether an inner apex keeps a safe patch, or one on the surface gains no chord and no triangle changes hands."""
    if apex >= mesh.on_surface:
        return _unsafe_vertex(mesh, apex, coned) == NONE
    for nodes in coned:
        others = 0
        for other in nodes:
            if other < mesh.on_surface and other != apex:
                others += 1
                if others > 1 or not len(star_of(mesh, (apex, other, other))):
                    return False
    return True


@njit(cache=True, nogil=True)
def _split_patches(mesh: EditableMesh) -> bool:
    """A new node on the edge to a vertex takes over the fan round that vertex. False if the room ran out first."""
    node = mesh.on_surface
    while node < mesh.counts[NODES] and not is_crowded(mesh):
        vertex = _unsafe_vertex(mesh, node, mesh.elements[:0])
        if vertex == NONE:
            node += 1
        else:
            split(mesh, (node, vertex, vertex))
    return node == mesh.counts[NODES]


@njit(cache=True, nogil=True)
def _unsafe_vertex(mesh: EditableMesh, node: int, added: Array) -> int:
    """NONE if the node's patch is safe, with those elements added. Otherwise a vertex of about half its triangles."""
    star = star_of(mesh, (node, node, node))
    vertices = np.empty(3 * (len(star) + len(added)) + 1, np.int64)  # those of the patch's triangles, in a row
    size = 0
    for row in range(len(star) + len(added)):
        start = size
        for k in range(4):
            vertices[size] = mesh.elements[star[row], k] if row < len(star) else added[row - len(star), k]
            size += vertices[size] < mesh.on_surface
        if size < start + 3:
            size = start

    triangles = size // 3
    best = NONE
    least_imbalance = size
    for vertex in vertices[:size]:
        shared = 0
        for other in vertices[:size]:
            shared += other == vertex
        if triangles <= _ANY_PATCH or shared == triangles <= _LARGEST_FAN:
            return NONE
        if abs(2 * shared - triangles) < least_imbalance:
            best = vertex
            least_imbalance = abs(2 * shared - triangles)
    return best
