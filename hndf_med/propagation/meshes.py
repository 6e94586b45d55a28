"""Surfaces, lines and volume meshes, made ready to transfer with all their cells and arrays."""

from pathlib import Path

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Points, apply_affine
from hndf_med.geometry.surface import in_correspondence
from hndf_med.geometry.validity import crossing_pairs
from hndf_med.io.datasets import Dataset, has_volume_cells, read_dataset, write_dataset
from hndf_med.io.meshes import mesh_from_pyvista
from hndf_med.propagation.belonging import Owner, check_points, check_surface
from hndf_med.propagation.cells import inverted_cells, movable, triangles_of, with_points
from hndf_med.propagation.organs import MappedOrgan
from hndf_med.propagation.transferable import Transferable, Transferred
from hndf_med.settings import Space

_INVERTED = "inverted_elements"
_MOST_CHECKED = 20_000  # points, to see where a mesh lies


def load_mesh(path: Path, owner: Owner, *, input_space: Space | None = None) -> Transferable:
    """With the template's triangles, a mesh's values go by vertex number. Any other mesh goes by the flow."""
    dataset = movable(read_dataset(path, untagged=input_space))
    if not np.isfinite(dataset.points).all():
        raise InputError(f"{path}: has points that are not numbers. Export it again.")

    is_solid = has_volume_cells(dataset)
    skin = mesh_from_pyvista(dataset, path).surface if dataset.GetMaxSpatialDimension() >= 2 else None
    if skin and not is_solid and in_correspondence(skin, owner.organ.surface):
        return _by_vertex_number(dataset)

    outer = skin.vertices if skin else np.array(dataset.points, float)
    mend = owner.mending.of_points(path, outer[:: len(outer) // _MOST_CHECKED + 1])
    mended = with_points(dataset, apply_affine(mend, np.array(dataset.points)), mirrored=np.linalg.det(mend) < 0)

    warnings = check_points(path, apply_affine(mend, outer), owner)
    if skin:
        warnings += check_surface(skin.transformed(mend), owner.organ)
    return (_solid if is_solid else _sheet)(mended, owner.organ, warnings)


def _by_vertex_number(dataset: Dataset) -> Transferable:
    def write(target: MappedOrgan, out: Path) -> Transferred:
        write_dataset(out, with_points(dataset, target.surface.vertices))
        return Transferred()

    return Transferable(".vtp", write)


def _sheet(dataset: Dataset, source: MappedOrgan, warnings: list[str]) -> Transferable:
    """A surface, or lines."""
    crossed_before = _crossings(dataset)

    def write(target: MappedOrgan, out: Path) -> Transferred:
        moved = with_points(dataset, _carried(dataset, source, target), mirrored=_is_mirrored(source, target))
        write_dataset(out, moved)

        crossed = _crossings(moved) - crossed_before
        doubt = f"{crossed} pairs of triangles now cross, since the map bends within them: transfer a finer mesh"
        return Transferred(warnings=[doubt] if crossed > 0 else [])

    return Transferable(".vtp", write, warnings=warnings)


def _solid(grid: Dataset, source: MappedOrgan, warnings: list[str]) -> Transferable:
    def write(target: MappedOrgan, out: Path) -> Transferred:
        points = _carried(grid, source, target)
        mirrored = _is_mirrored(source, target)
        moved = with_points(grid, points, mirrored=mirrored)
        inverted = inverted_cells(grid, points, mirrored=mirrored)
        if inverted.any():
            moved.cell_data.set_array(inverted.astype(np.uint8), _INVERTED)
        write_dataset(out, moved)

        count = int(inverted.sum())
        doubt = (
            f"{count} of {grid.n_cells} elements are inverted, since the map bends within them, so a solver cannot "
            f"use this mesh as it is: the cell array {_INVERTED} marks them"
        )
        return Transferred({_INVERTED: count}, [doubt] if count else [])

    return Transferable(".vtu", write, [_INVERTED], warnings)


def _carried(dataset: Dataset, source: MappedOrgan, target: MappedOrgan) -> Points:
    return source.carry(np.array(dataset.points, float), target)


def _is_mirrored(source: MappedOrgan, target: MappedOrgan) -> bool:
    """As it is when just one of the two has situs inversus."""
    return source.surface.is_inside_out != target.surface.is_inside_out


def _crossings(dataset: Dataset) -> int:
    surface = triangles_of(dataset)
    return len(crossing_pairs(surface)) if surface else 0
