"""MONAI transforms from a label map to a surface and its SDF samples.

They are doors to the functions that the commands use, and give the same results:

    Compose([LoadOrgan(labels=1), CleanMask(), ExtractSurface(), SampleNearSurface(5000)])("case.nii.gz")

The transforms of masks pass a `Shape` through, so one Compose serves masks, meshes and preprocessed files.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Randomizable, Transform

from hndf_med.errors import refuse
from hndf_med.geometry.spaces import Array, affine_from
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.io.labels import ALL, Label, as_labels
from hndf_med.io.memory import channel_first, is_meta_tensor, settled, tensor_grid, tensor_space
from hndf_med.settings import Flip, SampleSettings, Side, Space
from hndf_med.shapes.load import Source, load_shape, load_source
from hndf_med.shapes.reading import Reading
from hndf_med.shapes.samples import grid_samples, near_samples, unit_sphere
from hndf_med.shapes.selection import Selection, flipped_grid, joined_labels
from hndf_med.shapes.shape import Shape
from hndf_med.transforms.tensors import Regridding, derived, file_header, labels_tensor, regridded

LOAD_MARGIN = 8  # voxels: room for a dilation, a closing or a resampling that follows
_SPACING_SLACK_MM = 1e-3  # headers store a spacing in single precision


class LoadOrgan(Regridding):
    """Read the chosen labels from a mask in any supported format, cropped while reading.

    A mesh or a preprocessed file has no voxels, and gives its `Shape`.

    Args:
        labels: Numbers or segment names, or "all". A binary mask needs none.
        ignore: Labels in and against which the surface is not the organ's own. The tensor remembers where they lay.
        organ: The name to look for when no labels are given and the input names its segments.
        side: Which of two large pieces to take. For a mask, `CleanMask` then does that.
        flip: The direction in which the header is mirrored.
        input_space: The coordinates of a mesh that does not state its own.
        margin: The empty voxels to keep round the organ, as far as the scan goes.
    """

    def __init__(
        self,
        labels: Sequence[Label] | Label = (),
        *,
        ignore: Sequence[Label] | Label = (),
        organ: str | None = None,
        side: Side | None = None,
        flip: Flip | None = None,
        input_space: Space | None = None,
        margin: int = LOAD_MARGIN,
    ) -> None:
        _check_margin(margin)
        self.reading = Reading(
            labels=as_labels(labels),
            ignore=as_labels(ignore),
            organ=organ,
            side=side,
            flip=flip,
            input_space=input_space,
        )
        self.margin = margin

    def __call__(self, source: Source) -> MetaTensor | Shape:
        tensor = settled(source) if is_meta_tensor(source) else None
        found = load_source(source if tensor is None else tensor, self.reading)
        if isinstance(found, Shape):
            return found

        scan = found.organ.grid
        stored = flipped_grid(scan, self.reading.flip) if self.reading.flip else scan  # a second flip undoes the first
        to_stored = stored.affine @ np.linalg.inv(scan.affine)
        whole = stored if tensor is None else tensor_grid(tensor)
        header = file_header(str(found.path), stored) if tensor is None else tensor

        labels = found.organ.labels
        corner = np.rint(np.linalg.solve(whole.affine, to_stored @ labels.affine)[:3, 3]).astype(int)
        before = np.minimum(self.margin, corner)
        after = np.minimum(self.margin, whole.shape - corner - labels.grid.shape)
        grid = _widened(labels, before, after)
        return self.traced(labels_tensor(found, grid, header), header, whole.shape, to_stored @ grid.affine)


class LoadShape(Transform):
    """Read a closed mesh, a preprocessed file or a mask straight to a `Shape`. The options are `LoadOrgan`'s."""

    def __init__(
        self,
        labels: Sequence[Label] | Label = (),
        *,
        ignore: Sequence[Label] | Label = (),
        organ: str | None = None,
        side: Side | None = None,
        flip: Flip | None = None,
        input_space: Space | None = None,
    ) -> None:
        self.reading = Reading(
            labels=as_labels(labels),
            ignore=as_labels(ignore),
            organ=organ,
            side=side,
            flip=flip,
            input_space=input_space,
        )

    def __call__(self, source: Source) -> Shape:
        return load_shape(source, self.reading)


class SelectLabels(Transform):
    """Set all other labels to zero, on the same grid. The later transforms take those that are left as one organ.

    Values are rounded, one-hot channels become a label map, and an image is refused. `ignore` is `LoadOrgan`'s.
    """

    def __init__(self, labels: Sequence[Label] | Label, *, ignore: Sequence[Label] | Label = ()) -> None:
        self.reading = Reading(labels=as_labels(labels), ignore=as_labels(ignore))

    def __call__(self, mask: MetaTensor | Shape) -> MetaTensor | Shape:
        if isinstance(mask, Shape):
            return mask

        mask = settled(mask)
        return labels_tensor(Selection.from_tensor(mask, self.reading), tensor_grid(mask), mask)


class CropToOrgan(Regridding):
    """Crop to the labelled voxels and `margin` more all round, remembering where the scan ended."""

    def __init__(self, margin: int = 1) -> None:
        _check_margin(margin)
        self.margin = margin

    def __call__(self, mask: MetaTensor | Shape) -> MetaTensor | Shape:
        if isinstance(mask, Shape):
            return mask

        mask = settled(mask)
        everything = Selection.from_tensor(mask, Reading(labels=(ALL,)))
        whole = tensor_grid(mask)
        grid = _widened(everything.organ.labels, np.full(3, self.margin), np.full(3, self.margin))

        values = regridded(channel_first(mask), whole.affine, grid)
        result = derived(mask, values, tensor_space(mask) @ grid.affine, everything.as_meta(joined=joined_labels(mask)))
        return self.traced(result, mask, whole.shape, grid.affine)


class CleanMask(Regridding):
    """Fill gaps, keep the largest piece, or the one on `side`, and fill its cavities and narrow tunnels.

    The result is cropped, with its axes in LPS order. `meta["notes"]` and `meta["warnings"]` say what was dropped.

    Args:
        side: Which of two large pieces to take, by the patient's own side.
        label: The organ's labels, or "all". A map of several labels is refused without it, unless `LoadOrgan` or
            `SelectLabels` has chosen them.
        ignore: As in `LoadOrgan`.
    """

    def __init__(
        self, side: Side | None = None, *, label: Sequence[Label] | Label = (), ignore: Sequence[Label] | Label = ()
    ) -> None:
        self.reading = Reading(labels=as_labels(label), ignore=as_labels(ignore), side=side)

    def __call__(self, mask: MetaTensor | Shape) -> MetaTensor | Shape:
        if isinstance(mask, Shape):
            return mask

        mask = settled(mask)
        clean = Selection.from_tensor(mask, self.reading).cleaned()
        grid = clean.organ.labels.grid
        return self.traced(labels_tensor(clean, grid, mask), mask, tensor_grid(mask).shape, grid.affine)


class ExtractSurface(Transform):
    """Mesh the non-zero voxels of a cleaned mask, giving a `Shape` in LPS millimetres."""

    def __call__(self, mask: MetaTensor | Shape) -> Shape:
        if isinstance(mask, Shape):
            return mask

        mask = settled(mask)
        found = Selection.from_tensor(mask)

        # The commands mesh the cleaned mask with its rim on, and another crop would round its origin differently.
        grid = tensor_grid(mask)
        voxels = regridded(torch.from_numpy(found.organ.labels.voxels)[None], found.organ.labels.affine, grid)[0]
        return replace(found, organ=replace(found.organ, labels=Volume(voxels.numpy(), grid.affine))).shape()


class CheckShape(Transform):
    """Add a warning to a `Shape` whose volume is out of range or whose slices are too thick."""

    def __init__(self, volume_ml: Sequence[float] = (0, np.inf), max_spacing_mm: float = np.inf) -> None:
        self.volume_ml = tuple(volume_ml)
        self.max_spacing_mm = max_spacing_mm

    def __call__(self, shape: Shape) -> Shape:
        warnings = list(shape.warnings)

        least, most = self.volume_ml
        volume = shape.surface.volume / 1000
        if not least <= volume <= most:
            warnings.append(f"a volume of {volume:.4g} mL is not within {least:g} to {most:g} mL: check the spacing")

        spacing = 0.0 if shape.grid is None else shape.grid.spacing_mm.max()
        if spacing > self.max_spacing_mm + _SPACING_SLACK_MM:
            warnings.append(f"slices of {spacing:.3g} mm are thicker than {self.max_spacing_mm:g} mm")
        return replace(shape, warnings=tuple(warnings))


class NormalizeSurface(Transform):
    """Centre and scale a surface into the unit sphere, which is where the samples lie."""

    def __call__(self, shape: Shape | Surface) -> Surface:
        surface = surface_of(shape)
        return surface.transformed(np.linalg.inv(unit_sphere(surface)))


class SampleNearSurface(Randomizable, Transform):
    """Draw (count, 4) rows of x, y, z and signed distance near the surface, in the unit sphere.

    Args:
        count: The number of points.
        seed: Gives the draw that the commands make with this seed, every time. Without it each call draws afresh.
    """

    def __init__(self, count: int = SampleSettings.near, *, seed: int | None = None) -> None:
        self.count = count
        self.seed = seed

    def __call__(self, shape: Shape | Surface) -> torch.Tensor:
        seed = int(self.R.randint(2**31 - 1)) if self.seed is None else self.seed
        return torch.from_numpy(near_samples(surface_of(shape), count=self.count, seed=seed))


class SampleGrid(Transform):
    """Signed distances as (1, size, size, size), from -1 to 1 along x, y and z round the unit sphere."""

    def __init__(self, size: int = SampleSettings.grid) -> None:
        self.size = size

    def __call__(self, shape: Shape | Surface) -> torch.Tensor:
        return torch.from_numpy(grid_samples(surface_of(shape), size=self.size))[None]


def surface_of(shape: Shape | Surface) -> Surface:
    return shape.surface if isinstance(shape, Shape) else shape


def _check_margin(margin: int) -> None:
    refuse((margin < 0, f"a margin of {margin} would cut into the organ. Use 0 or more."))


def _widened(labels: Volume, before: Array, after: Array) -> Grid:
    shape = before + labels.grid.shape + after
    return Grid(tuple(shape.tolist()), labels.affine @ affine_from(np.eye(3), -before))
