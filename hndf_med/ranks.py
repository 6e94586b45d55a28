"""Sharing one job among the processes that torchrun starts.

Work is shared only when that is asked for. Everything under a user's own torchrun inherits RANK and WORLD_SIZE, so
those alone mean nothing. A process that does not share is rank 0 of 1, and needs no torch.
"""

import atexit
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

Value = TypeVar("Value")

_LAUNCHERS = {"torchrun", "torch.distributed.run", "torch.distributed.launch"}

_sharing_process: int | None = None  # by its id, so that a forked child does not take itself for a rank


def share_work(on: bool = True) -> None:
    """From now on, jobs share their cases among torchrun's ranks, which must all make the same calls."""
    global _sharing_process
    _sharing_process = os.getpid() if on else None


@contextmanager
def sharing(on: bool = True) -> Iterator[None]:
    """`share_work` for the length of a block."""
    before = is_sharing()
    share_work(on)
    try:
        yield
    finally:
        share_work(before)


def is_sharing() -> bool:
    return _sharing_process == os.getpid()


def started_by_torchrun() -> bool:
    """Whether torchrun started this very process, and not a program that started it in turn."""
    if "TORCHELASTIC_RUN_ID" not in os.environ or not hasattr(os, "getsid"):
        return False
    if os.getsid(0) != os.getpid():  # torchrun gives each rank a session of its own
        return False

    parent = Path(f"/proc/{os.getppid()}/cmdline")  # any program can start a session, so ask where the system tells
    if not parent.exists():
        return True
    return any(Path(word).name in _LAUNCHERS for word in os.fsdecode(parent.read_bytes()).split("\0"))


def ranks_agree_on(value: object) -> bool:
    """Whether all the ranks that torchrun started have this value. All of them must call it."""
    with sharing():
        return all(other == value for other in gather(value))


def launched_rank() -> int:
    """The number that torchrun gave this process, whether or not work is shared."""
    return int(os.environ.get("RANK", "0"))


def rank() -> int:
    return launched_rank() if rank_count() > 1 else 0


def rank_count() -> int:
    return int(os.environ.get("WORLD_SIZE", "1")) if is_sharing() else 1


def process_group() -> Any:
    """`torch.distributed`, joined over gloo unless the caller has joined it already."""
    import torch.distributed as distributed

    if not distributed.is_initialized():
        # A rank with easy cases may wait long for the others. torchrun itself ends the job if one dies.
        distributed.init_process_group("gloo", timeout=timedelta(days=7))
        atexit.register(lambda: distributed.is_initialized() and distributed.destroy_process_group())
    return distributed


def gather(value: Value) -> list[Value]:
    """Every rank's value, in rank order. Returns once all ranks have called it."""
    values = [value] * rank_count()
    if rank_count() > 1:
        process_group().all_gather_object(values, value)
    return values


def on_every_rank(function: Callable[[], Value]) -> list[Value]:
    """Call `function` on each rank. Every rank gets all the results in rank order, or the first exception."""
    outcome: Any
    try:
        outcome = function()
    except Exception as error:
        outcome = error
    outcomes = gather(outcome)
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome
    return outcomes


def on_first_rank(function: Callable[[], Value]) -> Value:
    """Call `function` once, on rank 0. Every rank gets its result, or its exception."""
    outcomes: list[Any] = on_every_rank(function if rank() == 0 else lambda: None)
    return outcomes[0]
