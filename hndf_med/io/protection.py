"""An input is never a target: the files that no run may replace or remove, whatever its options."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeAlias

from hndf_med.errors import InputError
from hndf_med.io.cases import Case
from hndf_med.io.discovery import ListedCase
from hndf_med.io.files import file_id
from hndf_med.io.records import RUN_RECORD, case_records, read_run, written_files

Given: TypeAlias = Case | str | Path | None


class InputInTheWayError(InputError):
    """A result would take the place of an input."""


class ProtectedFiles:
    """The inputs of a run that writes to `out`, and those of the runs before it there.

    Args:
        inputs: Cases, files and folders. A folder of results stands for those results, and any other folder for all
            that it holds. None and paths that do not exist, such as a shipped model's name, are passed over.
        out: The output folder or file.
    """

    def __init__(self, inputs: Iterable[Given], out: Path) -> None:
        results = set(map(file_id, [out / RUN_RECORD, *written_files(out)]))
        named: list[Path] = []
        in_folders: list[Path] = []
        for given in filter(None, inputs):
            if isinstance(given, Case):
                named += given.files
                if isinstance(given, ListedCase) and given.manifest:
                    named.append(given.manifest)
            elif (path := Path(given).expanduser()).is_dir():
                in_folders += _folder_files(path)
            else:
                named.append(path)

        # What this folder's runs wrote stays theirs to replace, unless this very run names it as an input.
        lasting = [file for file in (*named, *in_folders, *_earlier_inputs(out)) if file_id(file) not in results]
        earlier_cases = (record for record in case_records(out).values() if record.source and file_id(record.source))
        sources = [file for record in earlier_cases for file in record.case.files]

        self._ids = set(map(file_id, (*named, *lasting, *sources))) - {None}
        self.within_out = _relative_names(lasting, out)

    def __contains__(self, path: Path) -> bool:
        return file_id(path) in self._ids

    def refuse(self, target: Path) -> None:
        """Raise if writing `target` would replace an input."""
        if target in self:
            raise InputInTheWayError(f"{target}: is an input, and no option replaces an input. Use another `out=`.")


def _folder_files(folder: Path) -> list[Path]:
    if read_run(folder):
        return [folder / RUN_RECORD, *written_files(folder)]
    return [Path(parent, name) for parent, _, names in os.walk(folder) for name in names]


def _earlier_inputs(out: Path) -> Iterator[Path]:
    if run := read_run(out):
        yield from (out / name for name in run.inputs)


def _relative_names(files: Iterable[Path], folder: Path) -> list[str]:
    """Those of the files that lie in the folder, by their paths from there, which still hold once it has moved."""
    root = folder.resolve()
    places = (file.resolve() for file in files if file_id(file))
    return sorted({place.relative_to(root).as_posix() for place in places if place.is_relative_to(root)})
