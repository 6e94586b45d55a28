"""The time and the memory that a job takes through each of its doors."""

import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from hndf_med.model.bundles import BUNDLES

_CONFIGS = {
    "register": "representation/configs/inference.yaml",
    "train": "representation/configs/train.yaml",
    "generate": "diffusion/configs/inference.yaml",
    "train-from": "diffusion/configs/train.yaml",
}


@dataclass(frozen=True)
class Call:
    """A job, its first argument if it has one, and its options other than `out`."""

    job: str
    first: Path | list[Path] | None = None
    options: dict[str, object] = field(default_factory=dict)

    def command(self, out: Path) -> list[object]:
        first = self.first if isinstance(self.first, list) else [self.first] * bool(self.first)
        words: list[object] = ["-m", "hndf_med", self.job.replace("_", "-"), *first]
        for name, value in {**self.options, "out": out}.items():
            flag = "no-" * (value is False) + name.strip("_").replace("_", "-")
            words += [f"--{flag}", *([] if isinstance(value, bool) else value if isinstance(value, list) else [value])]
        return words

    def bundle(self, out: Path) -> list[object] | None:
        """None for a job that no bundle has."""
        if not (config := _CONFIGS.get(self.job + "-from" * ("from_" in self.options))):
            return None
        words: list[object] = ["-m", "monai.bundle", "run", "--config_file", BUNDLES / config]
        for name, value in {"data": self.first, **self.options, "output_dir": out}.items():
            if value:
                words += [f"--{name.replace('from_', 'model')}", ",".join(value) if isinstance(value, list) else value]
        return words


class Cost(NamedTuple):
    seconds: float
    peak_gb: float
    processor_seconds: float


def cost(arguments: list[object], environment: dict[str, str] | None = None) -> Cost:
    """What a new Python process takes. Linux counts this process's peak so far into that one's."""
    command = [sys.executable, *map(str, arguments)]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    began = time.perf_counter()
    with subprocess.Popen(command, env=os.environ | (environment or {}), **streams) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status and not re.search(rb"^[1-9]\d* ok, ", output, re.MULTILINE):  # a batch may well fail a few cases
        raise SystemExit(output.decode())
    return Cost(time.perf_counter() - began, usage.ru_maxrss / 1e6, usage.ru_utime + usage.ru_stime)
