"""Where a case is unusual, and how much.

Two things are measured along the mean's normals: the offset from the mean, which shows an organ that is unusual as a
whole, and what the leading modes leave of that offset, which shows a lump that ordinary variation would hide.
"""

from dataclasses import dataclass

import numpy as np

from hndf_med.analysis.modes import LeaveOneOut, project
from hndf_med.analysis.study import ShapeModel
from hndf_med.geometry.spaces import Array, Points

# A vertex's variance leans on the whole surface's as on this many cases, which steadies small cohorts.
_POOLED_CASES = 4
_SMALLEST_SD_MM = 0.01  # where all other cases agree exactly, any difference would be infinitely unusual

# An outlier score above this deserves a look. Fewer than one sound pancreas in twenty has one.
WORTH_A_LOOK = 4.0


@dataclass(frozen=True, eq=False)
class UsualSpread:
    """(2, vertices) SDs of held-out cases: of the offset, and of what `leading` modes leave of it."""

    sd_mm: Array
    leading: int


def cohort_unusual(model: ShapeModel, held_out: LeaveOneOut, present: Array | None = None) -> tuple[Array, UsualSpread]:
    """(cases, vertices) maps of the model's own cases, each against the others only, and the spread for new cases.

    Only the (cases, vertices) that are `present` count.
    """
    outward_modes = np.einsum("kvd,vd->kv", model.modes, model.mean.vertex_normals)
    unexplained = held_out.offsets - held_out.projections.sum(1)
    outward = np.stack([held_out.offsets, unexplained]) @ outward_modes

    present = np.ones(outward.shape[1:], bool) if present is None else present
    outward *= present
    counts = np.maximum(present.sum(axis=0), 1)
    total = np.sum(outward**2, axis=1, keepdims=True)
    others_sd = _steady_sd(total - outward**2, np.maximum(counts - present, 1))
    spread = UsualSpread(_steady_sd(total, counts)[:, 0], held_out.leading)
    return _larger(outward / others_sd), spread


def new_unusual(model: ShapeModel, spread: UsualSpread, aligned: Points) -> Array:
    """(cases, vertices) maps of cases that did not shape the model."""
    offsets = aligned - model.mean.vertices
    explained = np.tensordot(project(model, aligned)[:, : spread.leading], model.modes[: spread.leading], 1)
    outward = np.einsum("mnvd,vd->mnv", np.stack([offsets, offsets - explained]), model.mean.vertex_normals)
    return _larger(outward / spread.sd_mm[:, None])


def outlier_score(unusual_sd: Array) -> float:
    """The size that a hundredth of the vertices exceed: a patch counts, and a single vertex does not."""
    return float(np.percentile(np.abs(unusual_sd), 99))


def _steady_sd(sum_of_squares: Array, count: Array) -> Array:
    """sd^2 = (sum of squares + k * the surface's mean variance) / (count + k), with k = _POOLED_CASES."""
    pooled = np.mean(sum_of_squares / count, axis=-1, keepdims=True)
    return np.sqrt(np.maximum((sum_of_squares + _POOLED_CASES * pooled) / (count + _POOLED_CASES), _SMALLEST_SD_MM**2))


def _larger(pair: Array) -> Array:
    return np.where(np.abs(pair[0]) > np.abs(pair[1]), pair[0], pair[1])
