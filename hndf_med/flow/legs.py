"""Where one stage takes some fixed points, as a function of the coordinates in which its planes are optimised.

A fit asks for this and its adjoint over a hundred times. `PlainLeg` gets both from torch, for any decoder on any
device. `FusedLeg` calls the kernels itself, since autograd would take as long as they do.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor

from hndf_med.flow import kernels
from hndf_med.flow.decoder import Decoder, TriplaneDecoder
from hndf_med.flow.lookup import frame_of
from hndf_med.flow.ode import TO_PATIENT, solve
from hndf_med.geometry.spaces import Array, Points
from hndf_med.lanes.memory import aligned_zeros


class Motion(NamedTuple):
    """The planes and the moved points. `pull_back` turns the gradients of those two into that of the coordinates."""

    planes: Array
    points: Points
    pull_back: Callable[[Array, Points], Array]


Leg: TypeAlias = Callable[[Array], Motion]  # of flat coordinates, which are zero at the starting planes


def leg_from(decoder: Decoder, planes: Tensor, points: Tensor) -> Leg:
    if planes.is_cpu and isinstance(decoder, TriplaneDecoder):
        return FusedLeg(decoder, planes, points)
    return PlainLeg(decoder, planes, points)


class PlainLeg:
    def __init__(self, decoder: Decoder, planes: Tensor, points: Tensor) -> None:
        self._decoder = decoder
        self._planes = planes
        self._points = points

    def __call__(self, coordinates: Array) -> Motion:
        weights = self._tensor(coordinates).view_as(self._planes).requires_grad_()
        planes = self._planes + self._decoder.basis(weights)
        moved = solve(self._decoder, planes, self._points, TO_PATIENT, self._decoder.stage.steps)

        def pull_back(d_planes: Array, d_moved: Points) -> Array:
            upstream = [self._tensor(d_planes), self._tensor(d_moved)]
            [d_weights] = torch.autograd.grad([planes, moved], weights, upstream, retain_graph=True)
            return d_weights.cpu().numpy().ravel()

        return Motion(planes.detach().cpu().numpy(), moved.detach().cpu().numpy(), pull_back)

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self._points.device)


class FusedLeg:
    """The kernels' table is an affine function of the coordinates, so its adjoint is the same matrices, transposed."""

    def __init__(self, decoder: TriplaneDecoder, planes: Tensor, points: Tensor) -> None:
        self._planes = planes.numpy()
        self._points = points.contiguous().numpy()
        self._steps = decoder.stage.steps
        self._table, weights = (each.detach().contiguous().numpy() for each in decoder.fused_inputs(planes))
        self._field = weights, frame_of(decoder.fine_layout)

        self._damping = decoder.basis.damping.numpy()
        self._waves = [waves.numpy() for waves in decoder.basis.waves]
        self._splines = [decoder.rows.numpy(), decoder.columns.numpy()] if decoder.stage.upsampling > 1 else []

        # Each plane has its own matrix from channels to the table's lanes, or all have the same.
        mixing = decoder.mixing.detach().numpy()
        self._mixing = mixing.reshape(-1, mixing.shape[-1])
        self._regions = decoder.fine_layout.regions.reshape(3, 1, -1) if len(mixing) > 1 else None

    def __call__(self, coordinates: Array) -> Motion:
        change = coordinates.reshape(self._planes.shape)
        if self._waves:
            change = _expanded(self._waves, change * self._damping)

        table = self._mixed(_expanded(self._splines, change))
        table += self._table
        moved, probes = kernels.integrate(table, *self._field, self._points, TO_PATIENT, self._steps, True)

        def pull_back(d_planes: Array, d_moved: Points) -> Array:
            d_table = kernels.adjoint(table, *self._field, probes, TO_PATIENT, self._steps, d_moved)[1]
            d_change = _contracted(self._splines, self._unmixed(d_table))
            d_change += d_planes
            return (_contracted(self._waves, d_change) * self._damping if self._waves else d_change).ravel()

        return Motion(self._planes + change, moved, pull_back)

    def _mixed(self, features: Array) -> Array:
        """From (channels, rows, columns) to (rows, columns, lanes)."""
        flat = features.reshape(len(features), -1)
        if self._regions is not None:
            flat = (self._regions * flat).reshape(len(self._mixing), -1)
        table = aligned_zeros(self._table.shape)
        np.matmul(flat.T, self._mixing, out=table.reshape(flat.shape[1], -1))
        return table

    def _unmixed(self, d_table: Array) -> Array:
        """The adjoint of `_mixed`."""
        flat = self._mixing @ d_table.reshape(-1, d_table.shape[-1]).T
        if self._regions is not None:
            flat = (self._regions * flat.reshape(3, len(self._planes), -1)).sum(0)
        return np.reshape(flat, (-1, *d_table.shape[:2]))


def _expanded(matrices: list[Array], image: Array) -> Array:
    """Apply one matrix down the image's channels and one across them, if there are any."""
    return matrices[0] @ image @ matrices[1].T if matrices else image


def _contracted(matrices: list[Array], image: Array) -> Array:
    """The adjoint of `_expanded`."""
    return matrices[0].T @ image @ matrices[1] if matrices else image
