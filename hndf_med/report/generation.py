"""The report of a generated folder."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hndf_med.evaluation.realism import sharp_bend_degrees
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
    Series,
    cases_section,
    charts_section,
    median_facts,
    picture_section,
    table_section,
)
from hndf_med.report.sheet import SHEET_CASES, write_contact_sheet
from hndf_med.threads import parallel_map

_AREA, _BEND = Column("area_cm2", "Area (cm²)", 1), Column("bend", "Sharpest bends (°)", 1)


def write_generation_report(path: Path, sheet: Path, *, name: str, meshes: Sequence[Path]) -> None:
    first = read_mesh(meshes[0])
    topology, total = Topology(first), np.zeros_like(first.vertices)

    def pack(mesh: Path) -> tuple[Row, PackedCase, Surface]:
        surface = read_mesh(mesh)
        row = {CASE.key: mesh.stem, VOLUME.key: abs(surface.volume) / 1000, _AREA.key: surface.area / 100}
        row[_BEND.key] = sharp_bend_degrees(surface)
        vertices = topology.field(surface.vertices) if np.array_equal(surface.faces, first.faces) else None
        return row, PackedCase(mesh.stem, vertices=vertices), surface

    packed, shown = [], dict[str, Surface]()
    for row, case, surface in parallel_map(pack, meshes):
        packed.append((row, case))
        total += surface.vertices if case.vertices else 0
        if len(shown) < SHEET_CASES:
            shown[case.name] = surface
    rows, cases = zip(*sorted(packed, key=lambda pair: -pair[0][_BEND.key]), strict=True)
    write_contact_sheet(sheet, shown, caption=f"The first {len(shown)} of {len(meshes)} synthetic organs.")
    volumes, areas = ([row[column.key] for row in rows] for column in (VOLUME, _AREA))
    sizes = Series("", volumes, areas, [case.name for case in cases])
    title, columns = "Shapes, most creased first", [CASE, VOLUME, _AREA, _BEND]
    note = "Sharpest bends: the angle between neighbouring triangles that 1 % of the edges exceed."
    if all(case.vertices for case in cases):
        mean = ("Mean shape", total / len(meshes))
        listing = cases_section(title, note, columns=columns, rows=rows, cases=cases, topology=topology, reference=mean)
    else:
        note += " There is no 3D view, because the files do not share one triangle list. STL does not keep it."
        listing = table_section(title, note, columns, rows)
    sections = [
        listing,
        picture_section("Side by side", "From the front and from below, all at one scale.", sheet),
        charts_section("Sizes", "", [Chart("Area against volume", VOLUME.label, _AREA.label, [sizes])]),
    ]
    facts = [Fact("Shapes", str(len(meshes))), *median_facts(rows, [VOLUME, _AREA])]
    write_document(path, "Synthetic organs", name, facts, sections)
