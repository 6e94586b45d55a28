"""The report of a trained model's folder."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from hndf_med.analysis.organs import Organs
from hndf_med.geometry.surface import Surface, joined
from hndf_med.report.document import write_document
from hndf_med.report.fits import fit_facts, fit_table, organ_sections
from hndf_med.report.numbers import number
from hndf_med.report.organs import drawn_apart, organ_colours, vertex_colours
from hndf_med.report.sections import Chart, Row, Section, Series, charts_section, maps_section, organ_maps
from hndf_med.report.sheet import write_contact_sheet

_CURVE_POINTS = 300  # about one to a pixel of a chart
_SHEET_VIEW_PX = 480


def write_training_report(
    path: Path,
    sheet: Path,
    *,
    name: str,
    templates: Mapping[str, Surface],
    history: Sequence[Row],
    cohort: Sequence[Row],
    name_cases: bool = False,
) -> None:
    """Unless `name_cases`, the page holds only the cohort's counts and medians, and so can be shared with the model."""
    template = joined(list(templates.values()))
    organs = Organs.of(templates)
    note = f"{len(template.vertices):,} vertices, {template.volume / 1000:.1f} mL."
    if cohort and not name_cases:
        note += " This page names no training case. A report that is written outside the model's folder lists them."

    shapes = {"Template": template} | ({"Drawn apart": drawn_apart(templates)} if organs.are_several else {})
    sections = [maps_section("Template", note, shapes, maps=organ_maps(organs, template))]
    sections += organ_sections(cohort, templates)
    if history:
        sections.append(_loss_section(history))
    if cohort and name_cases:
        sections.append(fit_table("Training cases, worst first", "Keep this page out of the model's folder.", cohort))

    title = f"{len(templates)} organs" if organs.are_several else organs.names[0]
    write_document(path, f"Training: {title}", name, fit_facts(cohort), sections)

    label = f"{title} template"
    key = {organ: rgb for organ, rgb in organ_colours(templates).items() if organ and organs.are_several}
    colours = {label: vertex_colours(templates, key)} if key else None
    sides = ("front", "back", "below")
    write_contact_sheet(sheet, {label: template}, sides=sides, size=_SHEET_VIEW_PX, colours=colours, key=key)


def _loss_section(history: Sequence[Row]) -> Section:
    stages: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for row in history:
        step = number(row["step"])
        loss = number(row["loss"])
        if step is not None and loss is not None:
            stages[": ".join(filter(None, (row.get("organ"), row["stage"])))].append((step, loss))

    note = f"Runs of more than {_CURVE_POINTS} records show the mean of each stretch."
    if lost := len(history) - sum(map(len, stages.values())):
        note += f" Not drawn: {lost} with a loss that is not a finite number."
    return charts_section("Loss", note, [_loss_chart(stage, records) for stage, records in stages.items()])


def _loss_chart(stage: str, records: Sequence[tuple[float, float]]) -> Chart:
    stretches = np.array_split(np.array(records), min(len(records), _CURVE_POINTS))
    steps, losses = np.transpose([stretch.mean(axis=0) for stretch in stretches])
    return Chart(stage.capitalize(), "Step", "Loss", [Series(stage, steps, losses)], logarithmic=True)
