"""One round of a level for a batch: match afresh, then go downhill. `terms` and `fit` explain the steps."""

from typing import NamedTuple

import torch
from torch import Tensor

from hndf_med.flow.flow import Flow, linearise_tensor
from hndf_med.geometry.surface import Surface
from hndf_med.registration.batched import energy
from hndf_med.registration.batched.matching import Clouds, Matches, dot, match
from hndf_med.registration.batched.optimise import LBFGS, Evaluation
from hndf_med.registration.fit import STEEPEST, STEEPNESS_WEIGHT
from hndf_med.registration.matching import cloud_sizes
from hndf_med.registration.terms import NEAR, PULL_HUBER
from hndf_med.settings import Level


class Round(NamedTuple):
    """What a round starts from. The `solver`'s position is the change to the level's stage of `code`."""

    clouds: Clouds
    pulls: Matches
    code: tuple[Tensor, ...]
    solver: LBFGS


class LevelFit:
    """A level's energy on one `mesh`."""

    def __init__(self, flow: Flow, mesh: Surface, level: Level) -> None:
        self.stage = min(level.stage, len(flow.decoders) - 1)
        self._flow = flow
        self._level = level
        self._vertices = flow.tensor(mesh.vertices)[None]
        self._faces = torch.tensor(mesh.faces, dtype=torch.long, device=flow.device)
        self._edges = torch.tensor(mesh.edges, dtype=torch.long, device=flow.device)
        self._lengths = energy.sides(self._vertices, self._edges).norm(dim=-1)
        self._bend = level.bend * flow.edge**3 / float(self._lengths.mean()) ** 4

    def __call__(self, given: Round) -> LBFGS:
        level, edge = self._level, self._flow.edge
        code = self.code(given.code, given.solver.position)

        inputs = self._carried(code, self._vertices.expand(len(code[0]), -1, -1), range(self.stage + 1, len(code)))
        start = self._carried(code, inputs, range(self.stage, self.stage + 1))
        vertices, jacobians = linearise_tensor(lambda points: self._carried(code, points, range(self.stage)), start)

        many, few = cloud_sizes(len(self._faces))
        dense = given.clouds.thinned(many)
        sparse = given.clouds.thinned(few) if level.coarse else given.clouds.medoids(few)
        matches = match(vertices, self._faces, dense, sparse, level.normal * edge, NEAR * edge)
        stretches = energy.sides(vertices, self._edges).norm(dim=-1) / self._lengths
        rest = self._lengths * stretches.log().mean(1, keepdim=True).exp()

        def objective(position: Tensor) -> Evaluation:
            position = position.detach().requires_grad_()
            code = self.code(given.code, position)
            moved = self._carried(code, inputs, range(self.stage, self.stage + 1))
            deformed = vertices + dot(jacobians, (moved - start)[:, :, None])

            values = self._energy(deformed, code[self.stage], matches, given.pulls, rest)
            [gradient] = torch.autograd.grad(values.sum(), position)
            return Evaluation(values.detach()[:, None], gradient)

        return given.solver.run(objective, level.evaluations)

    def code(self, start: tuple[Tensor, ...], position: Tensor) -> tuple[Tensor, ...]:
        """The planes at a solver's `position`."""
        planes = start[self.stage]
        planes = planes + self._flow.decoders[self.stage].basis.forward(position.view_as(planes))
        return (*start[: self.stage], planes, *start[self.stage + 1 :])

    def _carried(self, code: tuple[Tensor, ...], points: Tensor, stages: range) -> Tensor:
        for stage in reversed(stages):
            points = self._flow.leg(stage, code[stage], points)
        return points

    def _energy(self, vertices: Tensor, planes: Tensor, matches: Matches, pulls: Matches, rest: Tensor) -> Tensor:
        level, edge = self._level, self._flow.edge
        texel = self._flow.decoders[self.stage].layout.texel

        values = energy.attraction(vertices, matches, slide=level.slide, huber=level.knee * edge)
        if pulls.weights.numel():
            values += energy.attraction(vertices, pulls, slide=1, huber=PULL_HUBER * edge)
        if level.tilt:
            normals, weights = matches.normals[:, : len(self._faces)], matches.weights[:, : len(self._faces)]
            values += level.tilt * edge * energy.normal_alignment(vertices, self._faces, normals, weights)
        values += level.stretch * edge * energy.stretching(vertices, self._edges, rest)
        values += self._bend * energy.bending(vertices - self._vertices, self._edges)
        return values + STEEPNESS_WEIGHT / edge * energy.steepening(planes, STEEPEST * texel)
