"""The report of generated sets against real organs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from hndf_med.geometry.surface import Surface
from hndf_med.report.document import REPORT_FILE, write_document
from hndf_med.report.numbers import number
from hndf_med.report.sections import Column, Fact, Row, picture_section, table_section
from hndf_med.report.sheet import SHEET_FILE, write_contact_sheet

EXAMPLES = 6

_SET = Column("set", "Set")
_SCORES = (
    Column("fid", "FID", 2),
    Column("precision", "Precision", 3),
    Column("recall", "Recall", 3),
    Column("knn_precision", "k-NN precision", 3),
    Column("knn_recall", "k-NN recall", 3),
    Column("nna", "NNA (%)", 1),
    Column("coverage", "Coverage (%)", 1),
    Column("classifier_form", "Told by form (%)", 1),
    Column("classifier_texture", "Told by texture (%)", 1),
    *(Column(key, key.capitalize(), 2) for key in ("volume", "area", "spread", "bend", "novelty")),
    *(Column(key, key.capitalize(), 0) for key in ("copies", "crossed", "meshes")),
)
_NEAREST = (
    _SET,
    Column("case", "Case"),
    Column("nearest", "Nearest training case"),
    Column("distance_mm", "Distance (mm)", 2),
    Column("copy", "Copy"),
)


def write_realism_report(
    folder: Path, scores: Sequence[Row], nearest: Sequence[Row], examples: Mapping[str, Sequence[Surface]]
) -> None:
    """`examples` holds equally many shapes of each set."""
    count = len(next(iter(examples.values())))
    shown = {f"{name} {k + 1}": shape for name, shapes in examples.items() for k, shape in enumerate(shapes)}
    write_contact_sheet(folder / SHEET_FILE, shown, columns=count)

    note = (
        "Read each row against the first, which is what a perfect generator would score on so few shapes. "
        "Volume, area, spread, bend and novelty are ratios to real organs. "
        "FID here cannot be compared with published figures."
    )
    sections = [
        table_section("Scores", note, [_SET, *_SCORES], scores),
        picture_section("Side by side", "From the front and from below, all at one scale.", folder / SHEET_FILE),
    ]
    if nearest:
        sections.append(table_section("Closest to a training case first", "", _NEAREST, nearest))

    facts = [Fact("Shapes compared from each set", str(scores[0]["compared"]))]
    write_document(folder / REPORT_FILE, "Synthetic organs against real ones", "", facts, sections)


def scores_text(scores: Sequence[Row]) -> str:
    """A line for each score that any set has, and a column for each set."""
    lines = [["", *(row["set"] for row in scores)]]
    for column in _SCORES:
        values = [number(row.get(column.key)) for row in scores]
        if any(value is not None for value in values):
            lines.append([column.label, *("-" if value is None else f"{value:.{column.digits}f}" for value in values)])

    label_width, *widths = (max(map(len, cells)) for cells in zip(*lines, strict=True))
    aligned = ([label.ljust(label_width), *map(str.rjust, cells, widths)] for label, *cells in lines)
    return "\n".join("  ".join(line) for line in aligned)
