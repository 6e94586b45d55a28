"""The inspector's loss, and its descent."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hndf_med.model.inspector_network import InspectorNetwork, Reading
from hndf_med.training.damage.examples import Examples, draw_examples
from hndf_med.training.damage.variation import Population
from hndf_med.training.run import Run

_WEIGHT_DECAY = 0.08
_KIND_WEIGHT = 4.0
_PLACE_WEIGHT = 12.0


def losses(reading: Reading, examples: Examples) -> Tensor:
    """Two cross-entropies, and the mean distance to the right places. Of a misoriented shape, only that is asked."""
    is_upright = 1 - examples.faults[:, 2]
    faults = functional.binary_cross_entropy_with_logits(reading.faults, examples.faults, reduction="none")
    kinds = functional.cross_entropy(reading.kinds.mT, examples.kinds, reduction="none")

    is_own = examples.kinds == 0
    gaps = ((reading.places - examples.places).square().sum(2) + 1e-5).sqrt()
    parts = [
        is_upright * faults[:, :2].sum(1) + faults[:, 2],
        _KIND_WEIGHT * is_upright * kinds.mean(1),
        _PLACE_WEIGHT * is_upright * (is_own * gaps).sum(1) / (is_own.sum(1) + 1),
    ]
    return torch.stack(parts).mean(1)


def teach(
    network: InspectorNetwork,
    populations: Sequence[Population],
    run: Run,
    *,
    steps: int,
    learning_rate: float,
    batch: int = 16,
    slots: int = 1,
) -> None:
    """Each step sees `slots` batches of fresh examples, from one population after another."""

    def loss_of(number: int, rng: np.random.Generator) -> Tensor:
        examples = draw_examples(populations[number % len(populations)], batch, rng)
        with torch.autocast("cuda", torch.bfloat16, enabled=examples.descriptors.is_cuda):
            reading = network(examples.descriptors)
        return losses(reading, examples).sum()

    parameters = network.parameters()
    optimiser = torch.optim.Muon(parameters, learning_rate, _WEIGHT_DECAY, 0.9, adjust_lr_fn="match_rms_adamw")
    run.minimise("inspector", optimiser, loss_of, steps=steps, slots=slots)
