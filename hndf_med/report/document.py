"""Join the sections, the style and the scripts into one HTML file that needs nothing else."""

import html
import json
from collections.abc import Sequence
from dataclasses import is_dataclass
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from hndf_med import __version__
from hndf_med.io.text import write_text
from hndf_med.report.sections import Fact, Section

REPORT_FILE = "report.html"

# One scope, in this order: a browser does not let a local file import others.
_SCRIPTS = (
    *("dom", "numbers", "paper", "space", "mesh", "mask", "packing"),
    *("projection", "raster", "legend", "paints", "lettering", "screen", "camera", "figure", "viewer", "slices"),
    *("table", "chart", "detail", "cases", "modes", "maps", "main"),
)
_MAKER = b'name="generator" content="hndf-med"'
_MAKER_WITHIN_BYTES = 200


def write_document(path: Path, title: str, subtitle: str, facts: Sequence[Fact], sections: Sequence[Section]) -> None:
    footer = f"Made by hndf-med {__version__}. For research, not for diagnosis."
    content = {"title": title, "subtitle": subtitle, "facts": facts, "sections": sections, "footer": footer}
    data = json.dumps(content, default=_plain, allow_nan=False, separators=(",", ":"))

    text = Template(_source("page.html")).substitute(
        title=html.escape(title),
        style=_source("page.css"),
        paper_style=_source("paper.css"),
        script="\n".join(_source(f"{name}.js") for name in _SCRIPTS),
        content=data.replace("<", "\\u003c"),  # so that nothing in the data can end its element
    )
    write_text(path, text)


def is_our_document(path: Path) -> bool:
    with path.open("rb") as file:
        return _MAKER in file.read(_MAKER_WITHIN_BYTES)


def _source(name: str) -> str:
    return (files("hndf_med.report") / "page" / name).read_text(encoding="utf-8")


def _plain(item: Any) -> Any:
    """A dataclass or an array, as JSON can hold it."""
    return vars(item) if is_dataclass(item) else item.tolist()
