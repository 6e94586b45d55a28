"""A cohort's meshes as fields, and their mean, their slope with size and their modes."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from hndf_med.generation.measures import smoothing, spacing_of
from hndf_med.generation.whitening import Basis, template_waves
from hndf_med.geometry.spaces import Array
from hndf_med.geometry.surface import Surface
from hndf_med.model.modes import weighted_modes

LEAST_SPREAD = 1e-3

_GAIN_SMOOTHING = 6  # rounds
_IQR_TO_SD = 1 / 1.349


@dataclass(frozen=True, eq=False)
class LinearPart:
    """row = mean + size * slope + scores @ modes."""

    mean: Array
    slope: Array
    modes: Array

    @staticmethod
    def of(rows: Array, sizes: Array, count: int, weights: Array) -> "LinearPart":
        """By weighted least squares. A cohort that can bear no mode cannot bear the slope either, which is one."""
        shares = weights / weights.sum()
        mean_size = shares @ sizes
        centred = sizes - mean_size
        regression = shares * centred / (shares @ centred**2 + 1e-6) if count else 0 * shares

        slope = regression @ rows
        mean = (shares - mean_size * regression) @ rows
        offsets = rows - mean - sizes[:, None] * slope

        unbiased = (len(rows) / (len(rows) - 2)) ** 0.5  # the mean and the slope have each used up a case
        return LinearPart(mean, slope, unbiased * weighted_modes(offsets, weights, count))


@dataclass(frozen=True, eq=False)
class FieldCohort:
    """Meshes of one template, taken apart.

    Attributes:
        log_volumes: Of millilitres.
        fields: The meshes, centred and at the template's volume.
        scales_mm: The length of a field's unit in each case.
        basis: Whose gains are the spread of each vertex's texture.
        amplitudes: (cases, 3 x waves).
    """

    log_volumes: Array
    fields: Array
    scales_mm: Array
    basis: Basis
    amplitudes: Array

    @staticmethod
    def of(template: Surface, surfaces: Iterable[Surface]) -> "FieldCohort":
        log_volumes, fields = taken_apart(template, surfaces)
        waves = template_waves(template)

        even = Basis(template, waves, np.ones(len(waves)))
        sharp = even.sharpen(fields - fields.mean(0))
        variances = np.square(sharp - sharp @ even.waves.T @ even.waves).mean((0, 1))
        smooth = smoothing(template)
        for _ in range(_GAIN_SMOOTHING):
            variances = smooth @ variances

        basis = Basis(template, waves, np.sqrt(variances).clip(LEAST_SPREAD))
        scales_mm = spacing_of(template) * np.cbrt(1000 * np.exp(log_volumes) / template.volume)
        return FieldCohort(log_volumes, fields, scales_mm, basis, basis.amplitudes(fields))

    @property
    def log_volume(self) -> tuple[float, float]:
        """Its median and its robust standard deviation."""
        low, median, high = np.quantile(self.log_volumes, [0.25, 0.5, 0.75])
        return median, max(_IQR_TO_SD * (high - low), LEAST_SPREAD)

    @property
    def sizes(self) -> Array:
        median, spread = self.log_volume
        return (self.log_volumes - median) / spread

    def mean_field(self, linear: LinearPart, weights: Array) -> Array:
        """The mean texture, on the linear part's mean form."""
        change = linear.mean - np.average(self.amplitudes, axis=0, weights=weights)
        return np.asarray(np.tensordot(weights / weights.sum(), self.fields, 1) + self.basis.field(change))


def taken_apart(template: Surface, surfaces: Iterable[Surface]) -> tuple[Array, Array]:
    """Their log volumes in millilitres, and their fields."""
    parts = [(np.log(surface.volume / 1000), field_of(template, surface)) for surface in surfaces]
    log_volumes, fields = map(np.array, zip(*parts, strict=True))
    return log_volumes, fields


def field_of(template: Surface, surface: Surface) -> Array:
    """(3, vertices): the mesh, centred and at the template's volume, in units of the template's spacing."""
    vertices = at_volume(surface, template.volume).vertices
    return np.asarray((vertices - vertices.mean(0)).T / spacing_of(template))


def at_volume(surface: Surface, volume: float) -> Surface:
    return surface.with_vertices(surface.vertices * np.cbrt(volume / surface.volume))
