"""A batch's summary.csv, which is made afresh from the records of all the folder's cases."""

from collections.abc import Mapping, Sequence

from hndf_med.io.copies import find_copies
from hndf_med.io.records import Record
from hndf_med.jobs.results import CaseResult


def summary_rows(records: Mapping[str, Record], columns: Sequence[str]) -> list[dict[str, object]]:
    """The case, its status and message unless `columns` places those, the `columns`, and the source if there is one."""
    header = ["case", *(name for name in ("status", "message") if name not in columns), *columns]
    copies = find_copies(records)

    rows = []
    for record in records.values():
        result = with_copy_warning(result_of(record), copies)
        cells = {"case": result.case, "status": result.status, "message": result.message, **result.values}
        row: dict[str, object] = {column: cells.get(column, "") for column in header}
        if record.source:
            row["source"] = str(record.source)
        rows.append(row)
    return rows


def result_of(record: Record) -> CaseResult:
    return CaseResult(**record.row, fingerprint=record.fingerprint)


def with_copy_warning(result: CaseResult, copies: Mapping[str, str]) -> CaseResult:
    """Being a copy depends on the folder's other cases, so that warning is never part of a case's own record."""
    if result.case not in copies:
        return result
    return result.warned(f"a copy of {copies[result.case]}, with the same content")
