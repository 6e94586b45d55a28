"""Writes that are all or nothing, hashes of content, and versioned array files."""

import hashlib
import json
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Array

_HEADER = "header"
_PROBE_BYTES = 1 << 20  # more than a file system's block, whose unused end would take a smaller write


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden file beside `path`, with the same suffixes, that takes its place if the block succeeds.

    If the system refuses the write, as on a full disk, the error is an OSError that names `path`, whoever wrote.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".partial-{uuid.uuid4().hex[:12]}-{path.name[-40:].lower()}")  # ITK wants lower case
    try:
        yield temporary
        temporary.replace(path)
    except InputError:
        raise
    except Exception as error:
        if refusal := _system_error(error) or _refusal_to_grow(temporary):
            raise OSError(refusal.errno, refusal.strerror, str(path)) from error
        raise
    finally:
        temporary.unlink(missing_ok=True)


def _system_error(error: BaseException | None) -> OSError | None:
    """The system's own error, which torch hides behind one of its own."""
    while error and not (isinstance(error, OSError) and error.errno):
        error = error.__context__
    return error if isinstance(error, OSError) else None


def _refusal_to_grow(file: Path) -> OSError | None:
    """Why a file cannot be added to. ITK and NumPy say that a write failed, but not that the disk is full."""
    try:
        with file.open("ab") as stream:
            stream.write(bytes(_PROBE_BYTES))
    except OSError as error:
        return error
    return None


def file_id(path: Path) -> tuple[int, int] | None:
    """Equal for all the links to a file and all the spellings of its path. None if there is no such file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def place_of(path: Path) -> Path:
    """One spelling of a path. A link to a file keeps its own name, since that tells the format and names the case."""
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def require_file(path: Path) -> Path:
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    if path.stat().st_size == 0:
        raise InputError(f"{path}: the file is empty (0 bytes). Copy or export it again.")
    return path


@contextmanager
def decoding(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a library raises on a broken file into one line."""
    require_file(path)
    try:
        yield
    except (InputError, MemoryError, ImportError):
        raise
    except PermissionError as error:
        raise InputError(f"{path}: permission denied. Make the file readable.") from error
    except Exception as error:
        raise InputError(f"{path}: cut short, damaged or not {kind}. Copy or export it again.") from error


def content_hash(path: Path) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def has_content(path: Path, digest: str) -> bool:
    return path.is_file() and content_hash(path) == digest


def backup_name(path: Path) -> Path:
    """The first of PATH.bak1, PATH.bak2 and so on that is free."""
    backups = (path.with_name(f"{path.name}.bak{number}") for number in count(1))
    return next(backup for backup in backups if not backup.exists())


def write_arrays(path: Path, kind: str, version: int, arrays: Mapping[str, Array], meta: Mapping[str, Any]) -> None:
    """Write a NumPy `.npz` whose `header` entry is JSON text. The same content gives the same bytes."""
    header = np.array(json.dumps({"kind": kind, "version": version, "meta": dict(meta)}))
    with atomic(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, array in {_HEADER: header, **arrays}.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, np.asanyarray(array), allow_pickle=False)


def read_arrays(path: Path, kind: str, version: int) -> tuple[dict[str, Array], dict[str, Any]]:
    """Read what `write_arrays` wrote at `version` or before. Nothing is unpickled."""
    with decoding(path, f"an hndf-med {kind} file"), Path(path).open("rb") as file, np.load(file) as archive:
        header = json.loads(str(archive[_HEADER]))
        if header["kind"] != kind:
            raise InputError(f"{path}: holds '{header['kind']}' data, not '{kind}'. Check the path.")
        if header["version"] > version:
            raise InputError(
                f"{path}: written by a newer hndf-med (format {header['version']}; this one reads up to {version}). "
                "Upgrade hndf-med."
            )
        return {name: archive[name] for name in archive.files if name != _HEADER}, header["meta"]
