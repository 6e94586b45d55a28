"""DDPM over whitened triplanes (eqs. 13 and 14), with MONAI's UNet, scheduler and inferer."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from monai.networks.nets import DiffusionModelUNet
from torch import Tensor, nn
from torch.nn import functional

from hndf_med.generation.inferer import SeededDiffusionInferer
from hndf_med.generation.texture import Texture

_PATCH = 2  # the UNet sees this many texels across as one pixel
_UNET_TIMESTEPS = 1000  # the length of the chain that the UNet's time embedding is made for


def unet_options(channels: Sequence[int]) -> dict[str, Any]:
    """The default UNet, for levels of these widths. Its input and output channels follow from the triplanes."""
    return {
        "spatial_dims": 2,
        "channels": list(channels),
        "attention_levels": [False] * len(channels),
        "num_res_blocks": 1,
        "norm_num_groups": 4,
        "num_head_channels": channels[-1],
    }


class Diffusion(nn.Module):
    """The UNet predicts v, a mix of the noise and the sample that is zero on average for white data.

    Its last layer starts at zero, so it starts as the Gaussian's exact denoiser. It is shown the noisy planes, what
    the other two planes say of each texel, and where in the planes the organ is.

    Args:
        texture: Whitens the planes, and knows where the organ is.
        reprojection: Carries planes to the template's surface and back.
        unet: Arguments for MONAI's DiffusionModelUNet.
        inferer: Adds and removes noise by its scheduler.
    """

    def __init__(
        self,
        texture: Texture,
        reprojection: Callable[[Tensor], Tensor],
        unet: Mapping[str, Any],
        inferer: SeededDiffusionInferer,
    ) -> None:
        super().__init__()
        self.reprojection = reprojection
        self.inferer = inferer
        self._textures = (texture,)  # in a tuple, since its state is the Gaussian's and not this module's

        channels = len(texture.spread)
        self.unet = DiffusionModelUNet(
            in_channels=(2 * _PATCH**2 + 1) * channels, out_channels=_PATCH**2 * channels, **unet
        )
        self._multiple = _PATCH * 2 ** (len(self.unet.block_out_channels) - 1)

    def forward(self, x: Tensor, timesteps: Tensor, context: None = None) -> Tensor:
        """The v of noisy planes (1, channels, rows, columns). The names are those that MONAI's inferer calls with."""
        _, _, rows, columns = x.shape
        device = next(self.unet.parameters()).device
        pixels = self._pixels(x[0])[None].to(device, memory_format=torch.channels_last)
        time = torch.tensor([_UNET_TIMESTEPS * int(timesteps) / self.inferer.scheduler.num_train_timesteps])

        v = self.unet(pixels, time.to(device)).cpu()
        return functional.pixel_shuffle(v, _PATCH)[:, :, :rows, :columns]

    def loss(self, clean: Tensor, generator: torch.Generator) -> Tensor:
        """Eq. 13, weighted over time as predicting v weighs it. Idle texels get fresh noise and no weight."""
        scheduler = self.inferer.scheduler
        weights = self._presence**2
        noise, filling = torch.randn(2, 1, *clean.shape, generator=generator)
        filled = clean + (1 - weights).sqrt() * filling
        timestep = torch.randint(scheduler.num_train_timesteps, (1,), generator=generator)

        predicted = self.inferer(filled, self, noise, timestep)  # type: ignore[arg-type]
        errors = (predicted - scheduler.get_velocity(filled, noise, timestep)).square()
        return (weights * errors).sum() / weights.sum()

    def denoise(self, noisy: Tensor, steps: int, generator: torch.Generator) -> Tensor:
        """Eq. 14, for planes that hold `steps` timesteps of noise."""
        return self.inferer.denoise(noisy[None], self, steps, generator)[0]

    @property
    def signal_shares(self) -> Sequence[float]:
        """For 0, 1, ... timesteps of noise, the share of the sample's variance that is left."""
        return [1.0, *self.inferer.scheduler.alphas_cumprod.tolist()]

    @property
    def _presence(self) -> Tensor:
        return self._textures[0].presence

    def _pixels(self, noisy: Tensor) -> Tensor:
        """The UNet's input: patches of the planes and of their reprojection, and the organ's presence."""
        _, rows, columns = noisy.shape
        padding = (0, -columns % self._multiple, 0, -rows % self._multiple)
        presence = self._presence
        seen = noisy * presence

        both = functional.pad(torch.cat([seen, self.reprojection(seen)]), padding)
        coarse_presence = functional.avg_pool2d(functional.pad(presence, padding), _PATCH)
        return torch.cat([functional.pixel_unshuffle(both, _PATCH), coarse_presence])
