"""The `report` command."""

from collections.abc import Sequence
from pathlib import Path

from hndf_med.errors import InputError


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

    cases = [case] if isinstance(case, str) else case
    target = Path(out or folder)
    with output_folder(target), folder_lock(target):
        return write_report(Path(folder), out=None if out is None else target, cases=cases, overwrite=overwrite)
