"""How well cases were fitted: what the reports of a registration and of a training run share."""

from collections import Counter
from collections.abc import Sequence

from hndf_med.report.numbers import number
from hndf_med.report.sections import Column, Fact, Row, Section, Tone, median_facts, table_section

CASE = Column("case", "Case")
STATUS = Column("status", "Status")
VOLUME = Column("volume_ml", "Volume (mL)", 1)
SCORES = (Column("dice", "Dice", 3), Column("assd_mm", "Mean distance (mm)", 2))

_STATUSES: dict[Tone, str] = {"ok": "OK", "warning": "Warning", "failed": "Failed"}


def worst_first(rows: Sequence[Row]) -> list[Row]:
    """Failed cases, then the others that are not ok; within each, the largest mean distance first."""

    def rank(row: Row) -> tuple[bool, bool, float]:
        return row.get("status") != "failed", row.get("status") == "ok", -(number(row.get("assd_mm")) or 0)

    return sorted(rows, key=rank)


def reasons_of(row: Row) -> list[str]:
    """Why a case is not ok. A failure has one cause, and warnings are joined by "; "."""
    message = row.get("message") or ""
    reasons = [message] if row.get("status") == "failed" else message.split("; ")
    return [reason for reason in reasons if reason]


def fit_table(title: str, note: str, rows: Sequence[Row]) -> Section:
    """Cases that have no mesh to show, worst first."""
    rows = worst_first(rows)
    return table_section(title, note, [CASE, STATUS, *SCORES], rows, reasons=[reasons_of(row) for row in rows])


def fit_facts(rows: Sequence[Row]) -> list[Fact]:
    counts = Counter(row.get("status", "") for row in rows)
    usual = [Fact(label, str(counts[status]), status) for status, label in _STATUSES.items() if status in counts]
    others = [Fact(status.capitalize(), str(counts[status]), "warning") for status in counts if status not in _STATUSES]
    return [*usual, *others, *median_facts(rows, SCORES)]
