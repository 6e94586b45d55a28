"""What a model knows of its cohort as a whole: how shapes vary, and what is normal."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import eigsh
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from hndf_med.geometry.procrustes import align_to
from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface
from hndf_med.model.modes import weighted_modes

_MOST_MODES = 24
_CASES_FOR_A_MODE = 3
_MAD_TO_SD = 1.4826

# A few cases, or very like ones, show too little spread. So five cases' worth of an ordinary spread are counted in.
_ORDINARY_CASES = 5
_ORDINARY_SPREAD = 0.3

# The s and l of `ShapePrior.smooth`, in model space, and how many of its eigenfunctions are kept.
_SMOOTH_SPREAD = 0.1
_SMOOTH_LENGTH = 0.6
_SMOOTH_FIELDS = 16


def most_modes(cases: int) -> int:
    """More modes than this would describe a cohort's members and not its kind."""
    return min(_MOST_MODES, cases // _CASES_FOR_A_MODE)


@dataclass(frozen=True, eq=False)
class ShapePrior:
    """The leading modes (vertices, 3, modes) of the scaffold's vertices, each one standard deviation long."""

    mean: Points
    modes: Array

    @staticmethod
    def rigid(scaffold: Surface) -> "ShapePrior":
        return ShapePrior(scaffold.vertices, np.zeros((*scaffold.vertices.shape, 0)))

    @staticmethod
    def smooth(scaffold: Surface) -> "ShapePrior":
        """A prior for want of a cohort: any smooth deformation, and the smoother the likelier.

        Displacements along each axis have the covariance s^2 exp(-|x - y|^2 / 2 l^2), less their mean.
        """
        points = scaffold.vertices
        covariance = _SMOOTH_SPREAD**2 * np.exp(-cdist(points, points, "sqeuclidean") / (2 * _SMOOTH_LENGTH**2))
        covariance -= covariance.mean(0)
        covariance -= covariance.mean(1, keepdims=True)

        variances, fields = eigsh(covariance, _SMOOTH_FIELDS, v0=points[:, 0] + 1)
        fields = fields * np.sqrt(np.maximum(variances, 0))
        return ShapePrior(points, np.einsum("vk,ij->vijk", fields, np.eye(3)).reshape(len(points), 3, -1))

    @staticmethod
    def of(shapes: Points, scaffold: Surface, count: int | None = None, weights: Array | None = None) -> "ShapePrior":
        """The prior of (cases, vertices, 3) fits of the scaffold, with `count` modes or else `most_modes`."""
        count = most_modes(len(shapes)) if count is None else count
        weights = np.ones(len(shapes)) if weights is None else weights

        aligned = align_to(shapes, scaffold.vertices, remove_size=True)
        mean = np.average(aligned, axis=0, weights=weights)
        modes = weighted_modes((aligned - mean).reshape(len(shapes), -1), weights, count)
        return ShapePrior(mean, modes.T.reshape(*mean.shape, count))

    @property
    def size(self) -> int:
        return int(self.modes.shape[2])

    def shape(self, scores: Array) -> Points:
        return self.mean + np.tensordot(self.modes, scores, 1)

    def on(self, old: Surface, new: Surface) -> "ShapePrior":
        """This prior of the scaffold `old`, for another scaffold that lies close to it."""
        return ShapePrior(new.vertices, self.modes[KDTree(old.vertices).query(new.vertices)[1]])


@dataclass(frozen=True)
class Range:
    """The median of a positive measure over a cohort, and the robust standard deviation of its logarithm."""

    median: float = 1.0
    spread: float = float("inf")

    @staticmethod
    def of(values: Array) -> "Range":
        logs = np.log(values)
        median = np.median(logs)
        measured = _MAD_TO_SD * np.median(np.abs(logs - median))

        variance = np.average([measured**2, _ORDINARY_SPREAD**2], weights=[len(logs), _ORDINARY_CASES])
        return Range(float(np.exp(median)), float(np.sqrt(variance)))

    def deviations(self, value: float) -> float:
        return float(np.log(value / self.median) / self.spread)


@dataclass(frozen=True)
class Norms:
    """The cohort's volumes and flatness, and how closely a prior that had not seen them described its shapes."""

    volume_ml: Range = Range()
    flatness: Range = Range()
    misfit: Range = Range()
