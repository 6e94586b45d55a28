"""How well a file's content follows an organ's outline, which tells whose it is and which way round it lies."""

import numpy as np

from hndf_med.geometry.resampling import nearest_values, nearest_voxels
from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.propagation.organs import MappedOrgan

_FIT_ERROR = 0.005  # of the organ's length: how far a registered mesh may well lie from its mask
_DETAIL = 0.8  # second differences over first ones: 0 on a ramp, 1 at a step, and 1.7 in noise


def tolerance_mm(organ: MappedOrgan) -> float:
    """A point this near the mesh lies on the organ's surface."""
    return _FIT_ERROR * organ.length_mm


def labels_at_outline(labels: Volume, organ: MappedOrgan) -> tuple[Array, Array]:
    """For each vertex: whether there is a label just inside it, and whether that label ends there."""
    inner, outer = (nearest_values(labels, points) for points in _either_side(organ, labels.grid))
    return inner != 0, (inner != 0) & (inner != outer)


def touches_outline(labels: Volume, organ: MappedOrgan) -> bool:
    """Whether a label lies just outside some vertex."""
    return bool(nearest_values(labels, _either_side(organ, labels.grid)[1]).any())


def edge_at_outline(image: Volume, organ: MappedOrgan) -> float:
    """|mean(sign(inside - outside))| over the vertices: 1 if the organ stands out all round, and 0 if it is absent."""
    inner, _, outer = _profiles(image, organ)
    return abs(float(np.sign(inner - outer).sum())) / len(organ.surface.vertices)


def has_detail(image: Volume, organ: MappedOrgan) -> bool:
    """False for a field as smooth as a dose or a distance, which shows no edge even when it is the right one."""
    inner, middle, outer = _profiles(image, organ)
    return bool(np.abs(inner - 2 * middle + outer).sum() > _DETAIL * np.abs(inner - outer).sum())


def _profiles(image: Volume, organ: MappedOrgan) -> Array:
    """(3, vertices) values just inside, on and just outside the outline, wherever the image has all three."""
    inner, outer = _either_side(organ, image.grid)
    found = [nearest_voxels(image.grid, points) for points in (inner, organ.surface.vertices, outer)]
    values = np.array([image.voxels[index] for index, _ in found], float)
    return values[:, np.all([within for _, within in found], axis=0) & np.isfinite(values).all(axis=0)]


def _either_side(organ: MappedOrgan, grid: Grid) -> tuple[Points, Points]:
    """Points inside and outside each vertex, far enough from it to clear a voxel of the mask and one of `grid`."""
    normals = organ.surface.outward_normals
    voxel_edges = np.hstack([grid.affine[:3, :3], organ.mask.affine[:3, :3]])
    distance_mm = np.abs(normals @ voxel_edges).sum(axis=1) / 2 + tolerance_mm(organ)
    step = distance_mm[:, None] * normals
    return organ.surface.vertices - step, organ.surface.vertices + step
