"""Reading a volume at points that need not be its voxels' centres."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike
from scipy import ndimage
from scipy.spatial import KDTree

from hndf_med.geometry.spaces import Array, Points, affine_from, apply_affine
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.geometry.voxels import Box, bounding_box, cropped, run_starts

_SLAB_SLICES = 8
_NEGLIGIBLE_VOXELS = 0.05  # headers round their numbers, so one lattice is never stated twice quite alike


def nearest_voxels(grid: Grid, points: Points) -> tuple[tuple[Array, ...], Array]:
    """An index to the voxel nearest each point, and whether the point lies within the grid."""
    index = np.rint(_in_voxels(grid, points)).astype(np.intp)
    clipped = np.clip(index, 0, np.subtract(grid.shape, 1)[:, None])
    return tuple(clipped), (clipped == index).all(axis=0)


def nearest_values(volume: Volume, points: Points) -> Array:
    """Zero past the volume's edge."""
    index, within = nearest_voxels(volume.grid, points)
    return volume.voxels[index] * within


def interpolated(image: Volume, points: Points, *, outside: float) -> Array:
    """Trilinear values, in the image's own type."""
    values = ndimage.map_coordinates(image.voxels, _in_voxels(image.grid, points), order=1, mode="nearest")
    return np.where(nearest_voxels(image.grid, points)[1], values, outside).astype(values.dtype)


def resampled(volume: Volume, grid: Grid, *, outside: float = 0) -> Array:
    """The nearest voxel's value at each voxel of `grid`."""
    onto = np.linalg.solve(volume.affine, grid.affine)
    if (whole := _whole_steps(onto, np.minimum(volume.grid.shape, grid.shape).max())) is None:
        options = {"order": 0, "mode": "grid-constant", "cval": outside}
        return ndimage.affine_transform(volume.voxels, onto, output_shape=grid.shape, **options)

    # The same lattice, perhaps with its axes in another order or reversed: a copy of the box that the two share.
    axes = np.abs(whole[:, :3]).argmax(axis=0)
    voxels = volume.voxels.transpose(axes)
    read, written = [], []
    for axis, own_axis in enumerate(axes):
        start = whole[own_axis, 3]
        if whole[own_axis, axis] < 0:
            voxels = np.flip(voxels, axis)
            start = voxels.shape[axis] - 1 - start
        first = max(-start, 0)
        end = max(min(voxels.shape[axis] - start, grid.shape[axis]), first)
        read.append(slice(start + first, start + end))
        written.append(slice(first, end))

    result = np.zeros(grid.shape, voxels.dtype, order="F")  # whose untouched pages take no memory
    if outside != 0:
        result.fill(outside)
    result[tuple(written)] = voxels[tuple(read)]
    return result


def paste(onto: Volume, values: Volume, mask: Volume) -> None:
    """Write the `values` that lie within `mask` into `onto`, whatever their grids."""
    box = _box_round(mask.grid, onto.grid)
    window = _window(onto.grid, box)
    is_within = resampled(mask, window).T  # NumPy goes through a mask in C order, and these lie in Fortran's
    onto.voxels[box].T[is_within] = resampled(values, window).T[is_within]


@dataclass(frozen=True, eq=False)
class Embedded:
    """A volume on a whole scan's `grid` that is kept as one `box` of it, since the rest has the value `outside`."""

    box: Volume
    grid: Grid
    outside: float = 0

    @staticmethod
    def blank(grid: Grid, parts: Iterable[Grid], dtype: DTypeLike, outside: float = 0) -> "Embedded":
        """With room for `parts` to be pasted into its box."""
        boxes = [_box_round(part, grid) for part in parts]
        box = tuple(
            slice(min(s.start for s in sides), max(s.stop for s in sides)) for sides in zip(*boxes, strict=True)
        )
        window = _window(grid, box)
        return Embedded(Volume(np.full(window.shape, outside, dtype, order="F"), window.affine), grid, outside)

    def whole(self) -> Volume:
        return Volume(resampled(self.box, self.grid, outside=self.outside), self.grid.affine)

    def slabs(self) -> Iterator[Array]:
        """The whole, a few slices at a time."""
        width, height, depth = self.grid.shape
        for first in range(0, depth, _SLAB_SLICES):
            slab = slice(0, width), slice(0, height), slice(first, min(first + _SLAB_SLICES, depth))
            yield resampled(self.box, _window(self.grid, slab), outside=self.outside)


def is_same_grid(grid: Grid, other: Grid) -> bool:
    return grid.shape == other.shape and np.allclose(grid.corners, other.corners, rtol=0, atol=0.01)


def is_crop_of(part: Grid, whole: Grid) -> bool:
    """Whether the two differ only by slices added or taken away at their ends."""
    steps = _whole_steps(np.linalg.solve(whole.affine, part.affine), max(part.shape))
    return steps is not None and np.array_equal(steps[:, :3], np.eye(3))


def looks_like_labels(volume: Volume, mask: Volume) -> bool:
    """In `mask`, labels are whole numbers that mostly equal their neighbours'. An image changes at every voxel."""
    near = cropped(volume, _box_round(mask.grid, volume.grid))
    values = near.voxels
    if values.min() < 0 or (values.dtype.kind == "f" and not np.abs(values - np.rint(values)).max() <= 0.01):
        return False

    inside = resampled(mask, near.grid)
    changes = (np.count_nonzero((values != np.roll(values, 1, axis)) & inside) for axis in range(3))
    return bool(2 * max(changes) <= np.count_nonzero(inside))


def as_label_map(volume: Volume) -> Volume:
    """The box round the labels, as whole numbers of the smallest type. NaN is no label."""
    voxels = volume.voxels
    part = cropped(volume, bounding_box(voxels > (0.5 if voxels.dtype.kind == "f" else 0)) or (slice(0, 1),) * 3)
    whole = np.rint(np.nan_to_num(part.voxels)) if voxels.dtype.kind == "f" else part.voxels
    return Volume(compact(whole), part.affine)


def compact(labels: Array) -> Array:
    return labels.astype(np.min_scalar_type(int(labels.max(initial=0))), copy=False)


def label_counts(labels: Array) -> dict[int, int]:
    """The number of voxels with each label, zero included. Runs are counted, since they are far fewer than voxels."""
    flat = labels.ravel(order="K")
    starts = run_starts(flat)
    values, of_run = np.unique(flat[starts], return_inverse=True)
    counts = np.bincount(of_run, np.diff(starts, append=len(flat)))
    return dict(zip(values.tolist(), counts.astype(int).tolist(), strict=True))


def label_volumes_ml(labels: Volume) -> dict[int, float]:
    """Of each label that occurs, without zero."""
    voxel_ml = labels.grid.voxel_mm3 / 1000
    return {value: count * voxel_ml for value, count in label_counts(labels.voxels).items() if value}


@dataclass(frozen=True, eq=False)
class OrganLabels:
    """The labels within one organ, on the grid of its mask.

    No fit is perfect, so a point of another organ can land just outside this one. It then takes the label of the
    organ's nearest voxel: parts that fill one organ fill the other, and a neighbour's label never leaks in.
    """

    mask: Volume
    labels: Array
    rim: KDTree
    rim_labels: Array

    @classmethod
    def of(cls, volume: Volume, mask: Volume) -> "OrganLabels":
        labels = resampled(as_label_map(volume), mask.grid)
        labels *= mask.voxels
        rim = np.argwhere(_rim(mask.voxels))
        tree = KDTree(apply_affine(mask.affine, rim), balanced_tree=False, compact_nodes=False)
        return cls(mask, labels, tree, labels[tuple(rim.T)])

    @cached_property
    def volumes_ml(self) -> dict[int, float]:
        return label_volumes_ml(Volume(self.labels, self.mask.affine))

    @property
    def values(self) -> list[int]:
        return list(self.volumes_ml)

    def at(self, points: Points) -> Array:
        labels, is_known = self._found
        voxels, is_within = _flat_voxels(self.mask.grid, points)
        if len(unknown := np.unique(voxels[~is_known.take(voxels)])):
            indices = np.stack(np.unravel_index(unknown, self.mask.grid.shape, order="F"), axis=1)
            labels[unknown] = self._at_rim(apply_affine(self.mask.affine, indices))
            is_known[unknown] = True

        found = labels.take(voxels)
        if not is_within.all():
            found[~is_within] = self._at_rim(points[~is_within])
        return found

    @cached_property
    def _found(self) -> tuple[Array, Array]:
        """Each voxel's label, and whether it is known yet. One outside the organ is looked up when it is first met."""
        return self.labels.flatten(order="F"), self.mask.voxels.flatten(order="F")

    def _at_rim(self, points: Points) -> Array:
        return self.rim_labels[self.rim.query(points)[1]]


def _flat_voxels(grid: Grid, points: Points) -> tuple[Array, Array]:
    """`nearest_voxels` as numbers in Fortran order, which are several times quicker to make and to use."""
    to_voxels = np.linalg.inv(grid.affine)[:3].astype(np.result_type(points, np.float32))
    index = np.rint(to_voxels[:, :3] @ points.T + to_voxels[:, 3:])
    held = index.clip(0, np.array(grid.shape, index.dtype)[:, None] - 1)
    return (np.cumprod((1.0, *grid.shape[:2])) @ held).astype(np.intp), (held == index).all(axis=0)


def _window(grid: Grid, box: Box) -> Grid:
    corner = np.array([side.start for side in box])
    return Grid(tuple(side.stop - side.start for side in box), grid.affine @ affine_from(np.eye(3), corner))


def _box_round(part: Grid, whole: Grid) -> Box:
    corners = nearest_voxels(whole, part.corners)[0]
    return tuple(slice(int(axis.min()), int(axis.max()) + 1) for axis in corners)


def _rim(mask: Array) -> Array:
    """The voxels that lack one of their six neighbours."""
    core = np.zeros_like(mask)
    middle = (slice(1, -1),) * 3
    core[middle] = True
    for axis in range(3):
        for side in (slice(None, -2), slice(2, None)):
            core[middle] &= mask[(*middle[:axis], side, *middle[axis + 1 :])]
    return mask > core


def _whole_steps(onto: Array, size: int) -> Array | None:
    """The 3 x 4 integer form of a map between voxel indices, if it takes centres to centres, one to one."""
    whole = np.rint(onto[:3]).astype(int)
    drift = np.abs(onto[:3] - whole) @ (size, size, size, 1)
    is_permutation = np.array_equal(whole[:, :3] @ whole[:, :3].T, np.eye(3))
    return whole if is_permutation and drift.max() < _NEGLIGIBLE_VOXELS else None


def _in_voxels(grid: Grid, points: Points) -> Array:
    """(3, points)."""
    to_voxels = np.linalg.inv(grid.affine)
    return to_voxels[:3, :3] @ points.T + to_voxels[:3, 3:]
