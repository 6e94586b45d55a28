"""The template's landmarks: where the cohort's own lie on average."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from hndf_med.geometry.distance import closest_points
from hndf_med.geometry.spaces import Points
from hndf_med.geometry.surface import Surface
from hndf_med.registration.pulls import BORDER, locate
from hndf_med.training.coarse_fit import CoarseFit
from hndf_med.training.patients import Patient

_COMMON_BORDER = 0.7  # the share of cases that must have a border for it to be anatomy
_CENTRAL_CANDIDATES = 64  # the most central band is sought among this many, as every pair is compared
_MATCHING_ROUNDS = 3

_logger = logging.getLogger(__name__)


def without_personal_landmarks(patients: Sequence[Patient]) -> list[Patient]:
    """A model keeps its landmarks' labels, and 3D Slicer names points after their list, which is often the patient's.

    A label that holds its case's name, and that no other case has, could not be matched between cases anyway.
    """
    counts = Counter(label for patient in patients for label in patient.landmarks)

    def cleared(patient: Patient) -> Patient:
        name = patient.name.casefold()
        personal = [label for label in patient.landmarks if counts[label] == 1 and name in label.casefold()]
        if personal:
            _logger.warning(
                "%s: landmarks that are named after the case, such as '%s', are not used. Label them by their place.",
                patient.name,
                personal[0],
            )
        return replace(patient, landmarks={key: band for key, band in patient.landmarks.items() if key not in personal})

    return [cleared(patient) for patient in patients]


def mean_landmarks(template: Surface, fits: Sequence[CoarseFit]) -> dict[str, Points]:
    """Where on `template` the fits' landmarks lie on average."""
    landmarks = {}
    for name in sorted({name for fit in fits for name in fit.landmarks}):
        bands = [locate(template, *fit.landmarks[name]) for fit in fits if name in fit.landmarks]
        if len(bands) >= _COMMON_BORDER * len(fits) or not name.startswith(BORDER):
            landmarks[name] = closest_points(template, _mean_band(bands))[2]
    return landmarks


def _mean_band(bands: Sequence[Points]) -> Points:
    """Start from the most central band, and move each point to the mean of all that it is matched with."""
    candidates = bands[:_CENTRAL_CANDIDATES]
    mean = min(candidates, key=lambda band: sum(_band_distance(band, other) for other in candidates))

    for _ in range(_MATCHING_ROUNDS):
        sums = np.zeros_like(mean)
        weights = np.zeros(len(mean))
        for band in bands:
            distances = cdist(mean, band)
            sums += band[distances.argmin(1)] / len(mean)
            weights += 1 / len(mean)
            np.add.at(sums, distances.argmin(0), band / len(band))
            np.add.at(weights, distances.argmin(0), 1 / len(band))
        mean = sums / weights[:, None]
    return mean


def _band_distance(one: Points, other: Points) -> float:
    """The mean distance to the other band's nearest point, summed over both directions."""
    distances = cdist(one, other)
    return float(distances.min(0).mean() + distances.min(1).mean())
