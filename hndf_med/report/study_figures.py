"""A study's figures for a paper: each map and the modes as PNG, and each chart as PNG and SVG."""

from pathlib import Path

import numpy as np

from hndf_med.analysis.contact import CONTACT_MM, Contact
from hndf_med.analysis.findings import Effect, Omnibus
from hndf_med.analysis.measures import VOLUME
from hndf_med.analysis.organs import organ_column
from hndf_med.analysis.study import Study
from hndf_med.geometry.spaces import Array
from hndf_med.report import study_charts
from hndf_med.report.figures.charts import GroupPlot, IntervalPlot, LinePlot, Plot, ScatterPlot, write_chart
from hndf_med.report.figures.scales import CategoryScale, ColourScale, FigureScale
from hndf_med.report.figures.surfaces import write_map_figure, write_modes_figure
from hndf_med.report.organs import NO_ORGAN_RGB, organ_colours
from hndf_med.report.sections import Chart
from hndf_med.report.study_words import OUTLINE, drawn_as, measure_label, mode_label, per_unit

_MODES = 3
_MOST_PANELS = 12  # measures in one figure: four rows fill a page


def write_study_figures(folder: Path, study: Study) -> None:
    _write_model(folder, study)
    if study.contact:
        _write_contact(folder, study, study.contact)
    for test in study.tests:
        _write_maps(folder, study, test)

    for name in ("groups", "regression", "interaction"):
        if effects := [effect for effect in study.effects if effect.name.startswith(name)]:
            volumes = [organ_column(part.organ, VOLUME) for part in effects[0].parts]
            measures = (volumes or list(study.cases[0].measures))[:_MOST_PANELS]
            write_chart(folder / f"{name}_measures.png", *(_measure_plot(study, effects, m) for m in measures))

    if study.predictions:
        plots = [_plot(study_charts.prediction(found), diagonal=True) for found in study.predictions]
        write_chart(folder / "prediction.png", *plots)


def _write_model(folder: Path, study: Study) -> None:
    model = study.shape_model
    modes = {mode_label(study, mode): movement for mode, movement in enumerate(model.movements_mm[:_MODES])}
    write_modes_figure(folder / "modes.png", model.mean, modes, title=f"Modes{drawn_as(study)}" if study.side else "")

    spread = ColourScale("Root-mean-square distance from the mean (mm)")
    _write_map(folder / "variability.png", study, model.sd_mm, spread, "Variability")
    if len(model.modes) > 1:
        write_chart(folder / "scores.png", _plot(study_charts.mode_scores(study)))
    if len(study.quality.compactness):
        write_chart(folder / "quality.png", *map(_plot, study_charts.quality(study.quality)))


def _write_maps(folder: Path, study: Study, test: Omnibus | Effect) -> None:
    if isinstance(test, Omnibus):
        main = (test.f, ColourScale("F statistic"))
    else:
        main = (test.outward_mm, ColourScale(f"Outward displacement (mm{per_unit(test)})", signed=True))
    maps = {test.name: main, f"{test.name}_p": (test.p_corrected, ColourScale("Corrected p", p_value=True))}

    title = test.title if test.significant.any() else f"{test.title} (nowhere significant)"
    for name, (values, scale) in maps.items():
        _write_map(folder / f"{name}.png", study, values, scale, title, outlined=test.significant)


def _write_contact(folder: Path, study: Study, contact: Contact) -> None:
    colours = {organ: rgb for organ, rgb in organ_colours(study.organs.names).items() if organ}
    share = ColourScale(f"Patients in whom another organ lies within {CONTACT_MM:g} mm (%)", limit=100)
    neighbours = CategoryScale("Commonest neighbour", {"none": NO_ORGAN_RGB} | colours)
    numbers = study.organs.numbers(study.shape_model.mean) - 1

    _write_map(folder / "organs.png", study, numbers, CategoryScale("", colours), "The mean organs")
    _write_map(folder / "contact.png", study, 100 * contact.share, share, "Where neighbours touch")
    _write_map(folder / "neighbours.png", study, contact.neighbour, neighbours, "Which neighbour touches")


def _write_map(
    path: Path, study: Study, values: Array, scale: FigureScale, title: str, *, outlined: Array | None = None
) -> None:
    """On the mean, whose organs are drawn apart so that they do not hide each other."""
    means = study.organs.split(study.shape_model.mean)
    title += ", with the organs drawn apart" if study.organs.are_several else drawn_as(study)
    write_map_figure(path, means, values, scale, title=title, outlined=outlined, outline_label=OUTLINE)


def _measure_plot(study: Study, effects: list[Effect], measure: str) -> Plot:
    """Each case's value by its group or against its number, or for an interaction the estimates."""
    first = effects[0]
    label = measure_label(measure)
    if len(first.steps) > 1:
        intervals = {
            ", ".join(step.words for step in effect.steps): (found.estimate, *found.interval)
            for effect in effects
            for found in effect.measures
            if found.measure == measure and found.estimate is not None and found.interval
        }
        return IntervalPlot(intervals, title=" by ".join(step.column for step in first.steps), x_label=label)

    measure_of = {case.name: case.measures[measure] for case in study.cases if measure in case.measures}
    cases = [case for case in first.values if case in measure_of]
    measured = np.array([measure_of[case] for case in cases])
    values = np.array([first.values[case] for case in cases])
    if not first.groups:
        return ScatterPlot({"": (values, measured)}, line="fit", x_label=first.column, y_label=label)
    groups = dict.fromkeys(group for effect in effects for group in effect.groups or ())
    return GroupPlot({group: measured[values == group] for group in groups}, x_label=first.column, y_label=label)


def _plot(chart: Chart, *, diagonal: bool = False) -> Plot:
    """A report's chart as a panel of a figure."""
    series = {each.label: (each.x, each.y) for each in chart.series}
    labels = {"title": chart.title, "x_label": chart.x_label, "y_label": chart.y_label}
    if chart.series[0].names:
        return ScatterPlot(series, line="identity" if diagonal else None, **labels)
    return LinePlot(series, diagonal=diagonal, **labels)
