"""The template and the patients, as places between which points can be carried."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hndf_med.geometry.spaces import Array, Points, apply_affine
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.geometry.voxelise import mask_of
from hndf_med.io.records import read_record, record_path
from hndf_med.registration.folder import RegisteredFolder


@dataclass(frozen=True, eq=False)
class Place:
    """One organ, and its map to and from the template.

    Attributes:
        name: The case, or "template".
        surface: The mesh with the template's triangles.
        to_template: Carries points of this place to the template.
        from_template: Carries them back.
        mask: The patient's own mask, cropped, if the input was one.
        scan: That mask's whole grid.
        flipped: Whether `scan` is a mended form of the file's own, mirrored, header.
    """

    name: str
    surface: Surface
    to_template: Callable[[Points], Points]
    from_template: Callable[[Points], Points]
    mask: Volume | None = None
    scan: Grid | None = None
    flipped: bool = False

    @classmethod
    def of(cls, folder: RegisteredFolder, case: str | None) -> "Place":
        """A registered case, or the template for None."""
        if case is None:
            return cls("template", folder.template, np.asarray, np.asarray)
        warp, record = folder.warp(case), read_record(record_path(folder.path, case))
        flipped = bool(record and record.origin["settings"]["reading"]["flip"])
        surface, mask, scan = folder.surface(case), folder.mask(case), folder.grid(case)
        return cls(case, surface, warp.to_template, warp.to_patient, mask, scan, flipped)

    @cached_property
    def organ(self) -> Volume:
        return self.mask or mask_of(self.surface)

    @property
    def grid(self) -> Grid:
        """Where volumes that arrive here are written."""
        return self.scan or self.organ.grid

    @cached_property
    def organ_voxels(self) -> Array:
        """(voxels, 3) indices in `organ`."""
        return np.argwhere(self.organ.voxels)

    @cached_property
    def organ_points(self) -> Points:
        """The centres of those voxels."""
        return apply_affine(self.organ.affine, self.organ_voxels)

    def carry(self, points: Points, target: "Place") -> Points:
        return target.from_template(self.to_template(points))

    def mended(self, volume: Volume, whole: Grid) -> Volume:
        """A file on the mask's own grid `whole` has the same false header as the mask, and takes the same mending."""
        if not (self.flipped and self.scan and self.scan.shape == whole.shape):
            return volume
        return Volume(volume.voxels, self.scan.affine @ np.linalg.inv(whole.affine) @ volume.affine)
