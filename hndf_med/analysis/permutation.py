"""A linear model of many measures at once, tested by permutation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hndf_med.analysis.linear_model import LinearModel
from hndf_med.geometry.spaces import Array

_ROWS_AT_ONCE = 256  # of one matrix product: enough to be quick, and a few megabytes
_TIE = 1e-9  # shuffles that only reorder a group give the observed statistic, up to rounding
_ROUNDING = 1e-10  # of a measure's size. Residuals below it mean that the measure does not vary.


@dataclass(frozen=True, eq=False)
class PValues:
    """Each statistic against its own shuffles, and against the largest of its family in each shuffle."""

    uncorrected: Array
    corrected: Array


@dataclass(frozen=True, eq=False)
class PermutationResult:
    """What a linear model says of each measure.

    Attributes:
        estimate: (contrasts, measures).
        standard_error: (contrasts, measures).
        t: (contrasts, measures).
        p: Of each contrast, two-sided. The family is all contrasts at all measures.
        f: (measures,) the F statistic of all tested terms together.
        omnibus_p: Of those terms together. The family is all measures.
        residual_sd: (measures,).
    """

    estimate: Array
    standard_error: Array
    t: Array
    p: PValues
    f: Array
    omnibus_p: PValues
    residual_sd: Array


def root_mean_square(scores: Array) -> Array:
    """From (..., terms, measures) independent t statistics to the root of F, which for one term is |t|."""
    return np.sqrt(np.mean(scores**2, axis=-2))


def permutation_test(
    measures: Array,
    model: LinearModel,
    *,
    permutations: int,
    rng: np.random.Generator,
    evidence: Callable[[Array], Array] = root_mean_square,
) -> PermutationResult:
    """Fit `model` to each column of (scans, measures) `measures`, and test it by Freedman and Lane's scheme.

    What is shuffled is the residual of the model without the tested terms, so covariates keep their effect under the
    null hypothesis. Comparing each statistic with every shuffle's largest controls the family-wise error.

        p = (1 + shuffles whose statistic is at least the observed one) / (1 + permutations)

    Args:
        measures: What was measured on each scan.
        model: What is tested, and what may be shuffled.
        permutations: How many shuffles to draw.
        rng: Draws the shuffles.
        evidence: From (..., terms, measures) t statistics to the numbers that are tested: larger is less likely.
    """
    rows = model.rows(measures)
    residuals = rows - model.held_basis @ (model.held_basis.T @ rows)
    lengths = np.linalg.norm(residuals, axis=0)
    varies = lengths > _ROUNDING * np.linalg.norm(measures, axis=0)
    unit_residuals = residuals * varies / np.where(varies, lengths, 1)

    directions = model.contrasts @ model.to_coefficients
    error_factors = np.linalg.norm(directions, axis=1, keepdims=True)
    directions = directions / error_factors

    def statistics(orders: Array) -> tuple[Array, Array]:
        scores = _t_scores(unit_residuals, model, orders)
        return evidence((directions @ scores)[:, :, None]), evidence(scores)

    as_observed = np.arange(len(rows))[None]
    by_contrast, together = (_Tally(observed[0]) for observed in statistics(as_observed))
    orders = model.shuffles(permutations, rng)
    step = max(1, _ROWS_AT_ONCE // (model.held_basis.shape[1] + len(directions)))
    for start in range(0, permutations, step):
        for tally, null in zip((by_contrast, together), statistics(orders[start : start + step]), strict=True):
            tally.add(null)

    scores = _t_scores(unit_residuals, model, as_observed)[0]
    unexplained = residuals - model.tested_basis @ (model.tested_basis.T @ residuals)
    residual_sd = np.linalg.norm(unexplained, axis=0) / np.sqrt(model.degrees_of_freedom)
    return PermutationResult(
        estimate=model.contrasts @ model.coefficients(measures),
        standard_error=error_factors * residual_sd,
        t=directions @ scores,
        p=by_contrast.p_values(),
        f=np.mean(scores**2, axis=0),
        omnibus_p=together.p_values(),
        residual_sd=residual_sd,
    )


def _t_scores(unit_residuals: Array, model: LinearModel, orders: Array) -> Array:
    """(orders, terms, measures) t statistics along `model.tested_basis`.

    Shuffling the model's rows equals shuffling the residuals, and leaves one product for many shuffles.
    """
    basis = np.column_stack([model.tested_basis, model.held_basis])
    shuffled = basis[orders].transpose(0, 2, 1).reshape(-1, len(basis))
    fitted = (shuffled @ unit_residuals).reshape(len(orders), basis.shape[1], -1)
    unexplained = np.maximum(1 - np.einsum("pcm,pcm->pm", fitted, fitted), 1e-12)
    return fitted[:, : model.tested.shape[1]] * np.sqrt(model.degrees_of_freedom / unexplained)[:, None]


class _Tally:
    """Counts the shuffles that reach each observed statistic of one family."""

    def __init__(self, observed: Array) -> None:
        self._threshold = observed * (1 - _TIE)
        self._reached = np.zeros(observed.shape)
        self._largest: list[float] = []

    def add(self, null: Array) -> None:
        self._reached += np.sum(null >= self._threshold, axis=0)
        self._largest += null.reshape(len(null), -1).max(1).tolist()

    def p_values(self) -> PValues:
        count = len(self._largest)
        reached_anywhere = count - np.searchsorted(np.sort(self._largest), self._threshold)
        return PValues((1 + self._reached) / (1 + count), (1 + reached_anywhere) / (1 + count))
