"""Time each command on one set of masks, through the command line, the bundles and Python.

    python benchmarks/commands.py MASKS --model M [--label L...] [--train MASKS] [--only NAME...] [--bundles NAME...]

The times are processor seconds, which other work on the machine changes less than it does the clock's. The command line
and the bundles start a new process. Python is a call in a process that has run the demo, and so has little left to
import.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import Call, cost

import hndf_med


def calls(args: argparse.Namespace, done: Path) -> dict[str, Call]:
    """In an order in which each finds its input among the results in `done`."""
    model, label = {"model": args.model}, {"label": args.label} if args.label else {}
    registered, study = done / "register", done / "analyze"
    extras = dict.fromkeys(("repair", "masks", "fields", "particles", "implicit"), True) | {"tetrahedra": ["vtu"]}
    any_template = {"model": min(args.masks.iterdir())}
    training = {
        "train": Call("train", args.train, label | {"generator": False}),
        "train-from": Call("train", args.train, label | {"from_": args.model}),
    }
    return {
        "manifest": Call("manifest", args.masks),
        "preprocess": Call("preprocess", args.masks, label),
        "register": Call("register", args.masks, model | label),
        **{f"register-{name}": Call("register", args.masks, model | label | {name: extras[name]}) for name in extras},
        "register-to-mask": Call("register", args.masks, any_template | label),
        "report": Call("report", registered),
        "evaluate": Call("evaluate", registered, {"masks": args.masks} | label),
        "analyze": Call("analyze", registered),
        "score": Call("score", registered, {"study": study}),
        "synthesize.vtp": Call("synthesize", study, {"weights": [2.0, -1.0]}),
        "atlas": Call("atlas", registered),
        "transfer": Call("transfer", done / "atlas/atlas.nii.gz", {"registered": registered}),
        "template.vtp": Call("template", None, model),
        "generate": Call("generate", None, model | {"count": 20}),
        "evaluate-generated": Call("evaluate_generated", done / "generate", {"real": registered, "fid": False}),
        "demo": Call("demo", None, model),
        **(training if args.train else {}),
    }


def python_seconds(call: Call, out: Path) -> float:
    job = getattr(hndf_med, "write_report" if call.job == "report" else call.job)
    began = time.process_time()
    job(*[call.first] * bool(call.first), out=out, **call.options)
    return time.process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("masks", type=Path)
    parser.add_argument("--model", required=True)
    parser.add_argument("--label", nargs="+")
    parser.add_argument("--train", type=Path)
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--bundles", nargs="*", default=["register", "generate", "train", "train-from"])
    args = parser.parse_args()
    with TemporaryDirectory() as folder:
        scratch, rows = Path(folder), {}
        cost(Call("demo", None, {"model": args.model}).command(scratch / "compile"))
        compiling = {"model": args.model, "count": 1, "tetrahedra": ["vtu"]}
        cost(Call("generate", None, compiling).command(scratch / "compile more"))

        chosen = {
            name: call for name, call in calls(args, scratch / "command").items() if name in (args.only or [name])
        }
        for name, call in chosen.items():
            spent = cost(call.command(scratch / "command" / name))
            words = call.bundle(scratch / "bundle" / name) if name in args.bundles else None
            bundle = f"{cost(words).processor_seconds:.1f}" if words else ""
            rows[name] = f"| {name} | {spent.peak_gb:.2f} | {spent.processor_seconds:.1f} | {bundle} |"

        hndf_med.demo(model=args.model, out=scratch / "warm")
        print("| | Peak, GB | Command, s | Bundle, s | Python, s |\n| --- | --- | --- | --- | --- |")
        for name, call in chosen.items():
            print(f"{rows[name]} {python_seconds(call, scratch / 'python' / name):.1f} |", flush=True)


if __name__ == "__main__":
    main()
