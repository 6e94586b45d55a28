"""Moving inner nodes, one at a time, so that their elements become valid and well shaped.

With L the sum of an element's squared edges, and J six times its signed volume, its distortion is

    D = L^(3/2) / (sqrt(432) J),

which is 1 for a regular element and grows without bound as it flattens. A node at x, in a star whose edges are about
h long, takes Newton steps on

    sum over its elements of max(D - tolerated, 0)^2  +  stiffness |x - anchor|^2 / h^2.

To mend inverted elements, J is replaced by (J + sqrt(J^2 + e^2)) / 2, which is always positive, and e is lowered by
degrees (Escobar et al. 2003). Only arithmetic and square roots are used, which every processor rounds alike.
"""

import math
from typing import NamedTuple

import numpy as np

from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.vectors import Vector, arm, combined, cross, dot
from hndf_med.kernel_cache.jit import njit
from hndf_med.volumetric.elements import OPPOSITE_FACES
from hndf_med.volumetric.stars import NONE, EditableMesh, star_of

_REGULAR = math.sqrt(432)  # L^(3/2) / J of a regular element
_SETTLED = 0.01  # of h; a node that moves less than this does not wake its neighbours
_MOST_RESIZINGS = 30  # of one step, by halving or by doubling

# The columns of the table that describes a star. After a step s, J is J + n . s, and L is L - 2 m . s + 3 s . s.
_J, _L, _E, _N, _M = 0, 1, 2, 3, 6


class Objective(NamedTuple):
    """The constants of the sum above. `softness` is e, as a share of a regular element's J."""

    tolerated: float = 0.0
    stiffness: float = 0.0
    softness: float = 0.0


@njit(cache=True, nogil=True, error_model="numpy")
def distortion(nodes: Points, elements: Array, element: int) -> float:
    """D, or infinity for an element that is flat or inverted."""
    a, b, c, d = elements[element, 0], elements[element, 1], elements[element, 2], elements[element, 3]
    jacobian, squares, _, _ = _seen_from(nodes, a, b, c, d)
    return squares * math.sqrt(squares) / (_REGULAR * jacobian) if jacobian > 0 else math.inf


@njit(cache=True, nogil=True)
def smooth(mesh: EditableMesh, anchors: Points, objective: Objective, awake: Array, sweeps: int) -> None:
    """Sweep over the inner nodes that are `awake`. A node then sleeps until it or a neighbour has moved."""
    for _ in range(sweeps):
        for node in range(mesh.on_surface, len(awake)):
            if not awake[node]:
                continue
            awake[node] = False
            if move_node(mesh, node, anchors, objective) > _SETTLED:
                for element in star_of(mesh, (node, node, node)):
                    for k in range(4):
                        awake[mesh.elements[element, k]] = True


@njit(cache=True, nogil=True, error_model="numpy")
def move_node(mesh: EditableMesh, node: int, anchors: Points, objective: Objective) -> float:
    """One Newton step. Returns its length over h."""
    if mesh.first[node] == NONE:
        return 0.0
    table = _star_table(mesh, node, objective.softness)
    squared_edge = 0.0
    for row in range(len(table)):
        squared_edge += table[row, _L] / (6 * len(table))

    offset = arm(mesh.nodes, node, anchors, node)
    spring = objective.stiffness / squared_edge
    least = _energy(table, (0.0, 0.0, 0.0), offset, spring, objective.tolerated)
    if not 0 < least < math.inf:
        return 0.0

    # Near a flat element Newton's step is far too short, and elsewhere it may be too long.
    direction = _newton_step(table, offset, spring, objective.tolerated)
    best = 0.0
    length = 1.0
    for _ in range(_MOST_RESIZINGS):
        energy = _energy(table, combined(length, direction, 0.0, direction), offset, spring, objective.tolerated)
        is_lower = energy < least
        if is_lower:
            least = energy
            best = length
        if best > 0 and (length < 1 or not is_lower):
            break
        length *= 2.0 if is_lower else 0.5

    if best == 0:
        return 0.0
    for axis in range(3):
        mesh.nodes[node, axis] += best * direction[axis]
    return best * math.sqrt(dot(direction, direction) / squared_edge)


@njit(cache=True, nogil=True, forceinline=True)
def _seen_from(nodes: Points, node: int, p: int, q: int, r: int) -> tuple[float, float, Vector, Vector]:
    """J, L, n and m of the element that has `node` behind its face pqr."""
    to_p, to_q, to_r = arm(nodes, p, nodes, node), arm(nodes, q, nodes, node), arm(nodes, r, nodes, node)
    pq, pr, qr = arm(nodes, q, nodes, p), arm(nodes, r, nodes, p), arm(nodes, r, nodes, q)

    inward = cross(pr, pq)
    squares = dot(to_p, to_p) + dot(to_q, to_q) + dot(to_r, to_r) + dot(pq, pq) + dot(pr, pr) + dot(qr, qr)
    return -dot(inward, to_p), squares, inward, combined(1.0, to_p, 1.0, combined(1.0, to_q, 1.0, to_r))


@njit(cache=True, nogil=True, error_model="numpy")
def _star_table(mesh: EditableMesh, node: int, softness: float) -> Array:
    nodes, elements = mesh.nodes, mesh.elements
    star = star_of(mesh, (node, node, node))
    table = np.empty((len(star), 9))
    for row in range(len(star)):
        element = star[row]
        k = 0
        while elements[element, k] != node:
            k += 1
        p = elements[element, OPPOSITE_FACES[k, 0]]
        q = elements[element, OPPOSITE_FACES[k, 1]]
        r = elements[element, OPPOSITE_FACES[k, 2]]

        jacobian, squares, inward, arms = _seen_from(nodes, node, p, q, r)
        table[row, _J] = jacobian
        table[row, _L] = squares
        table[row, _E] = softness * squares * math.sqrt(squares) / _REGULAR
        for axis in range(3):
            table[row, _N + axis] = inward[axis]
            table[row, _M + axis] = arms[axis]
    return table


@njit(cache=True, nogil=True, forceinline=True)
def _vector(table: Array, row: int, column: int) -> Vector:
    return table[row, column], table[row, column + 1], table[row, column + 2]


@njit(cache=True, nogil=True, forceinline=True, error_model="numpy")
def _softened(jacobian: float, squares: float, softening: float) -> tuple[float, float]:
    """D with the softened J, and the root in that."""
    root = math.sqrt(jacobian * jacobian + softening * softening)
    positive = (jacobian + root) / 2 if jacobian > 0 else softening * softening / (2 * (root - jacobian))
    return squares * math.sqrt(squares) / (_REGULAR * positive), root


@njit(cache=True, nogil=True, error_model="numpy")
def _energy(table: Array, step: Vector, offset: Vector, spring: float, tolerated: float) -> float:
    stretch = combined(1.0, offset, 1.0, step)
    energy = spring * dot(stretch, stretch)
    for row in range(len(table)):
        jacobian = table[row, _J] + dot(_vector(table, row, _N), step)
        squares = table[row, _L] - 2 * dot(_vector(table, row, _M), step) + 3 * dot(step, step)
        excess = _softened(jacobian, squares, table[row, _E])[0] - tolerated
        if not excess <= 0:
            energy += excess * excess
    return energy


@njit(cache=True, nogil=True, error_model="numpy")
def _newton_step(table: Array, offset: Vector, spring: float, tolerated: float) -> Vector:
    """The gradient of D is D u, with u = -3 m / L - n / root. Of its Hessian, D (u u^T + 9 I / L) is kept."""
    gradient = combined(spring, offset, 0.0, offset)
    x, y, z = (spring, 0.0, 0.0), (0.0, spring, 0.0), (0.0, 0.0, spring)  # the Hessian's rows
    for row in range(len(table)):
        value, root = _softened(table[row, _J], table[row, _L], table[row, _E])
        excess = value - tolerated
        if excess <= 0:
            continue
        u = combined(-3 / table[row, _L], _vector(table, row, _M), -1 / root, _vector(table, row, _N))
        gradient = combined(1.0, gradient, excess * value, u)

        along = value * (value + 2 * excess)
        around = 9 * excess * value / table[row, _L]
        x = combined(1.0, (x[0] + around, x[1], x[2]), along * u[0], u)
        y = combined(1.0, (y[0], y[1] + around, y[2]), along * u[1], u)
        z = combined(1.0, (z[0], z[1], z[2] + around), along * u[2], u)

    yz, zx, xy = cross(y, z), cross(z, x), cross(x, y)  # by Cramer's rule
    scale = -1 / dot(x, yz)
    return scale * dot(gradient, yz), scale * dot(gradient, zx), scale * dot(gradient, xy)
