"""Teach the guide, from fits that were told the cohort's landmarks."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hndf_med.model.guide import GUIDE_POINTS, Guide, Neighbours
from hndf_med.model.organ import OrganModel
from hndf_med.registration.pulls import attach, emphasis, guide_views, locate
from hndf_med.settings import TrainSettings
from hndf_med.training.averaging import Sketch
from hndf_med.training.patients import Patient, observe
from hndf_med.training.run import Run, shared_map

_BATCH = 4
_VIEWS = 6  # different ways of pooling each case's points
_LEARNING_RATE, _WEIGHT_DECAY = 0.006, 0.05
_WAVES, _WAVE_NUMBER, _WAVE_HEIGHT = 12, 1.8, 0.02
_TURN, _STRETCH, _SHIFT = 0.1, 0.06, 0.03

_Example = tuple[Tensor, Neighbours]  # rows of position, normal, place on the template and weight


def train_guide(
    model: OrganModel, patients: Sequence[Patient], sketches: Sequence[Sketch], settings: TrainSettings, run: Run
) -> Guide:
    taught = [k for k, each in enumerate(sketches) if each.landmarks][: settings.most_cases]
    examples = [
        view for views in shared_map(lambda k: _views(model, patients[k], sketches[k]), taught) for view in views
    ]
    guide = Guide().to(model.flow.device)

    def loss_of(_: int, rng: np.random.Generator) -> Tensor:
        rows, neighbours = examples[rng.integers(len(examples))]
        places = guide(*_deformed(rows[:, :3], rows[:, 3:6], rng), neighbours)
        return (rows[:, 9] * ((places - rows[:, 6:9]).square().sum(1) + 1e-5).sqrt()).mean()

    optimiser = torch.optim.AdamW(guide.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True)
    run.minimise("guide", optimiser, loss_of, steps=settings.guide_epochs * len(taught) // _BATCH, slots=_BATCH)
    return guide.requires_grad_(False)


def _views(model: OrganModel, patient: Patient, sketch: Sketch) -> list[_Example]:
    cloud = observe(patient).cloud.transformed(sketch.pose.to_model).thinned(8 * GUIDE_POINTS)
    places = locate(model.template, *attach(model.template.with_vertices(sketch.vertices.astype(float)), cloud.points))
    weights = emphasis(model, places)
    views = guide_views(model, np.c_[cloud.points, cloud.normals, places, weights / weights.mean()], _VIEWS)
    return [(model.flow.tensor(view), Neighbours.of(view[:, :3])) for view in views]


def _deformed(points: Tensor, normals: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """A new patient: the same one under a random linear map and a few long waves."""

    def random(scale: float, *shape: int) -> Tensor:
        return torch.tensor(rng.normal(0, scale, shape), dtype=torch.float32, device=points.device)

    spin = random(_TURN / np.sqrt(2), 3, 3)
    linear = torch.linalg.matrix_exp(spin - spin.T + random(_STRETCH, 3, 3))
    numbers, heights = random(_WAVE_NUMBER, _WAVES, 3), random(_WAVE_HEIGHT, _WAVES, 3)
    phases = points @ numbers.T + random(np.pi, _WAVES)
    jacobians = linear + (phases.cos() @ (heights[:, :, None] * numbers[:, None]).flatten(1)).unflatten(1, (3, 3))
    cofactors = torch.cross(jacobians.roll(-1, 2), jacobians.roll(-2, 2), dim=1)
    moved = points @ linear.T + phases.sin() @ heights
    moved += points.mean(0) - moved.mean(0) + random(_SHIFT, 3)
    return moved, functional.normalize((cofactors * normals[:, None]).sum(2))
