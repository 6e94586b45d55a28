"""Slices that were skipped when an organ was outlined, which would leave it in pieces."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import ndimage

from hndf_med.geometry.spaces import Array, apply_affine
from hndf_med.geometry.volume import Volume
from hndf_med.shapes.cuts import slice_axis
from hndf_med.shapes.pieces import counted

_LEFT_RIGHT = 0
_WIDEST_MM = 20.0
_FACING = 0.5  # the least overlap of the outlines on either side; another organ beyond the gap has less
_LEAST_FACE_MM2 = 10.0  # a smaller outline beyond the gap is a speck


@dataclass(frozen=True)
class Gap:
    """Empty slices that were filled, the place of their middle along an LPS axis, and whether that needs a look."""

    slices: int
    axis: int
    position_mm: float
    is_doubtful: bool

    @property
    def remark(self) -> str:
        place = f"{'xyz'[self.axis]} = {self.position_mm:.1f} mm"
        filled = f"filled a gap of {counted(self.slices, 'empty slice')} at {place} from the outlines on either side"
        return f"{filled}: check it, or outline those slices" if self.is_doubtful else filled


def fill_gaps(labels: Volume, *, is_paired: bool = False) -> list[Gap]:
    """Fill, in place, the empty slices across which the organ plainly goes on. The mask's axes must be canonical.

    A left and a right organ may lie a single plane apart, so with `is_paired` they are left so.
    """
    axes = [axis for axis in range(3) if not (is_paired and axis == _LEFT_RIGHT)]
    return [gap for axis in axes for gap in _fill_along(labels, axis)]


def _fill_along(labels: Volume, axis: int) -> Iterator[Gap]:
    grid = labels.grid
    slices = np.moveaxis(labels.voxels, axis, 0)
    pixel_mm = np.delete(grid.spacing_mm, axis)
    is_slice_axis = axis == slice_axis(grid)
    most_slices = _WIDEST_MM / grid.spacing_mm[axis] if is_slice_axis else 1

    for below, above in pairwise(np.flatnonzero(slices.any(axis=(1, 2))).tolist()):
        count = above - below - 1
        if not 0 < count <= most_slices or not _face_each_other(slices[below] > 0, slices[above] > 0, count, pixel_mm):
            continue
        slices[below + 1 : above] = _between(slices[below], slices[above], count, pixel_mm)

        middle = np.array(grid.shape) / 2
        middle[axis] = (below + above) / 2
        may_part_a_pair = axis == _LEFT_RIGHT and not is_slice_axis
        yield Gap(count, axis, float(apply_affine(grid.affine, middle)[axis]), count > 1 or may_part_a_pair)


def _face_each_other(first: Array, second: Array, count: int, pixel_mm: Array) -> bool:
    """Across one slice an organ may taper fast. Across more, the outlines must also be alike in size."""
    shared = np.count_nonzero(first & second)
    sizes = [np.count_nonzero(first), np.count_nonzero(second)]
    overlap = shared / (min(sizes) if count == 1 else np.mean(sizes))
    return bool(overlap >= _FACING and shared * pixel_mm.prod() >= _LEAST_FACE_MM2)


def _between(first: Array, second: Array, count: int, pixel_mm: Array) -> Array:
    """Slices whose outlines are where (1 - t) d_first + t d_second = 0, for the signed distances d to those two."""
    start, end = (
        ndimage.distance_transform_edt(labels == 0, pixel_mm) - ndimage.distance_transform_edt(labels > 0, pixel_mm)
        for labels in (first, second)
    )
    t = np.linspace(0, 1, count + 2)[1:-1, None, None]
    return ((1 - t) * start + t * end < 0) * np.maximum(first, second)
