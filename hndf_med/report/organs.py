"""How several organs are shown together."""

from collections.abc import Iterable, Mapping
from itertools import combinations, cycle

import numpy as np

from hndf_med.geometry.spaces import Array
from hndf_med.geometry.surface import Surface, joined

Rgb = tuple[int, int, int]

NO_ORGAN_RGB = (236, 240, 242)

_LONE_RGB = (237, 180, 150)
_PALETTE = (
    (165, 120, 205),
    (85, 160, 225),
    (95, 205, 215),
    (150, 195, 85),
    (205, 105, 90),
    (240, 165, 195),
    (245, 200, 95),
    (150, 120, 85),
    (100, 110, 190),
    (60, 140, 120),
    (235, 140, 60),
    (170, 175, 185),
)
_MOST_SPREAD = 2.2  # further apart, each organ would be too small to read


def organ_colours(organs: Iterable[str]) -> dict[str, Rgb]:
    """By their order, so that a model's organ has one colour in all its reports."""
    return {"": _LONE_RGB} | dict(zip(filter(None, organs), cycle(_PALETTE)))


def vertex_colours(surfaces: Mapping[str, Surface], colours: Mapping[str, Rgb]) -> Array:
    """(vertices, 3) from 0 to 1, for the surfaces when they are `joined`."""
    counts = [len(surface.vertices) for surface in surfaces.values()]
    return np.repeat([colours[organ] for organ in surfaces], counts, axis=0) / 255


def drawn_apart(surfaces: Mapping[str, Surface]) -> Surface:
    """One mesh in which the organs' centres are spread until their boxes part, so that facing sides can be seen."""
    spread = 1.0
    for one, other in combinations(surfaces.values(), 2):
        half_widths = (np.ptp(one.vertices, axis=0) + np.ptp(other.vertices, axis=0)) / 2
        apart = np.maximum(np.abs(one.box_centre - other.box_centre), half_widths / _MOST_SPREAD)
        spread = max(spread, np.min(half_widths / apart))
    return joined([each.with_vertices(each.vertices + (spread - 1) * each.box_centre) for each in surfaces.values()])
