"""How well cases were fitted: what the reports of a registration and of a training run share."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from hndf_med.report.numbers import number
from hndf_med.report.sections import Column, Fact, Row, Section, Tone, median_facts, table_section

CASE = Column("case", "Case")
ORGAN = Column("organ", "Organ")
SIDE = Column("side", "Side")
STATUS = Column("status", "Status")
VOLUME = Column("volume_ml", "Volume (mL)", 1)
PLAUSIBILITY = Column("plausibility", "Plausibility", 3, p_value=True)
SCORES = (Column("dice", "Dice", 3), Column("assd_mm", "Mean distance (mm)", 2))

_STATUSES: dict[Tone, str] = {"ok": "OK", "warning": "Warning", "failed": "Failed"}


def worst_first(rows: Sequence[Row]) -> list[Row]:
    """Failed cases, then the others that are not ok; within each, by plausibility and then by mean distance."""

    def rank(row: Row) -> tuple[bool, bool, float, float]:
        status = row.get("status")
        plausibility = number(row.get(PLAUSIBILITY.key))
        assd_mm = number(row.get("assd_mm")) or 0
        return status != "failed", status == "ok", 1 if plausibility is None else plausibility, -assd_mm

    return sorted(rows, key=rank)


def reasons_of(row: Row) -> list[str]:
    """Why a case is not ok. A failure has one cause, and warnings are joined by "; "."""
    message = row.get("message") or ""
    reasons = [message] if row.get("status") == "failed" else message.split("; ")
    return [reason for reason in reasons if reason]


def fit_table(title: str, note: str, rows: Sequence[Row]) -> Section:
    """Cases that have no mesh to show, worst first."""
    rows = worst_first(rows)
    return table_section(title, note, [CASE, ORGAN, SIDE, STATUS, *SCORES], rows, reasons=list(map(reasons_of, rows)))


def organ_sections(
    rows: Sequence[Row], organs: Iterable[str], columns: Sequence[Column] = (*SCORES, VOLUME)
) -> list[Section]:
    """If the rows name organs, a table of each one's counts and of its medians in `columns`."""
    table = []
    for organ in organs:
        if own := [row for row in rows if organ and row.get(ORGAN.key) == organ]:
            values = {c.key: [x for row in own if (x := number(row.get(c.key))) is not None] for c in columns}
            medians = {key: np.median(numbers) for key, numbers in values.items() if numbers}
            table.append({ORGAN.key: organ, **Counter(row.get("status", "") for row in own), **medians})

    counts = [Column(status, label, 0) for status, label in _STATUSES.items()]
    note = "Each measure is a median over the cases."
    return [table_section("By organ", note, [ORGAN, *counts, *columns], table)] if table else []


def fit_facts(rows: Sequence[Row]) -> list[Fact]:
    counts = Counter(row.get("status", "") for row in rows)
    usual = [Fact(label, str(counts[status]), status) for status, label in _STATUSES.items() if status in counts]
    others = [Fact(status.capitalize(), str(counts[status]), "warning") for status in counts if status not in _STATUSES]
    names = {row.get(CASE.key) for row in rows}
    cases = [Fact("Cases", str(len(names)))] if len(names) < len(rows) else []  # the other counts are then of organs
    return [*cases, *usual, *others, *median_facts(rows, SCORES)]
