"""Records of the files that a run wrote, so that a later run can tell what is done and what is the user's."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from hndf_med.errors import InputError
from hndf_med.io.cases import Case
from hndf_med.io.files import atomic, has_content

FORMAT_VERSION = 2  # since version 1, a row may hold a line for each organ
RUN_RECORD = "run.json"
SUMMARY = "summary.csv"
LONGEST_NAME = 240  # bytes; file systems allow 255, and a case's files need room for their suffixes


@dataclass(frozen=True)
class Record:
    """What was made, and from what: by a whole run, in run.json, or for one case, in records/CASE.json.

    The fields are the file's layout. Read them through the properties, which also know older files.

    Attributes:
        origin: Everything that the files depend on, as JSON values.
        row: A case's line in the summary.
        files: The hash of each file, by its path within the folder.
    """

    origin: dict[str, Any]
    row: dict[str, Any] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)

    @property
    def command(self) -> str:
        """The job whose run this was."""
        return str(self.origin.get("command", ""))

    @property
    def settings(self) -> dict[str, Any]:
        """What the job gave as its settings."""
        return dict(self.origin.get("settings", {}))

    @property
    def inputs(self) -> list[str]:
        """The files within the folder that its runs have taken as inputs."""
        return list(self.origin.get("inputs", ()))

    @property
    def name(self) -> str:
        return str(self.origin["case"]["name"])

    @property
    def source(self) -> Path | None:
        """Where the case's input lay. None for work that has no input."""
        path = self.origin.get("case", {}).get("path")
        return Path(path) if path else None

    @property
    def case(self) -> Case:
        """The case's input, as it was given."""
        return Case(**self.origin["case"] | {"path": self.source})

    @property
    def content(self) -> str | None:
        """The hash of the case's input, if that could be read."""
        return self.origin.get("content")

    @property
    def extras(self) -> list[str]:
        """The optional outputs that were asked for."""
        return list(self.origin.get("extras", ()))

    @property
    def fingerprint(self) -> str:
        """Equal for copies of one organ; empty if the job gave none."""
        return str(self.origin.get("fingerprint", ""))

    @property
    def arrival(self) -> int:
        """Larger for cases that a later run brought to the folder."""
        return int(self.origin.get("arrival", 0))

    @property
    def failed(self) -> bool:
        return self.row.get("status") == "failed"

    def came_from(self, origin: Mapping[str, Any]) -> bool:
        """Whether the record agrees with all that `origin` holds."""
        return all(self.origin.get(key) == value for key, value in origin.items())

    def is_intact(self, folder: Path) -> bool:
        """Whether all the files are as they were written."""
        return all(has_content(folder / name, digest) for name, digest in self.files.items())


def record_path(folder: Path, case: str) -> Path:
    """A name that is too long for a file is shortened, so that its failure can be recorded."""
    encoded = os.fsencode(case)
    if len(encoded) > LONGEST_NAME + len(".json"):
        case = f"{case[:40]}-{hashlib.sha256(encoded).hexdigest()[:16]}"
    return folder / "records" / f"{case}.json"


def read_record(path: Path) -> Record | None:
    """None when there is no such file, or it is not a record, as when it is another tool's run.json."""
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
        version = content.pop("hndf_med_format")
        if version <= FORMAT_VERSION:
            return Record(**content)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError, KeyError, TypeError, AttributeError):
        return None
    raise InputError(f"{path}: written by a newer hndf-med (format {version}). Upgrade hndf-med.")


def write_record(path: Path, record: Record) -> None:
    with atomic(path) as temporary:
        content = {"hndf_med_format": FORMAT_VERSION, **asdict(record)}
        temporary.write_text(json.dumps(content, indent=1), encoding="utf-8")


def read_run(folder: Path) -> Record | None:
    """The record of the last run in a folder. None if no job has written there."""
    return read_record(folder / RUN_RECORD)


def case_records(folder: Path) -> dict[str, Record]:
    records = map(read_record, sorted(folder.glob("records/[!.]*.json")))
    return {record.name: record for record in records if record}


def written_files(folder: Path) -> dict[Path, Record]:
    """The files that hndf-med wrote in a folder, each with the record that lists it."""
    if (run := read_run(folder)) is None:
        return {}
    records = (run, *case_records(folder).values())
    root = folder.resolve()
    return {
        folder / name: record
        for record in records
        for name in record.files
        if root / name != record.source  # early versions could write over an input, which may have been restored since
    }
