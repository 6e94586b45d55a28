"""Train a generator on a registered cohort (section 4.3.1)."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from hndf_med.generation.anatomy_generator import AnatomyGenerator
from hndf_med.generation.arrangement import Arrangement, Places
from hndf_med.generation.exposure import Exposure
from hndf_med.generation.generator import Generator
from hndf_med.generation.latent import Latent
from hndf_med.geometry.surface import Surface
from hndf_med.model.anatomy import Anatomy
from hndf_med.model.organ import OrganModel
from hndf_med.settings import DiffusionSettings
from hndf_med.threads import parallel_map
from hndf_med.training.run import Run, State

GeneratorFactory: TypeAlias = Callable[[OrganModel, int], Generator]  # from a model and a number of modes

_BATCH = 4
_WEIGHT_DECAY = 0.05

_logger = logging.getLogger(__name__)


def train_generator(
    model: OrganModel,
    latents: Sequence[Latent],
    settings: DiffusionSettings,
    run: Run,
    make_generator: GeneratorFactory | None = None,
) -> Generator | None:
    """None if even a generator with no modes would give one of the cohort's patients away."""
    make_generator = make_generator or partial(Generator, settings=settings)
    most_modes = min(settings.most_modes, len(latents) // 2 - 1)

    def work() -> State:
        if (allowed := Exposure(model, latents).allowance(most_modes)) is None:
            return {}

        generator = make_generator(model, allowed.modes)
        generator.gaussian.fit(latents, allowed.weights)
        _train_diffusion(generator, latents, settings, run)
        return {"modes": allowed.modes, "weights": generator.state_dict()}

    if not (saved := run.once("generator", work)):
        return None
    if (modes := saved["modes"]) < most_modes:
        _logger.info("The generator keeps %d modes of %d. More would give patients' shapes away.", modes, most_modes)

    with torch.random.fork_rng(devices=[]):
        generator = make_generator(model, modes)
    generator.load_state_dict(saved["weights"])
    return generator.requires_grad_(False)


def joined_generator(
    anatomy: Anatomy,
    generators: Sequence[Generator],
    latents: Sequence[Sequence[Latent | None]],
    patients: Iterable[Mapping[str, Surface]],
) -> Generator | AnatomyGenerator:
    """One generator from those of the anatomy's organs, with each organ's latent in each patient, and their meshes."""
    if len(generators) == 1:
        return generators[0]

    for generator, organ in zip(generators, anatomy.parts, strict=True):
        generator.move_to(organ)
    places = list(parallel_map(partial(Places.of, anatomy), patients))
    return AnatomyGenerator(generators, Arrangement.of(places, latents, [each.gaussian for each in generators]))


def _train_diffusion(generator: Generator, latents: Sequence[Latent], settings: DiffusionSettings, run: Run) -> None:
    """Teach the UNet the finest planes that the Gaussian leaves."""
    diffusion = generator.diffusion
    images = list(parallel_map(lambda latent: generator.gaussian.whiten(latent).textures[-1].half(), latents))

    def loss_of(_: int, rng: np.random.Generator) -> Tensor:
        noise = torch.Generator().manual_seed(int(rng.integers(2**63)))
        return diffusion.loss(images[rng.integers(len(images))].float(), noise)

    optimiser = torch.optim.AdamW(
        diffusion.parameters(), settings.learning_rate, weight_decay=_WEIGHT_DECAY, fused=True
    )
    steps = min(settings.most_steps, settings.epochs * len(latents) // _BATCH)
    run.minimise("diffusion", optimiser, loss_of, steps=steps, slots=_BATCH)
