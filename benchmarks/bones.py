"""Holes, pairs and single templates: the figures of docs/anatomy.md.

    python benchmarks/bones.py fits MODEL MESHES LANDMARKS    a model's fits to a folder of meshes with point landmarks
    python benchmarks/bones.py motions FILE...                how well a known motion of each file's shape is found

A case's subject is its name up to the first underscore. A landmark is predicted from the other subjects' fits.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from hndf_med.geometry.distance import contains, distance_to
from hndf_med.geometry.spaces import Points, unit
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.tunnels import tunnel_count
from hndf_med.io.markups import read_landmarks
from hndf_med.model.weights import load_organ_model
from hndf_med.registration.pulls import attach, locate
from hndf_med.registration.register import register_shape
from hndf_med.shapes.load import load_shape
from hndf_med.shapes.reading import Reading
from hndf_med.shapes.shape import Shape
from hndf_med.training.from_shape import model_from_shape

POINTS = 20_000
MOTIONS = {"similarity": (0, 1), "long waves": (10, 240), "short waves": (10, 120)}  # height and wavelength in mm


def fits(model_path: str, meshes: str, landmarks: str) -> None:
    model = load_organ_model(model_path)
    rows, cases, outcomes = [], [], Counter[tuple[str, str]]()
    for path in sorted(Path(meshes).iterdir()):
        shape = load_shape(path)
        fit = register_shape(shape, model)
        marks = read_landmarks(Path(landmarks) / f"{shape.name}.mrk.json")

        outcomes[fit.side, "; ".join(fit.warnings) or "ok"] += 1
        rows.append(surface_scores(fit.surface, shape.surface))
        cases.append((shape.name.split("_")[0], fit.surface, np.concatenate([marks[name] for name in sorted(marks)])))

    errors = []
    for subject, surface, points in cases:
        guesses = [locate(surface, *attach(mesh, theirs)) for other, mesh, theirs in cases if other != subject]
        errors.append(np.linalg.norm(np.mean(guesses, axis=0) - points, axis=1))

    print(f"genus {tunnel_count(model.template)}, {dict(outcomes)}")
    print("mean {:.3f} mm, 99th percentile {:.3f} mm, buried {:.3f} %".format(*np.mean(rows, axis=0)))
    print(f"landmarks {np.mean(errors):.2f} mm")


def surface_scores(fitted: Surface, given: Surface) -> tuple[float, float, float]:
    """The mean and the 99th percentile of distances both ways, and the per cent of the fit over 1 mm inside."""
    rng = np.random.default_rng(0)
    ours = fitted.sample(POINTS, rng)[0]
    to_given = distance_to(given, ours)
    distances = np.r_[to_given, distance_to(fitted, given.sample(POINTS, rng)[0])]
    return distances.mean(), np.quantile(distances, 0.99), 100 * np.mean(contains(given, ours) & (to_given > 1))


def motions(*files: str) -> None:
    for file in files:
        shape = load_shape(file, Reading(labels=("all",)))
        model = model_from_shape(shape)
        for seed, (name, wave) in enumerate(MOTIONS.items()):
            later = shape.surface.with_vertices(moved(shape.surface.vertices, shape.surface, *wave, seed))
            fit = register_shape(Shape(name, later), model)
            truth = moved(model.template_mm.vertices, shape.surface, *wave, seed)
            errors = np.linalg.norm(fit.surface.vertices - truth, axis=1)
            print(f"{shape.name}, {name}: mean {errors.mean():.2f} mm, largest {errors.max():.2f} mm", *fit.warnings)


def moved(points: Points, surface: Surface, height_mm: float, wavelength_mm: float, seed: int) -> Points:
    """A wave along each axis, which moves `surface` by `height_mm` at most, and then a random similarity."""
    rng = np.random.default_rng(seed)
    numbers = 2 * np.pi / wavelength_mm * unit(rng.normal(size=(3, 3)))
    phases = rng.uniform(0, 6, 3)

    def waves(places: Points) -> Points:
        return np.sin((places - surface.box_centre) @ numbers.T + phases)

    scale = height_mm / np.linalg.norm(waves(surface.vertices), axis=1).max()
    return np.asarray(1.1 * Rotation.random(random_state=seed).apply(points + scale * waves(points)) + 20)


if __name__ == "__main__":
    fits(*sys.argv[2:]) if sys.argv[1] == "fits" else motions(*sys.argv[2:])
