"""Cases that a later step does not use, and why."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class LeftOut:
    """A case, or a row of the subjects table, that is missing from some part of a result."""

    name: str
    reason: str


def set_aside(warnings: Mapping[str, str]) -> tuple[LeftOut, ...]:
    return tuple(LeftOut(case, f"registration warned: {warning}") for case, warning in warnings.items())
