"""Carrying voxels from one organ to another through the template (the paper's 4.2.3)."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np
import torch

from hndf_med.flow.decoder import in_box
from hndf_med.geometry.resampling import paste
from hndf_med.geometry.spaces import Array, Points, apply_affine
from hndf_med.geometry.volume import Volume
from hndf_med.propagation.organs import MappedOrgan

_VOXELS_AT_ONCE = 400_000  # of the box round an organ. A liver's has tens of millions.
_FINEST = 0.007  # of the root of the area, which is half an edge: 2 mm on a liver
_WORTH_INTERPOLATING = 4  # voxels in a cell


def carry_voxels(
    read: Callable[[Points], Array],
    source: MappedOrgan,
    target: MappedOrgan,
    *,
    region: Volume | None = None,
    coarseness: float = 1,
    unseen: float = 0,
) -> Array:
    """For each voxel of the target's mask, in C order, the value at the place in the source that it comes from.

    Args:
        read: The values at points of the source, such as `OrganLabels.at`.
        source: Where the values are.
        target: Where they go.
        region: A mask to fill instead of the target's own.
        coarseness: The flow is followed at points this many half edges apart, and interpolated between them.
        unseen: The value of the places that the source's input does not show.
    """
    region = region or target.mask
    spacing_mm = coarseness * _FINEST * np.sqrt(target.surface.area)
    strides = np.maximum(spacing_mm // region.grid.spacing_mm, 1).astype(int)

    carry = partial(target.carry, target=source)
    origins: Iterator[Points]
    if strides.prod() < _WORTH_INTERPOLATING:
        origins = (carry(apply_affine(region.affine, voxels)) for voxels in _in_parts(region.voxels))
    else:
        origins = _interpolated_origins(carry, region, strides)

    def read_seen(points: Points) -> Array:
        values = read(points)
        if source.seen_part:
            values[~source.shows(points)] = unseen
        return values

    return np.concatenate([read_seen(points) for points in origins])


def on_grid(values: Mapping[str, Array], target: MappedOrgan, *, outside: float = 0) -> Volume:
    """What `carry_voxels` gives for some of the target's organs, by name, as one volume on its whole grid."""
    grid = target.grid
    whole = Volume(np.zeros(grid.shape, np.result_type(*values.values()), order="F"), grid.affine)
    if outside != 0:  # the untouched pages of zeros take no memory
        whole.voxels.fill(outside)

    for name, own in values.items():
        mask = target.organs[name].mask
        box = np.zeros(mask.grid.shape, own.dtype)
        box[mask.voxels] = own
        paste(whole, Volume(box, mask.affine), mask)
    return whole


def _in_parts(mask: Array) -> Iterator[Array]:
    """(voxels, 3) indices of the true voxels, a few slices at a time."""
    step = max(_VOXELS_AT_ONCE // mask[0].size, 1)
    for start in range(0, len(mask), step):
        voxels = np.argwhere(mask[start : start + step])
        voxels[:, 0] += start
        if len(voxels):
            yield voxels


def _interpolated_origins(carry: Callable[[Points], Points], region: Volume, strides: Array) -> Iterator[Points]:
    """Follow the flow at the corners of cells of `strides` voxels, and interpolate within the cells."""
    needed = region.voxels
    for axis, stride in enumerate(strides):
        cells = np.logical_or.reduceat(needed, np.arange(0, needed.shape[axis], stride), axis=axis)
        lower = np.insert(cells, cells.shape[axis], False, axis)
        needed = lower | np.roll(lower, 1, axis)

    corners = torch.zeros(*needed.shape, 3)
    corners.numpy()[needed] = np.concatenate(
        [carry(apply_affine(region.affine, part * strides)) for part in _in_parts(needed)]
    )

    scale = torch.tensor(2 / strides / np.subtract(needed.shape, 1), dtype=torch.float32)
    for voxels in _in_parts(region.voxels):
        yield in_box(corners.movedim(3, 0), torch.from_numpy(voxels) * scale - 1).numpy()
