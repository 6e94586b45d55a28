"""L-BFGS for an objective that is revised between steps, as it is whenever points are matched afresh."""

from collections import deque
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from scipy.linalg.blas import saxpy

from hndf_med.geometry.spaces import Array

Outcome = TypeVar("Outcome")

_MEMORY = 6  # steps from which the curvature is estimated
_BACKTRACK = 0.3  # a step that goes uphill is tried again at this share of its length
_FIRST_GAIN = 0.3  # with no curvature known, a step is as long as would remove this share of a linear objective


class Evaluation(NamedTuple, Generic[Outcome]):
    """An objective at one position. `outcome` is whatever the caller wants back for the position that is reached."""

    value: float
    gradient: Array
    outcome: Outcome


class _Secant(NamedTuple):
    """A step s, the change y of the gradient along it, and s . y."""

    step: Array
    change: Array
    curvature: float


class LBFGS:
    """Keeps what it has learned of the curvature from one `run` to the next, which torch's and SciPy's do not."""

    def __init__(self, start: Array) -> None:
        self.position = start
        self._history: deque[_Secant] = deque(maxlen=_MEMORY)

    def run(self, objective: Callable[[Array], Evaluation[Outcome]], evaluations: int) -> Outcome:
        """Go downhill for this many evaluations. A step to a value that is not a number counts as uphill."""
        here = objective(self.position)
        step = None
        for _ in range(evaluations - 1):
            step = self._direction(here) if step is None else _BACKTRACK * step
            position = self.position + step
            there = objective(position)
            if not there.value <= here.value:
                continue

            change = there.gradient - here.gradient
            if (curvature := float(step @ change)) > 0:
                self._history.append(_Secant(step, change, curvature))

            self.position = position
            here = there
            step = None
        return here.outcome

    def _direction(self, here: Evaluation[Outcome]) -> Array:
        """The two-loop recursion: minus the gradient, times the estimate of the inverse Hessian."""
        gradient = here.gradient
        if not self._history:
            return gradient * np.float32(-_FIRST_GAIN * here.value / (gradient @ gradient + 1e-30))

        direction = -gradient
        shares = []
        for step, change, curvature in reversed(self._history):
            shares.append(step @ direction / curvature)
            direction = saxpy(change, direction, a=-shares[-1])

        latest = self._history[-1]
        direction *= latest.curvature / (latest.change @ latest.change)

        for (step, change, curvature), share in zip(self._history, reversed(shares), strict=True):
            direction = saxpy(step, direction, a=share - change @ direction / curvature)
        return direction
