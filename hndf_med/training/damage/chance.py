"""Random numbers and random fields, one for each example of a batch."""

from collections.abc import Callable
from typing import TypeAlias

import torch
from torch import Tensor
from torch.nn import functional

Field: TypeAlias = Callable[[Tensor], Tensor]  # from (batch, points, 3) to (batch, points, channels)

_WAVES = 8


class Chance:
    """Draws have the shape (batch, rows, columns), and so broadcast over a field's values."""

    def __init__(self, batch: int, seed: int, device: torch.device) -> None:
        self.batch = batch
        self.device = device
        self._generator = torch.Generator(device).manual_seed(seed)

    def normal(self, rows: int = 1, columns: int = 1) -> Tensor:
        return torch.randn(self.batch, rows, columns, generator=self._generator, device=self.device)

    def uniform(self, low: float = 0, high: float = 1, columns: int = 1) -> Tensor:
        return low + (high - low) * torch.rand(self.batch, 1, columns, generator=self._generator, device=self.device)

    def log_uniform(self, low: float, high: float) -> Tensor:
        return low * (high / low) ** self.uniform()

    def happens(self, probability: float, columns: int = 1) -> Tensor:
        return self.uniform(columns=columns) < probability

    def direction(self) -> Tensor:
        return functional.normalize(self.normal(1, 3), dim=2)

    def index(self, count: int) -> Tensor:
        """(batch,) whole numbers below `count`."""
        return torch.randint(count, (self.batch,), generator=self._generator, device=self.device)

    def spread(self, weights: Tensor, count: int = 1) -> Tensor:
        """(batch, count) indices at even steps through (batch, items, 1) weights, from a random start."""
        totals = weights[..., 0].cumsum(1)
        steps = (torch.arange(count, device=self.device) + self.uniform()[:, 0]) / count
        return torch.searchsorted(totals, steps * totals[:, -1:]).clamp(max=weights.shape[1] - 1)

    def waves(self, length: Tensor | float, channels: int = 1) -> Field:
        """A smooth field of variance one, which changes over about `length`: a sum of sines."""
        numbers = self.normal(3, _WAVES) / length
        phases = self.uniform(0, 2 * torch.pi, _WAVES)
        heights = self.normal(_WAVES, channels) * (2 / _WAVES) ** 0.5
        return lambda points: torch.baddbmm(phases, points, numbers).sin() @ heights


def rotation(vectors: Tensor) -> Tensor:
    """(batch, 3, 3) matrices from (batch, 1, 3) rotation vectors, by Rodrigues' formula."""
    angles = vectors.norm(dim=2, keepdim=True) + 1e-9
    identity = torch.eye(3, device=vectors.device)
    cross = torch.linalg.cross(identity[None], vectors / angles)
    return identity + angles.sin() * cross + (1 - angles.cos()) * cross @ cross
