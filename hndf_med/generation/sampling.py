"""From a request to valid meshes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hndf_med.errors import InputError
from hndf_med.generation.generator import Generator
from hndf_med.generation.latent import Latent
from hndf_med.geometry.surface import Surface
from hndf_med.io.discovery import find_cases
from hndf_med.io.labels import Label
from hndf_med.model.organ import OrganModel
from hndf_med.registration.register import register_shape
from hndf_med.registration.untangle import untangle
from hndf_med.shapes.load import load_shape
from hndf_med.shapes.reading import Reading

_MOST_DRAWS = 10
_MOST_REMEDIES = 5  # a shape that needs more is pinched somewhere, and is drawn again


@dataclass(frozen=True, eq=False)
class Request:
    """What to make: new shapes, variations of `like`, or `count` even steps from `like` to `morph_to`."""

    model: OrganModel
    meshed: OrganModel  # the same, with the number of vertices that is wanted
    generator: Generator
    seed: int
    count: int
    volume_ml: float | None = None
    like: Latent | None = None
    strength: float = 1.0
    morph_to: Latent | None = None


def make_shape(request: Request, number: int) -> tuple[Surface, int, int]:
    """One mesh with no crossings, and the remedies and the redraws that it took."""

    def realise(latent: Latent) -> tuple[Surface, int]:
        return untangle(replace(latent.warp(request.model), model=request.meshed))[1:]

    if request.like and request.morph_to:
        return *realise(request.like.toward(request.morph_to, number / (request.count - 1))), 0
    for redraws in range(_MOST_DRAWS):
        rng = np.random.default_rng([request.seed, number, redraws])
        latent = request.generator.draw(rng, like=request.like, strength=request.strength, volume_ml=request.volume_ml)
        with suppress(InputError):
            surface, remedies = realise(latent)
            if remedies <= _MOST_REMEDIES or request.like:
                return surface, remedies, redraws
    raise InputError(f"No valid shape came of {_MOST_DRAWS} draws. Train the generator on more cases.")


def latent_of_file(path: Path, model: OrganModel, labels: Sequence[Label]) -> Latent:
    """Register one patient. A doubtful fit is refused, since every shape made from it would be as doubtful."""
    cases = find_cases([path], labels=labels, organ=model.organ)
    if len(cases) > 1:
        raise InputError(f"{path}: holds {len(cases)} cases. Give one patient's file.")
    shape = load_shape(cases[0], Reading(labels=tuple(map(str, labels)), organ=model.organ))
    remedy = "Such options are register's: register this case, and give its mesh here."
    try:
        registration = register_shape(shape, model)
    except InputError as error:
        raise InputError(f"{path}: {error} {remedy * ('--' in str(error))}") from error
    if doubts := "; ".join(registration.warnings):
        raise InputError(f"{path}: {doubts}. {remedy * ('--' in doubts)}")
    return Latent.of(registration.warp, registration.surface)
