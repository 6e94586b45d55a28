"""Train a generator on a registered cohort (section 4.3.1)."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from hndf_med.generation.generator import Generator
from hndf_med.generation.latent import Latent
from hndf_med.model.organ import OrganModel
from hndf_med.settings import DiffusionSettings
from hndf_med.threads import parallel_map
from hndf_med.training.run import Run, State

GeneratorFactory: TypeAlias = Callable[[OrganModel, int], Generator]  # from a model and a number of modes

_BATCH = 4
_WEIGHT_DECAY = 0.05


def train_generator(
    model: OrganModel,
    latents: Sequence[Latent],
    settings: DiffusionSettings,
    run: Run,
    make_generator: GeneratorFactory | None = None,
) -> Generator:
    make_generator = make_generator or partial(Generator, settings=settings)
    modes = min(settings.most_modes, len(latents) // 2 - 1)

    def work() -> State:
        generator = make_generator(model, modes)
        gaussian, diffusion = generator.gaussian, generator.diffusion
        gaussian.fit(latents)
        cohort = list(parallel_map(lambda latent: gaussian.whiten(latent).textures[-1].half(), latents))

        def loss_of(_: int, rng: np.random.Generator) -> Tensor:
            noise = torch.Generator().manual_seed(int(rng.integers(2**63)))
            return diffusion.loss(cohort[rng.integers(len(cohort))].float(), noise)

        optimiser = torch.optim.AdamW(
            diffusion.parameters(), settings.learning_rate, weight_decay=_WEIGHT_DECAY, fused=True
        )
        steps = min(settings.most_steps, settings.epochs * len(latents) // _BATCH)
        run.minimise("diffusion", optimiser, loss_of, steps=steps, slots=_BATCH)
        return generator.state_dict()

    weights = run.once("generator", work)
    with torch.random.fork_rng(devices=[]):
        generator = make_generator(model, modes)
    generator.load_state_dict(weights)
    return generator.requires_grad_(False)
