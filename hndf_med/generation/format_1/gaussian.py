"""A Gaussian over latents, and the coordinates in which it is white noise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from hndf_med.generation.format_1.texture import Surfacing, Texture
from hndf_med.generation.latent import Latent
from hndf_med.model.organ import OrganModel

# How much the parts of a latent count in its row, beside the planes.
_ROTATION_WEIGHT = 30.0
_DETAIL_WEIGHT = 3.0
_TINY = 1e-12


@dataclass(frozen=True, eq=False)
class WhiteLatent:
    """A shape in white coordinates: its volume, its scores on the modes, and the triplanes that are left.

    Those are the coarsest stage's and, if the model has more stages, the detail's.
    """

    size: float
    scores: Tensor
    textures: Sequence[Tensor]


class LatentGaussian(nn.Module):
    """shape = mean + size * slope + scores @ modes + textures.

    A sample's scores share a log-normal factor, whose spread is `oddness`.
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

    def blank(self) -> WhiteLatent:
        return WhiteLatent(0.0, torch.zeros(len(self.modes)), [0 * texture.spread for texture in self.textures])

    def whiten(self, latent: Latent) -> WhiteLatent:
        median, spread = self.log_volume
        size = float((latent.log_volume - median) / spread)
        rotation = _ROTATION_WEIGHT * torch.tensor(latent.rotation).float()
        row = torch.cat([rotation, latent.planes.flatten(), _DETAIL_WEIGHT * latent.detail.flatten()])

        offset = row - self.mean - size * self.slope
        scores = self.modes @ offset / (self.modes.square().sum(1) + _TINY)
        residual = self._latent(offset - scores @ self.modes)

        coarse, *fine = self.textures
        images = [texture.whiten(self.surfacing.planes(residual.detail)) for texture in fine]
        return WhiteLatent(size, scores, [coarse.whiten(residual.planes), *images])

    def colour(self, white: WhiteLatent) -> Latent:
        linear = self._latent(self.mean + white.size * self.slope + white.scores @ self.modes)
        coarse, *fine = (texture.colour(image) for texture, image in zip(self.textures, white.textures, strict=True))
        median, spread = self.log_volume
        return replace(
            linear,
            planes=linear.planes + coarse,
            detail=sum(map(self.surfacing.motions, fine), linear.detail),
            log_volume=float(median + white.size * spread),
        )

    def _latent(self, row: Tensor) -> Latent:
        shape = self.textures[0].spread.shape
        rotation, planes, detail = row.tensor_split([3, 3 + shape.numel()])
        detail = detail.view(-1, 3) / _DETAIL_WEIGHT
        return Latent(planes.view(shape), detail, rotation.double().numpy() / _ROTATION_WEIGHT, 0.0)
