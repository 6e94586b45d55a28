"""Moving inner nodes, one at a time, so that their elements become valid and well shaped.

Let J be six times an element's signed volume, and P the product of the three edges at one of its corners. Then

    D = R / J,  with  R = (mean over the corners of P^4)^(1/4) / sqrt(2),

is its distortion: a smooth stand-in for one over the scaled Jacobian, which takes the largest P. It is 1 for a
regular element, and grows without bound as that flattens. A node at x takes Newton steps on

    sum over its elements of D  +  stiffness |x - anchor|^2 / 2.

To mend inverted elements, J is replaced by (J + sqrt(J^2 + (softness R)^2)) / 2, which is always positive.
Only arithmetic and square roots are used, which every processor rounds alike.
"""

import math
from typing import NamedTuple

import numpy as np

from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.vectors import Vector, arm, combined, cross, dot
from hndf_med.kernel_cache.jit import njit
from hndf_med.volumetric.elements import OPPOSITE_FACES
from hndf_med.volumetric.stars import NODES, NONE, EditableMesh, star_of

_DAMPING = 1e-5  # keeps the Hessian well conditioned beside an element that is all but flat
_MOST_RESIZINGS = 30  # of one step, by halving or by doubling

# The columns of a table with a row for each element of a node's star, whose other nodes are p, q and r. After J come
# vectors: its gradient; the arms to p, q and r; and, at each of those, the product of its two fixed edges' squares.
_J, _GRADIENT, _TO_P, _TO_Q, _TO_R, _FIXED, _COLUMNS = 0, 1, 4, 7, 10, 13, 16

_inline = njit(cache=True, nogil=True, forceinline=True, error_model="numpy")


class Objective(NamedTuple):
    """The constants of the sum above."""

    stiffness: float = 0.0
    softness: float = 0.0


@njit(cache=True, nogil=True, error_model="numpy")
def distortion(nodes: Points, elements: Array, element: int) -> float:
    """D, or infinity for an element that is flat or inverted."""
    a, b, c, d = elements[element, 0], elements[element, 1], elements[element, 2], elements[element, 3]
    jacobian, _, to_p, to_q, to_r, fixed = _seen_from(nodes, a, b, c, d)
    if not jacobian > 0:
        return math.inf
    return _regular(_fourth_powers((dot(to_p, to_p), dot(to_q, to_q), dot(to_r, to_r)), fixed)) / jacobian


@njit(cache=True, nogil=True)
def smooth(mesh: EditableMesh, anchors: Points, objective: Objective, sweeps: int) -> None:
    """Move each inner node in turn, `sweeps` times over."""
    for _ in range(sweeps):
        for node in range(mesh.on_surface, mesh.counts[NODES]):
            move_node(mesh, node, anchors, objective)


@njit(cache=True, nogil=True, error_model="numpy")
def move_node(mesh: EditableMesh, node: int, anchors: Points, objective: Objective) -> None:
    """One Newton step."""
    if mesh.first[node] == NONE:
        return
    table = _star_table(mesh, node)
    offset = arm(mesh.nodes, node, anchors, node)
    least, direction = _newton_step(table, offset, objective)
    if not least < math.inf:
        return

    # Near a flat element Newton's step is far too short, and elsewhere it may be too long.
    best = 0.0
    length = 1.0
    for _ in range(_MOST_RESIZINGS):
        energy = _energy(table, combined(length, direction, 0.0, direction), offset, objective)
        is_lower = energy < least
        if is_lower:
            least = energy
            best = length
        if best > 0 and (length < 1 or not is_lower):
            break
        length *= 2.0 if is_lower else 0.5
    if best == 0:
        return

    for axis in range(3):
        mesh.nodes[node, axis] += best * direction[axis]


@_inline
def _seen_from(
    nodes: Points, node: int, p: int, q: int, r: int
) -> tuple[float, Vector, Vector, Vector, Vector, Vector]:
    """The table's row for the element that has `node` behind its face pqr."""
    to_p, to_q, to_r = arm(nodes, p, nodes, node), arm(nodes, q, nodes, node), arm(nodes, r, nodes, node)
    pq, pr, qr = arm(nodes, q, nodes, p), arm(nodes, r, nodes, p), arm(nodes, r, nodes, q)

    inward = cross(pr, pq)
    fixed = dot(pq, pq) * dot(pr, pr), dot(pq, pq) * dot(qr, qr), dot(pr, pr) * dot(qr, qr)
    return -dot(inward, to_p), inward, to_p, to_q, to_r, fixed


@njit(cache=True, nogil=True)
def _star_table(mesh: EditableMesh, node: int) -> Array:
    nodes, elements = mesh.nodes, mesh.elements
    star = star_of(mesh, (node, node, node))
    table = np.empty((len(star), _COLUMNS))
    for row in range(len(star)):
        element = star[row]
        k = (elements[element, 1] == node) + 2 * (elements[element, 2] == node) + 3 * (elements[element, 3] == node)
        p = elements[element, OPPOSITE_FACES[k, 0]]
        q = elements[element, OPPOSITE_FACES[k, 1]]
        r = elements[element, OPPOSITE_FACES[k, 2]]

        table[row, _J], inward, to_p, to_q, to_r, fixed = _seen_from(nodes, node, p, q, r)
        for axis in range(3):
            table[row, _GRADIENT + axis] = inward[axis]
            table[row, _TO_P + axis] = to_p[axis]
            table[row, _TO_Q + axis] = to_q[axis]
            table[row, _TO_R + axis] = to_r[axis]
            table[row, _FIXED + axis] = fixed[axis]
    return table


@_inline
def _vector(table: Array, row: int, column: int) -> Vector:
    return table[row, column], table[row, column + 1], table[row, column + 2]


@_inline
def _fourth_powers(arms: Vector, fixed: Vector) -> tuple[float, float, float, float]:
    """P^4 at the node, p, q and r, from the squares of the arms."""
    own, p, q, r = arms[0] * arms[1] * arms[2], arms[0] * fixed[0], arms[1] * fixed[1], arms[2] * fixed[2]
    return own * own, p * p, q * q, r * r


@_inline
def _regular(powers: tuple[float, float, float, float]) -> float:
    """R."""
    return math.sqrt(math.sqrt((powers[0] + powers[1] + powers[2] + powers[3]) / 16))


@_inline
def _softened(jacobian: float, regular: float, softness: float) -> tuple[float, float]:
    """D with the softened J, and the root in that."""
    softening = softness * regular
    root = math.sqrt(jacobian * jacobian + softening * softening) if softness else abs(jacobian)
    if jacobian > 0:
        return 2 * regular / (root + jacobian), root
    return 2 * regular * (root - jacobian) / (softening * softening), root  # the same, without cancellation


@njit(cache=True, nogil=True, error_model="numpy")
def _energy(table: Array, step: Vector, offset: Vector, objective: Objective) -> float:
    stretch = combined(1.0, offset, 1.0, step)
    energy = objective.stiffness / 2 * dot(stretch, stretch)
    for row in range(len(table)):
        to_p = combined(1.0, _vector(table, row, _TO_P), -1.0, step)
        to_q = combined(1.0, _vector(table, row, _TO_Q), -1.0, step)
        to_r = combined(1.0, _vector(table, row, _TO_R), -1.0, step)
        powers = _fourth_powers((dot(to_p, to_p), dot(to_q, to_q), dot(to_r, to_r)), _vector(table, row, _FIXED))

        jacobian = table[row, _J] + dot(_vector(table, row, _GRADIENT), step)
        energy += _softened(jacobian, _regular(powers), objective.softness)[0]
    return energy


@njit(cache=True, nogil=True, error_model="numpy")
def _newton_step(table: Array, offset: Vector, objective: Objective) -> tuple[float, Vector]:
    """The energy, and the step.

    The gradient of log R is minus the sum over the arms a of w a, where w is the share of the sum of P^4 that lies at
    the arm's two ends, over |a|^2. That of D is D u, with u = (J grad log R - grad J) / root. Of its Hessian, the
    positive part D (2 u u^T + (sum of w) I) is kept.
    """
    spring = objective.stiffness
    energy = spring / 2 * dot(offset, offset)
    gradient = combined(spring, offset, 0.0, offset)
    x, y, z = (spring, 0.0, 0.0), (0.0, spring, 0.0), (0.0, 0.0, spring)  # the Hessian's rows

    for row in range(len(table)):
        to_p, to_q, to_r = _vector(table, row, _TO_P), _vector(table, row, _TO_Q), _vector(table, row, _TO_R)
        arms = dot(to_p, to_p), dot(to_q, to_q), dot(to_r, to_r)
        powers = _fourth_powers(arms, _vector(table, row, _FIXED))
        value, root = _softened(table[row, _J], _regular(powers), objective.softness)
        energy += value

        total = powers[0] + powers[1] + powers[2] + powers[3]
        w_p = (powers[0] + powers[1]) / (total * arms[0])
        w_q = (powers[0] + powers[2]) / (total * arms[1])
        w_r = (powers[0] + powers[3]) / (total * arms[2])
        shrinking = combined(1.0, combined(w_p, to_p, w_q, to_q), w_r, to_r)
        u = combined(-table[row, _J] / root, shrinking, -1 / root, _vector(table, row, _GRADIENT))
        gradient = combined(1.0, gradient, value, u)

        along = 2 * value
        around = value * (w_p + w_q + w_r) + _DAMPING * along * dot(u, u)
        x = combined(1.0, (x[0] + around, x[1], x[2]), along * u[0], u)
        y = combined(1.0, (y[0], y[1] + around, y[2]), along * u[1], u)
        z = combined(1.0, (z[0], z[1], z[2] + around), along * u[2], u)

    yz, zx, xy = cross(y, z), cross(z, x), cross(x, y)  # by Cramer's rule
    scale = -1 / dot(x, yz)
    return energy, (scale * dot(gradient, yz), scale * dot(gradient, zx), scale * dot(gradient, xy))
