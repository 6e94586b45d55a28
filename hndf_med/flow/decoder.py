"""The shared decoders that turn one shape's triplanes into a velocity field (section 4.2).

Under both, planes of zeros give no motion.
"""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch.nn import functional

from hndf_med.flow.planes import Layout, SmoothBasis, spline_matrix
from hndf_med.settings import Stage

UNITS = 8  # an MLP's hidden values, and its gates. The kernels read a texel of both as one vector
NORMALS_RESOLUTION = 40  # nodes a side of the grid that holds the template's normals
GATE_WAVELENGTH = 0.3  # in model space: how broad the patches of the gates' first, random bias are
_GATE_SPREAD = 1.5  # of that bias, so that the gates start well open or well shut


class Decoder(nn.Module, ABC):
    """What decoders share: the box that they cover, and the coordinates in which their planes are optimised."""

    def __init__(self, stage: Stage, layout: Layout, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.stage = stage
        self.layout = layout
        self.shape = shape
        self.fine_layout = layout.upsampled(stage.upsampling)
        self.basis = SmoothBasis(shape[1:], stage.smoothing)

    def zero_planes(self) -> Tensor:
        return self.basis.damping.new_zeros(self.shape)

    @abstractmethod
    def features(self, planes: Tensor) -> Tensor:
        """What `velocity` reads."""

    @abstractmethod
    def velocity(self, features: Tensor, points: Tensor) -> Tensor:
        """The paper's formulation: look up, concatenate, decode."""

    @abstractmethod
    def fused_inputs(self, planes: Tensor) -> tuple[Tensor, Tensor]:
        """The table and the shared weights that `kernels` reads."""


class TriplaneDecoder(Decoder):
    """Its `features` are an image in `fine_layout`."""

    def __init__(self, stage: Stage, layout: Layout, channels: int) -> None:
        super().__init__(stage, layout, (channels, *layout.shape))
        self.channels = channels
        self.rows = nn.Buffer(spline_matrix(layout.shape[0], self.fine_layout.shape[0]), persistent=False)
        self.columns = nn.Buffer(spline_matrix(layout.shape[1], self.fine_layout.shape[1]), persistent=False)

    @property
    @abstractmethod
    def mixing(self) -> Tensor:
        """(3 or 1, channels, lanes) derivatives of the fused table by the features, in each plane or in all."""

    def features(self, planes: Tensor) -> Tensor:
        return planes if self.stage.upsampling == 1 else self.rows @ planes @ self.columns.T


class MlpDecoder(TriplaneDecoder):
    """The paper's decoder: an MLP over the concatenated features, here with one gated hidden layer.

        v(p) = output (a * softsign(g + bias(p))),    (a, g) = first [xy(p), xz(p), zy(p)].

    The gates' bias is a set of planes that all shapes share. Two places that project onto the same texel, such as an
    organ's front and back, can therefore read it differently.
    """

    def __init__(self, stage: Stage, layout: Layout) -> None:
        super().__init__(stage, layout, channels=4)
        values = torch.stack([nn.init.orthogonal_(torch.empty(self.channels, UNITS)) for _ in range(3)])
        self.first = nn.Parameter(torch.cat([values, torch.zeros_like(values)], dim=2))

        noise = torch.randn(UNITS, *self.layout.shape)
        self.bias = nn.Parameter(
            _GATE_SPREAD * SmoothBasis(self.layout.shape, GATE_WAVELENGTH / self.layout.texel)(noise)
        )
        self.output = nn.Parameter(nn.init.orthogonal_(torch.empty(3, UNITS)))

    @property
    def mixing(self) -> Tensor:
        return self.first

    def features(self, planes: Tensor) -> Tensor:
        return super().features(torch.cat([planes, self.bias]))

    def velocity(self, features: Tensor, points: Tensor) -> Tensor:
        own, bias = self.fine_layout.sample(features, points).split([self.channels, UNITS], dim=2)
        hidden = own.flatten(1) @ self.first.flatten(0, 1)
        return gated(hidden, bias.sum(1)) @ self.output.T

    def fused_inputs(self, planes: Tensor) -> tuple[Tensor, Tensor]:
        """The first layer is linear, as is interpolation, so it can be applied to each plane beforehand."""
        features = self.features(planes).permute(1, 2, 0)
        opening = torch.eye(2 * UNITS, device=planes.device)[UNITS:]  # the bias goes to the gates
        xy, xz, zy = (torch.cat([first, opening]) for first in self.first)

        row, column, _ = self.fine_layout.nodes
        upper = torch.cat([features[:row, :column] @ xy, features[:row, column:] @ xz], dim=1)
        return torch.cat([upper, features[row:] @ zy]), self.output


class FacingDecoder(TriplaneDecoder):
    """For detail: each plane holds one velocity for the surface that faces it, and one for that which faces away.

        v(p) = sum over the planes of max(n, 0) front(p) + max(-n, 0) back(p),

    with n the component of the template's normal across the plane. As in triplanar texturing, a texel then moves one
    small patch, where under the MLP it moves a whole line of places, and a fit is closer in the same number of steps.
    """

    def __init__(self, stage: Stage, layout: Layout) -> None:
        super().__init__(stage, layout, channels=6)
        self.normals = nn.Buffer(torch.zeros(3, *(NORMALS_RESOLUTION,) * 3))
        self.spreading = nn.Buffer(torch.eye(UNITS)[[0, 1, 2, 4, 5, 6]], persistent=False)
        self._facing: Tensor | None = None  # the normals as the CPU's kernels read them, made on first use
        self.register_load_state_dict_post_hook(_forget_facing)  # type: ignore[no-untyped-call]

    @property
    def mixing(self) -> Tensor:
        return self.spreading[None]

    def velocity(self, features: Tensor, points: Tensor) -> Tensor:
        normals = in_box(self.normals, points / points.new_tensor(self.layout.half_box))
        toward = normals.flip(1)  # xy faces z, xz faces y, and zy faces x
        weights = torch.stack([toward, -toward], dim=2).relu()

        velocities = self.fine_layout.sample(features, points).unflatten(2, (2, 3))  # points, planes, sides, axes
        return (velocities * weights[..., None]).sum((1, 2))

    def fused_inputs(self, planes: Tensor) -> tuple[Tensor, Tensor]:
        if self._facing is None:
            self._facing = self._lanes(torch.cat([self.normals, -self.normals]))
        return self._lanes(self.features(planes)), self._facing

    def forget_normals(self) -> None:
        """Drop the kernels' copy of `normals`, after a change to them."""
        self._facing = None

    def _lanes(self, channels: Tensor) -> Tensor:
        """Six channels first become eight lanes last: x, y, z, 0 and x, y, z, 0."""
        return (channels.flatten(1).T @ self.spreading).unflatten(0, channels.shape[1:])


def _forget_facing(decoder: FacingDecoder, _: object) -> None:
    decoder.forget_normals()


def gated(hidden: Tensor, bias: Tensor) -> Tensor:
    """The first half of the hidden units, each let through as far as its partner in the second half opens."""
    values, gates = hidden.chunk(2, dim=-1)
    return values * functional.softsign(gates + bias)


def in_box(grid: Tensor, points: Tensor) -> Tensor:
    """(points, channels) interpolated in a grid (channels, x, y, z) over [-1, 1]. Outside, the border's values hold."""
    coordinates = points.flip(-1)[None, None, None]
    return functional.grid_sample(grid[None], coordinates, padding_mode="border", align_corners=True)[0, :, 0, 0].T
