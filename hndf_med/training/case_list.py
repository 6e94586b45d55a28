"""The list of a model's training cases. It names patients, so it lies beside the model's folder and never in it."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from hndf_med.errors import InputError
from hndf_med.io.tables import read_table, write_table

CASE_LIST = "cohort.csv"


@dataclass(frozen=True)
class Outcome:
    """What became of one case. The scores are those of its fit to the finished model, if it came that far."""

    case: str
    status: str = "ok"
    message: str = ""
    dice: float | None = None
    assd_mm: float | None = None


_ORGAN = "organ"  # a further column, in a model of several
_COLUMNS = [field.name for field in fields(Outcome)]


def left_out(reasons: Mapping[str, str]) -> list[Outcome]:
    """The outcomes of the cases that these reasons, by their names, speak against."""
    return [Outcome(case, "left out", reason) for case, reason in reasons.items()]


def beside(folder: Path, pattern: str) -> Path:
    """The folder's neighbour whose name is `pattern`, with the folder's own name in its braces."""
    folder = Path(folder).resolve()
    if not folder.name:
        raise InputError(f"{folder}: leaves no place beside it for the list of cases. Give a folder within it.")
    return folder.with_name(pattern.format(folder.name))


def case_list_path(folder: Path) -> Path:
    """MODEL.cohort.csv, for the folder MODEL."""
    return beside(folder, "{}." + CASE_LIST)


def is_case_list(path: Path) -> bool:
    """Whether a training wrote this file, and nobody has added columns of their own since."""
    with suppress(InputError):
        return all([key for key in row if key != _ORGAN] == _COLUMNS for row in read_table(path, required=_COLUMNS))
    return False


def write_case_list(folder: Path, outcomes: Mapping[str, Iterable[Outcome]], *, adding: bool) -> None:
    """Of each organ's outcomes. When `adding` to a model, the cases that made it stay in the list."""
    path = case_list_path(folder)
    rows: list[Mapping[str, Any]] = [*read_table(path)] if adding and is_case_list(path) else []
    for organ, own in outcomes.items():
        named = {_ORGAN: organ} if len(outcomes) > 1 else {}
        rows += [{"case": outcome.case} | named | asdict(outcome) for outcome in own]

    latest = {(row["case"], row.get(_ORGAN)): row for row in rows}
    write_table(path, sorted(latest.values(), key=lambda row: row["case"]))
