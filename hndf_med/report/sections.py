"""What a report is made of. The scripts in page/ draw each kind of section."""

from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface
from hndf_med.report.numbers import format_number, number
from hndf_med.report.packing import PackedField, PackedMask, PackedPieces, Topology

Row = Mapping[str, Any]
Tone = Literal["", "ok", "warning", "failed"]


@dataclass(frozen=True)
class Fact:
    """A headline figure."""

    label: str
    value: str
    tone: Tone = ""


@dataclass(frozen=True)
class Finding:
    """One sentence of a conclusion.

    Attributes:
        text: The sentence.
        detail: Smaller print under it, such as a size, an interval and a p-value.
        tone: "ok" marks a positive finding and "warning" a caution.
        section: The title of the section that shows it, to which the finding then links.
    """

    text: str
    detail: str = ""
    tone: Tone = ""
    section: str = ""


@dataclass(frozen=True)
class Column:
    """A column of a table.

    Attributes:
        key: Its key in each row.
        label: Its heading.
        digits: The number of decimals shown, or None for text.
        p_value: Show what is too small for those decimals as "< 0.001", not as zero.
        mark_above: Highlight the values above this.
    """

    key: str
    label: str
    digits: int | None = None
    p_value: bool = False
    mark_above: float | None = None


@dataclass(frozen=True)
class Scale:
    """Colours from zero, or if `signed` from -`limit`, up to `limit`. With `p_value` the values are -log10 p."""

    name: str
    unit: str
    limit: float
    legend: str
    signed: bool = False
    p_value: bool = False


@dataclass(frozen=True)
class Series:
    """Named points, or without names a line. A point opens the case of its name, if the report lists that case."""

    label: str
    x: Sequence[float] | Array
    y: Sequence[float] | Array
    names: Sequence[str] | None = None


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    logarithmic: bool = False


@dataclass(frozen=True)
class PackedCase:
    """One case of `cases_section`. `Topology.field` packs what lies on its vertices; a failed case has none of that.

    Attributes:
        name: The case's name.
        message: What sets the case apart, such as why it has no mesh.
        vertices: Its mesh.
        values: What the section's scale colours.
        unseen: 1 at the vertices beyond the end of the scan.
        mask: What the slices show.
        note: Small print.
        warnings: Each is listed on its own line.
        dropped: What cleaning left out of the mask.
    """

    name: str
    message: str = ""
    vertices: PackedField | None = None
    values: PackedField | None = None
    unseen: PackedField | None = None
    mask: PackedMask | None = None
    note: str = ""
    warnings: Sequence[str] = ()
    dropped: PackedPieces | None = None


@dataclass(frozen=True)
class Section:
    kind: Literal["conclusion", "cases", "modes", "maps", "table", "charts", "picture"]
    title: str
    note: str
    content: Row


def conclusion_section(title: str, note: str, findings: Sequence[Finding]) -> Section:
    return Section("conclusion", title, note, {"findings": findings})


def table_section(
    title: str, note: str, columns: Sequence[Column], rows: Sequence[Row], *, reasons: Sequence[Sequence[str]] = ()
) -> Section:
    """`reasons` holds, for each row, the lines to list under it."""
    return Section("table", title, note, {**_table(columns, rows), "reasons": reasons})


def charts_section(title: str, note: str, charts: Sequence[Chart]) -> Section:
    return Section("charts", title, note, {"charts": charts})


def picture_section(title: str, note: str, png: Path) -> Section:
    return Section("picture", title, note, {"png": b64encode(png.read_bytes()).decode(), "alt": title})


def cases_section(
    title: str,
    note: str,
    *,
    columns: Sequence[Column],
    rows: Sequence[Row],
    cases: Iterable[PackedCase],
    topology: Topology,
    reference: tuple[str, Points],
    scale: Scale | None = None,
) -> Section:
    """A table with a case to look at for each row. `reference` names the shape whose positions colour the others."""
    reference_name, reference_vertices = reference
    content = {
        "table": _table(columns, rows),
        "cases": list(cases),
        "topology": topology.packed,
        "scale": scale,
        "reference_name": reference_name,
        "reference": topology.field(reference_vertices),
    }
    return Section("cases", title, note, content)


def maps_section(
    title: str,
    note: str,
    shapes: Mapping[str, Surface],
    *,
    maps: Sequence[tuple[Scale, Array]] = (),
    outlined: Array | None = None,
    outline_legend: str = "Significant",
    facts: Sequence[Fact] = (),
) -> Section:
    """Per-vertex maps on a choice of shapes, with a line round the vertices that are `outlined`."""
    topology = Topology(next(iter(shapes.values())))
    content = {
        "topology": topology.packed,
        "shapes": [{"name": name, "vertices": topology.field(shape.vertices)} for name, shape in shapes.items()],
        "maps": [{"scale": scale, "values": topology.field(values)} for scale, values in maps],
        "outlined": topology.field(outlined) if outlined is not None and outlined.any() else None,
        "outline_legend": outline_legend,
        "facts": facts,
    }
    return Section("maps", title, note, content)


def modes_section(
    title: str,
    note: str,
    *,
    mean: Surface,
    modes: Mapping[str, Array],
    scale: Scale,
    spread: tuple[Scale, Array],
    scores: Chart | None = None,
) -> Section:
    """A slider for each of `modes`, which holds by label the (vertices, 3) offsets in mm of one standard deviation.

    `scale` colours the movement from the mean, and `spread` is a second map to choose.
    """
    topology = Topology(mean)
    spread_scale, spread_values = spread
    content = {
        "topology": topology.packed,
        "mean": topology.field(mean.vertices),
        "modes": [{"label": label, "offsets": topology.field(offsets)} for label, offsets in modes.items()],
        "scale": scale,
        "spread": topology.field(spread_values),
        "spread_scale": spread_scale,
        "scores": scores,
    }
    return Section("modes", title, note, content)


def median_facts(rows: Sequence[Row], columns: Sequence[Column]) -> list[Fact]:
    facts = []
    for column in columns:
        if values := [value for row in rows if (value := number(row.get(column.key))) is not None]:
            label = f"{column.label}, median" if len(values) > 1 else column.label
            facts.append(Fact(label, format_number(np.median(values), column.digits or 0)))
    return facts


def _table(columns: Sequence[Column], rows: Sequence[Row]) -> Row:
    """Columns with nothing in them are left out."""
    columns = [column for column in columns if any(_cell(row, column) not in ("", None) for row in rows)]
    return {"columns": columns, "rows": [[_cell(row, column) for column in columns] for row in rows]}


def _cell(row: Row, column: Column) -> str | float | None:
    value = row.get(column.key)
    if column.digits is not None:
        return number(value)
    return "" if value is None else str(value)
