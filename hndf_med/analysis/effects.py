"""Put a design to the surface and to each measure: estimates, confidence intervals, effect sizes and p-values."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy  # which imports scipy.stats only for a study that tests something

from hndf_med.analysis.available_cases import Subset, available_subsets
from hndf_med.analysis.design import Contrast, Design
from hndf_med.analysis.findings import SIGNIFICANCE, Effect, Interval, MeasureTest, Omnibus
from hndf_med.analysis.permutation import permutation_test
from hndf_med.analysis.study import CaseScore
from hndf_med.analysis.vertex_tests import vertex_test
from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface

_UPPER = 1 - SIGNIFICANCE / 2  # the quantile at the top of a confidence interval
_LONGEST_NAME = 60  # characters of a file's name that come from the groups


def estimate_effects(
    design: Design, cases: Sequence[CaseScore], mean: Surface, *, permutations: int, rng: np.random.Generator
) -> tuple[Omnibus | Effect, ...]:
    """An effect for each contrast. If there are several, the omnibus test comes before them."""
    by_name = {case.name: case for case in cases}
    tested = [by_name[name] for name in design.sample.cases]
    seen = np.stack([np.ones(len(mean.vertices), bool) if case.seen is None else case.seen for case in tested])
    shapes = np.stack([case.vertices for case in tested])
    found = vertex_test(shapes, mean, design.model, permutations=permutations, rng=rng, seen=seen)
    margins_mm = scipy.stats.t.ppf(_UPPER, np.maximum(found.degrees_of_freedom, 1)) * found.standard_error
    errors_per_sd = found.standard_error / np.where(found.residual_sd > 0, found.residual_sd, np.inf)
    subsets = available_subsets(design.model, mean, seen)

    measures = {name: np.array([case.measures[name] for case in tested]) for name in tested[0].measures}
    omnibus_measures, contrast_measures = _test_measures(design, measures, permutations, rng)
    shared = partial(_shared_fields, design, mean, permutations)

    effects = []
    for index, contrast in enumerate(design.contrasts):
        effect = Effect(
            **shared(found.p.uncorrected[index], found.p.corrected[index]),
            name=_file_name(design, index),
            measures=contrast_measures[index],
            steps=contrast.steps,
            contrasts=len(design.contrasts),
            outward_mm=found.estimate[index],
            t=found.t[index],
            margin_mm=margins_mm[index],
            effect_size=found.t[index] * errors_per_sd[index] * _effect_size_per_sd(design, contrast),
            ends=_fitted_ends(contrast, shapes, mean, subsets),
        )
        effects.append(effect)
    if len(effects) == 1:
        return tuple(effects)

    omnibus = Omnibus(
        **shared(found.omnibus_p.uncorrected, found.omnibus_p.corrected),
        name=design.name,
        measures=omnibus_measures,
        columns=tuple(variable.column for variable in design.sample.asked),
        f=found.f,
    )
    return omnibus, *effects


def estimate_on_measure(
    design: Design, name: str, values: Array, *, permutations: int, rng: np.random.Generator
) -> tuple[MeasureTest, list[MeasureTest]]:
    """The omnibus test of one (cases,) measure, and its contrasts."""
    from statsmodels.regression.linear_model import OLS

    model = design.model
    found = permutation_test(values[:, None], model, permutations=permutations, rng=rng)
    freedom = model.degrees_of_freedom
    explained = float(found.f[0]) * model.tested.shape[1]
    omnibus = MeasureTest(name, float(found.omnibus_p.corrected[0]), effect_size=explained / (explained + freedom))

    regression = OLS(model.rows(values[:, None]), np.hstack([model.rows(model.tested), model.held_basis]))
    regression.df_resid = freedom  # fewer than it counts, where the patients' own levels were taken out
    estimates = regression.fit().t_test(np.pad(model.contrasts, ((0, 0), (0, model.held_basis.shape[1]))))

    contrasts = []
    for index, contrast in enumerate(design.contrasts):
        t = float(found.t[index, 0])
        error_per_sd = np.linalg.norm(contrast.weights @ model.to_coefficients)
        per_t = float(error_per_sd) * _effect_size_per_sd(design, contrast)
        # The noncentralities under which the observed t would lie at either end of the usual range.
        noncentralities = scipy.special.nctdtrinc(freedom, [_UPPER, 1 - _UPPER], t)
        test = MeasureTest(
            measure=name,
            p=float(found.p.corrected[index, 0]),
            estimate=float(estimates.effect[index]),
            interval=_interval(estimates.conf_int(SIGNIFICANCE)[index]),
            effect_size=t * per_t,
            effect_size_interval=_interval(noncentralities * per_t),
        )
        contrasts.append(test)
    return omnibus, contrasts


def _test_measures(
    design: Design, measures: Mapping[str, Array], permutations: int, rng: np.random.Generator
) -> tuple[tuple[MeasureTest, ...], list[tuple[MeasureTest, ...]]]:
    """The tests of all measures: the omnibus ones, and those of each contrast."""
    tests = [
        estimate_on_measure(design, name, values, permutations=permutations, rng=rng)
        for name, values in measures.items()
    ]
    omnibus, by_measure = zip(*tests, strict=True)
    return omnibus, list(zip(*by_measure, strict=True))


def _effect_size_per_sd(design: Design, contrast: Contrast) -> float:
    """effect size = estimate * usual step / SD, where estimate = t * standard error.

    The SD is that of the residuals, which for two groups gives Cohen's d. Within patients it is that of a difference
    between two scans, the root of two times larger, which gives Cohen's d_z.
    """
    return float(contrast.usual_step / (np.sqrt(2) if design.sample.within else 1))


def _interval(ends: Array) -> Interval | None:
    return (float(ends[0]), float(ends[1])) if np.isfinite(ends).all() else None


def _fitted_ends(
    contrast: Contrast, shapes: Points, mean: Surface, subsets: Sequence[Subset]
) -> tuple[Surface, Surface] | None:
    """The shapes at the two ends of a contrast, with the covariates at their means. What is untested is the `mean`."""
    if contrast.ends is None:
        return None

    ends = np.stack([mean.vertices, mean.vertices])
    for subset in subsets:
        own = shapes[np.ix_(subset.scans, subset.vertices)]
        coefficients = subset.model.coefficients(own.reshape(len(own), -1))
        offsets = (contrast.ends - subset.model.tested.mean(0)) @ coefficients
        ends[:, subset.vertices] = own.mean(0) + offsets.reshape(2, -1, 3)
    return mean.with_vertices(ends[0]), mean.with_vertices(ends[1])


def _shared_fields(
    design: Design, mean: Surface, permutations: int, p_uncorrected: Array, p_corrected: Array
) -> dict[str, Any]:
    return {
        "values": design.sample.values,
        "patients": design.sample.patients.count,
        "shuffled": design.shuffled,
        "covariates": design.covariates,
        "p_uncorrected": p_uncorrected,
        "p_corrected": p_corrected,
        "significant_area": float(np.average(p_corrected <= SIGNIFICANCE, weights=mean.vertex_areas)),
        "permutations": permutations,
    }


def _file_name(design: Design, index: int) -> str:
    """Contrasts are numbered, since the names of groups such as + and - leave nothing for a file's name."""
    if len(design.contrasts) == 1:
        return design.name
    words = " ".join(step.words for step in design.contrasts[index].steps if step.groups)
    return "_".join([design.name, str(index + 1), *re.findall(r"\w+", words[:_LONGEST_NAME])])
