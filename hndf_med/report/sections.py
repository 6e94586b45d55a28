"""What a report is made of. The scripts in page/ draw each kind of section."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from hndf_med.analysis.organs import Organs
from hndf_med.geometry.spaces import Array
from hndf_med.geometry.surface import Surface
from hndf_med.report.cases import PackedCases
from hndf_med.report.numbers import format_number, number
from hndf_med.report.organs import Rgb, organ_colours
from hndf_med.report.packing import Topology

Row = Mapping[str, Any]
Tone = Literal["", "ok", "warning", "failed"]


@dataclass(frozen=True)
class Fact:
    """A headline figure."""

    label: str
    value: str
    tone: Tone = ""


@dataclass(frozen=True)
class Statement:
    """One sentence of a conclusion.

    Attributes:
        text: The sentence.
        detail: Smaller print under it, such as a size, an interval and a p-value.
        tone: "ok" marks a positive finding and "warning" a caution.
        section: The title of the section that shows it, to which the sentence then links.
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
class Categories:
    """A colour for each whole number from zero, in the order of `colours`, which holds them by name."""

    name: str
    legend: str
    colours: Sequence[tuple[str, Rgb]]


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
class Section:
    kind: Literal["conclusion", "cases", "modes", "maps", "table", "charts", "picture"]
    title: str
    note: str
    content: Row


def conclusion_section(title: str, note: str, statements: Sequence[Statement]) -> Section:
    return Section("conclusion", title, note, {"statements": statements})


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
    cases: PackedCases,
    reference_name: str,
    scale: Scale | None = None,
) -> Section:
    """A table with a case to look at for each row. The positions of the cases' references can colour them."""
    content = {"table": _table(columns, rows), **vars(cases), "reference_name": reference_name, "scale": scale}
    return Section("cases", title, note, content)


def maps_section(
    title: str,
    note: str,
    shapes: Mapping[str, Surface],
    *,
    maps: Sequence[tuple[Scale | Categories, Array]] = (),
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
    maps: Sequence[tuple[Scale | Categories, Array]],
    scores: Chart | None = None,
) -> Section:
    """A slider for each of `modes`, which holds by label the (vertices, 3) offsets in mm of one standard deviation.

    `scale` colours the movement from the mean, and `maps` are other colourings to choose.
    """
    topology = Topology(mean)
    content = {
        "topology": topology.packed,
        "mean": topology.field(mean.vertices),
        "modes": [{"label": label, "offsets": topology.field(offsets)} for label, offsets in modes.items()],
        "scale": scale,
        "maps": [{"scale": own, "values": topology.field(values)} for own, values in maps],
        "scores": scores,
    }
    return Section("modes", title, note, content)


def organ_maps(organs: Organs, mesh: Surface) -> list[tuple[Scale | Categories, Array]]:
    """The map that gives each organ its colour, if there are several."""
    if not organs.are_several:
        return []
    colours = organ_colours(organs.names)
    return [(Categories("Organs", "", [(name, colours[name]) for name in organs.names]), organs.numbers(mesh) - 1)]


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
