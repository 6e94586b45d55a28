"""Where the scan ends inside the organ.

A cut leaves a flat face on the last slice. Whole organs have small flat faces too, because outlines are drawn
slice by slice. So a face on the image's border counts when it is small, but one that the border does not explain
(the mask was padded afterwards, or cropped tight on all sides) counts only if it is abrupt and large.
The limits lie above what the Pancreas-CT, LiTS and MSD hippocampus training masks show.
"""

from dataclasses import dataclass

import numpy as np

from hndf_med.geometry.spaces import Array, apply_affine, unit
from hndf_med.geometry.volume import Grid, Volume

ENDS = (("right", "left"), ("front", "back"), ("lower", "upper"))
LEFT_RIGHT = 0

_AXIAL = 2
_THICK = 1.5  # slices are across the axis whose spacing is this many times the others', and else they are axial

# A face's area, over the organ's volume to the power of 2/3:
_ON_BORDER = 0.03
_INSIDE = 0.1
_ACROSS_SLICES = 0.2  # no outline explains a face that is not itself a slice

# A face's area, over the area just behind it:
_ROUND_END = 0.5  # a paraboloid's last slice has at most this share of the next one's area
_ABRUPT_END = 0.7

_NEAR_WIDEST = 0.8  # of the organ's largest section along that axis
_LARGE_FACE_MM2 = 2000
_SMALL_FACE_MM2 = 200


@dataclass(frozen=True)
class Cut:
    """A flat face at the low (-1) or high (+1) end of an axis of a canonical mask."""

    axis: int
    direction: int
    area_mm2: float

    @property
    def warning(self) -> str:
        return (
            f"the organ is cut off at its {ENDS[self.axis][self.direction > 0]} end, by a flat face of "
            f"{self.area_mm2 / 100:.3g} cm2: use a scan that shows all of it"
        )

    def plane(self, grid: Grid) -> Array:
        """(n, d), with n . x + d > 0 beyond the face, for a mask with a rim one voxel wide."""
        normal = self.direction * unit(np.linalg.inv(grid.affine)[self.axis, :3])
        index = np.eye(3)[self.axis] * (0.5 if self.direction < 0 else grid.shape[self.axis] - 1.5)
        return np.append(normal, -normal @ apply_affine(grid.affine, index))


def find_cuts(mask: Volume, scan: Grid) -> list[Cut]:
    """The cuts of a canonical mask with a rim one voxel wide, which came from an image on the grid `scan`."""
    grid = mask.grid
    organ = mask.voxels[1:-1, 1:-1, 1:-1]
    on_border = _on_border(grid, scan)
    size_mm2 = (np.count_nonzero(mask.voxels) * grid.voxel_mm3) ** (2 / 3)

    cuts = []
    for axis in range(3):
        is_cropped_tight = on_border[axis].all() or on_border.sum() > 2
        for end, direction in enumerate((-1, 1)):
            face = _Face(np.moveaxis(organ, axis, 0)[::-direction], grid, axis)
            if on_border[axis, end] and not is_cropped_tight:
                is_cut = face.area_mm2(0) > max(_ON_BORDER * size_mm2, _ROUND_END * face.area_mm2(1))
            else:
                is_cut = _is_abrupt_and_large(face, size_mm2)
            if is_cut:
                cuts.append(Cut(axis, direction, face.area_mm2(0)))
    return cuts


def slice_axis(grid: Grid) -> int:
    """The axis of a canonical grid along which the scan's slices were stacked."""
    spacing = grid.spacing_mm
    return int(spacing.argmax()) if spacing.max() > _THICK * np.median(spacing) else _AXIAL


@dataclass(frozen=True, eq=False)
class _Face:
    """One end of the organ: its sections across `axis`, from that end inwards."""

    sections: Array
    grid: Grid
    axis: int

    def area_mm2(self, depth: int) -> float:
        pixel_mm2 = self.grid.voxel_mm3 / self.grid.spacing_mm[self.axis]
        return float(np.count_nonzero(self.sections[min(depth, len(self.sections) - 1)]) * pixel_mm2)


def _on_border(grid: Grid, scan: Grid) -> Array:
    """(3, 2): whether the organ reaches the scan's low and high border along each axis."""
    corners = apply_affine(np.linalg.inv(grid.affine), scan.corners)
    return np.stack([corners.min(0) > 0.5, corners.max(0) < np.subtract(grid.shape, 1.5)], axis=1)


def _is_abrupt_and_large(face: _Face, size_mm2: float) -> bool:
    # Thick slices make the sides of an organ flat in steps, so abruptness is judged over half a slice's thickness.
    spacing = face.grid.spacing_mm
    behind = max(round(spacing.max() / 2 / spacing[face.axis]), 1)

    area = face.area_mm2(0)
    if area <= max(_INSIDE * size_mm2, _ABRUPT_END * face.area_mm2(behind)):
        return False
    if area > _LARGE_FACE_MM2:
        return True
    may_be_outlined = face.axis in (_AXIAL, slice_axis(face.grid))
    if not may_be_outlined and area > max(_ACROSS_SLICES * size_mm2, _SMALL_FACE_MM2):
        return True
    return area > _NEAR_WIDEST * max(map(face.area_mm2, range(len(face.sections))))
