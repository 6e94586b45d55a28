"""What the recipes in `preprocessing/` run: a user's own Compose over a manifest's cases."""

from pathlib import Path

from monai.data import Dataset
from monai.transforms import Compose

from hndf_med.io.cases import Case
from hndf_med.io.discovery import find_cases
from hndf_med.jobs.batch import Batch, run_batch
from hndf_med.jobs.datasets import KEY, DatasetCases
from hndf_med.jobs.options import Split
from hndf_med.jobs.preprocess import COLUMNS, save_case
from hndf_med.jobs.results import BatchResult, CaseResult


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
        transform: Takes {"label": case}, and leaves a Shape there with label_near and label_grid.
        manifest: The list of cases.
        out: The output folder.
        data: The folder that the manifest's paths start from, if not its own.
        split: Which of the manifest's lists to take.
        keep_warned: If false, a case with a warning is listed in the summary but gets no file.
        seed: Seeds the transform afresh for each case.
        overwrite: Replace files that preprocessing did not write.
    """
    cases = find_cases(manifest, split=split, root=Path(data) if data else None)
    dataset = DatasetCases(Dataset([{KEY: case} for case in cases], transform), seed)

    def work(case: Case, staged: Path) -> CaseResult:
        return save_case(staged, case, *dataset.load_with_samples(case), keep_warned=keep_warned)

    settings = {"preprocessing": dataset.description, "keep_warned": keep_warned}
    batch = Batch("preprocess", Path(out), work, settings, columns=COLUMNS, inputs=[manifest], overwrite=overwrite)
    return run_batch(batch, cases)
