"""The `score` command."""

import logging
from dataclasses import replace
from pathlib import Path

from hndf_med.errors import InputError

_logger = logging.getLogger(__name__)


def score(registered: str | Path, *, study: str | Path, out: str | Path, overwrite: bool = False) -> Path:
    """Give new cases their mode scores and outlier maps in a finished study, which does not change.

    Writes OUT/scores.csv, OUT/outliers.vtp and OUT/report.html.

    Args:
        registered: The folder that register wrote for the new cases, with the study's model.
        study: The folder that analyze wrote.
        out: The output folder.
        overwrite: Replace files that score did not write.
    """
    from hndf_med.analysis import outputs
    from hndf_med.analysis.cohort import load_cohort
    from hndf_med.analysis.statistics import score_cohort
    from hndf_med.analysis.store import read_baseline, read_study
    from hndf_med.geometry.surface import Surface, in_correspondence
    from hndf_med.jobs.runs import one_run
    from hndf_med.registration.folder import RegisteredFolder
    from hndf_med.report.study import write_study_report

    finished, baseline, cohort = read_study(study), read_baseline(study), load_cohort(RegisteredFolder(registered))
    same_triangles = in_correspondence(Surface(cohort.vertices[0], cohort.faces), finished.shape_model.mean)
    if not same_triangles or cohort.model_hash != baseline.model_hash:
        raise InputError(
            f"{registered}: was registered with another model than the cases of {study}. "
            "Register it with the same --model and --vertices."
        )
    cases = score_cohort(cohort, finished.shape_model, baseline)
    scored = replace(finished, cases=cases, effects=(), left_out=cohort.without_mesh)
    settings = {"registered": Path(registered), "study": Path(study), "model": cohort.model_hash}
    with one_run("score", Path(out), settings, overwrite=overwrite) as staged:
        outputs.write_scores(staged, scored)
        outputs.write_left_out(staged, scored)
        write_study_report(staged / "report.html", scored)
    for case in scored.left_out:
        _logger.warning("left out: %s: %s", case.name, case.reason)
    return Path(out) / "scores.csv"
