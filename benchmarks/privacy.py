"""How closely a model's modes can be fitted to the patients it was trained on, beside patients it has never seen.

    python benchmarks/privacy.py liver liver_lits/train liver_lits/test --label all

Each line gives the best-fitted member's error, the median stranger's, and their ratio, which should be 0.5 or more.
A model and its generator may have had different members: read the lines of the one that was trained on these.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

import hndf_med
from hndf_med.errors import InputError
from hndf_med.generation.cohort import FieldCohort
from hndf_med.generation.exposure import Exposure
from hndf_med.generation.generator import Generator
from hndf_med.geometry.spaces import Array, apply_affine
from hndf_med.geometry.surface import Surface
from hndf_med.io.discovery import find_cases
from hndf_med.model.organ import OrganModel
from hndf_med.model.weights import load_organ_model, weight_files
from hndf_med.registration.register import Fit, register_shape
from hndf_med.shapes.load import load_shape
from hndf_med.shapes.reading import Reading
from hndf_med.training.privacy import PROMISED_SHARE
from hndf_med.training.private_prior import prior_axes, prior_fit_errors

PRIOR_FITS = ("model, as posed", "model, aligned (mm)")
GENERATOR_FITS = ("generator, waves", "generator, unaligned", "generator, aligned (mm)", "generator, denoiser")


def sound_fits(folder: Path, model: OrganModel, labels: tuple[str, ...], most: int) -> list[Fit]:
    """Of `most` cases that are spread over the folder, those that training would have kept."""
    cases = find_cases([folder], labels=labels, organ=model.organ)
    fits = []
    for case in cases[:: max(len(cases) // most, 1)][:most]:
        try:
            fits.append(register_shape(load_shape(case, Reading(labels=labels, organ=model.organ)), model))
        except InputError as error:
            print(f"{case.name}: {error}")
    return [fit for fit in fits if not fit.warnings]


def prior_errors(model: OrganModel, fits: list[Fit]) -> Array:
    axes = prior_axes(model.prior)
    errors = []
    for fit in fits:
        scaffold_mm = fit.warp.to_patient(apply_affine(model.to_mm, model.scaffold.vertices))
        posed = apply_affine(np.linalg.inv(fit.warp.pose @ model.to_mm), scaffold_mm)
        errors.append(prior_fit_errors(model.prior.mean, axes, posed, scaffold_mm))
    return np.transpose(errors)


def generator_errors(name: str, model: OrganModel, fits: list[Fit]) -> Array:
    generator = hndf_med.load_model(name).sampler.generator
    assert isinstance(generator, Generator)
    gaussian = generator.gaussian
    surfaces = [fit.surface for fit in fits]

    cohort = FieldCohort.of(model.template, surfaces)
    cohort = replace(cohort, basis=gaussian.basis, amplitudes=gaussian.basis.amplitudes(cohort.fields))
    directions = np.r_[gaussian.slope[None], gaussian.modes]
    linear = Exposure(cohort).errors(gaussian.centre[0].double().numpy(), directions, np.arange(len(fits)))
    return np.r_[linear, [[denoising_error(generator, surface) for surface in surfaces]]]


def denoising_error(generator: Generator, surface: Surface) -> float:
    """How far from the truth the denoiser guesses, halfway along its chain and at its noisy end, in its best band."""
    diffusion = generator.diffusion
    white = generator.gaussian.whiten([surface] * 2)
    noise = torch.randn(white.fields.shape, generator=torch.Generator().manual_seed(0))
    steps = generator.scheduler.num_train_timesteps
    predicted, true = diffusion.guesses(white, noise, torch.tensor([steps // 2, steps - 1]))
    return float((diffusion.whitening.powers(predicted - true) / diffusion.whitening.powers(true)).mean(0).min().sqrt())


def show(names: tuple[str, ...], errors: Array, members: int) -> None:
    for name, row in zip(names, errors, strict=True):
        closest = row[:members].min()
        usual = np.median(row[members:])
        exposed = np.sum(row[:members] < PROMISED_SHARE * usual)
        print(f"{name}: {closest:.3g} / {usual:.3g} = {closest / usual:.2f}, {exposed} of {members} members exposed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("members", type=Path)
    parser.add_argument("strangers", type=Path)
    parser.add_argument("--label", nargs="*", default=[])
    parser.add_argument("--most", type=int, default=1000, help="cases to take from each folder")
    options = parser.parse_args()

    model = load_organ_model(options.model)
    members = sound_fits(options.members, model, tuple(options.label), options.most)
    fits = members + sound_fits(options.strangers, model, tuple(options.label), options.most)

    show(PRIOR_FITS, prior_errors(model, fits), len(members))
    if weight_files(options.model)[1].is_file():
        show(GENERATOR_FITS, generator_errors(options.model, model, fits), len(members))


if __name__ == "__main__":
    main()
