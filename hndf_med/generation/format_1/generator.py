"""The generator as a whole."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from monai.networks.schedulers import Scheduler
from torch import Tensor, nn

from hndf_med.generation.base import OrganGenerator
from hndf_med.generation.denoiser import unet_options
from hndf_med.generation.format_1.diffusion import TextureDiffusion
from hndf_med.generation.format_1.gaussian import LatentGaussian, WhiteLatent
from hndf_med.generation.latent import Latent
from hndf_med.geometry.spaces import Array
from hndf_med.model.organ import OrganModel

_SCALE_LIMIT = 2  # the scores' shared factor is drawn within this many of its standard deviations


class TextureGenerator(OrganGenerator):
    def __init__(self, model: OrganModel, modes: int, unet: Mapping[str, Any], timesteps: int) -> None:
        super().__init__(model, unet, {"timesteps": timesteps, "schedule": "cosine"})
        self.gaussian = LatentGaussian(model.on(torch.device("cpu")), modes)
        self.diffusion = TextureDiffusion(self.gaussian, unet, timesteps)
        self.diffusion.unet.to(model.flow.device)

    @property
    def unet(self) -> nn.Module:
        return self.diffusion.unet

    @property
    def scheduler(self) -> Scheduler:
        return self.diffusion.scheduler

    @property
    def log_volume(self) -> Tensor:
        return self.gaussian.log_volume

    def draw(
        self,
        rng: np.random.Generator,
        *,
        like: Latent | None = None,
        strength: float = 1.0,
        volume_ml: float | None = None,
        shared_noise: Array | None = None,  # never given, as these generators are of one organ
    ) -> Latent:
        gaussian = self.gaussian
        noise = torch.Generator().manual_seed(int(rng.integers(2**63)))

        def noised(value: Any, signal: float, spread: float = 1.0) -> Any:
            return signal**0.5 * value + spread * (1 - signal) ** 0.5 * torch.randn(np.shape(value), generator=noise)

        start = gaussian.blank() if like is None else gaussian.whiten(like)
        signal = 0.0 if like is None else 1 - strength**2
        size = float(noised(start.size, signal)) if volume_ml is None else self.size_of(volume_ml)

        log_spread = float(gaussian.oddness)
        shared_factor = np.exp(log_spread * np.clip(rng.normal(), -_SCALE_LIMIT, _SCALE_LIMIT) - log_spread**2)
        scores = noised(start.scores, signal, shared_factor)
        coarse = [noised(image, signal) for image in start.textures[:-1]]

        shares = [1.0, *self.scheduler.alphas_cumprod.tolist()]
        steps = int(np.abs(np.array(shares) - signal).argmin())
        finest = self.diffusion.denoise(noised(start.textures[-1], shares[steps]), steps, noise)
        return gaussian.colour(WhiteLatent(size, scores, [*coarse, finest]))


def read_format_1(state: Mapping[str, Any], model: OrganModel) -> TextureGenerator:
    """From what its file holds."""
    settings = state["settings"]
    weights = state["weights"]
    modes = len(weights["gaussian.modes"])
    generator = TextureGenerator(model, modes, unet_options(settings["channels"]), settings["timesteps"])
    generator.load_state_dict({**weights, "format": generator.format, "header": generator.header})
    return generator
