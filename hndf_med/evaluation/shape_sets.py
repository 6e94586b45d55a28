"""Read a set of shapes for comparison with another, keeping only what the measures need."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from hndf_med.api.folder import RegisteredFolder
from hndf_med.errors import InputError
from hndf_med.evaluation.realism import Profile, profile
from hndf_med.geometry.surface import Surface, unmirrored
from hndf_med.geometry.validity import crossing_pairs
from hndf_med.io.cases import Case
from hndf_med.io.discovery import find_cases
from hndf_med.io.labels import Label, as_labels, name_key
from hndf_med.io.meshes import MESH_SUFFIXES, read_mesh
from hndf_med.io.records import SUMMARY, read_run
from hndf_med.progress import progress
from hndf_med.shapes.load import load_shape
from hndf_med.shapes.reading import Reading
from hndf_med.threads import parallel_map


@dataclass(frozen=True)
class ShapeSource:
    """A folder or a manifest, a reader for each of its shapes, and the cases that those read."""

    path: Path
    readers: Mapping[str, Callable[[], Surface]]
    cases: Sequence[Case] = ()


@dataclass(frozen=True, eq=False)
class ShapeSet:
    """A set's shapes in random order. Only the first few keep their `surfaces`. `crossed` is None if not counted."""

    names: list[str]
    profiles: list[Profile]
    surfaces: list[Surface]
    crossed: int | None = None

    def part(self, start: int, stop: int) -> "ShapeSet":
        return ShapeSet(self.names[start:stop], self.profiles[start:stop], self.surfaces[start:stop])


def find_shapes(
    path: Path,
    *,
    labels: Sequence[Label] = (),
    organ: str | None = None,
    split: str = "training",
    out: Path | None = None,
) -> ShapeSource:
    """The shapes of a registered or generated folder, or of any input that register takes, but not of `out`."""
    run = read_run(path)
    organs = organs_in(path)
    if organs and name_key(organ or "") not in map(name_key, organs):
        raise InputError(f"{path}: holds several organs. Choose one with `organ=`: {', '.join(organs)}.")

    if run and run.command == "register":
        folder = RegisteredFolder(
            path, next((name for name in organs if name_key(name) == name_key(organ or "")), None)
        )
        patients = [name for name in folder.cases if name not in folder.copies]
        return ShapeSource(path, {name: partial(_of_one_handedness, folder, name) for name in patients})

    def read(case: Case) -> Surface:
        if case.is_mesh:
            return read_mesh(case.path)  # not cleaned, since its faults are being counted
        return load_shape(case, Reading(labels=as_labels(labels), organ=organ)).surface

    cases = [Case(name, file) for name, file in organ_meshes(path, organ).items()] if organ else []
    cases = cases or find_cases(meshes_in(path), labels=labels or ([organ] if organ else []), split=split, out=out)
    return ShapeSource(path, {case.name: partial(read, case) for case in cases}, cases)


def meshes_in(path: Path) -> Path:
    """A result's own folder of meshes, which leaves out the masks that may lie beside them. Else `path` itself."""
    return path / "meshes" if (path / "meshes").is_dir() else path


def organs_in(path: Path) -> tuple[str, ...]:
    """The organs of a registered or generated folder, or of its folder of meshes, if it has several."""
    folder = path.resolve().parent if path.resolve().name == "meshes" else path
    organs = RegisteredFolder(folder).organs if read_run(folder) and (folder / SUMMARY).is_file() else ()
    return organs if len(organs) > 1 else ()


def organ_meshes(path: Path, organ: str) -> dict[str, Path]:
    """By case, the meshes that lie as CASE/ORGAN."""
    files = (file for file in sorted(meshes_in(path).glob("[!.]*/*")) if file.suffix.lower() in MESH_SUFFIXES)
    return {file.parent.name: file for file in files if name_key(file.stem) == name_key(organ)}


def _of_one_handedness(folder: RegisteredFolder, case: str) -> Surface:
    """The template's, which is that of every generated organ."""
    return unmirrored(folder.surface(case))


def read_shapes(source: ShapeSource, role: str, *, keep: int, seed: int, count_crossed: bool = False) -> ShapeSet:
    """Names often follow hospitals or dates, so the order is shuffled. Each `role` gets its own random numbers."""
    entropy = (seed, zlib.crc32(role.encode()))
    listed = list(source.readers)
    names = [listed[index] for index in np.random.default_rng(entropy).permutation(len(listed))]

    def read(index: int) -> tuple[Profile, Surface, bool]:
        surface = source.readers[names[index]]()
        crosses = count_crossed and len(crossing_pairs(surface)) > 0
        return profile(surface, np.random.default_rng((*entropy, index + 1))), surface, crosses

    profiles = []
    surfaces: list[Surface] = []
    crossed = 0
    for summary, surface, crosses in progress(parallel_map(read, range(len(names))), f"read {role}", len(names)):
        profiles.append(summary)
        crossed += crosses
        if len(surfaces) < keep:
            surfaces.append(surface)
    return ShapeSet(names, profiles, surfaces, crossed if count_crossed else None)
