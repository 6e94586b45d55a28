"""The kinds of file that can be carried: each is read and checked once, and then delivered to any number of places."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.distance import signed_distance
from hndf_med.geometry.spaces import Points
from hndf_med.geometry.surface import in_correspondence
from hndf_med.geometry.volume import Volume
from hndf_med.io.markups import LANDMARK_SUFFIXES, read_landmarks, write_landmarks
from hndf_med.io.masks import MASK_SUFFIXES, open_image, read_volume, write_volume
from hndf_med.io.meshes import MESH_SUFFIXES, read_mesh, read_point_data, write_mesh
from hndf_med.propagation.carry import carry_image, carry_labels, carry_landmarks, carry_mesh, compact, on_grid
from hndf_med.propagation.places import Place
from hndf_med.propagation.resampling import OrganLabels, looks_like_labels, nearest_voxels

_logger = logging.getLogger(__name__)
_FAR = 0.1  # of the organ's longest side. Further out, the flow has seen nothing that it could match.
_WHOSE = "Name its case with --from, and check that it is in that scan's coordinates (LPS, unless it says RAS)."


@dataclass(frozen=True)
class Cargo:
    """`deliver` writes the carried file, whose name ends in `suffix`, and returns the values of `columns`."""

    suffix: str
    deliver: Callable[[Place, Path], Mapping[str, float]]
    columns: Sequence[str] = ()
    warnings: Sequence[str] = ()


def load_cargo(path: Path, source: Place, *, kind: str | None = None) -> Cargo:
    name = path.name.lower()
    if name.endswith(LANDMARK_SUFFIXES):
        return _landmarks(path, source)
    if name.endswith(MESH_SUFFIXES):
        return _mesh(path, source)
    if not name.endswith(MASK_SUFFIXES):
        known = ", ".join((*LANDMARK_SUFFIXES, *MESH_SUFFIXES, *MASK_SUFFIXES))
        raise InputError(f"{path}: not landmarks, a mesh or a volume. Use one of {known}.")
    volume = read_volume(path)
    if volume.voxels.ndim > 3:
        raise InputError(f"{path}: its segments overlap. Export them as one label map, or one at a time.")
    volume = source.mended(volume, volume.grid)
    covered = nearest_voxels(volume.grid, source.organ_points)[1].mean()
    if not covered:
        raise InputError(f"{path}: lies nowhere near the organ of {source.name}. {_WHOSE}")
    if kind is None:
        kind = "labels" if looks_like_labels(volume, source.organ) else "image"
        _logger.info("Taking %s as %s; --kind says otherwise.", path.name, "labels" if kind == "labels" else "an image")
    return _labels(path, volume, source) if kind == "labels" else _image(volume, source, covered)


def _landmarks(path: Path, source: Place) -> Cargo:
    landmarks = read_landmarks(path)

    def deliver(target: Place, out: Path) -> dict[str, float]:
        write_landmarks(out, carry_landmarks(landmarks, source, target))
        return {}

    suffix = {".json": ".mrk.json", ".fcsv": ".fcsv"}.get(path.suffix.lower(), ".csv")
    return Cargo(suffix, deliver, warnings=_check_near(path, np.concatenate(list(landmarks.values())), source))


def _mesh(path: Path, source: Place) -> Cargo:
    mesh, values = read_mesh(path), read_point_data(path)

    def deliver(target: Place, out: Path) -> dict[str, float]:
        write_mesh(out, carry_mesh(mesh, source, target), point_data=values)
        return {}

    by_number = in_correspondence(mesh, source.surface)
    return Cargo(".vtp", deliver, warnings=() if by_number else _check_near(path, mesh.vertices, source))


def _labels(path: Path, volume: Volume, source: Place) -> Cargo:
    labels = OrganLabels.of(volume, source.organ)
    if labels.labels.min() < 0:
        raise InputError(f"{path}: has negative values, which are not labels. Use --kind image.")
    if not labels.values:
        raise InputError(f"{path}: has no label within the organ of {source.name}. {_WHOSE}")
    names = {segment.value: segment.name for segment in open_image(path).segments}
    columns = {value: f"label_{value}_ml" for value in labels.values} | {0: "unlabelled_ml"}

    def deliver(target: Place, out: Path) -> dict[str, float]:
        carried, voxel_ml = carry_labels(labels, source, target), target.grid.voxel_mm3 / 1000
        write_volume(out, on_grid(compact(carried), target), names=names)
        return {column: round(int(np.sum(carried == value)) * voxel_ml, 3) for value, column in columns.items()}

    return Cargo(".seg.nrrd" if names else ".nii.gz", deliver, list(columns.values()))


def _image(image: Volume, source: Place, covered: float) -> Cargo:
    lowest = np.nanmin(image.voxels)

    def deliver(target: Place, out: Path) -> dict[str, float]:
        write_volume(out, on_grid(carry_image(image, source, target, outside=lowest), target, outside=lowest))
        return {}

    return Cargo(
        ".nii.gz", deliver, warnings=[f"the image covers only {covered:.0%} of the organ"] * int(covered < 0.99)
    )


def _check_near(path: Path, points: Points, source: Place) -> list[str]:
    reach_mm = _FAR * np.ptp(source.surface.vertices, axis=0).max()
    far = signed_distance(source.surface, points) > reach_mm
    if far.all():
        raise InputError(f"{path}: every point is over {reach_mm:.0f} mm from the organ of {source.name}. {_WHOSE}")
    message = f"{far.sum()} of {len(far)} points lie over {reach_mm:.0f} mm outside the organ, where the map is a guess"
    return [message] if far.any() else []
