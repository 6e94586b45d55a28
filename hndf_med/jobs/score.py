"""The `score` command."""

from pathlib import Path

from hndf_med.errors import InputError


def score(registered: str | Path, *, study: str | Path, out: str | Path, overwrite: bool = False) -> Path:
    """Give new cases their mode scores and outlier maps in a finished study, which does not change.

    Writes OUT/scores.csv, OUT/measures.csv, OUT/outliers.vtp and OUT/report.html.

    Args:
        registered: The folder that register wrote for the new cases, with the study's model, or a plain folder.
        study: The folder that analyze wrote.
        out: The output folder.
        overwrite: Replace files that score did not write.
    """
    import numpy as np

    from hndf_med.analysis import outputs
    from hndf_med.analysis.cohort import is_comparable
    from hndf_med.analysis.inclusion import organs_left_out
    from hndf_med.analysis.loading import load_cohort, open_results
    from hndf_med.analysis.modelling import score_cohort
    from hndf_med.analysis.registered import Choice
    from hndf_med.analysis.stand_ins import with_gaps
    from hndf_med.analysis.store import read_baseline, read_study
    from hndf_med.analysis.study import Study
    from hndf_med.jobs.runs import one_run
    from hndf_med.jobs.study_results import announce_left_out
    from hndf_med.report.study import write_study_report

    finished = read_study(study)
    baseline = read_baseline(study)
    model = finished.shape_model

    other_model = InputError(
        f"{registered}: was registered with another model than the cases of {study}. "
        "Register it with the same --model and --vertices."
    )
    results = open_results(Path(registered))
    if results and baseline.model_hash and results.model_hash not in (baseline.model_hash, ""):
        raise other_model

    members = [case for case in finished.cases if case.in_model]
    donors = with_gaps(np.stack([case.vertices for case in members]), [case.gaps for case in members], model.organs)
    organs = [organ or finished.organ for organ in model.organs.names] if results and len(results.organs) > 1 else []
    cohort = load_cohort(registered, Choice(organs, trust_all=True, donors=donors), like=model.mean)
    if not is_comparable(cohort, model.mean, baseline.model_hash):
        raise other_model

    cases = score_cohort(cohort, model, baseline)
    scored = Study(
        finished.organ, model, finished.quality, cases, left_out=cohort.without_mesh + organs_left_out(cohort)
    )

    settings = {"registered": Path(registered), "study": Path(study), "model": cohort.model_hash}
    with one_run("score", Path(out), settings, inputs=[*cohort.inputs, study], overwrite=overwrite) as staged:
        outputs.write_cases(staged, scored)
        write_study_report(staged / "report.html", scored)
    announce_left_out(scored.left_out)
    return Path(out) / "scores.csv"
