"""Read a cohort from a registered folder, from two of them, or from any folder of meshes that share triangles."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.sparse.csgraph import connected_components

from hndf_med.analysis.cohort import Cohort, Origin, check_triangles, is_comparable, same_triangles, stacked
from hndf_med.analysis.registered import Choice, registered_cohort, seen_parts
from hndf_med.api.folder import RegisteredFolder
from hndf_med.errors import InputError
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.validity import directed_edges
from hndf_med.io.discovery import find_cases
from hndf_med.io.meshes import MESH_SUFFIXES, read_mesh
from hndf_med.io.records import RUN_RECORD, SUMMARY, read_run
from hndf_med.registration.exclusions import LeftOut


def load_cohort(folder: str | Path, choice: Choice = Choice(), *, like: Surface | None = None) -> Cohort:
    """`like` settles which handedness a plain folder's meshes are given, if it has their triangles."""
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder}: is not a folder. Give the one that hndf-med register wrote, or one of meshes.")
    results = open_results(folder)
    return registered_cohort(results, choice) if results else _plain(folder, like)


def open_results(folder: Path) -> RegisteredFolder | None:
    """None for a plain folder of meshes. The meshes of several organs are never that, even without their folder."""
    if (folder / SUMMARY).is_file() and ((folder / "meshes").is_dir() or read_run(folder)):
        return RegisteredFolder(folder)
    results = _results_round(folder)
    return results if results and len(results.organs) > 1 else None


def load_both_sides(right: str | Path, left: str | Path, choice: Choice = Choice()) -> Cohort:
    """One cohort of two folders that name their cases alike. Each name gets its side as an ending."""
    first = load_cohort(right, choice)
    if first.organs.are_several:
        raise InputError(f"{right}: holds several organs, and `left=` compares two sides of one. Name it in `organs=`.")
    second = load_cohort(left, choice, like=first.surfaces[0])
    if not is_comparable(second, first.surfaces[0], first.model_hash):
        raise InputError(
            f"{left}: its meshes do not correspond to those of {right}. Register both sides with one model, and the "
            "side that is its mirror image with `situs_inversus=True`."
        )
    sides = {"right": _of_one_handedness(first), "left": _of_one_handedness(second)}.items()
    return replace(
        first,
        names=tuple(f"{case}_{side}" for side, part in sides for case in part.names),
        vertices=np.concatenate([first.vertices, second.vertices]),
        warnings={f"{case}_{side}": text for side, part in sides for case, text in part.warnings.items()},
        without_mesh=tuple(LeftOut(f"{c.name}_{side}", c.reason) for side, part in sides for c in part.without_mesh),
        mirrored=frozenset(f"{case}_{side}" for side, part in sides for case in part.mirrored),
        origins={f"{c}_{side}": replace(o, side=side) for side, part in sides for c, o in part.origins.items()},
        copies={f"{c}_{side}": f"{other}_{side}" for side, part in sides for c, other in part.copies.items()},
        seen_parts={f"{c}_{side}": seen for side, part in sides for c, seen in part.seen_parts.items()},
        inputs=first.inputs + second.inputs,
    )


def _of_one_handedness(side: Cohort) -> Cohort:
    """Warn of the cases of one side that were fitted the other way round, as a nearly symmetric organ can be."""
    mostly_mirrored = 2 * len(side.mirrored) >= len(side.names)
    doubt = f"was {'not ' if mostly_mirrored else ''}fitted as a mirror image, unlike the rest of its side"
    warnings = dict(side.warnings)
    for case in side.names:
        if (case in side.mirrored) != mostly_mirrored:
            warnings[case] = f"{warnings[case]}; {doubt}" if case in warnings else doubt
    return replace(side, warnings=warnings)


def _plain(folder: Path, like: Surface | None) -> Cohort:
    files = _mesh_files(folder)
    if not files:
        raise InputError(
            f"{folder}: has neither {SUMMARY} nor meshes. Give the folder that hndf-med register wrote, or a folder "
            "of meshes that share their triangles."
        )
    surfaces = {case.name: read_mesh(case.path) for case in find_cases(files)}
    check_triangles(folder, surfaces)
    first = next(iter(surfaces.values()))
    edges = directed_edges(first)
    if (edges != edges.T).nnz or connected_components(edges)[0] > 1:
        raise InputError(f"{folder}: its meshes are not one closed surface each. Mend them, or register them first.")

    # With no template to say which handedness is the mirrored one, it is the rarer.
    inside_out = [first.with_vertices(surface.vertices).is_inside_out for surface in surfaces.values()]
    faces = np.ascontiguousarray(first.faces[:, ::-1]) if np.mean(inside_out) > 0.5 else first.faces
    cohort = stacked(surfaces, like.faces if like and same_triangles(like, first) else faces)

    # The meshes of a registered folder keep their warnings and their inferred parts when they are given without it.
    results = _results_round(folder)
    warnings = results.warnings if results else {}
    warnings = {case: text for case, text in warnings.items() if case in surfaces}
    sides = results.sides if results else {}
    origins = {name: Origin(name, side=sides.get(name, "")) for name in surfaces}
    seen = {case: own for case, own in seen_parts(results).items() if case in surfaces} if results else {}
    return replace(cohort, warnings=warnings, origins=origins, seen_parts=seen, inputs=tuple(files))


def _results_round(folder: Path) -> RegisteredFolder | None:
    """The results whose own folder of meshes this is."""
    parent = folder.resolve().parent
    is_part_of_results = folder.resolve().name == "meshes" and read_run(parent) and (parent / SUMMARY).is_file()
    return RegisteredFolder(parent) if is_part_of_results else None


def _mesh_files(folder: Path) -> list[Path]:
    """At any depth, without hidden files and those that a study wrote there."""
    results = set()
    for path in folder.rglob(RUN_RECORD):
        if (run := read_run(path.parent)) and run.command in ("analyze", "score"):
            results |= {path.parent / name for name in run.files}

    def is_visible(path: Path) -> bool:
        return not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)

    meshes = (path for path in folder.rglob("*") if path.suffix.lower() in MESH_SUFFIXES)
    return sorted(path for path in meshes if is_visible(path) and path not in results)
