"""The cohort as a Gaussian, and the coordinates in which that Gaussian is white noise.

Diffusion runs in these coordinates. An untrained network then already gives the Gaussian's samples, and training is
spent on what the Gaussian leaves. That is what lets it learn on a CPU, and from a few dozen shapes.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hndf_med.generation.cohort import LEAST_SPREAD, FieldCohort, LinearPart, at_volume, field_of, taken_apart
from hndf_med.generation.whitening import BANDS, Basis, Split, Whitening, template_waves, wave_count
from hndf_med.geometry.spaces import Array
from hndf_med.geometry.surface import Surface
from hndf_med.training.privacy import orthonormal

CONDITIONS = 1 + BANDS

_LEAST_FREEDOM = 0.05  # the share of a wave that the modes are taken to leave, however well they span it

_DERIVED = ("centre", "basis", "root", "whitening")  # what a `Gaussian` works out from its buffers, and keeps


@dataclass(frozen=True, eq=False)
class White:
    """Shapes in white coordinates.

    Attributes:
        conditions: (shapes, CONDITIONS). The *size*, a log volume in standard deviations, and noise for the levels.
        fields: A real shape's has unit power in every band.
    """

    conditions: Tensor
    fields: Tensor

    def noised(self, noise: "White", angle: float) -> "White":
        """cos(a) x + sin(a) n, which leaves white noise white."""
        kept = float(np.cos(angle))
        fresh = float(np.sin(angle))
        return White(kept * self.conditions + fresh * noise.conditions, kept * self.fields + fresh * noise.fields)


class Gaussian(nn.Module):
    """field = mean + size * slope + whitening.colour(white, levels), with log levels = (1, conditions) @ level_model.

    The amplitudes' covariance is that of the modes, and across them a variance for each wave. The levels make this a
    mixture of Gaussians: some organs are ordinary and others odd, and some masks smooth and others rough.
    """

    def __init__(self, template: Surface, modes: int) -> None:
        super().__init__()
        self.template = template
        vertices = len(template.vertices)
        amplitudes = 3 * wave_count(template)

        self.log_volume = nn.Buffer(torch.tensor([0.0, 1.0]))  # its median and standard deviation
        self.mean = nn.Buffer(torch.zeros(3, vertices))  # less the template, which half precision holds more closely
        self.gains = nn.Buffer(torch.ones(vertices))
        self.slope = nn.Buffer(torch.zeros(amplitudes))
        self.modes = nn.Buffer(torch.zeros(modes, amplitudes))
        self.spectrum = nn.Buffer(torch.ones(amplitudes))
        self.level_model = nn.Buffer(torch.zeros(1 + CONDITIONS, BANDS))
        self.register_load_state_dict_post_hook(_forget)  # type: ignore[no-untyped-call]

    def __getstate__(self) -> dict[str, Any]:
        """SciPy's factorisations cannot be pickled, so a copy derives its own."""
        return {name: value for name, value in vars(self).items() if name not in _DERIVED}

    def fit(self, cohort: FieldCohort, weights: Array) -> None:
        """`weights` are the members' in the mean, the slope and the modes."""
        linear = LinearPart.of(cohort.amplitudes, cohort.sizes, len(self.modes), weights)
        offsets = cohort.amplitudes - linear.mean - cohort.sizes[:, None] * linear.slope
        span = orthonormal(linear.modes)
        freedom = (1 - np.square(span).sum(0)).clip(_LEAST_FREEDOM)
        variances = np.square(offsets - offsets @ span.T @ span).mean(0) / freedom

        self.log_volume[:] = torch.tensor(cohort.log_volume)
        self.mean[:] = torch.tensor(cohort.mean_field(linear, weights) - field_of(self.template, self.template))
        self.gains[:] = torch.tensor(cohort.basis.gains)
        self.slope[:] = torch.tensor(linear.slope)
        self.modes[:] = torch.tensor(linear.modes)
        self.spectrum[:] = torch.tensor(np.sqrt(variances))
        _forget(self)

        sizes = torch.tensor(cohort.sizes).float()
        logs = self._log_levels(self._uncoloured(cohort.fields, sizes)).double().numpy()
        design = np.c_[np.ones(len(logs)), cohort.sizes]
        trend = np.linalg.lstsq(design, logs)[0]
        covariance = np.cov((logs - design @ trend).T) + LEAST_SPREAD * np.eye(BANDS)
        self.level_model[:] = torch.tensor(np.r_[trend, np.linalg.cholesky(covariance).T])

    def whiten(self, surfaces: Iterable[Surface]) -> White:
        log_volumes, fields = taken_apart(self.template, surfaces)
        median, spread = self.log_volume
        sizes = (torch.tensor(log_volumes).float() - median) / spread
        split = self._uncoloured(fields, sizes)
        logs = self._log_levels(split)

        trend = self.level_model[0] + sizes[:, None] * self.level_model[1]
        conditions = torch.cat([sizes[:, None], (logs - trend) @ self.level_model[2:].inverse()], dim=1)
        return White(conditions, self.whitening.join(self.whitening.scaled(split, (-logs).exp())))

    def colour(self, white: White) -> list[Surface]:
        """The meshes in millimetres."""
        sizes = white.conditions[:, 0]
        split = self.whitening.split(white.fields)
        levels = levels_of(self.level_model, white.conditions)
        fields = centres_of(self.centre, sizes) + self.whitening.colour(split, levels)

        median, spread = self.log_volume
        surfaces = [self.template.with_vertices(field.T.double().numpy()) for field in fields]
        return list(map(at_volume, surfaces, (1000 * (median + spread * sizes).exp()).tolist()))

    def scores(self, fields: Tensor) -> Tensor:
        """(shapes, modes), of white fields."""
        return self.whitening.split(fields).amplitudes.flatten(1) @ functional.normalize(self.modes).T

    def with_scores(self, scores: Tensor) -> Tensor:
        """The smallest white fields that have them."""
        return (scores @ functional.normalize(self.modes)).unflatten(1, (3, -1)) @ self.whitening.waves

    def leading(self, surface: Surface | None) -> Array:
        """Its size and then its scores. NaN for an organ that is missing."""
        if surface is None:
            return np.full(1 + len(self.modes), np.nan)
        white = self.whiten([surface])
        return np.r_[white.conditions[0, :1], self.scores(white.fields)[0]]

    @cached_property
    def centre(self) -> Tensor:
        """The mean and the slope, as two fields."""
        mean = self.mean.numpy() + field_of(self.template, self.template)
        return torch.tensor(np.stack([mean, self.basis.field(self.slope.numpy())])).float()

    @cached_property
    def basis(self) -> Basis:
        return Basis(self.template, template_waves(self.template), self.gains.double().numpy())

    @cached_property
    def root(self) -> Array:
        """(M^T M + P D^2 P + I)^1/2, for the modes M, the spectrum D, and the projection P that removes the modes."""
        modes = self.modes.double().numpy()
        span = orthonormal(modes)
        across = self.spectrum.numpy()[:, None] * (np.eye(modes.shape[1]) - span.T @ span)
        variances, axes = np.linalg.eigh(modes.T @ modes + across.T @ across)
        return np.asarray(axes * np.sqrt(variances + 1) @ axes.T)

    @cached_property
    def whitening(self) -> Whitening:
        return Whitening.of(self.basis, self.root, torch.device("cpu"))

    def _uncoloured(self, fields: Array, sizes: Tensor) -> Split:
        """White, but for the levels."""
        offsets = fields - centres_of(self.centre, sizes).numpy()
        split = self.whitening.split(torch.tensor(self.basis.sharpen(offsets)).float())
        amplitudes = np.linalg.solve(self.root, split.amplitudes.flatten(1).numpy().T).T
        return Split(torch.tensor(amplitudes).float().reshape(split.amplitudes.shape), split.texture)

    def _log_levels(self, split: Split) -> Tensor:
        return (self.whitening.powers(split) + LEAST_SPREAD**2).log() / 2


def levels_of(level_model: Tensor, conditions: Tensor) -> Tensor:
    return (level_model[0] + conditions @ level_model[1:]).exp()


def centres_of(centre: Tensor, sizes: Tensor) -> Tensor:
    return centre[0] + sizes[:, None, None] * centre[1]


def _forget(gaussian: Gaussian, _: object = None) -> None:
    """Drop what was derived from the buffers."""
    for name in _DERIVED:
        vars(gaussian).pop(name, None)
