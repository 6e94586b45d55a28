"""Run the example of a page of the manual in the current folder, which should be empty.

python benchmarks/examples.py PAGE
"""

import re
import shlex
import sys
from pathlib import Path
from typing import Any

from hndf_med.cli import main

DOCS = Path(__file__).resolve().parents[1] / "docs"


def read_page(name: str) -> str:
    return (DOCS / f"{name}.md").read_text(encoding="utf-8")


def code_blocks(text: str) -> list[tuple[str, str]]:
    """Each block's language and code."""
    return re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def command_lines(code: str) -> list[list[str]]:
    """The words of each line of a shell block."""
    lines = (shlex.split(line, comments=True) for line in code.replace("\\\n", " ").splitlines())
    return [words for words in lines if words]


def run_example(text: str) -> dict[str, Any]:
    """Run a page's `sh` and `python` blocks in order, and give the names that the Python ones defined."""
    names: dict[str, Any] = {}
    for language, code in code_blocks(text):
        if language == "python":
            exec(code, names)
        elif language == "sh":
            for words in command_lines(code):
                if words[0] != "hndf-med" or main(words[1:]) != 0:
                    raise RuntimeError(f"This line of the example failed: {shlex.join(words)}")
    return names


if __name__ == "__main__":
    run_example(read_page(sys.argv[1]))
