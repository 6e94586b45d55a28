"""Inside other people's programs: their forks, threads, environments and updates."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

from hndf_med import ranks
from hndf_med.cli import main
from hndf_med.threads import one_thread_each, thread_count

pytestmark = pytest.mark.entry_points


def python(script, *arguments, **environment):
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.check_output(command, text=True, env=os.environ | environment, timeout=120).split()


@pytest.mark.parametrize(
    ("value", "count"), [("1,1", 1), ("3,2", 3), (" 5 ", 5), ("", None), ("0", None), ("-2", None), ("all", None)]
)
def test_any_value_of_omp_num_threads(value, count, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cores = thread_count.__wrapped__()
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert thread_count.__wrapped__() == (count or cores)


FORKING = """
import multiprocessing, time, torch
from hndf_med.threads import parallel_map

def total(count):
    assert torch.ones(1_000_000).isfinite().all()  # large enough for torch to use its own threads
    return sum(parallel_map(lambda number: time.sleep(0.01) or number, range(count)))

print(total(9))
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(total, [5]).get(30))
"""


def test_a_forked_child_has_a_pool_of_its_own():
    assert python(FORKING, OMP_NUM_THREADS="2") == ["36", "10"]


def test_limits_on_threads_nest_and_overlap_and_are_lifted_by_the_last():
    def counts():
        blas = {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}
        return max(blas), torch.get_num_threads()

    def overlap():
        with one_thread_each():
            entered.set()
            left.wait(30)
            seen.append(counts())

    def allow(count):
        torch.set_num_threads(count)
        threadpool_limits(count, user_api="blas")
        with threadpool_limits(count, user_api="blas"):
            pass  # lets other threads change it

    entered, left, seen = threading.Event(), threading.Event(), []
    before = torch.get_num_threads()
    allow(2)
    other = threading.Thread(target=overlap)
    with one_thread_each():
        with one_thread_each():
            other.start()
            entered.wait(30)
        seen.append(counts())
    left.set()
    other.join()
    seen.append(counts())
    allow(before)
    assert seen == [(1, 1), (1, 1), (2, 2)]


def test_a_rank_that_is_merely_inherited_means_nothing(tmp_path, monkeypatch):
    for name, value in {"RANK": "1", "WORLD_SIZE": "2", "TORCHELASTIC_RUN_ID": "theirs"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(os, "getsid", lambda process: os.getpid())
    monkeypatch.setattr(sys, "argv", ["hndf-med", "template", "--model", "pancreas", "--out", str(tmp_path / "t.ply")])
    assert main() == 0 and (tmp_path / "t.ply").exists()
    with ranks.sharing():
        assert (ranks.rank(), ranks.rank_count()) == (1, 2)
    assert (ranks.rank(), ranks.rank_count()) == (0, 1)


CALLEE = """
from typing import NamedTuple
from hndf_med.kernel_cache.jit import njit

STEP = 1
UNUSED = 5

class Pair(NamedTuple):
    first: int
    second: int

@njit(cache=True)
def advance(value):
    return value + STEP
"""
CALLER = """
from hndf_med.kernel_cache.jit import njit
from toy.callee import advance

@njit(cache=True)
def kernel(pair):
    return 10 * advance(pair.first)
"""


@pytest.mark.parametrize(
    ("old", "new", "result", "is_compiled_again"),
    [
        ("STEP = 1", "STEP = 2", 50, True),
        ("value + STEP", "value - STEP", 20, True),
        ("first: int\n    second", "second: int\n    first", 40, True),
        ("UNUSED = 5", "UNUSED = 6", 40, False),
    ],
)
def test_a_cached_kernel_follows_all_that_it_uses(old, new, result, is_compiled_again, tmp_path, monkeypatch):
    def run(callee):
        (tmp_path / "toy/callee.py").write_text(callee)
        for module in ("toy", "toy.callee", "toy.caller"):
            sys.modules.pop(module, None)
        from toy.callee import Pair
        from toy.caller import kernel

        return kernel(Pair(first=3, second=7)), bool(kernel.stats.cache_misses)

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy/caller.py").write_text(CALLER)
    assert run(CALLEE) == (40, True)
    assert run(CALLEE.replace(old, new)) == (result, is_compiled_again)


def test_compiling_is_announced_once_and_a_cached_kernel_is_not(tmp_path):
    (tmp_path / "toy.py").write_text(CALLEE)
    command = [sys.executable, "-c", "import toy; toy.advance(1); toy.advance(1.5)"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (tmp_path, Path(__file__).parents[1])))}
    runs = [subprocess.run(command, env=environment, capture_output=True, text=True, check=True) for _ in range(2)]
    assert [run.stderr.count("Compiling") for run in runs] == [1, 0]
