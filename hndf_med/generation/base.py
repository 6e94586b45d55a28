"""What every version of one organ's generator offers, and its file's header."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from monai.networks.schedulers import Scheduler
from torch import Tensor, nn

from hndf_med.errors import InputError
from hndf_med.generation.latent import Latent
from hndf_med.geometry.spaces import Array
from hndf_med.model.organ import OrganModel
from hndf_med.model.packing import pack_header, unpack_header
from hndf_med.model.weights import format_entry

GENERATOR_FORMAT = 2

_HEADER_BYTES = 2048


class OrganGenerator(nn.Module, ABC):
    """A Gaussian and a UNet for one model. Only the UNet's part runs on the model's device."""

    def __init__(self, model: OrganModel, unet: Mapping[str, Any], noise: Mapping[str, Any]) -> None:
        super().__init__()
        self.format = nn.Buffer(format_entry("generator", GENERATOR_FORMAT))
        self.header: Tensor = nn.Buffer(header_of(model.hash, unet, noise))

    @property
    @abstractmethod
    def unet(self) -> nn.Module: ...

    @property
    @abstractmethod
    def scheduler(self) -> Scheduler: ...

    @property
    @abstractmethod
    def log_volume(self) -> Tensor:
        """The cohort's median and standard deviation, of millilitres."""

    @abstractmethod
    def draw(
        self,
        rng: np.random.Generator,
        *,
        like: Latent | None = None,
        strength: float = 1.0,
        volume_ml: float | None = None,
        shared_noise: Array | None = None,
    ) -> Latent:
        """A new shape, or `like` with the share `strength` of its spread drawn afresh.

        `shared_noise` is standard normal noise for the size and then the scores, which other organs' goes with.
        """

    @property
    def unet_options(self) -> dict[str, Any]:
        return dict(unpack_header(self.header)["unet"])

    @property
    def noise(self) -> dict[str, Any]:
        """The `timesteps` and the `schedule` that the UNet was trained with."""
        return dict(unpack_header(self.header)["noise"])

    def size_of(self, volume_ml: float) -> float:
        """In the cohort's standard deviations, on a log scale."""
        median, spread = self.log_volume.tolist()
        return float((np.log(volume_ml) - median) / spread)

    def forward(self, pixels: Tensor, timesteps: Tensor | None = None) -> Tensor:
        """The UNet's prediction for a batch of its own inputs, by default at the chain's clean end."""
        return torch.as_tensor(self.unet(pixels, pixels.new_zeros(len(pixels)) if timesteps is None else timesteps))

    def require_model(self, model: OrganModel) -> None:
        if unpack_header(self.header)["model_hash"] != model.hash:
            raise InputError("the generator was trained for another template. Train one for this model with `from_=`.")


def header_of(model_hash: str, unet: Mapping[str, Any], noise: Mapping[str, Any]) -> Tensor:
    return pack_header({"model_hash": model_hash, "unet": unet, "noise": noise}, _HEADER_BYTES)
