"""A file that has been read and checked once, and can then be written for any number of targets."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hndf_med.propagation.organs import MappedOrgan


@dataclass(frozen=True)
class Transferred:
    """What was measured on one target, and reasons to doubt the file that it got."""

    values: Mapping[str, float] = field(default_factory=dict)
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class Transferable:
    """Landmarks, a mesh, labels or an image, on the organ that they belong to.

    Attributes:
        suffix: Of the files that `write` makes.
        write: Carries the content to a target, and writes it to a path.
        columns: The keys of the values that `write` returns.
        warnings: Reasons to doubt the file, whatever the target.
    """

    suffix: str
    write: Callable[[MappedOrgan, Path], Transferred]
    columns: Sequence[str] = ()
    warnings: Sequence[str] = ()
