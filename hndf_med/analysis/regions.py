"""Regions that were painted once on the template, measured on any case."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from hndf_med.analysis.cohort import same_triangles
from hndf_med.errors import InputError
from hndf_med.geometry.seen import SeenPart
from hndf_med.geometry.spaces import Array, Points, apply_affine
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.voxelise import mask_of
from hndf_med.io.meshes import read_mesh, read_point_data

_INNER_POINTS = 30_000  # which measure a tenth of an organ to about a per cent
_MOST_REGIONS = 200  # an array with more values holds numbers, not labels
_USUAL_ARRAYS = ("label", "labels", "region", "regions")


@dataclass(frozen=True, eq=False)
class Regions:
    """Labels on the template. Zero is no region.

    Attributes:
        names: Of each label, as it starts a column's name.
        on_vertices: (vertices,) labels.
        inside: From a case's name and points within it to their labels. By default, those of the nearest vertices.
    """

    names: Mapping[int, str]
    on_vertices: Array
    inside: Callable[[str, Points], Array] | None = None

    def measure(
        self, case: str, surface: Surface, seen: SeenPart | None = None, *, is_mirrored: bool = False
    ) -> dict[str, float]:
        """Each region's volume and area, by their columns in measures.csv. Regions that fill the organ sum to it.

        Of an organ that was partly inferred, only what was `seen` counts. A surface that `is_mirrored` has been
        mirrored back from how it was registered.
        """
        volume_mm3 = surface.volume
        mask = mask_of(surface, np.full(3, np.cbrt(volume_mm3 / _INNER_POINTS)))
        points = apply_affine(mask.affine, np.argwhere(mask.voxels))
        as_registered = points * [-1, 1, 1] if is_mirrored else points
        if self.inside:
            labels = self.inside(case, as_registered)
        else:
            labels = self.on_vertices[KDTree(surface.vertices).query(points)[1]]

        areas = surface.vertex_areas
        if seen:
            labels = labels * seen.shows(as_registered)
            areas = areas * seen.seen

        measures = {}
        for label, name in self.names.items():
            measures[f"{name}_volume_ml"] = float(np.mean(labels == label)) * volume_mm3 / 1000
            measures[f"{name}_area_mm2"] = float(areas[self.on_vertices == label].sum())
        return measures


def read_surface_regions(path: Path, like: Surface) -> Regions:
    """From a mesh with the triangles of `like`, and a whole number at each vertex."""
    if not same_triangles(read_mesh(path), like):
        raise InputError(
            f"{path}: does not have the cases' triangles. Paint the regions on the model's template, or on a study's "
            "mean.vtp, and save it without remeshing."
        )
    arrays = {
        name: values.ravel().astype(int)
        for name, values in read_point_data(path).items()
        if values.size == len(like.vertices) and _are_labels(values)
    }
    chosen = [name for name in arrays if name.casefold() in _USUAL_ARRAYS] or list(arrays)
    if len(chosen) != 1:
        found = f"several arrays of labels ({', '.join(chosen)})" if chosen else "no array of labels on its vertices"
        raise InputError(f"{path}: has {found}. Give it one named 'labels', with whole numbers and 0 for no region.")
    labels = arrays[chosen[0]]
    return Regions({label: f"label_{label}" for label in np.unique(labels).tolist() if label}, labels)


def _are_labels(values: Array) -> bool:
    found = np.unique(values)
    return bool(len(found) <= _MOST_REGIONS and np.isfinite(found).all() and found.any() and not np.any(found % 1))
