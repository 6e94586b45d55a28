"""Give a config's values the types that a function asks for.

`python -m monai.bundle run` parses each override as Python. So `false` stays a true string, `2024` is no path, and
`a,b` is a tuple. MONAI then turns each `#` in a text into `::`.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import is_dataclass
from difflib import get_close_matches
from pathlib import Path
from pydoc import locate
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from cyclopts import CycloptsError, convert

from hndf_med.console import speaking
from hndf_med.errors import InputError
from hndf_med.threads import one_thread_each

_REQUIRED = "???"
_KEYS = {"inputs": "data", "out": "output_dir"}  # where a config's key is not its argument's name


def checked(of: str, **arguments: Any) -> Any:
    """Call the function or class named `of`. A null leaves its default, and a mistake ends the run in one line."""
    with speaking(), one_thread_each():  # sums depend on the count of threads, and a bundle gives the command's bits
        return call(locate(of), arguments)


def call(function: Any, arguments: Mapping[str, Any]) -> Any:
    """`function(**arguments)`, with each value read as its parameter's type."""
    parameters = inspect.signature(function).parameters
    hints = _hints(function)
    typed = {}
    for name, value in arguments.items():
        if name not in parameters:
            raise _unknown(name, list(parameters))
        if value is not None:
            typed[name] = _typed(_KEYS.get(name, name), value, hints.get(name))
    return function(**typed)


def _hints(function: Callable[..., Any]) -> dict[str, Any]:
    is_plain_class = inspect.isclass(function) and not is_dataclass(function)
    return get_type_hints(function.__init__ if is_plain_class else function)


def _unknown(name: str, known: list[str]) -> InputError:
    close = get_close_matches(name, known, n=1)
    advice = f"Did you mean {close[0]}?" if close else f"It has {', '.join(known)}."
    return InputError(f"{name} is not a setting of this component. {advice}")


def _typed(name: str, value: Any, hint: Any) -> Any:
    if is_dataclass(value) and type(value).__module__ == "hndf_med.settings":
        return call(type(value), vars(value))

    values = list(value) if isinstance(value, list | tuple) else [value]
    if hint is None or not values or not all(isinstance(each, str | int | float | Path) for each in values):
        return value  # a component, such as a network
    if value == _REQUIRED:
        raise InputError(f"--{name} has no default. Give it after the config file.")

    kinds = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    if type(value) in kinds and not isinstance(value, str):
        return value
    if type(value) is int and float in kinds:
        return value
    if isinstance(value, float) and Path in kinds:
        raise InputError(f"--{name} was read as the number {value}. Start the path with ./")

    words = _words(values, takes_several=any(get_origin(kind) in (Sequence, tuple) for kind in kinds))
    try:
        return convert(hint, words)
    except CycloptsError as error:
        raise InputError(f"--{name} cannot be {','.join(words)}. {error}") from error


def _words(values: list[Any], *, takes_several: bool) -> list[str]:
    """The text as it was typed. Commas part several values, unless they belong to a path that exists."""
    words = [str(value).replace("::", "#") if isinstance(value, str) else str(value) for value in values]
    whole = ",".join(words)
    if not takes_several or Path(whole).exists():
        return [whole]
    return words if len(words) > 1 else whole.strip("[]()").split(",")
