"""A label map kept as the few boxes of it that hold labels, so that a whole scan is never in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hndf_med.geometry.spaces import Array
from hndf_med.geometry.voxels import bounding_box


@dataclass(frozen=True, eq=False)
class Patch:
    """Labels, and the index in the whole image of the first of them."""

    corner: Array
    voxels: Array


@dataclass(frozen=True, eq=False)
class Window:
    """The indices from `low` up to, but without, `high`. It may reach past the image."""

    low: Array
    high: Array

    @classmethod
    def around(cls, patches: Sequence[Patch], *, margin: int = 0) -> "Window":
        low = np.min([patch.corner for patch in patches], axis=0)
        high = np.max([patch.corner + patch.voxels.shape for patch in patches], axis=0)
        return cls(low - margin, high + margin)

    @property
    def size(self) -> int:
        return int(np.prod(self.high - self.low))

    def paste(self, patches: Sequence[Patch]) -> Array:
        """The labels within the window. Where patches overlap, the highest wins."""
        dtype = np.result_type(np.uint8, *{patch.voxels.dtype for patch in patches})
        voxels = np.zeros(self.high - self.low, dtype, order="F")
        for patch in patches:
            low = np.maximum(self.low, patch.corner)
            high = np.minimum(self.high, patch.corner + patch.voxels.shape)
            if (low < high).all():
                place = voxels[tuple(map(slice, low - self.low, high - self.low))]
                np.maximum(place, patch.voxels[tuple(map(slice, low - patch.corner, high - patch.corner))], out=place)
        return voxels


def renumbered(patches: Sequence[Patch], numbers: Mapping[int, int]) -> list[Patch]:
    """Only the labels that are keys of `numbers`, each under its new number."""
    kept = []
    for patch in patches if numbers else ():
        voxels = np.zeros_like(patch.voxels, np.min_scalar_type(max(numbers.values())))
        for value, number in numbers.items():
            voxels[patch.voxels == value] = number
        if box := bounding_box(voxels > 0):
            kept.append(Patch(patch.corner + [side.start for side in box], voxels[box]))
    return kept
