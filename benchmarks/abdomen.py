"""Compare generated abdomens with a cohort: each organ's volume, and the share of its surface near a neighbour.

    hndf-med generate --model abdomen --count 16 --out GENERATED
    python benchmarks/abdomen.py MASKS GENERATED --label spleen=1 kidney_right=2 ...

The cohort is measured on its masks' own surfaces. An organ that the scan cuts off counts only as a neighbour.
"""

import argparse
from collections.abc import Iterable, Mapping
from itertools import combinations
from pathlib import Path

import numpy as np

from hndf_med.api.patients import load_organs
from hndf_med.geometry.distance import contains, signed_distance
from hndf_med.geometry.spaces import Array
from hndf_med.geometry.surface import Surface, joined
from hndf_med.geometry.validity import crossing_pairs
from hndf_med.io.cases import Case
from hndf_med.io.discovery import find_cases
from hndf_med.io.meshes import read_mesh
from hndf_med.shapes.organ_labels import named_labels, organ_readings
from hndf_med.shapes.reading import Reading
from hndf_med.threads import one_thread_each, parallel_map

NEAR_MM = 3.0
POINTS = 2000  # on each organ, which gives a share to about 0.01


def measures(organs: Mapping[str, Surface], whole: Iterable[str]) -> dict[str, Array]:
    """The volume in millilitres of each of the `whole` organs, and the share of its surface near another."""
    found = {}
    for organ in whole:
        points = organs[organ].sample(POINTS, np.random.default_rng(0))[0]
        is_near = np.zeros(POINTS, bool)
        for other in (surface for name, surface in organs.items() if name != organ):
            in_box = ((other.vertices.min(0) - NEAR_MM < points) & (points < other.vertices.max(0) + NEAR_MM)).all(1)
            is_near[in_box] |= signed_distance(other, points[in_box], slack=0.02) < NEAR_MM
        found[organ] = np.array([organs[organ].volume / 1000, is_near.mean()])
    return found


def faults(organs: Mapping[str, Surface]) -> int:
    """Crossing pairs of triangles, within organs and between them, and organs that lie inside another."""
    nested = sum(
        contains(one, other.vertices[:1]).any() or contains(other, one.vertices[:1]).any()
        for one, other in combinations(organs.values(), 2)
    )
    return len(crossing_pairs(joined(list(organs.values())))) + int(nested)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("masks", type=Path)
    parser.add_argument("generated", type=Path)
    parser.add_argument("--label", nargs="+", required=True)
    args = parser.parse_args()
    readings = organ_readings(list(named_labels(args.label)), Reading(labels=tuple(args.label)))

    def real(case: Case) -> dict[str, Array]:
        shapes = load_organs(case, readings)[0]
        whole = [organ for organ, shape in shapes.items() if not len(shape.cuts)]
        return measures({organ: shape.surface for organ, shape in shapes.items()}, whole)

    def generated(folder: Path) -> tuple[dict[str, Array], int]:
        organs = {organ: read_mesh(folder / f"{organ}.vtp") for organ in readings}
        return measures(organs, organs), faults(organs)

    with one_thread_each():
        cohort = list(parallel_map(real, find_cases(args.masks)))
        samples, counts = zip(*parallel_map(generated, sorted((args.generated / "meshes").iterdir())), strict=True)

    print("| Organ | Cohort, mL | Generated, mL | Ratio | Cohort, % near | Generated, % near | Ratio |")
    print("| --- " * 7 + "|")
    for organ in readings:
        theirs, ours = (np.median([each[organ] for each in group if organ in each], 0) for group in (cohort, samples))
        volumes = f"{theirs[0]:.0f} | {ours[0]:.0f} | {ours[0] / theirs[0]:.2f}"
        shares = f"{100 * theirs[1]:.1f} | {100 * ours[1]:.1f} | {ours[1] / theirs[1]:.2f}"
        print(f"| {organ} | {volumes} | {shares} |")
    print(f"Medians of {len(cohort)} patients and {len(samples)} samples. Crossings and nested organs: {sum(counts)}.")


if __name__ == "__main__":
    main()
