"""A generator of shapes for one model's template, and its file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hndf_med.errors import InputError
from hndf_med.generation.diffusion import Diffusion, unet_options
from hndf_med.generation.gaussian import Gaussian, White
from hndf_med.generation.inferer import SeededDiffusionInferer, default_inferer, noise_of
from hndf_med.generation.latent import Latent
from hndf_med.generation.texture import Surfacing
from hndf_med.geometry.spaces import Array
from hndf_med.io.files import decoding
from hndf_med.model.organ import OrganModel
from hndf_med.model.packing import HEADER, pack_header, unpack_header
from hndf_med.model.weights import FORMAT, format_entry, read_versioned_state, write_state
from hndf_med.settings import DiffusionSettings

GENERATOR_FORMAT = 2

_HEADER_BYTES = 2048
_SCALE_LIMIT = 2  # the scores' shared factor is drawn within this many of its standard deviations


class Generator(nn.Module):
    """The cohort's Gaussian, and the UNet that denoises what it leaves. Its `state_dict` is the diffusion bundle's.

    Only the UNet runs on the model's device, so a seed draws alike on all devices.

    Args:
        model: The organ whose triplanes are generated.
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
        inferer: SeededDiffusionInferer | None = None,
    ) -> None:
        super().__init__()
        unet = dict(unet or unet_options(settings.channels))
        inferer = inferer or default_inferer(settings.timesteps)

        self.gaussian = Gaussian(model.on(torch.device("cpu")), modes)
        self.diffusion = Diffusion(self.gaussian.textures[-1], self.gaussian.surfacing.reprojected, unet, inferer)
        self.diffusion.unet.to(model.flow.device)

        self.format = nn.Buffer(format_entry("generator", GENERATOR_FORMAT))
        self.header: Tensor = nn.Buffer(_header(model.hash, unet, noise_of(inferer.scheduler)))

    @property
    def unet(self) -> nn.Module:
        return self.diffusion.unet

    @property
    def unet_options(self) -> dict[str, Any]:
        return dict(unpack_header(self.header)["unet"])

    @property
    def noise(self) -> dict[str, Any]:
        """The `timesteps` and the `schedule` that the UNet was trained with."""
        return dict(unpack_header(self.header)["noise"])

    def forward(self, pixels: Tensor, timesteps: Tensor | None = None) -> Tensor:
        """The UNet's prediction for a batch of its own inputs, by default at the chain's last and cleanest step."""
        return self.unet(pixels, pixels.new_zeros(len(pixels)) if timesteps is None else timesteps)

    def bind(self, model: OrganModel) -> None:
        """Work over `model` from now on, which must be the one that the loaded weights were trained for."""
        if unpack_header(self.header)["model_hash"] != model.hash:
            raise InputError("the generator was trained for another template. Train one for this model with `from_=`.")
        self.gaussian.cpu()
        self.gaussian.surfacing = Surfacing(model.on(torch.device("cpu")))
        self.diffusion.reprojection = self.gaussian.surfacing.reprojected
        self.unet.to(model.flow.device)

    def move_to(self, model: OrganModel) -> None:
        """Belong to `model` from now on: the one that it was trained for, put in its place among other organs."""
        self.header = _header(model.hash, self.unet_options, self.noise)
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
        """A new shape, or `like` with the share `strength` of its spread drawn afresh.

        `shared_noise` is standard normal noise for the size and then the scores, which other organs' goes with.
        """
        gaussian = self.gaussian
        noise = torch.Generator().manual_seed(int(rng.integers(2**63)))

        size_noise, score_noise = (None, None) if shared_noise is None else (shared_noise[0], shared_noise[1:])

        def noised(value: Any, signal: float, spread: float = 1.0, given: Any = None) -> Any:
            """sqrt(signal) x + sqrt(1 - signal) n, which leaves white noise white."""
            fresh = torch.randn(np.shape(value), generator=noise) if given is None else torch.tensor(given).float()
            return signal**0.5 * value + spread * (1 - signal) ** 0.5 * fresh

        if like is None:
            start = White(0.0, torch.zeros(len(gaussian.modes)), [0 * texture.spread for texture in gaussian.textures])
            signal = 0.0
        else:
            start = gaussian.whiten(like)
            signal = 1 - strength**2

        if volume_ml is None:
            size = float(noised(start.size, signal, given=size_noise))
        else:
            size = gaussian.size_of(np.log(volume_ml))

        log_spread = float(gaussian.oddness)
        shared_factor = np.exp(log_spread * np.clip(rng.normal(), -_SCALE_LIMIT, _SCALE_LIMIT) - log_spread**2)
        scores = noised(start.scores, signal, shared_factor, score_noise)
        coarse = [noised(image, signal) for image in start.textures[:-1]]

        shares = self.diffusion.signal_shares
        steps = int(np.abs(np.array(shares) - signal).argmin())
        finest = self.diffusion.denoise(noised(start.textures[-1], shares[steps]), steps, noise)
        return gaussian.colour(White(size, scores, [*coarse, finest]))


def save_generator(generator: nn.Module, file: Path) -> None:
    """Half precision changes no sample noticeably, and halves the file."""
    state = {key: value.cpu() for key, value in generator.state_dict().items()}
    halved = {key: value.half() if value.is_floating_point() else value for key, value in state.items()}
    write_state(file, "generator", GENERATOR_FORMAT, halved)


def read_generator_state(file: Path) -> dict[str, Tensor]:
    """A generator's `state_dict`, from a file of any version."""
    if not file.is_file():
        raise InputError(f"{file}: is missing, so the model has no generator. Train one with `from_=` this model.")
    state, version = read_versioned_state(file, "generator", GENERATOR_FORMAT)
    if version == 1:  # its UNet and its noise were always the default ones
        with decoding(file, "an hndf-med generator file"):
            settings = state["settings"]
            noise = {"timesteps": settings["timesteps"], "schedule": "cosine"}
            state = state["weights"] | {HEADER: _header(state["model_hash"], unet_options(settings["channels"]), noise)}
    return state | {FORMAT: format_entry("generator", GENERATOR_FORMAT)}


def load_generator(file: Path, model: OrganModel) -> Generator:
    """The generator in `file`, built as its header says."""
    return generator_from_state(read_generator_state(file), model, file)


def generator_from_state(state: Mapping[str, Tensor] | None, model: OrganModel, file: Path) -> Generator:
    """The same, from what `file` holds for this model, if anything."""
    with decoding(file, "an hndf-med generator file"), torch.random.fork_rng(devices=[]):
        if state is None or (header := unpack_header(state[HEADER]))["model_hash"] != model.hash:
            raise InputError(f"{file}: was trained for another template. Train one for this model with `from_=`.")
        inferer = default_inferer(**header["noise"])
        generator = Generator(model, len(state["gaussian.modes"]), unet=header["unet"], inferer=inferer)
        generator.load_state_dict(state)
    return generator.requires_grad_(False)


def _header(model_hash: str, unet: Mapping[str, Any], noise: Mapping[str, Any]) -> Tensor:
    return pack_header({"model_hash": model_hash, "unet": unet, "noise": noise}, _HEADER_BYTES)
