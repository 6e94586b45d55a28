"""Train a generator on a registered cohort (section 4.3.1)."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from hndf_med.generation.anatomy_generator import AnatomyGenerator
from hndf_med.generation.arrangement import Arrangement, Places
from hndf_med.generation.cohort import FieldCohort
from hndf_med.generation.diffusion import Diffusion
from hndf_med.generation.exposure import Exposure
from hndf_med.generation.gaussian import White
from hndf_med.generation.generator import Generator
from hndf_med.generation.soap import Soap
from hndf_med.generation.whitening import Split
from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface
from hndf_med.model.anatomy import Anatomy
from hndf_med.model.organ import OrganModel
from hndf_med.settings import DiffusionSettings
from hndf_med.threads import parallel_map
from hndf_med.training.run import Run, State, shared_map

GeneratorFactory: TypeAlias = Callable[[OrganModel, int], Generator]  # from a model and a number of modes

_TOGETHER = 4  # shapes that one core denoises at a time
_WEIGHT_DECAY = 0.02
_BAND_WEIGHTING = 0.3  # a band counts in the loss as this power of its size, so that the few long waves are heard
_CASES_FOR_A_CHECK = 10  # one in so many is held out
_MOST_HELD_OUT = 24
_MOST_CHECKS = 32  # batches
_STEPS_FOR_A_CHECK = 4

_logger = logging.getLogger(__name__)


def train_generator(
    model: OrganModel,
    shapes: Sequence[Points],
    settings: DiffusionSettings,
    run: Run,
    make_generator: GeneratorFactory | None = None,
) -> Generator | None:
    """From registered vertices. None if even a generator with no modes would give one of the patients away."""
    make_generator = make_generator or partial(Generator, settings=settings)
    most_modes = min(settings.most_modes, len(shapes) // 2 - 1)

    def surfaces() -> Iterable[Surface]:
        return (model.template.with_vertices(vertices.astype(float)) for vertices in shapes)

    def fit_gaussian() -> State:
        cohort = FieldCohort.of(model.template, surfaces())
        if (allowed := Exposure(cohort).allowance(most_modes)) is None:
            return {}
        gaussian = make_generator(model, allowed.modes).gaussian
        gaussian.fit(cohort, allowed.weights)
        return dict(gaussian.state_dict())

    if not (gaussian := run.once("gaussian", fit_gaussian)):
        return None
    if (modes := len(gaussian["modes"])) < most_modes:
        _logger.info("The generator keeps %d modes of %d. More would give patients' shapes away.", modes, most_modes)

    def fit_denoiser() -> State:
        generator = make_generator(model, modes)
        generator.gaussian.load_state_dict(gaussian)
        _train_denoiser(generator.diffusion, generator.gaussian.whiten(surfaces()), settings, run)
        return dict(generator.state_dict())

    with torch.random.fork_rng(devices=[]):
        generator = make_generator(model, modes)
    generator.load_state_dict(run.once("generator", fit_denoiser))
    return generator.requires_grad_(False)


def joined_generator(
    anatomy: Anatomy, generators: Sequence[Generator], patients: Iterable[Mapping[str, Surface]]
) -> Generator | AnatomyGenerator:
    """One generator from those of the anatomy's organs, and the patients' meshes."""
    if len(generators) == 1:
        return generators[0]

    for generator, organ in zip(generators, anatomy.parts, strict=True):
        generator.move_to(organ)
    gaussians = [generator.gaussian for generator in generators]

    def describe(patient: Mapping[str, Surface]) -> tuple[Places, Array]:
        organs = zip(gaussians, anatomy.organs, strict=True)
        return Places.of(anatomy, patient), np.concatenate([each.leading(patient.get(name)) for each, name in organs])

    places, features = zip(*parallel_map(describe, patients), strict=True)
    return AnatomyGenerator(generators, Arrangement.of(places, np.array(features), gaussians))


def _train_denoiser(diffusion: Diffusion, shapes: White, settings: DiffusionSettings, run: Run) -> None:
    """Teach it what the Gaussian leaves. Then trust it, in each band, as far as it helps on cases it has not seen."""
    cases = np.random.default_rng(run.seed).permutation(len(shapes.fields))
    held_out, taught = np.split(cases, [np.clip(len(cases) // _CASES_FOR_A_CHECK, 1, _MOST_HELD_OUT)])
    whitening = diffusion.whitening

    weights = torch.tensor(whitening.band_sizes) ** _BAND_WEIGHTING
    weights = (weights / weights.sum()).to(run.device)
    slots = -(-settings.batch // _TOGETHER) if run.device.type == "cpu" else 1

    def loss_of(_: int, rng: np.random.Generator) -> Tensor:
        predicted, true = _guesses(diffusion, shapes, rng.choice(taught, -(-settings.batch // slots)), rng)
        return whitening.powers(predicted - true).mean(0) @ weights

    steps = min(settings.most_steps, settings.epochs * len(cases) // settings.batch)
    optimiser = Soap(diffusion.denoiser.parameters(), settings.learning_rate, _WEIGHT_DECAY)
    run.minimise("diffusion", optimiser, loss_of, steps=steps, slots=slots)

    @torch.no_grad()
    def check(number: int) -> Tensor:
        rng = np.random.default_rng([run.seed, number, len(held_out)])
        predicted, true = _guesses(diffusion, shapes, rng.choice(held_out, _TOGETHER), rng)
        return torch.stack([whitening.products(predicted, true), whitening.powers(predicted)]).sum(1).cpu()

    checks = range(min(steps // _STEPS_FOR_A_CHECK + 1, _MOST_CHECKS))
    agreement, power = torch.stack(shared_map(check, checks)).sum(0)
    diffusion.denoiser.trust[:] = (agreement / (power + 1e-12)).clamp(0, 1)


def _guesses(diffusion: Diffusion, shapes: White, cases: Array, rng: np.random.Generator) -> tuple[Split, Split]:
    """For these cases, at timesteps that are spread over the chain."""
    clean = White(shapes.conditions[cases], shapes.fields[cases])
    noise = torch.randn(clean.fields.shape, generator=torch.Generator().manual_seed(int(rng.integers(2**63))))
    shares = (np.arange(len(cases)) + rng.random()) / len(cases)
    return diffusion.guesses(
        clean, noise, torch.tensor(shares * diffusion.inferer.scheduler.num_train_timesteps).long()
    )
