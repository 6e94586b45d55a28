"""Tables in the workbooks of Excel and LibreOffice."""

from pathlib import Path
from typing import TYPE_CHECKING

from hndf_med.io.files import decoding

if TYPE_CHECKING:
    from python_calamine import CalamineWorkbook

_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """The cells of each visible sheet as text, by the sheet's name. A formula gives its last saved value."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    has_merges = path.suffix.lower() != ".ods"  # the library does not read that format's
    with decoding(path, "a workbook without a password"), path.open("rb") as file:
        workbook = CalamineWorkbook.from_filelike(file)
        return {
            sheet.name: _cells(workbook, sheet.name, has_merges=has_merges)
            for sheet in workbook.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        }


def _cells(workbook: "CalamineWorkbook", name: str, *, has_merges: bool) -> list[list[str]]:
    """A cell that is merged over several rows, such as a group's name beside its patients, holds for each of them."""
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=has_merges)
    rows = [[_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if has_merges else ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _text(cell: object) -> str:
    """A workbook holds every number as a float, and shows 15 digits of it."""
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)
