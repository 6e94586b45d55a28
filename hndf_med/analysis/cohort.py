"""The meshes of a registered folder, or of any folder in which they share their triangles, ready to be compared."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from scipy.sparse.csgraph import connected_components

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Faces, Points
from hndf_med.geometry.surface import Surface, unmirrored
from hndf_med.geometry.validity import directed_edges
from hndf_med.io.discovery import find_cases
from hndf_med.io.meshes import MESH_SUFFIXES, read_mesh
from hndf_med.io.records import RUN_RECORD, SUMMARY, read_run
from hndf_med.registration.exclusions import LeftOut
from hndf_med.registration.folder import RegisteredFolder


@dataclass(frozen=True)
class Origin:
    """A case's name in its own folder, that folder if `register` wrote it, and in a study of both sides its side."""

    case: str
    folder: RegisteredFolder | None = None
    side: str = ""


@dataclass(frozen=True, eq=False)
class Cohort:
    """Meshes that share one triangle list.

    Attributes:
        names: The cases.
        vertices: (cases, vertices, 3), none of them mirrored.
        faces: The triangles.
        warnings: What registration warned of, for the cases where it did.
        without_mesh: The folder's other cases.
        organ: The model's organ, if known.
        model_hash: The model's hash, if known.
        mirrored: The cases that were mirror images, and whose left and right have been swapped.
        origins: Of every case, those without a mesh included.
        copies: For each case whose input repeated another's, that other case.
        inputs: The folders of results and the files that were read.
    """

    names: tuple[str, ...]
    vertices: Points
    faces: Faces
    warnings: Mapping[str, str] = field(default_factory=dict)
    without_mesh: tuple[LeftOut, ...] = ()
    organ: str = "organ"
    model_hash: str = ""
    mirrored: frozenset[str] = frozenset()
    origins: Mapping[str, Origin] = field(default_factory=dict)
    copies: Mapping[str, str] = field(default_factory=dict)
    inputs: tuple[Path, ...] = ()

    @property
    def surfaces(self) -> list[Surface]:
        return [Surface(vertices, self.faces) for vertices in self.vertices]


def load_cohort(folder: str | Path, *, like: Surface | None = None) -> Cohort:
    """`like` settles which handedness a plain folder's meshes are given, if it has their triangles."""
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder}: is not a folder. Give the one that hndf-med register wrote, or one of meshes.")
    if (folder / SUMMARY).is_file() and ((folder / "meshes").is_dir() or read_run(folder)):
        return _registered(RegisteredFolder(folder))
    return _plain(folder, like)


def load_both_sides(right: str | Path, left: str | Path) -> Cohort:
    """One cohort of two folders that name their cases alike. Each name gets its side as an ending."""
    first = load_cohort(right)
    second = load_cohort(left, like=first.surfaces[0])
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
        inputs=first.inputs + second.inputs,
    )


def is_comparable(cohort: Cohort, mesh: Surface, model_hash: str) -> bool:
    """Whether the cohort has that mesh's triangles, and was not registered with another model."""
    other_model = model_hash and cohort.model_hash and model_hash != cohort.model_hash
    return same_triangles(cohort.surfaces[0], mesh) and not other_model


def same_triangles(one: Surface, other: Surface) -> bool:
    """Whichever way they wind: tools that mirror a mesh reverse its triangles."""
    return len(one.vertices) == len(other.vertices) and np.array_equal(np.sort(one.faces), np.sort(other.faces))


def _of_one_handedness(side: Cohort) -> Cohort:
    """Warn of the cases of one side that were fitted the other way round, as a nearly symmetric organ can be."""
    mostly_mirrored = 2 * len(side.mirrored) >= len(side.names)
    doubt = f"was {'not ' if mostly_mirrored else ''}fitted as a mirror image, unlike the rest of its side"
    warnings = dict(side.warnings)
    for case in side.names:
        if (case in side.mirrored) != mostly_mirrored:
            warnings[case] = f"{warnings[case]}; {doubt}" if case in warnings else doubt
    return replace(side, warnings=warnings)


def _registered(folder: RegisteredFolder) -> Cohort:
    if not folder.cases:
        raise InputError(f"{folder.path}: holds no registered case. See its summary.csv for why they failed.")
    surfaces = {case: folder.surface(case) for case in folder.cases}
    _check_triangles(folder.path, surfaces)
    return replace(
        _stacked(surfaces, surfaces[folder.cases[0]].faces),
        warnings=folder.warnings,
        without_mesh=folder.without_mesh,
        organ=folder.organ or Cohort.organ,
        model_hash=folder.model_hash,
        origins={row["case"]: Origin(row["case"], folder) for row in folder.summary},
        copies=folder.copies,
        inputs=(folder.path,),
    )


def _plain(folder: Path, like: Surface | None) -> Cohort:
    files = _mesh_files(folder)
    if not files:
        raise InputError(
            f"{folder}: has neither {SUMMARY} nor meshes. Give the folder that hndf-med register wrote, or a folder "
            "of meshes that share their triangles."
        )
    surfaces = {case.name: read_mesh(case.path) for case in find_cases(files)}
    _check_triangles(folder, surfaces)
    first = next(iter(surfaces.values()))
    edges = directed_edges(first)
    if (edges != edges.T).nnz or connected_components(edges)[0] > 1:
        raise InputError(f"{folder}: its meshes are not one closed surface each. Mend them, or register them first.")

    # With no template to say which handedness is the mirrored one, it is the rarer.
    inside_out = [first.with_vertices(surface.vertices).is_inside_out for surface in surfaces.values()]
    faces = np.ascontiguousarray(first.faces[:, ::-1]) if np.mean(inside_out) > 0.5 else first.faces
    cohort = _stacked(surfaces, like.faces if like and same_triangles(like, first) else faces)

    # The meshes of a registered folder keep their warnings when they are given without it.
    parent = folder.resolve().parent
    is_part_of_results = folder.resolve().name == "meshes" and read_run(parent) and (parent / SUMMARY).is_file()
    warnings = RegisteredFolder(parent).warnings if is_part_of_results else {}
    warnings = {case: text for case, text in warnings.items() if case in surfaces}
    return replace(cohort, warnings=warnings, origins={name: Origin(name) for name in surfaces}, inputs=tuple(files))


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


def _check_triangles(folder: Path, surfaces: Mapping[str, Surface]) -> None:
    first = next(iter(surfaces))
    for case, surface in surfaces.items():
        if not same_triangles(surface, surfaces[first]):
            raise InputError(
                f"{folder}: the meshes of {first} and {case} have different triangles. "
                "Register all cases with one model, and do not remesh them."
            )


def _stacked(surfaces: Mapping[str, Surface], faces: Faces) -> Cohort:
    """A mesh that is inside out under the shared `faces` is a mirror image."""
    shared = {name: Surface(surface.vertices, faces) for name, surface in surfaces.items()}
    vertices = np.stack([unmirrored(surface).vertices for surface in shared.values()])
    mirrored = frozenset(name for name, surface in shared.items() if surface.is_inside_out)
    return Cohort(tuple(shared), vertices, faces, mirrored=mirrored)
