"""The cohort as a Gaussian, and the coordinates in which that Gaussian is white noise.

Diffusion runs in these coordinates. An untrained network then already gives the Gaussian's samples, and training is
spent on what the Gaussian leaves. That is what lets it learn on a CPU, and from a few dozen shapes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from hndf_med.generation.latent import Latent
from hndf_med.generation.texture import Surfacing, Texture
from hndf_med.geometry.spaces import Array
from hndf_med.model.modes import weighted_modes
from hndf_med.model.organ import OrganModel
from hndf_med.threads import parallel_map

_MOST_SCALE_SPREAD = 0.2  # of the logarithm of the factor that a sample's scores share
_SIZE_LIMIT = 4.5  # in the cohort's standard deviations
_LEAST_SIZE_SPREAD = 1e-3  # of the logarithm of the volume
_IQR_TO_SD = 1 / 1.349
_TINY = 1e-12


@dataclass(frozen=True, eq=False)
class LinearPart:
    """row = mean + size * slope + scores @ modes, for the rows of latents."""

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

        slope = regression.astype(rows.dtype) @ rows
        mean = (shares - mean_size * regression).astype(rows.dtype) @ rows
        offsets = rows - mean - sizes[:, None].astype(rows.dtype) * slope

        unbiased = (len(rows) / (len(rows) - 2)) ** 0.5  # the mean and the slope have each used up a case
        return LinearPart(mean, slope, unbiased * weighted_modes(offsets, weights, count))


@dataclass(frozen=True, eq=False)
class White:
    """A shape in white coordinates: its volume, its scores on the modes, and the triplanes that are left.

    Those are the coarsest stage's and, if the model has more stages, the detail's.
    """

    size: float
    scores: Tensor
    textures: Sequence[Tensor]


class Gaussian(nn.Module):
    """shape = mean + size * slope + scores @ modes + textures.

    Some organs are ordinary in every mode and others odd in many, so a sample's scores share a log-normal factor.
    `oddness` is its spread: that of the cohort's log radii, less what chance gives.
    """

    def __init__(self, model: OrganModel, modes: int) -> None:
        super().__init__()
        code = model.flow.zero_code()
        self.surfacing = Surfacing(model)
        self.textures = [Texture(planes.shape) for planes in code[:1] + code[1:][-1:]]
        self.parts = nn.ModuleList(self.textures)

        length = 3 + code[0].numel() + model.template.vertices.size
        self.log_volume = nn.Buffer(torch.tensor([0.0, 1.0]))  # its median and standard deviation
        self.oddness: Tensor = nn.Buffer(torch.tensor(0.0))
        self.mean: Tensor = nn.Buffer(torch.zeros(length))
        self.slope: Tensor = nn.Buffer(torch.zeros(length))
        self.modes: Tensor = nn.Buffer(torch.zeros(modes, length))

    def fit(self, latents: Sequence[Latent], weights: Array | None = None) -> None:
        """`weights` are the members' in the mean, the slope and the modes."""
        log_volumes = [latent.log_volume for latent in latents]
        low, median, high = np.quantile(log_volumes, [0.25, 0.5, 0.75])
        self.log_volume[:] = torch.tensor([median, max(_IQR_TO_SD * (high - low), _LEAST_SIZE_SPREAD)])

        rows = torch.stack([latent.row() for latent in latents]).numpy()
        sizes = np.array([self.size_of(log_volume) for log_volume in log_volumes])
        linear = LinearPart.of(rows, sizes, len(self.modes), np.ones(len(rows)) if weights is None else weights)
        self.mean = torch.from_numpy(linear.mean)
        self.slope = torch.from_numpy(linear.slope)
        self.modes = torch.from_numpy(linear.modes)

        scores, residuals = zip(*map(self._decomposed, latents), strict=True)
        self.oddness = _scale_spread(torch.stack(scores))
        for texture, planes_of in zip(self.textures, (self._coarse, self._fine), strict=False):
            texture.fit(partial(parallel_map, planes_of, residuals))

    @property
    def volume_range_ml(self) -> list[float]:
        median, spread = self.log_volume
        return (median + torch.tensor([-_SIZE_LIMIT, _SIZE_LIMIT]) * spread).exp().tolist()

    def size_of(self, log_volume: float) -> float:
        median, spread = self.log_volume
        return float((log_volume - median) / spread)

    def scores_of(self, latent: Latent) -> Tensor:
        return self._decomposed(latent)[0]

    def whiten(self, latent: Latent) -> White:
        scores, residual = self._decomposed(latent)
        parts = zip(self.textures, (self._coarse, self._fine), strict=False)
        images = [texture.whiten(planes_of(residual)) for texture, planes_of in parts]
        return White(self.size_of(latent.log_volume), scores, images)

    def colour(self, white: White) -> Latent:
        linear = self._latent(self.mean + white.size * self.slope + white.scores @ self.modes)
        coarse, *fine = (texture.colour(image) for texture, image in zip(self.textures, white.textures, strict=True))
        median, spread = self.log_volume
        return replace(
            linear,
            planes=linear.planes + coarse,
            detail=sum(map(self.surfacing.motions, fine), linear.detail),
            log_volume=float(median + white.size * spread),
        )

    def _decomposed(self, latent: Latent) -> tuple[Tensor, Latent]:
        """The scores on the modes, which are orthogonal, and what they leave."""
        offset = latent.row() - self.mean - self.size_of(latent.log_volume) * self.slope
        scores = self.modes @ offset / (self.modes.square().sum(1) + _TINY)
        return scores, self._latent(offset - scores @ self.modes)

    def _latent(self, row: Tensor) -> Latent:
        return Latent.from_row(row, self.textures[0].spread.shape)

    def _coarse(self, residual: Latent) -> Tensor:
        return residual.planes

    def _fine(self, residual: Latent) -> Tensor:
        return self.surfacing.planes(residual.detail)


def _scale_spread(scores: Tensor) -> Tensor:
    """sqrt(var(log |s|) - 1 / 2k) for (cases, k) scores s. The second term is what Gaussian scores give."""
    by_chance = 1 / (2 * max(scores.shape[1], 1))
    log_radii = (scores.norm(dim=1) + _TINY).log()
    return (log_radii.var() - by_chance).clamp(0, _MOST_SCALE_SPREAD**2).sqrt()
