"""What long trainings have in common: sharing work among cores and ranks, and going on after an interruption."""

import time
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
import torch
from torch import Tensor

from hndf_med.errors import InputError
from hndf_med.io.files import decoding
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
_WARM_UP = 0.03  # the share of the steps in which the learning rate rises
_CURVE_POINTS = 200  # the most lines that one stage adds to the history


def shared_map(function: Callable[[Item], Result], items: Sequence[Item], description: str = "") -> list[Result]:
    """Each item is done once, by one thread of one rank, and every rank gets all the results in order."""
    mine = items[rank() :: rank_count()]
    results = parallel_map(function, mine)
    shares = gather(list(progress(results, description, len(mine)) if description else results))
    return [shares[index % len(shares)][index // len(shares)] for index in range(len(items))]


def _rate_share(step: int, steps: int) -> float:
    """A linear warm-up, then (1 + cos(pi t)) / 2."""
    return float(min((step + 1) / (_WARM_UP * steps), (1 + np.cos(np.pi * step / steps)) / 2))


def _are_finite(parameters: Sequence[Tensor]) -> bool:
    """Of those that the last step changed."""
    sums = [parameter.detach().sum() for parameter in parameters if parameter.grad is not None]
    return bool(torch.stack(sums).cpu().isfinite().all())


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
        rates = [group["lr"] for group in optimiser.param_groups]
        losses = self._resume(name, optimiser, parameters)
        meeting = torch.device("cpu") if rank_count() > 1 else self.device  # where the gradients are summed

        def gradients(number: int) -> tuple[float, list[Tensor | None]]:
            loss = loss_of(number, np.random.default_rng([self.seed, number]))
            parts = torch.autograd.grad(loss / slots, parameters, allow_unused=True)
            return loss.item(), [None if part is None else part.to(meeting) for part in parts]

        saved_at = time.monotonic()
        for step in progress(range(len(losses), steps), name):
            values, shares = zip(*shared_map(gradients, range(step * slots, (step + 1) * slots)), strict=True)
            losses.append(float(np.mean(values)))
            for parameter, parts in zip(parameters, zip(*shares, strict=True), strict=True):
                used = [part for part in parts if part is not None]
                parameter.grad = sum(used[1:], used[0]).contiguous().to(parameter.device) if used else None

            for group, rate in zip(optimiser.param_groups, rates, strict=True):
                group["lr"] = rate * _rate_share(step, steps)
            optimiser.step()

            if not (np.isfinite(losses[-1]) and _are_finite(parameters)):
                raise InputError(f"The {name} training diverged at step {step + 1}. Lower its learning rate.")

            if rank() == 0 and time.monotonic() - saved_at > _SAVE_EVERY_S:
                state = {"parameters": [each.data for each in parameters], "optimiser": optimiser.state_dict()}
                write_state(self.folder / f"{name}-steps.pt", *_CHECKPOINT, state | {"losses": losses})
                saved_at = time.monotonic()

        span = max(ceil(steps / _CURVE_POINTS), 1)
        for start in range(0, steps, span):
            self.history.append({"stage": name, "step": start, "loss": float(np.mean(losses[start : start + span]))})

    def _resume(self, name: str, optimiser: torch.optim.Optimizer, parameters: Sequence[Tensor]) -> list[float]:
        """Put the optimiser and its parameters back where they were last saved, and give the losses up to there."""
        if (saved := self._read(f"{name}-steps")) is None:
            return []

        optimiser.load_state_dict(saved["optimiser"])
        for parameter, value in zip(parameters, saved["parameters"], strict=True):
            parameter.data.copy_(value)
        return list(saved["losses"])

    def _read(self, name: str) -> State | None:
        return on_first_rank(partial(_sound_checkpoint, self.folder / f"{name}.pt"))

    def _write(self, name: str, state: dict[str, Any]) -> None:
        on_first_rank(partial(write_state, self.folder / f"{name}.pt", *_CHECKPOINT, state))


def _sound_checkpoint(file: Path) -> State | None:
    """None for a missing or a damaged file, whose work is then done again. torch does not verify its own checksums."""
    with suppress(InputError), decoding(file, "a checkpoint"), zipfile.ZipFile(file) as archive:
        if archive.testzip() is None:
            return read_state(file, *_CHECKPOINT)
    return None
