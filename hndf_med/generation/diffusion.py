"""DDPM over whitened triplanes (eqs. 13 and 14), with MONAI's UNet and scheduler."""

from collections.abc import Callable, Sequence

import torch
from monai.networks.nets import DiffusionModelUNet
from monai.networks.schedulers import DDPMScheduler
from torch import Tensor, nn
from torch.nn import functional

from hndf_med.generation.texture import Texture
from hndf_med.settings import DiffusionSettings

_PATCH = 2  # the UNet sees this many texels across as one pixel


class Diffusion(nn.Module):
    """The UNet predicts v, a mix of the noise and the sample that is zero on average for white data.

    Its last layer starts at zero, so it starts as the Gaussian's exact denoiser, and the scheduler's large variance
    is then the exact one too. It is shown the noisy planes, their `echo`, and where in them the organ is.
    """

    def __init__(self, texture: Texture, echo: Callable[[Tensor], Tensor], settings: DiffusionSettings) -> None:
        super().__init__()
        channels, self.echo, self.presence = len(texture.spread), echo, lambda: texture.presence
        self.multiple = _PATCH * 2 ** (len(settings.channels) - 1)
        self.unet = DiffusionModelUNet(
            spatial_dims=2,
            in_channels=(2 * _PATCH**2 + 1) * channels,
            out_channels=_PATCH**2 * channels,
            channels=settings.channels,
            attention_levels=[False] * len(settings.channels),
            num_res_blocks=1,
            norm_num_groups=4,
            num_head_channels=settings.channels[-1],
        )
        self.scheduler = DDPMScheduler(
            settings.timesteps, "cosine", variance_type="fixed_large", clip_sample=False, prediction_type="v_prediction"
        )

    def forward(self, noisy: Tensor, timestep: int) -> Tensor:
        (_, rows, columns), presence = noisy.shape, self.presence()
        padding, seen = (0, -columns % self.multiple, 0, -rows % self.multiple), noisy * presence
        sharp = functional.pixel_unshuffle(functional.pad(torch.cat([seen, self.echo(seen)]), padding), _PATCH)
        pixels = torch.cat([sharp, functional.avg_pool2d(functional.pad(presence, padding), _PATCH)])
        time = torch.tensor([1000 * timestep / self.scheduler.num_train_timesteps])
        device = next(self.unet.parameters()).device
        v = self.unet(pixels[None].to(device, memory_format=torch.channels_last), time.to(device))[0].cpu()
        return functional.pixel_shuffle(v, _PATCH)[:, :rows, :columns]

    def loss(self, clean: Tensor, generator: torch.Generator) -> Tensor:
        """Eq. 13, weighted over time as predicting v weighs it. Idle texels get fresh noise and no weight."""
        weights, (noise, filling) = self.presence() ** 2, torch.randn(2, *clean.shape, generator=generator)
        clean = clean + (1 - weights).sqrt() * filling
        timestep = torch.randint(self.scheduler.num_train_timesteps, (1,), generator=generator)
        predicted = self(self.scheduler.add_noise(clean, noise, timestep), int(timestep))
        errors = (predicted - self.scheduler.get_velocity(clean, noise, timestep)).square()
        return (weights * errors).sum() / weights.sum()

    @torch.no_grad()
    def denoise(self, noisy: Tensor, steps: int, generator: torch.Generator) -> Tensor:
        """Eq. 14, for planes that hold `steps` timesteps of noise."""
        for timestep in reversed(range(steps)):
            noisy = self.scheduler.step(self(noisy, timestep)[None], timestep, noisy[None], generator)[0][0]
        return noisy

    @property
    def kept(self) -> Sequence[float]:
        """For 0, 1, ... timesteps of noise, the share of the sample's variance that is left."""
        return [1.0, *self.scheduler.alphas_cumprod.tolist()]
