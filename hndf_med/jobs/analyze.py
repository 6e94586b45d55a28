"""The `analyze` command."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hndf_med.errors import refuse

_FEWEST_PERMUTATIONS = 19  # with fewer, no p-value can reach 0.05


def analyze(
    registered: str | Path,
    *,
    out: str | Path,
    subjects: str | Path | None = None,
    case_column: str | None = None,
    sheet: str | None = None,
    patient_column: str | None = None,
    group: str | None = None,
    levels: tuple[str, str] | None = None,
    contrasts: Sequence[str] | str = (),
    regress: str | None = None,
    interaction: tuple[str, str] | None = None,
    covariates: Sequence[str] | str = (),
    categorical: Sequence[str] | str = (),
    predict: Sequence[str] | str = (),
    organs: Sequence[str] | str = (),
    left: str | Path | None = None,
    regions: str | Path | None = None,
    remove_size: bool = False,
    include_warned: bool = False,
    include: Sequence[str] | str = (),
    permutations: int = 1000,
    seed: int = 0,
    figures: bool = True,
    overwrite: bool = False,
) -> Path:
    """Study a registered cohort: its mean shape, modes and outliers, where groups differ, and what shape predicts.

    Writes OUT/report.html, with the same results as tables and meshes beside it, and figures in OUT/figures.

    Args:
        registered: The folder that register or generate wrote, or any folder of meshes that share their triangles.
        out: The output folder.
        subjects: A CSV or a workbook with a row for each case, and the columns that the options below name.
        case_column: The column that holds the cases' names. By default, case, or the only column that holds them.
        sheet: The workbook's sheet. By default, the only one that lists the cases.
        patient_column: Says whose each scan is, for paired or repeated ones. By default, one named like patient_id.
        group: Test the differences between this column's groups. A paired model's side needs no table.
        levels: Compare only these two groups: the reference, and the other one.
        contrasts: Compare only these pairs of groups, each written as OTHER-REFERENCE. By default, all pairs.
        regress: Test the slope against this column of numbers.
        interaction: Test whether the effect of the first of two columns depends on the second.
        covariates: Columns to hold fixed in those tests.
        categorical: Columns whose numbers are only codes, such as a site's. Held fixed too, unless predicted.
        predict: Predict these columns from shape, and from volume alone, by cross-validation.
        organs: Of a folder with several, study only these. By default, all that enough patients have, together.
        left: The left organs, if REGISTERED holds the right ones. Adds the column side, which is the default --group.
        regions: Measure the regions that are painted on the template, in a mesh with labels or in a label map.
        remove_size: Scale every case to the mean size, to study shape alone.
        include_warned: Also use the cases that register warned of. Otherwise they are only scored.
        include: Use these cases although register warned of them.
        permutations: How many shuffles each test draws.
        seed: Of the shuffles and other random draws.
        figures: Write the figures for a paper.
        overwrite: Replace files that analyze did not write.
    """
    from hndf_med.jobs.study_options import StudyOptions, listed

    options = StudyOptions(
        subjects=Path(subjects) if subjects else None,
        case_column=case_column,
        sheet=sheet,
        patient_column=patient_column,
        group=group,
        levels=levels,
        contrasts=listed(contrasts),
        regress=regress,
        interaction=interaction,
        covariates=listed(covariates),
        categorical=listed(categorical),
        predict=listed(predict),
        left=Path(left) if left else None,
    ).checked()
    refuse(
        (permutations < _FEWEST_PERMUTATIONS, f"--permutations must be at least {_FEWEST_PERMUTATIONS}. Try 1000."),
        (seed < 0, "--seed must not be negative."),
    )
    import numpy as np

    from hndf_med.analysis.inclusion import select_cases
    from hndf_med.analysis.loading import load_both_sides, load_cohort
    from hndf_med.analysis.modelling import model_cohort
    from hndf_med.analysis.registered import Choice
    from hndf_med.jobs.runs import one_run
    from hndf_med.jobs.study_regions import read_regions
    from hndf_med.jobs.study_results import announce_study, study_notes, write_results

    choice = Choice(listed(organs), trusted=listed(include), trust_all=include_warned)
    cohort = load_both_sides(registered, left, choice) if left else load_cohort(registered, choice)
    is_plain = not any(origin.folder for origin in cohort.origins.values())
    refuse(
        (organs and is_plain, "--organs chooses among a registered folder's organs, and these are plain meshes."),
        (regions and cohort.organs.are_several, "--regions measures the parts of one organ. Name it in --organs."),
    )
    table = options.read_subjects(cohort)
    included = tuple(cohort.warnings) if include_warned else ()
    inclusion = select_cases(cohort, included=included + listed(include), listed=table.rows if table else ())
    plan = options.plan(table, inclusion)
    painted = read_regions(Path(regions), cohort) if regions else None

    settings = {
        "registered": Path(registered),
        "model": cohort.model_hash,
        **vars(options),
        "organs": listed(organs),
        "regions": regions and Path(regions),
        "remove_size": remove_size,
        "include_warned": include_warned,
        "include": listed(include),
        "permutations": permutations,
        "seed": seed,
    }
    inputs = [*cohort.inputs, subjects, regions]
    with one_run("analyze", Path(out), settings, inputs=inputs, overwrite=overwrite) as staged:
        rng = np.random.default_rng(seed)
        study, baseline = model_cohort(cohort, inclusion.used, remove_size=remove_size, rng=rng, regions=painted)
        study = replace(study, left_out=inclusion.left_out, notes=study_notes(cohort, inclusion, table, options))
        study = plan.answer(study, permutations=permutations, seed=seed)
        write_results(staged, study, baseline, figures=figures)
    announce_study(study)
    return Path(out) / "report.html"
