"""Slices that were skipped when an organ was outlined, which would leave it in pieces."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import ndimage

from hndf_med.geometry.spaces import Array, apply_affine
from hndf_med.geometry.volume import Volume
from hndf_med.shapes.cuts import slice_axis
from hndf_med.shapes.pieces import counted

_WIDEST_MM = 10.0  # a single slice is filled however thick it is
_FACING = 0.5  # the least Dice of the outlines on either side; a speck or another organ beyond the gap has less
_LEAST_FACE_MM2 = 10.0


@dataclass(frozen=True)
class Gap:
    """Empty slices that were filled, and the height of their middle in the scan's millimetres."""

    slices: int
    axis: int
    position_mm: float

    @property
    def is_doubtful(self) -> bool:
        return self.slices > 1

    @property
    def remark(self) -> str:
        place = f"{'xyz'[self.axis]} = {self.position_mm:.1f} mm"
        filled = f"filled a gap of {counted(self.slices, 'empty slice')} at {place} from the outlines on either side"
        return f"{filled}: check it, or outline those slices" if self.is_doubtful else filled


def fill_gaps(labels: Volume) -> list[Gap]:
    """Fill, in place, the empty slices across which the organ plainly goes on. The mask's axes must be canonical."""
    grid = labels.grid
    axis = slice_axis(grid)
    slices = np.moveaxis(labels.voxels, axis, 0)
    pixel_mm = np.delete(grid.spacing_mm, axis)
    drawn = np.flatnonzero(slices.any(axis=(1, 2)))

    gaps = []
    for below, above in pairwise(drawn.tolist()):
        count = above - below - 1
        is_narrow = count == 1 or 0 < count * grid.spacing_mm[axis] <= _WIDEST_MM
        if not is_narrow or not _face_each_other(slices[below] > 0, slices[above] > 0, pixel_mm.prod()):
            continue

        slices[below + 1 : above] = _between(slices[below], slices[above], count, pixel_mm)
        middle = np.array(grid.shape) / 2
        middle[axis] = (below + above) / 2
        gaps.append(Gap(count, axis, float(apply_affine(grid.affine, middle)[axis])))
    return gaps


def _face_each_other(first: Array, second: Array, pixel_mm2: float) -> bool:
    shared = np.count_nonzero(first & second)
    dice = 2 * shared / (np.count_nonzero(first) + np.count_nonzero(second))
    return bool(dice >= _FACING and shared * pixel_mm2 >= _LEAST_FACE_MM2)


def _between(first: Array, second: Array, count: int, pixel_mm: Array) -> Array:
    """Slices whose outlines are where (1 - t) d_first + t d_second = 0, for the signed distances d to those two."""
    start, end = (
        ndimage.distance_transform_edt(labels == 0, pixel_mm) - ndimage.distance_transform_edt(labels > 0, pixel_mm)
        for labels in (first, second)
    )
    t = np.linspace(0, 1, count + 2)[1:-1, None, None]
    return ((1 - t) * start + t * end < 0) * np.maximum(first, second)
