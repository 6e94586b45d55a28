"""Reading a volume at points that need not be its voxels' centres."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from hndf_med.geometry.spaces import Array, Points, apply_affine
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.geometry.voxels import cropped


def nearest_voxels(grid: Grid, points: Points) -> tuple[tuple[Array, ...], Array]:
    """An index to the voxel nearest each point, and whether the point lies within the grid."""
    index = np.rint(_in_voxels(grid, points)).astype(int)
    clipped = np.clip(index, 0, np.subtract(grid.shape, 1))
    return tuple(clipped.T), (clipped == index).all(1)


def interpolated(image: Volume, points: Points, *, outside: float) -> Array:
    """Trilinear values, in the image's own type."""
    values = ndimage.map_coordinates(image.voxels, _in_voxels(image.grid, points).T, order=1, mode="nearest")
    return np.where(nearest_voxels(image.grid, points)[1], values, outside).astype(values.dtype)


def resampled(volume: Volume, grid: Grid) -> Array:
    """The nearest voxel's value at each voxel of `grid`; zero past the volume's edge."""
    onto = np.linalg.inv(volume.affine) @ grid.affine
    return ndimage.affine_transform(volume.voxels, onto, output_shape=grid.shape, order=0, mode="grid-constant")


def looks_like_labels(volume: Volume, organ: Volume) -> bool:
    """Labels are whole numbers that mostly equal their neighbours'. An image changes from voxel to voxel."""
    corners = nearest_voxels(volume.grid, organ.grid.corners)[0]
    box = tuple(slice(int(axis.min()), int(axis.max()) + 1) for axis in corners)
    part = cropped(volume, box)
    near, inside = part.voxels, resampled(organ, part.grid)
    if near.min() < 0 or not np.allclose(near, np.rint(near), rtol=0, atol=0.01):
        return False
    return all(2 * np.sum((near != np.roll(near, 1, axis)) & inside) <= inside.sum() for axis in range(3))


@dataclass(frozen=True, eq=False)
class OrganLabels:
    """The labels within one organ.

    No fit is perfect, so a point of another organ can land just outside this one. It then takes the label of the
    organ's nearest voxel: parts that fill one organ fill the other, and a neighbour's label never leaks in.
    """

    organ: Volume
    labels: Array
    rim: KDTree
    rim_labels: Array

    @classmethod
    def of(cls, volume: Volume, organ: Volume) -> "OrganLabels":
        labels = np.rint(resampled(volume, organ.grid).astype(float)).astype(np.int32) * organ.voxels
        rim = organ.voxels & ~ndimage.binary_erosion(organ.voxels)
        tree = KDTree(apply_affine(organ.affine, np.argwhere(rim)), balanced_tree=False, compact_nodes=False)
        return cls(organ, labels, tree, labels[rim])

    @property
    def values(self) -> list[int]:
        """The labels that occur, without zero."""
        return [value for value in np.unique(self.labels).tolist() if value]

    def at(self, points: Points) -> Array:
        index, within = nearest_voxels(self.organ.grid, points)
        found, outside = self.labels[index], ~(within & self.organ.voxels[index])
        found[outside] = self.rim_labels[self.rim.query(points[outside])[1]]
        return found


def _in_voxels(grid: Grid, points: Points) -> Points:
    return apply_affine(np.linalg.inv(grid.affine).astype(np.float64), points)
