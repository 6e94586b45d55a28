"""A warp as a displacement field, which ITK, ANTs and 3D Slicer read: x + u(x), in LPS millimetres."""

from collections.abc import Callable
from itertools import product

import numpy as np
import torch
from scipy import ndimage, sparse
from scipy.sparse.linalg import lsqr

from hndf_med.flow.planes import along_axes
from hndf_med.geometry.spaces import Array, Points, affine_from, apply_affine, lattice
from hndf_med.geometry.vectors import arm, combined, cross, dot
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.kernel_cache.jit import njit

Carry = Callable[[Points], Points]

_MARGIN = 0.15  # the grid's margin round the organ, as a share of the organ's longest side
_REACH = 0.05  # how far beyond the organ the field is exact, in the same unit
_THINNING = 4  # further out, the map is sampled at every fourth voxel
_VOXELS = 1_500_000  # round the organ
_MOST_VOXELS = 8_000_000  # when the grid is stretched; past this, voxels grow

_LEAST_JACOBIAN = 0.02  # a voxel whose determinant is lower counts as folded, and is eased to three times this
_UNFOLDING_ROUNDS = 60
_DAMPING = 0.03  # on the change that makes the field agree with the mesh; without it, close vertices make spikes
_SAMPLE_STRIDE = 101  # a sample of the voxels tells whether the map mirrors, as it does for situs inversus


def field_grid(organ: Points, *, also: Points | None = None) -> Grid:
    """An upright grid round the organ's points, with a margin, stretched to hold the points `also`."""
    margin = _MARGIN * np.ptp(organ, axis=0).max()
    low, high = organ.min(0) - margin, organ.max(0) + margin
    spacing_mm = np.cbrt(np.prod(high - low) / _VOXELS)
    if also is not None:
        low, high = np.minimum(low, also.min(0)), np.maximum(high, also.max(0))
        spacing_mm = max(spacing_mm, np.cbrt(np.prod(high - low) / _MOST_VOXELS))
    shape = np.ceil((high - low) / spacing_mm).astype(int) + 1
    return Grid(tuple(shape.tolist()), affine_from(np.eye(3) * spacing_mm, low))


def sample_field(carry: Carry, grid: Grid, *, starts: Points, ends: Points) -> Volume:
    """The displacements of the map `carry` on `grid`, as (i, j, k, 3), for an organ whose vertices are `starts`.

    Readers interpolate linearly, which cuts the corners of a curved map. The least change that takes `starts`
    to `ends` under that interpolation is added, so that the field agrees with the mesh at its vertices.
    Voxels are also too coarse for the map's steepest places, where they would seem to fold; those are eased.
    """
    field = _displacements(carry, grid, starts)
    flat = field.reshape(-1, 3)
    strides = np.array(field.strides[:3]) // field.strides[2]
    spacing_mm = float(grid.spacing_mm[0])
    voxels, weights = _interpolation(grid, starts)

    inner = np.pad(np.ones(np.subtract(grid.shape, 2), bool), 1).ravel()
    suspects = np.flatnonzero(inner)
    handedness = np.sign(np.median(_determinants(flat, suspects[::_SAMPLE_STRIDE], strides, spacing_mm)))

    for _ in range(_UNFOLDING_ROUNDS):
        for axis, missed in enumerate((ends - starts - weights @ flat[voxels]).T):
            flat[voxels, axis] += lsqr(weights, missed, damp=_DAMPING, atol=1e-3)[0]

        folded = suspects[handedness * _determinants(flat, suspects, strides, spacing_mm) < _LEAST_JACOBIAN]
        if not len(folded):
            break
        _unfold(flat, folded, strides, spacing_mm, handedness)

        # Only the neighbours of a voxel that moved can have folded since.
        moved = np.concatenate([voxels, (folded[:, None] + np.r_[strides, -strides]).ravel()])
        suspects = np.unique(moved[:, None] + np.r_[0, strides, -strides])
        suspects = suspects[inner.take(suspects, mode="clip")]
    return Volume(field, grid.affine)


def _displacements(carry: Carry, grid: Grid, organ: Points) -> Array:
    """Exact in and near the organ. Further out no fit has held the map, and a few of its samples are interpolated."""
    thinned = grid.affine @ np.diag([*[_THINNING] * 3, 1])
    nodes = lattice(thinned, tuple((size - 2) // _THINNING + 2 for size in grid.shape))

    gaps = np.ones(nodes.shape[:3], bool)
    gaps[tuple(np.rint(apply_affine(np.linalg.inv(thinned), organ)).astype(int).T)] = False
    reach = _REACH * np.ptp(organ, axis=0).max() / thinned[0, 0] + 1
    near = ndimage.binary_fill_holes(ndimage.distance_transform_edt(gaps) <= reach)

    # Linear interpolation along each axis, of the displacements and of the share in which the map itself counts.
    ramps = [
        (1 - (torch.arange(size)[:, None] / _THINNING - torch.arange(count)).abs()).relu()
        for size, count in zip(grid.shape, near.shape, strict=True)
    ]
    coarse = torch.tensor(np.stack([near, *np.moveaxis(carry(nodes) - nodes, 3, 0)]), dtype=torch.float32)
    shares, *rough = along_axes(ramps, coarse).numpy()
    field = np.stack(rough, axis=3)

    exact = np.nonzero(shares)
    points = apply_affine(grid.affine, np.stack(exact, axis=1))
    field[exact] += shares[exact][:, None] * (carry(points) - points - field[exact])
    return field


@njit(cache=True, nogil=True)
def _determinants(flat: Points, voxels: Array, strides: Array, spacing_mm: float) -> Array:
    """Of the map's Jacobian at these voxels, by central differences as ITK has it."""
    determinants = np.empty(len(voxels), np.float32)
    scale = 0.5 / spacing_mm
    for n, voxel in enumerate(voxels):
        x = combined(scale, arm(flat, voxel + strides[0], flat, voxel - strides[0]), 1, (1.0, 0.0, 0.0))
        y = combined(scale, arm(flat, voxel + strides[1], flat, voxel - strides[1]), 1, (0.0, 1.0, 0.0))
        z = combined(scale, arm(flat, voxel + strides[2], flat, voxel - strides[2]), 1, (0.0, 0.0, 1.0))
        determinants[n] = dot(x, cross(y, z))
    return determinants


def _unfold(flat: Points, folded: Array, strides: Array, spacing_mm: float, handedness: float) -> None:
    """Move each folded voxel's neighbours by a Newton step on its determinant, whose gradient is the cofactors."""
    sides = np.stack([flat[folded + stride] - flat[folded - stride] for stride in strides]) / (2 * spacing_mm)
    sides += np.eye(3)[:, None]
    cofactors = handedness * np.cross(np.roll(sides, -1, axis=0), np.roll(sides, -2, axis=0))

    lacking = 3 * _LEAST_JACOBIAN - np.einsum("ni,ni->n", sides[0], cofactors[0])
    pushes = spacing_mm * (lacking / np.square(cofactors).sum((0, 2)).clip(0.1))[:, None] * cofactors
    for stride, push in zip(strides, pushes, strict=True):
        flat[folded + stride] += push
        flat[folded - stride] -= push


def _interpolation(grid: Grid, points: Points) -> tuple[Points, sparse.csr_array]:
    """The flat numbers of the voxels round the points, and each point's trilinear weights over those voxels."""
    position = apply_affine(np.linalg.inv(grid.affine), points)[:, None]
    corners = np.floor(position).astype(int) + np.array(list(product((0, 1), repeat=3)))
    weights = (1 - abs(position - corners)).prod(axis=2)
    voxels, columns = np.unique(np.ravel_multi_index(corners.reshape(-1, 3).T, grid.shape), return_inverse=True)
    return voxels, sparse.csr_array((weights.ravel(), (np.arange(len(points)).repeat(8), columns)))
