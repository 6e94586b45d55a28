"""MONAI transforms from a label map to a surface and its SDF samples.

They are doors to the functions that the commands use, and give the same results:

    Compose([LoadOrgan(labels=1), CleanMask(), ExtractSurface(), SampleNearSurface(5000)])("case.nii.gz")
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Randomizable, Transform

from hndf_med.geometry.surface import Surface
from hndf_med.geometry.volume import Volume
from hndf_med.geometry.voxels import cropped
from hndf_med.io.cases import Case, case_name
from hndf_med.io.labels import Label, as_labels
from hndf_med.settings import Flip, SampleSettings, Side
from hndf_med.shapes.from_mask import cleaned, extract_shape
from hndf_med.shapes.load import load_organ, load_shape
from hndf_med.shapes.reading import Reading
from hndf_med.shapes.samples import grid_samples, near_samples, unit_sphere
from hndf_med.shapes.shape import Shape
from hndf_med.transforms.tensors import file_of, tensor_grid, to_organ, to_tensor


class LoadOrgan(Transform):
    """Read the chosen labels from a mask in any supported format, cropped while reading.

    Args:
        labels: Numbers or segment names, or "all". A binary mask needs none.
        flip: The direction in which the header is mirrored.
    """

    def __init__(self, labels: Sequence[Label] | Label = (), *, flip: Flip | None = None) -> None:
        self.labels, self.flip = as_labels(labels), flip

    def __call__(self, source: Case | Path | str) -> MetaTensor:
        case = _as_case(source)
        return to_tensor(load_organ(case, Reading(labels=self.labels, flip=self.flip)), case.path)


class LoadShape(Transform):
    """Read a closed mesh, a preprocessed file or a mask straight to a `Shape`, as the commands do."""

    def __init__(self, labels: Sequence[Label] | Label = (), *, side: Side | None = None, flip: Flip | None = None):
        self.labels, self.side, self.flip = as_labels(labels), side, flip

    def __call__(self, source: Case | Path | str) -> Shape:
        return load_shape(_as_case(source), Reading(labels=self.labels, side=self.side, flip=self.flip))


class SelectLabels(Transform):
    """Set all other labels to zero, on the same grid. Values are rounded, and an image is refused."""

    def __init__(self, labels: Sequence[Label] | Label) -> None:
        self.labels = as_labels(labels)

    def __call__(self, mask: MetaTensor) -> MetaTensor:
        organ, grid = to_organ(mask, self.labels), tensor_grid(mask)
        part = organ.labels.voxels
        corner = np.rint(np.linalg.solve(grid.affine, organ.labels.affine[:, 3])[:3]).astype(int)
        voxels = np.zeros(grid.shape, part.dtype, order="F")
        voxels[tuple(map(slice, corner, corner + part.shape))] = part
        return to_tensor(replace(organ, labels=Volume(voxels, grid.affine)), file_of(mask))


class CropToOrgan(Transform):
    """Crop to the non-zero voxels and `margin` empty ones all round, remembering where the scan ended."""

    def __init__(self, margin: int = 1) -> None:
        self.margin = margin

    def __call__(self, mask: MetaTensor) -> MetaTensor:
        organ = to_organ(mask)
        return to_tensor(replace(organ, labels=cropped(organ.labels, margin=self.margin)), file_of(mask))


class CleanMask(Transform):
    """Keep the largest piece, or the one on `side`, and fill its cavities and narrow tunnels.

    The result is cropped, with its axes in LPS order. `meta["notes"]` and `meta["warnings"]` say what was dropped.
    """

    def __init__(self, side: Side | None = None) -> None:
        self.side = side

    def __call__(self, mask: MetaTensor) -> MetaTensor:
        return to_tensor(cleaned(to_organ(mask), side=self.side), file_of(mask))


class ExtractSurface(Transform):
    """Mesh the non-zero voxels of a cleaned mask, giving a `Shape` in LPS millimetres."""

    def __call__(self, mask: MetaTensor) -> Shape:
        return extract_shape(case_name(Path(file_of(mask))), to_organ(mask))


class CheckShape(Transform):
    """Add a warning to a `Shape` whose volume is out of range or whose slices are too thick."""

    def __init__(self, volume_ml: Sequence[float] = (0, np.inf), max_spacing_mm: float = np.inf) -> None:
        self.volume_ml, self.max_spacing_mm = tuple(volume_ml), max_spacing_mm

    def __call__(self, shape: Shape) -> Shape:
        (least, most), volume, warnings = self.volume_ml, shape.surface.volume / 1000, list(shape.warnings)
        if not least <= volume <= most:
            warnings.append(f"a volume of {volume:.4g} mL is not within {least:g} to {most:g} mL: check the spacing")
        if shape.grid is not None and (spacing := shape.grid.spacing_mm.max()) > self.max_spacing_mm + 1e-3:
            warnings.append(f"slices of {spacing:.3g} mm are thicker than {self.max_spacing_mm:g} mm")
        return replace(shape, warnings=tuple(warnings))


class NormalizeSurface(Transform):
    """Centre and scale a surface into the unit sphere, which is where the samples lie."""

    def __call__(self, shape: Shape | Surface) -> Surface:
        return surface_of(shape).transformed(np.linalg.inv(unit_sphere(surface_of(shape))))


class SampleNearSurface(Randomizable, Transform):
    """Draw (count, 4) rows of x, y, z and signed distance near the surface, in the unit sphere."""

    def __init__(self, count: int = SampleSettings.near) -> None:
        self.count = count

    def __call__(self, shape: Shape | Surface) -> torch.Tensor:
        return torch.from_numpy(near_samples(surface_of(shape), count=self.count, seed=int(self.R.randint(2**31 - 1))))


class SampleGrid(Transform):
    """Signed distances as (1, size, size, size), from -1 to 1 along x, y and z round the unit sphere."""

    def __init__(self, size: int = SampleSettings.grid) -> None:
        self.size = size

    def __call__(self, shape: Shape | Surface) -> torch.Tensor:
        return torch.from_numpy(grid_samples(surface_of(shape), size=self.size))[None]


def surface_of(shape: Shape | Surface) -> Surface:
    return shape.surface if isinstance(shape, Shape) else shape


def _as_case(source: Case | Path | str) -> Case:
    return source if isinstance(source, Case) else Case(case_name(Path(source)), Path(source))
