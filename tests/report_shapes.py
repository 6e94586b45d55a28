"""Small shapes and folders of results for the tests of pictures and reports."""

import json
import re
from functools import cache
from types import SimpleNamespace

import numpy as np
from scipy.spatial import ConvexHull

from hndf_med.analysis.cohort import Cohort
from hndf_med.analysis.statistics import estimate_effect, model_cohort
from hndf_med.analysis.study import Study
from hndf_med.analysis.subjects import Design
from hndf_med.geometry.spaces import unit
from hndf_med.geometry.surface import Surface
from hndf_med.io.meshes import write_mesh
from hndf_med.io.tables import write_table
from hndf_med.jobs.runs import one_run
from hndf_med.registration.exclusions import LeftOut
from hndf_med.registration.folder import mesh_path, write_fit
from hndf_med.shapes.shape import Shape


@cache
def ball(count=400):
    heights, turns = np.linspace(-1, 1, count + 2)[1:-1], np.arange(count) * np.pi * (3 - 5**0.5)
    rings = np.sqrt(1 - heights**2)
    points = np.c_[rings * np.cos(turns), rings * np.sin(turns), heights]
    faces = ConvexHull(points).simplices.astype(np.int64)
    inward = np.linalg.det(points[faces]) < 0
    faces[inward] = faces[inward, ::-1]
    return Surface(points, faces)


def ellipsoid(radii=(30, 20, 12), centre=(0, 0, 0)):
    return ball().with_vertices(ball().vertices * radii + centre)


def blobs(count, seed, scale=1.0):
    """Lumpy shapes that vary in enough ways that no two are alike."""
    rng, sphere = np.random.default_rng(seed), ball()
    for _ in range(count):
        lumps = np.exp(6 * (sphere.vertices @ unit(rng.normal(size=(12, 3))).T - 1)) @ rng.normal(0, 0.25, 12)
        yield sphere.with_vertices(scale * sphere.vertices * (30, 20, 12) * np.exp(lumps)[:, None])


def write_generated(folder, surfaces):
    names = [f"shape_{index:03}" for index in range(len(surfaces))]
    for name, surface in zip(names, surfaces, strict=True):
        write_mesh(mesh_path(folder, name, "vtp"), surface)
    write_table(folder / "summary.csv", [{"case": name} for name in names])
    return folder


def write_registered(folder, cases):
    """`cases` are (summary row, surface, distances, mask). The folder has no model: tests stand one in."""
    rows = []
    with one_run("register", folder, {}) as staged:
        for row, surface, distance_mm, mask in cases:
            rows.append(row)
            if surface is not None:
                seen, warp = np.isfinite(distance_mm), SimpleNamespace(arrays=dict)
                fit = SimpleNamespace(surface=surface, distance_mm=np.nan_to_num(distance_mm), seen=seen, warp=warp)
                write_mesh(mesh_path(staged, row["case"], "vtp"), surface)
                write_fit(staged, Shape(row["case"], surface, mask=mask, grid=mask and mask.grid), fit)
        write_table(staged / "summary.csv", rows)
    return folder


def content_of(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page.read_text(encoding="utf-8"))[1])


def study_of(surfaces, groups):
    """A study of two groups, by the real statistics. `groups` holds 0 or 1 for each surface."""
    names, rng = tuple(f"case_{index:03}" for index in range(len(surfaces))), np.random.default_rng(0)
    cohort = Cohort(
        organ="blob",
        model_hash="",
        names=names,
        vertices=np.stack([surface.vertices for surface in surfaces]),
        faces=surfaces[0].faces,
        warnings={},
    )
    model, baseline, quality, cases = model_cohort(cohort, names, remove_size=False, rng=rng)
    levels = ("control", "patient")
    design = Design(
        column="group",
        groups=levels,
        values={name: levels[group] for name, group in zip(names, groups, strict=True)},
        covariates=(),
        left_out=(),
        tested=np.array(groups, float),
        nuisance=np.ones((len(names), 1)),
    )
    effect = estimate_effect(design, cases, model.mean, permutations=200, rng=rng)
    return Study("blob", model, quality, cases, (effect,), (LeftOut("case_x", "is not in subjects.csv"),)), baseline
