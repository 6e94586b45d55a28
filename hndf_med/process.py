"""Settings for a process that is the command line's own. A program that imports the package keeps its own."""

import atexit
import ctypes
import gc
import platform

# Parameters of glibc's mallopt.
_TRIM_THRESHOLD = -1
_MMAP_THRESHOLD = -3

_KEPT_BYTES = 128 * 2**20
_LARGEST_KEPT_ARRAY = 32 * 2**20  # the most that glibc allows


def tune_process() -> None:
    """Spend less time on collecting garbage, and on taking back memory that was only just given up."""
    # Torch and Numba make a million lasting objects as they load, and each full collection visits them all.
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 1000)
    atexit.register(gc.freeze)

    # A mask's temporary arrays would each get fresh pages, which takes the system longer than NumPy takes to fill them.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_TRIM_THRESHOLD, _KEPT_BYTES)
        mallopt(_MMAP_THRESHOLD, _LARGEST_KEPT_ARRAY)
