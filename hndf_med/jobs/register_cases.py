"""Registering cases that have been found: what the `register` command and the representation bundle share."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

from hndf_med.api.groups import Registrations
from hndf_med.api.model import Model
from hndf_med.api.results import Registration
from hndf_med.errors import InputError, refuse
from hndf_med.geometry.spaces import Points
from hndf_med.io.cases import Case
from hndf_med.io.files import content_hash
from hndf_med.io.markups import landmark_files, read_landmarks
from hndf_med.io.masks import write_volume
from hndf_med.io.particles import write_project
from hndf_med.io.records import Record
from hndf_med.jobs.batch import Batch, run_batch
from hndf_med.jobs.model_copy import write_model_copy
from hndf_med.jobs.options import STL_WARNING, MeshFormat, naming_once
from hndf_med.jobs.report import report_on_batch
from hndf_med.jobs.results import BatchResult, CaseResult
from hndf_med.jobs.tetrahedra_files import TetrahedraRequest, TetrahedraWriter
from hndf_med.registration.exports import write_case
from hndf_med.registration.fit_files import result_name
from hndf_med.settings import FitSettings, Space
from hndf_med.shapes.organ_labels import organ_readings
from hndf_med.shapes.reading import Reading

Landmarks: TypeAlias = Mapping[str, Points] | None

_COLUMNS = ("dice", "assd_mm", "volume_ml", "seen_volume_ml", "area_cm2", "plausibility", "notes")

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Method:
    """How each case is registered.

    Attributes:
        model: The model that `register` runs.
        register: Reads and fits one case, guided by its landmarks. It is called from several threads.
        reading, fit, situs_inversus: The options that `register` works with, for the records.
        preprocessing: JSON values that describe any further steps of its reading.
    """

    model: Model
    register: Callable[[Case, Landmarks], Registration | Registrations]
    reading: Reading
    fit: FitSettings
    situs_inversus: bool
    preprocessing: Any = None


@dataclass(frozen=True)
class Outputs:
    """What is written beside each case's mesh. The names are those of the command's options."""

    format: MeshFormat = "vtp"
    space: Space = "LPS"
    masks: bool = False
    fields: bool = False
    particles: bool = False
    implicit: bool = False
    report: bool = False
    volume: TetrahedraRequest = TetrahedraRequest()

    @property
    def extras(self) -> list[str]:
        return [name for name in ("masks", "fields", "particles", "implicit") if getattr(self, name)]


def register_cases(
    cases: Sequence[Case],
    method: Method,
    out: Path,
    outputs: Outputs,
    *,
    landmarks: str | Path | None,
    overwrite: bool,
) -> BatchResult:
    """Bring the folder `out` up to date for these cases."""
    refuse(
        (
            landmarks and method.reading.flip,
            "landmarks may lie in the mirrored or the mended space. Drop --flip or them.",
        )
    )
    model = method.model
    organs = list(organ_readings(model.organ_names, method.reading))
    guides = landmark_files(landmarks, cases)
    sampled = outputs.volume.labels_from or outputs.volume.images_from
    refuse(
        (sampled and method.reading.flip, "volumes may lie in the mirrored or the mended space. Mend their headers.")
    )
    tetrahedra = TetrahedraWriter(outputs.volume, model, organs, outputs.space)
    if outputs.format == "stl":
        _logger.warning(STL_WARNING)

    def work(case: Case, staged: Path) -> CaseResult:
        guide = guides.get(case.path)
        points = read_landmarks(guide) if guide else None
        try:
            results = Registrations.of(method.register(case, points))
        except InputError as error:
            results = Registrations({}, dict.fromkeys(organs, error), {})

        lines = _write_patient(staged, case, results, method, outputs)
        for organ, result in results.items():
            for warning in tetrahedra.write(
                staged, case.name, result_name(case.name, organ, model.organ_names), result
            ):
                lines[organ] = lines[organ].warned(warning)
        if landmarks and not guide:
            lines = {organ: line.warned(f"no landmarks in {landmarks}") for organ, line in lines.items()}
        for organ, failure in results.failures.items():
            lines[organ] = CaseResult(case.name, "failed", " ".join(naming_once(case.path, failure).split()))

        if len(model.organ_names) == 1:
            return lines[model.organ]
        return CaseResult.of_organs(case.name, {organ: lines[organ] for organ in organs})

    def case_settings(case: Case) -> list[str]:
        guide = [content_hash(guides[case.path])] if case.path in guides else []
        return guide + tetrahedra.case_settings(case.name)

    def finish(staged: Path, records: Mapping[str, Record]) -> None:
        write_model_copy(model, staged, out)
        if meshes := _meshes_with_particles(records):
            write_project(staged, meshes)

    settings = {
        "model": model.hash,
        "organs": model.organ_names,
        "vertices": len(model.template.vertices),
        "reading": method.reading,
        "preprocessing": method.preprocessing,
        "fit": method.fit,
        "situs_inversus": method.situs_inversus,
        "format": outputs.format,
        "space": outputs.space,
        "guided": bool(landmarks),
        **tetrahedra.settings,
    }
    batch = Batch(
        "register",
        out,
        work,
        settings,
        columns=("side", *_COLUMNS) if any(part.side for part in model.anatomy.parts) else _COLUMNS,
        case_settings=case_settings,
        shared=("vertices", "model"),
        extras=outputs.extras,
        finish=finish,
        inputs=[*model.files, *guides.values(), *tetrahedra.inputs],
        overwrite=overwrite,
    )
    result = run_batch(batch, cases)
    if outputs.report:
        report_on_batch(out, overwrite=overwrite)
    return result


def _write_patient(
    staged: Path, case: Case, results: Registrations, method: Method, outputs: Outputs
) -> dict[str, CaseResult]:
    """Write the files of each organ that has a mesh, and give its line of the summary."""
    notes = []
    grid_shapes = [result.shape for result in results.values() if result.shape.grid]
    if outputs.masks and grid_shapes:
        names = {results.labels[organ]: organ for organ in results}
        write_volume(staged / "masks" / f"{case.name}.nii.gz", results.mask, names=names, forms=grid_shapes[0].forms)
    elif outputs.masks:
        notes.append("no mask was written, since a mesh has no grid")

    lines = {}
    for organ, result in results.items():
        shape = replace(result.shape, name=result_name(case.name, organ, method.model.organ_names))
        write_case(
            staged,
            result.warp.model,
            shape,
            result.fit,
            settings=method.fit,
            mesh_format=outputs.format,
            space=outputs.space,
            extras=outputs.extras,
        )
        lines[organ] = _summary_line(case, result, notes)
    return lines


def _summary_line(case: Case, result: Registration, notes: Sequence[str]) -> CaseResult:
    scores = result.scores
    values: dict[str, float | str] = {
        "dice": round(scores.dice, 4),
        "assd_mm": round(scores.assd_mm, 3),
        "volume_ml": round(scores.volume_ml, 3),
        "seen_volume_ml": round(scores.seen_volume_ml, 3),
        "area_cm2": round(scores.area_cm2, 3),
        "plausibility": float(f"{result.plausibility:.3g}"),  # not rounded to zero, so the worst can still be ranked
        "notes": "; ".join((*result.notes, *notes)),
    }
    if result.side:
        values["side"] = result.side
    return CaseResult(case.name, result.status, "; ".join(result.warnings), values, result.shape.fingerprint)


def _meshes_with_particles(records: Mapping[str, Record]) -> dict[str, list[Path]]:
    """Every subject of a ShapeWorks project needs the same organs, so a case that lacks one is left out."""
    meshes = {
        case: [Path(file) for file in sorted(record.files) if file.startswith("meshes/")]
        for case, record in records.items()
        if record.files and "particles" in record.extras
    }
    most = max(map(len, meshes.values()), default=0)
    return {case: files for case, files in meshes.items() if len(files) == most}
