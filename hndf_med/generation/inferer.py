"""The scheduler and the inferer, as MONAI has them, for data that is nearly white noise already."""

from collections.abc import Callable
from typing import Any

import torch
from monai.inferers import DiffusionInferer
from monai.networks.schedulers import NoiseSchedules, Scheduler
from torch import Tensor

from hndf_med.errors import UsageError


@NoiseSchedules.add_def("even_angles", "Even steps from the sample toward the noise")  # type: ignore[untyped-decorator]
def _even_angles(num_train_timesteps: int) -> Tensor:
    """The betas. Pure noise, of which a network can say nothing, is one step beyond the last."""
    signals = torch.linspace(0, torch.pi / 2, num_train_timesteps + 2)[:-1].cos().square()
    return 1 - signals[1:] / signals[:-1]


class ArcScheduler(Scheduler):
    """A noisy sample is x = cos(a) clean + sin(a) noise, and the network predicts v = dx/da.

    Following v from the noise to a = 0 is the probability-flow form of eq. 14. Unlike DDIM's steps, these leave white
    noise as it is where v is zero, however few they are.
    """

    def __init__(self, num_train_timesteps: int, schedule: str = "even_angles") -> None:
        super().__init__(num_train_timesteps, schedule)
        self.schedule = schedule
        self.angles = torch.cat([torch.zeros(1), self.alphas_cumprod.sqrt().acos()])  # with 0, 1, ... steps of noise

    def step(
        self, model_output: Tensor, timestep: int, sample: Tensor, last_output: Tensor | None = None
    ) -> tuple[Tensor, None]:
        """One step toward the clean sample. With the last step's output it is of second order (Adams-Bashforth)."""
        lengths = self.angles.diff().tolist()
        if last_output is not None:
            model_output = model_output + (model_output - last_output) * lengths[timestep] / lengths[timestep + 1] / 2
        return sample - lengths[timestep] * model_output, None


class ArcInferer(DiffusionInferer):
    """Denoises with an `ArcScheduler`, from any of its timesteps."""

    scheduler: ArcScheduler

    @torch.no_grad()
    def denoise(
        self,
        noisy: Tensor,
        network: Callable[..., Tensor],
        angle: float,
        conditions: Tensor,
        correction: Callable[[Tensor], Tensor] = torch.clone,
    ) -> Tensor:
        """For a batch that is noised to this angle. The `correction` follows each step."""
        output = None
        for timestep in reversed(range(int((self.scheduler.angles - angle).abs().argmin()))):
            last_output = output
            output = network(noisy, torch.full((len(noisy),), timestep), conditions)
            noisy = correction(self.scheduler.step(output, timestep, noisy, last_output)[0])
        return noisy


def default_inferer(timesteps: int, schedule: str = "even_angles") -> ArcInferer:
    return ArcInferer(ArcScheduler(timesteps, schedule))


def noise_of(scheduler: Scheduler) -> dict[str, Any]:
    """The arguments of `default_inferer` that add noise as this scheduler does. A generator's file keeps them."""
    if not isinstance(scheduler, ArcScheduler):
        raise UsageError("the generator needs a scheduler of the class hndf_med.generation.inferer.ArcScheduler.")
    return {"timesteps": scheduler.num_train_timesteps, "schedule": scheduler.schedule}
