"""The time and the memory that a job takes through each of its doors."""

import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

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
    first: Path | None = None
    options: dict[str, object] = field(default_factory=dict)

    def command(self, out: Path) -> list[object]:
        words: list[object] = ["-m", "hndf_med", self.job.replace("_", "-"), *[self.first] * bool(self.first)]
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


def cost(arguments: list[object]) -> tuple[float, float]:
    """The seconds that a new Python process takes, and its peak in GB. Linux counts in this process's peak so far."""
    began, command = time.perf_counter(), [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status and not re.search(rb"^[1-9]\d* ok, ", output, re.MULTILINE):  # a batch may well fail a few cases
        raise SystemExit(output.decode())
    return time.perf_counter() - began, usage.ru_maxrss / 1e6
