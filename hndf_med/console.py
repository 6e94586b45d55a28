"""How the command line and the bundles speak to the user."""

import errno
import logging
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hndf_med.errors import InputError, UsageError
from hndf_med.jobs.options import as_flags
from hndf_med.jobs.results import BatchResult
from hndf_med.ranks import rank

_REMEDIES = {
    errno.ENOSPC: "Free some space, and run the same command again to carry on.",
    errno.EDQUOT: "Free some space, and run the same command again to carry on.",
    errno.EFBIG: "Raise the limit on a file's size, or use another --out.",
    errno.EACCES: "Check its permissions, and those of its folder.",
    errno.EROFS: "Use another --out.",
    errno.ENAMETOOLONG: "Use a shorter name.",
    errno.ENOLCK: "Use an --out on a file system that can lock files.",
    errno.EMFILE: "Raise the limit on open files, or lower OMP_NUM_THREADS.",
}


class _WithFlags(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return as_flags(super().format(record))


@contextmanager
def speaking() -> Iterator[None]:
    """Show the package's log, and end with one line, not a traceback, on an error that the user can mend."""
    logger = logging.getLogger("hndf_med")
    level = logger.level
    propagate = logger.propagate

    handler = logging.StreamHandler()
    handler.setFormatter(_WithFlags())
    logger.addHandler(handler)
    logger.setLevel(logging.INFO if rank() == 0 else logging.ERROR)
    logger.propagate = False
    try:
        yield
    except UsageError as error:
        print(_error_line(error), file=sys.stderr)
        raise SystemExit(2) from None
    except (InputError, OSError, MemoryError, ImportError) as error:
        raise SystemExit(_error_line(error)) from None
    except KeyboardInterrupt:
        print("Interrupted. Run the same command again to carry on.", file=sys.stderr)
        raise SystemExit(130) from None
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate


def announce(result: Any) -> int:
    """Say what a job made, and return the exit status. Under torchrun, rank 0 answers for all."""
    if rank() != 0:
        return 0
    if not isinstance(result, BatchResult):
        _print_result(str(result))
        return 0

    for case in result.cases:
        if case.status != "ok":
            print(f"{case.status}: {case.title}: {case.message}", file=sys.stderr)
    counts = Counter(case.status for case in result.cases)
    tally = f"{counts['ok']} ok, {counts['warning']} warning, {counts['failed']} failed"
    _print_result(f"{tally}: {result.folder / 'summary.csv'}")
    return 1 if result.failed else 0


def _print_result(line: str) -> None:
    """Unlike standard error, standard output raises on a character that its encoding lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    print(line.encode(encoding, "backslashreplace").decode(encoding))


def _error_line(error: Exception) -> str:
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        remedy = _REMEDIES.get(error.errno or 0, "Check the path, its permissions and the free space, and run again.")
        text = f"{place}{error.strerror or error}. {remedy}"
    elif isinstance(error, MemoryError):
        text = "out of memory. Lower OMP_NUM_THREADS, so that fewer cases are worked on at once, and run again."
    elif isinstance(error, ImportError):
        text = f"a library cannot be loaded ({error}). Install {error.name or 'it'}, or install hndf-med again."
    else:
        text = str(error)
    return f"error: {as_flags(' '.join(text.split()))}"
