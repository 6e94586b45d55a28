"""The `.sdf.npz` file: one case's Shape and samples. docs/preprocessing.md describes the format."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import get_args

import numpy as np

from hndf_med.geometry.spaces import Array
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.io.files import decoding, read_arrays, write_arrays
from hndf_med.io.images import NiftiForms
from hndf_med.settings import Flip
from hndf_med.shapes.samples import SdfSamples
from hndf_med.shapes.shape import REGIONS, Shape

KIND = "sdf"
FORMAT_VERSION = 1


def write_prepared(path: Path, shape: Shape, samples: SdfSamples) -> None:
    arrays = {
        "near": samples.near,
        "grid": samples.grid,
        "to_patient": samples.to_patient,
        "vertices": shape.surface.vertices,
        "faces": shape.surface.faces.astype(np.int32),
        "cuts": shape.cuts,
    }
    if shape.parts is not None:
        arrays["parts"] = shape.parts
    if shape.mask is not None:
        arrays |= _mask_arrays(shape.mask)
    for name in REGIONS:
        if region := getattr(shape, name):
            arrays |= _region_arrays(name, region)
    if shape.grid is not None:
        arrays |= _grid_arrays("scan", shape.grid)
    if shape.forms is not None:
        arrays |= shape.forms.to_arrays()

    meta = {key: getattr(shape, key) for key in ("name", "warnings", "notes", "flip", "space_assumed")}
    write_arrays(path, KIND, FORMAT_VERSION, arrays, meta)


def read_prepared(path: Path) -> tuple[Shape, SdfSamples]:
    arrays, meta = read_arrays(path, KIND, FORMAT_VERSION)
    with decoding(path, "a preprocessed case"):
        surface = Surface(arrays["vertices"], arrays["faces"].astype(np.int64))
        if surface.faces.min() < 0 or surface.faces.max() >= len(surface.vertices):
            raise ValueError("a triangle names a vertex that is not there")

        shape = Shape(
            meta["name"],
            surface,
            cuts=arrays["cuts"],
            parts=arrays.get("parts"),
            mask=_read_mask(arrays),
            grid=_read_grid("scan", arrays),
            warnings=tuple(meta["warnings"]),
            notes=tuple(meta["notes"]),
            dropped=_read_region("dropped", arrays),
            filled=_read_region("filled", arrays),
            ignored=_read_region("ignored", arrays),
            forms=NiftiForms.from_arrays(arrays),
            flip=meta.get("flip") or _noted_flip(meta["notes"]),
            space_assumed=meta.get("space_assumed", False),
        )
        return shape, SdfSamples(arrays["near"], arrays["grid"], arrays["to_patient"])


def _noted_flip(notes: Sequence[str]) -> Flip | None:
    """The first files of this format kept the flip only as a note."""
    return next((flip for flip in get_args(Flip) if f"flipped {flip}" in notes), None)


def _grid_arrays(prefix: str, grid: Grid) -> dict[str, Array]:
    return {f"{prefix}_shape": np.array(grid.shape), f"{prefix}_affine": grid.affine}


def _read_grid(prefix: str, arrays: Mapping[str, Array]) -> Grid | None:
    if f"{prefix}_shape" not in arrays:
        return None
    return Grid(tuple(arrays[f"{prefix}_shape"].tolist()), arrays[f"{prefix}_affine"])


def _mask_arrays(mask: Volume) -> dict[str, Array]:
    return {"mask_bits": np.packbits(mask.voxels.ravel(order="F")), **_grid_arrays("mask", mask.grid)}


def _read_mask(arrays: Mapping[str, Array]) -> Volume | None:
    if not (grid := _read_grid("mask", arrays)):
        return None
    bits = np.unpackbits(arrays["mask_bits"], count=math.prod(grid.shape))
    return Volume(bits.view(bool).reshape(grid.shape, order="F"), grid.affine)


def _region_arrays(name: str, region: Volume) -> dict[str, Array]:
    """Specks and bridges are few voxels in a large box, so they are listed one by one."""
    indices = np.flatnonzero(region.voxels.ravel(order="F")).astype(np.uint32)
    return {f"{name}_indices": indices, **_grid_arrays(name, region.grid)}


def _read_region(name: str, arrays: Mapping[str, Array]) -> Volume | None:
    if not (grid := _read_grid(name, arrays)):
        return None
    voxels = np.zeros(math.prod(grid.shape), bool)
    voxels[arrays[f"{name}_indices"]] = True
    return Volume(voxels.reshape(grid.shape, order="F"), grid.affine)
