"""Find the subjects in a table as it comes: its sheet, the column that names the cases, and each case's row."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from hndf_med.analysis.subjects import Subjects
from hndf_med.analysis.table_cells import blank_missing, loose_name, some
from hndf_med.errors import InputError
from hndf_med.io.tables import read_table, table_from_rows
from hndf_med.io.workbooks import is_workbook, read_sheets
from hndf_med.registration.exclusions import LeftOut

Rows = list[dict[str, str]]

_CASE = "case"
_MOST_NAMED = 5  # rows of other patients. More are a larger table's, and are only counted.
_PATIENT_COLUMN = re.compile(r"(patient|subject|participant)|(.*[\W_])?(patient|subject|participant)[\W_]?id", re.I)
_FEWEST_PATIENTS = 5  # a column "patient" with fewer different values holds groups, such as yes and no


@dataclass(frozen=True)
class TableLayout:
    """Where things are in a subjects table. What is None is found from the table itself."""

    sheet: str | None = None
    case_column: str | None = None
    patient_column: str | None = None


def read_subjects(
    path: Path,
    columns: Sequence[str],
    cases: Collection[str],
    layout: TableLayout = TableLayout(),
    optional: Sequence[str] = (),
) -> Subjects:
    """The `columns` of those `cases` that have a row. A near match of names is pointed out, and never assumed.

    The `optional` columns are read too if the table has them.
    """
    required = list(dict.fromkeys(filter(None, [layout.case_column, layout.patient_column, *columns])))
    table = _sheet(path, required, cases, layout.sheet) if is_workbook(path) else read_table(path, required=required)
    if not table:
        raise InputError(f"{path}: has no rows under its header. Add one for each case.")
    present = [column for column in optional if column.casefold() in map(str.casefold, table[0])]
    if present:
        return read_subjects(path, [*columns, *present], cases, layout)

    case_column = layout.case_column or _find_case_column(path, table, cases)
    names = _names(path, table, case_column, cases)
    if not set(names) & set(cases):
        raise InputError(
            f"{path}: none of its cases ({some(names)}) is among the registered ones ({some(cases)}). "
            "Spell the names as summary.csv does, leading zeros included, or name their column with `case_column=`."
        )

    own_rows = {name: row for name, row in zip(names, table, strict=True) if name in cases}
    patient_column = layout.patient_column or _find_patient_column(list(own_rows.values()), columns)
    used = list(dict.fromkeys(filter(None, [*columns, patient_column])))
    cells = {column: blank_missing([row[column] for row in table]) for column in used}

    rows: dict[str, dict[str, str]] = {}
    for index, name in enumerate(names):
        row = {column: cells[column][index] for column in used}
        if name in cases and rows.setdefault(name, row) != row:
            raise InputError(f"{path}: {name} has two rows that disagree. Keep one row for each case.")
    return Subjects(path, rows, patient_column, _unmatched(path, names, cases))


def _sheet(path: Path, required: Sequence[str], cases: Collection[str], wanted: str | None) -> Rows:
    """The sheet that is `wanted`, or else the only one that has the required columns and names a case."""
    sheets = {name: cells for name, cells in read_sheets(path).items() if cells}
    chosen = [name for name in sheets if wanted is None or name.casefold() == wanted.casefold()]
    if not chosen:
        missing = f"no sheet '{wanted}' among {some(sheets, 8)}" if sheets else "no sheet with anything in it"
        raise InputError(f"{path}: has {missing}. Check the file, and `sheet=`.")

    tables = {}
    errors = {}
    for name in chosen:
        try:
            tables[name] = table_from_rows(path, sheets[name], required=required)
        except InputError as error:
            errors[name] = error
    if not tables:
        raise errors[max(errors, key=lambda name: len(sheets[name]))]

    matching = [name for name, table in tables.items() if any(_matches(path, table, cases).values())]
    if len(matching) > 1:
        raise InputError(f"{path}: the sheets {some(matching, 8)} all list the cases. Choose one with `sheet=`.")
    return tables[next(iter(matching or tables))]


def _matches(path: Path, table: Rows, cases: Collection[str]) -> Counter[str]:
    """How many of the cases each column names."""
    columns = table[0] if table else ()
    return Counter({column: len(set(_names(path, table, column, cases)) & set(cases)) for column in columns})


def _find_case_column(path: Path, table: Rows, cases: Collection[str]) -> str:
    """The column named case, or else the only one that names the cases. An age may equal a few names by chance."""
    matches = _matches(path, table, cases)
    most = max(matches.values())
    for column, count in matches.items():
        if column.casefold() == _CASE and (count or not most):
            return column
    if not most:
        raise InputError(
            f"{path}: none of its columns ({some(matches, 8)}) holds the cases' names ({some(cases)}). "
            "Add one, spelled as in summary.csv, leading zeros included."
        )

    likely = [column for column, count in matches.items() if count > most / 2]
    if len({tuple(_names(path, table, column, cases)) for column in likely}) > 1:
        raise InputError(f"{path}: {' and '.join(likely)} could each name the cases. Choose one with `case_column=`.")
    return likely[0]


def _names(path: Path, table: Rows, column: str, cases: Collection[str]) -> list[str]:
    """Each row's name. A workbook keeps a typed 007 as the number 7, so there 7 names the only case of that number."""
    numbers = Counter(case.lstrip("0") or "0" for case in cases if case.isdecimal() and is_workbook(path))
    known = {number: case for case in cases if numbers[number := case.lstrip("0") or "0"] == 1}
    known |= {case: case for case in cases}
    return [known.get(row[column]) or " ".join(row[column].split()) for row in table]


def _find_patient_column(rows: Rows, tested: Sequence[str]) -> str | None:
    """The one column that by its name identifies patients, if some of them have several cases."""
    found = []
    for column in filter(_PATIENT_COLUMN.fullmatch, rows[0]):
        patients = list(filter(None, blank_missing([row[column] for row in rows])))
        is_tested = column.casefold() in map(str.casefold, tested)
        if _FEWEST_PATIENTS <= len(set(patients)) < len(patients) and not is_tested:
            found.append(column)
    return found[0] if len(found) == 1 else None


def _unmatched(path: Path, names: Sequence[str], cases: Collection[str]) -> tuple[LeftOut, ...]:
    """The names that are on one side only."""
    listed = dict.fromkeys(names)
    without_row = [case for case in cases if case not in listed]
    without_case = [name for name in listed if name and name not in cases]

    def with_hints(lone: Sequence[str], reason: str, others: Sequence[str]) -> list[LeftOut]:
        hints = {loose_name(other): f". Is it {other}?" for other in others}
        return [LeftOut(name, reason + hints.get(loose_name(name), "")) for name in lone]

    left_out = with_hints(without_row, f"has no row in {path.name}", without_case)
    if len(without_case) > _MOST_NAMED:
        reason = f"are in {path.name}, but their patients are not in the study ({some(without_case)})"
        left_out.append(LeftOut(f"{len(without_case):,} rows", reason))
    else:
        left_out += with_hints(without_case, f"is in {path.name}, but is not a registered case", without_row)
    if nameless := names.count(""):
        left_out.append(LeftOut("(no name)", f"{nameless} row(s) of {path.name} have an empty case column"))
    return tuple(left_out)
