"""Count a mask's tunnels, and fill the narrow ones."""

from functools import cache

import numpy as np
from numba import njit

from hndf_med.geometry.meshing import cube_table
from hndf_med.geometry.spaces import Array
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.voxels import Pieces


def tunnel_count(surface: Surface) -> int:
    """The genus of one closed piece, from its Euler characteristic."""
    return max(1 - (len(surface.vertices) - len(surface.faces) // 2) // 2, 0)


def without_narrow_tunnels(mask: Array, *, most_voxels: float) -> Array:
    """Fill the gaps, up to two voxels wide and `most_voxels` in size, that are tunnels. Clefts and pits stay.

    The mask has an empty rim. Each connected gap is filled on trial, and stays filled if that raises the Euler
    characteristic of the surface.
    """
    flat = mask.ravel(order="F")
    strides = (1, mask.shape[0], mask.shape[0] * mask.shape[1])
    closed = np.pad(np.ascontiguousarray(mask.T), 1)  # so that growing does not reach the edge
    row = closed.reshape(-1)
    for combine in (np.logical_or, np.logical_and):
        for stride in closed.strides:
            pairs = combine(row[:-stride], row[stride:])
            combine(pairs[:-stride], pairs[stride:], out=row[stride:-stride])
    gaps = Pieces.of(mask < closed[1:-1, 1:-1, 1:-1].T)
    runs = np.flatnonzero((gaps.sizes > 0)[gaps.piece] & (gaps.sizes <= most_voxels)[gaps.piece])
    runs = runs[np.argsort(gaps.piece[runs], kind="stable")]
    corners = (np.arange(8)[:, None] >> np.arange(3) & 1) @ strides
    filled = flat.copy()
    _try_gaps(filled, gaps.starts[runs], gaps.lengths[runs], gaps.piece[runs], corners, _euler_table())
    return filled.reshape(mask.shape, order="F")


@cache
def _euler_table() -> Array:
    """Each filling of a cube's share of 4 x (vertices - triangles / 2). Four cubes share a vertex."""
    corners = [rows[rows[:, 3] >= 0].tolist() for rows in cube_table()]
    return np.array([len(set(map(tuple, rows))) - 2 * len(rows) // 3 for rows in corners])


@njit(cache=True, nogil=True)
def _try_gaps(flat: Array, starts: Array, lengths: Array, gap: Array, corners: Array, euler: Array) -> None:
    first, gain = 0, 0
    for run in range(len(starts)):
        for voxel in range(starts[run], starts[run] + lengths[run]):
            for own in range(8):  # the eight cubes that have this voxel as a corner
                filling = np.int64(0)
                for corner in range(8):
                    filling |= np.int64(flat[voxel - corners[own] + corners[corner]]) << corner
                gain += euler[filling | 1 << own] - euler[filling]
            flat[voxel] = True
        if run + 1 == len(starts) or gap[run + 1] != gap[run]:
            if gain <= 0:
                for undone in range(first, run + 1):
                    flat[starts[undone] : starts[undone] + lengths[undone]] = False
            first, gain = run + 1, 0
