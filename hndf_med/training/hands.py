"""Finding the two hands of a paired organ in one cohort.

No template can tell them apart, because the mean of both is symmetric. So cases are compared with each other, by the
part of their shape that changes sign in a mirror. Cases of one hand agree in that part, and the other hand opposes it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Array, Points
from hndf_med.training.patients import Patient, observe

_BINS = 16
_REACH = 2.0  # of the bins from the organ's centre, in root-mean-square radii

# The mean cosine from which two groups are two hands. Samples of 4 to 18 sound organs of one side reached 0.41 across
# left and right, and 0.67 along the other axes, where a mere tilt can change its sign. Both kidneys together give 0.56.
_TWO_HANDS = {"left-right": 0.45, "front-back": 0.7, "up-down": 0.7}
_PLAINLY_OPPOSED = 0.6  # the same for one case, which has no group to bear it out
_LARGE_SHARE = 0.2  # with so many of the other hand, it is not for us to choose which hand was meant
_MOST_NAMED = 12


@dataclass(frozen=True, eq=False)
class _Split:
    """The two groups that a mirror relates best.

    Attributes:
        minority: Which cases are of the smaller group.
        agreement: Each case's mean cosine with all others, once that group is mirrored.
    """

    minority: Array
    agreement: Array


def surface_density(points: Points) -> Array:
    """A blurred histogram of even points on an organ, whatever its place and size."""
    centred = points - points.mean(0)
    scaled = centred / np.sqrt(centred.var(0).sum())
    counts = np.histogramdd(scaled, _BINS, [(-_REACH, _REACH)] * 3)[0]
    return np.asarray(gaussian_filter(counts / len(points), 1))


def density_of(patient: Patient) -> Array:
    return surface_density(observe(patient).cloud.points)


def other_hand(densities: Mapping[str, Array]) -> dict[str, str]:
    """The few cases that are mirror images of the rest, each with its reason. A cohort with many is refused."""
    names = np.array(list(densities))
    stacked = np.stack(list(densities.values()))
    splits = {direction: _split(stacked, axis) for axis, direction in enumerate(_TWO_HANDS)}

    for direction, split in splits.items():
        is_large = split.minority.sum() >= max(2, _LARGE_SHARE * len(names))
        if is_large and split.agreement.mean() > _TWO_HANDS[direction]:
            raise InputError(
                f"The cohort mixes two hands, as left and right organs would: {split.minority.sum()} of {len(names)} "
                f"cases are mirrored ({direction}) against the others, namely {_listed(names[split.minority])}. "
                "Pool them with `paired=True`, or train on each group by itself."
            )

    split = splits["left-right"]
    opposed = names[split.minority & (split.agreement > _PLAINLY_OPPOSED)]
    reason = "is mirrored (left-right) or turned against the other cases: check its side of the body and its header"
    return dict.fromkeys(opposed.tolist(), reason)


def mirrored_minority(densities: Array) -> Array:
    """Which of the cases' `surface_density` are of the rarer hand, in a cohort that is known to be of pairs."""
    return _split(densities, axis=0).minority


def _split(densities: Array, axis: int) -> _Split:
    odd_parts = (densities - np.flip(densities, axis + 1)).reshape(len(densities), -1)
    odd_parts /= np.linalg.norm(odd_parts, axis=1, keepdims=True) + 1e-12
    cosines = odd_parts @ odd_parts.T
    np.fill_diagonal(cosines, 0)

    signs = np.where(np.linalg.eigh(cosines)[1][:, -1] < 0, -1, 1)
    signs *= np.sign(signs.sum()) or signs[0]
    return _Split(signs < 0, signs * (cosines @ signs) / (len(signs) - 1))


def _listed(names: Sequence[str] | Array) -> str:
    rest = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {rest} more" if rest > 0 else "")
