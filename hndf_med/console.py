"""How the command line and the bundles speak to the user."""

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


@contextmanager
def speaking() -> Iterator[None]:
    """Show the package's log, and end with one line, not a traceback, on an error that the user can mend."""
    logger, handler = logging.getLogger("hndf_med"), logging.StreamHandler()
    level, propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO if rank() == 0 else logging.ERROR)
    logger.propagate = False
    try:
        yield
    except UsageError as error:
        print(f"error: {as_flags(str(error))}", file=sys.stderr)
        raise SystemExit(2) from None
    except InputError as error:
        raise SystemExit(f"error: {as_flags(' '.join(str(error).split()))}") from None
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        advice = "Check the path, its permissions and the free space, and run again."
        raise SystemExit(f"error: {place}{error.strerror or error}. {advice}") from None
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
        print(result)
        return 0
    for case in result.cases:
        if case.status != "ok":
            print(f"{case.status}: {case.case}: {case.message}", file=sys.stderr)
    counts = Counter(case.status for case in result.cases)
    print(f"{counts['ok']} ok, {counts['warning']} warning, {counts['failed']} failed: {result.folder / 'summary.csv'}")
    return 1 if result.failed else 0
