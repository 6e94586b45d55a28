"""The implicit template, and surfaces as level sets."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hndf_med.flow.decoder import in_box
from hndf_med.geometry.distance import signed_distance
from hndf_med.geometry.spaces import Affine, Array, Points, affine_from, apply_affine, box_affine, lattice
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.validity import is_sphere, largest_piece
from hndf_med.geometry.volume import Grid
from hndf_med.geometry.voxelise import voxelise
from hndf_med.threads import parallel_map

_SPARE_CELLS = 8
_BLURS = (0, 0.7, 1)  # in cells. More would melt a thin wall or a slender ring away


@dataclass(frozen=True, eq=False)
class ImplicitTemplate:
    """The paper's T: signed distances on a cubic grid over the box [-half_box, half_box] of model space."""

    distances: Tensor
    half_box: Tensor

    @staticmethod
    def of(surface: Surface, half_box: Array, resolution: int) -> "ImplicitTemplate":
        points = lattice(box_affine(half_box, resolution), (resolution,) * 3)
        distances = np.stack(list(parallel_map(lambda sheet: signed_distance(surface, sheet, slack=0.05), points)))
        return ImplicitTemplate(torch.tensor(distances, dtype=torch.float32), torch.tensor(half_box).float())

    def __call__(self, points: Tensor) -> Tensor:
        """Beyond the box, the distance to the box is added."""
        return self.on_grid(points) + (points.abs() - self.half_box).relu().sum(-1)

    def on_grid(self, points: Tensor) -> Tensor:
        return in_box(self.distances[None], points / self.half_box)[:, 0]

    @property
    def affine(self) -> Affine:
        return box_affine(self.half_box.cpu().numpy(), len(self.distances))

    def normals(self, half_box: Array, resolution: int, blur: float) -> Tensor:
        """(3, n, n, n) gradients of the blurred distance over another box. They fade toward the organ's middle."""
        from scipy.ndimage import gaussian_filter

        affine = box_affine(half_box, resolution)
        points = lattice(affine, (resolution,) * 3).reshape(-1, 3)
        distances = self(torch.tensor(points, dtype=torch.float32)).numpy().reshape((resolution,) * 3)

        spacing = np.diag(affine)[:3]
        blurred = gaussian_filter(distances, blur / spacing, mode="nearest")
        return torch.tensor(np.stack(np.gradient(blurred, *spacing)))

    def inner_points(self) -> Points:
        """A few thousand grid points inside the template."""
        return apply_affine(self.affine, 3 * np.argwhere(self.distances[::3, ::3, ::3].cpu().numpy() < 0))


def level_set(distances: Array, affine: Affine) -> Surface:
    """The largest piece of the zero level, closed at the grid's border."""
    from skimage.measure import marching_cubes

    vertices, faces = marching_cubes(np.pad(distances, 1, constant_values=distances.max()), 0)[:2]
    return largest_piece(Surface(vertices.astype(float) - 1, faces.astype(np.int64))).transformed(affine)


def spherical_level_set(distances: Array, affine: Affine) -> Surface | None:
    """The same, blurred just enough to close any tunnel and to drop any handle. None if a slight blur is not enough."""
    from scipy.ndimage import gaussian_filter

    for blur in _BLURS:
        blurred = gaussian_filter(distances, blur)
        if blurred.min() < 0 and is_sphere(surface := level_set(blurred, affine)):
            return surface
    return None


def refined_level_set(function: Callable[[Points], Array], around: Surface, cells: int) -> Surface:
    """The zero level of `function`, on a grid with `cells` cells along the longest side of a box round `around`.

    The function is asked only beside `around`, and then beside each node where its sign was a surprise.
    """
    extent = np.ptp(around.vertices, axis=0)
    step = extent.max() / cells
    shape = tuple(np.ceil(extent / step).astype(int) + 2 * _SPARE_CELLS)
    affine = affine_from(step * np.eye(3), around.vertices.min(0) - _SPARE_CELLS * step)

    inside = voxelise(around, Grid(shape, affine)).ravel()
    distances = np.where(inside, np.float32(-1), np.float32(1))
    unasked = np.pad(np.ones(np.subtract(shape, 2), bool), 1).ravel()

    strides = np.array([shape[1] * shape[2], shape[2], 1])
    wanted = np.concatenate([np.flatnonzero(inside[k:] != inside[:-k]) + side for k in strides for side in (0, k)])
    while len(wanted := np.sort(wanted[unasked[wanted]])):
        wanted = wanted[np.diff(wanted, prepend=-1) > 0]  # `unique` hashes, which takes ten times as long
        values = function(apply_affine(affine, np.stack(np.unravel_index(wanted, shape), axis=1)))
        distances[wanted] = values
        unasked[wanted] = False
        wanted = (wanted[(values < 0) != inside[wanted], None] + np.r_[strides, -strides]).ravel()
    return level_set(distances.reshape(shape), affine)
