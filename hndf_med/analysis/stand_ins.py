"""Stand-ins for the organs that a patient lacks, so that one missing gallbladder does not cost a study the patient.

A stand-in only lets the patient be aligned and placed along the modes. It is never measured, tested or scored.
"""

from collections.abc import Collection, Sequence
from itertools import compress

import numpy as np

from hndf_med.analysis.organs import Organs
from hndf_med.geometry.spaces import Affine, Array, Points, apply_affine, best_similarity

_ROUNDS = 4  # of alignment. Scans lie nearly alike, so the first mean is already close.
_PREDICTORS = 2000  # vertices, spread over all organs. More say nothing new of their shapes and places.


def with_gaps(shapes: Points, gaps: Sequence[Collection[str]], organs: Organs) -> Points:
    """(cases, vertices, 3) shapes with NaN on the organs that are among each case's `gaps`."""
    shapes = shapes.copy()
    for shape, lacking in zip(shapes, gaps, strict=True):
        for organ in lacking:
            shape[organs.vertices[organ]] = np.nan
    return shapes


def filled(shapes: Points, donors: Points, organs: Organs) -> Points:
    """The shapes with each organ that is NaN predicted from their others, over the `donors`, who may have gaps too."""
    lacking = np.isnan(shapes[:, organs.starts, 0])
    if not lacking.any():
        return shapes

    mean = _mean(donors)
    picked = np.arange(0, len(mean), max(len(mean) // _PREDICTORS, 1))
    result = shapes.copy()
    for pattern in np.unique(lacking[lacking.any(axis=1)], axis=0):
        cases = np.flatnonzero((lacking == pattern).all(axis=1))
        seen = picked[np.isfinite(shapes[cases[0], picked, 0])]
        for place in compress(organs.vertices.values(), pattern):
            result[cases, place] = _predicted(shapes[cases], donors, mean, seen, place)
    return result


def _predicted(shapes: Points, donors: Points, mean: Points, seen: Array, place: slice) -> Points:
    """The vertices at `place`, by ridge regression on those that are `seen`, by which alone everyone is aligned.

    With X and Y the donors' centred offsets on the two, and r a shape's on those seen, the prediction is
    Y' (X X' + k I)^-1 X r, where k is the mean of diag(X X').
    """

    def aligned(shape: Points) -> tuple[Affine, Array]:
        to_mean = _similarity(shape[seen], mean[seen])
        return to_mean, np.nan_to_num(apply_affine(to_mean, shape[seen]) - mean[seen]).ravel()

    givers = [donor for donor in donors if np.isfinite(donor[place][0, 0]) and np.isfinite(donor[seen]).any()] or [mean]
    poses, offsets = zip(*map(aligned, givers), strict=True)
    usual = np.mean(offsets, axis=0)
    known = np.stack(offsets) - usual
    organs = np.stack([apply_affine(pose, giver[place]) for pose, giver in zip(poses, givers, strict=True)])

    gram = known @ known.T
    gram += (gram.diagonal().mean() or 1.0) * np.eye(len(gram))
    predicted = []
    for to_mean, own in map(aligned, shapes):
        weights = np.linalg.solve(gram, known @ (own - usual))
        organ = organs.mean(axis=0) + np.tensordot(weights, organs - organs.mean(axis=0), 1)
        predicted.append(apply_affine(np.linalg.inv(to_mean), organ))
    return np.stack(predicted)


def _mean(donors: Points) -> Points:
    """After alignment by the organs that each has, size included."""
    aligned = donors - np.nanmean(donors, axis=1, keepdims=True)
    for _ in range(_ROUNDS):
        mean = np.nanmean(aligned, axis=0)
        aligned = np.stack([apply_affine(_similarity(shape, mean), shape) for shape in aligned])
    return np.nanmean(aligned, axis=0)


def _similarity(shape: Points, mean: Points) -> Affine:
    seen = np.isfinite(shape[:, 0])
    return best_similarity(shape[seen], mean[seen])
