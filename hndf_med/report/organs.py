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
    (240, 170, 90),
    (150, 120, 85),
    (100, 110, 190),
    (60, 140, 120),
    (200, 200, 120),
    (170, 175, 185),
)
_ROOM = 1.04  # round each organ's box
_MOST_ROUNDS = 200  # of pushing. An abdomen settles in a few dozen.


def organ_colours(organs: Iterable[str]) -> dict[str, Rgb]:
    """By their order, so that a model's organ has one colour in all its reports."""
    return {"": _LONE_RGB} | dict(zip(filter(None, organs), cycle(_PALETTE)))


def vertex_colours(surfaces: Mapping[str, Surface], colours: Mapping[str, Rgb]) -> Array:
    """(vertices, 3) from 0 to 1, for the surfaces when they are `joined`."""
    counts = [len(surface.vertices) for surface in surfaces.values()]
    return np.repeat([colours[organ] for organ in surfaces], counts, axis=0) / 255


def drawn_apart(surfaces: Mapping[str, Surface], axes: Array | None = None) -> Surface:
    """One mesh in which the organs' boxes are pushed off each other, so that their facing sides can be seen.

    They move along the rows of `axes`, or else in all directions. Along a view's two axes, no organ hides another.
    """
    axes = np.eye(3) if axes is None else axes
    along = [surface.vertices @ axes.T for surface in surfaces.values()]
    centres = np.array([(points.min(axis=0) + points.max(axis=0)) / 2 for points in along])
    half_widths = _ROOM * np.array([np.ptp(points, axis=0) for points in along]) / 2

    moved = centres.copy()
    for _ in range(_MOST_ROUNDS):
        before = moved.copy()
        for one, other in combinations(range(len(moved)), 2):
            offset = moved[one] - moved[other]
            overlap = half_widths[one] + half_widths[other] - np.abs(offset)
            axis = overlap.argmin()
            push = np.copysign(max(overlap[axis], 0) / 2, offset[axis])
            moved[one, axis] += push
            moved[other, axis] -= push
        if np.abs(moved - before).max() < 1e-3 * half_widths.min():
            break

    shifts = zip(surfaces.values(), (moved - centres) @ axes, strict=True)
    return joined([surface.with_vertices(surface.vertices + shift) for surface, shift in shifts])
