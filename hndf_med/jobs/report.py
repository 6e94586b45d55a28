"""The `report` command."""

import logging
from collections.abc import Sequence
from pathlib import Path

from hndf_med.errors import InputError
from hndf_med.ranks import on_first_rank
from hndf_med.settings import as_tuple

_logger = logging.getLogger(__name__)


def report(
    folder: str | Path, *, out: str | Path | None = None, case: Sequence[str] | str = (), overwrite: bool = False
) -> Path:
    """Write report.html, which opens with no network, and contact_sheet.png.

    Args:
        folder: What register, train, generate or analyze wrote.
        out: The folder for the two files. By default they go in FOLDER.
        case: Show only these registered or generated cases.
        overwrite: Replace files of those names that hndf-med did not write.
    """
    if not Path(folder).is_dir():
        raise InputError(f"{folder}: is not a folder. Give one that register, train, generate or analyze wrote.")
    from hndf_med.io.locks import folder_lock
    from hndf_med.jobs.runs import output_folder
    from hndf_med.report.folders import write_report

    target = Path(out or folder)
    with output_folder(target), folder_lock(target):  # several runs may end at once
        return write_report(Path(folder), out=target, cases=as_tuple(case), overwrite=overwrite)


def report_on_batch(folder: Path, *, overwrite: bool) -> None:
    """What a job's --report does. All ranks call it together."""
    _logger.info("Report: %s", on_first_rank(lambda: report(folder, overwrite=overwrite)))
