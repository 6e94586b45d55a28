"""Named sets of nodes, triangles and elements, from labels that were painted on the template."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from hndf_med.errors import InputError
from hndf_med.geometry.distance import distance_to
from hndf_med.geometry.resampling import OrganLabels
from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface, in_correspondence
from hndf_med.geometry.voxelise import mask_of
from hndf_med.io.datasets import MESH_SUFFIXES, Dataset, has_volume_cells, read_dataset
from hndf_med.io.masks import MASK_SUFFIXES
from hndf_med.io.meshes import mesh_from_pyvista
from hndf_med.io.volume_meshes import BOUNDARY, Region, VolumeMesh
from hndf_med.volumetric.elements import with_middles
from hndf_med.volumetric.sampling import MOST_LABELS, element_labels, label_layers
from hndf_med.volumetric.sets import Mesh, region_of_cells, set_name, with_regions

_ON_TEMPLATE = 0.01  # of its radius: the mean distance within which a painted mesh is the template
_NOT_PAINT = re.compile(rf"vtk.*|{BOUNDARY}(_surface)?")  # the arrays that VTK adds, and those that we do


def with_painted_regions(mesh: Mesh, template: Surface, path: Path) -> Mesh:
    """The template's mesh, with a region for each label in a mesh file or a label map."""
    path = Path(path)
    if path.name.lower().endswith(MASK_SUFFIXES):
        regions = list(_from_volume(mesh, template, path))
    elif path.name.lower().endswith(MESH_SUFFIXES):
        regions = list(_from_dataset(mesh, template, path))
    else:
        raise InputError(f"{path}: regions are painted on a mesh or a label map, which hndf-med template writes.")

    if not regions:
        raise InputError(f"{path}: has no label on the template. Paint whole numbers on what hndf-med template writes.")
    for name, region in regions:
        if not len(region.nodes):
            raise InputError(f"{path}: '{name}' is too small to hold an element or a triangle. Paint it larger.")
    return with_regions(mesh, regions, path)


def _from_volume(mesh: VolumeMesh, template: Surface, path: Path) -> Iterator[tuple[str, Region]]:
    mask = mask_of(template)
    for volume, names in label_layers(path):
        labels = OrganLabels.of(volume, mask)
        of_elements = element_labels(mesh, labels)
        of_triangles = labels.at(_centres(mesh, mesh.triangles[:, :3]))

        for value, name in _names(path.name.partition(".")[0], labels.values).items():
            region = region_of_cells(mesh, of_triangles == value, of_elements == value)
            yield set_name(names.get(value, ""), name), region


def _from_dataset(mesh: VolumeMesh, template: Surface, path: Path) -> Iterator[tuple[str, Region]]:
    """Each node or cell takes the label of the nearest one in the file, which may be another mesh of the template."""
    dataset = _on_template(read_dataset(path), template, path)
    is_solid = has_volume_cells(dataset)

    cells = mesh.elements[:, :4] if is_solid else mesh.triangles[:, :3]
    nearest = KDTree(dataset.cell_centers().points).query(_centres(mesh, cells))[1]
    for name, is_painted in _painted(dataset.cell_data.items()):
        chosen = is_painted[nearest]
        yield name, region_of_cells(mesh, chosen[: mesh.triangle_count], chosen)

    nearest = KDTree(dataset.points).query(mesh.nodes[: cells.max() + 1])[1]
    for name, is_painted in _painted(item for item in dataset.point_data.items() if item[0] not in dataset.cell_data):
        yield name, _region_of_nodes(mesh, is_painted[nearest])


def _on_template(dataset: Dataset, template: Surface, path: Path) -> Dataset:
    """A mesh with the template's triangles goes by vertex number, so a registered case can be painted instead."""
    skin = mesh_from_pyvista(dataset, path).surface
    if in_correspondence(skin, template) and not has_volume_cells(dataset):
        dataset.points = template.vertices.copy()
    elif distance_to(skin, template.vertices).mean() > _ON_TEMPLATE * template.radius:
        raise InputError(f"{path}: is not this model's whole template. Paint on what hndf-med template writes.")
    return dataset


def _painted(arrays: Iterable[tuple[str, Array]]) -> Iterator[tuple[str, Array]]:
    """Each label's name and places, from the arrays that hold a few whole numbers. Zero is no label."""
    for array_name, values in arrays:
        if values.ndim > 1 or values.dtype.kind not in "biuf" or _NOT_PAINT.fullmatch(array_name):
            continue
        labels = np.unique(np.nan_to_num(values.astype(float)))
        if len(labels) <= MOST_LABELS and np.array_equal(labels, np.rint(labels)):
            for value, name in _names(array_name, labels[labels > 0].astype(int).tolist()).items():
                yield name, np.asarray(values) == value


def _names(stem: str, values: list[int]) -> dict[int, str]:
    """Those of labels that have no names of their own."""
    stem = set_name(stem, "region")
    return {value: stem if values == [1] else f"{stem}_{value}" for value in values}


def _region_of_nodes(mesh: VolumeMesh, is_painted: Array) -> Region:
    """A triangle or an element belongs if most of its corners do, and a middle node if both ends of its edge do."""
    corners = np.zeros(mesh.elements[:, :4].max() + 1)
    corners[: len(is_painted)] = is_painted

    triangles = np.flatnonzero(corners[mesh.triangles[:, :3]].sum(axis=1) >= 2)
    elements = np.union1d(triangles, np.flatnonzero(corners[mesh.elements[:, :4]].sum(axis=1) >= 3))
    return Region(np.flatnonzero(with_middles(corners, mesh.elements) == 1), triangles, elements)


def _centres(mesh: VolumeMesh, cells: Array) -> Points:
    return mesh.nodes[cells].mean(axis=1)
