"""What long trainings have in common: sharing work among cores and ranks, and going on after an interruption."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
import torch
from torch import Tensor

from hndf_med.model.weights import read_state, write_state
from hndf_med.progress import progress
from hndf_med.ranks import gather, on_first_rank, rank, rank_count
from hndf_med.threads import parallel_map

Item = TypeVar("Item")
Result = TypeVar("Result")
State: TypeAlias = dict[str, Any]  # tensors and plain values

_CHECKPOINT = ("checkpoint", 1)
_SAVE_EVERY_S = 30.0
_SAVED_TOGETHER = 64  # items for each rank
_WARM_UP = 0.03
_CURVE_POINTS = 200


def shared_map(function: Callable[[Item], Result], items: Sequence[Item], description: str = "") -> list[Result]:
    """Each item is done once, by one thread of one rank, and every rank gets all the results in order."""
    mine = items[rank() :: rank_count()]
    results = parallel_map(function, mine)
    shares = gather(list(progress(results, description, len(mine)) if description else results))
    return [shares[index % len(shares)][index // len(shares)] for index in range(len(items))]


@dataclass(frozen=True)
class Run:
    """One training run. Whatever it finishes is kept in `folder`, and a later run with that folder skips it.

    Random numbers depend on the seed and the step alone, so neither an interruption nor the number of cores or
    ranks changes the result.
    """

    folder: Path
    seed: int
    device: torch.device
    history: list[dict[str, Any]] = field(default_factory=list)

    def once(self, name: str, work: Callable[[], State]) -> State:
        """What `work` gives, or gave before."""
        if (saved := self._read(name)) is None:
            done = len(self.history)
            with torch.random.fork_rng(devices=[]):
                torch.manual_seed(self.seed)
                saved = {"result": work(), "history": self.history[done:]}
            self._write(name, saved)
        else:
            self.history.extend(saved["history"])
        return dict(saved["result"])

    def each(self, name: str, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """`shared_map`, for results that are made of tensors and plain values, which are saved as they come."""

        def work(part: slice) -> State:
            return {"results": shared_map(function, items[part], f"{name}, from {part.start + 1} of {len(items)}")}

        results: list[Result] = []
        while (done := len(results)) < len(items):
            part = slice(done, done + _SAVED_TOGETHER * rank_count())
            results += self.once(f"{name}-{done}", partial(work, part))["results"]
        return results

    def minimise(
        self,
        name: str,
        optimiser: torch.optim.Optimizer,
        loss_of: Callable[[int, np.random.Generator], Tensor],
        *,
        steps: int,
        slots: int,
    ) -> None:
        """Descend the mean of `slots` losses a step, with a cosine schedule.

        `loss_of` gets a running number and random numbers of its own, and is called from several threads.
        """
        parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
        rates, curve = [group["lr"] for group in optimiser.param_groups], []
        if saved := self._read(f"{name}-steps"):
            optimiser.load_state_dict(saved["optimiser"])
            curve = saved["curve"]
            for parameter, value in zip(parameters, saved["parameters"], strict=True):
                parameter.data.copy_(value)

        def gradients(number: int) -> tuple[float, list[Tensor | None]]:
            loss = loss_of(number, np.random.default_rng([self.seed, number]))
            parts = torch.autograd.grad(loss / slots, parameters, allow_unused=True)
            return loss.item(), [None if part is None else part.cpu() for part in parts]

        saved_at = time.monotonic()
        for step in progress(range(len(curve), steps), name):
            values, shares = zip(*shared_map(gradients, range(step * slots, (step + 1) * slots)), strict=True)
            for parameter, parts in zip(parameters, zip(*shares, strict=True), strict=True):
                used = [part for part in parts if part is not None]
                parameter.grad = sum(used[1:], used[0]).contiguous().to(parameter.device) if used else None
            for group, rate in zip(optimiser.param_groups, rates, strict=True):
                group["lr"] = float(rate * min((step + 1) / (_WARM_UP * steps), (1 + np.cos(np.pi * step / steps)) / 2))
            optimiser.step()
            curve.append(float(np.mean(values)))
            if rank() == 0 and time.monotonic() - saved_at > _SAVE_EVERY_S:
                state = {
                    "parameters": [p.data for p in parameters],
                    "optimiser": optimiser.state_dict(),
                    "curve": curve,
                }
                write_state(self.folder / f"{name}-steps.pt", *_CHECKPOINT, state)
                saved_at = time.monotonic()
        span = -(-steps // _CURVE_POINTS)
        for start in range(0, steps, span or 1):
            self.history.append({"stage": name, "step": start, "loss": float(np.mean(curve[start : start + span]))})

    def _read(self, name: str) -> dict[str, Any] | None:
        file = self.folder / f"{name}.pt"
        return on_first_rank(lambda: read_state(file, *_CHECKPOINT) if file.exists() else None)

    def _write(self, name: str, state: dict[str, Any]) -> None:
        on_first_rank(partial(write_state, self.folder / f"{name}.pt", *_CHECKPOINT, state))
