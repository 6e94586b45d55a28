"""The report of a generated folder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hndf_med.evaluation.realism import sharp_bend_degrees
from hndf_med.geometry.spaces import Points
from hndf_med.geometry.surface import Surface, in_correspondence
from hndf_med.io.meshes import read_mesh
from hndf_med.report.cases import ShownCase, pack_cases
from hndf_med.report.document import write_document
from hndf_med.report.fits import CASE, ORGAN, VOLUME, organ_sections
from hndf_med.report.sections import (
    Chart,
    Column,
    Fact,
    Row,
    Section,
    Series,
    cases_section,
    charts_section,
    median_facts,
    picture_section,
    table_section,
)
from hndf_med.report.sheet import SHEET_CASES, write_patients_sheet
from hndf_med.threads import parallel_map

_AREA = Column("area_cm2", "Area (cm²)", 1)
_BEND = Column("bend", "Sharpest bends (°)", 1)


@dataclass(frozen=True)
class _Listed:
    """A shape's row, and its vertices if it has the triangles of its organ's first shape."""

    row: Row
    vertices: Points | None


def write_generation_report(path: Path, sheet: Path, *, name: str, meshes: Mapping[str, Mapping[str, Path]]) -> None:
    """`meshes` go by case and organ."""
    files = [(case, organ, file) for case, own in meshes.items() for organ, file in own.items()]
    organs = list(dict.fromkeys(organ for _, organ, _ in files))
    shown = {
        case: {organ: read_mesh(file) for organ, file in meshes[case].items()} for case in list(meshes)[:SHEET_CASES]
    }
    noun = "patients" if len(organs) > 1 else "organs"
    write_patients_sheet(sheet, shown, organs, caption=f"The first {len(shown)} of {len(meshes)} synthetic {noun}.")

    firsts = {organ: read_mesh(next(own[organ] for own in meshes.values() if organ in own)) for organ in organs}
    listed = parallel_map(lambda each: _listed(*each, firsts), files)
    shapes = sorted(listed, key=lambda shape: -shape.row[_BEND.key])
    rows = [shape.row for shape in shapes]

    sections = [
        _listing(shapes, firsts),
        *organ_sections(rows, organs, [VOLUME, _AREA, _BEND]),
        picture_section("Side by side", "From the front and from below, all at one scale.", sheet),
        charts_section("Sizes", "", [_sizes(rows, organ) for organ in organs]),
    ]
    sizes = [Fact("Organs in each", str(len(organs)))] if len(organs) > 1 else median_facts(rows, [VOLUME, _AREA])
    write_document(path, f"Synthetic {noun}", name, [Fact("Shapes", str(len(meshes))), *sizes], sections)


def _listed(case: str, organ: str, file: Path, firsts: Mapping[str, Surface]) -> _Listed:
    surface = read_mesh(file)
    row = {
        CASE.key: case,
        ORGAN.key: organ,
        VOLUME.key: surface.volume / 1000,
        _AREA.key: surface.area / 100,
        _BEND.key: sharp_bend_degrees(surface),
    }
    return _Listed(row, surface.vertices.astype(np.float32) if in_correspondence(surface, firsts[organ]) else None)


def _listing(shapes: Sequence[_Listed], firsts: Mapping[str, Surface]) -> Section:
    title = "Shapes, most creased first"
    note = "Sharpest bends: the angle between neighbouring triangles that 1 % of the edges exceed."
    columns = [CASE, ORGAN, VOLUME, _AREA, _BEND]
    rows = [shape.row for shape in shapes]

    if any(shape.vertices is None for shape in shapes):
        note += " There is no 3D view, because the files do not share one triangle list. STL does not keep it."
        return table_section(title, note, columns, rows)

    def mean(organ: str) -> Surface:
        vertices = np.array([shape.vertices for shape in shapes if shape.row[ORGAN.key] == organ])
        return firsts[organ].with_vertices(vertices.mean(axis=0, dtype=float))

    cases = [ShownCase(shape.row[CASE.key], shape.row[ORGAN.key], shape.vertices) for shape in shapes]
    remedy = "For it, run hndf-med report with --case and its name."
    packed = pack_cases(cases, {organ: mean(organ) for organ in firsts}, remedy=remedy)
    return cases_section(title, note, columns=columns, rows=rows, cases=packed, reference_name="Mean shape")


def _sizes(rows: Sequence[Row], organ: str) -> Chart:
    own = [row for row in rows if row[ORGAN.key] == organ]
    volumes, areas, names = ([row[column.key] for row in own] for column in (VOLUME, _AREA, CASE))
    return Chart(organ or "Area against volume", VOLUME.label, _AREA.label, [Series("", volumes, areas, names)])
