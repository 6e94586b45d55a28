"""The `generate` command."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from hndf_med.errors import InputError, refuse
from hndf_med.jobs.options import STL_WARNING, Inputs, Labels, MeshFormat, ModelOption, naming_once
from hndf_med.jobs.report import report_on_batch
from hndf_med.settings import Space
from hndf_med.volumetric.options import TetrahedraFormat

if TYPE_CHECKING:
    from hndf_med.api.groups import Registrations
    from hndf_med.api.model import Model
    from hndf_med.api.results import Sample

_MOST_SHAPES = 100_000

_logger = logging.getLogger(__name__)


def generate(
    *,
    model: ModelOption,
    out: str | Path,
    count: int = 10,
    seed: int = 0,
    volume_ml: float | None = None,
    like: str | Path | None = None,
    strength: float | None = None,
    morph_to: str | Path | None = None,
    label: Labels = (),
    spacing_mm: Sequence[float] | float = (),
    vertices: int | None = None,
    format: MeshFormat = "vtp",
    space: Space = "LPS",
    tetrahedra: Sequence[TetrahedraFormat] | TetrahedraFormat = (),
    element_mm: float | None = None,
    quadratic: bool = False,
    regions: Inputs = (),
    report: bool = False,
    device: str = "cpu",
    overwrite: bool = False,
) -> Path:
    """Make synthetic organs, in correspondence with the model's registered patients.

    Writes OUT/meshes/sample_K.vtp and OUT/summary.csv. Shape K depends on the seed and on K, not on the count, and a
    second run makes only the shapes that are missing.

    Args:
        model: pancreas, liver, abdomen or one of its organs, or a trained model's folder.
        out: The output folder.
        count: How many organs.
        seed: Another seed gives other organs.
        volume_ml: Give every organ this volume, and a shape that is typical of it.
        like: A patient's mask or mesh, to make variations of.
        strength: How far variations stray, from 0 (the patient) to 1 (anyone); 0.4 if not given.
        morph_to: Another patient's mask or mesh. The shapes then lead in even steps from --like to this one.
        label: The organ's labels in those masks.
        spacing_mm: Also write NIfTI masks, with this voxel size: one number, or three for x, y and z.
        vertices: Remesh the template to this many vertices.
        format: The meshes' file format. STL loses the correspondence.
        space: The meshes' coordinates.
        tetrahedra: Also write tetrahedra with one numbering, in any of these formats: vtu, inp, feb.
        element_mm: The tetrahedra's size deep inside the organ.
        quadratic: Give them ten nodes instead of four.
        regions: Meshes or label maps that were painted on the template. Each label becomes a named set in them.
        report: Also write report.html.
        device: Where torch works, such as cuda. The fused kernels are for the CPU, which may well be quicker.
        overwrite: Replace files that generate did not write, or that it wrote with other settings.
    """
    refuse(
        (not 1 <= count <= _MOST_SHAPES, f"--count is from 1 to {_MOST_SHAPES:,}."),
        (seed < 0, "--seed cannot be negative."),
        (strength is not None and not 0 <= strength <= 1, "--strength is from 0 to 1."),
        (strength is not None and (morph_to or not like), "--strength needs --like, and no --morph-to."),
        (morph_to and not like, "--morph-to needs --like, the patient to start from."),
        (morph_to and volume_ml, "--morph-to takes its volumes from the two patients, so leave out --volume-ml."),
        (morph_to and count < 2, "--morph-to needs a --count of 2 or more."),
    )
    import numpy as np

    from hndf_med.api.groups import Samples
    from hndf_med.api.loading import open_model
    from hndf_med.api.model import STRENGTH
    from hndf_med.api.results import checked_spacing
    from hndf_med.io.labels import as_labels
    from hndf_med.io.masks import write_volume
    from hndf_med.io.meshes import write_mesh
    from hndf_med.jobs.batch import Batch, Task, run_batch
    from hndf_med.jobs.model_copy import write_model_copy
    from hndf_med.jobs.results import CaseResult
    from hndf_med.jobs.tetrahedra_files import TetrahedraRequest, TetrahedraWriter
    from hndf_med.registration.fit_files import mesh_path, result_name, write_sample_fit

    loaded = open_model(model, device)
    strength = STRENGTH if strength is None else strength
    spacing = checked_spacing(spacing_mm, loaded.template).tolist() if np.size(spacing_mm) else []
    loaded.sampler.check_volume(volume_ml)
    if format == "stl":
        _logger.warning(STL_WARNING)

    start = _patient(loaded, like, label) if like else None
    end = _patient(loaded, morph_to, label) if morph_to else None
    meshed = loaded.with_vertices(vertices)
    request = TetrahedraRequest(tetrahedra, element_mm, quadratic, regions)
    volume = TetrahedraWriter(request, meshed, meshed.organ_names, space)
    numbers = {f"sample_{number:05d}": number for number in range(count)}

    def make(number: int) -> Samples:
        if start is not None and end is not None:
            return Samples.of(meshed.morph(start, end, number / (count - 1)))
        return Samples.of(meshed.sample(seed, number=number, volume_ml=volume_ml, like=start, strength=strength))

    def work(task: Task, staged: Path) -> CaseResult:
        samples = make(numbers[task.name])
        if spacing:
            names = {value: organ for organ, value in samples.labels.items()}
            write_volume(staged / "masks" / f"{task.name}.nii.gz", samples.mask(spacing), names=names)

        lines = {}
        for organ, sample in samples.items():
            name = result_name(task.name, organ, samples)
            write_mesh(mesh_path(staged, name, format), sample.surface, space=space)
            write_sample_fit(staged, name, sample.surface, sample.warp)
            warnings = volume.write(staged, task.name, name, sample)
            status: Literal["ok", "warning"] = "warning" if warnings else "ok"
            lines[organ] = CaseResult(task.name, status, "; ".join(warnings), _summary_values(sample))
        return CaseResult.of_organs(task.name, lines) if len(lines) > 1 else lines[loaded.organ]

    settings = {
        "model": meshed.hash,
        "generator": loaded.sampler.hash,
        "seed": seed,
        "volume_ml": volume_ml,
        "organs": loaded.organ_names,
        "like": _fingerprints(start),
        "strength": strength,
        "morph_to": end and (_fingerprints(end), count),  # a morph's steps depend on how many there are
        "label": as_labels(label),
        "spacing_mm": spacing,
        "format": format,
        "space": space,
    }
    batch = Batch(
        "generate",
        Path(out),
        work,
        settings | volume.settings,
        columns=("volume_ml", "area_cm2", "remedies", "redraws", "status", "message"),
        shared=tuple(settings),
        finish=lambda staged, _: write_model_copy(meshed, staged, Path(out)),
        inputs=[like, morph_to, *loaded.files, *volume.inputs],
        is_whole_set=True,
        overwrite=overwrite,
    )
    result = run_batch(batch, [Task(name) for name in numbers])
    if result.failed:
        raise InputError(f"{out}: {result.failed[0].case} failed. {result.failed[0].message}")

    for case in result.cases:
        if case.status == "warning":
            _logger.warning("warning: %s: %s", case.title, case.message)
    remedied, redrawn = (sum(bool(case.values[key]) for case in result.cases) for key in ("remedies", "redraws"))
    _logger.info("%d organs; %d needed a remedy and %d a redraw.", len(result.cases), remedied, redrawn)
    if report:
        report_on_batch(Path(out), overwrite=overwrite)
    return Path(out)


def _patient(model: "Model", path: str | Path, label: Labels) -> "Registrations":
    """One patient's sound registration."""
    from hndf_med.api.groups import Registrations
    from hndf_med.io.discovery import find_cases
    from hndf_med.shapes.organ_labels import label_names, label_words, organ_readings
    from hndf_med.shapes.reading import Reading

    readings = organ_readings(model.organ_names, Reading(labels=label_words(label)))
    cases = find_cases([path], labels=label_names(readings))
    if len(cases) > 1:
        raise InputError(f"{path}: holds {len(cases)} cases. Give one patient's file.")

    remedy = "For register's other options, register this case first, and give its mesh here."
    try:
        patient = Registrations.of(model.register(cases[0], label=label))
    except InputError as error:
        raise InputError(f"{naming_once(path, error)} {remedy}") from error
    if patient.warnings:
        raise InputError(f"{path}: {'; '.join(patient.warnings)}. {remedy}")
    return patient


def _fingerprints(patient: "Registrations | None") -> list[str] | None:
    return None if patient is None else [result.shape.fingerprint for result in patient.values()]


def _summary_values(sample: "Sample") -> dict[str, float]:
    return {
        "volume_ml": round(sample.surface.volume / 1000, 3),
        "area_cm2": round(sample.surface.area / 100, 3),
        "remedies": sample.remedies,
        "redraws": sample.redraws,
    }
