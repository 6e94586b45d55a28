"""A linear model of many measures at once, tested by permutation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hndf_med.analysis.linear_model import LinearModel
from hndf_med.geometry.spaces import Array

_ROWS_AT_ONCE = 256  # of one matrix product: enough to be quick, and a few megabytes
_TIE = 1e-9  # shuffles that only reorder a group give the observed statistic, up to rounding
_ROUNDING = 1e-10  # of a measure's size. Residuals below it mean that the measure does not vary.


@dataclass(frozen=True, eq=False)
class PValues:
    """Each statistic against its own shuffles, and against the largest of its family in each shuffle.

    Attributes:
        observed: (..., measures) the statistics, less what rounding may add.
        reached: (..., measures) how many shuffles gave at least that.
        largest: (shuffles,) the family's largest statistic in each.
    """

    observed: Array
    reached: Array
    largest: Array

    @property
    def uncorrected(self) -> Array:
        return (1 + self.reached) / (1 + len(self.largest))

    @property
    def corrected(self) -> Array:
        count = len(self.largest)
        reached_anywhere = count - np.searchsorted(np.sort(self.largest), self.observed)
        return (1 + reached_anywhere) / (1 + count)

    def after(self, null: Array) -> "PValues":
        """With the (shuffles, ..., measures) statistics of further shuffles."""
        reached = self.reached + np.sum(null >= self.observed, axis=0)
        return PValues(self.observed, reached, np.append(self.largest, null.reshape(len(null), -1).max(1)))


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
        degrees_of_freedom: (measures,) of the residuals.
    """

    estimate: Array
    standard_error: Array
    t: Array
    p: PValues
    f: Array
    omnibus_p: PValues
    residual_sd: Array
    degrees_of_freedom: Array


def root_mean_square(scores: Array) -> Array:
    """From (..., terms, measures) independent t statistics to the root of F, which for one term is |t|."""
    return np.sqrt(np.mean(scores**2, axis=-2))


def permutation_test(
    measures: Array, model: LinearModel, *, permutations: int, rng: np.random.Generator
) -> PermutationResult:
    """`shuffled_test` under shuffles that are drawn for it."""
    return shuffled_test(measures, model, model.shuffles(permutations, rng))


def shuffled_test(
    measures: Array, model: LinearModel, orders: Array, evidence: Callable[[Array], Array] = root_mean_square
) -> PermutationResult:
    """Fit `model` to each column of (scans, measures) `measures`, and test it by Freedman and Lane's scheme.

    What is shuffled is the residual of the model without the tested terms, so covariates keep their effect under the
    null hypothesis. Comparing each statistic with every shuffle's largest controls the family-wise error.

        p = (1 + shuffles whose statistic is at least the observed one) / (1 + permutations)

    Args:
        measures: What was measured on each scan.
        model: What is tested.
        orders: (permutations, rows) from `model.shuffles`.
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
    by_contrast, together = (
        PValues(observed[0] * (1 - _TIE), np.zeros(observed.shape[1:]), np.zeros(0))
        for observed in statistics(as_observed)
    )
    step = max(1, _ROWS_AT_ONCE // (model.held_basis.shape[1] + len(directions)))
    for start in range(0, len(orders), step):
        null_by_contrast, null_together = statistics(orders[start : start + step])
        by_contrast = by_contrast.after(null_by_contrast)
        together = together.after(null_together)

    scores = _t_scores(unit_residuals, model, as_observed)[0]
    unexplained = residuals - model.tested_basis @ (model.tested_basis.T @ residuals)
    residual_sd = np.linalg.norm(unexplained, axis=0) / np.sqrt(model.degrees_of_freedom)
    return PermutationResult(
        estimate=model.contrasts @ model.coefficients(measures),
        standard_error=error_factors * residual_sd,
        t=directions @ scores,
        p=by_contrast,
        f=np.mean(scores**2, axis=0),
        omnibus_p=together,
        residual_sd=residual_sd,
        degrees_of_freedom=np.full(len(residual_sd), model.degrees_of_freedom),
    )


def joined_results(
    results: Sequence[PermutationResult], places: Sequence[Array], *, contrasts: int, count: int, permutations: int
) -> PermutationResult:
    """The results at some of `count` measures each, as one family. Any other measure has no effect, and a p of 1."""

    def gathered(parts: list[Array], *, leading: tuple[int, ...] = (), blank: float = 0) -> Array:
        values = np.full((*leading, count), blank, float)
        for own, part in zip(places, parts, strict=True):
            values[..., own] = part
        return values

    def p_values(parts: list[PValues], leading: tuple[int, ...] = ()) -> PValues:
        return PValues(
            gathered([part.observed for part in parts], leading=leading),
            gathered([part.reached for part in parts], leading=leading, blank=permutations),
            np.max([np.zeros(permutations), *(part.largest for part in parts)], axis=0),
        )

    return PermutationResult(
        estimate=gathered([result.estimate for result in results], leading=(contrasts,)),
        standard_error=gathered([result.standard_error for result in results], leading=(contrasts,)),
        t=gathered([result.t for result in results], leading=(contrasts,)),
        p=p_values([result.p for result in results], (contrasts,)),
        f=gathered([result.f for result in results]),
        omnibus_p=p_values([result.omnibus_p for result in results]),
        residual_sd=gathered([result.residual_sd for result in results]),
        degrees_of_freedom=gathered([result.degrees_of_freedom for result in results]),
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
