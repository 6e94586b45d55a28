"""Read a set of shapes for comparison with another, keeping only what the measures need."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from hndf_med.evaluation.realism import Profile, profile
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.validity import crossing_pairs
from hndf_med.io.cases import Case
from hndf_med.io.discovery import find_cases
from hndf_med.io.labels import Label
from hndf_med.io.meshes import read_mesh
from hndf_med.io.records import RUN_RECORD, read_record
from hndf_med.progress import progress
from hndf_med.registration.folder import RegisteredFolder
from hndf_med.shapes.load import load_shape
from hndf_med.shapes.reading import Reading
from hndf_med.threads import parallel_map

Readers = Mapping[str, Callable[[], Surface]]


@dataclass(frozen=True, eq=False)
class Sample:
    """A set's shapes in random order. Only the first few keep their `surfaces`. `crossed` is None if not checked."""

    names: list[str]
    profiles: list[Profile]
    surfaces: list[Surface]
    crossed: int | None


def find_shapes(path: Path, *, labels: Sequence[Label] = (), split: str = "training") -> Readers:
    """A reader for each shape of a registered or generated folder, or of any input that register takes."""
    run = read_record(path / RUN_RECORD)
    if run and run.origin["command"] == "register":
        folder = RegisteredFolder(path)
        return {name: partial(folder.surface, name) for name in folder.cases}

    def read(case: Case) -> Surface:  # meshes are not cleaned, since their faults are being counted
        return (
            read_mesh(case.path) if case.is_mesh else load_shape(case, Reading(labels=tuple(map(str, labels)))).surface
        )

    inputs = path / "meshes" if (path / "meshes").is_dir() else path  # not the masks that may lie beside them
    return {case.name: partial(read, case) for case in find_cases(inputs, labels=labels, split=split)}


def read_sample(readers: Readers, role: str, *, keep: int, seed: int, check: bool = False) -> Sample:
    """Names often follow hospitals or dates, so the order is shuffled. Each `role` gets its own random numbers."""
    entropy = (seed, zlib.crc32(role.encode()))
    listed = list(readers)
    names = [listed[index] for index in np.random.default_rng(entropy).permutation(len(listed))]

    def read(index: int) -> tuple[Profile, Surface, bool]:
        surface = readers[names[index]]()
        crossed = check and len(crossing_pairs(surface)) > 0
        return profile(surface, np.random.default_rng((*entropy, index + 1))), surface, crossed

    profiles, surfaces, crossed = [], list[Surface](), 0
    for summary, surface, crosses in progress(parallel_map(read, range(len(names))), f"read {role}", len(names)):
        profiles.append(summary)
        surfaces += [surface] if len(surfaces) < keep else []
        crossed += crosses
    return Sample(names, profiles, surfaces, crossed if check else None)
