"""How runs that meet in one folder take turns. The system frees a lock when its process ends, however it ends."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

_WORKSPACE = ".partial-"
_LOCK = ".lock-"
_CLAIM = "claim.json"


class BusyError(Exception):
    """Another run holds the lock."""


@dataclass(frozen=True)
class Claim:
    """What a run that is under way tells other runs.

    Attributes:
        command: The job.
        shared: The settings that a run must have in common with it to work beside it. None if no other run may.
        sources: Where the input lies of each case that it has named.
    """

    command: str
    shared: dict[str, Any] | None = None
    sources: dict[str, str | None] = field(default_factory=dict)


@contextmanager
def folder_lock(folder: Path) -> Iterator[None]:
    """Wait for a turn to name cases, or to write the files that all of a folder's runs share."""
    with _holding(folder / f"{_LOCK}folder", wait=True):
        yield


@contextmanager
def case_lock(folder: Path, name: str, *, wait: bool) -> Iterator[None]:
    """Be the only one who works on a case. Without `wait`, raises BusyError if someone else does."""
    with _holding(folder / f"{_LOCK}{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}", wait=wait):
        yield


@contextmanager
def workspace(folder: Path, claim: Claim) -> Iterator[Path]:
    """A hidden folder to write in, which shows `claim` to other runs while it lasts. Enter it under `folder_lock`."""
    path = folder / f"{_WORKSPACE}{uuid.uuid4().hex[:12]}"
    with _holding(_lock_of(path), wait=True):
        try:
            path.mkdir()
            (path / _CLAIM).write_text(json.dumps(asdict(claim)), encoding="utf-8")
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)


def live_claims(folder: Path) -> list[Claim]:
    """The claims of the runs under way. What killed runs have left is cleared up. Call it under `folder_lock`."""
    claims = []
    for path in filter(Path.is_dir, list(folder.glob(f"{_WORKSPACE}*"))):
        try:
            with _holding(_lock_of(path), wait=False):
                shutil.rmtree(path, ignore_errors=True)
        except BusyError:
            with suppress(FileNotFoundError):  # that run has just ended
                claims.append(Claim(**json.loads((path / _CLAIM).read_text(encoding="utf-8"))))

    for path in list(folder.glob(f"{_LOCK}*")):
        with suppress(BusyError), _holding(path, wait=False):
            pass  # letting go of a lock removes its file
    return claims


def _lock_of(workspace: Path) -> Path:
    return workspace.with_name(_LOCK + workspace.name.removeprefix(_WORKSPACE))


@contextmanager
def _holding(path: Path, *, wait: bool) -> Iterator[None]:
    lock = FileLock(path, blocking=wait)
    try:
        lock.acquire()
    except Timeout:
        raise BusyError from None
    try:
        yield
    finally:
        # Removed while it is still held: filelock lets go of a file that was removed before it won it, and tries again.
        with suppress(OSError):  # Windows removes no open file, and there filelock removes it afterwards
            path.unlink()
        lock.release()
