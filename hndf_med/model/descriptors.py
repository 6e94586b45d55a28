"""What the inspector is told of a surface: the form of the neighbourhoods of some of its points, at several sizes.

Lengths are in model space, with the scanner's axes turned as the template's are and the organ at its true size.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hndf_med.geometry.surface import Surface

PATCHES = 1024  # that stand for a surface
PROBES = 128  # the patches that the network reads at a time
DESCRIPTORS = 84

_TEMPLATE_STRIDE = 4
_WAVE_NUMBERS = (3.0, 7.0)  # of the sines of a position
_FUSED_WIDTH = 16  # attention has a fused kernel only for queries, keys and values of one width

# Each neighbourhood's radius in spacings, and in changes of normal. The last takes in all of a flat face.
_RADII = (1.2, 2.5, 6.0, 4.0)
_NORMAL_RADII = (1.0, 10.0, 10.0, 0.25)


@dataclass(frozen=True, eq=False)
class Patches:
    """A batch of surfaces, each as (batch, patches, 3) `points` and `normals`, and (batch, patches, 1) `areas`."""

    points: Tensor
    normals: Tensor
    areas: Tensor

    @staticmethod
    def of(surface: Surface, device: torch.device) -> "Patches":
        """A batch of one, with a patch for each vertex."""
        parts = surface.vertices, surface.vertex_normals, surface.vertex_areas[:, None]
        return Patches(*(torch.tensor(part[None].astype(np.float32), device=device) for part in parts))

    @property
    def spacing(self) -> Tensor:
        return (self.areas.sum(1, keepdim=True) / PATCHES).sqrt()

    @property
    def volume(self) -> Tensor:
        return self.areas.mT @ dot(self.points - self.centre, self.normals) / 3

    @property
    def centre(self) -> Tensor:
        return self.mean(self.points)

    @property
    def radius(self) -> Tensor:
        """The root-mean-square distance from the centre."""
        return self.mean((self.points - self.centre).square().sum(2, keepdim=True)).sqrt()

    def mean(self, values: Tensor) -> Tensor:
        return self.areas.mT @ values / self.areas.sum(1, keepdim=True)

    def like(self, template: "Patches") -> "Patches":
        """With the template's centre and radius."""
        scale = template.radius / self.radius
        return Patches(scale * (self.points - self.centre) + template.centre, self.normals, scale**2 * self.areas)


def describe(surface: Patches, probes: Tensor, template: Patches) -> Tensor:
    """(batch, probes, DESCRIPTORS) for the patches that `probes` name. The first three are the position."""
    log_size = (surface.radius / template.radius).log()
    surface = surface.like(template)
    log_spacing = (surface.spacing / template.spacing).log()
    points = rows(surface.points, probes)
    normals = rows(surface.normals, probes)

    on_template = torch.cat([template.points, template.normals], dim=2)[:, ::_TEMPLATE_STRIDE]
    to_widths = torch.cat([1 / (2 * template.spacing).expand(1, 1, 3), torch.full_like(template.centre, 2)], dim=2)
    keys = (to_widths * on_template).expand(len(points), -1, -1)
    nearest = kernel_means(to_widths * torch.cat([points, normals], dim=2), keys, on_template.expand_as(keys))

    phases = torch.cat([number * points for number in _WAVE_NUMBERS], dim=2)
    overall = torch.cat([5 * log_size, 10 * log_spacing, torch.ones_like(log_size), 3 * log_size.abs()], dim=2)
    parts = [points, normals, phases.sin(), phases.cos(), 5 * (nearest[..., :3] - points), nearest[..., 3:]]
    return torch.cat([*parts, overall.expand(-1, points.shape[1], -1), _neighbourhoods(surface, probes)], dim=2)


def _neighbourhoods(surface: Patches, probes: Tensor) -> Tensor:
    """Moments of the points and the normals under Gaussian kernels, most of which no rotation changes."""
    radii = constant(_RADII, surface.points)[:, None, None]
    points = (surface.points / surface.spacing)[:, None] / radii
    normals = surface.normals[:, None].expand_as(points)
    keys = torch.cat([points, normals / constant(_NORMAL_RADII, points)[:, None, None]], dim=3)

    values = torch.cat([points, normals, points * points, points * points.roll(1, 3), dot(points, normals)], dim=3)
    picked = probes[:, None, :, None].expand(-1, len(_RADII), -1, 6)
    queries = keys.gather(2, picked)
    means = kernel_means(queries, keys, values, surface.areas[:, None] / surface.spacing[:, None] ** 2)
    centres, mean_normals, squares, products, flux = means.split(3, dim=3)

    own_normals = rows(surface.normals, probes)[:, None]
    offsets = centres - queries[..., :3]
    squares = squares - centres * centres
    products = products - centres * centres.roll(1, 3)
    spread = squares.sum(3, keepdim=True).clamp(min=0) + 0.01
    facing = functional.normalize(mean_normals + 0.1 * own_normals, dim=3)
    depth = dot(squares, facing * facing) + 2 * dot(products, facing * facing.roll(1, 3))

    moments = [
        2 * offsets,
        2 * (mean_normals - own_normals),
        3 * dot(offsets, own_normals),
        3 * offsets.norm(dim=3, keepdim=True) - 1,
        3 * (dot(mean_normals, own_normals) - 0.7),
        (1.005 - dot(mean_normals, mean_normals)).clamp(min=0.005).log() + 2,
        2 * spread.log(),
        (depth.clamp(min=0) + 0.005).log() + 3,
        8 * ((dot(squares, squares) + 2 * dot(products, products)) / spread**2).clamp(max=1) - 4,
        2 * (flux - dot(centres, mean_normals)),
    ]
    return torch.cat(moments, dim=3).transpose(1, 2).flatten(2)


def kernel_means(queries: Tensor, keys: Tensor, values: Tensor, weights: Tensor | None = None) -> Tensor:
    """The means of `values` under w exp(-|query - key|^2 / 2), which is attention with one more channel."""
    bias = -dot(keys, keys) / 2 + (0 if weights is None else (weights + 1e-20).log())
    parts = functional.pad(queries, (0, 1), value=1), torch.cat([keys, bias], dim=-1), values
    padded = [functional.pad(part, (0, _FUSED_WIDTH - part.shape[-1])) for part in parts]
    q, k, v = (part.reshape(-1, 1, *part.shape[-2:]) for part in padded)
    means = functional.scaled_dot_product_attention(q, k, v, scale=1.0)
    return means.reshape(*queries.shape[:-1], -1)[..., : values.shape[-1]]


def dot(one: Tensor, other: Tensor) -> Tensor:
    """Along the last axis, which is kept. A product with ones is quicker than a sum over so short an axis."""
    return (one * other) @ one.new_ones(one.shape[-1], 1)


def rows(values: Tensor, indices: Tensor) -> Tensor:
    """(batch, picked, channels) of (batch, items, channels), by (batch, picked) indices."""
    return values.gather(1, indices[..., None].expand(-1, -1, values.shape[2]))


def constant(values: tuple[float, ...], beside: Tensor) -> Tensor:
    """Made without waiting for a GPU."""
    return torch.tensor(values).to(beside.device, non_blocking=True)
