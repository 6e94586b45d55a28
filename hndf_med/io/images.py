"""What every reader of voxels gives: a header that has been checked, and the voxels when they are asked for."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Affine, Array
from hndf_med.geometry.volume import Grid

MAX_VOXELS = 2**30
SLAB_BYTES = 2**20  # small enough to stay in the processor's cache
MM_PER_UNIT = {"m": 1e3, "meter": 1e3, "cm": 10, "mm": 1, "um": 1e-3, "\u00b5m": 1e-3, "micron": 1e-3, "microns": 1e-3}
NO_ORIENTATION = (
    "the header gives no orientation, so left and right are a guess: export the mask with its scan's header"
)

_LEAST_SQUARENESS = 0.1  # a voxel's volume over the product of its edges; a gantry tilt of 30 degrees leaves 0.87


@dataclass(frozen=True)
class Segment:
    """A name for the voxels of one layer that hold `value`."""

    name: str
    value: int
    layer: int = 0


@dataclass(frozen=True, eq=False)
class NiftiForms:
    """A NIfTI header's two placements, where they differ, so that a result can be given the same two.

    Each is a map of RAS millimetres, from where we take a voxel to lie to where that form puts it.
    """

    to_qform: Affine
    to_sform: Affine
    qform_code: int = 1
    sform_code: int = 1

    def to_arrays(self) -> dict[str, Array]:
        maps = np.stack([self.to_qform, self.to_sform])
        return {"form_maps": maps, "form_codes": np.array([self.qform_code, self.sform_code])}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "NiftiForms | None":
        """The forms that `to_arrays` put among `arrays`, if it did."""
        if "form_maps" not in arrays:
            return None
        to_qform, to_sform = np.asarray(arrays["form_maps"])
        qform_code, sform_code = map(int, arrays["form_codes"])
        return cls(to_qform, to_sform, qform_code, sform_code)


@dataclass(frozen=True, eq=False)
class Image:
    """An open file of voxels, or an image in memory.

    Attributes:
        path: The file, or a name to use in messages.
        grid: Its grid, in its own axis order.
        slabs: Yields a layer's stored values a few slices at a time, each slab indexed [i, j, k].
        layers: More than one where segments overlap.
        scaling: The slope and intercept that turn stored values into true ones.
        segments: The names that the file gives.
        warnings: Reasons to doubt the header.
        notes: What was decided about the header.
        forms: A NIfTI header's qform and sform, if they differ.
    """

    path: Path
    grid: Grid
    slabs: Callable[[int], Iterator[Array]]
    layers: int = 1
    scaling: tuple[float, float] = (1.0, 0.0)
    segments: tuple[Segment, ...] = ()
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    forms: NiftiForms | None = None

    def __post_init__(self) -> None:
        with np.errstate(all="ignore"):
            squareness = self.grid.voxel_mm3 / self.grid.spacing_mm.prod()
        if not (np.isfinite(self.grid.affine).all() and squareness > _LEAST_SQUARENESS):
            raise InputError(f"{self.path}: the header's spacing or axes are degenerate. Copy the scan's header to it.")

    def scaled(self, stored: Array) -> Array:
        return stored if self.scaling == (1, 0) else stored * self.scaling[0] + self.scaling[1]


def check_size(path: Path, shape: tuple[int, ...], *, layers: int = 1) -> None:
    """Refuse, from its header, a file that is not one volume or is too large."""
    size = " x ".join(map(str, shape))
    if math.prod(shape[3:]) != 1:
        raise InputError(f"{path}: {size} is a time series or a stack of channels, not one mask. Save one 3D volume.")
    if len(shape) < 3 or min(shape[:3]) < 2:
        raise InputError(f"{path}: {size} is a single slice. Give the whole 3D mask.")
    if math.prod(shape) * layers > MAX_VOXELS:
        stack = f" in {layers} layers" if layers > 1 else ""
        raise InputError(f"{path}: {size} voxels{stack} is over the limit of {MAX_VOXELS:,}. Crop it to the organ.")


def slabs_of(voxels: Array) -> Iterator[Array]:
    step = max(SLAB_BYTES // voxels[:, :, 0].nbytes, 1)
    return (voxels[:, :, start : start + step] for start in range(0, voxels.shape[2], step))
