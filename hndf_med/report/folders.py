"""Write the report that suits a folder of results."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from hndf_med.analysis.organs import organ_views
from hndf_med.api.folder import RegisteredFolder
from hndf_med.errors import InputError
from hndf_med.io.protection import ProtectedFiles
from hndf_med.io.records import SUMMARY, read_run
from hndf_med.io.tables import read_table
from hndf_med.report.document import REPORT_FILE, is_our_document
from hndf_med.report.registration import write_registration_report
from hndf_med.report.sheet import SHEET_FILE, is_our_sheet
from hndf_med.report.training import write_training_report

_HISTORY = "history.csv"


def write_report(folder: Path, *, out: Path | None = None, cases: Sequence[str] = (), overwrite: bool = False) -> Path:
    """Write report.html and contact_sheet.png, and return the former's path.

    Args:
        folder: What register, train, generate or analyze wrote.
        out: The folder for the two files. By default they go in `folder`.
        cases: Show only these registered or generated cases.
        overwrite: Replace files of those names that hndf-med did not write.
    """
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder}: is not a folder. Give one that register, train, generate or analyze wrote.")

    out = Path(out or folder)
    page = out / REPORT_FILE
    sheet = out / SHEET_FILE
    _refuse_to_replace(page, sheet, overwrite=overwrite)

    run = read_run(folder)
    if run and run.command == "register":
        _write_registration(folder, page, sheet, cases)
    elif (folder / SUMMARY).is_file() and (meshes := _meshes(RegisteredFolder(folder))):
        _write_generation(folder, page, sheet, {case: meshes[case] for case in _chosen(folder, meshes, cases)})
    elif cases:
        raise InputError(f"{folder}: `case=` is only for registered and generated folders. Leave it out.")
    elif (folder / _HISTORY).is_file():
        _write_training(folder, page, sheet)
    else:
        _write_study(folder, page, sheet)
    return page


def _refuse_to_replace(page: Path, sheet: Path, *, overwrite: bool) -> None:
    """Our own earlier files are replaced. Others need `overwrite`, and an input is never replaced."""
    out = page.parent
    if out.is_file():
        raise InputError(f"{out}: is a file. Give a folder as `out=`.")

    for path, is_ours in ((page, is_our_document), (sheet, is_our_sheet)):
        if path.is_dir():
            raise InputError(f"{path}: is a folder. Use another `out=`.")
        if path.exists() and not is_ours(path):
            ProtectedFiles([], out).refuse(path)
            if not overwrite:
                raise InputError(f"{path}: was not written by hndf-med. Use another `out=`, or `overwrite=True`.")


def _write_registration(folder: Path, page: Path, sheet: Path, cases: Sequence[str]) -> None:
    registered = RegisteredFolder(folder)
    chosen = set(_chosen(folder, {row["case"] for row in registered.summary}, cases))
    write_registration_report(page, sheet, registered, [row for row in registered.summary if row["case"] in chosen])


def _meshes(folder: RegisteredFolder) -> dict[str, dict[str, Path]]:
    """By case and organ."""
    views = organ_views(folder, folder.organs)
    return {
        case: {organ: view.mesh_file(case) for organ, view in views.items() if case in view.cases}
        for case in folder.cases
    }


def _write_generation(folder: Path, page: Path, sheet: Path, meshes: Mapping[str, Mapping[str, Path]]) -> None:
    from hndf_med.report.generation import write_generation_report

    write_generation_report(page, sheet, name=folder.resolve().name, meshes=meshes)


def _write_training(folder: Path, page: Path, sheet: Path) -> None:
    """A model's folder is made to be shared, so a page in it names no patient."""
    from hndf_med.model.weights import load_anatomy
    from hndf_med.training.case_list import CASE_LIST, case_list_path

    case_lists = (case_list_path(folder), folder / CASE_LIST)  # version 0.1 kept it inside
    write_training_report(
        page,
        sheet,
        name=folder.resolve().name,
        templates={organ: part.template_mm for organ, part in load_anatomy(folder).organs.items()},
        history=read_table(folder / _HISTORY, required=("stage", "step", "loss")),
        cohort=next((read_table(path) for path in case_lists if path.is_file()), []),
        name_cases=not page.parent.resolve().is_relative_to(folder.resolve()),
    )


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
