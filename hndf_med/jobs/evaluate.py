"""The `evaluate` command."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from hndf_med.errors import InputError
from hndf_med.jobs.options import Inputs, Labels, Split
from hndf_med.jobs.results import BatchResult, CaseResult
from hndf_med.settings import Flip, Side, Space

if TYPE_CHECKING:
    from hndf_med.evaluation.scoring import Evaluated

_logger = logging.getLogger(__name__)


def evaluate(
    meshes: str | Path,
    *,
    masks: Inputs,
    out: str | Path,
    label: Labels = (),
    split: Split = "all",
    side: Side | None = None,
    flip: Flip | None = None,
    input_space: Space | None = None,
    landmarks: str | Path | None = None,
    paper: bool = False,
    overwrite: bool = False,
) -> BatchResult:
    """Score any meshes against masks: Dice, distances in millimetres, and the paper's CD, NC and SI.

    Writes OUT/summary.csv with a row for each case, and OUT/cohort.csv with the means and, for meshes that share
    their triangles, measures of correspondence.

    Args:
        meshes: A mesh, a folder of meshes named as the masks are, or the folder that register wrote.
        masks: Masks, closed meshes, folders of either, or Decathlon manifests.
        out: The output folder.
        label: The organ's label numbers or segment names, which are joined; or all.
        split: Which of a manifest's lists to take.
        side: Which of a pair of organs that share a label.
        flip: Mend a header that mirrors the patient along this axis.
        input_space: The coordinates of meshes that do not state their own. LPS if not given; ITK-SNAP writes RAS.
        landmarks: A folder of CASE.mrk.json, CASE.fcsv or CASE.csv, to measure how well they transfer.
        paper: Measure distances to the heavily smoothed surface that the paper uses.
        overwrite: Replace files that evaluate did not write.
    """
    from hndf_med.evaluation.scoring import cohort_measures, evaluate_mesh
    from hndf_med.io.discovery import find_cases
    from hndf_med.io.labels import as_labels
    from hndf_med.io.markups import landmark_files, read_landmarks
    from hndf_med.io.meshes import read_mesh
    from hndf_med.io.tables import write_table
    from hndf_med.jobs.runs import one_run
    from hndf_med.progress import progress
    from hndf_med.shapes.load import load_shape
    from hndf_med.shapes.reading import Reading
    from hndf_med.threads import one_thread_each, parallel_map

    labels = as_labels(label)
    reading = Reading(labels=labels, side=side, flip=flip, input_space=input_space)
    cases = {case.name: case for case in find_cases(masks, labels=labels, split=split, out=out)}
    files = _mesh_files(Path(meshes), list(cases), Path(out))
    marked = landmark_files(landmarks, list(cases.values()))
    marks = {path: read_landmarks(file) for path, file in marked.items()}

    def measure(name: str) -> "tuple[CaseResult, Evaluated | None]":
        if name not in files or name not in cases:
            return CaseResult(name, "warning", f"not scored: it has no {'mask' if name in files else 'mesh'}"), None
        try:
            shape = load_shape(cases[name], reading, fill_tunnels=False)
            found = evaluate_mesh(read_mesh(files[name]), shape, marks.get(cases[name].path, {}), paper=paper)
        except InputError as error:
            return CaseResult(name, "failed", str(error)), None

        values = {key: round(value, 5) for key, value in asdict(found.score).items()}
        return CaseResult(name, "warning" if found.warnings else "ok", "; ".join(found.warnings), values), found

    names = sorted(files.keys() | cases.keys())
    settings = {"meshes": Path(meshes), "reading": reading, "paper": paper}
    given = [masks] if isinstance(masks, str | Path) else masks
    inputs = [meshes, landmarks, *given, *files.values(), *cases.values()]
    with one_run("evaluate", Path(out), settings, inputs=inputs, overwrite=overwrite) as staged, one_thread_each():
        results, scored = zip(*progress(parallel_map(measure, names), "evaluate", len(names)), strict=True)
        rows = [{"case": r.case, "status": r.status, "message": r.message, **r.values} for r in results]
        write_table(staged / "summary.csv", rows)

        means = {key: round(value, 4) for key, value in cohort_measures([case for case in scored if case]).items()}
        write_table(staged / "cohort.csv", [{"measure": key, "value": value} for key, value in means.items()])

    _logger.info("%s", ", ".join(f"{key} {value:g}" for key, value in means.items()))
    return BatchResult(Path(out), results)


def _mesh_files(meshes: Path, mask_names: list[str], out: Path) -> dict[str, Path]:
    """By name. One mesh and one mask belong together, whatever their names."""
    from hndf_med.evaluation.shape_sets import meshes_in
    from hndf_med.io.discovery import find_cases

    files = {case.name: case.path for case in find_cases(meshes_in(meshes), out=out) if case.is_mesh}
    if meshes.is_file() and len(mask_names) == 1:
        return {mask_names[0]: meshes}
    if files.keys().isdisjoint(mask_names):
        raise InputError(f"{meshes}: no mesh is named as a mask is, such as {mask_names[0]}. Rename the meshes.")
    return files
