"""A trained generator, and its file."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from hndf_med.errors import InputError
from hndf_med.generation.diffusion import Diffusion
from hndf_med.generation.gaussian import Gaussian, White
from hndf_med.generation.latent import Latent
from hndf_med.io.files import decoding
from hndf_med.model.organ import OrganModel
from hndf_med.model.weights import read_state, weight_files, write_state
from hndf_med.settings import DiffusionSettings

GENERATOR_FORMAT = 1


class Generator(nn.Module):
    """Draws shapes for one model's template. Only the UNet runs on the model's device, so a seed draws alike on all."""

    def __init__(self, model: OrganModel, modes: int, settings: DiffusionSettings) -> None:
        super().__init__()
        self.model_hash, self.settings = model.hash, settings
        self.gaussian = Gaussian(model.on(torch.device("cpu")), modes)
        self.diffusion = Diffusion(self.gaussian.textures[-1], self.gaussian.surfacing.echo, settings)
        self.diffusion.unet.to(model.flow.device)

    def draw(
        self,
        rng: np.random.Generator,
        *,
        like: Latent | None = None,
        strength: float = 1.0,
        volume_ml: float | None = None,
    ) -> Latent:
        """A new shape, or `like` with the share `strength` of its spread drawn afresh."""
        gaussian, generator = self.gaussian, torch.Generator().manual_seed(int(rng.integers(2**63)))
        blank = White(0.0, torch.zeros(len(gaussian.modes)), [0 * texture.spread for texture in gaussian.textures])
        old, kept = (blank, 0.0) if like is None else (gaussian.whiten(like), 1 - strength**2)

        def noised(value: Any, kept: float, spread: float = 1.0) -> Any:
            return kept**0.5 * value + spread * (1 - kept) ** 0.5 * torch.randn(np.shape(value), generator=generator)

        size = float(noised(old.size, kept)) if volume_ml is None else gaussian.size_of(np.log(volume_ml))
        steps = int(np.abs(np.array(self.diffusion.kept) - kept).argmin())
        oddness = float(gaussian.oddness)
        scores = noised(old.scores, kept, np.exp(oddness * np.clip(rng.normal(), -2, 2) - oddness**2))
        coarse = [noised(image, kept) for image in old.textures[:-1]]
        finest = self.diffusion.denoise(noised(old.textures[-1], self.diffusion.kept[steps]), steps, generator)
        return gaussian.colour(White(size, scores, [*coarse, finest]))

    def state(self) -> dict[str, Any]:
        weights = {key: value.cpu().half() for key, value in self.state_dict().items()}
        return {"model_hash": self.model_hash, "settings": asdict(self.settings), "weights": weights}

    @staticmethod
    def from_state(model: OrganModel, state: dict[str, Any]) -> "Generator":
        with torch.random.fork_rng(devices=[]):
            generator = Generator(
                model, len(state["weights"]["gaussian.modes"]), DiffusionSettings(**state["settings"])
            )
        generator.load_state_dict(state["weights"])
        return generator.requires_grad_(False)


def save_generator(generator: Generator, file: Path) -> None:
    write_state(file, "generator", GENERATOR_FORMAT, generator.state())


def load_generator(name: str | Path, model: OrganModel) -> Generator:
    """The generator that goes with the `model` that was loaded from `name`."""
    file = weight_files(name)[1]
    if not file.is_file():
        raise InputError(f"{name}: has no generator. Make one with: hndf-med train INPUT --from {name} --out FOLDER")
    state = read_state(file, "generator", GENERATOR_FORMAT)
    if state["model_hash"] != model.hash:
        raise InputError(f"{file}: was trained for another template. Train one for this with train --from.")
    with decoding(file, "an hndf-med generator file"):
        return Generator.from_state(model, state)
