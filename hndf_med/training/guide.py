"""Teach the guide, from fits that were told the cohort's landmarks."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hndf_med.model.guide import GUIDE_POINTS, Guide, Neighbours
from hndf_med.model.organ import OrganModel
from hndf_med.registration.pulls import attach, emphasis, guide_views, locate
from hndf_med.settings import TrainSettings
from hndf_med.training.coarse_fit import CoarseFit
from hndf_med.training.patients import Patient, observe
from hndf_med.training.run import Run, shared_map

_BATCH = 4
_VIEWS = 6  # different ways of pooling each case's points
_LEARNING_RATE = 0.006
_WEIGHT_DECAY = 0.05
_SMOOTH_BELOW = 1e-5  # added to a squared distance, so that the distance has a gradient at zero

# Standard deviations of the random deformation, in model space.
_ROTATION = 0.1
_STRETCH = 0.06
_SHIFT = 0.03
_WAVE_NUMBER = 1.8
_WAVE_HEIGHT = 0.02
_WAVES = 12


@dataclass(frozen=True, eq=False)
class _Example:
    """One pooling of a case's points, with the place on the template that each belongs at."""

    points: Tensor
    normals: Tensor
    places: Tensor
    weights: Tensor
    neighbours: Neighbours


def train_guide(
    model: OrganModel, patients: Sequence[Patient], fits: Sequence[CoarseFit], settings: TrainSettings, run: Run
) -> Guide:
    """Minimises the weighted mean distance between the guide's places and the fits'."""
    taught = [case for case, fit in enumerate(fits) if fit.landmarks][: settings.most_cases]
    by_case = shared_map(lambda case: _examples(model, patients[case], fits[case]), taught)
    examples = list(chain.from_iterable(by_case))
    guide = Guide().to(model.flow.device)

    def loss_of(_: int, rng: np.random.Generator) -> Tensor:
        example = examples[rng.integers(len(examples))]
        places = guide(*_deformed(example.points, example.normals, rng), example.neighbours)
        distances = ((places - example.places).square().sum(1) + _SMOOTH_BELOW).sqrt()
        return (example.weights * distances).mean()

    optimiser = torch.optim.AdamW(guide.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True)
    run.minimise("guide", optimiser, loss_of, steps=settings.guide_epochs * len(taught) // _BATCH, slots=_BATCH)
    return guide.requires_grad_(False)


def _examples(model: OrganModel, patient: Patient, fit: CoarseFit) -> list[_Example]:
    cloud = observe(patient).cloud.transformed(fit.pose.to_model).thinned(8 * GUIDE_POINTS)
    fitted = model.template.with_vertices(fit.vertices.astype(float))
    places = locate(model.template, *attach(fitted, cloud.points))
    weights = emphasis(model, places)

    examples = []
    for view in guide_views(model, np.c_[cloud.points, cloud.normals, places, weights / weights.mean()], _VIEWS):
        rows = model.flow.tensor(view)
        examples.append(_Example(rows[:, :3], rows[:, 3:6], rows[:, 6:9], rows[:, 9], Neighbours.of(view[:, :3])))
    return examples


def _deformed(points: Tensor, normals: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """A new patient: the same one under x -> A x + sum(h sin(k . x + p)), a linear map and a few long waves."""

    def random(scale: float, *shape: int) -> Tensor:
        return torch.tensor(rng.normal(0, scale, shape), dtype=torch.float32, device=points.device)

    spin = random(_ROTATION / np.sqrt(2), 3, 3)
    linear = torch.linalg.matrix_exp(spin - spin.T + random(_STRETCH, 3, 3))
    numbers = random(_WAVE_NUMBER, _WAVES, 3)
    heights = random(_WAVE_HEIGHT, _WAVES, 3)
    phases = points @ numbers.T + random(np.pi, _WAVES)

    moved = points @ linear.T + phases.sin() @ heights
    moved += points.mean(0) - moved.mean(0) + random(_SHIFT, 3)

    # Normals are carried by the Jacobian's cofactor matrix.
    wave_gradients = (heights[:, :, None] * numbers[:, None]).flatten(1)
    jacobians = linear + (phases.cos() @ wave_gradients).unflatten(1, (3, 3))
    cofactors = torch.cross(jacobians.roll(-1, 2), jacobians.roll(-2, 2), dim=1)
    return moved, functional.normalize((cofactors * normals[:, None]).sum(2))
