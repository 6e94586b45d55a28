"""Samples of a shape's signed distance: near the surface, and on a regular grid (the two kinds of eq. 9)."""

from dataclasses import dataclass

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.distance import signed_distance
from hndf_med.geometry.spaces import Affine, Array, Points, affine_from, apply_affine, box_affine, lattice
from hndf_med.geometry.surface import Surface
from hndf_med.settings import SampleSettings
from hndf_med.shapes.shape import Shape

MAX_GRID = 256

_SPREADS = (0.05, 0.015)  # in radii; half the near samples each
_GRID_SLACK = 0.02  # the most by which a distance on the grid may be too long


@dataclass(frozen=True, eq=False)
class SdfSamples:
    """Signed distances, negative inside, with the organ scaled into the unit sphere.

    Attributes:
        near: (N, 4) rows of x, y, z and distance, in random order.
        grid: (G, G, G) distances at `grid_points`, which run from -1 to 1 along x, y and z.
        to_patient: Carries the unit sphere to LPS millimetres, by a change of size and a shift.
    """

    near: Array
    grid: Array
    to_patient: Affine

    @property
    def radius_mm(self) -> float:
        return float(self.to_patient[0, 0])

    @property
    def grid_points(self) -> Points:
        return _cube_points(len(self.grid))


def unit_sphere(surface: Surface) -> Affine:
    """The map onto the smallest sphere that holds the surface and is centred on its bounding box."""
    return affine_from(np.eye(3) * surface.radius, surface.box_centre)


def sdf_samples(
    shape: Shape, *, near: int = SampleSettings.near, grid: int = SampleSettings.grid, seed: int = SampleSettings.seed
) -> SdfSamples:
    """Draw `near` points round the surface and lay out `grid` cubed more. A cut-off organ is closed by its lid."""
    surface = shape.surface
    return SdfSamples(
        near_samples(surface, count=near, seed=seed), grid_samples(surface, size=grid), unit_sphere(surface)
    )


def near_samples(surface: Surface, *, count: int, seed: int, spreads: tuple[float, ...] = _SPREADS) -> Array:
    """Points spread evenly over the surface and jittered, with their exact distances, in the unit sphere."""
    if count < 1 or seed < 0:
        raise InputError(f"{count} near samples with seed {seed} cannot be drawn. Use 1 or more, and a seed from 0.")

    rng = np.random.default_rng(seed)
    on_surface = apply_affine(np.linalg.inv(unit_sphere(surface)), surface.sample(count, rng)[0])
    jitter = rng.normal(size=(count, 3)) * np.resize(spreads, count)[:, None]
    points = (on_surface + jitter).astype(np.float32)
    return np.c_[points, _distances(surface, points, slack=0)]


def grid_samples(surface: Surface, *, size: int) -> Array:
    """Distances on a regular grid over the cube round the unit sphere."""
    if not 2 <= size <= MAX_GRID:
        raise InputError(f"a grid of {size} points a side cannot be sampled. Use 2 to {MAX_GRID}.")
    return _distances(surface, _cube_points(size), slack=_GRID_SLACK)


def _distances(surface: Surface, points: Points, *, slack: float) -> Array:
    to_patient = unit_sphere(surface)
    in_mm = signed_distance(surface, apply_affine(to_patient, points), slack=slack)
    return (in_mm / to_patient[0, 0]).astype(np.float32)


def _cube_points(size: int) -> Points:
    return lattice(box_affine(np.ones(3), size), (size,) * 3)
