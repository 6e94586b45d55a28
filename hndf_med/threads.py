"""One thread pool for the whole package.

Kernels release the GIL, so threads scale. The outermost loop takes the pool and loops inside it run in place:
a batch spreads its cases over the cores, and a lone case spreads its points.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import cache, lru_cache
from itertools import chain, islice
from types import ModuleType
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_PREFIX = "hndf_med"


@cache
def thread_count() -> int:
    """The cores that this process may use, or OMP_NUM_THREADS, which torchrun and job schedulers set."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # OpenMP takes a list, with a number for each level of nesting, and ignores a value that is not a positive number.
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip().removeprefix("+")
    return int(outermost) if outermost.isdecimal() and int(outermost) > 0 else cores


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count(), _PREFIX)


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, in order. Only a few results wait at a time, so memory does not grow with the items."""
    rest = iter(items)
    first = list(islice(rest, 2))
    if len(first) < 2 or thread_count() == 1 or _in_pool():
        yield from map(function, chain(first, rest))
        return
    waiting: deque[Future[Result]] = deque()
    try:
        for item in chain(first, rest):
            waiting.append(_pool().submit(function, item))
            if len(waiting) > 2 * thread_count():
                yield waiting[0].result()
                waiting.popleft()
        while waiting:
            yield waiting[0].result()
            waiting.popleft()
    finally:
        # Work that has begun is waited for, so that none goes on once the caller has cleared up after it.
        wait([future for future in waiting if not future.cancel()])


class _Limits:
    """Holds BLAS to one thread from when the first block of `one_thread_each` begins until the last one ends."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._blocks = 0
        self._limiters: list[Any] = []
        self._limited: ThreadpoolController | None = None
        self._torch_threads = 0

    def begin(self) -> None:
        with self._lock:
            libraries = _blas_libraries(len(sys.modules))
            if libraries is not self._limited:
                self._limiters.append(libraries.limit(limits=1))
                with libraries.limit(limits=1):
                    pass  # until it has left a block, threadpoolctl lets no other thread lift this thread's limit
                self._limited = libraries
            self._blocks += 1

    def end(self) -> None:
        with self._lock:
            self._blocks -= 1
            if self._blocks == 0:
                while self._limiters:
                    with self._limiters.pop():
                        pass  # leaving restores the counts that it found
                self._limited = None
                self._torch_threads = 0

    def torch_threads(self, torch: ModuleType) -> int:
        """Torch's count before any block. A thread that starts during one would take that block's 1 for its own."""
        with self._lock:
            self._torch_threads = self._torch_threads or torch.get_num_threads()
            return self._torch_threads


_limits = _Limits()
_this_thread = threading.local()


@lru_cache(maxsize=1)
def _blas_libraries(modules_loaded: int) -> ThreadpoolController:
    """Finding them takes milliseconds, so it is done again only after an import, which may have brought another."""
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_thread_each() -> Iterator[None]:
    """Our pool fills the cores already. BLAS and torch would start as many threads again under each of ours.

    Blocks may nest, and may overlap in several threads.
    """
    with ExitStack() as stack:
        _limits.begin()
        stack.callback(_limits.end)

        torch = sys.modules.get("torch")
        if torch and not getattr(_this_thread, "holds_torch", False):  # each thread has a count of its own
            before = _limits.torch_threads(torch)
            if torch.get_num_threads() > 1:
                torch.set_num_threads(1)
            if before > 1 and not _in_pool():
                stack.callback(torch.set_num_threads, before)
            _this_thread.holds_torch = True
            stack.callback(setattr, _this_thread, "holds_torch", False)
        yield


def _in_pool() -> bool:
    return threading.current_thread().name.startswith(_PREFIX)


def _after_fork() -> None:
    """A forked child has none of its parent's threads, and would wait for them for ever."""
    global _limits
    _limits = _Limits()
    _pool.cache_clear()
    thread_count.cache_clear()
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # OpenMP's pool cannot be made afresh, so a DataLoader's workers do the same


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
