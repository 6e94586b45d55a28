"""Train a generator on a registered cohort (section 4.3.1)."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from hndf_med.generation.generator import Generator
from hndf_med.generation.latent import Latent
from hndf_med.model.organ import OrganModel
from hndf_med.settings import DiffusionSettings
from hndf_med.threads import parallel_map
from hndf_med.training.run import Run, State

_BATCH = 4
_WEIGHT_DECAY = 0.05


def train_generator(model: OrganModel, latents: Sequence[Latent], settings: DiffusionSettings, run: Run) -> Generator:
    def work() -> State:
        generator = Generator(model, min(settings.most_modes, len(latents) // 2 - 1), settings)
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
        return generator.state()

    return Generator.from_state(model, run.once("generator", work))
