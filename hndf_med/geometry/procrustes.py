"""Procrustes alignment of meshes whose vertices correspond."""

import numpy as np

from hndf_med.geometry.spaces import Points, superimposed

_SETTLED_MM = 1e-5  # about the rounding of a stored mesh
_MOST_ROUNDS = 50  # real cohorts settle in a handful


def align_to(shapes: Points, reference: Points, *, remove_size: bool) -> Points:
    """Rotate and translate each of (cases, vertices, 3) onto `reference`; with `remove_size`, give it that size too."""
    return np.stack([superimposed(shape, reference, scale=remove_size) for shape in shapes])


def procrustes(shapes: Points, *, remove_size: bool) -> tuple[Points, Points]:
    """Generalised Procrustes alignment: the aligned shapes, and the reference that `align_to` needs for later ones.

    The result is centred on the origin, and lies as the shapes do on average. With `remove_size`, each shape takes
    the cohort's mean size, so that distances are still millimetres.
    """
    centred = shapes - shapes.mean(1, keepdims=True)
    size = np.linalg.norm(centred, axis=(1, 2)).mean()

    reference = centred[0]
    for _ in range(_MOST_ROUNDS):
        mean = align_to(centred, reference, remove_size=remove_size).mean(0)
        previous = reference
        reference = mean * size / np.linalg.norm(mean)
        if np.abs(reference - previous).max() < _SETTLED_MM:
            break

    reference = align_to(reference[None], centred.mean(0), remove_size=False)[0]
    return align_to(centred, reference, remove_size=remove_size), reference
