"""CSV files as spreadsheets save them."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import dropwhile, zip_longest
from pathlib import Path
from statistics import median_high

from hndf_med.errors import InputError
from hndf_med.io.text import read_text, tidy, write_text

_TO_ASCII = {0x2212: "-"} | {0xFF00 + code - 0x20: chr(code) for code in range(0x21, 0x7F)}  # minus, and full width
_DELIMITERS = ",;\t|"
_PLAIN = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_FORMULA = re.compile(rf"(?!{_PLAIN}\Z)'*\s*[=+\-@\t\r]")  # a spreadsheet would run this
_GROUPED = r"[+-]?[1-9]\d{{0,2}}({group}\d{{3}})+({point}\d*)?"


@dataclass(frozen=True)
class _Line:
    number: int
    cells: list[str]


def read_table(path: Path, *, required: Sequence[str] = ()) -> list[dict[str, str]]:
    """The rows under the header, as text. Titles above the header, comments and empty rows are skipped.

    Args:
        path: A table separated by commas, semicolons, tabs or bars.
        required: Columns that must be there. They match in any case, and are keyed as they are spelled here.
    """
    text = read_text(path)
    readings = [_from_header(_split(path, text, delimiter), required) for delimiter in _DELIMITERS]
    rows = max(readings, key=lambda reading: _merit(reading, required))

    if rows and text.count('"') % 2 and any("\n" in cell or "\r" in cell for cell in rows[-1].cells):
        raise InputError(f"{path}: a quotation mark is never closed, which joins the last lines. Check the quotes.")
    return _keyed(path, rows, required)


def table_from_rows(path: Path, rows: Iterable[Sequence[str]], *, required: Sequence[str] = ()) -> list[dict[str, str]]:
    """What `read_table` gives, for cells that are split already, such as those of a workbook's sheet."""
    return _keyed(path, _from_header(_filled_lines(enumerate(rows, 1)), required), required)


def write_table(path: Path, rows: Iterable[Mapping[str, object]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe, which `read_table` takes off."""
    rows = list(rows)
    columns = list(dict.fromkeys(column for row in rows for column in row))
    text = io.StringIO()
    lines: list[Sequence[object]] = [columns, *([row.get(column) for column in columns] for row in rows)]
    csv.writer(text).writerows([_escaped(cell) for cell in line] for line in lines)
    write_text(path, text.getvalue())


def parse_numbers(texts: Sequence[str]) -> list[float]:
    """Finite numbers in one style, with decimal points or commas. `1,234` is read if the others show what it means."""
    cleaned = [_plainly_typed(text) for text in texts]
    by_point = [_number(text, point=".", group=",") for text in cleaned]
    by_comma = [_number(text, point=",", group=".") for text in cleaned]
    for text, first, second in zip(texts, by_point, by_comma, strict=True):
        if math.isnan(first) and math.isnan(second):
            raise InputError(
                f"{repr(text) if text else 'an empty cell'} is not a number. Write it in digits alone, as in 1234.5."
            )

    point_fits = not any(map(math.isnan, by_point))
    comma_fits = not any(map(math.isnan, by_comma))
    with_comma = next((text for text in cleaned if "," in text), None)
    if with_comma and point_fits == comma_fits:
        raise InputError(f"the comma in '{with_comma}' could mark decimals or thousands. Write numbers as in 1234.5.")
    return by_point if point_fits else by_comma


def _plainly_typed(text: str) -> str:
    """With ASCII digits and signs, and without the spaces or apostrophes that group thousands."""
    return re.sub(r"(?<=\d)[\s'\u2019](?=\d{3}\b)", "", text.strip().translate(_TO_ASCII))


def _number(text: str, *, point: str, group: str) -> float:
    if re.fullmatch(_GROUPED.format(group=re.escape(group), point=re.escape(point)), text):
        text = text.replace(group, "")
    plain = group not in text and re.fullmatch(_PLAIN, text.replace(point, "."))
    return float(plain[0]) if plain and math.isfinite(float(plain[0])) else math.nan


def _split(path: Path, text: str, delimiter: str) -> list[_Line]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        return _filled_lines((reader.line_num, cells) for cells in reader)
    except csv.Error as error:
        raise InputError(f"{path}: line {reader.line_num} is not CSV ({error}). Check its quotes.") from error


def _filled_lines(numbered: Iterable[tuple[int, Sequence[str]]]) -> list[_Line]:
    """The lines that hold something other than a comment, without their trailing empty cells."""
    lines = []
    for number, raw in numbered:
        cells = [tidy(cell) for cell in raw]
        while cells and not cells[-1]:
            cells.pop()

        is_comment = cells and (cells[0].startswith("sep=") or (len(raw) == 1 and cells[0].startswith("# ")))
        if cells and not is_comment:
            lines.append(_Line(number, cells))
    return lines


def _from_header(lines: list[_Line], required: Sequence[str]) -> list[_Line]:
    """The header is the first line with all the required names, or else the first that is as wide as most lines."""
    for place, line in enumerate(lines):
        if required and _names_found(line, required) == len(required):
            return lines[place:]

    usual_width = median_high(len(line.cells) for line in lines) if lines else 0
    return list(dropwhile(lambda line: len(line.cells) < usual_width, lines))


def _names_found(line: _Line, names: Sequence[str]) -> int:
    cells = {cell.casefold() for cell in line.cells}
    return sum(name.casefold() in cells for name in names)


def _merit(lines: list[_Line], required: Sequence[str]) -> tuple[int, ...]:
    """The right separator finds the required columns, splits the header, and has the most lines under it.

    `csv.Sniffer` cannot stand in for this: lines above the header and lines of spaces mislead it.
    """
    if not lines:
        return ()
    width = len(lines[0].cells)
    return _names_found(lines[0], required), width > 1, len(lines), width


def _keyed(path: Path, lines: list[_Line], required: Sequence[str]) -> list[dict[str, str]]:
    """The lines after the first, with their cells under the first one's names."""
    if not lines:
        raise InputError(f"{path}: the table is empty. Give a header row, and the values under it.")
    header = _column_names(path, lines[0], required)

    table = []
    for line in lines[1:]:
        if len(line.cells) > len(header):
            raise InputError(
                f"{path}: line {line.number} has {len(line.cells)} values under {len(header)} column names. "
                "Name every column, and put quotes round values that hold the separator."
            )
        if line.cells != lines[0].cells:  # tables that were pasted together repeat the header
            table.append(
                {name: _unescaped(cell) for name, cell in zip_longest(header, line.cells, fillvalue="") if name}
            )
    return table


def _column_names(path: Path, line: _Line, required: Sequence[str]) -> list[str]:
    spellings = {name.casefold(): name for name in required}
    header = [name if name in required else spellings.get(name.casefold(), name) for name in line.cells]

    if missing := [name for name in required if name not in header]:
        raise InputError(f"{path}: no column '{missing[0]}' among {', '.join(filter(None, header))}. Add or rename it.")
    if twice := [name for name, count in Counter(header).items() if name and count > 1]:
        raise InputError(f"{path}: two columns are named '{twice[0]}'. Rename one.")
    return header


def _escaped(cell: object) -> object:
    if isinstance(cell, float) and math.isnan(cell):
        return ""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell
