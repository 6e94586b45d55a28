"""Split bare masks with an atlas, carried by the flow and by affine maps alone, and score the parts by Dice.

    python benchmarks/atlas.py REGISTERED_TRAIN REGISTERED_TEST --train-labels DIR --test-labels DIR

Both folders come from `hndf-med register` with one model. The test cases' labels are read only to score.
"""

import argparse
import json
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from hndf_med.api.folder import RegisteredFolder
from hndf_med.geometry.resampling import OrganLabels
from hndf_med.geometry.spaces import Array, apply_affine
from hndf_med.io.cases import Case
from hndf_med.io.discovery import find_cases
from hndf_med.io.masks import read_volume
from hndf_med.jobs.atlas import atlas
from hndf_med.propagation.label_maps import read_label_map
from hndf_med.propagation.organs import MappedOrgan
from hndf_med.threads import one_thread_each, parallel_map

VOXELS = 200_000  # of each organ, drawn at random, which gives a Dice to about 0.002


def mean_dice(found: Array, truth: Array) -> float:
    """Over the parts that the case has."""
    pairs = ((found == part, truth == part) for part in np.unique(truth[truth > 0]))
    return float(np.mean([2 * np.sum(ours & theirs) / (ours.sum() + theirs.sum()) for ours, theirs in pairs]))


def score_case(folder: RegisteredFolder, labels: OrganLabels, files: dict[str, Case], case: str) -> dict[str, float]:
    organ = MappedOrgan.of(folder, case)
    voxels = np.argwhere(organ.mask.voxels)
    drawn = np.random.default_rng(0).choice(len(voxels), min(len(voxels), VOXELS), replace=False)
    points = apply_affine(organ.mask.affine, voxels[drawn])

    # The least-squares affine map between the two meshes has the benefit of the flow's own correspondence.
    best = np.linalg.lstsq(np.insert(organ.surface.vertices, 3, 1, axis=1), folder.template.vertices)[0]
    routes = {
        "flow": organ.to_template(points),
        "affine": np.insert(points, 3, 1, axis=1) @ best,
        "similarity": apply_affine(np.linalg.inv(folder.warp(case).pose).astype(float), points),
    }
    truth = OrganLabels.of(read_label_map(files[case]).labels, organ.mask).at(points)
    return {route: mean_dice(labels.at(on_template), truth) for route, on_template in routes.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--train-labels", type=Path, required=True)
    parser.add_argument("--test-labels", type=Path, required=True)
    parser.add_argument("--atlas", type=Path, help="keep the atlas in this folder, or use the one that is there")
    args = parser.parse_args()
    test = RegisteredFolder(args.test)
    if test.organ_model.hash != RegisteredFolder(args.train).organ_model.hash:
        parser.error("the two folders were registered with different models")
    with TemporaryDirectory() as scratch:
        file = (args.atlas or Path(scratch)) / "atlas.nii.gz"
        if not file.exists():
            atlas(args.train, out=file.parent, labels_from=args.train_labels, figures=False)
        labels = OrganLabels.of(read_volume(file), MappedOrgan.of(test, None).mask)
    files = {case.name: case for case in find_cases(args.test_labels)}
    with one_thread_each():
        rows = list(parallel_map(partial(score_case, test, labels, files), test.cases))
    for case, row in zip(test.cases, rows, strict=True):
        print(case, *(f"{route}={dice:.3f}" for route, dice in row.items()))
    means = {f"dice_{route}": round(float(np.mean([row[route] for row in rows])), 4) for route in rows[0]}
    wins = sum(row["flow"] > row["affine"] for row in rows)
    print(json.dumps({"cases": len(rows), "failed": len(test.summary) - len(rows), **means, "flow_beats_affine": wins}))


if __name__ == "__main__":
    main()
