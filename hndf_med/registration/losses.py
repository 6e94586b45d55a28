"""The paper's losses, by equation. Each is a mean."""

import torch
from torch import Tensor
from torch.nn import functional

from hndf_med.flow.flow import Code
from hndf_med.settings import Regularisation

NEAR_CLAMP, GRID_CLAMP = 0.1, 0.3  # in model space


def reconstruction(represented: Tensor, true: Tensor, clamp: float) -> Tensor:
    """Eq. 7. A flow does not keep distances, so past `clamp` it is enough to be far on the right side."""
    gap = represented - true.clamp(-clamp, clamp)
    return torch.where((true.abs() > clamp) & (gap * true > 0), 0, gap.abs()).mean()


def pointwise(points: Tensor, moved: Tensor) -> Tensor:
    """The point-wise term of eq. 8: a Huber penalty on displacement, as in NDF, on which the paper builds."""
    return functional.smooth_l1_loss(moved, points, beta=0.25)


def feature_norm(planes: Tensor) -> Tensor:
    """The L2 term of eq. 8."""
    return planes.square().mean()


def total_variation(planes: Tensor) -> Tensor:
    """The TV term of eq. 8, for planes (channels, ...)."""
    return sum((planes.diff(dim=axis).abs().mean() for axis in range(1, planes.ndim)), planes.new_zeros(()))


def regularisation(code: Code, points: Tensor, moved: Tensor, weights: Regularisation) -> Tensor:
    """Eq. 8."""
    features = (
        weights.l2 * feature_norm(planes) + weights.total_variation * total_variation(planes) for planes in code
    )
    return sum(features, weights.pointwise * pointwise(points, moved))


def hybrid(grid: Tensor, random: Tensor, progress: float) -> Tensor:
    """Eq. 9. The near-surface samples count from nothing at the start to fully at half way."""
    return grid + min(1.0, 2 * progress) * random


def jacobians(points: Tensor, moved: Tensor) -> Tensor:
    """Eq. 11, by differences on a regular grid (n, n, n, 3) of any orientation."""

    def differences(grid: Tensor) -> Tensor:
        ahead = grid[1:, :-1, :-1], grid[:-1, 1:, :-1], grid[:-1, :-1, 1:]
        return torch.stack(ahead, dim=-1) - grid[:-1, :-1, :-1, :, None]

    per_cell: Tensor = torch.linalg.inv(differences(points[:2, :2, :2])[0, 0, 0])
    return differences(moved) @ per_cell


def folding(jacobians: Tensor) -> Tensor:
    """Eq. 10."""
    first, second, third = jacobians.unbind(-1)
    return (-(torch.cross(first, second, dim=-1) * third).sum(-1)).relu().mean()


def deformation(jacobians: Tensor) -> Tensor:
    """Eq. 12, on the displacement, so that no motion costs nothing."""
    return (jacobians - torch.eye(3, device=jacobians.device)).square().sum((-1, -2)).mean()
