"""The `preprocess` command."""

from pathlib import Path
from typing import TYPE_CHECKING

from hndf_med.jobs.options import Inputs, Labels, Split
from hndf_med.jobs.results import BatchResult, CaseResult
from hndf_med.settings import Flip, SampleSettings, Side, Space

if TYPE_CHECKING:
    from hndf_med.io.cases import Case
    from hndf_med.shapes.samples import SdfSamples
    from hndf_med.shapes.shape import Shape

COLUMNS = ("volume_ml", "area_cm2", "slice_mm", "dice", "notes")


def preprocess(
    inputs: Inputs,
    *,
    out: str | Path,
    label: Labels = (),
    split: Split = "training",
    side: Side | None = None,
    flip: Flip | None = None,
    input_space: Space | None = None,
    overwrite: bool = False,
    sampling: SampleSettings = SampleSettings(),
) -> BatchResult:
    """Turn masks or closed meshes into surfaces and SDF samples, with a check of each case.

    Writes OUT/CASE.sdf.npz and OUT/summary.csv. OUT then serves as the input of train and register, also on a
    machine without VTK and ITK. A second run does only the cases that are missing or stale.

    Args:
        inputs: Masks, closed meshes, folders of either, or Decathlon manifests.
        out: The output folder.
        label: The organ's label numbers or segment names, which are joined; or all.
        split: Which of a manifest's lists to take.
        side: Which of a pair of organs that share a label.
        flip: Mend a header that mirrors the patient along this axis.
        input_space: The coordinates of meshes that do not state their own. LPS if not given; ITK-SNAP writes RAS.
        overwrite: Replace files that preprocess did not write.
        sampling: How the signed distance is sampled.
    """
    from hndf_med.io.discovery import find_cases
    from hndf_med.io.labels import as_labels
    from hndf_med.jobs.batch import Batch, run_batch
    from hndf_med.shapes.cache import prepare
    from hndf_med.shapes.reading import Reading

    reading = Reading(labels=as_labels(label), side=side, flip=flip, input_space=input_space)

    def work(case: "Case", staged: Path) -> CaseResult:
        return save_case(staged, case, *prepare(case, None, reading, sampling))

    settings = {"reading": reading, "sampling": sampling}
    batch = Batch("preprocess", Path(out), work, settings, columns=COLUMNS, overwrite=overwrite)
    return run_batch(batch, find_cases(inputs, labels=reading.labels, split=split))


def save_case(
    folder: Path, case: "Case", shape: "Shape", samples: "SdfSamples", *, keep_warned: bool = True
) -> CaseResult:
    """Write a case's file, and give its line of the summary. `dice` is that of the surface with the cleaned mask."""
    from hndf_med.geometry.voxelise import dice
    from hndf_med.io.cases import PREPARED_SUFFIX
    from hndf_med.shapes.prepared import write_prepared

    warnings = shape.warnings
    if keep_warned or not warnings:
        write_prepared(folder / f"{case.name}{PREPARED_SUFFIX}", shape, samples)
    else:
        warnings = (*warnings, "left out")

    values: dict[str, float | str] = {
        "volume_ml": round(shape.surface.volume / 1000, 3),
        "area_cm2": round(shape.surface.area / 100, 3),
        "notes": "; ".join(shape.notes),
    }
    if shape.mask:
        values["slice_mm"] = round(float(shape.mask.grid.spacing_mm.max()), 3)
        values["dice"] = round(dice(shape.surface, shape.mask), 4)

    return CaseResult(case.name, "warning" if warnings else "ok", "; ".join(warnings), values, shape.fingerprint)
