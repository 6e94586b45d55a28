"""The `register` command."""

import logging
from collections.abc import Mapping
from pathlib import Path

from hndf_med.errors import InputError, refuse
from hndf_med.jobs.options import STL_WARNING, Inputs, Labels, MeshFormat, Split
from hndf_med.jobs.results import BatchResult, CaseResult
from hndf_med.ranks import on_first_rank
from hndf_med.settings import FitSettings, Flip, Side, Space

_logger = logging.getLogger(__name__)


def register(
    inputs: Inputs,
    *,
    model: str | Path,
    out: str | Path,
    label: Labels = (),
    split: Split = "all",
    side: Side | None = None,
    flip: Flip | None = None,
    input_space: Space | None = None,
    situs_inversus: bool = False,
    landmarks: str | Path | None = None,
    vertices: int | None = None,
    format: MeshFormat = "vtp",
    space: Space = "LPS",
    masks: bool = False,
    fields: bool = False,
    particles: bool = False,
    implicit: bool = False,
    report: bool = False,
    device: str = "cpu",
    overwrite: bool = False,
    fit: FitSettings = FitSettings(),
) -> BatchResult:
    """Fit a model's template to each case, giving meshes in correspondence.

    Writes OUT/meshes/CASE.vtp and OUT/summary.csv. A second run does only the cases that are missing or stale.

    Args:
        inputs: Masks, closed meshes, folders of either, preprocessed folders, or Decathlon manifests.
        model: pancreas, liver, or a trained model's folder.
        out: The output folder.
        label: The organ's label numbers or segment names, which are joined; or all.
        split: Which of a manifest's lists to take.
        side: Which of a pair of organs that share a label.
        flip: Mend a header that mirrors the patient along this axis.
        input_space: The coordinates of meshes that do not state their own. LPS if not given; ITK-SNAP writes RAS.
        situs_inversus: Accept anatomy that truly is mirrored.
        landmarks: Landmarks to guide the fit: a folder of CASE.mrk.json or CASE.csv, or one file for one case.
        vertices: Remesh the template to this many vertices.
        format: The meshes' file format. STL loses the correspondence.
        space: The meshes' coordinates.
        masks: Also write each fitted organ as a mask on its input's grid.
        fields: Also write ITK displacement fields, both ways.
        particles: Also write ShapeWorks particles and a project.
        implicit: Also write the implicit reconstruction, by marching cubes.
        report: Also write report.html.
        device: Where torch works, such as cuda. The fused kernels are for the CPU, which may well be quicker.
        overwrite: Replace files that register did not write, and drop cases made with another model.
        fit: How each shape is fitted.
    """
    refuse((landmarks and flip, "landmarks may lie in the mirrored or the mended space. Drop --landmarks or --flip."))
    from hndf_med.io.cases import Case
    from hndf_med.io.discovery import find_cases
    from hndf_med.io.files import content_hash
    from hndf_med.io.labels import as_labels
    from hndf_med.io.markups import landmark_files, read_landmarks
    from hndf_med.io.particles import write_project
    from hndf_med.io.records import Record
    from hndf_med.jobs.batch import Batch, run_batch
    from hndf_med.model.weights import load_organ_model, save_weights
    from hndf_med.registration.exports import write_case
    from hndf_med.registration.folder import MODEL_COPY
    from hndf_med.registration.register import register_shape
    from hndf_med.shapes.load import load_shape
    from hndf_med.shapes.reading import Reading

    out, labels = Path(out), as_labels(label)
    loaded = load_organ_model(model, device).with_vertices(vertices)
    cases = find_cases(inputs, labels=labels, organ=loaded.organ, split=split)
    guides = landmark_files(landmarks, cases)
    reading = Reading(labels=labels, organ=loaded.organ, side=side, flip=flip, input_space=input_space)
    wanted = {"masks": masks, "fields": fields, "particles": particles, "implicit": implicit}
    extras = [name for name, asked in wanted.items() if asked]
    if format == "stl":
        _logger.warning(STL_WARNING)

    def work(case: Case, staged: Path) -> CaseResult:
        shape, guide = load_shape(case, reading), guides.get(case.path)
        points = read_landmarks(guide) if guide else None
        try:
            result = register_shape(shape, loaded, landmarks=points, situs_inversus=situs_inversus, settings=fit)
        except InputError as error:
            raise InputError(f"{case.path}: {error}") from error
        notes = write_case(staged, loaded, shape, result, settings=fit, mesh_format=format, space=space, extras=extras)
        warnings = (*result.warnings, *([f"no landmarks in {landmarks}"] if landmarks and not guide else []))
        values: dict[str, float | str] = {
            "dice": round(result.dice, 4),
            "assd_mm": round(result.assd_mm, 3),
            "volume_ml": round(abs(result.surface.volume) / 1000, 3),
            "area_cm2": round(result.surface.area / 100, 3),
            "notes": "; ".join((*shape.notes, *notes)),
        }
        return CaseResult(case.name, "warning" if warnings else "ok", "; ".join(warnings), values)

    def finish(staged: Path, records: Mapping[str, Record]) -> None:
        save_weights(loaded, staged / MODEL_COPY)
        meshes = {
            case: next(Path(file) for file in record.files if file.startswith("meshes/"))
            for case, record in records.items()
            if record.files and "particles" in record.origin["extras"]
        }
        if meshes:
            write_project(staged, meshes)

    settings = {"model": loaded.hash, "vertices": len(loaded.template_mm.vertices), "reading": reading, "fit": fit}
    batch = Batch(
        "register",
        out,
        work,
        settings | {"situs_inversus": situs_inversus, "format": format, "space": space, "guided": bool(landmarks)},
        columns=("dice", "assd_mm", "volume_ml", "area_cm2", "notes"),
        case_settings=lambda case: content_hash(guides[case.path]) if case.path in guides else None,
        shared=("vertices", "model"),
        extras=extras,
        finish=finish,
        overwrite=overwrite,
    )
    result = run_batch(batch, cases)
    if report:
        from hndf_med.report.folders import write_report

        _logger.info("Report: %s", on_first_rank(lambda: write_report(out, overwrite=overwrite)))
    return result
