"""What a model knows of its cohort as a whole: how shapes vary, and what is normal."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from hndf_med.geometry.spaces import Array, Points, apply_affine, best_similarity
from hndf_med.geometry.surface import Surface

_MOST_MODES = 24


@dataclass(frozen=True, eq=False)
class ShapePrior:
    """The leading modes (vertices, 3, modes) of the scaffold's vertices, each one standard deviation long."""

    mean: Points
    modes: Array

    @staticmethod
    def rigid(scaffold: Surface) -> "ShapePrior":
        return ShapePrior(scaffold.vertices, np.zeros((*scaffold.vertices.shape, 0)))

    @staticmethod
    def of(shapes: Points, scaffold: Surface) -> "ShapePrior":
        """At most a third as many modes as (cases, vertices, 3) has cases, so that they cannot span any one of them."""
        aligned = np.stack([apply_affine(best_similarity(shape, scaffold.vertices), shape) for shape in shapes])
        mean, count = aligned.mean(0), min(_MOST_MODES, len(shapes) // 3)
        _, spread, modes = np.linalg.svd((aligned - mean).reshape(len(shapes), -1), full_matrices=False)
        return ShapePrior(mean, (modes[:count].T * spread[:count] / np.sqrt(len(shapes))).reshape(*mean.shape, count))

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
        measured = 1.4826 * np.median(np.abs(logs - np.median(logs)))
        # A few cases, or very like ones, show too little spread: count in five cases' worth of an ordinary one.
        spread = np.sqrt((len(logs) * measured**2 + 5 * 0.3**2) / (len(logs) + 5))
        return Range(float(np.exp(np.median(logs))), float(spread))

    def deviations(self, value: float) -> float:
        return float(np.log(value / self.median) / self.spread)


@dataclass(frozen=True)
class Norms:
    """The cohort's volumes and flatness, and how closely a prior that had not seen them described its shapes."""

    volume_ml: Range = Range()
    flatness: Range = Range()
    misfit: Range = Range()
