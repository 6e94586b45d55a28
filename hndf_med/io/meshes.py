"""Mesh files: VTP, VTK, PLY, STL and OBJ. A file with no space tag is LPS, as it is for 3D Slicer."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import LPS_TO_RAS, Array
from hndf_med.geometry.surface import Surface
from hndf_med.io.files import atomic, decoding
from hndf_med.io.mesh_formats import ENCODERS, NORMALS
from hndf_med.io.mesh_readers import StoredMesh, read_ply, read_with_vtk

MESH_SUFFIXES = tuple(ENCODERS)
MAX_MESH_BYTES = 500_000_000


def read_mesh(path: Path, *, untagged: str | None = None) -> Surface:
    """The mesh in LPS, with its vertices and triangles in the file's order. Polygons are cut into triangles."""
    mesh = _read(Path(path))
    surface = Surface(mesh.vertices.astype(np.float64), mesh.faces.astype(np.int64))
    space = mesh.space or _space_comment(Path(path)) or untagged
    return surface.transformed(LPS_TO_RAS) if space == "RAS" else surface


def read_point_data(path: Path) -> dict[str, Array]:
    """The numeric arrays on the vertices, as stored, without the normals."""
    return _read(Path(path)).point_data


def write_mesh(
    path: Path, surface: Surface, *, point_data: Mapping[str, Array] | None = None, space: str = "LPS"
) -> None:
    """Write an LPS surface in `space`, with single-precision vertices and outward normals.

    VTP, VTK and PLY hold `point_data`, which is written as it is given. STL does not keep the vertices' numbers.
    """
    path = Path(path)
    encode = ENCODERS[_suffix(path)]
    if space not in ("LPS", "RAS"):
        raise InputError(f"{path}: the space '{space}' is unknown. Use LPS or RAS.")
    if space == "RAS":
        surface = surface.transformed(LPS_TO_RAS)
    arrays = {name: _storable(values, len(surface.vertices)) for name, values in (point_data or {}).items()}
    arrays[NORMALS] = (surface.vertex_normals * (-1 if surface.volume < 0 else 1)).astype(np.float32)
    with atomic(path) as temporary:
        temporary.write_bytes(encode(surface, arrays, space))


def _storable(values: Array, count: int) -> Array:
    values = np.asarray(values)
    if len(values) != count:
        raise ValueError(f"expected a value for each of {count} vertices, got {len(values)}")
    if values.dtype.kind == "f":
        return values.astype(np.float64 if values.itemsize > 4 else np.float32)
    return values.astype(np.uint8 if values.dtype in (bool, np.uint8) else np.int32)


def _suffix(path: Path) -> str:
    if path.suffix.lower() not in MESH_SUFFIXES:
        raise InputError(f"{path}: not the name of a mesh file. Use one of {', '.join(MESH_SUFFIXES)}.")
    return path.suffix.lower()


def _read(path: Path) -> StoredMesh:
    suffix = _suffix(path)
    with decoding(path, f"a surface mesh in {suffix[1:].upper()} format"):
        if path.stat().st_size > MAX_MESH_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_MESH_BYTES // 10**6} MB for a mesh. Decimate it.")
        mesh = read_ply(path) if suffix == ".ply" else read_with_vtk(path)
        if mesh.faces.min() < 0 or mesh.faces.max() >= len(mesh.vertices) or not np.isfinite(mesh.vertices).all():
            raise ValueError("a triangle's corner is missing or is not a number")
    return mesh


def _space_comment(path: Path) -> str | None:
    with path.open("rb") as file:
        stated = re.search(rb"SPACE=(LPS|RAS)", file.read(4096))
    return stated[1].decode() if stated else None
