"""Carrying voxels from one organ to another through the template (the paper's 4.2.3)."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np

from hndf_med.geometry.resampling import Embedded, paste
from hndf_med.geometry.spaces import Array, Points, apply_affine
from hndf_med.geometry.volume import Volume
from hndf_med.geometry.voxels import transposed
from hndf_med.kernel_cache.jit import inline, kernel
from hndf_med.propagation.organs import MappedOrgan

_VOXELS_AT_ONCE = 400_000  # of the box round an organ. A liver's has tens of millions.
_FINEST = 0.007  # of the root of the area, which is half an edge: 2 mm on a liver
_WORTH_INTERPOLATING = 4  # voxels in a cell


def carry_volume(
    read: Callable[[Points], Array],
    source: MappedOrgan,
    target: MappedOrgan,
    *,
    region: Volume | None = None,
    coarseness: float = 1,
    unseen: float = 0,
) -> Volume:
    """In each voxel of the target's mask, the value at the place in the source that it comes from. Elsewhere zero.

    Args:
        read: The values at points of the source, such as `OrganLabels.at`.
        source: Where the values are.
        target: Where they go.
        region: A mask to fill instead of the target's own.
        coarseness: The flow is followed at points this many half edges apart, and interpolated between them.
        unseen: The value of the places that the source's input does not show.
    """
    region = region or target.mask
    if is_transposed := np.isfortran(region.voxels):  # NumPy goes through a mask in C order
        region = transposed(region)

    spacing_mm = coarseness * _FINEST * np.sqrt(target.surface.area)
    strides = np.maximum(spacing_mm // region.grid.spacing_mm, 1).astype(int)
    if strides.prod() < _WORTH_INTERPOLATING:
        origins = _origins(partial(target.carry, target=source), region, np.ones(3))
    else:
        origins = _interpolated_origins(partial(target.carry_roughly, target=source), region, strides)

    def read_seen(points: Points) -> Array:
        values = read(points)
        if source.seen_part:
            values[~source.shows(points)] = unseen
        return values

    values = np.concatenate([read_seen(points) for points in origins])
    carried = filled(region, values)
    return transposed(carried) if is_transposed else carried


def filled(mask: Volume, values: Array) -> Volume:
    """`values` in the mask's voxels, in C order."""
    voxels = np.zeros(mask.grid.shape, values.dtype)
    voxels[mask.voxels] = values
    return Volume(voxels, mask.affine)


def on_grid(parts: Mapping[str, Volume], target: MappedOrgan, *, outside: float = 0) -> Embedded:
    """What `carry_volume` gives for some of the target's organs, by name, as one volume on its whole grid."""
    if len(parts) == 1 and outside == 0:  # it is its own box, which saves several copies
        return Embedded(next(iter(parts.values())), target.grid)

    dtype = np.result_type(*(part.voxels for part in parts.values()))
    together = Embedded.blank(target.grid, (part.grid for part in parts.values()), dtype, outside)
    for name, part in parts.items():
        paste(together.box, part, target.organs[name].mask)
    return together


def _slabs(mask: Array) -> Iterator[tuple[int, Array]]:
    """A few slices at a time, each time with the number of the first."""
    step = max(_VOXELS_AT_ONCE // mask[0].size, 1)
    return ((first, slab) for first in range(0, len(mask), step) if (slab := mask[first : first + step]).any())


def _origins(carry: Callable[[Points], Points], region: Volume, strides: Array) -> Iterator[Points]:
    """Where the true voxels come from, if each stands for the corner of a cell of `strides` voxels."""
    for first, slab in _slabs(region.voxels):
        indices = np.stack(np.unravel_index(np.flatnonzero(slab), slab.shape), axis=1)
        indices[:, 0] += first
        yield carry(apply_affine(region.affine, indices * strides.astype(float)))


def _interpolated_origins(carry: Callable[[Points], Points], region: Volume, strides: Array) -> Iterator[Points]:
    """Follow the flow at the corners of cells of `strides` voxels, and interpolate within the cells."""
    needed = region.voxels
    for stride in strides:  # each axis in turn is the first, and then becomes the last
        corners = np.zeros((-(-len(needed) // stride) + 1, *needed.shape[1:]), bool)
        for offset in range(stride):
            corners[: len(needed[offset::stride])] |= needed[offset::stride]
        corners[1:] = corners[1:] | corners[:-1]
        needed = np.moveaxis(corners, 0, 2)

    places = np.zeros((*needed.shape, 3), np.float32)
    places[needed] = np.concatenate([*_origins(carry, Volume(needed, region.affine), strides)], dtype=np.float32)

    cells, offsets = np.divmod(np.arange(max(region.grid.shape)), strides[:, None])
    fractions = (offsets / strides[:, None]).astype(np.float32)
    for first, slab in _slabs(region.voxels):
        points = np.empty((np.count_nonzero(slab), 3), np.float32)
        _interpolate(places, cells, fractions, np.ascontiguousarray(slab), first, points)
        yield points


@inline
def _between(places: Array, i: int, j: int, k: int, by_i: float, by_j: float, axis: int) -> float:
    """Bilinear interpolation in the square whose first corner is (i, j, k)."""
    near = places[i, j, k, axis] + by_j * (places[i, j + 1, k, axis] - places[i, j, k, axis])
    far = places[i + 1, j, k, axis] + by_j * (places[i + 1, j + 1, k, axis] - places[i + 1, j, k, axis])
    return near + by_i * (far - near)


@kernel
def _interpolate(places: Array, cells: Array, fractions: Array, slab: Array, first: int, points: Points) -> None:
    """Trilinear `places` for a slab's true voxels. Along each axis, a voxel lies `fractions` into one of `cells`."""
    count = 0
    for i in range(first, first + len(slab)):
        for j in range(slab.shape[1]):
            a, b, by_i, by_j = cells[0, i], cells[1, j], fractions[0, i], fractions[1, j]
            for k in range(slab.shape[2]):
                if slab[i - first, j, k]:
                    for axis in range(3):
                        below = _between(places, a, b, cells[2, k], by_i, by_j, axis)
                        above = _between(places, a, b, cells[2, k] + 1, by_i, by_j, axis)
                        points[count, axis] = below + fractions[2, k] * (above - below)
                    count += 1
