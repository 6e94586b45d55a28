"""A generator of shapes for one model's template."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hndf_med.generation.base import OrganGenerator, header_of
from hndf_med.generation.denoiser import Denoiser, unet_options
from hndf_med.generation.diffusion import OUTPUTS, Diffusion
from hndf_med.generation.gaussian import CONDITIONS, Gaussian, White
from hndf_med.generation.inferer import ArcInferer, ArcScheduler, default_inferer, noise_of
from hndf_med.generation.latent import Latent
from hndf_med.geometry.spaces import Array
from hndf_med.model.organ import OrganModel
from hndf_med.settings import DiffusionSettings


class Generator(OrganGenerator):
    """The cohort's Gaussian, and the denoiser that learns what it cannot. Its `state_dict` is the diffusion bundle's.

    Args:
        model: The organ whose shapes are generated.
        modes: How many modes the Gaussian has.
        settings: The widths of the default UNet, and the length of the default chain.
        unet: Arguments for MONAI's DiffusionModelUNet, in place of the default ones.
        inferer: An inferer with its scheduler, in place of the default one.
    """

    def __init__(
        self,
        model: OrganModel,
        modes: int,
        settings: DiffusionSettings = DiffusionSettings(),
        *,
        unet: Mapping[str, Any] | None = None,
        inferer: ArcInferer | None = None,
    ) -> None:
        unet = dict(unet or unet_options(settings.channels))
        inferer = inferer or default_inferer(settings.timesteps)
        super().__init__(model, unet, noise_of(inferer.scheduler))

        self.gaussian = Gaussian(model.template, modes)
        self.denoiser = Denoiser(unet, CONDITIONS, OUTPUTS).to(model.flow.device)
        self._model = model
        self._inferer = inferer
        self._diffusion: Diffusion | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_diffusion": None}

    @property
    def unet(self) -> nn.Module:
        return self.denoiser.unet

    @property
    def scheduler(self) -> ArcScheduler:
        return self._inferer.scheduler

    @property
    def log_volume(self) -> Tensor:
        return self.gaussian.log_volume

    @property
    def diffusion(self) -> Diffusion:
        """Made when it is first needed, from the Gaussian as it then is."""
        self._diffusion = self._diffusion or Diffusion.of(self.gaussian, self.denoiser, self._inferer)
        return self._diffusion

    def bind(self, model: OrganModel, inferer: ArcInferer | None = None) -> None:
        """Work over `model` from now on, which must be the one that the loaded weights were trained for."""
        self.require_model(model)
        self.gaussian.cpu().template = model.template
        self.denoiser.to(model.flow.device)
        self._model = model
        self._inferer = inferer or default_inferer(**self.noise)
        self._diffusion = None

    def move_to(self, model: OrganModel) -> None:
        """Belong to `model` from now on: the one that it was trained for, put in its place among other organs."""
        self.header = header_of(model.hash, self.unet_options, self.noise)
        self.bind(model)

    def draw(
        self,
        rng: np.random.Generator,
        *,
        like: Latent | None = None,
        strength: float = 1.0,
        volume_ml: float | None = None,
        shared_noise: Array | None = None,
    ) -> Latent:
        noisy = self._noise(rng, shared_noise)
        angle = np.pi / 2 if like is None else float(np.arcsin(strength))
        if like is not None:
            noisy = self.gaussian.whiten([like.surface(self._model)]).noised(noisy, angle)
        if volume_ml is not None:
            noisy.conditions[0, 0] = self.size_of(volume_ml)

        [surface] = self.gaussian.colour(self.diffusion.denoise(noisy, angle))
        return Latent.fitted(self._model, surface)

    def _noise(self, rng: np.random.Generator, shared: Array | None) -> White:
        """One shape's, with the `shared` noise in place of its size and its scores."""
        conditions = torch.from_numpy(rng.standard_normal((1, CONDITIONS), np.float32))
        fields = torch.from_numpy(rng.standard_normal((1, *self.gaussian.mean.shape), np.float32))
        if shared is not None:
            change = torch.tensor(shared[1:]).float() - self.gaussian.scores(fields)
            conditions[0, 0] = shared[0]
            fields += self.gaussian.with_scores(change)
        return White(conditions, fields)
