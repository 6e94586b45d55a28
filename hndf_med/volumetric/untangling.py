"""Mending inverted elements whose nodes must move together, which smoothing one node at a time cannot do.

Round the inverted elements, L-BFGS lowers the energy of Garanzha et al. (2021), with a regular element as the ideal:

    sum over the elements of  S / K^(2/3)  +  w (J^2 + 1) / K,    K = (J + sqrt(J^2 + e^2)) / 2.

S is the sum of the squared distances from an element's centre to its nodes, and J six times its volume, both in units
of its size at the start. The first term keeps its shape, and the second its volume. As e falls to zero, K becomes a
barrier against inversion.
"""

import math

import numpy as np
from scipy.optimize import minimize

from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.vectors import arm, combined, cross, dot
from hndf_med.kernel_cache.jit import njit
from hndf_med.volumetric.elements import edge_lengths, jacobians

_RINGS = (1, 2, 4)  # of neighbours that may move too; the next is tried if one fails
_SOFTENINGS = 0.3 * 0.4 ** np.arange(10)  # e
_ITERATIONS = 60  # for each e
_VOLUME_WEIGHT = 0.3  # w
_USUAL_SIZE = 0.75  # the cube root of an ordinary element's J, in edges


def untangle(nodes: Points, elements: Array, on_surface: int) -> None:
    """Move inner nodes, in place, until no element is inverted or nothing more helps."""
    for rings in _RINGS:
        is_tangled = jacobians(nodes, elements) <= 0
        if not is_tangled.any():
            return

        is_free = np.zeros(len(nodes), bool)
        for _ in range(rings + 1):
            is_free[elements[is_tangled]] = True
            is_tangled = np.asarray(is_free[elements].any(axis=1))
        is_free[:on_surface] = False
        if _untangled_patch(nodes, elements[is_free[elements].any(axis=1)], np.flatnonzero(is_free)):
            return


def _untangled_patch(nodes: Points, elements: Array, free: Array) -> bool:
    sizes = _USUAL_SIZE * edge_lengths(nodes, elements).mean(axis=1)
    unit = sizes.mean()

    def energy(places: Array, softening: float) -> tuple[float, Array]:
        nodes[free] = unit * places.reshape(-1, 3)
        value, gradient = _energy(nodes, elements, sizes, softening)
        return value, unit * gradient[free].ravel()

    places = nodes[free].ravel() / unit
    for softening in _SOFTENINGS:
        places = minimize(energy, places, (softening,), "L-BFGS-B", jac=True, options={"maxiter": _ITERATIONS}).x
        nodes[free] = unit * places.reshape(-1, 3)
        if jacobians(nodes, elements).min() > 0:
            return True
    return False


@njit(cache=True, nogil=True, error_model="numpy")
def _energy(nodes: Points, elements: Array, sizes: Array, softening: float) -> tuple[float, Points]:
    """The energy, and its gradient."""
    energy = 0.0
    gradient = np.zeros((len(nodes), 3))
    for element in range(len(elements)):
        origin = elements[element, 0]
        scale = 1 / sizes[element]
        a = combined(scale, arm(nodes, elements[element, 1], nodes, origin), 0.0, (0.0, 0.0, 0.0))
        b = combined(scale, arm(nodes, elements[element, 2], nodes, origin), 0.0, a)
        c = combined(scale, arm(nodes, elements[element, 3], nodes, origin), 0.0, a)
        centre = combined(0.25, combined(1.0, a, 1.0, b), 0.25, c)

        spread = dot(a, a) + dot(b, b) + dot(c, c) - 4 * dot(centre, centre)
        jacobian = dot(cross(a, b), c)
        root = math.sqrt(jacobian**2 + softening**2)
        positive = (jacobian + root) / 2 if jacobian > 0 else softening**2 / (2 * (root - jacobian))

        per_spread = positive ** (-2 / 3)
        of_volume = _VOLUME_WEIGHT * (jacobian**2 + 1) / positive
        energy += spread * per_spread + of_volume

        per_jacobian = 2 * _VOLUME_WEIGHT * jacobian / positive - (2 / 3 * spread * per_spread + of_volume) / root
        for k, (side, normal) in enumerate(((a, cross(b, c)), (b, cross(c, a)), (c, cross(a, b)))):
            slope = combined(2 * per_spread, combined(1.0, side, -1.0, centre), per_jacobian, normal)
            for axis in range(3):
                gradient[elements[element, k + 1], axis] += scale * slope[axis]
                gradient[origin, axis] -= scale * slope[axis]
    return energy, gradient
