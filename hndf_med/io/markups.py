"""Landmarks: 3D Slicer's markups files, and tables of label, x, y, z."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import LPS_TO_RAS, Points, apply_affine
from hndf_med.io.cases import Case
from hndf_med.io.images import MM_PER_UNIT
from hndf_med.io.tables import parse_numbers, read_table, write_table
from hndf_med.io.text import read_json, read_text, tidy, write_text

LANDMARK_SUFFIXES = (".mrk.json", ".json", ".fcsv", ".csv", ".tsv")

_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)
_FCSV_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
_FCSV_LABEL = 11
_FCSV_STATUS = 14  # a column that newer versions add
_FCSV_PLACED = "2"
_STATUSES = ("defined", "undefined", "preview", "missing")

Landmark = tuple[str, Points]


def landmark_files(place: str | Path | None, cases: Sequence[Case]) -> dict[Path, Path]:
    """Each case's landmark file, if it has one, by the case's path."""
    if not place:
        return {}
    if Path(place).is_file():
        if len(cases) > 1:
            raise InputError(f"{place}: is one file for {len(cases)} cases. Give a folder with a file for each.")
        return {cases[0].path: Path(place)}

    candidates = ((case, Path(place, case.name + suffix)) for suffix in LANDMARK_SUFFIXES[::-1] for case in cases)
    if files := {case.path: file for case, file in candidates if file.is_file()}:
        return files
    raise InputError(f"{place}: holds no landmarks for these cases, such as {cases[0].name}.mrk.json. Check the path.")


def read_landmarks(path: Path) -> dict[str, Points]:
    """The placed points in LPS millimetres, as (n, 3) for each label. A point with no label gets its number."""
    path = Path(path)
    readers: dict[str, Callable[[Path], Iterable[Landmark]]] = {".json": _from_markups, ".fcsv": _from_fcsv}
    reader = readers.get(path.suffix.lower(), _from_table)

    groups: dict[str, list[Points]] = {}
    spellings: dict[str, str] = {}  # `Ridge` and `ridge` are one landmark
    for number, (text, point) in enumerate(reader(path), 1):
        label = tidy(text) or str(number)
        groups.setdefault(spellings.setdefault(label.casefold(), label), []).append(point)

    if not groups:
        raise InputError(f"{path}: holds no placed points. Place the landmarks and save the file again.")
    return {label: np.array(points) for label, points in groups.items()}


def write_landmarks(path: Path, landmarks: Mapping[str, Points]) -> None:
    """Write LPS points as Slicer markups (`.mrk.json`, `.fcsv`) or as a table (`.csv`)."""
    path = Path(path)
    points = [(label, point) for label, band in landmarks.items() for point in np.reshape(band, (-1, 3)).tolist()]

    suffix = path.suffix.lower()
    if suffix == ".json":
        controls = [{"label": label, "position": point, "positionStatus": "defined"} for label, point in points]
        markup = {"type": "Fiducial", "coordinateSystem": "LPS", "coordinateUnits": "mm", "controlPoints": controls}
        write_text(path, json.dumps({"@schema": _SCHEMA, "markups": [markup]}, indent=1))
    elif suffix == ".fcsv":
        text = io.StringIO()
        text.write(f"# Markups fiducial file version = 5.0\n# CoordinateSystem = LPS\n# columns = {_FCSV_COLUMNS}\n")
        rows = ([number, *point, 0, 0, 0, 1, 1, 1, 0, label, "", ""] for number, (label, point) in enumerate(points, 1))
        csv.writer(text, lineterminator="\n").writerows(rows)
        write_text(path, text.getvalue())
    elif suffix == ".csv":
        write_table(path, [{"label": label, **dict(zip("lps", point, strict=True))} for label, point in points])
    else:
        raise InputError(f"{path}: landmarks are not written as '{suffix}'. Use .mrk.json, .fcsv or .csv.")


def _from_markups(path: Path) -> Iterator[Landmark]:
    document = read_json(path)
    try:
        for markup in document["markups"]:
            units = markup.get("coordinateUnits") or "mm"
            scale = MM_PER_UNIT[units if isinstance(units, str) else units[0]]  # the long form is a coded term
            written = [
                (str(point.get("label") or ""), point.get("position"))
                for point in markup.get("controlPoints") or []
                if _is_placed(path, point.get("positionStatus") or "defined")
            ]
            for label, position in _in_lps(path, written, markup.get("coordinateSystem") or "LPS"):
                yield label, scale * position
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: not a Slicer markups file. Save the point list as .mrk.json from Slicer.") from error


def _is_placed(path: Path, status: str) -> bool:
    key = status.strip().casefold()
    if key not in _STATUSES:
        raise InputError(f"{path}: the positionStatus '{status}' is unknown. Use one of {', '.join(_STATUSES)}.")
    return key == "defined"


def _from_fcsv(path: Path) -> list[Landmark]:
    text = read_text(path)
    stated = re.search(r"^#\s*CoordinateSystem\s*=\s*(\w+)", text, re.MULTILINE)
    space = stated[1] if stated else "RAS"  # old versions of Slicer wrote RAS, as 0 or not at all

    rows = [row for row in csv.reader(io.StringIO(text, newline="")) if any(row) and not row[0].startswith("#")]
    if any(len(row) <= _FCSV_LABEL for row in rows):
        raise InputError(f"{path}: a row lacks the columns {_FCSV_COLUMNS}. Save it again from Slicer.")
    rows = [row for row in rows if len(row) <= _FCSV_STATUS or row[_FCSV_STATUS] in (_FCSV_PLACED, "")]

    return _in_lps(path, [(row[_FCSV_LABEL], row[1:4]) for row in rows], {"0": "RAS", "1": "LPS"}.get(space, space))


def _from_table(path: Path) -> list[Landmark]:
    """Columns x, y, z or l, p, s are LPS; r, a, s are RAS. Slicer exports the last two."""
    rows = [{name.casefold(): cell for name, cell in row.items()} for row in read_table(path, required=["label"])]
    rows = [row for row in rows if row.get("defined") != "0"]
    axes = next((axes for axes in ("lps", "ras", "xyz") if all(row.keys() >= set(axes) for row in rows)), None)
    if axes is None:
        raise InputError(f"{path}: no coordinate columns. Name them x, y, z (LPS millimetres) or r, a, s.")

    written = [(row["label"], [row[axis] for axis in axes]) for row in rows]
    landmarks = _in_lps(path, written, "RAS" if axes == "ras" else "LPS")
    return landmarks[:-1] if _ends_in_totals(landmarks) else landmarks


def _ends_in_totals(landmarks: list[Landmark]) -> bool:
    """Whether the last row is a spreadsheet's sum of the others."""
    if len(landmarks) < 2:
        return False
    *others, (label, point) = landmarks
    return label.casefold() in ("total", "sum") and np.allclose(point, sum(other for _, other in others), atol=0.01)


def _in_lps(path: Path, written: Sequence[tuple[str, Any]], space: str) -> list[Landmark]:
    """From labels with their coordinates as they were written."""
    if space.upper() not in ("LPS", "RAS"):
        raise InputError(f"{path}: the coordinate system is '{space}'. Save the points in LPS or RAS.")
    for label, triple in written:
        if not isinstance(triple, list) or len(triple) != 3 or None in triple or "" in triple:
            raise InputError(f"{path}: the point '{label}' does not have three coordinates. Place it, or delete it.")

    try:
        points = np.reshape(parse_numbers([str(value) for _, triple in written for value in triple]), (-1, 3))
    except InputError as error:
        raise InputError(f"{path}: among the coordinates, {error}") from error

    if space.upper() == "RAS":
        points = apply_affine(LPS_TO_RAS, points)
    return [(label, point) for (label, _), point in zip(written, points, strict=True)]
