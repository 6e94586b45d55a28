"""Progress of long work, on standard error."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

from hndf_med.ranks import rank

Item = TypeVar("Item")


def progress(iterable: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    """Yield the items under a bar. Quick work shows none, a log file gets few updates, and only rank 0 draws."""
    interval_s = 0.2 if sys.stderr.isatty() else 15.0
    quiet = rank() != 0
    return tqdm(iterable, description, total, delay=1.0, mininterval=interval_s, maxinterval=60.0, disable=quiet)
