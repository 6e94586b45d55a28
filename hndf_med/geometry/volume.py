"""Voxels that know where they are."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import DTypeLike

from hndf_med.geometry.spaces import Affine, Array, Points, apply_affine


@dataclass(frozen=True, eq=False)
class Grid:
    """The size and the place of an image, without its values.

    Attributes:
        shape: The number of voxels along i, j and k.
        affine: Carries a voxel's index (i, j, k) to its centre in LPS millimetres.
    """

    shape: tuple[int, ...]
    affine: Affine

    @property
    def spacing_mm(self) -> Array:
        """A voxel's size along i, j and k."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def corners(self) -> Points:
        """The centres of the eight outermost voxels."""
        return apply_affine(self.affine, np.array(list(product(*((0, size - 1) for size in self.shape)))))

    @property
    def voxel_mm3(self) -> float:
        return float(abs(np.linalg.det(self.affine[:3, :3])))


@dataclass(frozen=True, eq=False)
class Volume:
    """A mask, a label map or an image. `numpy.asarray` gives its voxels.

    Attributes:
        voxels: The values, indexed [i, j, k].
        affine: Carries a voxel's index to its centre in LPS millimetres. nibabel's and MONAI's affines are RAS.
    """

    voxels: Array
    affine: Affine

    @property
    def grid(self) -> Grid:
        """Where the voxels lie."""
        return Grid(self.voxels.shape[:3], self.affine)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.voxels, dtype=dtype, copy=copy)
