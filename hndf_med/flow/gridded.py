"""The features that the paper sets against triplanes (Table 5): a grid of voxels, and one vector for a whole shape.

Both are decoded once, at the nodes of a grid, and the velocity is interpolated between those. Elsewhere a stage's
features are called its planes, whatever their kind.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from hndf_med.flow.decoder import GATE_WAVELENGTH, UNITS, Decoder, gated, in_box
from hndf_med.flow.planes import Layout, SmoothBasis
from hndf_med.settings import Stage

_VECTOR_SIZE = 256  # as in NDF, whose figures are the paper's for a vector

# The gates' first bias. No two places share a voxel, so the gates can all start open.
_GATE_MEAN = 2
_GATE_SPREAD = 0.5


class GriddedDecoder(Decoder):
    """Its `features` are velocities (x, y, z, 3)."""

    def velocity(self, features: Tensor, points: Tensor) -> Tensor:
        return in_box(features.movedim(3, 0), points / points.new_tensor(self.layout.half_box))

    def fused_inputs(self, planes: Tensor) -> tuple[Tensor, Tensor]:
        return functional.pad(self.features(planes), (0, UNITS - 3)), planes.new_empty(0)


class VoxelDecoder(GriddedDecoder):
    """The triplanes' MLP, over features that are stored for each voxel."""

    def __init__(self, stage: Stage, layout: Layout) -> None:
        super().__init__(stage, layout, (4, *layout.nodes))
        values = nn.init.orthogonal_(torch.empty(4, UNITS))
        self.first = nn.Parameter(torch.cat([values, torch.zeros_like(values)], dim=1))

        noise = SmoothBasis(layout.nodes, GATE_WAVELENGTH / layout.texel)(torch.randn(UNITS, *layout.nodes))
        self.bias = nn.Parameter(_GATE_SPREAD * noise.movedim(0, 3).contiguous() + _GATE_MEAN)
        self.output = nn.Parameter(nn.init.orthogonal_(torch.empty(3, UNITS)))

    def features(self, planes: Tensor) -> Tensor:
        return gated(planes.movedim(0, 3) @ self.first, self.bias) @ self.output.T


class VectorDecoder(GriddedDecoder):
    """A hidden layer of sines over the point and the vector, each weighed by the vector so that zeros do not move.

    v(p) = output (a * sin(waves p + phases + b)),    (a, b) = first vector.
    """

    def __init__(self, stage: Stage, layout: Layout) -> None:
        super().__init__(stage, layout, (_VECTOR_SIZE,))
        axes = (torch.linspace(-half, half, count) for half, count in zip(layout.half_box, layout.nodes, strict=True))
        self.points = nn.Buffer(torch.stack(torch.meshgrid(*axes, indexing="ij"), dim=3), persistent=False)
        self.wave_numbers = nn.Buffer(torch.logspace(-0.3, 0.8, _VECTOR_SIZE), persistent=False)

        self.directions = nn.Parameter(torch.randn(3, _VECTOR_SIZE))
        self.phases = nn.Parameter(2 * torch.pi * torch.rand(_VECTOR_SIZE))
        self.first = nn.Parameter(torch.eye(_VECTOR_SIZE, 2 * _VECTOR_SIZE))
        self.output = nn.Parameter(nn.init.orthogonal_(torch.empty(3, _VECTOR_SIZE)))

    def features(self, planes: Tensor) -> Tensor:
        values, shifts = (planes @ self.first).chunk(2)
        angles = functional.linear(self.points, (self.directions * self.wave_numbers).T, self.phases + shifts)
        return angles.sin() @ (self.output * values).T
