"""Small shapes and folders of results for the tests of pictures and reports."""

import json
import re
from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
from scipy.spatial import ConvexHull

from hndf_med.api.folder import RegisteredFolder
from hndf_med.geometry.spaces import affine_from, apply_affine, unit
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.volume import Volume
from hndf_med.io.meshes import write_mesh
from hndf_med.io.tables import write_table
from hndf_med.jobs.runs import one_run
from hndf_med.registration.fit_files import mesh_path, write_fit
from hndf_med.shapes.shape import Shape


@cache
def ball(count=400):
    heights = np.linspace(-1, 1, count + 2)[1:-1]
    angles = np.arange(count) * np.pi * (3 - 5**0.5)
    rings = np.sqrt(1 - heights**2)
    points = np.c_[rings * np.cos(angles), rings * np.sin(angles), heights]
    faces = ConvexHull(points).simplices.astype(np.int64)
    inward = np.linalg.det(points[faces]) < 0
    faces[inward] = faces[inward, ::-1]
    return Surface(points, faces)


def ellipsoid(radii=(30, 20, 12), centre=(0, 0, 0)):
    return ball().with_vertices(ball().vertices * radii + centre)


def blobs(count, seed, scale=1.0):
    """Lumpy shapes that vary in enough ways that no two are alike."""
    rng = np.random.default_rng(seed)
    sphere = ball()
    for _ in range(count):
        lumps = np.exp(6 * (sphere.vertices @ unit(rng.normal(size=(12, 3))).T - 1)) @ rng.normal(0, 0.25, 12)
        yield sphere.with_vertices(scale * sphere.vertices * (30, 20, 12) * np.exp(lumps)[:, None])


def write_generated(folder, surfaces):
    names = [f"shape_{index:03}" for index in range(len(surfaces))]
    for name, surface in zip(names, surfaces, strict=True):
        write_mesh(mesh_path(folder, name, "vtp"), surface)
    write_table(folder / "summary.csv", [{"case": name} for name in names])
    return folder


def bent(surface, radius=25):
    """Curled round the front-back axis into an arch, whose box has nothing in its middle."""
    x, y, z = surface.vertices.T
    return surface.with_vertices(np.c_[(radius + z) * np.sin(x / radius), y, (radius + z) * np.cos(x / radius)])


def oblique_mask(radii, centre):
    """An ellipsoid on a rotated grid whose axes are permuted, with thick slices."""
    linear = np.array([[0, 0.8, -0.6], [0, 0.6, 0.8], [-1, 0, 0]]) * (2.0, 0.5, 0.6)
    shape = (21, 141, 121)
    affine = affine_from(linear, centre - linear @ (np.array(shape) // 2))
    points = apply_affine(affine, np.indices(shape).transpose(1, 2, 3, 0))
    return Volume(np.linalg.norm((points - centre) / radii, axis=-1) < 1, affine)


@dataclass
class MadeCase:
    """A row of summary.csv, and what lies behind it. The distance is NaN beyond the end of the scan."""

    row: dict
    surface: Surface | None = None
    distance_mm: np.ndarray | None = None
    mask: Volume | None = None
    dropped: Volume | None = None


def write_registered(folder, cases):
    """The folder has no model: report on it within `standing_in_a_model`."""
    with one_run("register", folder, {}) as staged:
        for case in cases:
            if case.surface is None:
                continue

            name = case.row["case"]
            fit = SimpleNamespace(
                surface=case.surface,
                distance_mm=np.nan_to_num(case.distance_mm),
                seen=np.isfinite(case.distance_mm),
                suspect=np.isnan(case.distance_mm),
                warp=SimpleNamespace(arrays=dict),
            )
            grid = case.mask and case.mask.grid
            write_mesh(mesh_path(staged, name, "vtp"), case.surface)
            write_fit(staged, Shape(name, case.surface, mask=case.mask, grid=grid, dropped=case.dropped), fit, None)
        write_table(staged / "summary.csv", [case.row for case in cases])
    return folder


def standing_in_a_model():
    return patch.object(RegisteredFolder, "organ_model", SimpleNamespace(organ="blob", template_mm=ellipsoid()))


def content_of(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page.read_text(encoding="utf-8"))[1])
