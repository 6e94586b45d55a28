"""Somewhere for Numba to keep compiled kernels.

Numba tries beside the source and then under the home folder, and refuses to define a kernel if both are read-only,
as they are in many containers and clusters.
"""

import os
import sys
from pathlib import Path


def ensure_kernel_cache() -> None:
    """Point NUMBA_CACHE_DIR at a temporary folder if it is unset and Numba's own places are read-only."""
    home_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111 (never raises)
    places = (Path(__file__).parents[1] / "__pycache__", home_cache / "numba")
    if os.environ.get("NUMBA_CACHE_DIR") or any(map(_can_write, places)):
        return
    os.environ["NUMBA_CACHE_DIR"] = str(_private_temporary_folder())
    if "numba" in sys.modules:
        sys.modules["numba"].config.reload_config()


def _can_write(folder: Path) -> bool:
    nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def _private_temporary_folder() -> Path:
    """The same one each time, so that kernels compile once. The cache holds code, so it must be this user's alone."""
    import tempfile

    folder = Path(tempfile.gettempdir(), f"hndf-med-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    is_private = status.st_uid == os.getuid() and not status.st_mode & 0o077
    return folder if is_private else Path(tempfile.mkdtemp(prefix="hndf-med-"))
