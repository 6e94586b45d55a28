"""`LBFGS` for a batch. Each shape goes its own way, by masks in place of branches, so the host never waits."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from hndf_med.registration.optimise import BACKTRACK, FIRST_GAIN, MEMORY


class Evaluation(NamedTuple):
    """Values (shapes, 1), and their gradients (shapes, unknowns)."""

    value: Tensor
    gradient: Tensor


class Secant(NamedTuple):
    """A step s, the change y of the gradient along it, and 1 / (s . y), which is zero where the step taught nothing."""

    step: Tensor
    change: Tensor
    weight: Tensor


class LBFGS(NamedTuple):
    """What one run hands to the next. `scale` is the latest s . y / y . y, and zero while no curvature is known."""

    position: Tensor
    history: tuple[Secant, ...]
    scale: Tensor

    @staticmethod
    def at(start: Tensor) -> "LBFGS":
        nothing = torch.zeros_like(start[:, :1])
        return LBFGS(start, (Secant(start, start, nothing),) * MEMORY, nothing)

    def run(self, objective: Callable[[Tensor], Evaluation], evaluations: int) -> "LBFGS":
        """Go downhill for this many evaluations."""
        solver = self
        here = objective(solver.position)
        step = solver._direction(here)
        for left in reversed(range(evaluations - 1)):
            there = objective(solver.position + step)
            is_down = there.value <= here.value
            there = Evaluation(there.value.where(is_down, here.value), there.gradient.where(is_down, here.gradient))

            solver = solver._after(step.where(is_down, 0), there.gradient - here.gradient)
            here = there
            if left:
                step = solver._direction(here).where(is_down, BACKTRACK * step)
        return solver

    def _after(self, step: Tensor, change: Tensor) -> "LBFGS":
        curvature = _dot(step, change)
        is_convex = curvature > 0
        secant = Secant(step, change, (1 / curvature).where(is_convex, 0))
        scale = (curvature / _dot(change, change)).where(is_convex, self.scale)
        return LBFGS(self.position + step, (*self.history[1:], secant), scale)

    def _direction(self, here: Evaluation) -> Tensor:
        """The two-loop recursion: minus the gradient, times the estimate of the inverse Hessian."""
        direction = -here.gradient
        shares = []
        for step, change, weight in reversed(self.history):
            shares.append(weight * _dot(step, direction))
            direction = direction.addcmul(shares[-1], change, value=-1)

        first_scale = FIRST_GAIN * here.value / (_dot(here.gradient, here.gradient) + 1e-30)
        direction = direction * self.scale.where(self.scale > 0, first_scale)

        for (step, change, weight), share in zip(self.history, reversed(shares), strict=True):
            direction = direction.addcmul(share - weight * _dot(change, direction), step)
        return direction


def _dot(left: Tensor, right: Tensor) -> Tensor:
    return (left * right).sum(1, keepdim=True)
