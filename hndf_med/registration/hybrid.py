"""Fitting by SDF samples: the paper's hybrid supervision (section 4.2.2)."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from hndf_med.flow.flow import Code
from hndf_med.geometry.spaces import Affine, Array, apply_affine
from hndf_med.geometry.surface import Surface
from hndf_med.model.organ import OrganModel
from hndf_med.registration import losses
from hndf_med.settings import HybridSettings
from hndf_med.shapes.samples import SdfSamples, near_samples, sdf_samples
from hndf_med.shapes.shape import Shape

_GRID_NODES = 10  # a side, in one step: enough to hold the flow as a whole
_JOINING = 0.6  # the share of the steps that is divided among the stages, each of which joins at the start of its part
_EXTRA_SPREADS = (0.05, 0.015, 0.015, 0.005, 0.005, 0.005)  # in radii. The closest still count under a tight clamp


@dataclass(frozen=True, eq=False)
class PosedSamples:
    """Positions and signed distances in model space.

    Attributes:
        near: (points, 4) near the surface, in random order.
        grid: (n, n, n, 4) on a regular grid.
    """

    near: Tensor
    grid: Tensor

    @staticmethod
    def of(model: OrganModel, samples: SdfSamples, to_model: Affine) -> "PosedSamples":
        similarity = to_model @ samples.to_patient

        def posed(points: Array, distances: Array) -> Tensor:
            scaled = distances[..., None] * np.linalg.norm(similarity[0, :3])
            return model.flow.tensor(np.concatenate([apply_affine(similarity, points), scaled], axis=-1))

        return PosedSamples(posed(samples.near[:, :3], samples.near[:, 3]), posed(samples.grid_points, samples.grid))


def hybrid_samples(shape: Shape, settings: HybridSettings, samples: SdfSamples | None = None) -> SdfSamples:
    """The shape's `samples`, or else the default ones, with the extra ones that `settings` ask for."""
    samples = samples or sdf_samples(shape)
    return _with_extra(samples, shape.surface, settings.extra_samples) if settings.extra_samples else samples


def _with_extra(samples: SdfSamples, surface: Surface, count: int) -> SdfSamples:
    extra = near_samples(surface, count=count, seed=1, spreads=_EXTRA_SPREADS)
    return replace(samples, near=np.random.default_rng(0).permutation(np.concatenate([samples.near, extra])))


def fit_hybrid(model: OrganModel, samples: PosedSamples, settings: HybridSettings) -> Code:
    """A shape's triplanes, from planes of zeros.

    The stages join in turn, coarsest first. Otherwise a fine one squeezes spare template into a fin that no sample
    sees, before a coarse one has drawn it back.
    """
    in_turn = torch.arange(settings.points, device=samples.near.device)
    rng = np.random.default_rng(0)

    decoders = model.flow.decoders
    weights = [planes.requires_grad_() for planes in model.flow.zero_code()]
    rates = [settings.learning_rate * decoder.layout.texel for decoder in decoders]
    groups = [{"params": [stage], "lr": rate} for stage, rate in zip(weights, rates, strict=True)]
    optimiser = torch.optim.Adam(groups, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, settings.steps)

    def code(progress: float) -> Code:
        joined = 1 + int(len(decoders) * progress / _JOINING)
        return [decoder.basis(stage) for decoder, stage in zip(decoders[:joined], weights, strict=False)]

    for step in range(settings.steps):
        progress = step / settings.steps
        near = samples.near[(in_turn + step * settings.points) % len(samples.near)]
        loss = _loss(model, code(progress), near, _subgrid(samples.grid, rng), settings, progress)

        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        schedule.step()
    return [planes.detach() for planes in code(1)]


def _subgrid(grid: Tensor, rng: np.random.Generator) -> Tensor:
    """Every few nodes of (n, n, n, 4), from a random first one. The same nodes each time would leave dents."""
    nodes = len(grid)
    stride = max(nodes // _GRID_NODES, 1)
    span = (nodes // stride - 1) * stride + 1

    x, y, z = (slice(first, first + span, stride) for first in rng.integers(nodes - span + 1, size=3))
    return grid[x, y, z]


def _loss(
    model: OrganModel, code: Code, near: Tensor, grid: Tensor, settings: HybridSettings, progress: float
) -> Tensor:
    """Eqs. 8 to 12, when a share `progress` of the steps is done."""
    points = torch.cat([near, grid.flatten(0, 2)]) if settings.grid else near
    moved = model.flow.to_template(code, points[:, :3])
    represented = model.implicit(moved)

    count = len(near)
    clamp = losses.NEAR_CLAMP * (settings.last_clamp / losses.NEAR_CLAMP) ** progress
    local = settings.near_weight * losses.reconstruction(represented[:count], near[:, 3], clamp)
    regularisation = losses.regularisation(code, near[:, :3], moved[:count], settings.regularisation)
    if not settings.grid:
        return local + regularisation

    overall = losses.reconstruction(represented[count:], points[count:, 3], losses.GRID_CLAMP)
    jacobians = losses.jacobians(grid[..., :3], moved[count:].unflatten(0, grid.shape[:3]))
    distortion = settings.jacobian * losses.folding(jacobians) + settings.deformation * losses.deformation(jacobians)
    return losses.hybrid(overall, local, progress) + distortion + regularisation
