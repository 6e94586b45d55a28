"""A warp as a displacement field, which ITK, ANTs and 3D Slicer read: x + u(x), in LPS millimetres."""

from collections.abc import Callable
from itertools import product

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import lsqr

from hndf_med.geometry.spaces import Array, Points, affine_from, apply_affine, lattice
from hndf_med.geometry.vectors import cross, dot, minus, plus
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.geometry.voxels import bounding_box
from hndf_med.kernel_cache.jit import inline, kernel
from hndf_med.lanes import LANES
from hndf_med.lanes.memory import Triple, load_rows, store

Carry = Callable[[Points], Points]

_MARGIN = 0.15  # the grid's margin round the organ, as a share of the organ's longest side
_REACH = 0.05  # how far beyond the organ the field is exact, in the same unit
_THINNING = 4  # further out, the map is sampled at every fourth voxel
_VOXELS = 1_500_000  # round the organ
_MOST_VOXELS = 8_000_000  # when the grid is stretched; past this, voxels grow

_LEAST_JACOBIAN = 0.02  # a voxel whose determinant is lower counts as folded, and is eased to three times this
_UNFOLDING_ROUNDS = 60
_DAMPING = 0.03  # on the change that makes the field agree with the mesh; without it, close vertices make spikes
_AGREEMENT = 0.005  # in voxels: the root of the sum of the squares by which the field may miss all the vertices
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
    components = _displacements(carry, grid, starts)
    flat = components.reshape(3, -1)
    strides = np.cumprod((1, *grid.shape[:2]))
    spacing_mm = float(grid.spacing_mm[0])
    voxels, weights = _interpolation(grid, starts)

    # Voxels are checked in runs of one packet, from the second slice to the last but one.
    runs = np.arange(strides[2], flat.shape[1] - strides[2], LANES)
    handedness = np.sign(np.median(_determinants(flat, runs[::_SAMPLE_STRIDE], strides, spacing_mm)))

    suspects = runs
    for _ in range(_UNFOLDING_ROUNDS):
        for component, moves in zip(flat, (ends - starts).T, strict=True):
            missed = moves - weights @ component[voxels]
            if (size := np.linalg.norm(missed)) > _AGREEMENT * spacing_mm:
                component[voxels] += lsqr(weights, missed, _DAMPING, atol=1e-3, btol=_AGREEMENT * spacing_mm / size)[0]

        determinants = _determinants(flat, suspects, strides, spacing_mm)
        low = np.flatnonzero(determinants < _LEAST_JACOBIAN if handedness > 0 else determinants > -_LEAST_JACOBIAN)
        folded = _inner(suspects[low // LANES] + low % LANES, grid)
        if not len(folded):
            break
        _unfold(flat.T, folded, strides, spacing_mm, handedness)

        # Only the neighbours of a voxel that moved can have folded since.
        moved = np.concatenate([voxels, (folded[:, None] + np.r_[strides, -strides]).ravel()])
        is_suspect = np.zeros(len(runs), bool)
        is_suspect.put((moved[:, None] + np.r_[0, strides, -strides] - runs[0]) // LANES, True, mode="clip")
        suspects = runs[is_suspect]
    return Volume(components.T, grid.affine)


def _displacements(carry: Carry, grid: Grid, organ: Points) -> Array:
    """(3, k, j, i), as a file has them. They are exact in and near the organ.

    Further out no fit has held the map, and a few of its samples are interpolated.
    """
    thinned = grid.affine @ np.diag([*[_THINNING] * 3, 1])
    nodes = lattice(thinned, tuple((size - 2) // _THINNING + 2 for size in grid.shape))

    gaps = np.ones(nodes.shape[:3], bool)
    gaps[tuple(np.rint(apply_affine(np.linalg.inv(thinned), organ)).astype(int).T)] = False
    reach = _REACH * np.ptp(organ, axis=0).max() / thinned[0, 0] + 1
    near = ndimage.binary_fill_holes(ndimage.distance_transform_edt(gaps) <= reach)

    # Linear interpolation along each axis, of the displacements and of the share in which the map itself counts.
    ramps = [
        (1 - abs(np.arange(size)[:, None] / _THINNING - np.arange(count))).clip(0).astype(np.float32)
        for size, count in zip(grid.shape, near.shape, strict=True)
    ]
    components = _interpolated(ramps, (carry(nodes) - nodes).T)

    box = bounding_box(near) or ()
    reached = [ramp[:, side].any(1) for ramp, side in zip(ramps, box, strict=True)]
    own_ramps = [ramp[rows, side] for ramp, rows, side in zip(ramps, reached, box, strict=True)]
    shares = _interpolated(own_ramps, near[box].T[None])[0]

    is_exact = shares > 0
    indices = np.stack(np.unravel_index(np.flatnonzero(is_exact), is_exact.shape)[::-1], axis=1)
    indices += [rows.argmax() for rows in reached]
    points = apply_affine(grid.affine, indices.astype(float))

    exact = np.ravel_multi_index(indices.T, grid.shape, order="F")
    shares = shares[is_exact]
    for component, moves in zip(components.reshape(3, -1), (carry(points) - points).T, strict=True):
        component[exact] += shares * (moves - component[exact])
    return components


def _interpolated(ramps: list[Array], images: Array) -> Array:
    """Images (n, k, j, i), with one matrix applied along each of i, j and k."""
    along_i, along_j, along_k = ramps
    count, depth, height, width = images.shape
    images = (along_k @ images.astype(np.float32).reshape(count, depth, -1)).reshape(count, -1, height, width)
    images = along_j @ images
    return np.reshape(images.reshape(-1, width) @ along_i.T, (*images.shape[:3], -1))


def _inner(voxels: Array, grid: Grid) -> Array:
    """Those of the flat numbers that are not on the grid's rim."""
    indices = np.stack(np.unravel_index(voxels, grid.shape, order="F"), axis=1)
    return voxels[((indices > 0) & (indices < np.subtract(grid.shape, 1))).all(1)]


def _determinants(flat: Array, runs: Array, strides: Array, spacing_mm: float) -> Array:
    """Of the map's Jacobian, in the packet of voxels from each of `runs` on, by central differences as ITK has it."""
    determinants = np.empty(LANES * len(runs), np.float32)
    _triple_products(tuple(flat), np.ascontiguousarray(runs), strides, np.float32(2 * spacing_mm), determinants)
    return determinants


@inline
def _change(components: tuple[Array, ...], first: int, stride: int) -> Triple:
    x, y, z = components
    before = load_rows(x, first - stride), load_rows(y, first - stride), load_rows(z, first - stride)
    return minus((load_rows(x, first + stride), load_rows(y, first + stride), load_rows(z, first + stride)), before)


@kernel
def _triple_products(components: tuple[Array, ...], runs: Array, strides: Array, span: float, result: Array) -> None:
    for number in range(len(runs)):
        along_i = plus(_change(components, runs[number], strides[0]), (span, 0, 0))
        along_j = plus(_change(components, runs[number], strides[1]), (0, span, 0))
        along_k = plus(_change(components, runs[number], strides[2]), (0, 0, span))
        store(result, LANES * number, dot(along_i, cross(along_j, along_k)) * (1 / (span * span * span)))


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
    numbers = np.ravel_multi_index(corners.reshape(-1, 3).T, grid.shape, order="F")
    voxels, columns = np.unique(numbers, return_inverse=True)
    return voxels, sparse.csr_array((weights.ravel(), (np.arange(len(points)).repeat(8), columns)))
