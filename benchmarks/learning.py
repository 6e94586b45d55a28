"""What joint training adds to the default registration, in fit and in correspondence.

    python benchmarks/learning.py DATA --out DIR [--label all] [--landmarks DIR] [--cases 32]

DATA holds train/ and test/. Two models are trained, which differ only in that one has no epochs of joint training.
Neither is shown a landmark or a part, so neither has a guide. DIR keeps the training: use a new one after a change
to the code.
"""

import argparse
import shutil
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch

from hndf_med.evaluation.scoring import Evaluated, cohort_measures, evaluate_mesh
from hndf_med.io.cases import Case
from hndf_med.io.discovery import find_cases
from hndf_med.io.labels import as_labels
from hndf_med.io.markups import landmark_files, read_landmarks
from hndf_med.model.organ import OrganModel
from hndf_med.registration.register import register_shape
from hndf_med.settings import Architecture, TrainSettings
from hndf_med.shapes.cache import prepare
from hndf_med.shapes.load import load_shape
from hndf_med.shapes.reading import Reading
from hndf_med.threads import one_thread_each, parallel_map
from hndf_med.training.cohort import sound_cohort
from hndf_med.training.patients import Patient
from hndf_med.training.representation import train_representation
from hndf_med.training.run import Run

SETTINGS = {"without": TrainSettings(epochs=0), "with": TrainSettings()}

_OWN_STEPS = shutil.ignore_patterns("joint*", "finish*")  # the models share all the steps before these


def train_both(cases: list[Case], reading: Reading, out: Path) -> list[OrganModel]:
    load = cache(partial(prepare, cache_dir=None, reading=reading))
    cohort = sound_cohort([Patient(case.name, partial(load, case)) for case in cases])

    def train(name: str) -> OrganModel:
        (out / name).mkdir(parents=True, exist_ok=True)
        run = Run(out / name, 0, torch.device("cpu"))
        began = time.process_time()
        model, kept = train_representation("organ", cohort, Architecture(), SETTINGS[name], run)
        print(f"{name}: {len(kept.patients)} cases, {time.process_time() - began:.0f} more processor seconds")
        return model

    without = train("without")
    shutil.copytree(out / "without", out / "with", ignore=_OWN_STEPS, dirs_exist_ok=True)
    return [without, train("with")]


def compare(models: list[OrganModel], cases: list[Case], reading: Reading, landmarks: Path | None) -> None:
    files = landmark_files(landmarks, cases)

    def score(case: Case) -> list[Evaluated]:
        shape = load_shape(case, reading)
        as_drawn = load_shape(case, reading, fill_tunnels=False)
        marks = read_landmarks(files[case.path]) if case.path in files else {}
        return [evaluate_mesh(register_shape(shape, model).surface, as_drawn, marks) for model in models]

    pairs = list(parallel_map(score, cases))
    without, trained = map(cohort_measures, zip(*pairs, strict=True))
    print(f"{'':20} {'without':>9} {'with':>9}")
    for measure in without:
        print(f"{measure:20} {without[measure]:9.4f} {trained[measure]:9.4f}")

    closer = sum(after.score.assd_mm < before.score.assd_mm for before, after in pairs)
    print(f"With joint training, {closer} of {len(cases)} meshes are closer.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--label", nargs="+", default=[])
    parser.add_argument("--landmarks", type=Path, help="for the test cases, and read only to score")
    parser.add_argument("--cases", type=int, default=32, help="how many to train on, drawn at random")
    args = parser.parse_args()

    reading = Reading(labels=as_labels(args.label))
    training, test = (find_cases([args.data / split], labels=args.label) for split in ("train", "test"))
    drawn = np.random.default_rng(0).permutation(len(training))[: args.cases]
    with one_thread_each():
        models = train_both([training[case] for case in sorted(drawn)], reading, args.out)
        compare(models, test, reading, args.landmarks)


if __name__ == "__main__":
    main()
