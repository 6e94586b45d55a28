"""How a model's organs lie among each other."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface

# What a small cohort is taken to vary by, until its own patients outweigh these imagined ones.
_IMAGINED_PATIENTS = 3
_USUAL_SHIFT = 0.15  # along each axis, as a share of the two organs' summed widths
_USUAL_LOG_RATIO = 0.35

_STRAY = 3.0  # a patient this many times further from the median than is usual counts as an error, and is left out


@dataclass(frozen=True, eq=False)
class Layout:
    """Means and spreads over the cohort, so no patient's own values. Every field is stored with the weights.

    Only differences between two organs mean anything, since a scan's origin and a patient's size do not.

    Attributes:
        centres: (organs, 3) mean centres in LPS millimetres, about their own mean.
        offset_spreads: (organs, organs) standard deviations of the offset between two centres, along one axis.
        log_volumes: (organs,) mean logarithms of the volumes, about their own mean.
        ratio_spreads: (organs, organs) standard deviations of the difference between two of those.

    Both spreads are zero for two organs that no patient had together.
    """

    centres: Points
    offset_spreads: Array
    log_volumes: Array
    ratio_spreads: Array

    @staticmethod
    def blank(organs: int) -> "Layout":
        return Layout(np.zeros((organs, 3)), np.zeros((organs, organs)), np.zeros(organs), np.zeros((organs, organs)))

    @staticmethod
    def of(centres_mm: Points, volumes_ml: Array) -> "Layout":
        """The layout of a cohort, from each organ's `centre_of` (patients, organs, 3) and volume (patients, organs).

        Each patient is in their own scan's LPS millimetres. An organ that is missing or cut off is NaN.
        """
        log_volumes = np.log(volumes_ml)
        widths_mm = 10 * np.exp(np.ma.masked_invalid(log_volumes).mean(0).filled(0) / 3)

        centres, offset_spreads = _by_pairs(centres_mm, _USUAL_SHIFT * np.add.outer(widths_mm, widths_mm))
        sizes, ratio_spreads = _by_pairs(log_volumes[..., None], np.full_like(offset_spreads, _USUAL_LOG_RATIO))
        return Layout(centres, offset_spreads, sizes[:, 0].copy(), ratio_spreads)


def centre_of(surface: Surface) -> Points:
    """The mean of the surface's points, by area."""
    return np.asarray(np.average(surface.vertices, axis=0, weights=surface.vertex_areas))


def _by_pairs(values: Array, usual_spreads: Array) -> tuple[Array, Array]:
    """The (organs, axes) means that best give each pair's mean difference, and the spread of each pair's difference.

    The means m minimise sum n_ij |m_i - m_j - d_ij|^2, for the mean difference d_ij over the n_ij patients with both.
    """
    _, organs, axes = values.shape
    counts = np.zeros((organs, organs))
    sums = np.zeros((organs, axes))
    spreads = np.zeros((organs, organs))

    for i, j in combinations(range(organs), 2):
        differences = values[:, i] - values[:, j]
        differences = differences[np.isfinite(differences).all(1)]
        if not len(differences):
            continue

        distances = np.linalg.norm(differences - np.median(differences, axis=0), axis=1)
        differences = differences[distances <= _STRAY * max(np.median(distances), usual_spreads[i, j])]
        counts[i, j] = counts[j, i] = len(differences)
        sums[i] += differences.sum(0)
        sums[j] -= differences.sum(0)

        squares = len(differences) * differences.var(0).mean() + _IMAGINED_PATIENTS * usual_spreads[i, j] ** 2
        spreads[i, j] = spreads[j, i] = np.sqrt(squares / (len(differences) - 1 + _IMAGINED_PATIENTS))

    laplacian = np.diag(counts.sum(1)) - counts
    return np.linalg.pinv(laplacian, rcond=1e-9, hermitian=True) @ sums, spreads
