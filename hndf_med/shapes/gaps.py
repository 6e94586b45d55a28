"""How a gap in an organ is named, and the filling of slices that were skipped when it was outlined."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import ndimage

from hndf_med.geometry.resampling import nearest_values, nearest_voxels
from hndf_med.geometry.spaces import Array, Points, apply_affine
from hndf_med.geometry.volume import Volume
from hndf_med.io.labels import Organ
from hndf_med.shapes.cuts import ENDS, LEFT_RIGHT, slice_axis
from hndf_med.shapes.pieces import counted

_WIDEST_MM = 20.0
_FACING = 0.5  # the least overlap of the outlines on either side; another organ beyond the gap has less
_LEAST_FACE_MM2 = 10.0  # a smaller outline beyond the gap is a speck
_MIDDLE_PART = 0.15  # of the organ's extent, to either side of its middle


@dataclass(frozen=True, eq=False)
class Gap:
    """A gap that was filled.

    Attributes:
        done: What was done about it.
        middle: Where it is.
        axis: The LPS axis that crosses it.
        remedy: What the user should do, if it needs a look.
    """

    done: str
    middle: Points
    axis: int
    remedy: str = ""


def with_gaps_named(organ: Organ, gaps: Sequence[Gap]) -> Organ:
    """Remark on those gaps that lie in the organ, and not in the other side's. An ignored label explains a gap."""
    grid = organ.labels.grid
    for gap in gaps:
        if not nearest_voxels(grid, gap.middle[None])[1].all():
            continue
        remark = f"{gap.done}, {_place_within(grid.corners, gap)}"
        if gap.remedy and not is_within(organ.ignored, gap.middle):
            organ = organ.remarked(warnings=[f"{remark}: {gap.remedy}"])
        else:
            organ = organ.remarked(notes=[remark])
    return organ


def is_within(region: Volume | None, point: Points) -> bool:
    return region is not None and bool(nearest_values(region, point[None])[0])


def _place_within(outline: Points, gap: Gap) -> str:
    along = outline[:, gap.axis]
    offset = (gap.middle[gap.axis] - along.min()) / np.ptp(along) - 0.5
    if abs(offset) < _MIDDLE_PART:
        return f"between the organ's {' and '.join(ENDS[gap.axis])} parts"
    return f"toward the organ's {ENDS[gap.axis][int(offset > 0)]} end"


def fill_gaps(labels: Volume, *, is_paired: bool = False) -> list[Gap]:
    """Fill, in place, the empty slices across which the organ plainly goes on. The mask's axes must be canonical.

    A left and a right organ may lie a single plane apart, so with `is_paired` they are left so.
    """
    axes = [axis for axis in range(3) if not (is_paired and axis == LEFT_RIGHT)]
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

        middle = apply_affine(grid.affine, np.insert(np.argwhere(slices[below]).mean(0), axis, (below + above) / 2))
        place = f"{'xyz'[axis]} = {middle[axis]:.1f} mm"
        width_mm = count * grid.spacing_mm[axis]
        done = f"filled a gap of {counted(count, 'empty slice')} at {place}, {width_mm:.2g} mm wide"

        may_part_a_pair = axis == LEFT_RIGHT and not is_slice_axis
        yield Gap(done, middle, axis, "check it, or outline those slices" if count > 1 or may_part_a_pair else "")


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
