"""Fitting by SDF samples: the paper's hybrid supervision (section 4.2.2)."""

import numpy as np
import torch
from torch import Tensor

from hndf_med.flow.flow import Code
from hndf_med.geometry.spaces import Affine, Array, apply_affine
from hndf_med.model.organ import OrganModel
from hndf_med.registration import losses
from hndf_med.settings import HybridSettings
from hndf_med.shapes.samples import SdfSamples

_GRID_STEP = 2  # every other node of the regular grid is enough to hold the flow as a whole


def posed_samples(model: OrganModel, samples: SdfSamples, to_model: Affine) -> tuple[Tensor, Tensor]:
    """The near samples (points, 4) and the grid (n, n, n, 4), as positions and distances in model space."""
    similarity = to_model @ samples.to_patient

    def posed(points: Array, distances: Array) -> Tensor:
        scaled = distances[..., None] * np.linalg.norm(similarity[0, :3])
        return model.flow.tensor(np.concatenate([apply_affine(similarity, points), scaled], axis=-1))

    return posed(samples.near[:, :3], samples.near[:, 3]), posed(samples.grid_points, samples.grid)


def fit_hybrid(model: OrganModel, samples: SdfSamples, to_model: Affine, settings: HybridSettings) -> Code:
    """All stages at once, from planes of zeros."""
    near, grid = posed_samples(model, samples, to_model)
    grid = grid[::_GRID_STEP, ::_GRID_STEP, ::_GRID_STEP]
    rng = np.random.default_rng(0)

    bases = [decoder.basis for decoder in model.flow.decoders]
    weights = [planes.requires_grad_() for planes in model.flow.zero_code()]
    rates = [settings.learning_rate * decoder.layout.texel for decoder in model.flow.decoders]
    optimiser = torch.optim.Adam([{"params": [stage], "lr": rate} for stage, rate in zip(weights, rates, strict=True)])
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, settings.steps)

    for step in range(settings.steps):
        code = [basis(stage) for basis, stage in zip(bases, weights, strict=True)]
        picked = near[rng.integers(len(near), size=settings.points)]
        moved = model.flow.to_template(code, picked[:, :3])
        loss = losses.reconstruction(model.implicit(moved), picked[:, 3], losses.NEAR_CLAMP)

        if settings.grid:
            carried = model.flow.to_template(code, grid[..., :3].flatten(0, 2))
            overall = losses.reconstruction(model.implicit(carried), grid[..., 3].flatten(), losses.GRID_CLAMP)
            jacobians = losses.jacobians(grid[..., :3], carried.unflatten(0, grid.shape[:3]))
            loss = losses.hybrid(overall, loss, step / settings.steps)
            loss += settings.jacobian * losses.folding(jacobians) + settings.deformation * losses.deformation(jacobians)

        optimiser.zero_grad()
        torch.autograd.backward(loss + losses.regularisation(code, picked[:, :3], moved, settings.regularisation))
        optimiser.step()
        schedule.step()
    return [basis(stage.detach()) for basis, stage in zip(bases, weights, strict=True)]
