"""How a mesh bends at its edges. Values are (..., vertices, shapes), as in `features`."""

import numpy as np
import torch
from torch import Tensor

from hndf_med.generation.operators import SparseMap, signed_sums
from hndf_med.geometry.spaces import Array
from hndf_med.geometry.surface import Surface

_BEND_LIMITS = (0.06, 0.4)  # in radians: a larger angle between two triangles pulls no harder

BENDS = len(_BEND_LIMITS)


class Shell:
    """The mesh as a thin shell, whose edges are hinges."""

    def __init__(self, template: Surface, device: torch.device) -> None:
        count = len(template.vertices)
        triangles, corners = _hinges(template)
        sides = np.r_[template.faces[:, [1, 0]], template.faces[:, [2, 0]]]
        self._sides = SparseMap(signed_sums(sides, [1, -1], count), device)
        self._turns = SparseMap(signed_sums(triangles, [1, -1], len(template.faces)), device)
        self._spans = SparseMap(signed_sums(corners[:, :2], [1, -1], count), device)
        self._levers = SparseMap(signed_sums(corners, [1, 1, -1, -1], count).T / 3, device)
        self._around = SparseMap(signed_sums(corners[:, 2:], [1, 1], count).T / 6, device)

    def describe(self, vertices: Tensor) -> tuple[Tensor, Tensor]:
        """For (vertices, 3, shapes): the push on each vertex under each limit, and how rough it is there."""
        normals = _unit(cross(*self._sides(vertices).unflatten(0, (2, -1)).transpose(1, 2).contiguous()))
        spans = _unit(self._spans(vertices).transpose(0, 1).contiguous())
        angles = (self._turns(normals.transpose(0, 1)).transpose(0, 1) * spans).sum(0)

        moments = torch.stack([angles * (angles.square() + limit**2).rsqrt() for limit in _BEND_LIMITS], dim=1)
        roughness = 2 * (self._around(angles.abs()) + 0.02).log() + 3.5
        return self._levers(moments).transpose(0, 1).contiguous(), roughness[None]


def _hinges(surface: Surface) -> tuple[Array, Array]:
    """For each edge of a closed mesh: its two triangles, and their four vertices, the two that are off it first."""
    faces = surface.faces
    ends = np.sort(np.c_[np.roll(faces, 1, axis=1).ravel(), np.roll(faces, 2, axis=1).ravel()], axis=1)
    corners = np.lexsort(ends.T).reshape(-1, 2)
    return corners // 3, np.c_[faces.ravel()[corners], ends[corners[:, 0]]]


def cross(u: Tensor, v: Tensor) -> Tensor:
    """Along the first axis, where torch's own is slow."""
    return u.roll(-1, 0) * v.roll(1, 0) - u.roll(1, 0) * v.roll(-1, 0)


def _unit(vectors: Tensor) -> Tensor:
    return vectors * (vectors.square().sum(0) + 1e-8).rsqrt()
