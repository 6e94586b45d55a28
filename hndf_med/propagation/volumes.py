"""Label maps and images, made ready to transfer."""

import logging
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.resampling import as_label_map, interpolated, label_counts, looks_like_labels
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.io.masks import open_image, read_volume, write_volume
from hndf_med.propagation.belonging import Owner, check_image, check_labels_among, covered_organs, labels_by_organ
from hndf_med.propagation.carry import carry_volume, on_grid
from hndf_med.propagation.organs import MappedOrgan
from hndf_med.propagation.transferable import Transferable, Transferred, left_out, reaching

VolumeKind: TypeAlias = Literal["labels", "image"]

_LABEL_COARSENESS = 1.25  # see `carry_volume`. About one voxel in 600 then gets a neighbouring label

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

    within = {name: own for name, own in labels_by_organ(labels, owner).items() if own.values}
    if not within:
        lacking = f"It has no mesh of {', '.join(source.lacking)}. " if source.lacking else ""
        raise InputError(
            f"{path}: has no label within {source.description}. {owner.remedy} {lacking}"
            "A tumour is carried only if its label was joined to the organ's when the case was registered."
        )
    warnings = check_labels_among(path, labels, Grid(volume.grid.shape, mend @ volume.affine), within, owner)
    values = sorted({value for own in within.values() for value in own.values})
    if outside := sorted(label_counts(labels.voxels).keys() - {0, *values}):
        warnings += left_out(source.lacking, source)
        _logger.info("Labels that lie outside the organ are not carried: %s.", ", ".join(map(str, outside)))

    names = {segment.value: segment.name for segment in open_image(path).segments}
    columns = {value: f"label_{value}_ml" for value in values} | {0: "unlabelled_ml"}

    def write(target: MappedOrgan, out: Path) -> Transferred:
        shared, losses = reaching(list(within), target)
        carry = partial(carry_volume, coarseness=_LABEL_COARSENESS)
        carried = {name: carry(within[name].at, source.organs[name], target.organs[name]) for name in shared}
        write_volume(out, on_grid(carried, target), names=names, forms=target.forms)

        volumes_ml: Counter[int] = Counter()
        for name, own in carried.items():
            counts = Counter(label_counts(own.voxels))
            counts[0] -= own.voxels.size - int(np.count_nonzero(target.organs[name].mask.voxels))
            volumes_ml.update({value: count * own.grid.voxel_mm3 / 1000 for value, count in counts.items()})
        return Transferred({column: round(float(volumes_ml[value]), 3) for value, column in columns.items()}, losses)

    return Transferable(".seg.nrrd" if names else ".nii.gz", write, list(columns.values()), warnings, list(within))


def _load_image(path: Path, stored: Volume, owner: Owner) -> Transferable:
    mend = owner.mending.of_volume(path, stored, stored.grid, is_labels=False)
    image = Volume(stored.voxels, mend @ stored.affine)
    source = owner.organ
    warnings = check_image(path, image, owner) + left_out(source.lacking, source)
    covered = covered_organs(image.grid, source)
    lowest = np.nanmin(image.voxels)
    read = partial(interpolated, image, outside=lowest)

    def write(target: MappedOrgan, out: Path) -> Transferred:
        shared, losses = reaching(covered, target)
        carried = {name: carry_volume(read, source.organs[name], target.organs[name], unseen=lowest) for name in shared}
        write_volume(out, on_grid(carried, target, outside=lowest), forms=target.forms)
        return Transferred(warnings=losses)

    return Transferable(".nii.gz", write, warnings=warnings, organs=covered)
