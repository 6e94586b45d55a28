"""Each design against an independent implementation, and its rate of false findings."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from cohorts import design_of, subjects_of
from scipy import stats
from statsmodels.formula.api import ols
from statsmodels.stats.anova import AnovaRM, anova_lm

from hndf_med.analysis.attrition import count_attrition
from hndf_med.analysis.effects import estimate_on_measure
from hndf_med.analysis.permutation import permutation_test
from hndf_med.errors import InputError


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def run(design, values, permutations=19):
    """The permutation test of one measure, its omnibus summary, and those of its contrasts."""
    options = {"permutations": permutations, "rng": np.random.default_rng(1)}
    return permutation_test(values[:, None], design.model, **options), *estimate_on_measure(
        design, "y", values, **options
    )


def test_two_groups_get_students_t_cohens_d_and_the_exact_p_value():
    first, second = np.array([0.1, 0.7, 0.3]), np.array([5.2, 6.1, 5.5])
    design = design_of(subjects_of(group="aaabbb"), "group")
    found, _, (summary,) = run(design, np.r_[first, second], 5000)

    expected = stats.ttest_ind(second, first)
    assert found.t[0, 0] == pytest.approx(expected.statistic)
    assert summary.interval == pytest.approx(tuple(expected.confidence_interval()))
    assert summary.p == pytest.approx(2 / 20, abs=0.015)

    pooled_sd = np.sqrt((first.var(ddof=1) + second.var(ddof=1)) / 2)
    assert summary.effect_size == pytest.approx((second.mean() - first.mean()) / pooled_sd)
    tails = stats.nct.cdf(expected.statistic, 4, np.array(summary.effect_size_interval) * np.sqrt(3 / 2))
    assert tails == pytest.approx([0.975, 0.025], abs=1e-4)


def test_a_measure_that_does_not_vary_has_no_effect():
    found, _, (summary,) = run(design_of(subjects_of(group="aaabbb"), "group"), np.full(6, 3.3))
    assert (found.t[0, 0], summary.p, summary.effect_size) == (0, 1, 0)


def test_statistics_and_p_values_match_a_plain_freedman_lane(rng):
    tested, first, second = rng.normal(size=(3, 14))
    held = np.c_[np.ones(14), first, second]
    measures = rng.normal(size=(14, 6)) + held @ rng.normal(size=(3, 6)) + np.outer(tested, np.linspace(0, 1, 6))
    matrix = np.c_[tested, held]

    def plain(values):
        slopes, squares = np.linalg.lstsq(matrix, values)[:2]
        return slopes[0], slopes[0] / np.sqrt(squares / 10 * np.linalg.inv(matrix.T @ matrix)[0, 0])

    design = design_of(subjects_of(x=tested, a=first, b=second), "x", covariates=("a", "b"))
    found = permutation_test(measures, design.model, permutations=4000, rng=rng)
    np.testing.assert_allclose([found.estimate[0], found.t[0]], plain(measures))

    fitted = held @ np.linalg.lstsq(held, measures)[0]
    null = np.abs([plain(fitted + rng.permutation(measures - fitted))[1] for _ in range(4000)])
    np.testing.assert_allclose(found.p.uncorrected[0], (null >= abs(found.t)).mean(0), atol=0.03)
    np.testing.assert_allclose(found.p.corrected[0], (null.max(1)[:, None] >= abs(found.t)).mean(0), atol=0.03)


def test_several_groups_match_anova_and_tukeys_contrasts(rng):
    samples = [rng.normal(shift, 1, size) for shift, size in ((0, 14), (0.3, 20), (1, 17), (0.6, 12))]
    design = design_of(subjects_of(group=np.repeat(list("abcd"), list(map(len, samples)))), "group")
    values = np.concatenate(samples)
    found, omnibus, contrasts = run(design, values, 5000)

    anova = stats.f_oneway(*samples)
    assert found.f[0] == pytest.approx(anova.statistic)
    assert omnibus.p == pytest.approx(anova.pvalue, abs=0.02)
    within_groups = sum(len(sample) * sample.var() for sample in samples)
    assert omnibus.effect_size == pytest.approx(1 - within_groups / (len(values) * values.var()))

    tukey = stats.tukey_hsd(*samples)
    for (reference, other), contrast in zip(combinations(range(4), 2), contrasts, strict=True):
        assert contrast.estimate == pytest.approx(tukey.statistic[other, reference])
        assert contrast.p == pytest.approx(tukey.pvalue[other, reference], abs=0.03)


def test_pairs_match_the_paired_t_test_and_the_exact_test_of_signs(rng):
    before = rng.normal(0, 10, 9)
    after = before + rng.normal(0.5, 1, 9)
    subjects = subjects_of("patient", patient=[*range(9), *range(9), 99], visit="a" * 9 + "b" * 9 + "a")
    design = design_of(subjects, "visit")
    assert [item.name for item in design.sample.left_out] == ["018"]
    found, _, (summary,) = run(design, np.r_[before, after], 5000)

    expected = stats.ttest_rel(after, before)
    assert found.t[0, 0] == pytest.approx(expected.statistic)
    assert summary.interval == pytest.approx(tuple(expected.confidence_interval()))
    assert summary.effect_size == pytest.approx(np.mean(after - before) / np.std(after - before, ddof=1))
    exact = stats.permutation_test((after - before,), np.mean, permutation_type="samples")
    assert summary.p == pytest.approx(exact.pvalue, abs=0.02)


def test_three_visits_match_repeated_measures_anova(rng):
    frame = pd.DataFrame({"patient": np.repeat(range(12), 3), "visit": list("abc") * 12})
    frame["y"] = rng.normal(0, 10, 12)[frame.patient] + rng.normal(size=36) + 0.5 * (frame.visit == "c")
    found, omnibus, _ = run(design_of(subjects_of("patient", **frame), "visit"), frame.y.to_numpy(), 3000)
    expected = AnovaRM(frame, "y", "patient", ["visit"]).fit().anova_table.iloc[0]
    assert found.f[0] == pytest.approx(expected["F Value"])
    assert omnibus.p == pytest.approx(expected["Pr > F"], abs=0.04)


def test_groups_with_repeated_scans_are_compared_by_their_patients_means(rng):
    patient = np.repeat(range(12), rng.integers(1, 5, 12))
    values = rng.normal(size=12)[patient] + rng.normal(0, 0.3, len(patient))
    design = design_of(subjects_of("patient", patient=patient, group=np.array(["a", "b"])[patient % 2]), "group")
    means = pd.Series(values).groupby(patient).mean()
    expected = stats.ttest_ind(means[1::2], means[::2])
    assert run(design, values)[2][0].interval == pytest.approx(tuple(expected.confidence_interval()))


def test_an_age_that_hardly_changes_between_scans_is_compared_between_patients():
    subjects = subjects_of("patient", patient="aabcdef", age=[40, 41, 50, 60, 70, 55, 65])
    assert design_of(subjects, "age").shuffled == "whole patients"


@pytest.mark.parametrize("columns", [("stage", "sex"), ("age", "sex"), ("stage", "age"), ("age", "weight")])
def test_interactions_match_statsmodels_formulas(rng, columns):
    frame = pd.DataFrame({"stage": list("abc") * 14, "sex": list("FM") * 21})
    frame[["age", "weight", "height", "y"]] = rng.normal(60, 10, (42, 4))
    found, _, contrasts = run(design_of(subjects_of(**frame), *columns, covariates=("height",)), frame.y.to_numpy())

    fit = ols(f"y ~ height + {' * '.join(columns)}", frame).fit()
    assert found.f[0] == pytest.approx(anova_lm(fit, typ=2).F[":".join(columns)])
    term = next(name for name in fit.params.index if ":" in name)
    assert contrasts[0].estimate == pytest.approx(fit.params[term])
    assert contrasts[0].interval == pytest.approx(tuple(fit.conf_int().loc[term]))


def test_group_by_visit_compares_the_groups_changes(rng):
    before = rng.normal(0, 10, 14)
    change = rng.normal(size=14)
    subjects = subjects_of("patient", patient=[*range(14)] * 2, visit="a" * 14 + "b" * 14, group="xy" * 14)
    (summary,) = run(design_of(subjects, "visit", "group"), np.r_[before, before + change])[2]
    assert summary.interval == pytest.approx(tuple(stats.ttest_ind(change[1::2], change[::2]).confidence_interval()))


def test_an_interaction_with_an_empty_cell_is_refused():
    with pytest.raises(InputError, match="some combinations of stage by sex have no case"):
        design_of(subjects_of(stage="aaaabbbb", sex="FMFMFFFF"), "stage", "sex")


def test_exclusions_are_compared_by_fishers_exact_test():
    group_of = {str(number): "ab"[number % 2] for number in range(400)}
    lost = {str(number) for number in range(0, 24, 2)} | {"1"}
    attrition = count_attrition("group", "ab", group_of, group_of.keys() - lost)
    assert (attrition.excluded, attrition.is_uneven) == ((12, 1), True)
    assert attrition.p == pytest.approx(2 * stats.hypergeom.cdf(1, 400, 200, 13))
    assert not count_attrition("group", "ab", group_of, group_of.keys() - {"0", "2", "1"}).is_uneven


@pytest.mark.parametrize(
    ("columns", "covariates", "repeated"),
    [
        (("group",), ("age",), False),
        (("stage",), (), False),
        (("age", "group"), (), False),
        (("visit",), (), True),
        (("group",), ("age",), True),
        (("visit", "group"), (), True),
    ],
)
def test_false_findings_come_at_the_stated_rate(rng, columns, covariates, repeated):
    """All that is not tested has a large effect: the patient, a confounder, and an interaction's main effects."""
    scans = rng.integers(2, 4, 24) if repeated else np.ones(24, int)
    patient = np.repeat(range(24), scans)
    visit = np.concatenate([np.arange(count) for count in scans])
    age = rng.normal(size=24)
    group = age + rng.normal(size=24) > 0
    numbers = {"age": age[patient], "group": 1.0 * group[patient], "visit": visit}
    table = numbers | {"patient": patient, "stage": np.array(list("abc"))[patient % 3]}
    model = design_of(subjects_of("patient", **table), *columns, covariates=covariates).model
    untested = sum(3 * numbers[name] for name in (*covariates, *(columns if len(columns) > 1 else ())))

    findings = []
    for _ in range(600):
        measures = 2 * rng.normal(size=(24, 8))[patient] + rng.normal(size=(len(patient), 8)) + np.c_[untested]
        found = permutation_test(measures, model, permutations=19, rng=rng)
        findings.append([found.p.corrected.min() <= 0.05, found.omnibus_p.corrected.min() <= 0.05])
    assert np.mean(findings, axis=0) == pytest.approx([0.05, 0.05], abs=0.02)
