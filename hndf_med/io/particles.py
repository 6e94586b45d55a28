"""Particle files and projects for ShapeWorks."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from hndf_med.geometry.spaces import Points
from hndf_med.io.files import atomic

PROJECT_FILE = "shapeworks.swproj"


def particle_path(case: str, frame: str) -> Path:
    """Where, within a project's folder, a case's `local` or `world` particles lie."""
    return Path("particles", f"{case}_{frame}.particles")


def write_particles(folder: Path, case: str, *, local: Points, world: Points) -> None:
    """`local` is in the subject's own space, and `world` is the same points after alignment."""
    for frame, points in (("local", local), ("world", world)):
        with atomic(folder / particle_path(case, frame)) as temporary:
            np.savetxt(temporary, points, fmt="%.5f")


def write_project(folder: Path, meshes: Mapping[str, Sequence[Path]]) -> None:
    """List each case's meshes, one for each organ, and their particles, by paths relative to `folder`."""
    subjects = []
    for case, files in meshes.items():
        subject = {"name": case}
        for domain, mesh in enumerate(files, 1):
            name = mesh.relative_to("meshes").with_suffix("").as_posix()
            subject |= {
                f"shape_{domain}": mesh.as_posix(),
                f"groomed_{domain}": mesh.as_posix(),  # without it ShapeWorks draws no mean or mode surface
                f"local_particles_{domain}": particle_path(name, "local").as_posix(),
                f"world_particles_{domain}": particle_path(name, "world").as_posix(),
            }
        subjects.append(subject)

    with atomic(folder / PROJECT_FILE) as temporary:
        temporary.write_text(json.dumps({"data": subjects}, indent=1), encoding="utf-8")
