"""A made anatomy of five small ellipsoids, each of which says nothing by itself of the way that it lies."""

from dataclasses import replace
from functools import cache

import igl
import numpy as np

from hndf_med.geometry.spaces import affine_from
from hndf_med.geometry.surface import Surface
from hndf_med.model.anatomy import Anatomy
from hndf_med.model.layout import Layout
from hndf_med.settings import Architecture
from hndf_med.training.untrained import model_around

# Centres and radii in millimetres. `pouch` touches `body`.
ORGANS = {
    "body": ((-25, -10, 25), (30, 24, 20)),
    "pouch": ((-25, -43, 25), (13, 9, 11)),
    "lump": ((50, 15, 35), (17, 13, 15)),
    "bean_left": ((35, 25, -35), (11, 9, 17)),
    "bean_right": ((-35, 25, -40), (11, 9, 17)),
}


def ellipsoid(centre, radii):
    vertices, faces = igl.upsample(*igl.icosahedron(), 3)
    return Surface(vertices / np.linalg.norm(vertices, axis=1, keepdims=True) * radii + centre, faces)


def moved(shift):
    return affine_from(np.eye(3), np.array(shift, float))


def made_cohort(patients=20):
    """Centres and volumes, each patient with an origin and a size of their own."""
    rng = np.random.default_rng(0)
    centres, radii = np.array(list(ORGANS.values()), float).transpose(1, 0, 2)
    centres = centres + rng.normal(0, 4, (patients, *centres.shape)) + rng.normal(0, 200, (patients, 1, 3))
    volumes = radii.prod(1) * 4 * np.pi / 3000 * rng.lognormal(0, 0.15, (patients, len(radii)))
    return centres, volumes * rng.lognormal(0, 0.2, (patients, 1))


@cache
def made_anatomy():
    architecture = Architecture(vertices=400)
    parts = [model_around(organ, ellipsoid(*ORGANS[organ]), architecture) for organ in list(ORGANS)[:-1]]
    across = np.subtract(ORGANS["bean_right"][0], ORGANS["bean_left"][0])
    parts.append(replace(parts[-1], organ="bean_right", to_mm=moved(across) @ parts[-1].to_mm))
    return Anatomy(parts, Layout.of(*made_cohort()))
