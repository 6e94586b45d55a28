"""The `generate` command."""

import logging
from collections.abc import Sequence
from pathlib import Path

from hndf_med.errors import InputError, refuse
from hndf_med.jobs.options import STL_WARNING, Labels, MeshFormat
from hndf_med.settings import Space

_MOST_SHAPES = 100_000

_logger = logging.getLogger(__name__)


def generate(
    *,
    model: str | Path,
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
    report: bool = False,
    device: str = "cpu",
    overwrite: bool = False,
) -> Path:
    """Make synthetic organs, in correspondence with the model's registered patients.

    Writes OUT/meshes/sample_K.vtp and OUT/summary.csv. Shape K depends on the seed and on K, not on the count.

    Args:
        model: pancreas, liver, or a trained model's folder.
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

    from hndf_med.api.model import STRENGTH, load_model
    from hndf_med.api.results import checked_spacing
    from hndf_med.io.files import content_hash
    from hndf_med.io.labels import as_labels
    from hndf_med.io.masks import write_volume
    from hndf_med.io.meshes import write_mesh
    from hndf_med.io.tables import write_table
    from hndf_med.jobs.runs import changed_settings, one_run
    from hndf_med.model.weights import weight_files
    from hndf_med.progress import progress
    from hndf_med.threads import one_thread_each, parallel_map

    out, spacing, labels, loaded = Path(out), np.ravel(spacing_mm), as_labels(label), load_model(model, device)
    strength = STRENGTH if strength is None else strength
    if len(spacing):
        checked_spacing(spacing_mm, loaded.template)
    loaded.sampler.check_volume(volume_ml)
    meshed = loaded.with_vertices(vertices)
    settings = {"model": meshed.hash, "generator": content_hash(weight_files(model)[1]), "seed": seed}
    settings |= {"volume_ml": volume_ml, "like": like, "strength": strength, "morph_to": morph_to, "label": labels}
    settings |= {"count": count, "spacing_mm": spacing, "format": format, "space": space}
    changed = changed_settings(out, settings)
    if changed and not overwrite and (morph_to or changed.keys() != {"count"} or changed["count"] > count):
        option = next(iter(changed)).replace("_", "-")
        raise InputError(f"{out}: holds results made with another {option}. Use another --out, or --overwrite.")
    if format == "stl":
        _logger.warning(STL_WARNING)

    with one_thread_each(), one_run("generate", out, settings, overwrite=overwrite) as staged:
        start, end = (loaded.register(file, label=labels) if file else None for file in (like, morph_to))

        def work(number: int) -> dict[str, str | float]:
            if start and end:
                sample = meshed.morph(start, end, number / (count - 1))
            else:
                sample = meshed.sample(seed, number=number, volume_ml=volume_ml, like=start, strength=strength)
            name, surface, remedies, redraws = f"sample_{number:05d}", sample.surface, sample.remedies, sample.redraws
            write_mesh(staged / "meshes" / f"{name}.{format}", surface, space=space)
            if len(spacing):
                write_volume(staged / "masks" / f"{name}.nii.gz", sample.mask(spacing_mm))
            sizes = {"volume_ml": round(surface.volume / 1000, 3), "area_cm2": round(surface.area / 100, 3)}
            return {"case": name, **sizes, "remedies": remedies, "redraws": redraws}

        rows = list(progress(parallel_map(work, range(count)), "generate", count))
        write_table(staged / "summary.csv", rows)
    mended = (sum(bool(row[key]) for row in rows) for key in ("remedies", "redraws"))
    _logger.info("%d organs; %d needed a remedy and %d a redraw.", count, *mended)
    if report:
        from hndf_med.report.folders import write_report

        _logger.info("Report: %s", write_report(out))
    return out
