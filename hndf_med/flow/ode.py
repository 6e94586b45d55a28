"""Equations 1 and 2 for one decoder: the plain reference, and the same through the fused kernels."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from hndf_med.flow import kernels
from hndf_med.flow.decoder import Decoder
from hndf_med.flow.lookup import Frame, frame_of
from hndf_med.geometry.spaces import Array
from hndf_med.threads import parallel_map

TO_TEMPLATE = 1.0  # eq. 1 follows the velocity
TO_PATIENT = -1.0  # eq. 2 runs against it

# Point-steps in one thread's share. Shares depend on the work alone, so sums do not depend on the number of cores.
_SHARE = 20_000


def solve(decoder: Decoder, planes: Tensor, points: Tensor, time: float, steps: int) -> Tensor:
    """Where the points are after `time` under dx/dt = v(x), by `steps` of the midpoint rule."""
    return (solve_fused if points.is_cpu else solve_plain)(decoder, planes, points, time, steps)


def solve_plain(decoder: Decoder, planes: Tensor, points: Tensor, time: float, steps: int) -> Tensor:
    """torchdiffeq's midpoint rule on the decoder as the paper writes it. Runs on any device."""
    from torchdiffeq import odeint

    features = decoder.features(planes)
    times = torch.linspace(0, time, steps + 1, device=points.device)
    trajectory: Tensor = odeint(lambda _, moving: decoder.velocity(features, moving), points, times, method="midpoint")
    return trajectory[-1]


def solve_fused(decoder: Decoder, planes: Tensor, points: Tensor, time: float, steps: int) -> Tensor:
    """The same values and gradients on the CPU, many times sooner."""
    table, weights = decoder.fused_inputs(planes)
    frame = frame_of(decoder.fine_layout)
    moved: Tensor = _Integrate.apply(points, table, weights, frame, time, steps)  # type: ignore[no-untyped-call]
    return moved


class _Integrate(torch.autograd.Function):
    """The kernels as one step of autograd, with the points shared among threads."""

    @staticmethod
    def forward(
        ctx: Any, points: Tensor, table: Tensor, weights: Tensor, frame: Frame, time: float, steps: int
    ) -> Tensor:
        field = (table.detach().numpy(), weights.detach().contiguous().numpy(), frame)
        ctx.field = field
        ctx.time = time
        ctx.steps = steps

        count = max(1, len(points) * steps // _SHARE)
        ctx.shares = [slice(len(points) * k // count, len(points) * (k + 1) // count) for k in range(count)]

        starts = points.detach().contiguous().numpy()
        keep = any(ctx.needs_input_grad)
        moved = parallel_map(lambda share: kernels.integrate(*field, starts[share], time, steps, keep), ctx.shares)
        ends, ctx.probes = zip(*moved, strict=True)
        return torch.from_numpy(np.concatenate(ends))

    @staticmethod
    def backward(ctx: Any, d_end: Tensor) -> tuple[Tensor | None, ...]:
        def pull_back(probes: Array, share: slice) -> tuple[Array, ...]:
            table, weights, frame = ctx.field
            d_ends = d_end.contiguous().numpy()[share]
            return kernels.adjoint(table, weights, frame, probes, ctx.time, ctx.steps, d_ends)

        pulled = parallel_map(lambda pair: pull_back(*pair), zip(ctx.probes, ctx.shares, strict=True))
        d_shares, d_tables, d_outputs = zip(*pulled, strict=True)

        d_points = torch.from_numpy(np.concatenate(d_shares))
        d_table = torch.from_numpy(sum(d_tables[1:], d_tables[0]))
        d_output = torch.from_numpy(sum(d_outputs)) if ctx.needs_input_grad[2] else None
        return d_points, d_table, d_output, None, None, None
