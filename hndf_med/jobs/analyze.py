"""The `analyze` command."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hndf_med.errors import InputError, refuse

if TYPE_CHECKING:
    from hndf_med.analysis.study import Study

_logger = logging.getLogger(__name__)
_FEWEST_PERMUTATIONS = 19  # with fewer, no p-value can reach 0.05


def analyze(
    registered: str | Path,
    *,
    out: str | Path,
    subjects: str | Path | None = None,
    group: str | None = None,
    levels: tuple[str, str] | None = None,
    regress: str | None = None,
    covariates: Sequence[str] | str = (),
    categorical: Sequence[str] | str = (),
    remove_size: bool = False,
    include_warned: bool = False,
    permutations: int = 1000,
    seed: int = 0,
    overwrite: bool = False,
) -> Path:
    """Study a registered cohort: its mean shape, modes and outliers, and where groups differ.

    Writes OUT/report.html, with the same results as tables and meshes beside it.

    Args:
        registered: The folder that register wrote.
        out: The output folder.
        subjects: A CSV with a column named case, and the columns that the options below name.
        group: Test the difference between this column's two groups.
        levels: The reference group and the other one. Needed when the column has more than two.
        regress: Test the slope against this column of numbers.
        covariates: Columns to hold fixed in those tests.
        categorical: Covariates whose numbers are only codes, such as a site's.
        remove_size: Scale every case to the mean size, to study shape alone.
        include_warned: Also use the cases that register warned of. Otherwise they are only scored.
        permutations: How many shuffles each test draws.
        seed: Of the shuffles and other random draws.
        overwrite: Replace files that analyze did not write.
    """
    categorical = _listed(categorical)
    covariates = list(dict.fromkeys([*_listed(covariates), *categorical]))
    tested = [column for column in (group, regress) if column]
    refuse(
        (tested and not subjects, "--group and --regress name columns of a table. Give it with --subjects."),
        ((subjects or covariates) and not tested, "there is nothing to test. Name a column with --group or --regress."),
        (levels and not group, "--levels chooses among a column's groups. Name the column with --group."),
        (permutations < _FEWEST_PERMUTATIONS, f"--permutations must be at least {_FEWEST_PERMUTATIONS}. Try 1000."),
        (seed < 0, "--seed must not be negative."),
    )
    import numpy as np

    from hndf_med.analysis import outputs
    from hndf_med.analysis.cohort import load_cohort
    from hndf_med.analysis.statistics import FEWEST_CASES, estimate_effect, model_cohort
    from hndf_med.analysis.store import write_study
    from hndf_med.analysis.study import Study
    from hndf_med.analysis.subjects import Subjects
    from hndf_med.jobs.runs import one_run
    from hndf_med.registration.exclusions import set_aside
    from hndf_med.registration.folder import RegisteredFolder
    from hndf_med.report.study import write_study_report

    cohort = load_cohort(RegisteredFolder(registered))
    warned = {} if include_warned else cohort.warnings
    used = [name for name in cohort.names if name not in warned]
    if len(used) < FEWEST_CASES:
        remedy = (
            f"Register more, or use the {len(warned)} with warnings through --include-warned."
            if warned
            else "Register more."
        )
        raise InputError(f"{registered}: has {len(used)} sound case(s), and a study needs {FEWEST_CASES}. {remedy}")
    left_out, designs = [*cohort.without_mesh, *set_aside(warned)], []
    if subjects:
        known = [*cohort.names, *(case.name for case in cohort.without_mesh)]
        table = Subjects.read(Path(subjects), [*tested, *covariates], known)
        left_out += table.unmatched(known)
        if group:
            designs.append(table.groups(used, group, levels or (), [c for c in covariates if c != group], categorical))
        if regress:
            designs.append(table.regression(used, regress, [c for c in covariates if c != regress], categorical))
        left_out += [case for design in designs for case in design.left_out]

    settings = {"registered": Path(registered), "model": cohort.model_hash, "subjects": subjects and Path(subjects)}
    options = {
        "group": group,
        "levels": levels,
        "regress": regress,
        "covariates": covariates,
        "categorical": categorical,
    }
    choices = {"remove_size": remove_size, "include_warned": include_warned, "permutations": permutations, "seed": seed}
    with one_run("analyze", Path(out), {**settings, **options, **choices}, overwrite=overwrite) as staged:
        model, baseline, quality, cases = model_cohort(
            cohort, used, remove_size=remove_size, rng=np.random.default_rng(seed)
        )
        effects = tuple(
            estimate_effect(design, cases, model.mean, permutations=permutations, rng=np.random.default_rng(seed))
            for design in designs
        )
        study = Study(cohort.organ, model, quality, cases, effects, tuple(left_out))
        write_study(staged, study, baseline)
        for write in (outputs.write_model, outputs.write_scores, outputs.write_effects, outputs.write_left_out):
            write(staged, study)
        write_study_report(staged / "report.html", study)
    _announce(study)
    return Path(out) / "report.html"


def _listed(columns: Sequence[str] | str) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns)


def _announce(study: "Study") -> None:
    for case in study.left_out:
        _logger.warning("left out: %s: %s", case.name, case.reason)
    _logger.info("Modelled %d cases.", sum(case.in_model for case in study.cases))
    for effect in study.effects:
        held = f", holding fixed {', '.join(effect.covariates)}" if effect.covariates else ""
        _logger.info(
            f"{effect.title} ({len(effect.values)} cases{held}): significant on {effect.significant_area:.1%} of the "
            f"surface, smallest corrected p {effect.p_corrected.min():.3g}; "
            f"volume {effect.volume_ml:+.3g} mL, p {effect.volume_p:.3g}."
        )
