"""Teach the general inspector, and from it those of the shipped models, whose files are rewritten.

    python benchmarks/inspectors.py DATA --work FOLDER

DATA holds pancreas_ct/train, abdomen/train and liver_lits/train. All but the liver's inspector learn from the first two
alone, which are CC BY. A run that is interrupted goes on from FOLDER.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import torch

from hndf_med.errors import InputError
from hndf_med.model.inspector import Inspector
from hndf_med.model.inspector_network import InspectorNetwork
from hndf_med.model.organ import OrganModel
from hndf_med.model.weights import GENERAL_INSPECTOR, load_anatomy, save_anatomy, weight_files, write_state
from hndf_med.registration.register import register_shape
from hndf_med.shapes.load import load_shape
from hndf_med.shapes.reading import Reading
from hndf_med.threads import one_thread_each
from hndf_med.training.damage.teaching import teach
from hndf_med.training.damage.variation import Population, Specimen
from hndf_med.training.inspector import with_inspector
from hndf_med.training.run import Run

BTCV = ("spleen", "kidney_right", "kidney_left", "gallbladder", "liver", "stomach", "pancreas")  # labels 1 to 7

# For each model and organ: the folders and their labels, its share of the general training, and its own epochs.
COURSES = {
    ("pancreas", "pancreas"): ({"pancreas_ct": "1", "abdomen": "7"}, 5, 200),
    ("liver", "liver"): ({"liver_lits": "all", "abdomen": "5"}, 0, 300),
    **{
        ("abdomen", organ): ({"abdomen": str(label)}, 3 if organ == "liver" else 1, 40)
        for label, organ in enumerate(BTCV, 1)
    },
}
MIRRORS = list(product((1.0, -1.0), repeat=3))


def sound_specimens(model: OrganModel, data: Path, labels: dict[str, str]) -> Iterator[Specimen]:
    for folder, label in labels.items():
        for file in sorted((data / folder / "train").glob("*.nii.gz")):
            try:
                shape = load_shape(file, Reading(labels=(label,)))
                fit = register_shape(shape, replace(model, inspector=None))
            except InputError:
                continue
            if not fit.warnings:
                yield Specimen.of(model, shape.surface, fit.warp.scaffold())


def mirrored(
    model: OrganModel, specimens: list[Specimen], signs: tuple[float, ...], device: torch.device
) -> Population:
    """The organ in a mirrored model space. To the network it is another organ, so that it learns none by heart."""
    mirror = np.diag([*signs, 1])
    model = replace(model, scaffold=model.scaffold.transformed(mirror), to_mm=model.to_mm @ mirror)
    return Population(model, [each._replace(places=each.places * torch.tensor(signs)) for each in specimens], device)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=8000, help="of the general training")
    parser.add_argument("--device", type=torch.device, default="cpu")
    options = parser.parse_args()

    anatomies = {name: load_anatomy(name) for name in ("pancreas", "liver", "abdomen")}
    specimens = {}
    populations = []
    for (name, organ), (labels, share, _) in COURSES.items():
        model = anatomies[name].organs[organ]
        specimens[name, organ] = own = list(sound_specimens(model, options.data, labels))
        if share:
            ways = [mirrored(model, own, signs, options.device) for signs in MIRRORS]
            populations += share * [*ways, *ways[:1] * (len(ways) - 2)]

    torch.manual_seed(0)
    network = InspectorNetwork().to(options.device)
    shuffled = [populations[number] for number in np.random.default_rng(0).permutation(len(populations))]
    teach(network, shuffled, Run(options.work, 0, options.device), steps=options.steps, learning_rate=0.005)
    write_state(GENERAL_INSPECTOR, "inspector", 1, Inspector.of(network).state())

    for name, anatomy in anatomies.items():
        parts = []
        for organ, model in anatomy.organs.items():
            run = Run(options.work / name / organ, 0, options.device)
            parts.append(with_inspector(model, specimens[name, organ], COURSES[name, organ][2], run))
        save_anatomy(replace(anatomy, parts=parts), weight_files(name)[0])


if __name__ == "__main__":
    with one_thread_each():
        main()
