"""Organs whose maps to the template are known in closed form."""

import numpy as np
from cohorts import RADII_MM, ball
from scipy.spatial.transform import Rotation

from hndf_med.geometry.spaces import affine_from, lattice
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.propagation.belonging import Owner
from hndf_med.propagation.loading import load_transferable
from hndf_med.propagation.mirrored import Mending
from hndf_med.propagation.organs import MappedOrgan

MESH = ball().with_vertices(ball().vertices * RADII_MM)
TEMPLATE = MappedOrgan(None, MESH)


def centres(grid):
    return lattice(grid.affine, grid.shape)


def patient(name, bend, shift, *, mirror=1, misfit=1.0):
    """The template bent and moved, in an oblique scan. Its true organ is `misfit` times the size of its mesh."""

    def to_patient(points):
        return (points + bend * points[..., :1] ** 2 * [0, 1, 0]) * [mirror, 1, 1] + shift

    def to_template(points):
        points = (points - shift) * [mirror, 1, 1]
        return points - bend * points[..., :1] ** 2 * [0, 1, 0]

    axes = Rotation.from_euler("z", 15, degrees=True).as_matrix() * [-1.5, 1.5, 2]
    grid = Grid((70, 64, 24), affine_from(axes, shift - axes @ [35, 32, 12]))
    mask = Volume(np.linalg.norm(to_template(centres(grid)) / RADII_MM, axis=-1) < misfit, grid.affine)
    return MappedOrgan(name, MESH.with_vertices(to_patient(MESH.vertices)), to_template, to_patient, mask, grid)


ONE = patient("one", 0.008, np.array([100, 0, -300]))
OTHER = patient("other", -0.008, np.array([-50, 20, 90]), misfit=1.1)


def parts(organ, cut_mm=0):
    """Three parts of the organ, with a neighbour's label all round it."""
    x, y, _ = np.moveaxis(organ.to_template(centres(organ.grid)), -1, 0)
    labels = np.where(x > 10, 300, np.where(y > cut_mm, 1, 2))
    return Volume(np.where(organ.mask.voxels, labels, 9).astype(np.uint16), organ.grid.affine)


def lesion(organ, centre, radius_mm=8, grid=None):
    """A ball round a place on the template."""
    return np.linalg.norm(organ.to_template(centres(grid or organ.grid)) - centre, axis=-1) < radius_mm


def loaded(path, source, **options):
    """`source` is an organ, or its Mending."""
    return load_transferable(path, Owner(source if isinstance(source, Mending) else Mending(source)), **options)


def carried(path, source, target, **options):
    content = loaded(path, source, **options)
    out = path.with_name(f"carried{content.suffix}")
    return out, content.write(target, out)
