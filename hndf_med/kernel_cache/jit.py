"""Numba's `njit`, with a cache that is never stale.

Numba compiles the functions and constants that a kernel uses into it, but notices only changes to the kernel's own
file. Here the name of a cached kernel holds a hash of all that it uses, so changed code cannot find an old kernel.
"""

import hashlib
import logging
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

# What a sum of lanes means is found by type, and not by a name that could be followed from the kernel.
_LANES_FILES = sorted((Path(__file__).parents[1] / "lanes").glob("*.py"))
_EXTENSIONS = hashlib.sha256(b"".join(path.read_bytes() for path in _LANES_FILES)).hexdigest()

_logger = logging.getLogger(__name__)


def njit(*, cache: bool = False, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Numba's decorator, with its options. A kernel that makes no array should use `kernel`."""

    def decorate(function: Callable[..., Any]) -> Any:
        compiled = numba.njit(no_cfunc_wrapper=True, **options)(function)
        if cache and not numba.config.DISABLE_JIT:
            compiled._cache = _FreshCache(compiled)
        return compiled

    return decorate


def kernel(function: Callable[..., Any]) -> Any:
    """The decorator for a kernel that writes into arrays which it is given.

    Numba compiles each NumPy function afresh for the kernel that calls it, which takes longer than the kernel's own
    loops do. So the kernels that every registration needs leave the making of arrays to their callers.
    """
    return njit(cache=True, nogil=True, error_model="numpy", _nrt=False)(function)


def inline(function: Callable[..., Any]) -> Any:
    """The decorator for a part of a kernel. Python cannot call it, which saves most of the time of compiling it."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "_nrt": False}
    return njit(error_model="numpy", pipeline_class=_PartCompiler, **options)(function)


class _PartLibrary(JITCodeLibrary):
    """A part runs only within kernels, so it needs neither optimising nor machine code of its own."""

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        for module, linkage in ((self._shared_module, "linkonce_odr"), (self._final_module, "available_externally")):
            for function in module.functions:
                if not function.is_declaration:
                    function.linkage = linkage


class _PartCompiler(Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _PartLibrary(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        return super().define_pipelines()


@cache
def _explain_the_wait() -> None:
    _logger.warning("Compiling for this processor. That takes some seconds, and later runs use the result.")


class _FreshCache(FunctionCache):
    """The hash is taken on a kernel's first call, since what it uses may be defined further down its file."""

    def __init__(self, kernel: Any) -> None:
        super().__init__(kernel.py_func)
        self._kernel = kernel

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        self._choose_file(signature)
        if (compiled := super().load_overload(signature, target_context)) is None:
            _explain_the_wait()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        self._choose_file(signature)
        super().save_overload(signature, compiled)

    def _choose_file(self, signature: Any) -> None:
        parts = [_EXTENSIONS, *_describe(self._kernel, set()), *_describe_type(signature)]
        digest = hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16]
        self._cache_file = IndexDataCacheFile(self.cache_path, f"{self._impl.filename_base}-{digest}", digest)


def _describe(value: Any, seen: set[int]) -> Iterator[str]:
    """Text that changes whenever a value that a kernel uses would change its machine code."""
    if isinstance(value, numba.core.dispatcher.Dispatcher):
        yield from _describe(tuple(sorted(value.targetoptions.items())), seen)
        yield from _describe_function(value.py_func, seen)
    elif isinstance(value, FunctionType) and value.__module__.startswith("hndf_med."):
        yield from _describe_function(value, seen)
    elif isinstance(value, CodeType):
        yield value.co_code.hex() + repr(value.co_names)
        yield from _describe(value.co_consts, seen)
    elif isinstance(value, tuple | set | frozenset):
        yield repr(getattr(value, "_fields", len(value)))
        for item in value if isinstance(value, tuple) else sorted(value, key=repr):
            yield from _describe(item, seen)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
    elif isinstance(value, type):
        yield f"{value.__module__} {value.__qualname__} {getattr(value, '_fields', '')}"
    else:  # a number; or a module or a library's function, whose own text would hold a path or an address
        yield str(getattr(value, "__name__", None) or f"{type(value).__name__} {value!r}")


def _describe_function(function: FunctionType, seen: set[int]) -> Iterator[str]:
    yield function.__qualname__
    if id(function) in seen:
        return
    seen.add(id(function))

    enclosed = tuple(cell.cell_contents for cell in function.__closure__ or ())
    yield from _describe((function.__code__, function.__defaults__, enclosed), seen)

    names = sorted(_names(function.__code__))
    for scope in _scopes(function.__globals__, names):
        yield from _describe(tuple(scope[name] for name in names if name in scope), seen)


def _names(code: CodeType) -> set[str]:
    """The globals and attributes that some code looks up."""
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def _scopes(namespace: dict[str, Any], names: list[str]) -> list[dict[str, Any]]:
    """A function's globals, and those of its own package's modules that it names, as in `vectors.dot`."""
    package = namespace["__name__"].partition(".")[0]
    modules = (namespace.get(name) for name in names)
    own = (m for m in modules if isinstance(m, ModuleType) and m.__name__.partition(".")[0] == package)
    return [namespace, *map(vars, own)]


def _describe_type(kind: Any) -> Iterator[str]:
    """Numba's own text for a named tuple leaves out its fields, whose order is compiled into the kernel."""
    yield str(kind)
    if isinstance(kind, numba.types.BaseNamedTuple):
        yield from _describe(kind.instance_class, set())
    if isinstance(kind, tuple | numba.types.BaseTuple):
        for part in kind:
            yield from _describe_type(part)
