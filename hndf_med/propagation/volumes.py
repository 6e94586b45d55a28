"""Label maps and images, made ready to transfer."""

import logging
from functools import partial
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.resampling import OrganLabels, as_label_map, interpolated, label_counts, looks_like_labels
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.io.masks import open_image, read_volume, write_volume
from hndf_med.propagation.belonging import Owner, check_image, check_labels_within
from hndf_med.propagation.carry import carry_voxels, on_grid
from hndf_med.propagation.organs import MappedOrgan
from hndf_med.propagation.transferable import Transferable, Transferred

VolumeKind: TypeAlias = Literal["labels", "image"]

_logger = logging.getLogger(__name__)


def load_volume(path: Path, owner: Owner, *, kind: VolumeKind | None = None) -> Transferable:
    volume = read_volume(path)
    if volume.voxels.ndim > 3:
        raise InputError(f"{path}: its segments overlap. Export them as one label map, or one at a time.")

    if kind is None:
        placed = (Volume(volume.voxels, mend @ volume.affine) for mend in owner.mending.candidates)
        kind = "labels" if all(looks_like_labels(each, owner.organ.mask) for each in placed) else "image"
        _logger.info("Taking %s as %s.", path.name, "labels" if kind == "labels" else "an image")
    return _load_labels(path, volume, owner) if kind == "labels" else _load_image(path, volume, owner)


def _load_labels(path: Path, volume: Volume, owner: Owner) -> Transferable:
    if np.nanmin(volume.voxels) < -0.5:
        raise InputError(f"{path}: has negative values, which are not labels. Use `kind='image'`.")

    source = owner.organ
    stored = as_label_map(volume)
    mend = owner.mending.of_volume(path, stored, volume.grid, is_labels=True)
    labels = Volume(stored.voxels, mend @ stored.affine)

    within = OrganLabels.of(labels, source.mask)
    if not within.values:
        raise InputError(
            f"{path}: has no label within {source.description}. {owner.remedy} "
            "A tumour is carried only if its label was joined to the organ's when the case was registered."
        )
    warnings = check_labels_within(path, labels, Grid(volume.grid.shape, mend @ volume.affine), within, owner)
    if outside := sorted(label_counts(labels.voxels).keys() - {0, *within.values}):
        _logger.info("Labels that lie outside the organ are not carried: %s.", ", ".join(map(str, outside)))

    names = {segment.value: segment.name for segment in open_image(path).segments}
    columns = {value: f"label_{value}_ml" for value in within.values} | {0: "unlabelled_ml"}

    def write(target: MappedOrgan, out: Path) -> Transferred:
        carried = carry_voxels(within.at, source, target)
        write_volume(out, on_grid(carried, target), names=names, forms=target.forms)

        counts = label_counts(carried)
        voxel_ml = target.grid.voxel_mm3 / 1000
        return Transferred({column: round(counts.get(value, 0) * voxel_ml, 3) for value, column in columns.items()})

    return Transferable(".seg.nrrd" if names else ".nii.gz", write, list(columns.values()), warnings)


def _load_image(path: Path, stored: Volume, owner: Owner) -> Transferable:
    mend = owner.mending.of_volume(path, stored, stored.grid, is_labels=False)
    image = Volume(stored.voxels, mend @ stored.affine)
    warnings = check_image(path, image, owner)
    lowest = np.nanmin(image.voxels)

    def write(target: MappedOrgan, out: Path) -> Transferred:
        carried = carry_voxels(partial(interpolated, image, outside=lowest), owner.organ, target)
        write_volume(out, on_grid(carried, target, outside=lowest), forms=target.forms)
        return Transferred()

    return Transferable(".nii.gz", write, warnings=warnings)
