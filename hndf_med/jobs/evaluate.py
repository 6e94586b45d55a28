"""The `evaluate` command."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from hndf_med.errors import InputError
from hndf_med.jobs.options import Inputs, Labels, Split
from hndf_med.jobs.results import BatchResult, CaseResult
from hndf_med.settings import Flip, Side, Space, as_tuple

if TYPE_CHECKING:
    from hndf_med.evaluation.scoring import Evaluated
    from hndf_med.geometry.spaces import Points
    from hndf_med.io.cases import Case
    from hndf_med.shapes.reading import Reading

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

    Writes OUT/summary.csv with a row for each case and organ, and OUT/cohort.csv with the means and, for meshes that
    share their triangles, measures of correspondence.

    Args:
        meshes: A mesh, a folder of meshes named as the masks are, or the folder that register wrote.
        masks: Masks, closed meshes, folders of either, or Decathlon manifests.
        out: The output folder.
        label: The organ's label numbers or names, which are joined; or all. For several organs: spleen=1 liver=5.
        split: Which of a manifest's lists to take.
        side: Which of a pair of organs that share a label.
        flip: Mend a header that mirrors the patient along this axis.
        input_space: The coordinates of meshes that do not state their own. LPS if not given; ITK-SNAP writes RAS.
        landmarks: A folder of CASE.mrk.json, CASE.fcsv or CASE.csv, to measure how well they transfer.
        paper: Measure distances to the heavily smoothed surface that the paper uses.
        overwrite: Replace files that evaluate did not write.
    """
    from hndf_med.evaluation.scoring import cohort_measures
    from hndf_med.io.discovery import find_cases
    from hndf_med.io.markups import landmark_files, read_landmarks
    from hndf_med.io.tables import write_table
    from hndf_med.jobs.runs import one_run
    from hndf_med.progress import progress
    from hndf_med.shapes.organ_labels import label_names, label_words
    from hndf_med.shapes.reading import Reading
    from hndf_med.threads import one_thread_each, parallel_map

    reading = Reading(labels=label_words(label), side=side, flip=flip, input_space=input_space)
    readings = _readings(Path(meshes), reading)
    sought = readings[""].labels if "" in readings else label_names(readings)
    cases = {case.name: case for case in find_cases(masks, labels=sought, split=split, out=out)}
    files = _mesh_files(Path(meshes), list(readings), list(cases), Path(out))
    marked = landmark_files(landmarks, list(cases.values()))
    marks = {name: read_landmarks(marked[case.path]) for name, case in cases.items() if case.path in marked}

    def measure(name: str) -> "list[tuple[CaseResult, Evaluated | None]]":
        return _score_case(name, cases.get(name), files.get(name, {}), readings, marks.get(name, {}), paper=paper)

    names = sorted(files.keys() | cases.keys())
    settings = {"meshes": Path(meshes), "reading": reading, "paper": paper}
    given = as_tuple(masks)
    inputs = [meshes, landmarks, *given, *(file for own in files.values() for file in own.values()), *cases.values()]
    with one_run("evaluate", Path(out), settings, inputs=inputs, overwrite=overwrite) as staged, one_thread_each():
        lines = [line for own in progress(parallel_map(measure, names), "evaluate", len(names)) for line in own]
        results = tuple(result for result, _ in lines)
        rows = [
            {"case": r.case, **_named(r.organ), "status": r.status, "message": r.message, **r.values} for r in results
        ]
        write_table(staged / "summary.csv", rows)

        means = {}
        for organ in readings:
            measures = cohort_measures([scored for result, scored in lines if scored and result.organ == organ])
            means[organ] = {key: round(value, 4) for key, value in measures.items()}
        rows = [{**_named(o), "measure": key, "value": value} for o, own in means.items() for key, value in own.items()]
        write_table(staged / "cohort.csv", rows)

    for organ, own in means.items():
        _logger.info("%s%s", organ and f"{organ}: ", ", ".join(f"{key} {value:g}" for key, value in own.items()))
    return BatchResult(Path(out), results)


def _named(organ: str) -> dict[str, str]:
    return {"organ": organ} if organ else {}


def _score_case(
    name: str,
    case: "Case | None",
    files: Mapping[str, Path],
    readings: Mapping[str, "Reading"],
    landmarks: Mapping[str, "Points"],
    *,
    paper: bool,
) -> "list[tuple[CaseResult, Evaluated | None]]":
    """A line for each organ."""
    from hndf_med.evaluation.neighbours import overlaps
    from hndf_med.evaluation.scoring import evaluate_mesh, nearest_landmarks
    from hndf_med.io.meshes import read_mesh
    from hndf_med.shapes.load import load_shape

    meshes = {}
    unreadable = {}
    for organ, file in files.items():
        try:
            meshes[organ] = read_mesh(file)
        except InputError as error:
            unreadable[organ] = str(error)
    overlap = overlaps(meshes) if meshes and len(readings) > 1 else {}

    def score(organ: str) -> "tuple[CaseResult, Evaluated | None]":
        line = partial(CaseResult, name, organ=organ)
        if organ not in files or case is None:
            return line("warning", f"not scored: it has no {'mask' if organ in files else 'mesh'}"), None
        if organ in unreadable:
            return line("failed", unreadable[organ]), None
        try:
            shape = load_shape(case, readings[organ], fill_tunnels=False)
            found = evaluate_mesh(meshes[organ], shape, nearest_landmarks(landmarks, meshes, organ), paper=paper)
        except InputError as error:
            return line("failed", str(error)), None

        values = {key: round(value, 5) for key, value in asdict(found.score).items()}
        warnings = list(found.warnings)
        if overlap:
            found = replace(found, between=overlap[organ].between)
            values["between"] = overlap[organ].between
            warnings += [f"the mesh lies inside that of {other}" for other in overlap[organ].inside]
        return line("warning" if warnings else "ok", "; ".join(warnings), values), found

    return list(map(score, readings))


def _readings(meshes: Path, reading: "Reading") -> "dict[str, Reading]":
    """By organ, if the meshes lie as CASE/ORGAN. One organ that lies as CASE goes by the empty name."""
    from hndf_med.evaluation.shape_sets import organ_meshes, organs_in
    from hndf_med.shapes.organ_labels import named_labels, organ_readings

    named = list(named_labels(reading.labels))
    organs = organs_in(meshes) or named
    if len(organs) > 1 or (named and organ_meshes(meshes, named[0])):
        return organ_readings(organs, reading)
    return {"": organ_readings(named, reading)[named[0]] if named else reading}


def _mesh_files(meshes: Path, organs: Sequence[str], mask_names: list[str], out: Path) -> dict[str, dict[str, Path]]:
    """By case and organ. One mesh and one mask belong together, whatever their names."""
    from hndf_med.evaluation.shape_sets import meshes_in, organ_meshes
    from hndf_med.io.discovery import find_cases

    files: dict[str, dict[str, Path]] = {}
    if "" in organs:
        files = {case.name: {"": case.path} for case in find_cases(meshes_in(meshes), out=out) if case.is_mesh}
        if meshes.is_file() and len(mask_names) == 1:
            return {mask_names[0]: {"": meshes}}
    for organ in filter(None, organs):
        for case, file in organ_meshes(meshes, organ).items():
            files.setdefault(case, {})[organ] = file

    if files.keys().isdisjoint(mask_names):
        example = "/".join(filter(None, (mask_names[0], organs[0])))
        raise InputError(f"{meshes}: no mesh is named as a mask is, such as {example}. Rename the meshes.")
    return files
