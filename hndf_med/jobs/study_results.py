"""What `analyze` and `score` write, and what they say of it."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from hndf_med.analysis import outputs
from hndf_med.analysis.cohort import Cohort
from hndf_med.analysis.inclusion import Inclusion
from hndf_med.analysis.modelling import Baseline
from hndf_med.analysis.store import write_study
from hndf_med.analysis.study import Study
from hndf_med.analysis.subjects import BY_NAME, Subjects
from hndf_med.analysis.table_cells import some
from hndf_med.jobs.options import as_flags
from hndf_med.jobs.study_options import StudyOptions
from hndf_med.registration.exclusions import LeftOut
from hndf_med.report.document import REPORT_FILE
from hndf_med.report.study import write_study_report
from hndf_med.report.study_words import conclusion

_logger = logging.getLogger(__name__)


def study_notes(
    cohort: Cohort, inclusion: Inclusion, subjects: Subjects | None, options: StudyOptions
) -> tuple[str, ...]:
    """What was decided for the user, or by the user against a warning."""
    notes = list(cohort.notes)
    if lacking := [case for case in inclusion.used if case in cohort.gaps]:
        examples = some([f"{case}: {' and '.join(cohort.gaps[case])}" for case in lacking])
        notes.append(
            f"{len(lacking)} of {len(inclusion.used)} cases lack an organ or have a warning on one ({examples}). Each "
            "organ is measured and tested on the cases that have it, and for the modes a missing one is predicted from "
            "the case's others. Mend those masks, accept warnings with `include=` or `include_warned=True`, or choose "
            "`organs=`."
        )
    if inferred := [case for case in inclusion.used if case in cohort.seen_parts]:
        notes.append(
            f"{len(inferred)} case(s) were partly inferred ({some(inferred)}). Only what was seen of them is measured "
            "and tested, and the rest stands in for the mean and the modes."
        )
    if inclusion.duplicates:
        repeats = some([f"{case} = {first}" for case, first in inclusion.duplicates.items()])
        notes.append(
            f"{len(inclusion.duplicates)} case(s) have the same content as another ({repeats}), and count once."
        )
    if warned := [case for case in inclusion.used if case in cohort.warnings]:
        notes.append(f"{len(warned)} case(s) were used although registration warned of them ({some(warned)}).")
    if subjects and not (options.patient_column or options.left):
        notes += _patient_notes(subjects)
    if options.left and not cohort.mirrored.intersection(inclusion.used):
        notes.append("Neither side was registered as a mirror image. That is right only if you mirrored one first.")
    elif mirrored := sorted(case for case in cohort.mirrored if not cohort.origins[case].side):
        notes.append(f"{len(mirrored)} case(s) are mirror images ({some(mirrored)}), and were mirrored back.")
    return tuple(map(as_flags, notes))


def _patient_notes(subjects: Subjects) -> list[str]:
    if subjects.patient_column != BY_NAME:
        column = subjects.patient_column
        return [f"Cases with the same {column} were taken as scans of one patient."] if column else []

    pairs = [f"{row[BY_NAME]} with {case}" for case, row in subjects.rows.items() if row[BY_NAME] != case]
    found = f"By their names, {len(pairs)} pair(s) of cases were taken as one patient's ({some(pairs)})."
    if not pairs:
        found = "No two cases' names differ only in the side, so each was taken as another patient's."
    return [f"{found} If that is wrong, say whose they are with `patient_column=`."]


def write_results(folder: Path, study: Study, baseline: Baseline, *, figures: bool) -> None:
    write_study(folder, study, baseline)
    outputs.write_model(folder, study)
    outputs.write_organs(folder, study)
    outputs.write_cases(folder, study)
    outputs.write_tests(folder, study)
    outputs.write_predictions(folder, study)
    write_study_report(folder / REPORT_FILE, study)
    if figures:
        from hndf_med.report.study_figures import write_study_figures

        write_study_figures(folder / "figures", study)


def announce_study(study: Study) -> None:
    announce_left_out(study.left_out)
    _logger.info("Modelled %d cases.", sum(case.in_model for case in study.cases))
    for statement in conclusion(study):
        words = f"{statement.text} {statement.detail}".strip()
        if statement.tone == "warning":
            _logger.warning("warning: %s", words)
        else:
            _logger.info("%s", words)


def announce_left_out(left_out: Sequence[LeftOut]) -> None:
    """One line for each reason."""
    names = defaultdict(list)
    for case in left_out:
        names[case.reason].append(case.name)
    for reason, cases in names.items():
        _logger.warning("left out: %s: %s", ", ".join(cases), reason)
