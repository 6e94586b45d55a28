"""A small network that tells, for each point of an organ's surface, where on the template it belongs.

Closeness of fit cannot say how a mesh should slide over a surface. Landmarks can, and this network learns from a
cohort that has them to see their signs (a notch, an edge, a hollow) in a bare shape.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from hndf_med.geometry.nearest import neighbourhoods
from hndf_med.geometry.spaces import Points

GUIDE_POINTS = 2048

_WIDTHS = (24, 48, 64, 96)  # each level has a quarter of the points of the one before
_NEIGHBOURS = 10
_INPUTS = 18  # a position and a normal, and the normal's local mean and gradient
_SHIFT_UNIT = 0.2  # in model space: about how far a posed point lies from its place


@dataclass(frozen=True)
class Neighbours:
    """For each level, the nearest points (points, neighbours) to each of its points."""

    levels: list[Tensor]

    @staticmethod
    def of(points: Points) -> "Neighbours":
        pooled = (points.reshape(-1, 4**level, 3).mean(1) for level in range(len(_WIDTHS)))
        return Neighbours([torch.from_numpy(neighbourhoods(level, _NEIGHBOURS)) for level in pooled])


class _Convolution(nn.Module):
    """A residual block on each point's features, their local mean, and their local gradient."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.mix = nn.Linear(5 * width, width)
        self.out = nn.Linear(width, width)

    def forward(self, features: Tensor, neighbours: Tensor, stencils: Tensor) -> Tensor:
        own = self.norm(features)
        around = stencils @ own.index_select(0, neighbours.flatten()).unflatten(0, neighbours.shape)
        change: Tensor = self.out(self.mix(torch.cat([own, around.flatten(1)], dim=1)).relu())
        return features + change


class Guide(nn.Module):
    """A U-Net over a cloud in spatial order, where pooling is the mean of four consecutive points."""

    def __init__(self) -> None:
        super().__init__()
        pairs = list(pairwise(_WIDTHS))
        self.embed = nn.ModuleList(nn.Linear(_INPUTS, width) for width in _WIDTHS)
        self.down: Any = nn.ModuleList(nn.ModuleList(_Convolution(width) for _ in range(2)) for width in _WIDTHS)
        self.up = nn.ModuleList(_Convolution(width) for width in _WIDTHS[:-1])
        self.widen = nn.ModuleList(nn.Linear(narrow, wide) for narrow, wide in pairs)
        self.narrow = nn.ModuleList(nn.Linear(wide, narrow) for narrow, wide in pairs)
        self.head = nn.Sequential(nn.LayerNorm(_WIDTHS[0]), nn.Linear(_WIDTHS[0], 64), nn.ReLU(), nn.Linear(64, 3))

    def forward(self, points: Tensor, normals: Tensor, neighbours: Neighbours) -> Tensor:
        """Places in model space for `GUIDE_POINTS` points, which have been posed there."""
        geometry = torch.cat([2 * points, normals], dim=1)
        features = None
        skips = []
        for level, near in enumerate(near.to(points.device) for near in neighbours.levels):
            stencils = _stencils(geometry[:, :3], near)
            curvature = stencils @ geometry[near][..., 3:]  # the gradient of the normals, at this level's scale
            own = self.embed[level](torch.cat([geometry, 2 * curvature.flatten(1)], dim=1))
            features = own if features is None else own + self.widen[level - 1](_pool(features))
            for block in self.down[level]:
                features = block(features, near, stencils)
            skips.append((features, near, stencils))
            geometry = _pool(geometry)

        for level, (skip, near, stencils) in reversed(list(enumerate(skips[:-1]))):
            features = self.up[level](skip + self.narrow[level](features).repeat_interleave(4, 0), near, stencils)

        shifts: Tensor = self.head(features)
        return points + _SHIFT_UNIT * shifts


def _pool(values: Tensor) -> Tensor:
    return values.unflatten(0, (-1, 4)).mean(1)


def _stencils(points: Tensor, neighbours: Tensor) -> Tensor:
    """(points, 4, neighbours) weights that give a mean and the three components of a gradient."""
    offsets = points[neighbours] - points[neighbours].mean(1, keepdim=True)
    return functional.pad(offsets / offsets.std(), (1, 0), value=1.0).mT / neighbours.shape[1]
