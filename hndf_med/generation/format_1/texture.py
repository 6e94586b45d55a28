"""What the modes leave of a shape, as triplanes, and the coordinates in which those are white noise."""

import torch
from torch import Tensor, nn

from hndf_med.flow.ode import TO_PATIENT, solve
from hndf_med.flow.planes import cosine_matrix
from hndf_med.model.organ import OrganModel

_BRIEF = 1e-3  # a motion this small, in model space, is linear in the planes
_FLOOR = 0.15  # of the usual spread; texels that hardly ever move are not blown up to unit variance
_DENSITY_FLOOR = 0.3  # of the usual density of vertices; texels that few vertices touch get small values
_CORRECTIONS = 4
_CORRECTION_STEP = 0.8  # below one, since the three planes all correct the same motion


class Surfacing:
    """Between the finest stage's planes and the motions that they start at the template's vertices."""

    def __init__(self, model: OrganModel) -> None:
        self._decoder = model.flow.decoders[-1]
        self._vertices = model.flow.tensor(model.template.vertices)

        density = self._splat(torch.ones_like(self._vertices)).abs()
        self._density = density + _DENSITY_FLOOR * density.square().sum() / density.sum()

    def motions(self, planes: Tensor) -> Tensor:
        shrinking = _BRIEF / planes.std().clamp(min=1e-20)
        return (solve(self._decoder, shrinking * planes, self._vertices, TO_PATIENT, 1) - self._vertices) / shrinking

    def planes(self, motions: Tensor) -> Tensor:
        """The reverse of `motions`, as nearly as a few corrections make it."""
        planes = self._averaged(motions)
        for _ in range(_CORRECTIONS):
            planes += _CORRECTION_STEP * self._averaged(motions - self.motions(planes))
        return planes

    def reprojected(self, planes: Tensor) -> Tensor:
        """What all three planes say of each texel's patch. A convolution cannot see from one plane to another."""
        return self._averaged(self.motions(planes))

    def _averaged(self, motions: Tensor) -> Tensor:
        return self._splat(motions) / self._density

    @torch.enable_grad()
    def _splat(self, motions: Tensor) -> Tensor:
        blank = self._decoder.zero_planes().requires_grad_()
        return torch.autograd.grad(solve(self._decoder, blank, self._vertices, TO_PATIENT, 1), blank, motions)[0]


class Texture(nn.Module):
    """Whitens planes: first texel by texel, then frequency by frequency."""

    def __init__(self, shape: torch.Size) -> None:
        super().__init__()
        self.spread = nn.Buffer(torch.ones(shape))
        self.spectrum = nn.Buffer(torch.ones(shape))
        self.rows, self.columns = (nn.Buffer(cosine_matrix(size), persistent=False) for size in shape[1:])

    @property
    def presence(self) -> Tensor:
        """About one where the cohort's planes vary, and zero where no surface ever passes."""
        return self.spread / self._scale

    @property
    def _scale(self) -> Tensor:
        return self.spread.hypot(_FLOOR * self.spread.square().sum() / (self.spread.sum() + 1e-12)) + 1e-12

    def whiten(self, planes: Tensor) -> Tensor:
        return self.rows @ (self._waves(planes / self._scale) / self.spectrum) @ self.columns.T

    def colour(self, white: Tensor) -> Tensor:
        return self.rows @ (self._waves(white) * self.spectrum) @ self.columns.T * self._scale

    def _waves(self, image: Tensor) -> Tensor:
        return self.rows.T @ image @ self.columns
