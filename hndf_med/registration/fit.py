"""Mesh supervision: fit the stages one after another, coarse to fine, until the template lies on the patient.

While a stage is fitted, the finer ones are fixed and come before it, and the coarser ones are fixed and come after
it. The latter are replaced by their Jacobians at each vertex, so a step pays for one stage only.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from torch import Tensor

from hndf_med.flow.flow import Code, linearise
from hndf_med.flow.legs import Motion, leg_from
from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.vectors import dot
from hndf_med.kernel_cache.jit import kernel
from hndf_med.lanes import LANES
from hndf_med.lanes.memory import load_rows, store_rows
from hndf_med.model.organ import OrganModel
from hndf_med.registration.energy import steepening
from hndf_med.registration.matching import Cloud
from hndf_med.registration.optimise import LBFGS, Evaluation
from hndf_med.registration.pulls import Pull
from hndf_med.registration.terms import level_energy
from hndf_med.settings import Level

Energy = Callable[[Points], tuple[float, Points]]  # from vertices, to a value and its gradient

_ROUNDS_PER_LINEARISATION = 3  # then the vertices have moved far enough for the coarser stages' Jacobians to be stale
_START_EVALUATIONS = 12  # to bring the coarsest stage to a guess
_STEEPEST = 2.0  # the difference between neighbouring texels that is free, in texel sides
_STEEPNESS_WEIGHT = 4e-6  # on the squared excess, per edge


def _times(rows: Array, vectors: Points) -> Points:
    """Each matrix times its vector, given the matrices' `rows` (3, n, 3). NumPy's einsum is slow on rows this short."""
    result = np.empty_like(vectors)
    _dots(*rows, vectors, result)
    return result


@kernel
def _dots(x: Points, y: Points, z: Points, vectors: Points, result: Points) -> None:
    for first in range(0, len(vectors), LANES):
        vector = load_rows(vectors, first)
        product = dot(load_rows(x, first), vector), dot(load_rows(y, first), vector), dot(load_rows(z, first), vector)
        store_rows(result, first, product)


class StageFit:
    """Minimises an energy of the mesh's deformed vertices over one stage's planes."""

    def __init__(self, model: OrganModel, mesh: Surface, code: Code, stage: int) -> None:
        self._flow = flow = model.flow
        self._code = code
        self._stage = stage
        self._limit = _STEEPEST * flow.decoders[stage].layout.texel

        inputs = flow.tensor(mesh.vertices)
        for finer in range(len(code) - 1, stage, -1):
            inputs = flow.leg(finer, code[finer], inputs)
        self._leg = leg_from(flow.decoders[stage], code[stage], inputs)

        self._solver = LBFGS(np.zeros(code[stage].numel(), np.float32))
        self._motion = self._leg(self._solver.position)
        self.relinearise()

    @property
    def code(self) -> list[Tensor]:
        return [*self._code[: self._stage], self._flow.tensor(self._motion.planes), *self._code[self._stage + 1 :]]

    @property
    def vertices(self) -> Points:
        return self._placed(self._motion.points)

    def relinearise(self) -> None:
        """Replace the coarser stages by x -> offset + Jacobian x, at each vertex as it now lies."""
        coarser = partial(self._flow.to_patient, self._code[: self._stage])
        vertices, jacobians = linearise(coarser, self._flow.tensor(self._motion.points))
        self._rows = np.ascontiguousarray(jacobians.transpose(1, 0, 2))
        self._columns = np.ascontiguousarray(jacobians.transpose(2, 0, 1))
        self._offsets = vertices - _times(self._rows, self._motion.points)

    def evaluate(self, energy: Energy, position: Array) -> Evaluation[Motion]:
        """The energy plus the planes' steepness, and its gradient by the planes' coordinates."""
        motion = self._motion if position is self._solver.position else self._leg(position)
        value, by_vertices = energy(self._placed(motion.points))

        by_planes = np.zeros_like(motion.planes)
        value += steepening(motion.planes, self._limit, _STEEPNESS_WEIGHT / self._flow.edge, by_planes)
        return Evaluation(value, motion.pull_back(by_planes, _times(self._columns, by_vertices)), motion)

    def minimise(self, energy: Energy, evaluations: int) -> None:
        self._motion = self._solver.run(partial(self.evaluate, energy), evaluations)

    def _placed(self, moved: Points) -> Points:
        return self._offsets + _times(self._rows, moved)


def fit_surface(model: OrganModel, cloud: Cloud, code: Code, pulls: Sequence[Pull], levels: Sequence[Level]) -> Code:
    """Improve `code` for a cloud and pulls that lie in model space."""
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


def start_from(model: OrganModel, guess: Points) -> Code:
    """The planes that a fit starts from, given a guess at the scaffold."""
    return fit_vertices(model, model.scaffold, model.flow.zero_code(), 0, guess, _START_EVALUATIONS)


def carried(model: OrganModel, code: Code, mesh: Surface) -> Points:
    """Where `code` takes the vertices of `mesh`, in model space."""
    return model.flow.to_patient(code, model.flow.tensor(mesh.vertices)).cpu().numpy().astype(float)
