"""Which runs of voxels touch each other."""

import numpy as np

from hndf_med.geometry.spaces import Array
from hndf_med.kernel_cache.jit import inline, kernel


def pieces_of_runs(starts: Array, shape: tuple[int, ...]) -> Array:
    """The connected piece of each run of a mask in Fortran order. Pieces are numbered as they first appear."""
    pieces = np.arange(len(starts))
    bounds = np.append(starts, np.prod(shape))
    for stride in (shape[0], shape[0] * shape[1]):
        _join(bounds, stride, pieces)
    _number(pieces)
    return pieces


@inline
def _root(parents: Array, run: int) -> int:
    while parents[run] != run:
        parents[run] = parents[parents[run]]
        run = parents[run]
    return run


@kernel
def _join(bounds: Array, stride: int, parents: Array) -> None:
    """Join each run to the earlier ones of its kind that lie `stride` voxels back. A parent precedes its child."""
    other = 0
    for run in range(len(parents)):
        while bounds[other + 1] <= bounds[run] - stride:
            other += 1
        beside = other + ((other ^ run) & 1)  # full and empty runs alternate
        while beside < run and bounds[beside] < bounds[run + 1] - stride:
            one, two = _root(parents, run), _root(parents, beside)
            parents[max(one, two)] = min(one, two)
            beside += 2


@kernel
def _number(parents: Array) -> None:
    count = 0
    for run in range(len(parents)):
        is_root = parents[run] == run
        parents[run] = count if is_root else parents[parents[run]]
        count += is_root
