"""Equations 1 and 2 on CUDA, for many shapes in one launch."""

from functools import cache
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from hndf_med.flow.decoder import UNITS, Decoder, FacingDecoder, MlpDecoder
from hndf_med.flow.lookup import frame_of


@cache
def has_triton() -> bool:
    """Torch's CUDA builds bring Triton on Linux, and not on Windows."""
    return find_spec("triton") is not None


def has_cuda_kernel(decoder: Decoder) -> bool:
    return isinstance(decoder, MlpDecoder | FacingDecoder) and decoder.basis.damping.is_cuda and has_triton()


def solve_cuda(decoder: Decoder, planes: Tensor, points: Tensor, time: float, steps: int) -> Tensor:
    """`ode.solve` for `planes` and `points` whose first axis counts shapes."""
    tables, weights = decoder.fused_inputs(planes)
    per_unit, cells, first_z_row, first_z_column = frame_of(decoder.fine_layout)

    # As floats, because Triton compiles afresh for integers of another divisibility.
    numbers: list[Any] = [per_unit, *cells, first_z_row, first_z_column, tables.shape[2]]
    frame = tuple(map(float, numbers))
    arguments = points.contiguous(), tables.contiguous(), weights.contiguous(), frame, time / steps, steps
    moved: Tensor = _Integrate.apply(*arguments)  # type: ignore[no-untyped-call]
    return moved


class _Integrate(torch.autograd.Function):
    """The kernels as one step of autograd."""

    @staticmethod
    def forward(
        ctx: Any, points: Tensor, tables: Tensor, weights: Tensor, frame: tuple[float, ...], step: float, steps: int
    ) -> Tensor:
        from hndf_med.flow.cuda_kernels import BLOCK, integrate

        shapes, count, _ = points.shape
        keep = any(ctx.needs_input_grad)
        probes = points.new_empty((2 * steps if keep else 1, *points.shape))
        ends = torch.empty_like(points)

        ctx.save_for_backward(tables, weights, probes)
        ctx.grid = (-(-count // BLOCK), shapes)
        ctx.nodes = len(weights) if weights.ndim == 4 else 0
        ctx.frame = frame
        ctx.timing = step, steps

        field = tables, tables[0].numel(), weights, frame
        with torch.cuda.device_of(points):
            integrate[ctx.grid](*field, points, count, step, steps, int(keep), probes, ends, ctx.nodes)
        return ends

    @staticmethod
    def backward(ctx: Any, d_ends: Tensor) -> tuple[Tensor | None, ...]:
        from hndf_med.flow.cuda_kernels import adjoint

        tables, weights, probes = ctx.saved_tensors
        d_points = d_ends.clone(memory_format=torch.contiguous_format)
        d_tables = torch.zeros_like(tables)
        d_outputs = tables.new_zeros((len(tables), 3, UNITS))

        field = tables, tables[0].numel(), weights, ctx.frame
        with torch.cuda.device_of(d_points):
            adjoint[ctx.grid](*field, probes, d_points.shape[1], *ctx.timing, d_points, d_tables, d_outputs, ctx.nodes)
        return d_points, d_tables, d_outputs.sum(0) if ctx.needs_input_grad[2] else None, None, None, None
