"""Fit, correspondence, steadiness and completion on a folder of test masks, with default settings.

    python benchmarks/registration.py MASKS --model M --out DIR [--label all] [--landmarks DIR] [--only PART...]

Landmarks and part labels are read only to score.
"""

import argparse
from pathlib import Path

import numpy as np
from variations import cut_below, random_turn, rescanned

import hndf_med
from hndf_med.geometry.spaces import apply_affine
from hndf_med.io.cases import Case
from hndf_med.io.discovery import find_cases
from hndf_med.io.labels import as_labels
from hndf_med.io.tables import read_table
from hndf_med.model.weights import load_organ_model
from hndf_med.registration.register import register_shape
from hndf_med.shapes.load import load_shape
from hndf_med.shapes.reading import Reading
from hndf_med.threads import one_thread_each, parallel_map


def masks(args: argparse.Namespace, cases: list[Case]) -> None:
    result = hndf_med.register(args.masks, model=args.model, label=args.label, out=args.out / "masks")
    print("flagged", sum(case.status != "ok" for case in result.cases), "of", len(cases))
    options = {"masks": args.masks, "label": args.label, "landmarks": args.landmarks}
    scores = hndf_med.evaluate(result.folder, out=args.out / "scores", **options).folder
    print(", ".join(f"{row['measure']} {row['value']}" for row in read_table(scores / "cohort.csv")))


def steadiness(args: argparse.Namespace, cases: list[Case]) -> None:
    model = load_organ_model(args.model)

    def shifts(number: int) -> list[float]:
        shape, rng = load_shape(cases[number], Reading(labels=as_labels(args.label))), np.random.default_rng(number)
        first, turns = register_shape(shape, model).surface.vertices, [random_turn(20, rng), random_turn(45, rng)]
        others = [(rescanned(shape, turn=turn), turn) for turn in turns] + [(rescanned(shape, slice_mm=3), np.eye(4))]
        gaps = (register_shape(other, model).surface.vertices - apply_affine(turn, first) for other, turn in others)
        return [np.linalg.norm(gap, axis=1).mean() for gap in gaps]

    means = np.mean(list(parallel_map(shifts, range(len(cases)))), axis=0)
    print("mean shift: turned 20 degrees {:.2f} mm, 45 degrees {:.2f} mm, 3 mm slices {:.2f} mm".format(*means))


def completion(args: argparse.Namespace, cases: list[Case]) -> None:
    model = load_organ_model(args.model)

    def errors(case: Case) -> list[float]:
        whole = load_shape(case, Reading(labels=as_labels(args.label)))
        cut = cut_below(whole, 0.2)
        return [
            abs(part.volume / whole.surface.volume - 1) for part in (cut.surface, register_shape(cut, model).surface)
        ]

    cut, completed = np.mean(list(parallel_map(errors, cases)), axis=0)
    print(f"volume error: cut {cut:.2%}, completed {completed:.2%}, ratio {completed / cut:.2f}")


def main() -> None:
    parts = {part.__name__: part for part in (masks, steadiness, completion)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("masks", type=Path)
    parser.add_argument("--model", required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--label", nargs="+", default=[])
    parser.add_argument("--landmarks", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    with one_thread_each():
        for name in args.only:
            parts[name](args, find_cases([args.masks], labels=args.label))


if __name__ == "__main__":
    main()
