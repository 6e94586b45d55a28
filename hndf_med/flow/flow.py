"""The whole diffeomorphism: a velocity field v(p, t) that is constant in t within each of a few stages."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from hndf_med.flow.decoder import Decoder, FacingDecoder, MlpDecoder
from hndf_med.flow.gridded import VectorDecoder, VoxelDecoder
from hndf_med.flow.ode import TO_PATIENT, TO_TEMPLATE, solve
from hndf_med.flow.planes import Layout
from hndf_med.geometry.spaces import Array, Points
from hndf_med.settings import Stage

Code: TypeAlias = Sequence[Tensor]  # one shape's packed triplanes for each stage, coarsest first

_DECODERS: Mapping[str, Callable[[Stage, Layout], Decoder]] = {
    "mlp": MlpDecoder,
    "facing": FacingDecoder,
    "voxel": VoxelDecoder,
    "vector": VectorDecoder,
}

_BRIEF = 1 / 32  # a time so short that the flow's Jacobian is I + time x the velocity's
_DIFFERENCE = 1e-3  # in model space: the step of finite differences, which single precision still resolves


class Flow(nn.Module):
    """A patient's points pass the stages from coarse to fine on their way to the template.

    The fine stages thus always act close to the template, where a texel means the same anatomy in everyone.
    `half_extent` and `edge` are the template's, in model space.
    """

    def __init__(self, stages: Sequence[Stage], half_extent: Sequence[float], edge: float) -> None:
        super().__init__()
        self.half_extent = list(half_extent)
        self.edge = edge
        self.decoders = [
            _DECODERS[stage.decoder](stage, Layout.covering(np.add(half_extent, stage.margin), stage.texel * edge))
            for stage in stages
        ]
        self.stages = nn.ModuleList(self.decoders)

    @property
    def device(self) -> torch.device:
        return self.decoders[0].basis.damping.device

    def zero_code(self) -> list[Tensor]:
        return [decoder.zero_planes() for decoder in self.decoders]

    def tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(array, np.float32)).to(self.device)

    def to_template(self, code: Code, points: Tensor, steps: Sequence[int] = ()) -> Tensor:
        """Eq. 1, through as many stages as `code` has. Without `steps`, each takes the few that it is fitted with."""
        for decoder, planes, count in self._schedule(code, steps):
            points = solve(decoder, planes, points, TO_TEMPLATE, count)
        return points

    def to_patient(self, code: Code, points: Tensor, steps: Sequence[int] = ()) -> Tensor:
        """Eq. 2, the inverse of `to_template`."""
        for decoder, planes, count in reversed(self._schedule(code, steps)):
            points = solve(decoder, planes, points, TO_PATIENT, count)
        return points

    def leg(self, stage: int, planes: Tensor, points: Tensor) -> Tensor:
        """One stage's part of `to_patient`."""
        return solve(self.decoders[stage], planes, points, TO_PATIENT, self.decoders[stage].stage.steps)

    def steepness(self, code: Code, points: Tensor) -> Array:
        """(stages, points) norms of the velocity's Jacobian, where each stage takes the points over from the last."""
        norms = []
        for stage in reversed(range(len(code))):
            step = partial(solve, self.decoders[stage], code[stage], time=_BRIEF * TO_PATIENT, steps=1)
            changes = linearise(step, points)[1] - np.eye(3, dtype=np.float32)
            norms.append(np.sqrt(np.einsum("nij,nij->n", changes, changes)) / _BRIEF)
            points = self.leg(stage, code[stage], points) if stage else points
        return np.stack(norms[::-1])

    def _schedule(self, code: Code, steps: Sequence[int]) -> list[tuple[Decoder, Tensor, int]]:
        """The decoder, the planes and the number of steps of each stage that `code` has."""
        steps = steps or [decoder.stage.steps for decoder in self.decoders]
        return list(zip(self.decoders, code, steps, strict=False))


def linearise(function: Callable[[Tensor], Tensor], points: Tensor) -> tuple[Points, Array]:
    """Where `function` takes the points, and its Jacobians (points, 3, 3) there (eq. 11), by differences."""
    offsets = _DIFFERENCE * torch.eye(4, device=points.device)[:, None, 1:]  # none, then along x, y and z
    moved = function((points + offsets).flatten(0, 1)).cpu().numpy().reshape(4, -1, 3)
    differences = np.ascontiguousarray((moved[1:] - moved[0]).transpose(1, 2, 0))
    return moved[0], differences / np.float32(_DIFFERENCE)
