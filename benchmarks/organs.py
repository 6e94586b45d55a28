"""Contact and layout on a folder of label maps, with a model of several organs and default settings.

    python benchmarks/organs.py MASKS --model abdomen --label spleen=1 kidney_right=2 ... [--only PART...]

`contact` registers each patient's organs one by one and together. `layout` turns, mirrors and mislabels each patient.
"""

import argparse
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import TypeAlias

import numpy as np

from hndf_med.api.patients import load_organs
from hndf_med.geometry.spaces import affine_from
from hndf_med.geometry.surface import joined
from hndf_med.geometry.validity import crossing_pairs
from hndf_med.io.discovery import find_cases
from hndf_med.model.anatomy import Anatomy
from hndf_med.model.weights import load_anatomy
from hndf_med.registration.organs import register_organs
from hndf_med.registration.orientation import ORIENTATIONS, UPRIGHT
from hndf_med.registration.patient import Placement, placements
from hndf_med.registration.register import Fit
from hndf_med.shapes.organ_labels import label_names, organ_readings
from hndf_med.shapes.reading import Reading
from hndf_med.shapes.shape import Shape
from hndf_med.threads import one_thread_each

Patient: TypeAlias = Mapping[str, Shape]


def contact(patients: Sequence[Patient], anatomy: Anatomy) -> None:
    for way in ("one by one", "together"):
        totals: Counter[str] = Counter()
        dice = defaultdict(list)
        seconds = 0.0
        for shapes in patients:
            groups = [shapes] if way == "together" else [{organ: shape} for organ, shape in shapes.items()]
            start = time.process_time()
            results = [register_organs(group, anatomy, landmarks={}, samples={}) for group in groups]
            seconds += time.process_time() - start

            fits = {organ: fit for result in results for organ, fit in result.items() if isinstance(fit, Fit)}
            totals["failed"] += len(shapes) - len(fits)
            totals["warned"] += sum(bool(fit.warnings) for fit in fits.values())
            totals["crossing pairs"] += len(crossing_pairs(joined([fit.surface for fit in fits.values()])))
            for organ, fit in fits.items():
                dice[organ].append(fit.dice)

        print(f"{way}: {dict(totals)}, {seconds / len(patients):.1f} processor seconds a patient")
        print("  Dice:", ", ".join(f"{organ} {np.mean(values):.4f}" for organ, values in dice.items()))


def layout(patients: Sequence[Patient], anatomy: Anatomy) -> None:
    outcomes = defaultdict(list)
    for shapes in patients:
        outcomes["upright, with no finding"].append(set(placements(shapes, anatomy).values()) == {Placement(UPRIGHT)})

        for orientation in ORIENTATIONS[1:]:
            affine = affine_from(orientation.matrix.T, np.zeros(3))
            moved = {
                organ: replace(shape, surface=shape.surface.transformed(affine)) for organ, shape in shapes.items()
            }
            found = {each.orientation for each in placements(moved, anatomy).values()}
            outcomes["another orientation is found"].append(found == {orientation})

        for one, other in combinations(shapes, 2):
            placed = placements({**shapes, one: shapes[other], other: shapes[one]}, anatomy)
            named = {organ for organ, each in placed.items() if each.findings}
            outcomes["two swapped organs alone are named"].append(named == {one, other})

    for name, successes in outcomes.items():
        print(f"{name}: {sum(successes)} of {len(successes)}")


def main() -> None:
    parts = {part.__name__: part for part in (contact, layout)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("masks", type=Path, nargs="+")
    parser.add_argument("--model", required=True)
    parser.add_argument("--label", nargs="+", default=[])
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()

    anatomy = load_anatomy(args.model)
    readings = organ_readings(list(anatomy.organs), Reading(labels=tuple(args.label)))
    with one_thread_each():
        patients = [load_organs(case, readings)[0] for case in find_cases(args.masks, labels=label_names(readings))]
        for name in args.only:
            parts[name](patients, anatomy)


if __name__ == "__main__":
    main()
