"""Give a model its inspector: the general one, taught on the cohort's own shapes, and calibrated."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch

from hndf_med.model.inspector import SHARES, Inspector
from hndf_med.model.organ import OrganModel
from hndf_med.model.weights import load_general_inspector
from hndf_med.training.damage.examples import draw_sound
from hndf_med.training.damage.teaching import teach
from hndf_med.training.damage.variation import Population, Specimen
from hndf_med.training.run import Run, State, shared_map

_BATCH = 12
_SLOTS = 2
_LEARNING_RATE = 0.003
_SOUND_BATCH = 32
_TAUGHT_FOR_ONE_SOUND = 8  # examples that are taught, for each that calibrates
_SOUND_BATCHES = (2, 128)  # the fewest and the most


def with_inspector(model: OrganModel, specimens: Sequence[Specimen], epochs: int, run: Run) -> OrganModel:
    """The network sees `epochs` new examples for each specimen. With none, the model has no inspector."""

    def work() -> State:
        population = Population(model, specimens, run.device)
        network = deepcopy(load_general_inspector().network).to(run.device).requires_grad_()
        examples = epochs * len(specimens)
        steps = -(-examples // (_BATCH * _SLOTS))
        teach(network, [population], run, steps=steps, learning_rate=_LEARNING_RATE, batch=_BATCH, slots=_SLOTS)

        batches = int(np.clip(examples // (_TAUGHT_FOR_ONE_SOUND * _SOUND_BATCH), *_SOUND_BATCHES))
        return calibrated(Inspector.of(network), population, batches, run.seed).state()

    return replace(model, inspector=Inspector(**run.once("inspector", work)).on(run.device)) if epochs else model


def calibrated(inspector: Inspector, population: Population, batches: int, seed: int) -> Inspector:
    """By new sound patients. The cohort's own cases would flatter it, and are too few to tell the rarest scores."""
    network = inspector.on(population.from_mm.device).network

    def scores(number: int) -> list[float]:
        descriptors = draw_sound(population, _SOUND_BATCH, np.random.default_rng([seed, number, 1]))
        return list(network(descriptors).scores.tolist())

    quantiles = np.quantile(np.concatenate(shared_map(scores, range(batches))), 1 - np.array(SHARES))
    return replace(inspector, quantiles=torch.tensor(quantiles, dtype=torch.float32))
