"""A case's own label map or image, sampled onto its elements."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import TypeAlias

import numpy as np
from scipy import ndimage

from hndf_med.errors import InputError
from hndf_med.geometry.resampling import OrganLabels, interpolated, nearest_voxels
from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.geometry.voxelise import mask_of
from hndf_med.geometry.voxels import cropped
from hndf_med.io.masks import open_image, read_volume
from hndf_med.io.volume_meshes import VolumeMesh
from hndf_med.volumetric.sets import Mesh, region_of_cells, set_name, with_regions

VolumeSource: TypeAlias = str | Path | Volume

# The barycentric coordinates of twenty evenly spread points. Their mean is the centre, so a ramp is sampled exactly.
_POINTS = (np.array([steps for steps in product(range(4), repeat=4) if sum(steps) == 3]) + 0.25) / 4
MOST_LABELS = 255  # more values are a numbering or a measurement
_MOST_OUTSIDE = 0.5  # the share of elements that may lie past an image's edge, as where the scan cuts the organ


def with_labels(mesh: Mesh, source: VolumeSource, name: str, names: Mapping[int, str]) -> Mesh:
    """Each element takes the label that fills most of it. `names` are for labels that the file does not name."""
    name = set_name(name, "label")
    for layer, (volume, own_names) in enumerate(label_layers(source)):
        _require_overlap(mesh.nodes, volume.grid, source, 1.0)
        labels = element_labels(mesh, OrganLabels.of(volume, _core(mesh, volume)))
        values = np.unique(labels[labels > 0]).tolist()
        if len(values) > MOST_LABELS:
            raise InputError(f"{_called(source)}: has over {MOST_LABELS} values in the organ. Sample it as an image.")

        mesh = _with_data(mesh, f"{name}_layer_{layer + 1}" if layer else name, labels.astype(np.int32))
        for value in values:
            called = set_name(own_names.get(value) or names.get(value, ""), str(value))
            region = region_of_cells(mesh, labels[: mesh.triangle_count] == value, labels == value)
            mesh = with_regions(mesh, [(f"{name}_{called}", region)], _called(source))
    return mesh


def with_image(mesh: Mesh, source: VolumeSource, name: str) -> Mesh:
    """Each element takes the image's mean over it. Those past its edge are a region, and take the others' mean."""
    name = set_name(name, "image")
    image = source if isinstance(source, Volume) else read_volume(Path(source))
    if image.voxels.ndim != 3:
        raise InputError(f"{_called(source)}: has several layers or channels. Give one 3D image.")
    _require_overlap(mesh.nodes, image.grid, source, _MOST_OUTSIDE)

    voxels = nearest_voxels(image.grid, mesh.nodes)[0]
    near = cropped(image, tuple(slice(max(int(axis.min()) - 1, 0), int(axis.max()) + 2) for axis in voxels))
    near = Volume(near.voxels.astype(np.float32), near.affine)
    values = np.ma.masked_invalid([interpolated(near, points, outside=np.nan) for points in _sample_points(mesh)])
    means = values.mean(axis=0)

    is_outside = np.ma.getmaskarray(means)
    if is_outside.all():
        raise InputError(f"{_called(source)}: holds no numbers within the organ. Give the case's own image.")
    if is_outside.any():
        outside = region_of_cells(mesh, is_outside[: mesh.triangle_count], is_outside)
        mesh = with_regions(mesh, [(f"{name}_missing", outside)], _called(source))
    return _with_data(mesh, name, means.filled(means.mean()).astype(np.float32))


def label_layers(source: VolumeSource) -> Iterator[tuple[Volume, dict[int, str]]]:
    """A label map and the names of its labels; or several, where segments overlap."""
    volume = source if isinstance(source, Volume) else read_volume(Path(source))
    segments = () if isinstance(source, Volume) else open_image(Path(source)).segments
    if np.nanmin(volume.voxels) < -0.5:
        raise InputError(f"{_called(source)}: has negative values, so it is an image. Give a label map.")

    if volume.voxels.ndim == 3:
        yield volume, {segment.value: segment.name for segment in segments}
        return
    for layer in range(volume.voxels.shape[3]):
        names = {segment.value: segment.name for segment in segments if segment.layer == layer}
        yield Volume(volume.voxels[..., layer], volume.affine), names


def element_labels(mesh: VolumeMesh, labels: OrganLabels) -> Array:
    """The commonest label in each element. A tie goes to the higher, so that a label beats none."""
    votes = np.stack([labels.at(points) for points in _sample_points(mesh)])
    votes = np.sort(votes, axis=0)[::-1]
    counts = np.stack([(votes == vote).sum(axis=0) for vote in votes])
    return np.take_along_axis(votes, counts.argmax(axis=0)[None], axis=0)[0]


def _sample_points(mesh: VolumeMesh) -> Iterator[Points]:
    """One point in every element at a time."""
    corners = mesh.nodes[mesh.elements[:, :4].T]
    return (np.tensordot(weights, corners, 1) for weights in _POINTS)


def _core(mesh: VolumeMesh, volume: Volume) -> Volume:
    """The organ at the volume's resolution, without its outermost voxels, which may lie outside the case's own mask.

    Those then take the labels just within them, so parts that fill the organ fill the mesh, and no neighbour leaks in.
    """
    faces = mesh.triangles[:, :3]
    spacing_mm = np.linalg.norm(volume.affine[:3, :3], axis=1)  # along x, y and z
    mask = mask_of(Surface(mesh.nodes[: faces.max() + 1], faces), spacing_mm)
    core = ndimage.binary_erosion(mask.voxels)
    return Volume(core, mask.affine) if core.any() else mask


def _require_overlap(nodes: Points, grid: Grid, source: VolumeSource, most_outside: float) -> None:
    outside = 1 - nearest_voxels(grid, nodes)[1].mean()
    if outside >= most_outside:
        raise InputError(f"{_called(source)}: {outside:.0%} of the mesh lies outside it. Give the case's own volume.")


def _with_data(mesh: Mesh, name: str, values: Array) -> Mesh:
    if name.lower() in map(str.lower, (*mesh.element_data, *mesh.regions)):
        raise InputError(f"the mesh has values or a set named '{name}' already. Give another name.")
    return replace(mesh, element_data={**mesh.element_data, name: values})


def _called(source: VolumeSource) -> str:
    return "the volume" if isinstance(source, Volume) else str(source)
