"""What the recipes in `preprocessing/` run: a user's own Compose over a manifest's cases."""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

from monai.transforms import Compose, Transform

from hndf_med.errors import InputError
from hndf_med.io.cases import Case
from hndf_med.io.discovery import find_cases
from hndf_med.jobs.batch import Batch, run_batch
from hndf_med.jobs.options import Split
from hndf_med.jobs.preprocess import COLUMNS, save_case
from hndf_med.jobs.results import BatchResult, CaseResult
from hndf_med.shapes.samples import SdfSamples

KEY = "label"


def recipe(
    transform: Compose,
    *,
    manifest: str | Path,
    out: str | Path,
    data: str | Path | None = None,
    split: Split = "training",
    keep_warned: bool = True,
    seed: int = 0,
    overwrite: bool = False,
) -> BatchResult:
    """Write the folder that `preprocess` would, with `transform` doing the work.

    Args:
        transform: Takes {"label": case}, and leaves a Shape there with label_near, label_grid and label_to_patient.
        manifest: The list of cases.
        out: The output folder.
        data: The folder that the manifest's paths start from, if not its own.
        split: Which of the manifest's lists to take.
        keep_warned: If false, a case with a warning is listed in the summary but gets no file.
        seed: Seeds the transform afresh for each case.
        overwrite: Replace files that preprocessing did not write.
    """

    def work(case: Case, staged: Path) -> CaseResult:
        own = deepcopy(transform)  # cases run in threads, and must not share a random state
        own.set_random_state(seed)
        try:
            result: Any = own({KEY: case})
        except RuntimeError as error:  # Compose hides the reason behind an error of its own
            raise _cause(error, case) from None
        near, grid, to_patient = (result[f"{KEY}_{part}"].numpy() for part in ("near", "grid", "to_patient"))
        shape = replace(result[KEY], name=case.name)
        return save_case(staged, case, shape, SdfSamples(near, grid[0], to_patient), keep_warned=keep_warned)

    settings = {"transforms": _described(transform.transforms), "keep_warned": keep_warned, "seed": seed}
    batch = Batch("preprocess", Path(out), work, settings, columns=COLUMNS, overwrite=overwrite)
    return run_batch(batch, find_cases(manifest, split=split, root=Path(data) if data else None))


def _cause(error: BaseException, case: Case) -> BaseException:
    while isinstance(error, RuntimeError) and error.__cause__:
        error = error.__cause__
    unnamed = isinstance(error, InputError) and not str(error).startswith(str(case.path))
    return InputError(f"{case.path}: {error}") if unnamed else error


def _described(value: Any) -> Any:
    """Transforms' names and options as JSON values, so that a changed recipe redoes its cases."""
    if isinstance(value, Transform):
        options = {name: _described(option) for name, option in vars(value).items() if name != "R"}
        return {type(value).__name__: options}
    if isinstance(value, list | tuple):
        return [_described(item) for item in value]
    return str(value)
