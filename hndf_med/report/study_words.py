"""What a study found, in sentences. The report opens with them, and `analyze` prints them."""

from dataclasses import replace

import numpy as np

from hndf_med.analysis.contact import CONTACT_MM, Contact
from hndf_med.analysis.findings import (
    SIGNIFICANCE,
    Attrition,
    Effect,
    Interval,
    MeasureTest,
    Omnibus,
    Performance,
    Prediction,
    Step,
    SurfaceTest,
)
from hndf_med.analysis.outliers import WORTH_A_LOOK
from hndf_med.analysis.study import Study
from hndf_med.geometry.surface import Surface
from hndf_med.report.numbers import format_figures, format_number, format_p, format_range, format_share
from hndf_med.report.sections import Statement

CASES_TITLE = "Cases, most unusual first"
CONTACT_TITLE = "Where neighbours touch"
LEFT_OUT_TITLE = "Left out of some or all of the study"
MODES_TITLE = "Modes of variation"
PREDICTION_TITLE = "Prediction of patients who were held out"
OUTLINE = f"Corrected p ≤ {SIGNIFICANCE:g}"

_MOST_NAMED = 5  # of the unusual cases
_UNITS = {"ml": "mL", "mm2": "mm²", "mm": "mm"}


def conclusion(study: Study) -> list[Statement]:
    """The answers first, and then what to be careful of."""
    answers = [statement for test in study.tests for statement in _answers(test, study)]
    answers += map(_prediction, study.predictions)
    cautions = [*map(_attrition, study.attrition), *(Statement(note, tone="warning") for note in study.notes)]
    return [*(answers or [_description(study)]), *_contact(study.contact), *cautions, _outliers(study)]


def measure_label(column: str) -> str:
    """From head_volume_ml to "Head volume (mL)"."""
    name, _, unit = column.rpartition("_")
    return f"{name[0].upper()}{name[1:].replace('_', ' ')} ({_UNITS[unit]})"


def drawn_as(study: Study) -> str:
    """For a title over direction letters, which hold for one side of a pair."""
    return f", drawn as the {study.side} one" if study.side else ""


def mode_label(study: Study, mode: int) -> str:
    return f"Mode {mode + 1} ({format_share(study.shape_model.explained[mode])})"


def interval_words(interval: Interval | None, figures: int = 3) -> str:
    return " to ".join(format_figures(end, figures) for end in interval or ())


def per_unit(effect: Effect) -> str:
    return "".join(f" per unit of {step.column}" for step in effect.steps if not step.groups)


def score_name(prediction: Prediction) -> str:
    return "AUC" if prediction.groups else "R²"


def sample_words(test: SurfaceTest) -> str:
    words = f"{len(test.values)} cases"
    if test.shuffled != "cases":
        compared = "within patients" if test.shuffled == "within patients" else "by each patient's mean"
        words += f" of {test.patients} patients, compared {compared}"
    return words + (f", holding fixed {', '.join(test.covariates)}." if test.covariates else ".")


def _p(p: float) -> str:
    text = format_p(p)
    return f"p {text}" if text.startswith("<") else f"p = {text}"


def _answers(test: Omnibus | Effect, study: Study) -> list[Statement]:
    """Of several organs, each with a finding gets a sentence, and the others share one."""
    means = study.organs.split(study.shape_model.mean)
    found = {p.organ: _omnibus(p) if isinstance(p, Omnibus) else _effect(p, means[p.organ]) for p in test.by_organ}
    if not test.parts:
        return list(found.values())

    answers = [replace(said, text=f"{organ}. {said.text}") for organ, said in found.items() if said.tone]
    if quiet := [organ for organ, said in found.items() if not said.tone]:
        text = f"For {test.title}, neither the surface nor the volume is significant in {', '.join(quiet)}."
        answers.append(Statement(text, f"Corrected for testing {len(found)} organs.", "", test.title))
    return answers


def _contact(contact: Contact | None) -> list[Statement]:
    if contact is None:
        return []
    if not contact.pairs:
        return [Statement(f"No two organs come within {CONTACT_MM:g} mm of each other.", section=CONTACT_TITLE)]

    pair = contact.pairs[0]
    text = f"The largest contact is that of {pair.organ} with {pair.neighbour}."
    detail = (
        f"They come within {CONTACT_MM:g} mm in {format_share(pair.share_touching)} of {pair.patients} patients, "
        f"over a median of {format_figures(pair.median_area_mm2)} mm²."
    )
    return [Statement(text, detail, "", CONTACT_TITLE)]


def _effect(effect: Effect, mean: Surface) -> Statement:
    """One sentence on the surface and one on the volume, each with its direction."""
    shares = {
        direction: np.average(effect.significant & (sign * effect.outward_mm > 0), weights=mean.vertex_areas)
        for direction, sign in (("outward", 1), ("inward", -1))
    }
    places = " and ".join(f"further {way} on {format_share(share)}" for way, share in shares.items() if share)

    estimate = effect.volume.estimate or 0.0
    size = f"{format_figures(abs(estimate))} mL"
    first, *modifiers = effect.steps
    if modifiers:
        subject = f"the effect of {first.column} ({first.words})"
        surface = f"{subject} is {places} of the surface" if places else f"{subject} is nowhere significantly different"
        volume = f"Its effect on the volume is {size} {'higher' if estimate > 0 else 'lower'}{per_unit(effect)}"
    else:
        surface = f"the surface lies {places} of its area" if places else "no part of the surface differs significantly"
        volume = f"The volume is {size} {'larger' if estimate > 0 else 'smaller'}{per_unit(effect)}"

    volume_differs = effect.volume.p <= SIGNIFICANCE
    text = f"{_setting(effect.steps[-1])}, {surface}. {volume}{'' if volume_differs else ', which may be chance'}."
    detail = f"Surface: {_peak(effect)}smallest corrected {_p(effect.p_corrected.min())}. "
    detail += f"Volume: {_measure_words(effect.volume)}. {_other_measures(effect)}{sample_words(effect)}"
    return Statement(text, detail, "ok" if places or volume_differs else "", effect.title)


def _setting(step: Step) -> str:
    """What is compared with what, as the start of a sentence."""
    if step.groups:
        return f"Where {step.column} is {step.groups[1]} rather than {step.groups[0]}"
    return f"As {step.column} rises"


def _peak(effect: Effect) -> str:
    """The largest significant effect."""
    if not effect.significant.any():
        return ""
    vertex = np.argmax(np.abs(effect.outward_mm) * effect.significant)
    peak = effect.outward_mm[vertex]
    words = f"up to {format_figures(peak, 2, signed=True)} mm{per_unit(effect)}"
    if effect.margin_mm is not None:
        margin = effect.margin_mm[vertex]
        words += f" (95 % CI {interval_words((peak - margin, peak + margin), 2)})"
    return words + ", "


def _measure_words(test: MeasureTest) -> str:
    words = [f"95 % CI {interval_words(test.interval)} mL"] if test.interval else []
    if test.effect_size is not None:
        name = "partial η²" if test.estimate is None else "effect size"
        words.append(f"{name} {format_figures(test.effect_size, 2)}")
    return ", ".join([*words, _p(test.p)])


def _other_measures(effect: Effect) -> str:
    """The measures beside the volume that differ significantly."""
    listed = [
        f"{measure_label(test.measure)} {format_figures(test.estimate, signed=True)}"
        for test in effect.measures[1:]
        if test.p <= SIGNIFICANCE and test.estimate
    ]
    return f"Also significant{per_unit(effect)}: {', '.join(listed)}. " if listed else ""


def _omnibus(test: Omnibus) -> Statement:
    surface = f"on {format_share(test.significant_area)} of the surface" if test.significant_area else ""
    places = [place for place in (surface, "in volume" * (test.volume.p <= SIGNIFICANCE)) if place]
    if len(test.columns) == 1:
        subject = f"The {len(set(test.values.values()))} groups of {test.columns[0]}"
        verb = "differ"
    else:
        subject = f"The effects of {' and '.join(test.columns)}"
        verb = "interact"
    text = f"{subject} {verb} {' and '.join(places)}." if places else f"{subject} do not {verb} significantly."

    detail = f"Surface: smallest corrected {_p(test.p_corrected.min())}. Volume: {_measure_words(test.volume)}. "
    return Statement(text, detail + sample_words(test), "ok" if places else "", test.title)


def _prediction(prediction: Prediction) -> Statement:
    def score(performance: Performance) -> str:
        return f"{score_name(prediction)} {format_number(performance.score, 2)}"

    def detail(performance: Performance) -> str:
        return f"From {performance.features}: 95 % CI {format_range(performance.interval, 2)}, {_p(performance.p)}."

    shape = prediction.shape
    volume = prediction.volume
    succeeds = shape.p <= SIGNIFICANCE and shape.score > 0  # below zero, R squared is worse than the mean's
    verdict = "predicts" if succeeds else "does not predict"
    text = f"Shape {verdict} {prediction.column} better than chance, with {score(shape)}. "
    text += f"Volume alone gives {score(volume)}."
    details = f"{detail(shape)} {detail(volume)} Cross-validated on {prediction.patients} patients."
    return Statement(text, details, "ok" if succeeds else "", PREDICTION_TITLE)


def _attrition(attrition: Attrition) -> Statement:
    counts = zip(attrition.groups, attrition.excluded, attrition.cases, strict=True)
    listed = ", ".join(f"{excluded} of {cases} in {group}" for group, excluded, cases in counts)
    test = f"Fisher's exact test: {_p(attrition.p)}."
    if not attrition.is_uneven:
        return Statement(f"Excluded, by {attrition.column}: {listed}.", test, "", LEFT_OUT_TITLE)
    text = f"Exclusions differ between the groups of {attrition.column}: {listed}."
    advice = "If what excluded them goes with the group, the comparison is biased."
    return Statement(text, f"{test} {advice}", "warning", LEFT_OUT_TITLE)


def _description(study: Study) -> Statement:
    """For a study that tests nothing."""
    modelled = [case for case in study.cases if case.in_model]
    medians = {organ: study.volumes_ml(organ) for organ in study.organs.names}
    volume = ", ".join(
        f"{format_figures(float(np.median(volumes)))} mL{f' ({organ})' if organ else ''}"
        for organ, volumes in medians.items()
        if volumes
    )
    if not modelled:
        return Statement(f"{len(study.cases)} case(s) were scored against the study. Their median volume is {volume}.")
    first = format_share(study.shape_model.explained[0])
    text = f"The {len(modelled)} cases have a median volume of {volume}. Mode 1 holds {first} of their variance."
    return Statement(text, "No groups or numbers were tested.", "", MODES_TITLE)


def _outliers(study: Study) -> Statement:
    ranked = sorted(study.cases, key=lambda case: -case.outlier_score)
    unusual = [case.name for case in ranked if case.outlier_score > WORTH_A_LOOK]
    threshold = f"an outlier score above {WORTH_A_LOOK:g}"
    if not unusual:
        return Statement(f"No case has {threshold}, which would deserve a look.", section=CASES_TITLE)
    count = "1 case has" if len(unusual) == 1 else f"{len(unusual)} cases have"
    names = ", ".join(unusual[:_MOST_NAMED]) + " and others" * (len(unusual) > _MOST_NAMED)
    return Statement(f"{count} {threshold}, which deserves a look: {names}.", "", "warning", CASES_TITLE)
