"""Three axis-aligned planes of features, packed into one image.

        y      z
    x [ xy  |  xz ]
    z [ zy  |     ]

Texels are square, so a long organ gets long planes, and a 2D network sees each plane undistorted.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hndf_med.geometry.spaces import Array


@dataclass(frozen=True)
class Layout:
    """Where a point falls in the image. The planes are centred on the origin of model space.

    Attributes:
        texel: A texel's side.
        cells: The number of cells that the planes span along x, y and z.
        gap: The texels from one plane's last row to the next one's first.
    """

    texel: float
    cells: tuple[int, int, int]
    gap: int = 1

    @staticmethod
    def covering(half_box: Array, texel: float) -> "Layout":
        x, y, z = np.ceil(2 * half_box / texel).astype(int).tolist()
        return Layout(texel, (x, y, z))

    @property
    def shape(self) -> tuple[int, int]:
        x, y, z = self.cells
        return x + self.gap + z + 1, y + self.gap + z + 1

    @property
    def nodes(self) -> tuple[int, ...]:
        """The corners of the cells along x, y and z."""
        return tuple(count + 1 for count in self.cells)

    @property
    def half_box(self) -> Array:
        return self.texel * np.array(self.cells) / 2

    @property
    def regions(self) -> Array:
        """(3, rows, columns) ones in the texels of xy, xz and zy, and zeros elsewhere."""
        row, column, _ = self.nodes
        regions = np.zeros((3, *self.shape), np.float32)
        regions[0, :row, :column] = regions[1, :row, column:] = regions[2, row:] = 1
        return regions

    def upsampled(self, factor: int) -> "Layout":
        x, y, z = self.cells
        return Layout(self.texel / factor, (factor * x, factor * y, factor * z), factor * self.gap)

    def texels(self, points: Tensor) -> Tensor:
        """(3, points, 2) rows and columns in xy, xz and zy. Points outside are moved to the border."""
        cells = points.new_tensor(self.cells)
        x, y, z = (points / self.texel + cells / 2).clamp(0 * cells, cells).unbind(1)
        pairs = (x, y), (x, z + cells[1] + self.gap), (z + cells[0] + self.gap, y)
        return torch.stack([torch.stack(pair, dim=1) for pair in pairs])

    def sample(self, image: Tensor, points: Tensor) -> Tensor:
        """The three bilinear lookups (points, 3, channels) in an image (channels, rows, columns)."""
        coordinates = 2 * self.texels(points) / (points.new_tensor(self.shape) - 1) - 1
        return functional.grid_sample(image[None], coordinates.flip(-1)[None], align_corners=True)[0].permute(2, 1, 0)


def spline_matrix(coarse: int, fine: int) -> Tensor:
    """(fine, coarse) weights that read `coarse` samples as a cubic B-spline, so that it has no creases.

    At a gap of t samples, the weight is proportional to max(2 - t, 0)^3 - 4 max(1 - t, 0)^3.
    """
    gap = (torch.linspace(0, coarse - 1, fine)[:, None] - torch.arange(coarse)).abs()
    weights = (2 - gap).relu() ** 3 - 4 * (1 - gap).relu() ** 3
    return weights / weights.sum(1, keepdim=True)


def cosine_matrix(size: int) -> Tensor:
    """Orthonormal columns: wave k has k half periods."""
    index = torch.arange(size)
    waves = torch.cos(torch.pi * (index[:, None] + 0.5) * index / size)
    return waves / waves.norm(dim=0)


def along_axes(matrices: Sequence[Tensor], image: Tensor) -> Tensor:
    """Apply one matrix along each of the image's last axes."""
    for axis, matrix in enumerate(matrices[:-1], image.ndim - len(matrices)):
        image = (matrix @ image.flatten(axis + 1)).unflatten(-1, image.shape[axis + 1 :])
    return image @ matrices[-1].T


class SmoothBasis(torch.nn.Module):
    """Coordinates in which a step of gradient descent changes an image smoothly, over about `texels`.

    They weigh cosine waves, each damped by 1 / (1 + (frequency * texels)^2). A texel that no sample touches then
    follows its neighbours, and broad changes come before narrow ones.
    """

    def __init__(self, shape: Sequence[int], texels: float) -> None:
        super().__init__()
        stiffness = torch.ones(())
        for axis, size in enumerate(shape):
            stiffness = stiffness[..., None] + (torch.pi * torch.arange(size) / size * texels) ** 2
            self.register_buffer(f"waves_{axis}", cosine_matrix(size), persistent=False)

        self.smooths = bool(texels and shape)
        damping = 1 / stiffness
        self.damping = torch.nn.Buffer(damping / damping.square().mean().sqrt(), persistent=False)

    @property
    def waves(self) -> list[Tensor]:
        """The cosines along each axis. There are none if the coordinates are the image's own values."""
        return [getattr(self, f"waves_{axis}") for axis in range(self.damping.ndim)] if self.smooths else []

    def forward(self, weights: Tensor) -> Tensor:
        return along_axes(self.waves, weights * self.damping) if self.smooths else weights
