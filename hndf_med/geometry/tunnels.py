"""Count a mask's tunnels, and fill the narrow ones."""

from functools import cache

import numpy as np

from hndf_med.geometry.meshing import cube_table
from hndf_med.geometry.spaces import Array
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.voxels import Pieces
from hndf_med.kernel_cache.jit import kernel


def tunnel_count(surface: Surface) -> int:
    """The genus g of one closed piece, from its Euler characteristic V - F / 2 = 2 - 2 g."""
    euler = len(surface.vertices) - len(surface.faces) // 2
    return max(1 - euler // 2, 0)


def without_narrow_tunnels(mask: Array, *, most_voxels: float) -> Array:
    """Fill the gaps, up to two voxels wide and `most_voxels` in size, that are tunnels. Clefts and pits stay.

    The mask has an empty rim. Each connected gap is filled on trial, and stays filled if that raises the Euler
    characteristic of the surface.
    """
    gaps = Pieces.of(mask < _closing(mask))
    is_small = (gaps.sizes > 0) & (gaps.sizes <= most_voxels)
    runs = np.flatnonzero(is_small[gaps.piece])
    runs = runs[np.argsort(gaps.piece[runs], kind="stable")]

    return _filled(mask, gaps.starts[runs], gaps.lengths[runs], gaps.piece[runs], least_gain=1)


def grown(mask: Array, voxels: Array) -> Array:
    """Add `voxels`, which are indices in Fortran order, one after another, but for those that would make a tunnel."""
    return _filled(mask, voxels, np.ones_like(voxels), voxels, least_gain=0)


def _filled(mask: Array, starts: Array, lengths: Array, gap: Array, *, least_gain: int) -> Array:
    strides = (1, mask.shape[0], mask.shape[0] * mask.shape[1])
    corners = (np.arange(8)[:, None] >> np.arange(3) & 1) @ strides  # of a cube, as steps in the flat array
    filled = mask.flatten(order="F")
    starts, lengths, gap = (each.astype(np.int64) for each in (starts, lengths, gap))
    _try_gaps(filled, starts, lengths, gap, corners, _euler_table(), least_gain)
    return filled.reshape(mask.shape, order="F")


def _closing(mask: Array) -> Array:
    """Dilation and then erosion by a cube of three voxels a side, one axis at a time on a flat array of bits."""
    bits = np.packbits(np.ascontiguousarray(mask.T), axis=2)
    packed = np.pad(bits, ((1, 1), (1, 1), (0, 1)))  # so that dilation does not reach the edge
    flat = packed.reshape(-1)
    for combine in (np.bitwise_or, np.bitwise_and):
        left, right = flat >> 1 | np.roll(flat, 1) * 128, flat * 2 | np.roll(flat, -1) >> 7
        combine(flat, combine(left, right), out=flat)
        for stride in packed.strides[:2]:
            pairs = combine(flat[:-stride], flat[stride:])
            combine(pairs[:-stride], pairs[stride:], out=flat[stride:-stride])
    return np.unpackbits(packed[1:-1, 1:-1], axis=2, count=mask.shape[0]).view(bool).T


@cache
def _euler_table() -> Array:
    """Each filling of a cube's share of 4 x (vertices - triangles / 2). Four cubes share a vertex."""
    corners = [rows[rows[:, 3] >= 0].tolist() for rows in cube_table()]
    return np.array([len(set(map(tuple, rows))) - 2 * len(rows) // 3 for rows in corners])


@kernel
def _try_gaps(
    flat: Array, starts: Array, lengths: Array, gap: Array, corners: Array, euler: Array, least_gain: int
) -> None:
    """Fill the runs of one gap after another, and empty a gap again if the Euler characteristic gained too little."""
    first = 0
    gain = 0
    for run in range(len(starts)):
        for voxel in range(starts[run], starts[run] + lengths[run]):
            for own in range(8):  # the eight cubes that have this voxel as a corner
                filling = np.int64(0)
                for corner in range(8):
                    filling |= np.int64(flat[voxel - corners[own] + corners[corner]]) << corner
                gain += euler[filling | 1 << own] - euler[filling]
            flat[voxel] = True
        if run + 1 == len(starts) or gap[run + 1] != gap[run]:
            if gain < least_gain:
                for undone in range(first, run + 1):
                    for voxel in range(starts[undone], starts[undone] + lengths[undone]):
                        flat[voxel] = False
            first = run + 1
            gain = 0
