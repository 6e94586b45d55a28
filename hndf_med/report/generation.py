"""The report of a generated folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hndf_med.evaluation.realism import sharp_bend_degrees
from hndf_med.geometry.spaces import Points
from hndf_med.geometry.surface import Surface
from hndf_med.io.meshes import read_mesh
from hndf_med.report.document import write_document
from hndf_med.report.fits import CASE, VOLUME
from hndf_med.report.packing import Topology
from hndf_med.report.sections import (
    Chart,
    Column,
    Fact,
    PackedCase,
    Row,
    Section,
    Series,
    cases_section,
    charts_section,
    median_facts,
    picture_section,
    table_section,
)
from hndf_med.report.sheet import SHEET_CASES, write_contact_sheet
from hndf_med.threads import parallel_map

_AREA = Column("area_cm2", "Area (cm²)", 1)
_BEND = Column("bend", "Sharpest bends (°)", 1)


@dataclass(frozen=True)
class _Listed:
    """A shape's row, and its vertices if it has the first shape's triangles."""

    row: Row
    vertices: Points | None


def write_generation_report(path: Path, sheet: Path, *, name: str, meshes: Sequence[Path]) -> None:
    shown = {mesh.stem: read_mesh(mesh) for mesh in meshes[:SHEET_CASES]}
    write_contact_sheet(sheet, shown, caption=f"The first {len(shown)} of {len(meshes)} synthetic organs.")

    first = shown[meshes[0].stem]
    shapes = sorted(parallel_map(lambda mesh: _listed(mesh, first), meshes), key=lambda shape: -shape.row[_BEND.key])
    rows = [shape.row for shape in shapes]

    sections = [
        _listing(shapes, first),
        picture_section("Side by side", "From the front and from below, all at one scale.", sheet),
        _sizes(rows),
    ]
    facts = [Fact("Shapes", str(len(meshes))), *median_facts(rows, [VOLUME, _AREA])]
    write_document(path, "Synthetic organs", name, facts, sections)


def _listed(mesh: Path, first: Surface) -> _Listed:
    surface = read_mesh(mesh)
    row = {
        CASE.key: mesh.stem,
        VOLUME.key: surface.volume / 1000,
        _AREA.key: surface.area / 100,
        _BEND.key: sharp_bend_degrees(surface),
    }
    return _Listed(row, surface.vertices.astype(np.float32) if np.array_equal(surface.faces, first.faces) else None)


def _listing(shapes: Sequence[_Listed], first: Surface) -> Section:
    title = "Shapes, most creased first"
    note = "Sharpest bends: the angle between neighbouring triangles that 1 % of the edges exceed."
    columns = [CASE, VOLUME, _AREA, _BEND]
    rows = [shape.row for shape in shapes]

    vertices = [shape.vertices for shape in shapes if shape.vertices is not None]
    if len(vertices) < len(shapes):
        note += " There is no 3D view, because the files do not share one triangle list. STL does not keep it."
        return table_section(title, note, columns, rows)

    topology = Topology(first)
    fields = parallel_map(topology.field, vertices)
    cases = [PackedCase(row[CASE.key], vertices=field) for row, field in zip(rows, fields, strict=True)]
    mean = ("Mean shape", np.mean(vertices, axis=0))
    return cases_section(title, note, columns=columns, rows=rows, cases=cases, topology=topology, reference=mean)


def _sizes(rows: Sequence[Row]) -> Section:
    volumes, areas, names = ([row[column.key] for row in rows] for column in (VOLUME, _AREA, CASE))
    chart = Chart("Area against volume", VOLUME.label, _AREA.label, [Series("", volumes, areas, names)])
    return charts_section("Sizes", "", [chart])
