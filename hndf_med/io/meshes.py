"""Triangle surfaces from and to mesh files. A file with no space tag is LPS, as it is for 3D Slicer."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import LPS_TO_RAS, Array
from hndf_med.geometry.surface import Surface
from hndf_med.io.datasets import MESH_SUFFIXES as MESH_SUFFIXES
from hndf_med.io.datasets import Dataset, stated_space, stored_dataset
from hndf_med.io.files import atomic
from hndf_med.io.mesh_formats import ENCODERS, NORMALS


@dataclass(frozen=True, eq=False)
class Mesh:
    """A user's mesh as triangles.

    Attributes:
        surface: In LPS, with its vertices and triangles in their stored order. Of a volume mesh, the skin.
        point_data: The numeric arrays on the vertices, as stored, without the normals.
        space_assumed: Neither the mesh nor the user stated its space, so it was taken as LPS.
    """

    surface: Surface
    point_data: dict[str, Array]
    space_assumed: bool


def open_mesh(path: Path, *, untagged: str | None = None) -> Mesh:
    """Read a mesh file. `untagged` is the space, LPS or RAS, of a file that does not state its own."""
    return mesh_from_pyvista(stored_dataset(path), path, untagged=untagged)


def read_mesh(path: Path, *, untagged: str | None = None) -> Surface:
    """Read a mesh in LPS, with its vertices and triangles in the file's order. Polygons are cut into triangles.

    Args:
        path: A file in any of the mesh formats that the commands read.
        untagged: "LPS" or "RAS": the coordinates of a file that does not state its own. LPS if not given.
    """
    return open_mesh(path, untagged=untagged).surface


def read_point_data(path: Path) -> dict[str, Array]:
    """The numeric arrays on the vertices, as stored, without the normals."""
    return open_mesh(path).point_data


def mesh_from_pyvista(dataset: Dataset, name: Path | str, *, untagged: str | None = None) -> Mesh:
    """The triangles of a PyVista dataset, which is not changed. `name` stands for it in messages."""
    triangles = _triangles(dataset, name)
    surface = Surface(np.array(triangles.points, np.float64), np.array(triangles.regular_faces, np.int64))

    normals = triangles.point_data.active_normals_name
    point_data = {
        key: np.array(values)
        for key, values in triangles.point_data.items()
        if key != normals and values.dtype.kind in "biuf"
    }

    space = stated_space(dataset) or untagged
    if space == "RAS":
        surface = surface.transformed(LPS_TO_RAS)
    return Mesh(surface, point_data, space_assumed=not space)


def write_mesh(
    path: Path, surface: Surface, *, point_data: Mapping[str, Array] | None = None, space: str = "LPS"
) -> None:
    """Write an LPS surface in `space`, with single-precision vertices and outward normals.

    VTP, VTK and PLY hold `point_data`, which is written as it is given. STL does not keep the vertices' numbers.
    """
    path = Path(path)
    if path.suffix.lower() not in ENCODERS:
        raise InputError(f"{path}: meshes are not written in this format. Use one of {', '.join(ENCODERS)}.")
    if space not in ("LPS", "RAS"):
        raise InputError(f"{path}: the space '{space}' is unknown. Use LPS or RAS.")

    if space == "RAS":
        surface = surface.transformed(LPS_TO_RAS)
    arrays = {name: _storable(values, len(surface.vertices)) for name, values in (point_data or {}).items()}
    arrays[NORMALS] = surface.outward_normals.astype(np.float32)

    with atomic(path) as temporary:
        temporary.write_bytes(ENCODERS[path.suffix.lower()](surface, arrays, space))


def _triangles(dataset: Dataset, name: Path | str) -> Dataset:
    """The dataset's polygons, or the skin of its volume cells, as a PolyData of triangles alone."""
    import pyvista

    if not isinstance(dataset, pyvista.PolyData):
        dataset = dataset.extract_surface(algorithm="geometry", pass_pointid=False, pass_cellid=False)

    corners = np.concatenate([dataset.face_connectivity, dataset.strip_connectivity])
    if not corners.size:
        raise InputError(f"{name}: has points but no polygons: it is a point cloud, or cut short. Give a surface.")
    if corners.min() < 0 or corners.max() >= dataset.n_points or not np.isfinite(dataset.points).all():
        raise InputError(f"{name}: cut short or damaged: a corner is missing or is not a number. Export it again.")
    return dataset if dataset.is_all_triangles else dataset.triangulate(pass_verts=False, pass_lines=False)


def _storable(values: Array, count: int) -> Array:
    values = np.asarray(values)
    if len(values) != count:
        raise ValueError(f"expected a value for each of {count} vertices, got {len(values)}")
    if values.dtype.kind == "f":
        return values.astype(np.float64 if values.itemsize > 4 else np.float32)
    return values.astype(np.uint8 if values.dtype in (bool, np.uint8) else np.int32)
