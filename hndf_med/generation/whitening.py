"""The linear map from white noise to a cohort's displacements, in which diffusion runs.

A *field* is (shapes, 3, vertices), in units of the template's spacing. Its *amplitudes* are (shapes, 3, waves).
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from scipy import sparse
from scipy.linalg import cholesky, solve_triangular
from scipy.sparse.linalg import splu
from torch import Tensor

from hndf_med.generation.measures import smoothing
from hndf_med.generation.operators import SparseMap, single, smooth_waves
from hndf_med.geometry.spaces import Array
from hndf_med.geometry.surface import Surface

BANDS = 4  # three of waves, and the texture that the waves leave

_FEWEST_WAVES = 6  # with which no band is empty
_MOST_WAVES = 320
_VERTICES_FOR_A_WAVE = 10
_BAND_ENDS = (0, 1 / 32, 1 / 5, 1)  # as shares of the waves


def wave_count(template: Surface) -> int:
    return int(np.clip(len(template.vertices) // _VERTICES_FOR_A_WAVE, _FEWEST_WAVES, _MOST_WAVES))


def template_waves(template: Surface) -> Array:
    return smooth_waves(template, wave_count(template))


class Basis:
    """field = A^2 G sharp, for the mesh's smoothing A and each vertex's gain G. Texture is about white in `sharp`.

    Args:
        template: The mesh.
        waves: (vertices, waves) smooth functions.
        gains: How rough the cohort is at each vertex.

    Attributes:
        waves: (waves, vertices) orthonormal rows, whose first k span the sharp forms of the first k functions.
        smooth_waves: Their fields.
        blur: A^2 G.
    """

    def __init__(self, template: Surface, waves: Array, gains: Array) -> None:
        once = smoothing(template)
        self.blur = sparse.csr_array(once @ once @ sparse.diags_array(gains))
        self._once = splu(once.tocsc())
        self.gains = gains

        sharp = self.sharpen(waves.T)
        self.waves = solve_triangular(cholesky(sharp @ sharp.T, lower=True), sharp, lower=True)
        self.smooth_waves = (self.blur @ self.waves.T).T

    def sharpen(self, fields: Array) -> Array:
        columns = fields.reshape(-1, len(self.gains)).T
        return np.asarray(self._once.solve(self._once.solve(columns)).T.reshape(fields.shape) / self.gains)

    def amplitudes(self, fields: Array) -> Array:
        """(shapes, 3 x waves)."""
        return (self.sharpen(fields) @ self.waves.T).reshape(len(fields), -1)

    def field(self, amplitudes: Array) -> Array:
        """Of one shape's (3 x waves) amplitudes."""
        return np.asarray(amplitudes.reshape(3, -1) @ self.smooth_waves)


@dataclass(frozen=True, eq=False)
class Split:
    """A field as its amplitudes, and the texture that they leave."""

    amplitudes: Tensor
    texture: Tensor

    def __add__(self, other: "Split") -> "Split":
        return Split(self.amplitudes + other.amplitudes, self.texture + other.texture)

    def __sub__(self, other: "Split") -> "Split":
        return Split(self.amplitudes - other.amplitudes, self.texture - other.texture)


@dataclass(frozen=True, eq=False)
class Whitening:
    """displacement = A^2 G (W^T C^1/2 L a + l t), for a white field with amplitudes a on the waves W and texture t.

    L and l are a shape's *levels*: how strong each band is in it. Its white field has unit power in every band.

    Attributes:
        waves: W.
        root: C^1/2, the symmetric root of the amplitudes' covariance. So a white wave stays much the same wave.
        blur: A^2 G.
    """

    waves: Tensor
    root: Tensor
    blur: SparseMap

    @staticmethod
    def of(basis: Basis, root: Array, device: torch.device) -> "Whitening":
        return Whitening(single(basis.waves, device), single(root, device), SparseMap(basis.blur, device))

    @cached_property
    def bands(self) -> list[slice]:
        """Of the waves."""
        ends = [int(np.ceil(share * len(self.waves))) for share in _BAND_ENDS]
        return [slice(start, end) for start, end in pairwise(ends)]

    @property
    def band_sizes(self) -> list[int]:
        waves, vertices = self.waves.shape
        return [*(band.stop - band.start for band in self.bands), vertices - waves]

    def split(self, fields: Tensor) -> Split:
        amplitudes = fields @ self.waves.T
        return Split(amplitudes, fields - amplitudes @ self.waves)

    def join(self, split: Split) -> Tensor:
        return split.amplitudes @ self.waves + split.texture

    def in_bands(self, fields: Tensor) -> tuple[Split, Tensor]:
        """`split`, and each band of waves as (3, vertices, shapes) values that have unit power if these are white."""
        amplitudes = fields @ self.waves.T
        bands = [amplitudes[..., band] @ self.waves[band] for band in self.bands]
        forms = [gain * band.permute(1, 2, 0) for gain, band in zip(self._gains, bands, strict=True)]
        return Split(amplitudes, fields - sum(bands)), torch.stack(forms)

    def from_bands(self, forms: Tensor, texture: Tensor) -> Split:
        """Each band of waves from its own one of the fields `forms`, and the texture of one more."""
        parts = zip(forms, self.bands, self._gains, strict=True)
        amplitudes = torch.cat([form @ self.waves[band].T / gain for form, band, gain in parts], dim=2)
        return Split(amplitudes, self.split(texture).texture)

    def products(self, one: Split, other: Split) -> Tensor:
        """(shapes, BANDS) mean products."""
        of_waves = one.amplitudes * other.amplitudes
        parts = [*(of_waves[..., band] for band in self.bands), one.texture * other.texture]
        means = [part.sum((1, 2)) / (3 * size) for part, size in zip(parts, self.band_sizes, strict=True)]
        return torch.stack(means, dim=1)

    def powers(self, split: Split) -> Tensor:
        return self.products(split, split)

    def scaled(self, split: Split, levels: Tensor) -> Split:
        """Each band times its one of the (shapes, BANDS) `levels`."""
        *of_waves, of_texture = levels.T[..., None, None]
        parts = [level * split.amplitudes[..., band] for level, band in zip(of_waves, self.bands, strict=True)]
        return Split(torch.cat(parts, dim=2), of_texture * split.texture)

    def colour(self, white: Split, levels: Tensor) -> Tensor:
        """The displacements."""
        sharp = self.join(self._mixed(self.scaled(white, levels)))
        return self.blur(sharp.permute(2, 0, 1)).permute(1, 2, 0)

    def pull_back(self, forces: Tensor, levels: Tensor) -> Split:
        """The transpose of `colour`: the gradient by the white field, of an energy with this gradient by vertices."""
        sharp = self.blur.transposed(forces.permute(2, 0, 1)).permute(1, 2, 0).contiguous()
        return self.scaled(self._mixed(self.split(sharp)), levels)

    @property
    def _gains(self) -> list[float]:
        return [(self.waves.shape[1] / size) ** 0.5 for size in self.band_sizes[:-1]]

    def _mixed(self, split: Split) -> Split:
        return Split((split.amplitudes.flatten(1) @ self.root).view_as(split.amplitudes), split.texture)
