"""Moving a whole mesh, with its cells and arrays, and seeing what that does to the cells."""

import numpy as np
import pyvista
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from vtkmodules.vtkFiltersGeneral import vtkDataSetTriangleFilter, vtkReflectionFilter

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface
from hndf_med.io.datasets import Dataset, has_volume_cells
from hndf_med.io.mesh_formats import NORMALS

_VOXEL_AS_HEXAHEDRON = [0, 1, 3, 2, 4, 5, 7, 6]
_CELL = "cell"
_POINT = "hndf_med_point"


def movable(dataset: Dataset) -> Dataset:
    """As PolyData or an UnstructuredGrid whose points may go anywhere. VTK's voxel cells must stay upright boxes."""
    if isinstance(dataset, pyvista.PolyData):
        return dataset
    if not has_volume_cells(dataset):
        return dataset.extract_surface(algorithm="geometry", pass_pointid=False, pass_cellid=False)

    grid = dataset.cast_to_unstructured_grid()
    voxels = np.flatnonzero(grid.celltypes == pyvista.CellType.VOXEL)
    corners = pyvista.convert_array(grid.GetCells().GetConnectivityArray())
    starts = pyvista.convert_array(grid.GetCells().GetOffsetsArray())[voxels, None]
    corners[starts + np.arange(8)] = corners[starts + _VOXEL_AS_HEXAHEDRON]
    grid.celltypes[voxels] = pyvista.CellType.HEXAHEDRON
    return grid


def with_points(dataset: Dataset, points: Points, *, mirrored: bool = False) -> Dataset:
    """A copy at `points`. If they are a mirror image, each cell's corners are reordered to keep it right side out."""
    moved = _reversed(dataset) if mirrored else dataset.copy()
    moved.points = np.array(points, dataset.points.dtype)

    for arrays in (moved.point_data, moved.cell_data):
        for name in {arrays.active_normals_name, NORMALS} & set(arrays.keys()):
            arrays.remove(name)
    if surface := triangles_of(moved):
        moved.point_data.active_normals = surface.outward_normals.astype(np.float32)
    return moved


def pieces_of(dataset: Dataset) -> Array:
    """For each point, the number of its connected piece."""
    cells = dataset.cast_to_unstructured_grid().GetCells()
    corners = pyvista.convert_array(cells.GetConnectivityArray())
    starts = pyvista.convert_array(cells.GetOffsetsArray())
    firsts = corners[np.repeat(starts[:-1], np.diff(starts))]
    links = sparse.coo_array((np.ones(len(corners), bool), (firsts, corners)), shape=(dataset.n_points,) * 2)
    return connected_components(links, directed=False)[1]


def only_points(dataset: Dataset, kept: Array) -> tuple[Dataset, Array]:
    """The cells whose points are all `kept`, and the former numbers of the points that remain."""
    if kept.all():
        return dataset, np.arange(len(kept))

    numbered = dataset.copy()
    numbered.point_data.set_array(np.arange(len(kept)), _POINT)
    options = {"adjacent_cells": False, "include_cells": dataset.n_cells > 0}
    part = movable(numbered.extract_points(kept, **options, pass_cell_ids=False, pass_point_ids=False))
    if not part.n_points:
        raise InputError("nothing can be carried: every cell has a corner in an organ that is missing.")
    return part, np.array(part.point_data.pop(_POINT))


def triangles_of(dataset: Dataset) -> Surface | None:
    """None unless the dataset is a surface of triangles alone."""
    if isinstance(dataset, pyvista.PolyData) and dataset.is_all_triangles:
        return Surface(np.array(dataset.points, float), np.array(dataset.regular_faces, np.int64))
    return None


def inverted_cells(grid: Dataset, points: Points, *, mirrored: bool) -> Array:
    """True for each solid cell that is inside out, wholly or in part, once the grid's points have moved to `points`.

    Cells are cut into tetrahedra, whose signed volumes must keep their signs, or all change them if `mirrored`.
    """
    numbered = pyvista.UnstructuredGrid()
    numbered.copy_structure(grid)
    numbered.cell_data[_CELL] = np.arange(grid.n_cells)
    cutter = vtkDataSetTriangleFilter()
    cutter.SetInputData(numbered)
    cutter.TetrahedraOnlyOn()
    cutter.Update()
    pieces = pyvista.wrap(cutter.GetOutput())
    corners = pieces.cell_connectivity.reshape(-1, 4)

    def signs(at: Points) -> Array:
        return np.sign(np.linalg.det(at[corners[:, 1:]] - at[corners[:, :1]]))

    before = signs(np.asarray(grid.points, float))
    after = signs(np.asarray(points, grid.points.dtype).astype(float)) * (-1 if mirrored else 1)
    return np.bincount(pieces.cell_data[_CELL], (before != 0) & (after != before), grid.n_cells) > 0


def _reversed(dataset: Dataset) -> Dataset:
    if isinstance(dataset, pyvista.PolyData):
        return dataset.flip_faces().copy()

    reflection = vtkReflectionFilter()  # which knows the order of every kind of cell
    reflection.SetInputData(dataset)
    reflection.CopyInputOff()
    reflection.Update()
    reordered = pyvista.wrap(reflection.GetOutput())
    reordered.copy_attributes(dataset.copy())
    return reordered
