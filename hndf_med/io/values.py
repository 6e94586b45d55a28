"""From the values that a file stores to labels, or to the reason why they are none."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Array
from hndf_med.geometry.voxels import bounding_box, run_starts
from hndf_med.io.images import Image
from hndf_med.io.patches import Patch, Window

_Rule = Callable[[Array], Array]  # of stored values

MAX_ORGAN_VOXELS = 2**28  # in the box round the organ
ROUNDING = 0.1  # scl_slope and resampling leave labels this close to whole numbers; probabilities are farther

_MANY_LABELS = 32  # more than this, in runs of under two voxels, are an image's grey levels
_MOST_OF_A_BYTE = 200  # more than this, up to 255, are a probability map's

_RAMP_SHARE = 0.5  # of the voxels below the highest value. Interpolation gives over 0.9, and real labels under 0.1
_RAMP_COVER = 0.05  # the least number of such voxels for each one on the outline
_FAR_VALUE = 16  # below this, one thin label round another may be a wall round a lumen
_RAMP_SAMPLES = 300_000

_RESAMPLE = "resample the original mask with nearest-neighbour interpolation"


class _NotLabelsError(InputError):
    """Values that are not whole numbers from zero up."""


@dataclass(frozen=True, eq=False)
class Layer:
    """The labels of one layer of an image, with their values in rising order, and what was decided about them."""

    patches: list[Patch]
    values: list[int]
    notes: tuple[str, ...] = ()


def read_layer(image: Image, layer: int) -> Layer:
    """Whole numbers are labels. Any other two values are a binary mask, whose organ becomes label 1."""
    zero = _stored_zero(image)
    try:
        patches = _patches(image, layer, lambda stored: stored != zero, partial(_whole_numbers, image))
    except _NotLabelsError:
        if len(levels := _first_levels(image, layer)) != 2:
            raise
        return _binary(image, layer, levels)

    counts = _label_counts(image, patches)
    if patches and not counts:  # there are values, but they all round to zero
        return _faint(image, layer)

    is_named = counts.keys() <= {segment.value for segment in image.segments}
    if not is_named and _is_interpolated(patches, counts):
        raise InputError(
            f"{image.path}: the values between 0 and {max(counts)} lie along the outline, so the mask was blurred by "
            f"interpolation. To mend it, {_RESAMPLE}."
        )
    return Layer(patches, sorted(counts))


def _stored_zero(image: Image) -> float:
    """The stored value that stands for zero, or NaN if none does."""
    slope, intercept = image.scaling
    stored = round(-intercept / slope)
    return stored if abs(stored * slope + intercept) < ROUNDING else math.nan


def _patches(image: Image, layer: int, is_labelled: _Rule, to_labels: _Rule) -> list[Patch]:
    """The labels of each slab that has any, cropped at once."""
    patches = []
    depth = 0
    for slab in image.slabs(layer):
        if box := bounding_box(is_labelled(slab)):
            corner = np.array([box[0].start, box[1].start, box[2].start + depth])
            patches.append(Patch(corner, to_labels(slab[box])))
        depth += slab.shape[2]
    return patches


def _true_values(image: Image, stored: Array) -> Array:
    values = image.scaled(stored)
    if values.dtype.kind != "f":
        return values
    return np.nan_to_num(values, nan=0, posinf=2**32, neginf=-(2**32))  # some tools write background as NaN


def _whole_numbers(image: Image, stored: Array) -> Array:
    values = _true_values(image, stored)
    low = float(values.min())
    high = float(values.max())
    if low < -ROUNDING or high >= 2**31:
        raise _NotLabelsError(
            f"{image.path}: values from {low:g} to {high:g} are an image's, not labels. "
            f"Give the segmentation, not the scan. If a spline's interpolation made them, {_RESAMPLE}."
        )

    whole = np.rint(values) if values.dtype.kind == "f" else values
    if whole is not values and (errors := np.abs(values - whole)).max() > ROUNDING:
        example = f"{image.path}: holds values such as {values.flat[errors.argmax()]:.3g}"
        if high <= 1 + ROUNDING:
            raise _NotLabelsError(
                f"{example}, so it is a probability map or an interpolated mask, not labels. "
                f"Threshold the map at 0.5, or {_RESAMPLE}."
            )
        raise _NotLabelsError(
            f"{example}, so it is an image or an interpolated mask, not labels. Give the segmentation, or {_RESAMPLE}."
        )
    return whole.astype(np.min_scalar_type(round(high)), order="F")


def _first_levels(image: Image, layer: int) -> list[float]:
    """The layer's values, with the commonest in its corners first. The search stops once there are more than two."""
    levels: set[float] = set()
    corners = []
    for slab in image.slabs(layer):
        values = _true_values(image, slab)
        flat = values.ravel(order="F")
        levels.update(np.unique(flat[run_starts(flat)]).tolist())
        corners += values[[0, 0, -1, -1], [0, -1, 0, -1]].ravel().tolist()
        if len(levels) > 2:
            break
    return sorted(levels, key=lambda level: (-corners.count(level), level))


def _binary(image: Image, layer: int, levels: Sequence[float]) -> Layer:
    background, organ = levels

    def is_organ(stored: Array) -> Array:
        return _true_values(image, stored) == organ

    patches = _patches(image, layer, is_organ, lambda stored: is_organ(stored).astype(np.uint8, order="F"))
    return Layer(patches, [1], (f"took the value {organ:.4g} as the organ, and {background:.4g} as the background",))


def _faint(image: Image, layer: int) -> Layer:
    levels = _first_levels(image, layer)
    if len(levels) > 2:
        raise InputError(
            f"{image.path}: holds only values near zero, such as {max(levels):.3g}: scaled labels, or the "
            "probabilities of an organ that was not found. Save the labels as whole numbers."
        )
    return _binary(image, layer, levels) if len(levels) == 2 else Layer([], [])


def _label_counts(image: Image, patches: Sequence[Patch]) -> Counter[int]:
    """The voxels of each label. An image with whole, positive values shows itself by many values in short runs."""
    counts: Counter[int] = Counter()
    runs = 0
    for patch in patches:
        flat = patch.voxels.ravel(order="F")
        starts = run_starts(flat)
        values, which = np.unique(flat[starts], return_inverse=True)
        sizes = np.bincount(which, np.diff(starts, append=flat.size))
        counts.update({value: int(size) for value, size in zip(values.tolist(), sizes, strict=True) if value})
        runs += int(np.count_nonzero(flat[starts]))
        if len(counts) > _MOST_OF_A_BYTE and runs > counts.total() / 2:
            break

    is_noisy = len(counts) >= _MANY_LABELS and runs > counts.total() / 2
    if is_noisy or (len(counts) >= _MOST_OF_A_BYTE and max(counts) == 255):
        raise InputError(
            f"{image.path}: its {len(counts) + 1} or more grey levels are an image, a probability map or an "
            f"interpolated mask, not labels. Give the segmentation, threshold the map, or {_RESAMPLE}."
        )
    return counts


def _is_interpolated(patches: Sequence[Patch], counts: Counter[int]) -> bool:
    """Whether the lower values are a ramp up to the highest: each between a lower and a higher neighbour."""
    if len(counts) < 2:
        return False
    highest = max(counts)
    window = Window.around(patches, margin=1)
    may_be_ramp = highest == counts.most_common(1)[0][0] and (len(counts) > 2 or highest >= _FAR_VALUE)
    if not may_be_ramp or window.size > MAX_ORGAN_VOXELS:
        return False

    voxels = window.paste(patches)
    stride = math.ceil((voxels.size / _RAMP_SAMPLES) ** (1 / 3))

    def sampled(shift: Array) -> Array:
        return voxels[tuple(slice(1 + by, size - 1 + by, stride) for by, size in zip(shift, voxels.shape, strict=True))]

    middle = sampled(np.zeros(3, int))
    on_ramp = np.zeros(middle.shape, bool)
    on_outline = np.zeros(middle.shape, bool)
    for step in np.eye(3, dtype=int):
        lower = np.minimum(sampled(step), sampled(-step))
        upper = np.maximum(sampled(step), sampled(-step))
        on_ramp |= (lower < middle) & (middle < upper)
        on_outline |= (lower == 0) & (middle > 0)

    between = np.count_nonzero((middle > 0) & (middle < highest))
    return bool(on_ramp.sum() > max(_RAMP_SHARE * between, _RAMP_COVER * on_outline.sum()))
