"""One patient's organ, cleaned and ready to fit."""

import hashlib
from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage

from hndf_med.geometry.resampling import nearest_values
from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.geometry.voxels import cropped, mask_volume_ml
from hndf_med.io.images import NiftiForms
from hndf_med.settings import Flip
from hndf_med.shapes.pieces import SPECKS

REGIONS = ("dropped", "filled", "ignored")  # the masks that a Shape may have beside the organ's own


@dataclass(frozen=True, eq=False)
class Shape:
    """An organ in the scan's LPS millimetres.

    Attributes:
        name: The case's name.
        surface: One closed piece, which may have tunnels.
        cuts: (planes, 4) rows (n, d), with unit n: the scan ends inside the organ, and shows nothing where
            n . x + d > 0. The surface's lid lies on that plane.
        parts: The label under each vertex, when several labels were joined into the organ.
        mask: The cleaned organ, cropped; None when the input was a mesh.
        grid: The input file's whole grid, in the file's own axis order; None when the input was a mesh.
        warnings: Reasons why the case cannot pass as ok.
        notes: Harmless things that cleaning did.
        dropped: The organ's voxels that cleaning left out, cropped; None when there are none.
        filled: The voxels that were made up to fill gaps, cropped; None when there are none.
        ignored: The voxels of the labels that the user said to ignore, cropped; None when there are none.
        forms: The qform and sform of a NIfTI input in which they differ, for results that must lie on it.
        flip: The direction in which the input was mirrored as it was read.
        space_assumed: The input is a mesh whose space nobody stated, so it was taken as LPS.
    """

    name: str
    surface: Surface
    cuts: Array = field(default_factory=lambda: np.zeros((0, 4)))
    parts: Array | None = None
    mask: Volume | None = None
    grid: Grid | None = None
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    dropped: Volume | None = None
    forms: NiftiForms | None = None
    flip: Flip | None = None
    space_assumed: bool = False
    filled: Volume | None = None
    ignored: Volume | None = None

    @property
    def volume_ml(self) -> float:
        """Of the mask's voxels, or else within the mesh."""
        return mask_volume_ml(self.mask) if self.mask else self.surface.volume / 1000

    @property
    def is_broken(self) -> bool:
        """Whether the input itself shows that it is no whole organ. An ignored label may explain a gap."""
        has_gap = self.filled is not None and self.ignored is None
        lost_piece = self.dropped is not None and mask_volume_ml(self.dropped) > SPECKS * self.volume_ml
        return bool(len(self.cuts) or has_gap or lost_piece)

    def is_filled(self, points: Points) -> Array:
        """Which points lie in or against a filled gap."""
        return _is_against(self.filled, points)

    def is_ignored(self, points: Points) -> Array:
        """Which points lie in or against an ignored label. The surface there is not the organ's own."""
        return _is_against(self.ignored, points)

    @property
    def fingerprint(self) -> str:
        """Equal for copies of one organ, whatever their files' formats, crops and origins."""
        content: tuple[Array, Array]
        if self.mask is None:
            content = (self.surface.vertices.astype(np.float32), self.surface.faces)
        else:
            axes_mm = np.round(self.mask.affine[:3, :3], 3) + 0.0  # adding zero drops the sign of -0.0
            content = (np.packbits(self.mask.voxels.ravel(order="F")), axes_mm)
        return hashlib.sha256(b"".join(array.tobytes() for array in content)).hexdigest()


def _is_against(region: Volume | None, points: Points) -> Array:
    """Whether each point's nearest voxel is the region's, or a neighbour of one that is."""
    if region is None:
        return np.zeros(len(points), bool)
    padded = cropped(region, margin=1)
    return nearest_values(Volume(ndimage.maximum_filter(padded.voxels, 3), padded.affine), points)
