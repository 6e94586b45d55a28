"""The part of a fitted organ that its input shows, as against the part that was inferred."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from hndf_med.geometry.resampling import nearest_values
from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.volume import Volume
from hndf_med.geometry.voxels import mask_volume_ml


@dataclass(frozen=True, eq=False)
class SeenPart:
    """What was seen of an organ that was not seen whole.

    Attributes:
        vertices: The fitted mesh's.
        seen: For each of them, whether the input shows the organ's own surface there.
        mask: The input's voxels, without those that were filled in, or that are suspect and lie outside the mesh.
        ignored: The voxels of the labels that the user said to ignore, if any.
    """

    vertices: Points
    seen: Array
    mask: Volume
    ignored: Volume | None = None

    @property
    def volume_ml(self) -> float:
        return mask_volume_ml(self.mask)

    def shows(self, points: Points) -> Array:
        """Which points lie in the mask, or else closest to a vertex that was seen."""
        is_shown = nearest_values(self.mask, points)
        outside = np.flatnonzero(~is_shown)
        is_shown[outside] = self.seen[self._tree.query(points[outside], eps=0.05)[1]]
        return is_shown

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.vertices, leafsize=32, balanced_tree=False, compact_nodes=False)  # quick for far points
