"""Mesh supervision: fit the stages one after another, coarse to fine, until the template lies on the patient.

While a stage is fitted, the finer ones are fixed and come before it, and the coarser ones are fixed and come after
it. The latter are replaced by their Jacobians at each vertex, so a step pays for one stage only.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from numba import njit
from torch import Tensor

from hndf_med.flow.flow import Code, linearise
from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface
from hndf_med.model.organ import OrganModel
from hndf_med.registration.energy import Matches, attraction, bending, steepening, stretching, tilting
from hndf_med.registration.matching import Cloud, Matcher
from hndf_med.registration.optimise import Descent
from hndf_med.registration.pulls import Pull, Puller
from hndf_med.settings import Level

Energy = Callable[[Points], tuple[float, Points]]

_ROUNDS_PER_LINEARISATION = 3
_PULL_KNEE, _NEAR = 1.0, 0.3  # in edges
_STEEPEST, _STEEPNESS_WEIGHT = 2.0, 4e-6


@njit(cache=True, nogil=True)
def _times(matrices: Array, vectors: Points) -> Points:
    """Each matrix times its vector. NumPy's einsum is slow on rows this short."""
    result = np.empty_like(vectors)
    for n in range(len(vectors)):
        x, y, z = vectors[n, 0], vectors[n, 1], vectors[n, 2]
        for row in range(3):
            result[n, row] = matrices[n, row, 0] * x + matrices[n, row, 1] * y + matrices[n, row, 2] * z
    return result


class StageFit:
    """Minimises an energy of the mesh's deformed vertices over one stage's planes."""

    def __init__(self, model: OrganModel, mesh: Surface, code: Code, stage: int) -> None:
        self._flow, self._code, self._stage = model.flow, code, stage
        self._descent = Descent(np.zeros(code[stage].numel(), np.float32))
        self._inputs = model.flow.tensor(mesh.vertices)
        for finer in range(len(code) - 1, stage, -1):
            self._inputs = model.flow.leg(finer, code[finer], self._inputs)
        self.relinearise()

    @property
    def code(self) -> list[Tensor]:
        planes = self._planes(self._weights(self._descent.position))
        return [*self._code[: self._stage], planes, *self._code[self._stage + 1 :]]

    def relinearise(self) -> None:
        moved = self._move(self._weights(self._descent.position))
        self.vertices, self._jacobians = linearise(partial(self._flow.to_patient, self._code[: self._stage]), moved)
        self._offsets = self.vertices - _times(self._jacobians, moved.cpu().numpy())

    def evaluate(self, energy: Energy, position: Array) -> tuple[float, Array, Points]:
        """The energy, its gradient by the planes' coordinates, and the vertices."""
        weights = self._weights(position).requires_grad_()
        planes = self._planes(weights)
        moved = self._flow.leg(self._stage, planes, self._inputs)
        vertices = self._offsets + _times(self._jacobians, moved.detach().cpu().numpy())
        value, gradient = energy(vertices)
        by_moved, by_planes = _times(self._jacobians.transpose(0, 2, 1), gradient), np.zeros(planes.shape, np.float32)
        texel = self._flow.decoders[self._stage].layout.texel
        value += steepening(
            planes.detach().cpu().numpy(), _STEEPEST * texel, _STEEPNESS_WEIGHT / self._flow.edge, by_planes
        )
        [total] = torch.autograd.grad([moved, planes], weights, [*map(self._flow.tensor, (by_moved, by_planes))])
        return value, total.cpu().numpy().ravel(), vertices

    def descend(self, energy: Energy, evaluations: int) -> None:
        self.vertices = self._descent.run(lambda position: self.evaluate(energy, position), evaluations)

    def _weights(self, position: Array) -> Tensor:
        return torch.from_numpy(position).to(self._inputs.device).view_as(self._code[self._stage])

    def _planes(self, weights: Tensor) -> Tensor:
        return self._code[self._stage] + self._flow.decoders[self._stage].basis.forward(weights)

    def _move(self, weights: Tensor) -> Tensor:
        return self._flow.leg(self._stage, self._planes(weights), self._inputs)


class SurfaceEnergy:
    """Distance to the matches plus strain, in edges. `rematch` must come before the first call."""

    def __init__(self, model: OrganModel, mesh: Surface, cloud: Cloud, pulls: Sequence[Pull], level: Level) -> None:
        self._level, self._edge, self._edges = level, model.edge, mesh.edges
        self._mesh = mesh.with_vertices(mesh.vertices.astype(np.float32))
        self._lengths = self._edge_lengths(self._mesh.vertices)
        self._matcher = Matcher(mesh.faces, cloud, normal_weight=level.normal * model.edge, near=_NEAR * model.edge)
        self._puller = Puller(mesh, pulls)
        # The graph Laplacian of a smooth field grows with the square of the mesh's spacing.
        self._bend = float(level.bend * model.edge**3 / self._lengths.mean() ** 4 / len(mesh.vertices))

    def rematch(self, vertices: Points) -> None:
        self._matches: Matches = self._matcher(vertices)
        self._tilt_weights = self._level.tilt * self._edge * self._matches.weights
        self._pulls = self._puller(self._mesh.with_vertices(vertices))
        # A rough or thin organ has more area than the template. Only uneven stretch is strain.
        self._rest = self._lengths * np.exp(np.log(self._edge_lengths(vertices) / self._lengths).mean())

    def __call__(self, vertices: Points) -> tuple[float, Points]:
        level, edge, mesh = self._level, self._edge, self._mesh.with_vertices(vertices)
        gradient = np.zeros_like(vertices)
        value = attraction(mesh, self._matches, slide=level.slide, knee=level.knee * edge, gradient=gradient)
        for pull in self._pulls:
            value += attraction(mesh, pull, slide=1, knee=_PULL_KNEE * edge, gradient=gradient)
        if level.tilt:
            value += tilting(vertices, mesh.faces, self._matches.normals, self._tilt_weights, gradient)
        value += stretching(vertices, self._edges, self._rest, level.stretch * edge, gradient)
        value += bending(vertices - self._mesh.vertices, self._edges, self._bend, gradient)
        return value, gradient

    def _edge_lengths(self, vertices: Points) -> Array:
        sides = vertices.take(self._edges[:, 0], axis=0) - vertices.take(self._edges[:, 1], axis=0)
        return np.sqrt(np.einsum("ij,ij->i", sides, sides))


def fit_surface(model: OrganModel, cloud: Cloud, code: Code, pulls: Sequence[Pull], levels: Sequence[Level]) -> Code:
    """Improve `code` for a cloud and pulls that lie in model space."""
    for level in levels:
        mesh = model.scaffold if level.coarse else model.template
        fit = StageFit(model, mesh, code, min(level.stage, len(code) - 1))
        energy = SurfaceEnergy(model, mesh, cloud, pulls, level)
        for rounds_left in reversed(range(level.rounds)):
            energy.rematch(fit.vertices)
            fit.descend(energy, level.evaluations)
            if level.stage and rounds_left % _ROUNDS_PER_LINEARISATION == 1:
                fit.relinearise()
        code = fit.code
    return code


def fit_vertices(model: OrganModel, mesh: Surface, code: Code, stage: int, goal: Points, evaluations: int) -> Code:
    """Change one stage so that the vertices of `mesh` end near `goal`."""
    goal, weight = goal.astype(np.float32), 2 / model.edge / len(goal)

    def energy(vertices: Points) -> tuple[float, Points]:
        gaps = vertices - goal
        return weight * float(np.vdot(gaps, gaps)), 2 * weight * gaps

    fit = StageFit(model, mesh, code, stage)
    fit.descend(energy, evaluations)
    return fit.code
