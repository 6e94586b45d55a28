"""A batch's summary.csv, which is made afresh from the records of all the folder's cases."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from hndf_med.io.copies import find_copies
from hndf_med.io.records import Record
from hndf_med.jobs.results import CaseResult


def summary_rows(records: Mapping[str, Record], columns: Sequence[str]) -> list[dict[str, object]]:
    """The case, its status and message unless `columns` places those, the `columns`, and the source if there is one."""
    copies = find_copies(records)
    lines = [(record, line) for record in records.values() for line in summary_lines(result_of(record), copies)]
    organ = ["organ"] if any(line.organ for _, line in lines) else []
    header = ["case", *organ, *(name for name in ("status", "message") if name not in columns), *columns]

    rows = []
    for record, line in lines:
        cells = {"case": line.case, "organ": line.organ, "status": line.status, "message": line.message, **line.values}
        row: dict[str, object] = {column: cells.get(column, "") for column in header}
        if record.source:
            row["source"] = str(record.source)
        rows.append(row)
    return rows


def result_of(record: Record) -> CaseResult:
    organs = tuple(CaseResult(**line | {"organs": ()}) for line in record.row.get("organs", ()))
    return replace(CaseResult(**record.row), organs=organs, fingerprint=record.fingerprint)


def summary_lines(result: CaseResult, copies: Mapping[str, str]) -> list[CaseResult]:
    """Being a copy depends on the folder's other cases, so that warning is never part of a case's own record."""
    if result.case not in copies:
        return list(result.lines)
    warning = f"a copy of {copies[result.case]}, with the same content"
    return [line if line.status == "failed" else line.warned(warning) for line in result.lines]
