"""CUDA graphs. A round of a fit is thousands of small kernels, and Python cannot launch them as fast as they run."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

Given = TypeVar("Given")
Result = TypeVar("Result")


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    outputs: Any


class Recorder:
    """Runs pure functions of nested tuples of tensors, each recorded once for a set of sizes.

    The recordings share their memory. So one thread calls at a time, and a result lasts only until the next call.
    They run in a stream of their own, so that other threads' small jobs do not queue behind them.
    """

    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.Stream(device)
        self._pool = torch.cuda.graph_pool_handle()
        self._recordings: dict[Hashable, _Recording] = {}

    def __call__(self, function: Callable[[Given], Result], given: Given) -> Result:
        tensors = tree_leaves(given)
        key = (function, *(tensor.shape for tensor in tensors))

        self._stream.wait_stream(torch.cuda.current_stream(self._stream.device))
        with torch.cuda.device(self._stream.device), torch.cuda.stream(self._stream):
            if key not in self._recordings:
                self._recordings[key] = self._record(function, tree_map(torch.clone, given))

            graph, inputs, outputs = self._recordings[key]
            torch._foreach_copy_(inputs, tensors)
            graph.replay()
        self._stream.synchronize()

        result: Result = outputs
        return result

    def _record(self, function: Callable[[Given], Result], given: Given) -> _Recording:
        function(given)  # kernels cannot be compiled or loaded during a recording

        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
            outputs = tree_map(torch.clone, function(given))  # so that no output is an input, which a call overwrites
        return _Recording(graph, tree_leaves(given), outputs)
