"""The prior that is saved with a model: as many modes as give none of its patients away."""

import logging
from collections.abc import Sequence
from functools import partial

import numpy as np

from hndf_med.geometry.spaces import Array, Points, apply_affine
from hndf_med.geometry.surface import Surface
from hndf_med.model.prior import ShapePrior, most_modes
from hndf_med.training import privacy
from hndf_med.training.coarse_fit import CoarseFit

_logger = logging.getLogger(__name__)


def private_prior(scaffold: Surface, fits: Sequence[CoarseFit]) -> ShapePrior:
    scaffolds = np.stack([fit.scaffold for fit in fits]).astype(float)
    scaffolds_mm = [apply_affine(np.linalg.inv(fit.pose.to_model), fit.scaffold) for fit in fits]

    def errors(count: int, weights: Array, chosen: Array) -> Array:
        prior = ShapePrior.of(scaffolds, scaffold, count, weights)
        measure = partial(prior_fit_errors, prior.mean, prior_axes(prior))
        return np.transpose([measure(scaffolds[case], scaffolds_mm[case]) for case in np.flatnonzero(chosen)])

    most = most_modes(len(fits))
    mean_alone = privacy.Allowance(0, np.ones(len(fits)))  # which is the template, and no model is without one
    allowed = privacy.allowance(errors, len(fits), most) or mean_alone
    if allowed.modes < most:
        _logger.info("The model keeps %d of %d modes. More would give patients' shapes away.", allowed.modes, most)
    return ShapePrior.of(scaffolds, scaffold, allowed.modes, allowed.weights)


def prior_axes(prior: ShapePrior) -> Array:
    return privacy.orthonormal(prior.modes.reshape(prior.mean.size, prior.size).T)


def prior_fit_errors(mean: Points, axes: Array, posed: Points, scaffold_mm: Points) -> tuple[float, float]:
    """What a prior's modes leave of one fitted scaffold: as it is `posed` in model space, and aligned anew, in mm."""
    unaligned = privacy.mean_distance(privacy.nearest_in_span(posed, mean, axes), posed)
    return unaligned, privacy.aligned_fit_error(scaffold_mm, mean, axes)
