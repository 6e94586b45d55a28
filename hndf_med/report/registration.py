"""The report of a registered folder."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hndf_med.registration.folder import RegisteredFolder
from hndf_med.report.document import write_document
from hndf_med.report.fits import CASE, SCORES, STATUS, VOLUME, fit_facts, worst_first
from hndf_med.report.packing import Topology, pack_mask
from hndf_med.report.sections import Column, PackedCase, Row, Scale, cases_section, table_section
from hndf_med.report.sheet import SHEET_CASES, position_colours, write_contact_sheet
from hndf_med.threads import parallel_map

MASK_BUDGET_BYTES = 6_000_000  # some 300 pancreases or 50 livers

_LARGEST = Column("largest_mm", "Largest distance (mm)", 1)
_REMEDY = "For others, run hndf-med report with --case and their names."


def write_registration_report(path: Path, sheet: Path, folder: RegisteredFolder, rows: Sequence[Row]) -> None:
    """Report on `rows` of the folder's summary."""
    rows, subtitle = worst_first(rows), folder.path.resolve().name
    fitted = [row["case"] for row in rows if row["case"] in folder.cases]
    if not fitted:
        listing = table_section("Cases", "No case has a mesh.", [CASE, STATUS, Column("message", "Message")], rows)
        write_document(path, "Registration", subtitle, fit_facts(rows), [listing])
        sheet.unlink(missing_ok=True)
        return
    template = folder.template
    topology = Topology(template)

    def pack(row: Row) -> tuple[Row, PackedCase]:
        name, message = row["case"], row.get("message", "")
        if name not in folder.cases:
            return row, PackedCase(name, message or "The mesh has been removed from the folder.")
        surface, distance_mm, seen = folder.surface(name), np.abs(folder.distance_mm(name)), folder.seen(name)
        unseen = None if seen.all() else topology.field(~seen)
        measures = {VOLUME.key: abs(surface.volume) / 1000, _LARGEST.key: distance_mm.max(where=seen, initial=0)}
        packed = PackedCase(name, message, topology.field(surface.vertices), topology.field(distance_mm), unseen)
        return {**row, **measures}, replace(packed, note=row.get("notes", ""))

    rows, cases = map(list, zip(*parallel_map(pack, rows), strict=True))
    typical_mm = np.median([row[_LARGEST.key] for row in rows if row["case"] in folder.cases])
    legend = "From the mesh to the input, in mm."
    section = cases_section(
        "Cases, worst first",
        "Click a case or use the arrow keys. Click a heading to sort.",
        columns=[CASE, STATUS, *SCORES, _LARGEST, VOLUME],
        rows=rows,
        cases=_with_masks(cases, folder),
        topology=topology,
        reference=("Template", template.vertices),
        scale=Scale("Distance", "mm", max(float(typical_mm) / 2, 0.5), legend),
    )
    write_document(path, f"Registration: {folder.organ_model.organ}", subtitle, fit_facts(rows), [section])
    shown = {name: folder.surface(name) for name in fitted[:SHEET_CASES]}
    caption = f"{len(shown)} of {len(fitted)}, worst first. One colour is one place on the template."
    write_contact_sheet(sheet, shown, colours=dict.fromkeys(shown, position_colours(template)), caption=caption)


def _with_masks(cases: Sequence[PackedCase], folder: RegisteredFolder) -> list[PackedCase]:
    """A mask can be ten times the size of its mesh, so the worst cases get theirs until the budget is spent."""

    def pack(name: str) -> Mapping[str, str] | None:
        mask = folder.mask(name)
        return None if mask is None else pack_mask(mask)

    names = [case.name for case in cases if case.vertices]
    masks, spent = {}, 0
    for name, mask in zip(names, parallel_map(pack, names), strict=True):
        masks[name], spent = mask, spent + (len(mask["data"]) if mask else 0)
        if spent > MASK_BUDGET_BYTES:
            break

    def completed(case: PackedCase) -> PackedCase:
        if not case.vertices or masks.get(case.name):
            return replace(case, mask=masks.get(case.name))
        crowded = f"To keep this file small, only the worst {len(masks)} cases have slices. {_REMEDY}"
        why = "The input was a mesh, so there are no slices." if case.name in masks else crowded
        return replace(case, note=f"{why} {case.note}")

    return list(map(completed, cases))
