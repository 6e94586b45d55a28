"""The cohort as a Gaussian, and the coordinates in which that Gaussian is white noise.

Diffusion runs in these coordinates. An untrained network then already gives the Gaussian's samples, and training is
spent on what the Gaussian leaves. That is what lets it learn on a CPU, and from a few dozen shapes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from hndf_med.generation.latent import Latent
from hndf_med.generation.texture import Surfacing, Texture
from hndf_med.model.organ import OrganModel
from hndf_med.threads import parallel_map

_TURN_WEIGHT = 30.0  # enough for the modes to hold all of the turn
_DETAIL_WEIGHT = 3.0
_MOST_ODDNESS = 0.2
_ODDEST_SIZE = 4.5  # in the cohort's standard deviations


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
        code, self.surfacing = model.flow.zero_code(), Surfacing(model)
        self.sizes = [3, code[0].numel(), model.template.vertices.size]
        self.textures = [Texture(planes.shape) for planes in code[:1] + code[1:][-1:]]
        self.parts = nn.ModuleList(self.textures)
        self.log_volume, self.oddness = nn.Buffer(torch.tensor([0.0, 1.0])), nn.Buffer(torch.tensor(0.0))
        self.mean, self.slope = nn.Buffer(torch.zeros(sum(self.sizes))), nn.Buffer(torch.zeros(sum(self.sizes)))
        self.modes = nn.Buffer(torch.zeros(modes, sum(self.sizes)))

    def fit(self, latents: Sequence[Latent]) -> None:
        volumes = torch.tensor([latent.log_volume for latent in latents], dtype=torch.float32)
        low, median, high = volumes.quantile(torch.tensor([0.25, 0.5, 0.75]))
        self.log_volume[:] = torch.stack([median, ((high - low) / 1.349).clamp(min=1e-3)])
        sizes, rows = (volumes - median) / self.log_volume[1], torch.stack(list(map(_flat, latents)))
        self.slope = (sizes - sizes.mean()) @ rows / (len(rows) * sizes.var(correction=0) + 1e-6)
        self.mean = rows.mean(0) - sizes.mean() * self.slope
        rows -= self.mean + sizes[:, None] * self.slope
        mixes = torch.linalg.eigh((rows @ rows.T).double())[1].flip(1)[:, : len(self.modes)].float()
        leading, radii = mixes.T @ rows, mixes.norm(dim=1).log()
        self.oddness = (radii.var() - 1 / (2 * len(self.modes))).clamp(0, _MOST_ODDNESS**2).sqrt()
        self.modes = leading / (len(rows) - 2) ** 0.5
        rows.addmm_(mixes, leading, alpha=-1)
        for texture, planes_of in zip(self.textures, (self._coarse, self._fine), strict=False):
            texture.fit(partial(parallel_map, planes_of, rows))

    @property
    def volume_range_ml(self) -> list[float]:
        return (self.log_volume[0] + torch.tensor([-_ODDEST_SIZE, _ODDEST_SIZE]) * self.log_volume[1]).exp().tolist()

    def size_of(self, log_volume: float) -> float:
        return float((log_volume - self.log_volume[0]) / self.log_volume[1])

    def whiten(self, latent: Latent) -> White:
        size = self.size_of(latent.log_volume)
        row = _flat(latent) - self.mean - size * self.slope
        scores = self.modes @ row / (self.modes.square().sum(1) + 1e-12)
        left, parts = row - scores @ self.modes, zip(self.textures, (self._coarse, self._fine), strict=False)
        return White(size, scores, [texture.whiten(planes_of(left)) for texture, planes_of in parts])

    def colour(self, white: White) -> Latent:
        turn, planes, detail = (self.mean + white.size * self.slope + white.scores @ self.modes).split(self.sizes)
        coarse, *fine = (texture.colour(image) for texture, image in zip(self.textures, white.textures, strict=True))
        return Latent(
            planes.view_as(coarse) + coarse,
            sum(map(self.surfacing.motions, fine), detail.view(-1, 3) / _DETAIL_WEIGHT),
            turn.double().numpy() / _TURN_WEIGHT,
            float(self.log_volume[0] + white.size * self.log_volume[1]),
        )

    def _coarse(self, row: Tensor) -> Tensor:
        return row.split(self.sizes)[1].view_as(self.textures[0].spread)

    def _fine(self, row: Tensor) -> Tensor:
        return self.surfacing.planes(row.split(self.sizes)[2].view(-1, 3) / _DETAIL_WEIGHT)


def _flat(latent: Latent) -> Tensor:
    turn = _TURN_WEIGHT * torch.tensor(latent.turn).float()
    return torch.cat([turn, latent.planes.flatten(), _DETAIL_WEIGHT * latent.detail.flatten()])
