"""Small masks and meshes that the input tests make for themselves."""

from dataclasses import replace

import igl
import nibabel as nib
import numpy as np

from hndf_med.geometry.spaces import LPS_TO_RAS, affine_from, apply_affine, unit
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.voxelise import mask_of
from hndf_med.io.discovery import find_cases
from hndf_med.io.labels import as_labels
from hndf_med.shapes.load import load_shape
from hndf_med.shapes.reading import Reading

AFFINE = affine_from(np.diag([0.9, 1.1, 1.6]), np.array([-20.0, 35.0, 110.0]))  # LPS


def ball(centre, radius, shape=(44, 36, 30)):
    offsets = np.moveaxis(np.indices(shape), 0, -1) - np.array(centre)
    return np.linalg.norm(offsets / radius, axis=-1) < 1


def organ():
    """Two lobes, with no symmetry."""
    return (ball((17.2, 16.4, 13.3), (11, 9, 8)) | ball((29.1, 21.3, 17.2), (8, 6, 5))).astype(np.uint8)


def nifti(voxels, affine=AFFINE, kind=nib.Nifti1Image):
    return kind(voxels, LPS_TO_RAS @ affine, dtype=voxels.dtype)


def save(path, voxels, affine=AFFINE):
    path.parent.mkdir(parents=True, exist_ok=True)
    nifti(voxels, affine).to_filename(path)
    return path


def load(path, *, fill_tunnels=True, labels=(), **options):
    (case,) = find_cases(path)
    return load_shape(case, Reading(labels=as_labels(labels), **options), fill_tunnels=fill_tunnels)


def sphere(radius=1.0, centre=(0, 0, 0), levels=3):
    vertices, faces = igl.upsample(*igl.icosahedron(), levels)
    return Surface(radius * unit(vertices) + np.array(centre), faces.astype(np.int64))


def torus(major, minor, steps=96):
    u, v = np.meshgrid(*[np.arange(steps) * 2 * np.pi / steps] * 2, indexing="ij")
    ring = major + minor * np.cos(v)
    a = np.arange(steps**2).reshape(steps, steps)
    b, c, d = np.roll(a, -1, 0), np.roll(a, (-1, -1), (0, 1)), np.roll(a, -1, 1)
    faces = np.concatenate([np.stack(corners, -1).reshape(-1, 3) for corners in ((a, b, c), (a, c, d))])
    return Surface(np.stack([ring * np.cos(u), ring * np.sin(u), minor * np.sin(v)], -1).reshape(-1, 3), faces)


def together(first, second):
    return Surface(np.r_[first.vertices, second.vertices], np.r_[first.faces, second.faces + len(first.vertices)])


def club(seed, mirrored=False):
    """A twisted club with a head and a tail, in two parts, and its tip."""
    rng, ball = np.random.default_rng(seed), sphere(levels=4)
    x, y, z = (ball.vertices * (30, 13, 11) * rng.uniform(0.9, 1.1, 3)).T
    bend, girth = rng.uniform(0.8, 1.2, 2), 1 - x / 90
    points = np.c_[x, y * girth + bend[0] * x**2 / 45, z * girth + bend[1] * x**3 / 2000 + x / 4]
    mask = mask_of(ball.with_vertices(points * (1, 1, -1 if mirrored else 1)), np.array([1.0]))
    parts = 1 + (np.indices(mask.voxels.shape)[0] > len(mask.voxels) / 2)
    inside = apply_affine(mask.affine, np.argwhere(mask.voxels))
    return replace(mask, voxels=(mask.voxels * parts).astype(np.uint8)), inside[inside.sum(1).argmax()]
