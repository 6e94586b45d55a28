"""One run of a job in its output folder: whose the folder is, and the record of what the run wrote there."""

import json
import platform
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import asdict, is_dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from hndf_med import __version__
from hndf_med.errors import InputError
from hndf_med.io.files import place_of
from hndf_med.io.locks import Claim, folder_lock, live_claims, workspace
from hndf_med.io.protection import Given, ProtectedFiles
from hndf_med.io.publishing import Destination
from hndf_med.io.records import RUN_RECORD, SUMMARY, Record, read_run
from hndf_med.ranks import on_first_rank

_LIBRARIES = ("numpy", "scipy", "numba", "torch", "monai", "nibabel")

_occupied: ContextVar[tuple[Path, Path] | None] = ContextVar("the folder and its workspace", default=None)


@contextmanager
def one_run(
    command: str, out: Path, settings: Mapping[str, Any], *, inputs: Iterable[Given] = (), overwrite: bool = False
) -> Iterator[Path]:
    """Yield an empty folder whose files, if the block succeeds, replace those of the last such run in `out`.

    Meanwhile no other run can start there. run.json records the versions and the settings.

    Args:
        command: The job's name. A folder belongs to one job.
        out: The output folder.
        settings: All that the results depend on: JSON values, paths and dataclasses.
        inputs: Every case, file and folder that the job reads. None of them is ever replaced or removed.
        overwrite: Replace other files that the job did not write.
    """
    with _alone_in(command, out) as scratch:
        destination = check_folder(command, out, inputs=inputs, overwrite=overwrite)
        with staging(scratch) as staged:
            yield staged
            publish_run(staged, destination, command, settings)


@contextmanager
def occupying(command: str, out: Path) -> Iterator[None]:
    """Keep other runs out of a folder during long work that ends in `one_run`. All ranks enter it together."""
    with ExitStack() as stack:
        on_first_rank(lambda: stack.enter_context(_alone_in(command, out)))
        yield


def check_file(out: Path, *, inputs: Iterable[Given]) -> None:
    """For a job that writes a single file: refuse one that is an input. Call it before advising --overwrite."""
    if out.is_dir():
        raise InputError(f"{out}: is a folder. Give a file as --out.")
    ProtectedFiles(inputs, out).refuse(out)


def check_folder(command: str, out: Path, *, inputs: Iterable[Given] = (), overwrite: bool) -> Destination:
    """Refuse a folder that is another job's, or another tool's."""
    _require_folder(out)
    run = read_run(out)
    if run and run.command != command:
        raise InputError(f"{out}: holds the results of {run.command}. Use another --out.")

    destination = Destination(out, ProtectedFiles(inputs, out), overwrite)
    if run is None:
        destination.check([out / RUN_RECORD, out / SUMMARY], ours=set())
    return destination


def changed_settings(out: Path, settings: Mapping[str, Any]) -> dict[str, Any] | None:
    """The settings of the last run in `out` that differ from these, with their old values; None if there was none."""
    if (run := read_run(out)) is None:
        return None
    return {key: run.settings.get(key) for key, value in as_json(settings).items() if run.settings.get(key) != value}


def publish_run(staged: Path, destination: Destination, command: str, settings: Mapping[str, Any]) -> None:
    """Put the staged files in place of those that run.json lists."""
    origin = {"command": command, "settings": settings, "versions": _versions()}

    last = read_run(destination.folder)  # which a run beside this one may have written since this one began
    remembered = [name for name in last.inputs if (destination.folder / name).exists()] if last else []
    if inputs := sorted({*remembered, *destination.inputs.within_out}):
        origin["inputs"] = inputs

    destination.publish(staged, destination.folder / RUN_RECORD, Record(as_json(origin)))


@contextmanager
def staging(scratch: Path) -> Iterator[Path]:
    """An empty folder within a run's workspace."""
    path = scratch / uuid.uuid4().hex[:12]
    path.mkdir()
    try:
        yield path
    except OSError as error:  # the user knows a file by the place that it was meant for
        if isinstance(error.filename, str):
            error.filename = error.filename.replace(str(path), str(scratch.parent), 1)
        raise
    finally:
        shutil.rmtree(path, ignore_errors=True)


@contextmanager
def output_folder(out: Path) -> Iterator[None]:
    """Make the folder, and remove it again if the run leaves nothing in it."""
    _require_folder(out)
    is_new = not out.exists()
    out.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        if is_new:
            with suppress(OSError):  # it is not empty
                out.rmdir()


def refuse_rivals(out: Path, claim: Claim, others: Sequence[Claim]) -> None:
    """Runs work side by side only if they are of one job, and agree on what all of a folder's cases must share."""
    for other in others:
        if claim.shared is None or (other.command, other.shared) != (claim.command, claim.shared):
            raise InputError(f"{out}: another {other.command} is writing there. Wait for it, or use another --out.")


def as_json(value: Any) -> Any:
    """The value as it will read back from a record."""

    def plain(item: Any) -> Any:
        if is_dataclass(item) and not isinstance(item, type):
            return asdict(item)
        if isinstance(item, Path):
            return str(place_of(item))
        return item.tolist()

    return json.loads(json.dumps(value, default=plain))


@contextmanager
def _alone_in(command: str, out: Path) -> Iterator[Path]:
    """The workspace of the only run in `out`. A caller that has one there already goes on with it."""
    occupied = _occupied.get()
    if occupied and occupied[0] == out.resolve():
        yield occupied[1]
        return

    claim = Claim(command)
    with output_folder(out), ExitStack() as stack:
        with folder_lock(out):
            refuse_rivals(out, claim, live_claims(out))
            scratch = stack.enter_context(workspace(out, claim))
        stack.callback(_occupied.reset, _occupied.set((out.resolve(), scratch)))
        yield scratch


def _require_folder(out: Path) -> None:
    if out.is_file():
        raise InputError(f"{out}: is a file. Give a folder as --out.")


@cache
def _versions() -> dict[str, str]:
    return {"hndf-med": __version__, "python": platform.python_version(), **{n: version(n) for n in _LIBRARIES}}
