"""Options that several jobs have, and how messages name them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

if TYPE_CHECKING:
    from hndf_med.api.model import Model

    ModelOption: TypeAlias = str | Path | Model
else:  # the command line reads this hint, and must not wait for torch
    ModelOption = str | Path

Inputs: TypeAlias = Sequence[str | Path] | str | Path
Labels: TypeAlias = Sequence[str | int] | str | int
Split: TypeAlias = Literal["training", "validation", "test", "all"]
MeshFormat: TypeAlias = Literal["vtp", "vtk", "ply", "obj", "stl"]

STL_WARNING = "warning: STL does not number its vertices, so these meshes lose their correspondence."

_KEYWORD = re.compile(r"`(?P<name>[a-z][a-z_]*)=(?P<value>[^`]*)`")


def as_flags(message: str) -> str:
    """Spell the options in a message as the command line does.

    The layers below name them as Python keywords in backticks. `flip='up-down'` becomes --flip up-down, `label=[1, 2]`
    becomes --label 1 2, `fid=False` becomes --no-fid, and both `masks=True` and the bare `label=` lose their value.
    """

    def flag(keyword: re.Match[str]) -> str:
        name = keyword["name"].strip("_").replace("_", "-")
        if keyword["value"] == "False":
            return f"--no-{name}"
        value = re.sub(r"^True$|['\[\],]", "", keyword["value"])
        return f"--{name} {value}".strip()

    return _KEYWORD.sub(flag, message)


def naming_once(path: str | Path, error: Exception) -> str:
    """The error's message, starting with the file that it is about."""
    return str(error) if str(error).startswith(str(path)) else f"{path}: {error}"
