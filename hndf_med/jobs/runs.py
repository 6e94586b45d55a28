"""One run of a job in its output folder: whose the folder is, and the record of what the run wrote there."""

import json
import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, is_dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from hndf_med import __version__
from hndf_med.errors import InputError
from hndf_med.io.records import RUN_RECORD, SUMMARY, Record, publish, read_record, staging

_LIBRARIES = ("numpy", "scipy", "numba", "torch", "monai", "nibabel")


@contextmanager
def one_run(command: str, out: Path, settings: Mapping[str, Any], *, overwrite: bool = False) -> Iterator[Path]:
    """Yield an empty folder whose files, if the block succeeds, replace those of the last such run in `out`.

    run.json records the versions and the settings.
    """
    check_folder(command, out, overwrite=overwrite)
    versions = {"hndf-med": __version__, "python": platform.python_version(), **{n: version(n) for n in _LIBRARIES}}
    record = Record(as_json({"command": command, "settings": settings, "versions": versions}))
    is_new = not out.exists()
    try:
        with staging(out, "run") as staged:
            yield staged
            publish(staged, out, out / RUN_RECORD, record, overwrite=overwrite)
    finally:
        if is_new and out.is_dir() and not any(out.iterdir()):
            out.rmdir()


def changed_settings(out: Path, settings: Mapping[str, Any]) -> dict[str, Any] | None:
    """The settings of the last run in `out` that differ from these, with their old values; None if there was none."""
    if (run := read_record(out / RUN_RECORD)) is None:
        return None
    old = run.origin["settings"]
    return {key: old.get(key) for key, value in as_json(settings).items() if old.get(key) != value}


def check_folder(command: str, out: Path, *, overwrite: bool) -> None:
    if out.is_file():
        raise InputError(f"{out}: is a file. Give a folder as --out.")
    run = read_record(out / RUN_RECORD)
    if run and run.origin["command"] != command:
        raise InputError(f"{out}: holds the results of {run.origin['command']}. Use another --out.")
    for name in (RUN_RECORD, SUMMARY):
        if not run and (out / name).exists() and not overwrite:
            raise InputError(f"{out / name}: was not written by {command}. Use another --out, or --overwrite.")


def as_json(value: Any) -> Any:
    """The value as it will read back from a record."""

    def plain(item: Any) -> Any:
        if is_dataclass(item) and not isinstance(item, type):
            return asdict(item)
        if isinstance(item, Path):  # a link's own name is kept, since its suffix tells the format
            return str(item.resolve() if item.is_dir() else item.parent.resolve() / item.name)
        return item.tolist()

    return json.loads(json.dumps(value, default=plain))
