"""Array aliases, and affine maps as 4 x 4 matrices."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Points: TypeAlias = NDArray[Any]  # (..., 3)
Faces: TypeAlias = NDArray[np.int64]  # (triangles, 3)
Affine: TypeAlias = NDArray[Any]  # (4, 4)

LPS_TO_RAS: Affine = np.diag([-1.0, -1.0, 1.0, 1.0])  # its own inverse


def affine_from(linear: Array, offset: Array) -> Affine:
    affine = np.eye(4)
    affine[:3, :3] = linear
    affine[:3, 3] = offset
    return affine


def mirror(axis: int, middle: Points) -> Affine:
    """The reflection that reverses one axis and leaves `middle` where it is."""
    linear = np.diag(1 - 2 * np.eye(3)[axis])
    return affine_from(linear, middle - linear @ middle)


def apply_affine(affine: Affine, points: Points) -> Points:
    return points @ affine[:3, :3].T + affine[:3, 3]


def box_affine(half_box: Array, resolution: int) -> Affine:
    """From the indices of a cubic grid to the box [-half_box, half_box]."""
    return affine_from(np.diag(2 * half_box / (resolution - 1)), -half_box)


def lattice(affine: Affine, shape: tuple[int, ...]) -> Points:
    """(*shape, 3) places of a grid's nodes."""
    return apply_affine(affine, np.moveaxis(np.indices(shape, np.float32), 0, -1))


def unit(vectors: Points) -> Points:
    """Scale to length one; zero vectors stay zero."""
    return vectors / np.sqrt(np.maximum(np.einsum("...i,...i", vectors, vectors), 1e-30))[..., None]


def best_similarity(source: Points, target: Points, *, weights: Array | None = None, scale: bool = True) -> Affine:
    """The rotation, shift and (with `scale`) change of size that best carry `source` onto `target`.

    With a and b the centred points and U S V^T = sum of w b a^T, the rotation is U diag(1, 1, det U V^T) V^T (Kabsch).
    The size is the ratio of the two spreads, which, unlike least squares, does not shrink when matches are poor.
    """
    weights = np.full(len(source), 1 / len(source)) if weights is None else weights / weights.sum()
    source_centre, target_centre = weights @ source, weights @ target
    a, b = source - source_centre, target - target_centre

    u, _, vt = np.linalg.svd((b.T * weights) @ a)
    u[:, 2] *= np.sign(np.linalg.det(u @ vt))
    rotation = u @ vt

    size = np.sqrt((weights @ b**2).sum() / (weights @ a**2).sum()) if scale else 1
    linear = rotation * size
    return affine_from(linear, target_centre - linear @ source_centre)


def superimposed(points: Points, onto: Points, *, scale: bool = True) -> Points:
    """The points, carried by their `best_similarity` onto the others."""
    return apply_affine(best_similarity(points, onto, scale=scale), points)
