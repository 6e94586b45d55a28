"""The report of a registered folder."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hndf_med.registration.folder import RegisteredFolder
from hndf_med.report.document import write_document
from hndf_med.report.fits import CASE, SCORES, STATUS, VOLUME, fit_facts, fit_table, reasons_of, worst_first
from hndf_med.report.packing import Topology, pack_dropped, pack_mask
from hndf_med.report.sections import Column, PackedCase, Row, Scale, cases_section
from hndf_med.report.sheet import SHEET_CASES, position_colours, remove_our_sheet, write_contact_sheet
from hndf_med.threads import parallel_map

MASK_BUDGET_BYTES = 6_000_000  # some 300 pancreases or 50 livers

_LARGEST = Column("largest_mm", "Largest distance (mm)", 1)
_SHORTEST_SCALE_MM = 0.5  # below a voxel, colour would make good fits look bad


def write_registration_report(path: Path, sheet: Path, folder: RegisteredFolder, rows: Sequence[Row]) -> None:
    """Report on `rows` of the folder's summary."""
    rows = worst_first(rows)
    subtitle = folder.path.resolve().name
    fitted = [row["case"] for row in rows if row["case"] in folder.cases]
    if not fitted:
        write_document(
            path, "Registration", subtitle, fit_facts(rows), [fit_table("Cases", "No case has a mesh.", rows)]
        )
        remove_our_sheet(sheet)
        return

    topology = Topology(folder.template)
    packed = list(parallel_map(lambda row: _pack(row, folder, topology), rows))
    rows = [row for row, _ in packed]

    typical_mm = float(np.median([row[_LARGEST.key] for row in rows if _LARGEST.key in row]))
    section = cases_section(
        "Cases, worst first",
        "Click a case, or press Down and Up. Click a heading to sort.",
        columns=[CASE, STATUS, *SCORES, _LARGEST, VOLUME],
        rows=rows,
        cases=_with_masks([case for _, case in packed], folder),
        topology=topology,
        reference=("Template", folder.template.vertices),
        scale=Scale("Distance", "mm", max(typical_mm / 2, _SHORTEST_SCALE_MM), "From the mesh to the input, in mm."),
    )
    write_document(path, f"Registration: {folder.organ_model.organ}", subtitle, fit_facts(rows), [section])
    _write_sheet(sheet, folder, fitted)


def _pack(row: Row, folder: RegisteredFolder, topology: Topology) -> tuple[Row, PackedCase]:
    """The row with what is measured on its mesh, and the case without its mask."""
    name = row["case"]
    if name not in folder.cases:
        failed = row.get("status") == "failed"
        message = "" if failed else "The mesh has been removed from the folder."
        return row, PackedCase(name, message, warnings=reasons_of(row))

    surface = folder.surface(name)
    distance_mm = np.abs(folder.distance_mm(name))
    seen = folder.seen(name)

    measures = {VOLUME.key: surface.volume / 1000, _LARGEST.key: distance_mm.max(where=seen, initial=0)}
    case = PackedCase(
        name,
        vertices=topology.field(surface.vertices),
        values=topology.field(distance_mm),
        unseen=None if seen.all() else topology.field(~seen),
        note=row.get("notes", ""),
        warnings=reasons_of(row),
    )
    return {**row, **measures}, case


def _with_masks(cases: Sequence[PackedCase], folder: RegisteredFolder) -> list[PackedCase]:
    """A mask can be ten times the size of its mesh, so the worst cases get theirs until the budget is spent."""
    completed = []
    spent = 0
    for case in parallel_map(lambda case: _with_mask(case, folder), cases):
        completed.append(case)
        spent += len(case.mask.data) if case.mask else 0
        spent += case.dropped.size if case.dropped else 0
        if spent > MASK_BUDGET_BYTES:
            break

    crowded = (
        f"To keep this file small, only the worst {sum(1 for case in completed if case.mask)} cases have slices. "
        "For others, run hndf-med report with --case and their names."
    )
    return completed + [_noting(crowded, case) if case.vertices else case for case in cases[len(completed) :]]


def _with_mask(case: PackedCase, folder: RegisteredFolder) -> PackedCase:
    if not case.vertices:
        return case

    mask = folder.mask(case.name)
    if mask is None:
        return _noting("The input was a mesh, so there are no slices.", case)

    dropped = folder.dropped(case.name)
    return replace(case, mask=pack_mask(mask), dropped=None if dropped is None else pack_dropped(dropped, mask))


def _noting(sentence: str, case: PackedCase) -> PackedCase:
    return replace(case, note=f"{sentence} {case.note}".strip())


def _write_sheet(path: Path, folder: RegisteredFolder, names: Sequence[str]) -> None:
    shown = {name: folder.surface(name) for name in names[:SHEET_CASES]}
    colours = dict.fromkeys(shown, position_colours(folder.template))
    caption = f"{len(shown)} of {len(names)}, worst first. One colour is one place on the template."
    write_contact_sheet(path, shown, colours=colours, caption=caption)
