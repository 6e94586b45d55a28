"""SOAP (Vyas et al. 2024, arXiv:2409.11321): Adam, in the principal axes of each layer's gradients.

The denoiser's features are strongly correlated, which makes Adam alone slow.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9
_MEMORY = 0.98  # of the second moments
_STEPS_FOR_NEW_AXES = 20
_WARM_UP_STEPS = 60  # the first axes are those of a few gradients
_LONGEST_GRADIENT = 0.6  # a rough or odd shape must not steer a step by itself
_TINY = 1e-10


class Soap(torch.optim.Optimizer):
    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            torch.nn.utils.clip_grad_norm_(group["params"], _LONGEST_GRADIENT)
            for parameter in group["params"]:
                if parameter.grad is not None:
                    direction = _direction(parameter.grad, self.state[parameter])
                    parameter.mul_(1 - group["lr"] * group["weight_decay"]).sub_(direction, alpha=group["lr"])


def _direction(gradient: Tensor, state: dict[str, Any]) -> Tensor:
    """Q (Q^T m / sqrt(v)), for the mean gradient m, the axes Q, and the gradients' mean square v along them."""
    sides = [gradient.transpose(0, axis).flatten(1) for axis in range(2 * (gradient.ndim > 1))]
    if not state:
        moments = [side.new_zeros(len(side), len(side)) for side in sides]
        state.update(count=0, mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient), moments=moments)

    for moment, side in zip(state["moments"], sides, strict=True):
        moment.addmm_(side, side.T, beta=_MEMORY)
    if state["count"] < _STEPS_FOR_NEW_AXES or state["count"] % _STEPS_FOR_NEW_AXES == 0:
        state["axes"] = [torch.linalg.eigh(moment.cpu().double())[1].to(moment) for moment in state["moments"]]
    state["count"] += 1

    state["mean"].lerp_(gradient, 1 - _MOMENTUM)
    state["square"].lerp_(_turned(gradient, state["axes"]).square(), 1 - _MEMORY)
    spread = (state["square"] / (1 - _MEMORY ** state["count"])).sqrt_().add_(_TINY)
    steps = (_turned(state["mean"], state["axes"]) / spread).clamp_(-1, 1)
    return min(state["count"] / _WARM_UP_STEPS, 1) * _turned(steps, [axes.T for axes in state["axes"]])


def _turned(values: Tensor, axes: Sequence[Tensor]) -> Tensor:
    """A layer's weights, in these axes of its outputs and of its inputs. A bias has none."""
    if not axes:
        return values
    outputs, inputs = axes
    return (outputs.T @ values.movedim((0, 1), (-2, -1)) @ inputs).movedim((-2, -1), (0, 1))
