"""Small cohorts in known correspondence, and folders laid out as register leaves them."""

from functools import cache
from pathlib import Path

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from hndf_med.analysis.design import make_design
from hndf_med.analysis.subjects import Subjects
from hndf_med.analysis.variables import Question
from hndf_med.geometry.surface import Surface
from hndf_med.io.meshes import write_mesh
from hndf_med.io.tables import write_table

RADII_MM = np.array([40.0, 25.0, 15.0])


@cache
def ball(count=400):
    height = (np.arange(count) + 0.5) / count * 2 - 1
    angle = np.arange(count) * np.pi * (3 - 5**0.5)
    ring = np.sqrt(1 - height**2)
    points = np.c_[ring * np.cos(angle), ring * np.sin(angle), height]
    faces = ConvexHull(points).simplices.astype(np.int64)
    return Surface(points, np.where(np.linalg.det(points[faces])[:, None] > 0, faces, faces[:, ::-1]))


def organ(rng, count=400):
    """An ellipsoid with smooth random swellings of about a millimetre."""
    points = ball(count).vertices
    waves = np.cos(points @ rng.normal(0, 2.5, (3, 8)) + rng.uniform(0, 7, 8)).sum(1)
    return ball(count).with_vertices(points * RADII_MM * rng.normal(1, 0.03, 3) + 0.5 * waves[:, None] * points)


def bumped(surface, vertex, height_mm, width_mm=8):
    distance = np.linalg.norm(surface.vertices - surface.vertices[vertex], axis=1)
    rise = height_mm * np.exp(-0.5 * (distance / width_mm) ** 2)
    return surface.with_vertices(surface.vertices + rise[:, None] * surface.vertex_normals)


def posed(surface, rng):
    rotation = Rotation.from_rotvec(rng.normal(0, 0.3, 3))
    return surface.with_vertices(rotation.apply(surface.vertices) + rng.normal(0, 100, 3))


def mirrored(surface):
    return surface.with_vertices(surface.vertices * [-1, 1, 1])


def subjects_of(patient_column=None, **columns):
    """A table in memory, whose cases are named 000, 001 and so on."""
    rows = [dict(zip(columns, map(str, row), strict=True)) for row in zip(*columns.values(), strict=True)]
    return Subjects(Path("subjects.csv"), {f"{number:03}": row for number, row in enumerate(rows)}, patient_column)


def design_of(subjects, *columns, **options):
    return make_design(subjects, list(subjects.rows), Question(columns, **options))


def write_plain_folder(path, surfaces, suffix="vtp"):
    for name, surface in surfaces.items():
        write_mesh(path / f"{name}.{suffix}", surface)
    return path


def write_folder(path, surfaces, *, warned=(), failed=()):
    write_plain_folder(path / "meshes", surfaces)
    statuses = dict.fromkeys(surfaces, "ok") | dict.fromkeys(warned, "warning") | dict.fromkeys(failed, "failed")
    rows = [{"case": name, "status": s, "message": "" if s == "ok" else "a cause"} for name, s in statuses.items()]
    write_table(path / "summary.csv", rows)
    return path
