"""The benchmarks need data and time, so only their use of the package's names is tested."""

import runpy
from pathlib import Path

import pytest

SCRIPTS = sorted((Path(__file__).parents[1] / "benchmarks").glob("*.py"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_a_benchmark_imports_and_says_what_it_measures(script):
    assert runpy.run_path(str(script))["__doc__"]
