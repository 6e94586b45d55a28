"""DDPM over the finest stage's whitened triplanes."""

from collections.abc import Mapping
from typing import Any

import torch
from monai.networks.nets import DiffusionModelUNet
from monai.networks.schedulers import DDPMScheduler
from torch import Tensor, nn
from torch.nn import functional

from hndf_med.generation.format_1.gaussian import LatentGaussian

_PATCH = 2  # the UNet sees this many texels across as one pixel
_UNET_TIMESTEPS = 1000  # the length of the chain that the UNet's time embedding is made for


class TextureDiffusion(nn.Module):
    """The UNet predicts v. It is shown the noisy planes, what the others say of each texel, and where the organ is."""

    def __init__(self, gaussian: LatentGaussian, unet: Mapping[str, Any], timesteps: int) -> None:
        super().__init__()
        self._reprojected = gaussian.surfacing.reprojected
        self._textures = (gaussian.textures[-1],)  # in a tuple, since its state is the Gaussian's
        self.scheduler = DDPMScheduler(
            timesteps, "cosine", variance_type="fixed_large", clip_sample=False, prediction_type="v_prediction"
        )

        channels = len(self._textures[0].spread)
        self.unet = DiffusionModelUNet(
            in_channels=(2 * _PATCH**2 + 1) * channels, out_channels=_PATCH**2 * channels, **unet
        )
        self._multiple = _PATCH * 2 ** (len(self.unet.block_out_channels) - 1)

    @torch.no_grad()
    def denoise(self, noisy: Tensor, steps: int, generator: torch.Generator) -> Tensor:
        """For planes that hold `steps` timesteps of noise."""
        for timestep in reversed(range(steps)):
            noisy = self.scheduler.step(self._velocity(noisy, timestep), timestep, noisy[None], generator)[0][0]
        return noisy

    def _velocity(self, noisy: Tensor, timestep: int) -> Tensor:
        _, rows, columns = noisy.shape
        padding = (0, -columns % self._multiple, 0, -rows % self._multiple)
        presence = self._textures[0].presence
        seen = noisy * presence

        both = functional.pad(torch.cat([seen, self._reprojected(seen)]), padding)
        coarse_presence = functional.avg_pool2d(functional.pad(presence, padding), _PATCH)
        pixels = torch.cat([functional.pixel_unshuffle(both, _PATCH), coarse_presence])[None]

        device = next(self.unet.parameters()).device
        time = torch.tensor([_UNET_TIMESTEPS * timestep / self.scheduler.num_train_timesteps])
        v = self.unet(pixels.to(device, memory_format=torch.channels_last), time.to(device)).cpu()
        return functional.pixel_shuffle(v, _PATCH)[:, :, :rows, :columns]
