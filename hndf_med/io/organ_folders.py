"""A patient's folder with a mask for each organ, as TotalSegmentator writes it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Array
from hndf_med.io.images import Image, Segment
from hndf_med.io.labels import ALL, Label, Organ, name_key, read_organ
from hndf_med.io.masks import open_image
from hndf_med.io.neighbours import Kin, kin
from hndf_med.io.patches import Window
from hndf_med.io.values import read_layer

_SAME_PLACE_MM = 1e-3
_SLAB_SLICES = 4


def read_organ_folder(
    folder: Path, files: Mapping[str, Path], *, labels: Sequence[Label], organ: str | None, ignore: Sequence[Label]
) -> Organ:
    """`read_organ` for `files`, which are keyed by `name_key`. The organ's lesions may have files of their own."""
    wanted = [name_key(label) for label in labels or ([organ] if organ else [])]
    names = list(files) if not wanted or ALL in wanted else list(dict.fromkeys(wanted))
    if not names or not files.keys() >= set(names) or (not wanted and len(files) > 1):
        listed = ", ".join(name.replace(" ", "_") for name in files)
        raise InputError(f"{folder}: holds a mask for each of {listed}. Choose among those names with `label=`.")

    ignored = [name for name in map(name_key, ignore) if name in files]
    images = {name: open_image(files[name]) for name in (*names, *ignored)}
    first = images[names[0]]
    for image in images.values():
        if not _share_grid(image, first):
            raise InputError(f"{image.path}: lies on another grid than {first.path.name}. Resample one of them.")

    related = [name for name in files if name not in images and kin(name, names[0]) in (Kin.OWN, Kin.LESION)]
    images |= {name: image for name in related if _share_grid(image := open_image(files[name]), first)}
    unplaced = [f"left out {files[name].name}, which lies on another grid" for name in related if name not in images]

    if len(images) == 1:
        return read_organ(first, labels=[ALL], ignore=ignore).remarked(notes=unplaced)
    return read_organ(_stacked(folder, images), labels=labels, organ=organ, ignore=ignore).remarked(notes=unplaced)


def _share_grid(image: Image, other: Image) -> bool:
    return image.grid.shape == other.grid.shape and np.allclose(
        image.grid.affine, other.grid.affine, atol=_SAME_PLACE_MM
    )


def _stacked(folder: Path, images: Mapping[str, Image]) -> Image:
    """Masks on one grid, each with its name, as the layers of one image."""
    masks = list(images.values())
    width, height, depth = masks[0].grid.shape

    def slabs(layer: int) -> Iterator[Array]:
        patches = read_layer(masks[layer], 0).patches
        for start in range(0, depth, _SLAB_SLICES):
            window = Window(np.array([0, 0, start]), np.array([width, height, min(start + _SLAB_SLICES, depth)]))
            yield (window.paste(patches) > 0) * np.uint16(layer + 1)

    segments = tuple(Segment(name, layer + 1, layer) for layer, name in enumerate(images))
    return replace(masks[0], path=folder, slabs=slabs, layers=len(masks), scaling=(1, 0), segments=segments)
