"""Particle files and projects for ShapeWorks."""

import json
from collections.abc import Mapping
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


def write_project(folder: Path, meshes: Mapping[str, Path]) -> None:
    """List each case's mesh and particles, by paths relative to `folder`."""
    subjects = [
        {
            "name": case,
            "shape_1": mesh.as_posix(),
            "groomed_1": mesh.as_posix(),  # without it ShapeWorks draws no mean or mode surface
            "local_particles_1": particle_path(case, "local").as_posix(),
            "world_particles_1": particle_path(case, "world").as_posix(),
        }
        for case, mesh in meshes.items()
    ]
    with atomic(folder / PROJECT_FILE) as temporary:
        temporary.write_text(json.dumps({"data": subjects}, indent=1), encoding="utf-8")
