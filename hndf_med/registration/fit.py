"""Mesh supervision: fit the stages one after another, coarse to fine, until the template lies on the patient.

While a stage is fitted, the finer ones are fixed and come before it, and the coarser ones are fixed and come after
it. The latter are replaced by their Jacobians at each vertex, so a step pays for one stage only.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from hndf_med.flow.flow import Code, linearise
from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface
from hndf_med.kernel_cache.jit import njit
from hndf_med.model.organ import OrganModel
from hndf_med.registration.energy import steepening
from hndf_med.registration.matching import Cloud
from hndf_med.registration.optimise import LBFGS, Evaluation
from hndf_med.registration.pulls import Pull
from hndf_med.registration.terms import level_energy
from hndf_med.settings import Level

Energy = Callable[[Points], tuple[float, Points]]  # from vertices, to a value and its gradient

_ROUNDS_PER_LINEARISATION = 3  # then the vertices have moved far enough for the coarser stages' Jacobians to be stale
STEEPEST = 2.0  # the difference between neighbouring texels that is free, in texel sides
STEEPNESS_WEIGHT = 4e-6  # on the squared excess, per edge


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
        self._flow = model.flow
        self._code = code
        self._stage = stage
        self._solver = LBFGS(np.zeros(code[stage].numel(), np.float32))

        self._inputs = model.flow.tensor(mesh.vertices)
        for finer in range(len(code) - 1, stage, -1):
            self._inputs = model.flow.leg(finer, code[finer], self._inputs)
        self.relinearise()

    @property
    def code(self) -> list[Tensor]:
        planes = self._planes(self._weights(self._solver.position))
        return [*self._code[: self._stage], planes, *self._code[self._stage + 1 :]]

    def relinearise(self) -> None:
        """Replace the coarser stages by x -> offset + Jacobian x, at each vertex as it now lies."""
        moved = self._flow.leg(self._stage, self.code[self._stage], self._inputs)
        coarser = partial(self._flow.to_patient, self._code[: self._stage])
        self.vertices, self._jacobians = linearise(coarser, moved)
        self._offsets = self.vertices - _times(self._jacobians, moved.cpu().numpy())

    def evaluate(self, energy: Energy, position: Array) -> Evaluation[Points]:
        """The energy plus the planes' steepness, its gradient by the planes' coordinates, and the vertices."""
        weights = self._weights(position).requires_grad_()
        planes = self._planes(weights)
        moved = self._flow.leg(self._stage, planes, self._inputs)
        vertices = self._offsets + _times(self._jacobians, moved.detach().cpu().numpy())

        value, by_vertices = energy(vertices)
        by_moved = _times(self._jacobians.transpose(0, 2, 1), by_vertices)

        by_planes = np.zeros(planes.shape, np.float32)
        limit = STEEPEST * self._flow.decoders[self._stage].layout.texel
        value += steepening(planes.detach().cpu().numpy(), limit, STEEPNESS_WEIGHT / self._flow.edge, by_planes)

        upstream = [self._flow.tensor(by_moved), self._flow.tensor(by_planes)]
        [by_weights] = torch.autograd.grad([moved, planes], weights, upstream)
        return Evaluation(value, by_weights.cpu().numpy().ravel(), vertices)

    def minimise(self, energy: Energy, evaluations: int) -> None:
        self.vertices = self._solver.run(partial(self.evaluate, energy), evaluations)

    def _weights(self, position: Array) -> Tensor:
        return torch.from_numpy(position).to(self._inputs.device).view_as(self._code[self._stage])

    def _planes(self, weights: Tensor) -> Tensor:
        return self._code[self._stage] + self._flow.decoders[self._stage].basis.forward(weights)


def fit_surface(model: OrganModel, cloud: Cloud, code: Code, pulls: Sequence[Pull], levels: Sequence[Level]) -> Code:
    """Improve `code` for a cloud and pulls that lie in model space."""
    if not code[0].is_cpu:
        from hndf_med.registration.batched.fit import Problem, fit_in_a_batch, suits_a_batch

        if suits_a_batch(model, problem := Problem(cloud, code, pulls)):
            return fit_in_a_batch(model, problem, levels)

    for level in levels:
        level = replace(level, stretch=model.stiffness * level.stretch)
        mesh = model.scaffold if level.coarse else model.even_mesh
        fit = StageFit(model, mesh, code, min(level.stage, len(code) - 1))
        energy = level_energy(mesh, cloud, pulls, level, model.edge)
        for rounds_left in reversed(range(level.rounds)):
            energy.rematch(fit.vertices)
            fit.minimise(energy, level.evaluations)
            if level.stage and rounds_left % _ROUNDS_PER_LINEARISATION == 1:
                fit.relinearise()
        code = fit.code
    return code


def fit_vertices(model: OrganModel, mesh: Surface, code: Code, stage: int, goal: Points, evaluations: int) -> Code:
    """Change one stage so that the vertices of `mesh` end near `goal`: minimise 2 mean(|x - goal|^2) / edge."""
    goal = goal.astype(np.float32)
    weight = 2 / model.edge / len(goal)

    def energy(vertices: Points) -> tuple[float, Points]:
        gaps = vertices - goal
        return weight * float(np.vdot(gaps, gaps)), 2 * weight * gaps

    fit = StageFit(model, mesh, code, stage)
    fit.minimise(energy, evaluations)
    return fit.code
