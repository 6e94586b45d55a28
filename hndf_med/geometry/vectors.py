"""Vectors as tuples, which Numba kernels keep in registers. Their parts may be numbers or lanes."""

from hndf_med.geometry.spaces import Points
from hndf_med.kernel_cache.jit import inline

Vector = tuple[float, float, float]


@inline
def row(points: Points, index: int) -> Vector:
    return points[index, 0], points[index, 1], points[index, 2]


@inline
def arm(tips: Points, tip: int, tails: Points, tail: int) -> Vector:
    """tips[tip] - tails[tail]."""
    return tips[tip, 0] - tails[tail, 0], tips[tip, 1] - tails[tail, 1], tips[tip, 2] - tails[tail, 2]


@inline
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def combined(s: float, a: Vector, t: float, b: Vector) -> Vector:
    """s a + t b."""
    return s * a[0] + t * b[0], s * a[1] + t * b[1], s * a[2] + t * b[2]


@inline
def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inline
def plus(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inline
def scaled(s: float, a: Vector) -> Vector:
    return s * a[0], s * a[1], s * a[2]
