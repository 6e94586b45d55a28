"""What VTK's PLY reader does not do: notice that a file is cut short, and keep the values on its vertices."""

import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from hndf_med.geometry.spaces import Array

_TYPE_CODES = {
    **dict(zip(("char", "uchar", "short", "ushort", "int", "uint", "float", "double"), "bBhHiIfd", strict=True)),
    **dict(zip(("int8", "uint8", "int16", "uint16", "int32", "uint32", "float32", "float64"), "bBhHiIfd", strict=True)),
}
_BYTE_ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">"}
_GEOMETRY = ("x", "y", "z", "nx", "ny", "nz")


@dataclass(frozen=True)
class _Property:
    """One number of the type `code`, or a list of them after its length, which is of the type `length_code`."""

    name: str
    code: str
    length_code: str | None


@dataclass(frozen=True)
class _Element:
    name: str
    rows: int
    properties: list[_Property] = field(default_factory=list)


def ply_point_data(path: Path) -> dict[str, Array]:
    """The vertices' own properties. Raises EOFError on a file that is cut short, on which VTK would crash."""
    header, _, rest = path.read_bytes().partition(b"end_header")
    body = rest.partition(b"\n")[2]
    order, elements = _parse_header(header.decode(errors="replace"))

    if order is None:
        words = np.array(body.split(), dtype=float)
        starts = _row_starts(elements, lambda code: 1, lambda code, place: int(words[place]), len(words))
    else:
        starts = _row_starts(
            elements, struct.calcsize, lambda code, place: struct.unpack_from(order + code, body, place)[0], len(body)
        )

    vertex = next(element for element in elements if element.name == "vertex")
    row_type = np.dtype([(column.name, (order or "=") + column.code) for column in vertex.properties])
    if order is None:
        table = words[starts["vertex"] :][: vertex.rows * len(vertex.properties)].reshape(vertex.rows, -1)
        rows: Array = np.rec.fromarrays(list(table.T), dtype=row_type)
    else:
        rows = np.frombuffer(body, row_type, vertex.rows, starts["vertex"])

    values = [column for column in vertex.properties if column.name not in _GEOMETRY]
    return {unquote(column.name): np.array(rows[column.name], column.code) for column in values}


def _parse_header(text: str) -> tuple[str | None, list[_Element]]:
    """The byte order, which is None for ASCII, and the elements."""
    order = None
    elements: list[_Element] = []
    for line in text.splitlines():
        match line.split():
            case ["format", encoding, *_]:
                order = _BYTE_ORDERS.get(encoding)
            case ["element", name, rows]:
                elements.append(_Element(name, int(rows)))
            case ["property", "list", length_type, value_type, name]:
                elements[-1].properties.append(_Property(name, _TYPE_CODES[value_type], _TYPE_CODES[length_type]))
            case ["property", value_type, name]:
                elements[-1].properties.append(_Property(name, _TYPE_CODES[value_type], None))
    return order, elements


def _row_starts(
    elements: list[_Element], size_of: Callable[[str], int], number_at: Callable[[str, int], int], end: int
) -> dict[str, int]:
    """Where each element's rows begin, in a body that is counted in bytes or in words and stops at `end`."""
    starts = {}
    place = 0
    for element in elements:
        starts[element.name] = place
        if not any(column.length_code for column in element.properties):
            place += element.rows * sum(size_of(column.code) for column in element.properties)
            continue

        for _ in range(element.rows):
            for column in element.properties:
                length = number_at(column.length_code, place) if column.length_code else 1
                place += size_of(column.length_code) if column.length_code else 0
                place += max(length, 0) * size_of(column.code)

    if place > end:
        raise EOFError
    return starts
