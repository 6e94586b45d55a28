"""Principal modes of an aligned cohort, and how well they describe a case that they have not seen."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from hndf_med.analysis.study import ShapeModel
from hndf_med.geometry.spaces import Array, Faces, Points
from hndf_med.geometry.surface import Surface

_LEADING_MODES = 20  # they hold ordinary variation, and are too smooth to follow a lump
_ROUNDING_MM = 1e-4  # meshes are stored as float32, and a mode that moves vertices by less is their rounding


@dataclass(frozen=True, eq=False)
class LeaveOneOut:
    """Each case as the others see it, in the basis of the whole cohort's modes.

    Attributes:
        offsets: (cases, modes) from the others' mean.
        projections: (cases, leading, modes) of that offset onto each of the others' leading modes.
    """

    offsets: Array
    projections: Array

    @property
    def leading(self) -> int:
        return self.projections.shape[1]


def fit_shape_model(aligned: Points, faces: Faces, *, size_removed: bool) -> ShapeModel:
    """PCA through the cases' Gram matrix, which is far smaller than the vertices' covariance.

    If X X' u = s u for the centred cases X, then X' u / sqrt(s) is a mode, of variance s / (cases - 1).
    """
    count, vertices, _ = aligned.shape
    mean = Surface(aligned.mean(0), faces)
    centred = (aligned - mean.vertices).reshape(count, -1)

    scatter, eigenvectors = np.linalg.eigh(centred @ centred.T)
    kept = np.flatnonzero(scatter > count * vertices * _ROUNDING_MM**2)[::-1]
    modes = ((eigenvectors[:, kept] / np.sqrt(scatter[kept])).T @ centred).reshape(len(kept), vertices, 3)

    # A mode's sign is arbitrary. Let plus be the way that swells the organ, whatever the order of the cases.
    swelling = np.tensordot(modes, mean.vertex_normals * mean.vertex_areas[:, None], 2)
    modes *= np.where(swelling < 0, -1, 1)[:, None, None]
    return ShapeModel(mean, modes, np.sqrt(scatter[kept] / (count - 1)), size_removed)


def project(model: ShapeModel, aligned: Points) -> Array:
    """(cases, modes) positions along the modes, in the units of `mode_sd`."""
    return np.tensordot(aligned - model.mean.vertices, model.modes, ((1, 2), (1, 2)))


def leave_one_out(scores: Array) -> LeaveOneOut:
    """Describe each case by the mean and the leading modes of all the others.

    Everything stays in the basis of the whole cohort's modes. There the scatter matrix is diagonal, and taking out
    the case z subtracts n / (n - 1) z z' from it and moves the mean by -z / (n - 1).
    """
    count, rank = scores.shape
    leading = min(_LEADING_MODES, count - 2, rank)
    offsets = scores * count / (count - 1)
    scatter = np.diag(np.sum(scores**2, axis=0))

    projections = np.empty((count, leading, rank))
    for case, (score, offset) in enumerate(zip(scores, offsets, strict=True)):
        eigenvalues, modes = eigh(scatter - np.outer(score, offset), subset_by_index=(rank - leading, rank - 1))
        modes = modes * (eigenvalues > 1e-10 * scatter[0, 0])  # repeated shapes leave the others with fewer modes
        projections[case] = (modes * (offset @ modes)).T[::-1]
    return LeaveOneOut(offsets, projections)
