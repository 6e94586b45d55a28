"""The `hndf-med` command. Its options, defaults and help are the signatures and docstrings of the jobs."""

import ast
import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import is_dataclass
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, get_type_hints

from cyclopts import App, CycloptsError, Parameter

from hndf_med import __version__
from hndf_med.console import announce, speaking
from hndf_med.errors import UsageError
from hndf_med.jobs.options import as_flags
from hndf_med.process import tune_process
from hndf_med.ranks import launched_rank, ranks_agree_on, sharing, started_by_torchrun

# Each is the function of that name in the module hndf_med.jobs.<name>.
JOBS = (
    "demo",
    "register",
    "generate",
    "template",
    "preprocess",
    "train",
    "manifest",
    "analyze",
    "score",
    "synthesize",
    "transfer",
    "atlas",
    "evaluate",
    "evaluate_generated",
    "report",
)
_SHARED_AMONG_RANKS = ("preprocess", "train", "register", "transfer", "generate")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. The status is 0 when no case failed, 1 when one did or input is unusable, 2 for wrong usage."""
    if arguments is None:
        tune_process()
    tokens = list(sys.argv[1:] if arguments is None else arguments)
    chosen = tokens[0].replace("-", "_") if tokens else None
    app = _app(chosen)
    if not tokens:
        app.help_print([])
        return 2

    try:
        function, bound, _ = app.parse_args(tokens, print_error=False, exit_on_error=False)
    except (CycloptsError, UsageError) as error:
        command = f"hndf-med {tokens[0]}" if chosen in JOBS else "hndf-med"
        print(f"error: {as_flags(' '.join(str(error).split()))} See {command} --help.", file=sys.stderr)
        return 2

    # Ranks that torchrun gave different command lines, as by $RANK in a shell, each have work of their own.
    is_one_job = arguments is None and started_by_torchrun() and ranks_agree_on(tokens)
    if is_one_job and chosen not in _SHARED_AMONG_RANKS and launched_rank() != 0:
        return 0
    with sharing(is_one_job and chosen in _SHARED_AMONG_RANKS), speaking():
        result = function(*bound.args, **bound.kwargs)
        return 0 if result is None else announce(result)


def _app(chosen: str | None) -> App:
    """Only the chosen job is imported, so that help is quick."""
    app = App(
        name="hndf-med",
        help="Turn organ masks into meshes in which vertex i is the same place in everyone.",
        version=__version__,
        help_format="plaintext",
    )
    if chosen in JOBS:
        app.command(_as_command(getattr(import_module(f"hndf_med.jobs.{chosen}"), chosen)))
    else:
        for place, job in enumerate(JOBS):
            app.command(f"hndf_med.jobs.{job}:{job}", name=job.replace("_", "-"), help=_summary(job), sort_key=place)
    return app


def _as_command(job: Callable[..., Any]) -> Callable[..., Any]:
    """The job, with hints on how its options are parsed and shown."""
    hints = get_type_hints(job)
    command: Any = wraps(job)(lambda *arguments, **options: job(*arguments, **options))
    command.__annotations__ = {
        name: Annotated[hints[name], _option(parameter, hints[name])]
        for name, parameter in inspect.signature(job).parameters.items()
    }
    return command


def _option(parameter: inspect.Parameter, hint: Any) -> Parameter:
    default = parameter.default
    several = "Sequence" in str(hint)
    return Parameter(
        negative=None if default is True else (),
        consume_multiple=1 if several else None,
        metavar="" if hint is bool else parameter.name.strip("_").upper() + "..." * several,
        show=not is_dataclass(default),  # the method's own settings are for experts, and would fill the page
        show_default=default not in ((), None) and default is not False and default is not parameter.empty,
    )


def _summary(job: str) -> str:
    """The first line of a job's docstring, read without importing the job."""
    module = ast.parse(Path(__file__).with_name("jobs").joinpath(f"{job}.py").read_text(encoding="utf-8"))
    function = next(node for node in module.body if isinstance(node, ast.FunctionDef) and node.name == job)
    return (ast.get_docstring(function) or "").partition("\n")[0]
