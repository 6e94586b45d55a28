"""What a job that works case by case returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from hndf_med.jobs.options import as_flags


@dataclass(frozen=True)
class CaseResult:
    """One line of summary.csv. `values` holds its further columns, such as `dice`."""

    case: str
    status: Literal["ok", "warning", "failed"]
    message: str = ""
    values: Mapping[str, float | str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "message", as_flags(self.message))


@dataclass(frozen=True)
class BatchResult:
    """The cases that a batch was given, and the folder that holds their files and summary.csv."""

    folder: Path
    cases: tuple[CaseResult, ...]

    @property
    def failed(self) -> tuple[CaseResult, ...]:
        return tuple(case for case in self.cases if case.status == "failed")
