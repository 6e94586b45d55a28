"""The training cases, held on disk and read as they are needed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from hndf_med.geometry.spaces import Points
from hndf_med.registration.matching import Cloud
from hndf_med.registration.pulls import BORDER, thin_band
from hndf_med.shapes.samples import SdfSamples
from hndf_med.shapes.shape import Shape

_SHORTEST_BORDER = 0.03  # of all borders together; shorter ones come and go from case to case
_HELD_IN_MEMORY = 128


@dataclass(frozen=True, eq=False)
class Patient:
    """One training case. With `parts`, the borders between its labels count as landmarks too."""

    name: str
    load: Callable[[], tuple[Shape, SdfSamples]]
    landmarks: Mapping[str, Points] = field(default_factory=dict)
    parts: bool = False


@dataclass(frozen=True, eq=False)
class Observation:
    """All that training reads from a patient, in millimetres: about a megabyte."""

    cloud: Cloud
    samples: SdfSamples
    landmarks: Mapping[str, Points]
    volume_ml: float


@lru_cache(maxsize=_HELD_IN_MEMORY)
def observe(patient: Patient) -> Observation:
    shape, samples = patient.load()
    borders = part_borders(shape) if patient.parts else {}
    cloud = Cloud.on(shape.surface, shape.cuts)
    return Observation(cloud, samples, {**patient.landmarks, **borders}, shape.surface.volume / 1000)


def part_borders(shape: Shape) -> dict[str, Points]:
    """The bands on the surface where two labels meet."""
    if shape.parts is None:
        return {}

    edges = shape.surface.edges
    edges = edges[shape.parts[edges[:, 0]] != shape.parts[edges[:, 1]]]
    midpoints = shape.surface.vertices[edges].mean(1)
    pairs, border, lengths = np.unique(np.sort(shape.parts[edges]), axis=0, return_inverse=True, return_counts=True)

    return {
        f"{BORDER}{low}|{high}": thin_band(midpoints[border == number])
        for number, (low, high) in enumerate(pairs)
        if lengths[number] >= _SHORTEST_BORDER * len(edges)
    }
