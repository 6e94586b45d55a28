"""Where a result's files lie in a folder, and the file that keeps its fit."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
from isal import isal_zlib

from hndf_med.geometry.spaces import Array
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.io.files import read_arrays, write_arrays
from hndf_med.shapes.shape import Shape

if TYPE_CHECKING:
    from hndf_med.model.warp import Warp
    from hndf_med.registration.register import Fit

MODEL_COPY = "model.pt"
WARP = "warp."

_KIND = "fit"
_VERSION = 2  # which added `suspect`, and `seen_mask`, since `mask` may now hold voxels that were filled in


def result_name(case: str, organ: str, organs: Collection[str]) -> str:
    """What a result's files are called: CASE, or CASE/ORGAN among several `organs`."""
    return f"{case}/{organ}" if len(organs) > 1 else case


def mesh_path(folder: Path, case: str, mesh_format: str) -> Path:
    return folder / "meshes" / f"{case}.{mesh_format}"


def fit_path(folder: Path, case: str) -> Path:
    return folder / "fits" / f"{case}.npz"


def write_fit(folder: Path, shape: Shape, fit: "Fit", seen_mask: Volume | None) -> None:
    """Keep what a mesh file cannot always hold, and enough of a mask that it need not be read again."""
    arrays = _mesh_arrays(fit.surface, fit.warp, fit.distance_mm, fit.seen, fit.suspect)
    if shape.mask is not None and shape.grid is not None:
        arrays |= _mask_arrays("mask", shape.mask) | _grid_arrays("grid", shape.grid)
    for name, region in (("dropped", shape.dropped), ("ignored", shape.ignored), ("seen_mask", seen_mask)):
        if region:
            arrays |= _mask_arrays(name, region)
    if shape.forms is not None:
        arrays |= shape.forms.to_arrays()
    write_arrays(fit_path(folder, shape.name), _KIND, _VERSION, arrays, {})


def write_sample_fit(folder: Path, name: str, surface: Surface, warp: "Warp") -> None:
    """A synthetic organ has no input. It lies on itself, and all of it is seen."""
    count = len(surface.vertices)
    arrays = _mesh_arrays(surface, warp, np.zeros(count), np.ones(count, bool), np.zeros(count))
    write_arrays(fit_path(folder, name), _KIND, _VERSION, arrays, {})


def _mesh_arrays(surface: Surface, warp: "Warp", distance_mm: Array, seen: Array, suspect: Array) -> dict[str, Array]:
    return {
        "vertices": surface.vertices.astype(np.float32),
        "distance_mm": distance_mm.astype(np.float32),
        "seen": seen,
        "suspect": suspect.astype(np.float32),
        **{WARP + name: array for name, array in warp.arrays().items()},
    }


def _grid_arrays(name: str, grid: Grid) -> dict[str, Array]:
    return {f"{name}.shape": np.array(grid.shape), f"{name}.affine": grid.affine}


def _mask_arrays(name: str, mask: Volume) -> dict[str, Array]:
    """The voxels are packed in the order in which they lie in memory, since transposing them takes longer."""
    order: Literal["C", "F"] = "F" if np.isfortran(mask.voxels) else "C"
    bits = isal_zlib.compress(np.packbits(mask.voxels.ravel(order)).tobytes(), level=1)
    return {name: np.frombuffer(bits, np.uint8), f"{name}.order": np.array(order), **_grid_arrays(name, mask.grid)}


def mask_from(name: str, arrays: Mapping[str, Array]) -> Volume | None:
    if name not in arrays:
        return None
    shape = arrays[f"{name}.shape"]
    bits = np.frombuffer(isal_zlib.decompress(arrays[name].tobytes()), np.uint8)
    voxels = np.unpackbits(bits, count=shape.prod()).view(bool)
    is_fortran = arrays.get(f"{name}.order") == "F"
    return Volume(voxels.reshape(shape, order="F" if is_fortran else "C"), arrays[f"{name}.affine"])


def read_fit(file: Path) -> dict[str, Array]:
    """In format 1 only the end of the scan hid anything, so what was not seen is what is suspect."""
    arrays = read_arrays(file, _KIND, _VERSION)[0]
    return {"suspect": (~arrays["seen"]).astype(np.float32)} | arrays
