"""What the checks say of sound organs that lie upright, turned or mirrored.

    python benchmarks/orientation.py MASKS --model M [--label all] [--every 1] [--each 3]

Every case is examined upright. It is also given `--each` of the three flips and of the nine quarter and half turns,
which are dealt round the cases. A turned case is placed wrongly if its pose is over 20 degrees from the upright one's.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from hndf_med.geometry.spaces import affine_from
from hndf_med.io.discovery import find_cases
from hndf_med.io.labels import as_labels
from hndf_med.model.weights import load_organ_model
from hndf_med.registration.checks import examine
from hndf_med.registration.matching import Cloud
from hndf_med.registration.orientation import ORIENTATIONS
from hndf_med.shapes.load import load_shape
from hndf_med.shapes.reading import Reading
from hndf_med.threads import one_thread_each, parallel_map

GROUPS = {
    "turned": [each for each in ORIENTATIONS if each.turn_axis],
    "mirrored": [each for each in ORIENTATIONS if each.flip],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("masks", type=Path)
    parser.add_argument("--model", required=True)
    parser.add_argument("--label", nargs="+", default=[])
    parser.add_argument("--every", type=int, default=1, help="take every so many cases")
    parser.add_argument("--each", type=int, default=3)
    args = parser.parse_args()
    model = load_organ_model(args.model)
    cases = find_cases([args.masks], labels=args.label)[:: args.every]

    def outcomes(number: int) -> list[tuple[str, str]]:
        shape = load_shape(cases[number], Reading(labels=as_labels(args.label)))
        cloud = Cloud.on(shape.surface, shape.cuts)
        volume_ml = shape.surface.volume / 1000
        upright = examine(model, cloud, volume_ml)
        rows = [("upright", " and ".join(finding.kind for finding in upright.findings) or "ok")]

        for group, orientations in GROUPS.items():
            for place in range(number * args.each, (number + 1) * args.each)[: len(orientations)]:
                orientation = orientations[place % len(orientations)]
                verdict = examine(model, cloud.transformed(affine_from(orientation.matrix, np.zeros(3))), volume_ml)
                outcome = " and ".join(finding.kind for finding in verdict.findings) or "ok"
                if group == "turned":
                    gap = (verdict.pose.to_model[:3, :3] @ orientation.matrix) @ upright.pose.to_model[:3, :3].T
                    angle = Rotation.from_matrix(gap / np.linalg.norm(gap[0])).magnitude()
                    outcome += ", placed wrongly" * bool(np.degrees(angle) > 20)
                elif outcome.endswith("mirrored") and f"flip='{orientation.flip}'" not in verdict.findings[-1].message:
                    outcome += ", its flip not named"
                rows.append((group, outcome))
        return rows

    with one_thread_each():
        counts = Counter(row for rows in parallel_map(outcomes, range(len(cases))) for row in rows)
    for (group, outcome), count in sorted(counts.items()):
        print(f"{group}: {outcome}: {count}")


if __name__ == "__main__":
    main()
