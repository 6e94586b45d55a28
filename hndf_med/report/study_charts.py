"""The charts that a study's report and its figures both show."""

from collections import defaultdict

import numpy as np

from hndf_med.analysis.findings import Performance, Prediction
from hndf_med.analysis.study import CaseScore, Quality, Study
from hndf_med.report.numbers import format_number
from hndf_med.report.sections import Chart, Series
from hndf_med.report.study_words import score_name


def mode_scores(study: Study) -> Chart:
    """Coloured by the first groups that were tested."""
    group_of = next((effect.values for effect in study.effects if effect.groups), dict[str, str]())
    ungrouped = "no group" if group_of else "in the model"
    members: dict[str, list[CaseScore]] = defaultdict(list)
    for case in study.cases:
        members[str(group_of.get(case.name, ungrouped)) if case.in_model else "only scored"].append(case)

    tested = sorted(set(map(str, group_of.values())))
    series = []
    for label in dict.fromkeys([*tested, *sorted(members)]):
        first, second = np.array([case.scores_sd[:2] for case in members[label]]).T
        series.append(Series(label, first, second, [case.name for case in members[label]]))
    return Chart("Cases along the first two modes", "Mode 1 (SD)", "Mode 2 (SD)", series)


def quality(curves: Quality) -> list[Chart]:
    modes = np.arange(len(curves.compactness)) + 1
    panels = [
        ("Compactness", "Variance explained (%)", 100 * curves.compactness),
        ("Generalisation", "Error on a case left out (mm)", curves.generalisation_mm),
        ("Specificity", "Sample to nearest case (mm)", curves.specificity_mm),
    ]
    return [Chart(title, "Modes", label, [Series(title, modes, values)]) for title, label, values in panels]


def prediction(found: Prediction) -> Chart:
    """For groups the ROC curves, and for a number each case's prediction against its true value."""
    truth = np.array(list(found.values.values()))

    def series(performance: Performance) -> Series:
        label = f"{performance.features.capitalize()}, {score_name(found)} {format_number(performance.score, 2)}"
        if not found.groups:
            return Series(label, truth, performance.predicted, list(found.values))
        return Series(label, *_roc(found, performance))

    axes = ("1 - specificity", "Sensitivity") if found.groups else (f"True {found.column}", "Predicted")
    title = found.column
    if found.groups:
        title += f": {found.groups[1]} or not" if len(found.groups) == 2 else ": mean over the groups"
    return Chart(title, *axes, [series(found.shape), series(found.volume)])


def _roc(found: Prediction, performance: Performance) -> tuple[list[float], list[float]]:
    """The curve of the second of two groups, or the mean of each of several groups' curves against the rest."""
    from sklearn.metrics import roc_curve

    truth = np.array(list(found.values.values()))
    curves = [roc_curve(truth == group, performance.predicted[:, k])[:2] for k, group in enumerate(found.groups)]
    if len(curves) == 2:
        return curves[1][0].tolist(), curves[1][1].tolist()
    false_rates = np.linspace(0, 1, 201)
    true_rates = np.mean([np.interp(false_rates, *curve) for curve in curves], axis=0)
    return [0, *false_rates.tolist()], [0, *true_rates.tolist()]
