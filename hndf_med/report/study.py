"""The report of a shape study."""

from collections import Counter
from pathlib import Path

import numpy as np

from hndf_med.analysis.contact import CONTACT_MM, USUAL_SHARE, Contact
from hndf_med.analysis.findings import Effect, Omnibus, SurfaceTest
from hndf_med.analysis.measures import VOLUME
from hndf_med.analysis.organs import organ_column
from hndf_med.analysis.outliers import WORTH_A_LOOK
from hndf_med.analysis.study import CaseScore, Study
from hndf_med.geometry.spaces import Array
from hndf_med.geometry.surface import Surface
from hndf_med.report import study_charts, study_words
from hndf_med.report.cases import ShownCase, pack_cases
from hndf_med.report.document import write_document
from hndf_med.report.fits import CASE
from hndf_med.report.numbers import format_figures, format_p, format_share
from hndf_med.report.organs import NO_ORGAN_RGB, drawn_apart, organ_colours
from hndf_med.report.sections import (
    Categories,
    Column,
    Fact,
    Scale,
    Section,
    cases_section,
    charts_section,
    conclusion_section,
    maps_section,
    modes_section,
    organ_maps,
)
from hndf_med.report.sheet import write_patients_sheet
from hndf_med.report.study_tables import left_out_section, measures_section, pairs_section, prediction_sections
from hndf_med.report.study_words import measure_label, per_unit

_SLIDERS = 8
_CASE_MEASURES = ("volume_ml", "length_mm", "thickness_mm")  # the table of cases has no room for all
_P_SCALE = Scale("Corrected p", "(p)", 2, "Corrected p-value.", p_value=True)


def write_study_report(path: Path, study: Study) -> None:
    sections = [conclusion_section("Conclusion", "", study_words.conclusion(study))]
    sections += [_omnibus(study, test) if isinstance(test, Omnibus) else _effect(study, test) for test in study.tests]
    if study.tests:
        sections.append(measures_section(study))
    if study.predictions:
        sections += prediction_sections(study)
    sections.append(_modes(study))
    if study.contact:
        sections += [_contact(study, study.contact), pairs_section(study.contact)]
    sections.append(_cases(study))
    if study.left_out:
        sections.append(left_out_section(study))
    if len(study.quality.compactness):
        note = "Higher compactness and lower distances are better."
        sections.append(charts_section("Quality of the shape model", note, study_charts.quality(study.quality)))

    size_removed = study.shape_model.size_removed
    subtitle = "Aligned by position, orientation and size" if size_removed else "Aligned rigidly, so size counts"
    write_document(path, f"Shape study: {study.organ}", subtitle + study_words.drawn_as(study), _facts(study), sections)


def write_modes_sheet(path: Path, study: Study) -> None:
    model = study.shape_model
    weights = (-2, -1, 0, 1, 2)
    shapes = {
        f"mode {mode + 1}, {weight:+} SD": model.organs.split(model.mesh(weight * np.eye(mode + 1)[mode]))
        for mode in range(min(3, len(model.modes)))
        for weight in weights
    }
    write_patients_sheet(path, shapes, model.organs.names, columns=len(weights))


def _facts(study: Study) -> list[Fact]:
    roles = Counter("Cases in the model" if case.in_model else "Cases only scored" for case in study.cases)
    facts = [Fact(role, str(count)) for role, count in sorted(roles.items())]
    modes = np.sum(np.cumsum(study.shape_model.explained) < 0.95) + 1
    return [*facts, Fact("Modes for 95 % of the variance", str(modes))]


def _means(study: Study) -> dict[str, Surface]:
    """The shapes to show maps on. Neighbours hide each other, so several organs come first drawn apart."""
    mean = study.shape_model.mean
    apart = {"Drawn apart": drawn_apart(study.organs.split(mean))} if study.organs.are_several else {}
    return apart | {"Mean shape": mean}


def _contact(study: Study, contact: Contact) -> Section:
    colours = organ_colours(study.organs.names)
    neighbours = [("none", NO_ORGAN_RGB), *((organ, colours[organ]) for organ in study.organs.names)]
    usual = f"The organ that touches most often, where that is in {format_share(USUAL_SHARE)} of the patients or more."
    maps: list[tuple[Scale | Categories, Array]] = [
        (Scale("Contact", "%", 100, "Patients in whom the place touches another organ, in %."), 100 * contact.share),
        (Categories("Neighbour", usual, neighbours), contact.neighbour),
        *organ_maps(study.organs, study.shape_model.mean),
    ]
    note = f"A place touches if it lies within {CONTACT_MM:g} mm of another organ."
    return maps_section(study_words.CONTACT_TITLE, note, _means(study), maps=maps)


def _omnibus(study: Study, test: Omnibus) -> Section:
    f_scale = Scale("F", "(F)", test.f.max(), "The F statistic. The contrasts below give the directions.")
    return maps_section(
        test.title,
        _test_note(test, "every vertex"),
        _means(study),
        maps=[(f_scale, test.f), (_P_SCALE, -np.log10(test.p_corrected))],
        outlined=test.significant,
        outline_legend=study_words.OUTLINE,
        facts=_test_facts(test),
    )


def _effect(study: Study, effect: Effect) -> Section:
    if len(effect.steps) > 1:
        first, second = effect.steps
        legend = f"Red: the effect of {first.title} is more outward for {second.title}. Blue: more inward."
    elif effect.groups:
        legend = f"Red: {effect.groups[1]} lies outside {effect.groups[0]}. Blue: inside."
    else:
        legend = f"Red: moves outward as {effect.column} rises. Blue: inward."

    unit = f"mm{per_unit(effect)}"
    effect_scale = Scale("Effect", unit, np.abs(effect.outward_mm).max(), f"In {unit}. {legend}", signed=True)
    maps = [
        (effect_scale, effect.outward_mm),
        (_P_SCALE, -np.log10(effect.p_corrected)),
        (Scale("t", "(t)", 5, "The t statistic of the outward effect.", signed=True), effect.t),
    ]
    if effect.effect_size is not None:
        limit = np.abs(effect.effect_size).max()
        maps.append((Scale("Effect size", "SD", limit, f"In SD. {legend}", signed=True), effect.effect_size))

    shapes = _means(study)
    if effect.ends:
        shapes |= zip(_end_names(effect), effect.ends, strict=True)
    family = "every vertex" + (f" in {effect.contrasts} contrasts" if effect.contrasts > 1 else "")
    return maps_section(
        effect.title,
        _test_note(effect, family),
        shapes,
        maps=maps,
        outlined=effect.significant,
        outline_legend=study_words.OUTLINE,
        facts=_test_facts(effect),
    )


def _end_names(effect: Effect) -> list[str]:
    if effect.groups:
        counts = Counter(effect.values.values())
        return [f"{group} (n = {counts[group]})" for group in effect.groups]
    numbers = [float(value) for value in effect.values.values()]
    return [f"{effect.column} {end:g}" for end in (min(numbers), max(numbers))]


def _test_note(test: SurfaceTest, family: str) -> str:
    note = f"{study_words.sample_words(test)} {test.permutations:,} permutations, corrected for testing {family}."
    if test.parts:
        note += " Each organ is tested on the cases that have it, and moves with its place among the others."
    return note if test.significant.any() else f"{note} No vertex is significant, so the colours may be chance."


def _test_facts(test: Omnibus | Effect) -> list[Fact]:
    facts = [
        Fact("Significant share of the surface", format_share(test.significant_area)),
        Fact("Smallest corrected p", format_p(test.p_corrected.min())),
    ]
    if test.parts:
        return facts
    if isinstance(test, Effect) and test.volume.estimate is not None:
        facts.append(Fact(f"Volume{per_unit(test)}", f"{format_figures(test.volume.estimate, signed=True)} mL"))
    return [*facts, Fact("p for volume", format_p(test.volume.p))]


def _modes(study: Study) -> Section:
    model = study.shape_model
    movements_mm = model.movements_mm[:_SLIDERS]
    moved = "Movement from the mean, in mm. Red: outward. Blue: inward."
    spread = "Root-mean-square distance of the cases from the mean, in mm."
    return modes_section(
        study_words.MODES_TITLE,
        "Each mode's share of the variance is in brackets. Click a dot to open its case.",
        mean=model.mean,
        modes={study_words.mode_label(study, mode): movement for mode, movement in enumerate(movements_mm)},
        scale=Scale("Movement", "mm", np.abs(movements_mm).max(), moved, signed=True),
        maps=[
            (Scale("Variability", "mm", np.percentile(model.sd_mm, 95), spread), model.sd_mm),
            *organ_maps(model.organs, model.mean),
        ],
        scores=study_charts.mode_scores(study) if len(model.modes) > 1 else None,
    )


def _cases(study: Study) -> Section:
    mean = study.shape_model.mean
    cases = sorted(study.cases, key=lambda case: -case.outlier_score)

    modes = [Column(f"mode {k}", f"Mode {k + 1} (SD)", 1) for k in range(min(2, len(study.shape_model.modes)))]
    tested = {
        Column(f"tested {effect.column}", effect.column, None if effect.groups else 1): effect.values
        for effect in reversed(study.effects)
    }
    columns = [CASE, Column("score", "Outlier score (SD)", 1, mark_above=WORTH_A_LOOK)]
    measures = [organ_column(organ, VOLUME) for organ in study.organs.names if organ] or _CASE_MEASURES
    columns += [Column(measure, measure_label(measure), 1) for measure in measures]
    rows = [
        {CASE.key: case.name, "score": case.outlier_score, **case.measures}
        | {column.key: score for column, score in zip(modes, case.scores_sd, strict=False)}
        | {column.key: values.get(case.name) for column, values in tested.items()}
        for case in cases
    ]

    def shown(case: CaseScore) -> ShownCase:
        reasons = [] if case.in_model else ["Scored, but not part of the model."]
        reasons += filter(None, case.warning.split("; "))
        reasons += [f"Lacks {', '.join(case.gaps)}."] if case.gaps else []
        unseen = None if case.seen is None else ~case.seen
        note = "Drawn as its mirror image, so L and R are swapped." if case.mirrored else ""
        return ShownCase(case.name, "", case.vertices, case.unusual_sd, unseen, reasons, note)

    legend = "In standard deviations of the other cases. Red: lies outward of them. Blue: inward."
    return cases_section(
        study_words.CASES_TITLE,
        "The outlier score is the deviation that 1 % of a case's vertices exceed. "
        f"One above {WORTH_A_LOOK:g} deserves a look: the mask may be faulty, or the organ unusual.",
        columns=[*columns, *modes, *tested],
        rows=rows,
        cases=pack_cases(list(map(shown, cases)), {"": mean}),
        reference_name="Mean shape",
        scale=Scale("Deviation", "SD", 5, legend, signed=True),
    )
