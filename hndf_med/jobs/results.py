"""What a job that works case by case returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from hndf_med.jobs.options import as_flags


@dataclass(frozen=True)
class CaseResult:
    """One line of summary.csv.

    Attributes:
        case: The case's name.
        status: With a warning there are results, which deserve a look. A case that failed has none.
        message: Why it failed, or its warnings, joined by "; ".
        values: The further columns, such as `dice`.
        fingerprint: Equal for copies of one organ. A batch warns of each copy after the first.
        organ: Which organ this line is for, if the model has several.
        organs: The lines of a case with several organs. Only a job's work gives such a result.
    """

    case: str
    status: Literal["ok", "warning", "failed"]
    message: str = ""
    values: Mapping[str, float | str] = field(default_factory=dict)
    fingerprint: str = field(default="", repr=False)
    organ: str = ""
    organs: tuple["CaseResult", ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "message", as_flags(self.message))
        values = {key: as_flags(value) if isinstance(value, str) else value for key, value in self.values.items()}
        object.__setattr__(self, "values", values)

    @staticmethod
    def of_organs(case: str, organs: Mapping[str, "CaseResult"]) -> "CaseResult":
        """The result of a case with a line for each organ. It has failed only if all of them have."""
        lines = tuple(replace(line, organ=organ) for organ, line in organs.items())
        if all(line.status == "failed" for line in lines):
            return CaseResult(case, "failed", organs=lines)
        return CaseResult(case, "ok", fingerprint="".join(line.fingerprint[:16] for line in lines), organs=lines)

    @property
    def lines(self) -> tuple["CaseResult", ...]:
        return self.organs or (self,)

    @property
    def title(self) -> str:
        return f"{self.case}, {self.organ}" if self.organ else self.case

    def warned(self, warning: str) -> "CaseResult":
        """The same result, with one more warning."""
        return replace(self, status="warning", message="; ".join(filter(None, (self.message, warning))))


@dataclass(frozen=True)
class BatchResult:
    """What a job that works case by case returns.

    Attributes:
        folder: The output folder, which holds the cases' files and summary.csv.
        cases: A line of that summary for each case that the job was given.
    """

    folder: Path
    cases: tuple[CaseResult, ...]

    @property
    def failed(self) -> tuple[CaseResult, ...]:
        """The lines whose status is "failed"."""
        return tuple(case for case in self.cases if case.status == "failed")
