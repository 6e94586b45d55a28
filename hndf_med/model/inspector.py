"""The inspector as a model keeps it: the network's weights in eight bits, and how sound organs score."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.special import expit, logit
from torch import Tensor

from hndf_med.model.inspector_network import InspectorNetwork

SHARES = (0.99, 0.9, 0.75, 0.5, 0.25, 0.1, 0.05, 0.02)  # of the sound organs, that lie above each of the `quantiles`

_LEVELS = 127  # on each side of zero


@dataclass(frozen=True, eq=False)
class Inspector:
    """A network that finds missing parts and leaks.

    Attributes:
        weights: The network's parameters, one after another, as whole multiples of their steps.
        steps: One for each parameter.
        quantiles: Of the scores of sound organs, rising.
    """

    weights: Tensor
    steps: Tensor
    quantiles: Tensor

    @staticmethod
    def of(network: InspectorNetwork) -> "Inspector":
        """Uncalibrated: a score is taken for the logit that the network means it to be."""
        parameters = [each.detach().cpu().flatten() for each in network.parameters()]
        steps = torch.stack([each.abs().max() for each in parameters]).clamp(min=1e-12) / _LEVELS
        weights = torch.cat([(each / step).round() for each, step in zip(parameters, steps, strict=True)])
        return Inspector(weights.to(torch.int8), steps, -torch.tensor(SHARES).logit())

    @staticmethod
    def blank() -> "Inspector":
        """Of the right sizes, for weights to be loaded into."""
        sizes = [each.numel() for each in _empty_network().parameters()]
        return Inspector(torch.zeros(sum(sizes), dtype=torch.int8), torch.zeros(len(sizes)), torch.zeros(len(SHARES)))

    @cached_property
    def network(self) -> InspectorNetwork:
        network = _empty_network()
        shapes = {name: each.shape for name, each in network.named_parameters()}
        parts = self.weights.split([shape.numel() for shape in shapes.values()])
        values = [step * part.view(shape) for step, part, shape in zip(self.steps, parts, shapes.values(), strict=True)]
        network.load_state_dict(dict(zip(shapes, values, strict=True)), assign=True)
        return network.requires_grad_(False)

    def plausibility(self, score: float) -> float:
        """The share of sound organs that score higher. Beyond the quantiles, its logit falls as the score rises."""
        quantiles = self.quantiles.cpu().numpy()
        beyond = score - np.clip(score, quantiles[0], quantiles[-1])
        return float(expit(np.interp(score, quantiles, logit(SHARES)) - beyond))

    def state(self) -> dict[str, Tensor]:
        return {"weights": self.weights, "steps": self.steps, "quantiles": self.quantiles}

    def on(self, device: torch.device) -> "Inspector":
        return Inspector(**{name: value.to(device) for name, value in self.state().items()})


def _empty_network() -> InspectorNetwork:
    with torch.random.fork_rng(devices=[]):  # loading a model should not move the caller's random numbers
        return InspectorNetwork()
