"""Compactness, generalisation and specificity. The distance between two shapes is that of their vertices, averaged."""

import numpy as np
from scipy.spatial.distance import cdist

from hndf_med.analysis.modes import LeaveOneOut
from hndf_med.analysis.study import Quality, ShapeModel
from hndf_med.geometry.spaces import Array

_VERTICES = 500  # an average over this many vertices is within about a hundredth of that over all
_SAMPLES = 1000  # random shapes, as in ShapeWorks
_SHORTLIST = 8  # cases nearest by root-mean-square distance, among which the nearest by mean distance is sought


def model_quality(model: ShapeModel, scores: Array, held_out: LeaveOneOut, rng: np.random.Generator) -> Quality:
    """`held_out` is what `leave_one_out` makes of the cohort's `scores`."""
    leading = held_out.leading
    picked = rng.permutation(len(model.mean.vertices))[:_VERTICES]
    # Coordinate by coordinate, so that the lengths are sums of whole rows.
    modes = model.modes[:, picked].transpose(0, 2, 1).astype(np.float32, order="C")

    unexplained = held_out.offsets[:, None] - np.cumsum(held_out.projections, axis=1)
    generalisation = np.mean([_mean_length(_displacements(case, modes)) for case in unexplained], axis=0)

    samples = rng.standard_normal((_SAMPLES, leading)) * model.mode_sd[:leading]
    return Quality(np.cumsum(model.explained)[:leading], generalisation, _specificity(samples, scores, modes))


def _specificity(samples: Array, scores: Array, modes: Array) -> Array:
    """For each number of modes, the mean distance from a random shape to the nearest case."""
    cases = _displacements(scores, modes)
    curve = []
    for count in range(1, samples.shape[1] + 1):
        # The root-mean-square distance is nearly free from the scores, and shortlists the cases worth measuring.
        rough = cdist(samples[:, :count], scores[:, :count], "sqeuclidean") + np.sum(scores[:, count:] ** 2, axis=1)
        shortlist = np.argsort(rough, axis=1)[:, :_SHORTLIST]
        shapes = _displacements(samples[:, :count], modes[:count])
        curve.append(np.min([_mean_length(shapes - cases[nearby]) for nearby in shortlist.T], axis=0).mean())
    return np.array(curve)


def _displacements(scores: Array, modes: Array) -> Array:
    return np.tensordot(scores.astype(np.float32), modes, 1)


def _mean_length(displacements: Array) -> Array:
    return np.sqrt(np.einsum("ndv,ndv->nv", displacements, displacements)).mean(1, dtype=np.float64)
