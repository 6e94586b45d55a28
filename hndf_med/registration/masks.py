"""A result's voxels, which come from the mesh or from the input according to what was seen.

| | Where the input was seen | Where it is suspect |
| --- | --- | --- |
| Fitted | the mesh | what mesh and input share, so that no tissue is made up |
| Repaired | the input | the mesh |
"""

import numpy as np
from scipy.spatial import KDTree

from hndf_med.geometry.resampling import resampled
from hndf_med.geometry.seen import SeenPart
from hndf_med.geometry.spaces import Array, affine_from, apply_affine
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.geometry.voxelise import grid_round, voxelise
from hndf_med.geometry.voxels import Pieces
from hndf_med.registration.register import Fit
from hndf_med.shapes.bridges import LEAST_PIECE
from hndf_med.shapes.shape import Shape

_SLIVER_EDGES = 2.0  # mesh and input differ by less than this where the fit follows the input


def result_mask(shape: Shape, fit: Fit, grid: Grid, *, is_repaired: bool) -> Volume:
    """The organ, in the box of `grid` that holds the mesh and the input."""
    box = _box(grid, np.concatenate([fit.surface.vertices, shape.surface.vertices]))
    if fit.seen.all():
        return Volume(_input_voxels(shape, box) if is_repaired else voxelise(fit.surface, box), box.affine)

    given = _input_voxels(shape, box)
    fitted = voxelise(fit.surface, box)
    if is_repaired:
        return Volume(_without_specks(given ^ _suspect(given ^ fitted, box, fit)), box.affine)
    return Volume(fitted ^ _suspect(fitted & ~given, box, fit), box.affine)


def seen_part(shape: Shape, fit: Fit) -> SeenPart | None:
    """None if the input shows the whole organ."""
    if fit.seen.all() and shape.filled is None:
        return None

    grid = shape.mask.grid if shape.mask else grid_round(shape.surface)
    voxels = _input_voxels(shape, grid)
    voxels ^= _suspect(voxels & ~voxelise(fit.surface, grid), grid, fit)
    if shape.filled:
        voxels &= ~resampled(shape.filled, grid)
    return SeenPart(fit.surface.vertices, fit.seen, Volume(voxels, grid.affine), shape.ignored)


def _input_voxels(shape: Shape, grid: Grid) -> Array:
    return resampled(shape.mask, grid) if shape.mask else voxelise(shape.surface, grid)


def _without_specks(voxels: Array) -> Array:
    """Taking a leak away can leave crumbs of it."""
    pieces = Pieces.of(np.pad(voxels, 1))
    return pieces.mask(pieces.sizes[pieces.piece] > LEAST_PIECE * pieces.sizes.max())[1:-1, 1:-1, 1:-1]


def _suspect(disputed: Array, grid: Grid, fit: Fit) -> Array:
    """The voxels on which mesh and input differ, but for the slivers along the surface that was seen."""
    indices = np.argwhere(disputed)
    tree = KDTree(fit.surface.vertices)
    closest = tree.query(apply_affine(grid.affine, indices), distance_upper_bound=_SLIVER_EDGES * fit.warp.edge_mm)[1]

    suspect = np.zeros_like(disputed)
    suspect[tuple(indices.T)] = np.append(~fit.seen, True)[closest]  # the tree names one past the last for "none"
    return suspect


def _box(grid: Grid, points: Array) -> Grid:
    """With a voxel to spare, since smoothing draws a surface in from its mask's corners."""
    indices = apply_affine(np.linalg.inv(grid.affine), points)
    last = np.subtract(grid.shape, 1)
    low = np.clip(np.floor(indices.min(0)) - 1, 0, last).astype(int)
    high = np.clip(np.ceil(indices.max(0)) + 1, 0, last).astype(int)
    return Grid(tuple((high - low + 1).tolist()), grid.affine @ affine_from(np.eye(3), low))
