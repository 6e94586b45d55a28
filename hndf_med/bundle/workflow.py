"""A config's `initialize` and `run` steps."""

import sys
from pathlib import Path
from pydoc import locate
from typing import Any

from hndf_med.bundle.overrides import call
from hndf_med.console import announce, speaking
from hndf_med.errors import InputError
from hndf_med.ranks import is_sharing, sharing, started_by_torchrun


class _Workflow:
    initialised = False


def check_overrides() -> None:
    """The `initialize` step. It notes that it has run, because a stray word on the command line makes MONAI skip it.

    In `run training --label 4 5`, MONAI takes the 5 for the name of the first step, and would train on label 4 alone.
    """
    _Workflow.initialised = True


def run(job: str, **options: Any) -> Any:
    """Call a command's function, or a step in `hndf_med.bundle.steps`, and report as the command line does."""
    with sharing(is_sharing() or _is_torchruns_own_command()), speaking():
        root = _running_bundle()
        if root and not _Workflow.initialised:
            raise InputError("the config's initialize step was skipped. Join an option's values by commas, as in 4,5.")
        if root and options.get("model", "") is None:  # in a trained folder of format 1, this means the folder itself
            options["model"] = root

        result = call(locate(f"hndf_med.jobs.{job}.{job}") or locate(f"hndf_med.bundle.steps.{job}"), options)
        if announce(result):
            raise SystemExit(1)
    return result


def _is_torchruns_own_command() -> bool:
    """`torchrun -m monai.bundle` asks for the work to be shared. A user's script that runs a bundle does not."""
    main = sys.modules["__main__"].__spec__
    return main is not None and main.name == "monai.bundle.__main__" and started_by_torchrun()


def _running_bundle() -> Path | None:
    """MONAI makes the folder of the bundle that it runs the second entry of `sys.path`."""
    folder = Path(sys.path[1])
    return folder.resolve() if (folder / "configs/metadata.json").is_file() else None
