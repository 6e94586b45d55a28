"""The numbers that describe one organ: its volume, area, length and thickness, and those of its regions."""

from dataclasses import dataclass

import igl
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import eigsh

from hndf_med.geometry.seen import SeenPart
from hndf_med.geometry.spaces import Array, unit
from hndf_med.geometry.surface import Surface

VOLUME = "volume_ml"

_BANDS = 12  # enough to follow a half circle to within half a per cent, and too few to follow the surface's roughness
_RAYS = 1000  # a median over this many vertices is within about a hundredth of that over all
_RAY_START = 1e-4  # of the organ's radius, inside the surface, so that a ray misses the triangles that it starts from


@dataclass(frozen=True, eq=False)
class Bands:
    """Overlapping rings round an organ, from one end to the other, as (bands, vertices) weights."""

    weights: Array

    @classmethod
    def along(cls, mean: Surface) -> "Bands":
        """Rings of equal area, along the surface's slowest vibration, which follows an organ round its bends."""
        stiffness = -igl.cotmatrix(mean.vertices, mean.faces)
        areas = mean.vertex_areas
        start = np.linspace(1, 2, len(areas))  # the solver's own is random
        vibrations = eigsh(stiffness, 2, sparse.diags_array(areas), sigma=-1 / mean.area, v0=start)[1]

        order = np.argsort(vibrations[:, 1])
        share_before = np.empty(len(areas))
        share_before[order] = (np.cumsum(areas[order]) - areas[order] / 2) / areas.sum()
        distance = np.abs(share_before * _BANDS - (np.arange(_BANDS)[:, None] + 0.5))
        return cls(np.maximum(1 - distance, 0))


def measure(surface: Surface, bands: Bands, seen: SeenPart | None = None) -> dict[str, float]:
    """By their columns in measures.csv. Of an organ that was partly inferred, only what was `seen` is measured."""
    areas = surface.vertex_areas * (seen.seen if seen else 1)
    return {
        VOLUME: seen.volume_ml if seen else surface.volume / 1000,
        "area_mm2": float(areas.sum()),
        "length_mm": length_mm(surface, bands, areas),
        "thickness_mm": thickness_mm(surface, areas),
    }


def length_mm(surface: Surface, bands: Bands, areas: Array) -> float:
    """Of the line through the centres of the bands, carried straight on to the two tips. Vertices count by `areas`."""
    weights = bands.weights * areas
    weights = weights[weights.any(1)]
    centres = weights @ surface.vertices / weights.sum(1, keepdims=True)
    length = np.linalg.norm(np.diff(centres, axis=0), axis=1).sum()
    for end, before in ((0, 1), (-1, -2)):
        onward = unit(centres[end] - centres[before])
        length += np.max((surface.vertices[weights[end] > 0] - centres[end]) @ onward)
    return float(length)


def thickness_mm(surface: Surface, areas: Array) -> float:
    """The median, by `areas`, of the way straight inward from the surface to the other side."""
    picked = slice(None, None, max(1, len(surface.vertices) // _RAYS))
    inward = -surface.vertex_normals[picked]
    head_start = _RAY_START * surface.radius

    tree = igl.AABB()
    tree.init(surface.vertices, surface.faces)
    starts = surface.vertices[picked] + head_start * inward
    triangles, distances, _ = tree.intersect_ray_first(surface.vertices, surface.faces, starts, inward)

    hit = triangles >= 0
    return float(head_start + np.quantile(distances[hit], 0.5, weights=areas[picked][hit], method="inverted_cdf"))
