"""Mesh files whole, with all their cells and arrays, as PyVista datasets. PyVista is imported only when one is read."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import LPS_TO_RAS
from hndf_med.io.files import atomic, decoding
from hndf_med.io.ply import ply_point_data

Dataset: TypeAlias = Any  # a pyvista.DataSet

MAX_MESH_BYTES = 500_000_000
SPACE = "SPACE"  # the field array in which 3D Slicer states LPS or RAS

_COMMENT_BYTES = 4096  # formats without field arrays state their space in a comment near the start


def read_dataset(path: Path, *, untagged: str | None = None) -> Dataset:
    """The dataset in LPS. `untagged` is the space of a file that does not state one, and is LPS if not given."""
    return in_lps(stored_dataset(path), untagged=untagged)


def stored_dataset(path: Path) -> Dataset:
    """The dataset in the file's own coordinates, which `stated_space` names if the file does."""
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix not in _READERS:
        raise InputError(f"{path}: not the name of a mesh file. Use one of {', '.join(_READERS)}.")

    with decoding(path, f"a mesh in {suffix[1:].upper()} format"), _quiet_vtk():
        if path.stat().st_size > MAX_MESH_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_MESH_BYTES // 10**6} MB for a mesh. Decimate it.")
        dataset = _READERS[suffix](path)
        if not dataset.n_cells:
            raise ValueError("no cells were read")

    if not stated_space(dataset) and (space := _space_comment(path)):
        dataset.field_data[SPACE] = [space]
    return dataset


def write_dataset(path: Path, dataset: Dataset) -> None:
    """Write a dataset that is in LPS, and say so in the file. Only `.vtu` and `.vtk` hold volume cells."""
    tagged = dataset.cast_to_unstructured_grid() if Path(path).suffix.lower() == ".vtu" else dataset
    tagged = tagged.copy(deep=False)
    tagged.field_data[SPACE] = ["LPS"]
    with atomic(path) as temporary:
        tagged.save(temporary)


def has_volume_cells(dataset: Dataset) -> bool:
    """Whether there are tetrahedra, hexahedra or other solid cells."""
    return bool(dataset.GetMaxSpatialDimension() == 3)


def stated_space(dataset: Dataset) -> str | None:
    tag = dataset.GetFieldData().GetAbstractArray(SPACE)
    return tag.GetVariantValue(0).ToString().upper() if tag else None


def in_lps(dataset: Dataset, *, untagged: str | None = None) -> Dataset:
    """The dataset itself if it is in LPS, or else a copy whose points are. Arrays keep their values."""
    if (stated_space(dataset) or untagged) != "RAS":
        return dataset
    rotated = dataset.copy()
    rotated.points = dataset.points * np.diag(LPS_TO_RAS)[:3].astype(dataset.points.dtype)
    rotated.field_data[SPACE] = ["LPS"]
    return rotated


def _read_vtk(path: Path) -> Dataset:
    import pyvista

    dataset = pyvista.get_reader(path, force_ext=path.suffix.lower()).read(validate=False)
    if isinstance(dataset, pyvista.Grid):
        raise InputError(f"{path}: holds an image, not a mesh. Save it as NIfTI or NRRD.")
    return dataset


def _read_ply(path: Path) -> Dataset:
    import pyvista

    point_data = ply_point_data(path)
    reader: Any = pyvista.PLYReader(path)
    reader.reader.SetDuplicatePointsForFaceTexture(False)
    dataset = reader.read(validate=False)
    dataset.clear_point_data()
    for name, values in point_data.items():
        dataset.point_data[name] = values
    return dataset


def _read_obj(path: Path) -> Dataset:
    """VTK splits each vertex that has several normals or texture points, so it is shown the geometry alone."""
    lines = re.findall(rb"^[ \t]*[vf][ \t](?:.*\\\r?\n)*.*", path.read_bytes(), re.MULTILINE)
    with TemporaryDirectory() as folder:
        geometry = Path(folder, "geometry.obj")
        geometry.write_bytes(re.sub(rb"/\S*", b"", b"\n".join(lines)) + b"\n")
        return _read_vtk(geometry)


def _read_gifti(path: Path) -> Dataset:
    """Every space that GIFTI can name is RAS. FreeSurfer's surfaces also carry the way to the scanner's."""
    import nibabel as nib
    import pyvista

    image: Any = nib.GiftiImage.from_file_map({"image": nib.FileHolder(str(path))})
    points = image.get_arrays_from_intent("pointset")
    triangles = image.get_arrays_from_intent("triangle")
    if not points or not triangles:
        raise InputError(f"{path}: holds values for a surface, but not the surface. Give the .surf.gii file.")

    vertices = points[0].data
    system = points[0].coordsys
    if system and system.dataspace != system.xformspace == nib.nifti1.xform_codes.code["scanner"]:
        vertices = nib.affines.apply_affine(system.xform, vertices)

    faces: Any = np.array(triangles[0].data, np.int64)
    dataset = pyvista.PolyData.from_regular_faces(np.array(vertices, float), faces)
    if system and (system.dataspace or system.xformspace):  # 0 is unknown
        dataset.field_data[SPACE] = ["RAS"]
    return dataset


_READERS: dict[str, Callable[[Path], Dataset]] = {
    ".vtp": _read_vtk,
    ".vtk": _read_vtk,
    ".ply": _read_ply,
    ".stl": _read_vtk,
    ".obj": _read_obj,
    ".vtu": _read_vtk,
    ".gii": _read_gifti,
}
MESH_SUFFIXES = tuple(_READERS)


@contextmanager
def _quiet_vtk() -> Iterator[None]:
    """VTK prints pages about a broken file, from objects that are out of our reach."""
    from vtkmodules.vtkCommonCore import vtkObject

    was_on = vtkObject.GetGlobalWarningDisplay()
    vtkObject.GlobalWarningDisplayOff()
    try:
        yield
    finally:
        if was_on:
            vtkObject.GlobalWarningDisplayOn()


def _space_comment(path: Path) -> str | None:
    with path.open("rb") as file:
        stated = re.search(rb"SPACE=(LPS|RAS)", file.read(_COMMENT_BYTES))
    return stated[1].decode() if stated else None
