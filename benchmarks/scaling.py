"""How time and memory grow with the cohort. Use an idle machine.

    python benchmarks/scaling.py MASKS [--label L...] [--model pancreas] [--only NAME...]

Each command runs on every tenth mask of the folder, and then on all of them.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import Call, cost


def calls(args: argparse.Namespace, done: Path) -> dict[str, Call]:
    label, prepared = {"label": args.label} if args.label else {}, done / "preprocess"
    return {
        "preprocess": Call("preprocess", done / "masks", label),
        "register": Call("register", prepared, {"model": args.model}),
        "report": Call("report", done / "register"),
        "analyze": Call("analyze", done / "register"),
        "train": Call("train", prepared, {"generator": False}),
        "train-from": Call("train", prepared, {"from_": args.model}),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("masks", type=Path)
    parser.add_argument("--model", default="pancreas")
    parser.add_argument("--label", nargs="+")
    parser.add_argument("--only", nargs="+")
    args = parser.parse_args()
    files = sorted(args.masks.resolve().iterdir())
    with TemporaryDirectory() as scratch:
        cost(Call("demo", None, {"model": args.model}).command(Path(scratch, "warm")))
        for cohort in (files[::10], files):
            done = Path(scratch, str(len(cohort)))
            (done / "masks").mkdir(parents=True)
            for file in cohort:
                (done / "masks" / file.name).symlink_to(file)
            for name, call in calls(args, done).items():
                if name in (args.only or [name]):
                    seconds, peak_gb, _ = cost(call.command(done / name))
                    print(f"{name}, {len(cohort)} cases: {seconds:.1f} s, {peak_gb:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
