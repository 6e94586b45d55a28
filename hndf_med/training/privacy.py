"""Modes that do not give away the patients they were learned from.

Someone who holds a model and a patient's shape can fit the modes to that shape. If the fit is far closer than a
stranger's would be, the patient was a member, and the modes hold their shape. Counting modes does not prevent it: an
unusual member, or one who was scanned twice, gets a mode to themselves. So that fit is made here, for every member.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from hndf_med.geometry.spaces import Array, Points, superimposed

# Learns so many modes with these weights, fits them to the chosen cases, and gives (ways of fitting, cases) errors.
FitErrors: TypeAlias = Callable[[int, Array, Array], Array]

PROMISED_SHARE = 0.5  # of the median stranger's error, which every member's is to reach
FOLDS = 5

_REQUIRED_SHARE = 0.58  # with a margin, since an outsider has other strangers and other ways of fitting
_FEWER = 0.8  # each try has this share of the last one's modes
_REWEIGHTINGS = 12
_DISCOUNT = 0.6  # what an exposed member's weight is multiplied by
_LEAST_WEIGHT = 0.05  # below this, a member is given none
_MOST_WEIGHTLESS = 1 / 3  # the share of the cohort that may end so
_MOST_EXPOSED = 0.4  # with a larger share exposed, there are too few others to take their weight
_ALIGNMENTS = 3


@dataclass(frozen=True, eq=False)
class Allowance:
    """How many modes a cohort can bear, when they are learned with these weights on its members."""

    modes: int
    weights: Array


def allowance(errors: FitErrors, cases: int, most_modes: int) -> Allowance | None:
    """The most modes that expose no member, or None if even the mean does."""
    count = most_modes
    while (weights := _hiding_weights(errors, cases, count)) is None:
        if count == 0:
            return None
        count = int(_FEWER * count)
    return Allowance(count, weights)


def folds(cases: int) -> Array:
    """Each case's fold. Folds are runs of neighbours, as repeat scans have like names."""
    return np.arange(cases) * min(FOLDS, cases) // cases


def error_shares(errors: FitErrors, count: int, weights: Array) -> Array:
    """Each member's error over the median stranger's, by the way of fitting that exposes the member most.

    The strangers are the members themselves, each fitted with the modes of the other folds.
    """
    fold_of = folds(len(weights))
    held_out = [errors(count, weights * (fold_of != fold), fold_of == fold) for fold in np.unique(fold_of)]
    usual = np.median(np.concatenate(held_out, axis=1), axis=1, keepdims=True)

    members = errors(count, weights, np.ones(len(weights), bool))
    return np.asarray((members / np.maximum(usual, 1e-30)).min(0))


def _hiding_weights(errors: FitErrors, cases: int, count: int) -> Array | None:
    """Lower the weights of exposed members until there is none. None if that only exposes others in turn.

    A member with no weight is a stranger to the modes. If they still fit it well, it is because it is typical.
    """
    weights = np.ones(cases)
    for _ in range(_REWEIGHTINGS):
        is_exposed = (error_shares(errors, count, weights) < _REQUIRED_SHARE) & (weights > 0)
        if not is_exposed.any():
            return weights

        weights[is_exposed] *= _DISCOUNT
        weights[weights < _LEAST_WEIGHT] = 0
        if is_exposed.mean() > _MOST_EXPOSED or np.mean(weights == 0) > _MOST_WEIGHTLESS:
            break
    return None


def orthonormal(modes: Array) -> Array:
    """Unit rows with the same span as (modes, features)."""
    _, lengths, axes = np.linalg.svd(modes, full_matrices=False)
    return np.asarray(axes[lengths > 1e-6 * lengths.max(initial=0)])


def nearest_in_span(values: Array, mean: Array, axes: Array) -> Array:
    """The least-squares fit of the mean and `orthonormal` axes to values of the mean's shape."""
    return np.asarray(mean + (axes @ (values - mean).ravel() @ axes).reshape(mean.shape))


def mean_distance(one: Points, other: Points) -> float:
    return float(np.linalg.norm(one - other, axis=1).mean())


def aligned_fit_error(vertices: Points, mean: Points, axes: Array) -> float:
    """The mean distance, in the units of `vertices`, that is left by the best similarity and scores."""
    fit = mean
    for _ in range(_ALIGNMENTS):
        fit = nearest_in_span(superimposed(vertices, fit), mean, axes)
    return mean_distance(superimposed(fit, vertices), vertices)
