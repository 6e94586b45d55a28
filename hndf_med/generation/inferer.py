"""MONAI's scheduler and inferer, as the generator uses them."""

from collections.abc import Callable
from typing import Any

import torch
from monai.inferers import DiffusionInferer
from monai.networks.schedulers import DDPMScheduler, NoiseSchedules, Scheduler
from torch import Tensor

from hndf_med.errors import UsageError


class SeededDiffusionInferer(DiffusionInferer):
    """Denoises with the caller's own random numbers, so that a seed gives one organ in any thread or process."""

    @torch.no_grad()
    def denoise(self, noisy: Tensor, network: Callable[..., Tensor], steps: int, generator: torch.Generator) -> Tensor:
        """Eq. 14, for a batch that holds `steps` timesteps of noise."""
        scheduler: Any = self.scheduler
        for timestep in scheduler.timesteps[scheduler.timesteps < steps].tolist():
            prediction = network(noisy, torch.tensor([timestep]))
            noisy = scheduler.step(prediction, timestep, noisy, generator=generator)[0]
        return noisy


def default_inferer(timesteps: int, schedule: str = "cosine") -> SeededDiffusionInferer:
    """A UNet that predicts v and starts at zero is the exact denoiser of white noise, under the large variance.

    MONAI's schedulers clip samples to [-1, 1] unless told not to, which would halve the cohort's spread.
    """
    scheduler = DDPMScheduler(
        timesteps, schedule, variance_type="fixed_large", clip_sample=False, prediction_type="v_prediction"
    )
    return SeededDiffusionInferer(scheduler)


def noise_of(scheduler: Scheduler) -> dict[str, Any]:
    """The arguments of `default_inferer` that add noise as this scheduler does. A generator's file keeps them."""
    if getattr(scheduler, "prediction_type", None) != "v_prediction":
        raise UsageError("the generator's UNet predicts v. Give the scheduler prediction_type: v_prediction.")
    timesteps = scheduler.num_train_timesteps
    for schedule in NoiseSchedules.names:
        if torch.equal(Scheduler(timesteps, schedule).alphas_cumprod, scheduler.alphas_cumprod):
            return {"timesteps": timesteps, "schedule": schedule}
    raise UsageError(f"the scheduler needs one of {', '.join(NoiseSchedules.names)}, with its default arguments.")
