"""From a label map, or a folder with a file for each organ, to the voxels of one organ."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Array, affine_from
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.geometry.voxels import bounding_box, run_starts
from hndf_med.io.images import Image, NiftiForms, Segment
from hndf_med.io.text import tidy

Label = int | str
ALL = "all"
MAX_ORGAN_VOXELS = 2**28  # in the box round the organ

_ROUNDING = 0.1  # scl_slope leaves labels this close to whole numbers; probabilities are not
_GIVE_MASK = "Give the segmentation, not the scan."


@dataclass(frozen=True, eq=False)
class Organ:
    """The chosen labels in the smallest box round them, the whole grid they lie in, and remarks on the header."""

    labels: Volume
    grid: Grid
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    dropped: Volume | None = None
    forms: NiftiForms | None = None

    def remarked(self, *, warnings: Sequence[str] = (), notes: Sequence[str] = ()) -> "Organ":
        return replace(self, warnings=(*self.warnings, *warnings), notes=(*self.notes, *notes))


@dataclass(frozen=True, eq=False)
class _Patch:
    corner: Array
    voxels: Array


def read_organ(image: Image, *, labels: Sequence[Label] = (), organ: str | None = None) -> Organ:
    """Choose `labels`: numbers, names or "all". With none, the segment named `organ`, or else the only label."""
    named = [segment for segment in image.segments if organ and name_key(segment.name) == name_key(organ)]
    labels = labels or ([str(organ)] if named else [])
    by_name = [[s for s in image.segments if name_key(s.name) == name_key(label)] for label in labels]
    layers = {s.layer for found in by_name for s in found} if labels and all(by_name) else range(image.layers)
    patches = {layer: _read_layer(image, layer) for layer in layers}
    names = {(segment.layer, segment.value): segment.name for segment in image.segments}
    present = [
        Segment(names.get((layer, value), ""), value, layer)
        for layer in sorted(patches)
        for value in _values(image.path, patches[layer])
    ]
    chosen, missing = _choose(image, present, labels)
    distinct = len({segment.value for segment in chosen}) == len(chosen)
    numbers = {segment: segment.value if distinct else 1 + _place(image, segment) for segment in chosen}
    kept = []
    for layer, layer_patches in patches.items():
        renamed = {segment.value: number for segment, number in numbers.items() if segment.layer == layer}
        whole = renamed == {segment.value: segment.value for segment in present if segment.layer == layer}
        kept += layer_patches if whole else _renumbered(layer_patches, renamed)
    absent = [f"label {', '.join(missing)} is not there"] if missing else []
    return Organ(_joined(image, kept), image.grid, image.warnings, (*image.notes, *absent), forms=image.forms)


def stacked(folder: Path, images: Sequence[tuple[str, Image]]) -> Image:
    """Binary masks on one grid, each with its name, as the layers of one image."""
    first = images[0][1]
    for _, image in images:
        if image.grid.shape != first.grid.shape or not np.allclose(image.grid.affine, first.grid.affine, atol=1e-3):
            raise InputError(f"{image.path}: lies on another grid than {first.path.name}. Resample one of them.")

    def slabs(layer: int) -> Iterator[Array]:
        image = images[layer][1]
        return ((_whole_numbers(image, slab) > 0) * np.uint16(layer + 1) for slab in image.slabs(0))

    segments = tuple(Segment(name, layer + 1, layer) for layer, (name, _) in enumerate(images))
    return replace(first, path=folder, slabs=slabs, layers=len(images), scaling=(1, 0), segments=segments)


def as_labels(labels: Sequence[Label] | Label) -> tuple[str, ...]:
    """One label or several, as a user may give them."""
    return tuple(map(str, [labels] if isinstance(labels, str | int) else labels))


def name_key(name: Label) -> str:
    """`Right lung` and `right_lung` are one name."""
    return re.sub(r"[\s_-]+", " ", tidy(str(name))).strip().casefold()


def _read_layer(image: Image, layer: int) -> list[_Patch]:
    """The labels of each slab that has any, cropped at once."""
    slope, intercept = image.scaling
    stored_zero = round(-intercept / slope)
    background = stored_zero if abs(stored_zero * slope + intercept) < _ROUNDING else math.nan
    patches, depth = [], 0
    for slab in image.slabs(layer):
        if box := bounding_box(slab != background):
            corner = np.array([box[0].start, box[1].start, box[2].start + depth])
            patches.append(_Patch(corner, _whole_numbers(image, slab[box])))
        depth += slab.shape[2]
    return patches


def _whole_numbers(image: Image, stored: Array) -> Array:
    values = image.scaled(stored)
    if values.dtype.kind == "f":
        values = np.nan_to_num(values, nan=0, posinf=2**32, neginf=-(2**32))  # some tools write background as NaN
    low, high = float(values.min()), float(values.max())
    if low < -_ROUNDING or high >= 2**31:
        raise InputError(f"{image.path}: values from {low:g} to {high:g} are an image's, not labels. {_GIVE_MASK}")
    if values.dtype.kind == "f":
        exact, values = values, np.rint(values)
        if (errors := np.abs(exact - values)).max() > _ROUNDING:
            example = f"{image.path}: holds values such as {exact.flat[errors.argmax()]:.3g}"
            if high <= 1 + _ROUNDING:
                raise InputError(f"{example}, so it is a probability map, not labels. Threshold it at 0.5.")
            raise InputError(f"{example}, so it is an image or an interpolated mask, not labels. {_GIVE_MASK}")
    return values.astype(np.min_scalar_type(round(high)), order="F")


def _values(path: Path, patches: Sequence[_Patch]) -> list[int]:
    """The labels that occur. An image with whole, positive values shows itself by many values in short runs."""
    values: set[int] = set()
    runs = filled = 0
    for patch in patches:
        flat = patch.voxels.ravel(order="F")
        firsts = flat[run_starts(flat)]
        values.update(np.unique(firsts).tolist())
        runs, filled = runs + int(np.count_nonzero(firsts)), filled + int(np.count_nonzero(flat))
        if len(values) > 200 and runs > filled / 2:
            break
    if (len(values) > 32 and runs > filled / 2) or (len(values) > 200 and max(values) == 255):
        raise InputError(
            f"{path}: its {len(values)} or more grey levels are an image or a probability map, not labels. "
            "Give the segmentation, or threshold the map."
        )
    return sorted(values - {0})


def _choose(image: Image, present: list[Segment], labels: Sequence[Label]) -> tuple[list[Segment], list[str]]:
    """The segments that `labels` ask for, and the labels that have no voxels."""
    if not present:
        wanted = f" of {', '.join(map(str, labels))}" if labels and image.segments and ALL not in labels else ""
        raise InputError(f"{image.path}: the mask{wanted} is empty. Check that the scan shows the organ.")
    listed = ", ".join(f"{s.value} ({s.name})" if s.name else str(s.value) for s in present)
    if not labels and len(present) > 1:
        raise InputError(f"{image.path}: holds labels {listed}. Choose with --label, or join them with --label all.")
    if not labels or ALL in map(name_key, labels):
        return present, []
    chosen, missing = [], []
    for label in labels:
        found = [segment for segment in present if name_key(segment.name) == name_key(label)]
        if str(label).isdecimal():
            found = [segment for segment in present if segment.value == int(label)]
            if len(found) > 1:
                raise InputError(f"{image.path}: label {label} is on several layers, of {listed}. Give --label a name.")
        elif name_key(label) not in {name_key(segment.name) for segment in image.segments}:
            raise InputError(f"{image.path}: no segment is named '{label}'; it holds {listed}. Choose with --label.")
        chosen += found
        missing += [] if found else [str(label)]
    if not chosen:  # a part may be absent, such as a tumour, but not all of them
        raise InputError(
            f"{image.path}: label {', '.join(missing)} is not there; it holds {listed}. Choose with --label."
        )
    return list(dict.fromkeys(chosen)), missing


def _place(image: Image, segment: Segment) -> int:
    return image.segments.index(segment) if segment in image.segments else len(image.segments)


def _renumbered(patches: Sequence[_Patch], numbers: dict[int, int]) -> list[_Patch]:
    kept = []
    for patch in patches if numbers else ():
        voxels = np.zeros_like(patch.voxels, np.min_scalar_type(max(numbers.values())))
        for value, number in numbers.items():
            voxels[patch.voxels == value] = number
        if box := bounding_box(voxels > 0):
            kept.append(_Patch(patch.corner + [side.start for side in box], voxels[box]))
    return kept


def _joined(image: Image, patches: Sequence[_Patch]) -> Volume:
    low = np.min([patch.corner for patch in patches], axis=0)
    size = np.max([patch.corner + patch.voxels.shape for patch in patches], axis=0) - low
    if size.prod() > MAX_ORGAN_VOXELS:
        raise InputError(
            f"{image.path}: the organ spans {size.prod():,} voxels, over the limit of {MAX_ORGAN_VOXELS:,}. "
            "Check --label, or resample the mask to larger voxels."
        )
    voxels = np.zeros(size, np.result_type(*{patch.voxels.dtype for patch in patches}), order="F")
    for patch in patches:
        place = voxels[tuple(map(slice, patch.corner - low, patch.corner - low + patch.voxels.shape))]
        np.maximum(place, patch.voxels, out=place)
    return Volume(voxels, image.grid.affine @ affine_from(np.eye(3), low))
