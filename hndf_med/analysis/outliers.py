"""Where a case is unusual, and how much.

Two things are measured along the mean's normals: the offset from the mean, which shows an organ that is unusual as a
whole, and what the leading modes leave of that offset, which shows a lump that ordinary variation would hide.
"""

from dataclasses import dataclass

import numpy as np

from hndf_med.analysis.modes import project
from hndf_med.analysis.study import ShapeModel
from hndf_med.geometry.spaces import Array, Points

# A vertex's variance leans on the whole surface's as on this many cases, which steadies small cohorts.
_POOLED_CASES = 4
_SMALLEST_SD_MM = 0.01


@dataclass(frozen=True, eq=False)
class Norms:
    """(2, vertices) standard deviations, among cases unseen, of the offset and of what `leading` modes leave of it."""

    sd_mm: Array
    leading: int


def cohort_unusual(model: ShapeModel, offsets: Array, parts: Array) -> tuple[Array, Norms]:
    """(cases, vertices) maps of the model's own cases, each against the others only, and the norms for new cases."""
    outward_modes = np.einsum("kvd,vd->kv", model.modes, model.mean.vertex_normals)
    outward = np.stack([offsets, offsets - parts.sum(1)]) @ outward_modes
    total = np.sum(outward**2, axis=1, keepdims=True)
    others_sd = _steady_sd(total - outward**2, len(offsets) - 1)
    return _larger(outward / others_sd), Norms(_steady_sd(total, len(offsets))[:, 0], parts.shape[1])


def new_unusual(model: ShapeModel, norms: Norms, aligned: Points) -> Array:
    """(cases, vertices) maps of cases that did not shape the model."""
    offsets = aligned - model.mean.vertices
    explained = np.tensordot(project(model, aligned)[:, : norms.leading], model.modes[: norms.leading], 1)
    outward = np.einsum("mnvd,vd->mnv", np.stack([offsets, offsets - explained]), model.mean.vertex_normals)
    return _larger(outward / norms.sd_mm[:, None])


def outlier_score(unusual_sd: Array) -> float:
    return float(np.percentile(np.abs(unusual_sd), 99))


def _steady_sd(sum_of_squares: Array, count: int) -> Array:
    pooled = sum_of_squares.mean(-1, keepdims=True) / count
    return np.sqrt(np.maximum((sum_of_squares + _POOLED_CASES * pooled) / (count + _POOLED_CASES), _SMALLEST_SD_MM**2))


def _larger(pair: Array) -> Array:
    return np.where(np.abs(pair[0]) > np.abs(pair[1]), pair[0], pair[1])
