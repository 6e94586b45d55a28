"""Which way a patient lies, and which input is which organ, judged by where the organs lie and how large they are.

A hypothesis is an orientation and an identity for each input. Its evidence is a negative log-likelihood, in nats:

    (2 / n) sum over the pairs of inputs [t(|s Q d - m|, spread) + t(log volume ratio - its mean, spread)]
    + (3 - trace(Q R')) / (2 tilt^2) + t(log s, usual scale)

d is the offset between two inputs' centres, m the cohort's mean for the organs that they are taken to be, and t is
Student's, so one stray organ does not decide. The scale s and the rotation Q, near the orientation R, are fitted.
Pairs let any organ be missing, and the factor 2 / n makes up for counting each organ in n - 1 of them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from hndf_med.geometry.spaces import Array, Points
from hndf_med.model.layout import Layout, centre_of
from hndf_med.registration.orientation import ORIENTATIONS, Orientation
from hndf_med.shapes.shape import Shape

Identities: TypeAlias = tuple[int, ...]  # for each input, the number of the model's organ that it is taken to be

_MATRICES = np.array([orientation.matrix for orientation in ORIENTATIONS])

_DEGREES_OF_FREEDOM = 4  # of Student's t
_USUAL_TILT = np.radians(15)  # of a patient on the table
_USUAL_LOG_SCALE = 0.2  # of a patient's size
_CUT_OFF_SPREAD = 2.0  # how much less is known of a centre, when the scan ends inside the organ
_REWEIGHTINGS = 3  # enough for a stray organ to lose its weight
_GUESSES = 3  # at identities that owe nothing to the labels, for a label map in another scheme
_TINY = 1e-6  # keeps the scale finite when centres coincide
_SUSPECTS = 8  # the worst placed inputs, for which other identities are tried; this bounds the work for many organs


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """One way to read a patient.

    Attributes:
        orientation: The correction that the patient's axes need.
        identities: Which organ each input is.
        evidence: As in the module's formula. The lower, the better it fits.
        rotation: Q, which includes the orientation, so it may mirror.
        strays: For each input, the median misfit of its offsets from the others, in standard deviations.
    """

    orientation: Orientation
    identities: Identities
    evidence: float
    rotation: Array
    strays: Array


@dataclass(frozen=True, eq=False)
class Arrangement:
    """Two or more of one patient's organs, and the `layout` that they are judged by.

    Attributes:
        layout: The cohort's.
        centres: Each input's centre, in millimetres.
        log_volumes: The logarithm of each one's volume.
        is_cut_off: Whether the scan ends inside it, so that its volume is unknown.
    """

    layout: Layout
    centres: Points
    log_volumes: Array
    is_cut_off: Array

    @staticmethod
    def of(shapes: Sequence[Shape], layout: Layout) -> "Arrangement":
        return Arrangement(
            layout,
            centres=np.array([centre_of(shape.surface) for shape in shapes]),
            log_volumes=np.log([shape.surface.volume for shape in shapes]),
            is_cut_off=np.array([len(shape.cuts) > 0 for shape in shapes]),
        )

    def hypotheses(self, identities: Identities) -> list[Hypothesis]:
        """These identities in every orientation."""
        one, other = np.triu_indices(len(identities), 1)
        first, second = np.take(identities, one), np.take(identities, other)
        is_cut_off = self.is_cut_off[one] | self.is_cut_off[other]

        # Two organs that no patient had together may lie anywhere within the whole anatomy's reach.
        spreads = self.layout.offset_spreads[first, second]
        is_known = spreads > 0
        spreads = np.where(is_known, spreads, np.ptp(self.layout.centres) + 1)
        spreads[is_cut_off] *= _CUT_OFF_SPREAD

        offsets = self.centres[one] - self.centres[other]
        means = self.layout.centres[first] - self.layout.centres[second]

        share = 2 / len(identities)
        rotations, scales, misfits = _aligned(offsets / spreads[:, None], means / spreads[:, None], share)
        evidence = share * (_student(misfits, 3) + 3 * np.log(spreads)).sum(1)
        evidence += (3 - np.einsum("oij,oij->o", rotations, _MATRICES)) / (2 * _USUAL_TILT**2)
        evidence += _student(np.log(scales) / _USUAL_LOG_SCALE, 1)

        whole = is_known & ~is_cut_off
        ratios = self.log_volumes[one] - self.log_volumes[other]
        ratios -= self.layout.log_volumes[first] - self.layout.log_volumes[second]
        ratio_spreads = self.layout.ratio_spreads[first, second][whole]
        evidence += share * (_student(ratios[whole] / ratio_spreads, 1) + np.log(ratio_spreads)).sum()

        pairs_of_input = np.array([np.flatnonzero((one == n) | (other == n)) for n in range(len(identities))])
        strays = np.median(misfits[:, pairs_of_input], axis=2)
        return [
            Hypothesis(orientation, identities, float(evidence[n]), rotations[n], strays[n])
            for n, orientation in enumerate(ORIENTATIONS)
        ]

    def guesses(self) -> list[Identities]:
        """The identities that put the inputs nearest to their places in some orientation, whatever their labels."""
        layout = self.layout
        volume_misfits = np.subtract.outer(self.log_volumes - self.log_volumes.mean(), layout.log_volumes)
        by_volume = (volume_misfits / layout.ratio_spreads.mean()) ** 2

        costs: dict[Identities, float] = {}
        for matrix in _MATRICES:
            distances = cdist((self.centres - self.centres.mean(0)) @ matrix.T, layout.centres)
            table = by_volume + (distances / layout.offset_spreads.mean()) ** 2
            inputs, organs = linear_sum_assignment(table)
            identities = tuple(organs.tolist())
            costs[identities] = min(table[inputs, organs].sum(), costs.get(identities, np.inf))
        return sorted(costs, key=costs.__getitem__)[:_GUESSES]

    def exchanges(self, hypothesis: Hypothesis) -> Iterator[Identities]:
        """The identities that differ from the hypothesis's by one swap, which may be with an organ that is missing."""
        identities = hypothesis.identities
        for suspect in np.argsort(-hypothesis.strays)[:_SUSPECTS]:
            for organ in range(len(self.layout.centres)):
                swap = {identities[suspect]: organ, organ: identities[suspect]}
                yield tuple(swap.get(each, each) for each in identities)


def _aligned(offsets: Points, means: Points, share: float) -> tuple[Array, Array, Array]:
    """For each orientation, the rotation and the scale that carry `offsets` to `means`, and the distances that remain.

    By Kabsch's method, with the orientation as a prior, and with Student's weights in turns.
    """
    rotations = _MATRICES
    lengths = np.linalg.norm([means, offsets], axis=2) + _TINY
    scales = np.full(len(_MATRICES), np.median(lengths[0] / lengths[1]))
    misfits = np.linalg.norm(scales[:, None, None] * (offsets @ rotations.mT) - means, axis=2)

    for _ in range(_REWEIGHTINGS):
        weights = (_DEGREES_OF_FREEDOM + 3) / (_DEGREES_OF_FREEDOM + misfits**2)
        scales = np.sqrt(weights @ lengths[0] ** 2 / (weights @ lengths[1] ** 2))
        moments = share * scales[:, None, None] * ((weights[:, None] * means.T) @ offsets)

        u, _, vt = np.linalg.svd(moments + _MATRICES / (2 * _USUAL_TILT**2))
        u[:, :, 2] *= np.sign(np.linalg.det(u @ vt @ _MATRICES))[:, None]
        rotations = u @ vt
        misfits = np.linalg.norm(scales[:, None, None] * (offsets @ rotations.mT) - means, axis=2)
    return rotations, scales, misfits


def _student(deviations: Array, axes: int) -> Array:
    """The negative logarithm of Student's density, less its constant."""
    return (_DEGREES_OF_FREEDOM + axes) / 2 * np.log1p(deviations**2 / _DEGREES_OF_FREEDOM)
