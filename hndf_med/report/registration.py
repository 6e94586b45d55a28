"""The report of a registered folder."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hndf_med.analysis.organs import organ_views
from hndf_med.api.folder import RegisteredFolder
from hndf_med.geometry.seen import SeenPart
from hndf_med.geometry.volume import Volume
from hndf_med.report.cases import PackedCase, ShownCase, pack_cases
from hndf_med.report.document import write_document
from hndf_med.report.fits import (
    CASE,
    ORGAN,
    PLAUSIBILITY,
    SCORES,
    SIDE,
    STATUS,
    VOLUME,
    fit_facts,
    fit_table,
    organ_sections,
    reasons_of,
    worst_first,
)
from hndf_med.report.packing import PackedMask, pack_dropped, pack_mask
from hndf_med.report.sections import Column, Row, Scale, cases_section
from hndf_med.report.sheet import SHEET_CASES, position_colours, remove_our_sheet, write_patients_sheet
from hndf_med.threads import parallel_map

_LARGEST = Column("largest_mm", "Largest distance (mm)", 1)
_SEEN = Column("seen_ml", "Seen (mL)", 1)
_SUSPECT_STEP = 0.05  # finer shades cannot be told apart, and would fill the page with noise
_SHORTEST_SCALE_MM = 0.5  # below a voxel, colour would make good fits look bad


def write_registration_report(path: Path, sheet: Path, folder: RegisteredFolder, rows: Sequence[Row]) -> None:
    """Report on `rows` of the folder's summary."""
    rows = worst_first(rows)
    subtitle = folder.path.resolve().name
    if not any(row["case"] in folder.cases for row in rows):
        table = fit_table("Cases", "No case has a mesh.", rows)
        write_document(path, "Registration", subtitle, fit_facts(rows), [table])
        remove_our_sheet(sheet)
        return

    views = organ_views(folder, folder.organs)
    templates = {organ: view.template for organ, view in views.items()}
    measured = list(parallel_map(lambda row: _measured(row, views), rows))
    rows = [row for row, _ in measured]
    cases = [case for _, case in measured]

    packed = pack_cases(
        cases,
        templates,
        with_slices=lambda case: _with_slices(case, views[case.organ]),
        remedy="For it and its slices, run hndf-med report with --case and its name.",
    )
    typical_mm = float(np.median([row[_LARGEST.key] for row in rows if _LARGEST.key in row]))
    section = cases_section(
        "Cases, worst first",
        "Click a case, or press Down and Up. Click a heading to sort.",
        columns=[CASE, ORGAN, SIDE, STATUS, PLAUSIBILITY, *SCORES, _LARGEST, VOLUME, _SEEN],
        rows=rows,
        cases=packed,
        reference_name="Template",
        scale=Scale("Distance", "mm", max(typical_mm / 2, _SHORTEST_SCALE_MM), "From the mesh to the input, in mm."),
    )
    name = f"{len(views)} organs" if len(views) > 1 else views[""].organ_model.organ
    write_document(path, f"Registration: {name}", subtitle, fit_facts(rows), [section, *organ_sections(rows, views)])

    fitted = list(dict.fromkeys(case.name for case in cases if case.vertices is not None))
    patients = {
        name: {organ: view.surface(name) for organ, view in views.items() if name in view.cases}
        for name in fitted[:SHEET_CASES]
    }
    caption = f"{len(patients)} of {len(fitted)}, worst first."
    lone_colours = position_colours(templates[""]) if "" in templates else None
    if lone_colours is not None:
        caption += " One colour is one place on the template."
    write_patients_sheet(sheet, patients, list(views), caption=caption, lone_colours=lone_colours)


def _measured(row: Row, views: Mapping[str, RegisteredFolder]) -> tuple[Row, ShownCase]:
    """The row with what is measured on its mesh, and that mesh."""
    name = row["case"]
    organ = row.get(ORGAN.key) or next(iter(views))  # a case that could not be read at all has no organ
    folder = views[organ]
    if name not in folder.cases:
        removed = [] if row.get("status") == "failed" else ["The mesh has been removed from the folder."]
        return row, ShownCase(name, organ, reasons=[*removed, *reasons_of(row)])

    surface = folder.surface(name)
    distance_mm = np.abs(folder.distance_mm(name))
    seen = folder.seen(name)

    measures = {VOLUME.key: surface.volume / 1000, _LARGEST.key: distance_mm.max(where=seen, initial=0)}
    if not seen.all():
        measures[_SEEN.key] = row.get("seen_volume_ml")

    case = ShownCase(
        name,
        organ,
        vertices=surface.vertices.astype(np.float32),
        values=distance_mm,
        unseen=None if seen.all() else ~seen,
        reasons=reasons_of(row),
        note=row.get("notes", ""),
        suspect=np.round(folder.suspect(name) / _SUSPECT_STEP) * _SUSPECT_STEP,
    )
    return {**row, **measures}, case


def _with_slices(case: PackedCase, folder: RegisteredFolder) -> PackedCase:
    if not case.vertices:
        return case

    mask = folder.mask(case.name)
    if mask is None:
        return replace(case, note=f"The input was a mesh, so there are no slices. {case.note}".strip())

    dropped = folder.dropped(case.name)
    return replace(
        case,
        mask=pack_mask(mask),
        unseen_mask=_unseen_voxels(mask, folder.seen_part(case.name)),
        dropped=pack_dropped(dropped, mask) if dropped else None,
    )


def _unseen_voxels(mask: Volume, part: SeenPart | None) -> PackedMask | None:
    """Those of the cleaned mask that do not count as the organ's: a gap's filling, or a leak."""
    if part is None or not (voxels := mask.voxels & ~part.mask.voxels).any():
        return None
    return pack_mask(Volume(voxels, mask.affine))
