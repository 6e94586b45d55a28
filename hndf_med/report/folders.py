"""Write the report that suits a folder of results."""

from collections.abc import Collection, Sequence
from pathlib import Path

from hndf_med.errors import InputError
from hndf_med.io.meshes import MESH_SUFFIXES
from hndf_med.io.records import RUN_RECORD, SUMMARY, read_record
from hndf_med.io.tables import read_table
from hndf_med.registration.folder import RegisteredFolder
from hndf_med.report.document import REPORT_FILE
from hndf_med.report.registration import write_registration_report
from hndf_med.report.sheet import SHEET_FILE
from hndf_med.report.training import write_training_report

_HISTORY, _COHORT = "history.csv", "cohort.csv"


def write_report(folder: Path, *, out: Path | None = None, cases: Sequence[str] = (), overwrite: bool = False) -> Path:
    """Write report.html and contact_sheet.png in `out`, or in the folder itself, and return the former's path."""
    folder = Path(folder)
    page, sheet = (out or folder) / REPORT_FILE, (out or folder) / SHEET_FILE
    if not folder.is_dir():
        raise InputError(f"{folder}: is not a folder. Give one that register, train, generate or analyze wrote.")
    if page.parent.is_file():
        raise InputError(f"{page.parent}: is a file. Give a folder as --out.")
    for path in (page, sheet):
        if path.exists() and not overwrite and not _is_ours(path):
            raise InputError(f"{path}: was not written by hndf-med. Use another --out, or --overwrite.")

    run, name = read_record(folder / RUN_RECORD), folder.resolve().name
    meshes = {path.stem: path for path in sorted(folder.glob("meshes/[!.]*")) if path.suffix in MESH_SUFFIXES}
    if run and run.origin["command"] == "register":
        registered = RegisteredFolder(folder)
        rows = {row["case"]: row for row in registered.summary}
        write_registration_report(page, sheet, registered, [rows[case] for case in _chosen(folder, rows, cases)])
    elif meshes and (folder / SUMMARY).is_file():
        from hndf_med.report.generation import write_generation_report

        write_generation_report(page, sheet, name=name, meshes=[meshes[c] for c in _chosen(folder, meshes, cases)])
    elif cases:
        raise InputError(f"{folder}: --case is only for registered and generated folders. Leave it out.")
    elif (folder / _HISTORY).is_file():
        from hndf_med.model.weights import load_organ_model

        model, history = load_organ_model(folder), read_table(folder / _HISTORY, required=("stage", "step", "loss"))
        cohort = read_table(folder / _COHORT) if (folder / _COHORT).is_file() else []
        write_training_report(
            page, sheet, name=name, organ=model.organ, template=model.template_mm, history=history, cohort=cohort
        )
    else:
        _write_study(folder, page, sheet)
    return page


def _write_study(folder: Path, page: Path, sheet: Path) -> None:
    from hndf_med.analysis.store import STUDY_FILE, read_study
    from hndf_med.report.study import write_modes_sheet, write_study_report

    if not (folder / STUDY_FILE).is_file():
        raise InputError(f"{folder}: holds no results. Give a folder that register, train, generate or analyze wrote.")
    study = read_study(folder)
    write_study_report(page, study)
    write_modes_sheet(sheet, study)


def _chosen(folder: Path, known: Collection[str], cases: Sequence[str]) -> list[str]:
    if unknown := [case for case in cases if case not in known]:
        raise InputError(f"{folder}: has no case {unknown[0]!r}. Choose among those in {SUMMARY}.")
    return list(dict.fromkeys(cases or known))


def _is_ours(path: Path) -> bool:
    """The page and the sheet both name their maker near their start."""
    with path.open("rb") as file:
        start = file.read(200)
    return b'name="generator" content="hndf-med"' in start or b"Software\0hndf-med" in start
