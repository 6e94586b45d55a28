"""Which way round a file lies, for a case whose header was mended by a flip.

Such a case has two sets of coordinates: the original ones of its false header, and the mended ones of its registered
mesh. Its other files may be in either, and the wrong reading takes them from the opposite side of the body. A header
cannot settle it, since reorienting a false file and mending one give the same header. So the content must.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias, get_args

import numpy as np

from hndf_med.api.folder import RegisteredFolder
from hndf_med.errors import InputError
from hndf_med.geometry.distance import signed_distance
from hndf_med.geometry.resampling import is_crop_of
from hndf_med.geometry.spaces import Affine, Points, apply_affine, mirror
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.io.meshes import read_mesh
from hndf_med.propagation.organs import MappedOrgan
from hndf_med.propagation.outline import edge_at_outline, labels_at_outline, tolerance_mm
from hndf_med.settings import Flip
from hndf_med.shapes.selection import flip_axis, flipped_grid

Coordinates: TypeAlias = Literal["original", "mended"]

# A volume shows the organ if it follows this share of the outline, and follows clearly less of it the other way round.
# The organ's own labels follow nearly all of it. Those of its twin on the other side follow some by chance.
_LABELS_SHOW = 0.7
_IMAGE_SHOWS = 0.4
_CLEARLY_LESS = 0.25
_FEWEST_ON_SURFACE = 3  # points. One or two may lie there by chance.


@dataclass(frozen=True, eq=False)
class Mending:
    """How one case's files are brought into its mended coordinates.

    Attributes:
        organ: The case.
        reflection: From the original coordinates to the mended ones, and back. None if the case was not flipped.
        stated: Which of the two the user says that the files are in.
    """

    organ: MappedOrgan
    reflection: Affine | None = None
    stated: Coordinates | None = None

    @classmethod
    def of(cls, folder: RegisteredFolder, organ: MappedOrgan, stated: Coordinates | None = None) -> "Mending":
        if organ.case is None or stated == "mended" or not (flip := _flip_of(folder, organ.case)):
            return cls(organ)
        if organ.scan:
            return cls(organ, organ.scan.affine @ np.linalg.inv(flipped_grid(organ.scan, flip).affine), stated)

        mesh = read_mesh(folder.source(organ.case).path, untagged=folder.reading(organ.case).input_space)
        return cls(organ, mirror(flip_axis(flip), mesh.box_centre), stated)

    @property
    def candidates(self) -> list[Affine]:
        """The maps into the mended coordinates that a file may need."""
        if self.reflection is None:
            return [np.eye(4)]
        return [self.reflection] if self.stated else [self.reflection, np.eye(4)]

    def of_volume(self, path: Path, volume: Volume, grid: Grid, *, is_labels: bool) -> Affine:
        """The map for `volume`, which may be a part of its file's `grid`."""
        if len(self.candidates) == 1:
            return self.candidates[0]
        reflection, identity = self.candidates

        def followed(affine: Affine) -> float:
            moved = Volume(volume.voxels, affine @ volume.affine)
            organs = self.organ.organs.values()
            if is_labels:
                return max(float(labels_at_outline(moved, organ)[1].mean()) for organ in organs)
            return max(edge_at_outline(moved, organ) for organ in organs)

        as_original = followed(reflection)
        as_mended = followed(identity)
        enough = _LABELS_SHOW if is_labels else _IMAGE_SHOWS
        has_false_header = bool(self.organ.scan) and is_crop_of(
            Grid(grid.shape, reflection @ grid.affine), self.organ.grid
        )

        is_original = has_false_header or as_original >= max(enough, as_mended + _CLEARLY_LESS)
        is_mended = as_mended >= max(enough, as_original + _CLEARLY_LESS)
        return self._decided(path, is_original=is_original, is_mended=is_mended)

    def of_points(self, path: Path, points: Points) -> Affine:
        """The map for landmarks or a mesh. They show themselves by lying on the organ's surface, or else near it."""
        if len(self.candidates) == 1:
            return self.candidates[0]
        distances = np.array([signed_distance(self.organ.surface, apply_affine(a, points)) for a in self.candidates])

        on_surface = np.sum(np.abs(distances) <= tolerance_mm(self.organ), axis=1)
        shown = on_surface - on_surface[::-1] >= max(_FEWEST_ON_SURFACE, len(points) / 2)
        if not shown.any():
            near = np.mean(distances <= self.organ.reach_mm, axis=1)
            if not near.any():
                return np.eye(4)  # it misses the organ either way round, and will be refused for that
            shown = (near > 0) & ((near[::-1] == 0) | (near - near[::-1] >= 0.5) & (near == 1))
        return self._decided(path, is_original=shown[0], is_mended=shown[1])

    def _decided(self, path: Path, *, is_original: bool, is_mended: bool) -> Affine:
        if is_original == is_mended:
            raise InputError(
                f"{path}: {self.organ.case} was registered with `flip=`, and this file does not show which way round "
                "it lies. Give `coordinates='original'` if a viewer shows it on the mask that was registered, or "
                "`coordinates='mended'` if it lies on the registered mesh."
            )
        return self.candidates[0 if is_original else 1]


def _flip_of(folder: RegisteredFolder, case: str) -> Flip | None:
    """That of `register`, or that of `preprocess`, whose files keep it only among their notes."""
    notes = next(row.get("notes", "") for row in folder.summary if row["case"] == case).split("; ")
    noted = (flip for flip in get_args(Flip) if f"flipped {flip}" in notes)
    return folder.reading(case).flip or next(noted, None)
