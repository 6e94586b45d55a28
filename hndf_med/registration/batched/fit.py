"""`fit_surface` for the shapes that several threads bring at about the same time."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from threading import Lock
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from hndf_med.flow.cuda import has_cuda_kernel
from hndf_med.flow.flow import Code
from hndf_med.geometry.spaces import Array
from hndf_med.geometry.surface import Surface
from hndf_med.model.organ import OrganModel
from hndf_med.registration.batched.graphs import Recorder
from hndf_med.registration.batched.level import LevelFit, Round
from hndf_med.registration.batched.matching import Clouds, Matches
from hndf_med.registration.batched.optimise import LBFGS
from hndf_med.registration.matching import Cloud
from hndf_med.registration.pulls import Pull, attach
from hndf_med.settings import Level
from hndf_med.threads import Gatherer

_GROWTH = 4  # sizes are padded to a power of this, so that few graphs are recorded


class Problem(NamedTuple):
    """One shape: a whole cloud, the planes to start from, and paired pulls."""

    cloud: Cloud
    code: Code
    pulls: Sequence[Pull]


def suits_a_batch(model: OrganModel, problem: Problem) -> bool:
    """Landmarks and incomplete organs are rare, and are fitted one at a time."""
    is_plain = problem.cloud.is_whole and all(pull.paired for pull in problem.pulls)
    return is_plain and all(map(has_cuda_kernel, model.flow.decoders))


def fit_in_a_batch(model: OrganModel, problem: Problem, levels: Sequence[Level]) -> Code:
    """Wait for the card, and share it with whichever other shapes have come by then."""
    with _fitters_lock:
        if model not in _fitters:
            _fitters[model] = BatchFit(model)
    fitter = _fitters[model]
    kind = (*levels, len(problem.cloud.points))
    return fitter.gatherer(kind, partial(fitter, levels=levels), problem)


class BatchFit:
    """Fits one model to many shapes. It keeps what it has recorded for each level."""

    def __init__(self, model: OrganModel) -> None:
        self.gatherer: Gatherer[Problem, Code] = Gatherer()
        self._flow = model.flow
        self._meshes = {True: model.scaffold, False: model.even_mesh}
        self._stiffness = model.stiffness
        self._fits: dict[Level, LevelFit] = {}
        self._run: Callable[[LevelFit, Round], LBFGS] = (
            Recorder(self._flow.device) if self._flow.device.type == "cuda" else LevelFit.__call__
        )

    def __call__(self, problems: Sequence[Problem], levels: Sequence[Level]) -> list[Code]:
        count = len(problems)
        clouds = Clouds(
            self._stacked([problem.cloud.points for problem in problems]),
            self._stacked([problem.cloud.normals for problem in problems]),
        )
        code = tuple(_padded(torch.stack(planes)) for planes in zip(*(each.code for each in problems), strict=True))
        coarseness = {level.coarse for level in levels}
        pulls = {coarse: self._pulls(self._meshes[coarse], problems) for coarse in coarseness}

        for level in levels:
            fit = self._level_fit(level)
            solver = LBFGS.at(torch.zeros_like(code[fit.stage]).flatten(1))
            with torch.autograd.set_multithreading_enabled(False):  # a recording belongs to one thread
                for _ in range(level.rounds):
                    solver = self._run(fit, Round(clouds, pulls[level.coarse], code, solver))
            code = fit.code(code, solver.position)
        return [[planes[shape].clone() for planes in code] for shape in range(count)]

    def _level_fit(self, level: Level) -> LevelFit:
        if level not in self._fits:
            stiffened = replace(level, stretch=self._stiffness * level.stretch)
            self._fits[level] = LevelFit(self._flow, self._meshes[level.coarse], stiffened)
        return self._fits[level]

    def _pulls(self, mesh: Surface, problems: Sequence[Problem]) -> Matches:
        """Each shape's pulls as one list, filled up with matches of no weight."""
        most = _padded_size(max(sum(len(pull.places) for pull in problem.pulls) for problem in problems))
        corners, barycentric, points = np.zeros((3, len(problems), most, 3), np.float32)
        weights = np.zeros((len(problems), most), np.float32)
        for shape, problem in enumerate(problems):
            end = 0
            for pull in problem.pulls:
                matches = pull.matches(mesh, *attach(mesh, pull.places))
                place = shape, slice(end, end := end + len(pull.places))
                corners[place] = mesh.faces[matches.faces]
                barycentric[place] = matches.barycentric
                points[place] = matches.points
                weights[place] = matches.weights

        normals = np.zeros_like(points)
        return Matches(self._stacked(corners).long(), *map(self._stacked, (barycentric, points, normals, weights)))

    def _stacked(self, arrays: Sequence[Array] | Array) -> Tensor:
        return _padded(self._flow.tensor(np.asarray(arrays)))


def _padded(batch: Tensor) -> Tensor:
    """Filled up with copies of the last shape."""
    return torch.cat([batch, batch[-1:].expand(_padded_size(len(batch)) - len(batch), *batch.shape[1:])])


def _padded_size(count: int) -> int:
    size = min(count, 1)
    while size < count:
        size *= _GROWTH
    return size


_fitters: WeakKeyDictionary[OrganModel, BatchFit] = WeakKeyDictionary()
_fitters_lock = Lock()
