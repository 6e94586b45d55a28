"""A file that has been read and checked once, and can then be written for any number of targets."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hndf_med.errors import InputError
from hndf_med.propagation.organs import MappedOrgan


@dataclass(frozen=True)
class Transferred:
    """What was measured on one target, and reasons to doubt the file that it got."""

    values: Mapping[str, float] = field(default_factory=dict)
    warnings: Sequence[str] = ()


def left_out(organs: Iterable[str], case: MappedOrgan) -> list[str]:
    return [f"what belongs to {name} is left out, since {case.case} has no mesh of it" for name in organs]


def reaching(organs: Sequence[str], target: MappedOrgan) -> tuple[list[str], list[str]]:
    """Those of the `organs` that the target has, and a warning for each of the others."""
    shared = [name for name in organs if name in target.organs]
    losses = left_out([name for name in organs if name not in shared], target)
    if not shared:
        raise InputError(f"nothing can be carried: {'; '.join(losses)}.")
    return shared, losses


@dataclass(frozen=True)
class Transferable:
    """Landmarks, a mesh, labels or an image, on the organ that they belong to.

    Attributes:
        suffix: Of the files that `write` makes.
        write: Carries the content to a target, and writes it to a path.
        columns: The keys of the values that `write` returns.
        warnings: Reasons to doubt the file, whatever the target.
        organs: The names of the organs whose maps it goes by.
    """

    suffix: str
    write: Callable[[MappedOrgan, Path], Transferred]
    columns: Sequence[str] = ()
    warnings: Sequence[str] = ()
    organs: Sequence[str] = ("",)
