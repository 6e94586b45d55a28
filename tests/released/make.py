"""Writes one of everything that a release stores, for tests/test_released.py to open in later ones.

Run it with that release's code and tests on the path, in an empty folder, and keep the archive beside this file:

    PYTHONPATH=RELEASE:RELEASE/tests python make.py 0.1.0.tar.xz
"""

import sys
import tarfile
from pathlib import Path

from made_masks import club, save

import hndf_med
from hndf_med.io.tables import write_table
from hndf_med.settings import Architecture, DiffusionSettings, SampleSettings, Stage, TrainSettings

CASES = 8
SMALL = Architecture(
    stages=(
        Stage(decoder="mlp", texel=8, upsampling=2, margin=0.35, steps=3, smoothing=1.5),
        Stage(decoder="facing", texel=5, margin=0.12, steps=2, smoothing=1),
    ),
    vertices=400,
)


def main() -> None:
    for seed in range(CASES):
        mask = club(seed)[0]
        save(Path(f"masks/case{seed}.nii.gz"), mask.voxels.clip(0, 1), mask.affine)
    write_table(Path("subjects.csv"), [{"case": f"case{k}", "group": "ab"[k % 2], "age": 40 + k} for k in range(CASES)])

    hndf_med.preprocess("masks/case0.nii.gz", out="prepared", sampling=SampleSettings(near=500, grid=8))
    hndf_med.train(
        "masks",
        out="model",
        organ="club",
        architecture=SMALL,
        representation=TrainSettings(averaging_rounds=1, epochs=2),
        diffusion=DiffusionSettings(channels=(8, 8), epochs=4),
    )
    hndf_med.generate(model="model", count=1, seed=3, out="generated")
    hndf_med.register("masks", model="model", out="registered")
    options = {"group": "group", "regress": "age", "permutations": 50, "include_warned": True}
    hndf_med.analyze("registered", subjects="subjects.csv", out="study", **options)

    folders = sorted(Path().iterdir())
    with tarfile.open(sys.argv[1], "w:xz") as archive:
        for folder in folders:
            archive.add(folder)


if __name__ == "__main__":
    main()
