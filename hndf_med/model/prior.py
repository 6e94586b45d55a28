"""What a model knows of its cohort as a whole: how shapes vary, and what is normal."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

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
