"""DICOM-SEG, through highdicom, which is an optional extra.

highdicom decodes the frames. They are placed here, since it refuses positions that were rounded, and since a file
that omits its empty frames shows only through its references where the scan ends.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Array, Points, affine_from
from hndf_med.geometry.volume import Grid
from hndf_med.io.files import decoding
from hndf_med.io.images import Image, Segment, check_size

_KIND = "a DICOM-SEG file"
_SAME_SLICE_MM = 0.01
_UNEVEN = 0.2  # of a voxel: frames may lie this far from an even stack, as they do when positions are rounded


@dataclass(frozen=True, eq=False)
class _Stack:
    """The grid, and the slice of it that each frame lies on."""

    grid: Grid
    slices: Array


def open_dicom_seg(path: Path) -> Image:
    """A voxel holds its segment's number. Segments that may overlap each have a layer."""
    try:
        import highdicom
        import pydicom
    except ImportError as error:
        raise InputError(f"{path}: reading DICOM-SEG needs highdicom. Run: pip install highdicom") from error

    with decoding(path, _KIND):
        dataset = pydicom.dcmread(path, defer_size="1 MB", force=True)  # planning systems omit the preamble
        _check_modality(path, dataset.Modality)
        stack = _with_scan_extent(dataset, _stack(path, dataset))
        check_size(path, stack.grid.shape)

        segments = _segments(dataset)
        layer_of = {segment.value: segment.layer for segment in segments}
        numbers = _segment_numbers(dataset)
        frames = defaultdict(list)
        for frame, (number, depth) in enumerate(zip(numbers, stack.slices.tolist(), strict=True)):
            frames[layer_of.get(number, 0), depth].append(frame)
        segmentation = highdicom.Image.from_dataset(dataset, copy=False)

    def slabs(layer: int) -> Iterator[Array]:
        width, height, slice_count = stack.grid.shape
        for depth in range(slice_count):
            labels = np.zeros((height, width), np.min_scalar_type(max(layer_of, default=1)))
            with decoding(path, _KIND):
                for frame in frames.get((layer, depth), ()):
                    pixels = segmentation.get_stored_frame(frame, as_index=True)
                    labels = np.maximum(labels, _frame_labels(path, dataset, pixels, numbers[frame]))
            yield labels.T[:, :, None]

    return Image(path, stack.grid, slabs, max(layer_of.values(), default=0) + 1, segments=segments)


def _check_modality(path: Path, modality: str) -> None:
    if modality == "RTSTRUCT":
        raise InputError(f"{path}: RTSTRUCT contours are not read. Convert them to a mask, as SlicerRT can.")
    if modality != "SEG":
        raise InputError(f"{path}: DICOM {modality} data, not a DICOM-SEG. Give the segmentation.")


def _segments(dataset: Any) -> tuple[Segment, ...]:
    described = [item for item in dataset.SegmentSequence if item.SegmentNumber]  # 0 is a label map's background
    is_one_layer = dataset.SegmentationType == "LABELMAP" or dataset.get("SegmentsOverlap") == "NO"
    return tuple(
        Segment(str(item.get("SegmentLabel", "")), int(item.SegmentNumber), 0 if is_one_layer else place)
        for place, item in enumerate(described)
    )


def _segment_numbers(dataset: Any) -> list[int]:
    """The segment that each frame shows, or 0 for a label map's frames, which show them all."""
    items = _frame_items(dataset, "SegmentIdentificationSequence")
    return [int(item.ReferencedSegmentNumber) if item else 0 for item in items]


def _frame_labels(path: Path, dataset: Any, pixels: Array, number: int) -> Array:
    if dataset.SegmentationType == "LABELMAP":
        return pixels
    if dataset.SegmentationType == "FRACTIONAL" and not np.isin(pixels, (0, dataset.MaximumFractionalValue)).all():
        raise InputError(f"{path}: holds fractions or probabilities, not labels. Threshold it at 0.5.")
    return (pixels > 0) * np.min_scalar_type(number).type(number)


def _frame_items(dataset: Any, keyword: str) -> list[Any]:
    """Each frame's item of a functional group, whether it has its own or shares one. None where it has neither."""
    groups = dataset.get("SharedFunctionalGroupsSequence")
    shared = groups[0].get(keyword) if groups else None
    return [(frame.get(keyword) or shared or [None])[0] for frame in dataset.PerFrameFunctionalGroupsSequence]


def _stack(path: Path, dataset: Any) -> _Stack:
    """The even stack of slices that fits the frames' positions best."""
    measures = _frame_items(dataset, "PixelMeasuresSequence")[0]
    orientation = _frame_items(dataset, "PlaneOrientationSequence")[0]
    if not orientation:
        raise InputError(f"{path}: its frames have no place in a patient. Give the segmentation of a CT or MR scan.")
    along_row, along_column = np.array(orientation.ImageOrientationPatient, float).reshape(2, 3)
    row_gap, column_gap = map(float, measures.PixelSpacing)
    positions = np.array([item.ImagePositionPatient for item in _frame_items(dataset, "PlanePositionSequence")], float)

    heights = positions @ np.cross(along_row, along_column)
    slices = _slice_numbers(heights, abs(float(measures.get("SpacingBetweenSlices") or 0)))
    shape = (int(dataset.Columns), int(dataset.Rows), int(slices.max()) + 1)
    check_size(path, shape)

    step, origin = np.polyfit(slices, positions, 1)
    affine = affine_from(np.stack([along_row * column_gap, along_column * row_gap, step], axis=1), origin)
    misses: Points = positions - origin - np.outer(slices, step)
    if np.abs(misses @ np.linalg.inv(affine[:3, :3]).T).max() > _UNEVEN:
        raise InputError(f"{path}: its slices are not evenly spaced. Resample it to an even grid, as Slicer can.")
    return _Stack(Grid(shape, affine), slices)


def _slice_numbers(heights_mm: Array, stated_mm: float) -> Array:
    """Count slices from gap to gap, so that omitted ones are counted and rounding errors do not add up."""
    order = np.argsort(heights_mm)
    gaps = np.diff(heights_mm[order])
    between_slices = gaps[gaps > max(_SAME_SLICE_MM, _UNEVEN * stated_mm)]
    spacing = np.median(between_slices) if between_slices.size else np.inf

    numbers = np.zeros(len(order), int)
    numbers[order[1:]] = np.cumsum(np.rint(gaps / spacing))
    return numbers


def _with_scan_extent(dataset: Any, stack: _Stack) -> _Stack:
    """Add the empty slices at either end, where the file lists all its scan's images in their order."""
    series = dataset.get("ReferencedSeriesSequence") or ()
    images = [item.ReferencedSOPInstanceUID for one in series for item in one.get("ReferencedInstanceSequence") or ()]
    places = _source_places(dataset, images)
    if places is None:
        return stack

    for from_bottom in (places, len(images) - 1 - places):
        below = from_bottom - stack.slices
        if (below == below[0]).all():
            affine = stack.grid.affine @ affine_from(np.eye(3), np.array([0, 0, -below[0]]))
            return _Stack(Grid((*stack.grid.shape[:2], len(images)), affine), from_bottom)
    return stack


def _source_places(dataset: Any, images: Sequence[str]) -> Array | None:
    """Where in `images` each frame's source image is, if every frame names one."""
    place_of = {uid: place for place, uid in enumerate(images)}
    sources = [item and item.get("SourceImageSequence") for item in _frame_items(dataset, "DerivationImageSequence")]
    places = [place_of.get(source[0].ReferencedSOPInstanceUID) if source else None for source in sources]
    return None if None in places else np.array(places)
