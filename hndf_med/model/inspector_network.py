"""A transformer over the described points of a surface, which says what is missing from it and what does not belong."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from hndf_med.model.descriptors import DESCRIPTORS

_WIDTH = 64
_LAYERS = 5
_HEADS = 2
_SHIFT_UNIT = 0.15  # in model space


class Reading(NamedTuple):
    """What the network makes of a batch.

    Attributes:
        faults: (batch, 3) logits that a part is missing, that there is a leak, and that the orientation is wrong.
        kinds: (batch, probes, 3) logits that the surface here is the organ's own, the face of a cut, or a leak's.
        places: (batch, probes, 3) places on the template, for the organ's own surface.
    """

    faults: Tensor
    kinds: Tensor
    places: Tensor

    @property
    def scores(self) -> Tensor:
        """(batch,) logits that the shape is damaged."""
        return self.faults[:, :2].logsumexp(1)


class InspectorNetwork(nn.Module):
    """Its parameters are all matrices, which is what Muon optimises."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = _perceptron(DESCRIPTORS, _WIDTH)
        self.blocks = nn.Sequential(*(_Block() for _ in range(_LAYERS)))
        self.local_head = _perceptron(_WIDTH, 6)
        self.global_head = _perceptron(2 * _WIDTH, 3)

    def forward(self, descriptors: Tensor) -> Reading:
        features = _normed(self.blocks(self.embed(descriptors)))
        local = self.local_head(features).float()
        faults = self.global_head(torch.cat([features.mean(1), features.amax(1) - 1], dim=1)).float()
        return Reading(2 * faults, 2 * local[..., :3], descriptors[..., :3] + _SHIFT_UNIT * local[..., 3:])


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.into = nn.Linear(_WIDTH, 3 * _WIDTH, bias=False)
        self.out = nn.Linear(_WIDTH, _WIDTH, bias=False)
        self.perceptron = _perceptron(_WIDTH, _WIDTH)

    def forward(self, features: Tensor) -> Tensor:
        queries, keys, values = self.into(_normed(features)).unflatten(2, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(queries, keys, values)
        features = features + self.out(attended.transpose(1, 2).flatten(2))

        change: Tensor = self.perceptron(_normed(features))
        return features + change


def _perceptron(inputs: int, outputs: int) -> nn.Module:
    hidden = 2 * _WIDTH
    return nn.Sequential(nn.Linear(inputs, hidden, bias=False), nn.SiLU(), nn.Linear(hidden, outputs, bias=False))


def _normed(features: Tensor) -> Tensor:
    return functional.layer_norm(features, (_WIDTH,))
