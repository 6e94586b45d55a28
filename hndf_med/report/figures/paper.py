"""What all figures share: their size, resolution and lettering, and how they are saved."""

import textwrap
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

from hndf_med.io.files import atomic

DPI = 300
MM_PER_INCH = 25.4
COLUMN_MM = 88  # one column of a journal's page
PAGE_MM = 180  # both columns
INK = "#1a1a1a"
FAINT = "#666666"

_STATED_DPI = DPI + 0.02  # a PNG counts whole pixels per metre, so exactly 300 would be read back as 299.9994
_STYLE = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.titleweight": "bold",
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "text.color": INK,
    "text.parse_math": False,  # a "$" in a group's name is a dollar sign
    "svg.fonttype": "none",  # text stays editable
    "svg.hashsalt": "hndf-med",  # the same figure gives the same bytes
}
_SAVING: dict[str, dict[str, Any]] = {
    ".png": {
        "metadata": {"Software": "hndf-med"},
        "pil_kwargs": {"compress_level": 3, "dpi": (_STATED_DPI, _STATED_DPI)},
    },
    ".svg": {"metadata": {"Creator": "hndf-med", "Date": None}},
}
_STYLE_LOCK = threading.Lock()  # Matplotlib's settings belong to the whole process


@contextmanager
def saved_figure(paths: Sequence[Path], width_mm: float, height_mm: float) -> Iterator[Figure]:
    """A white figure to draw on, which is then saved to each path. The user's own style is set aside meanwhile."""
    with _STYLE_LOCK, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure((width_mm / MM_PER_INCH, height_mm / MM_PER_INCH), dpi=DPI)
        yield figure

        for path in paths:
            with atomic(path) as temporary:
                figure.savefig(temporary, format=path.suffix[1:], **_SAVING[path.suffix])


def wrapped(text: str, width: int, *, lines: int = 3) -> str:
    """`text` in lines of `width` letters, without the control characters that an SVG file cannot hold."""
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return textwrap.fill(printable, width, max_lines=lines, placeholder="…")
