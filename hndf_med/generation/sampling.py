"""From a generator's draws to valid meshes."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hndf_med.errors import InputError, refuse
from hndf_med.generation.anatomy_generator import AnatomyGenerator, organ_generators
from hndf_med.generation.arrangement import Arrangement, Places
from hndf_med.generation.base import OrganGenerator
from hndf_med.generation.files import load_generator
from hndf_med.generation.latent import Latent
from hndf_med.generation.settling import settled
from hndf_med.geometry.spaces import Array
from hndf_med.geometry.surface import Surface
from hndf_med.model.anatomy import Anatomy
from hndf_med.model.layout import centre_of
from hndf_med.model.organ import OrganModel
from hndf_med.model.warp import Warp
from hndf_med.registration.contact import separate
from hndf_med.registration.register import Fit
from hndf_med.threads import parallel_map

_SIZE_LIMIT = 4.5  # in the cohort's standard deviations
_MOST_DRAWS = 10
_MOST_REMEDIES = 5  # a shape that needs more is pinched somewhere, and is drawn again


class Drawn(NamedTuple):
    """A mesh with no crossings, its warp, and the remedies and the redraws that it took."""

    surface: Surface
    warp: Warp
    remedies: int
    redraws: int = 0


@dataclass(frozen=True, eq=False)
class _Patient:
    """A patient as the generator sees them: each organ's latent in the model's order and, of several, their places."""

    latents: Sequence[Latent]
    places: Places | None

    def toward(self, other: "_Patient", share: float) -> "_Patient":
        latents = [ours.toward(theirs, share) for ours, theirs in zip(self.latents, other.latents, strict=True)]
        return _Patient(latents, self.places and other.places and self.places.toward(other.places, share))


@dataclass(frozen=True, eq=False)
class Sampler:
    """A generator, and the model that it was trained for. Results lie on `meshed`, any meshes of those templates."""

    anatomy: Anatomy
    generator: OrganGenerator | AnatomyGenerator

    @property
    def hash(self) -> str:
        """Changes with the weights and with the scheduler."""
        digest = hashlib.sha256()
        scheduler = self._generators[0].scheduler
        plain = {key: value for key, value in vars(scheduler).items() if isinstance(value, str | int | float)}
        digest.update(f"{type(scheduler).__name__} {plain}".encode())
        for tensor in (*self.generator.state_dict().values(), scheduler.alphas_cumprod, scheduler.timesteps):
            digest.update(tensor.cpu().numpy().tobytes())
        return digest.hexdigest()

    def draw(
        self,
        meshed: Anatomy,
        seed: int,
        number: int,
        *,
        volume_ml: float | None = None,
        like: Mapping[str, Fit] | None = None,
        strength: float = 1.0,
    ) -> dict[str, Drawn]:
        """A new patient's organs, or a variation of the patient `like`."""
        self.check_volume(volume_ml)
        start = self._patient(like) if like else None
        sizes = self._arrangement.even_sizes(seed, number) if self._arrangement else None
        for redraws in range(_MOST_DRAWS):
            rng = np.random.default_rng([seed, number, redraws])
            patient = self._drawn(rng, start, strength, volume_ml, None if redraws else sizes)
            with suppress(InputError):
                organs = self._realise(patient, meshed, start)
                if like or all(drawn.remedies <= _MOST_REMEDIES for drawn in organs.values()):
                    return {organ: drawn._replace(redraws=redraws) for organ, drawn in organs.items()}
        raise InputError(f"No valid shape came of {_MOST_DRAWS} draws. Train the generator on more cases.")

    def morph(
        self, meshed: Anatomy, start: Mapping[str, Fit], end: Mapping[str, Fit], share: float
    ) -> dict[str, Drawn]:
        """The organs that lie `share` of the way from one patient to another."""
        between = self._patient(start).toward(self._patient(end), share)
        return self._realise(between, meshed, between)

    def check_volume(self, volume_ml: float | None) -> None:
        if volume_ml is None:
            return
        median, spread = self._generators[0].log_volume.tolist()
        least_ml, most_ml = np.exp(median + _SIZE_LIMIT * spread * np.array([-1, 1]))
        refuse(
            (self._arrangement, "`volume_ml=` is one organ's volume, and this model has several. Leave it out."),
            (
                not least_ml < volume_ml < most_ml,
                f"`volume_ml=` is far outside the cohort. This model makes {least_ml:.4g} to {most_ml:.4g} mL.",
            ),
        )

    @property
    def _generators(self) -> Sequence[OrganGenerator]:
        return organ_generators(self.generator)

    @property
    def _arrangement(self) -> Arrangement | None:
        return self.generator.arrangement if isinstance(self.generator, AnatomyGenerator) else None

    def _drawn(
        self,
        rng: np.random.Generator,
        like: _Patient | None,
        strength: float,
        volume_ml: float | None,
        sizes: Array | None,
    ) -> _Patient:
        places = None
        shared_noise: Sequence[Array | None] = [None]
        if self._arrangement:
            places, shared_noise = self._arrangement.draw(rng, like.places if like else None, strength, sizes)

        starts = like.latents if like else [None] * len(shared_noise)
        latents = [
            generator.draw(rng, like=start, strength=strength, volume_ml=volume_ml, shared_noise=noise)
            for generator, start, noise in zip(self._generators, starts, shared_noise, strict=True)
        ]
        return _Patient(latents, places)

    def _realise(self, patient: _Patient, meshed: Anatomy, start: _Patient | None) -> dict[str, Drawn]:
        warps = zip(meshed.parts, self._warps(patient, start), strict=True)
        results = separate({part.organ: replace(warp, model=part) for part, warp in warps})

        organs = {}
        for organ, result in results.items():
            if isinstance(result, InputError):
                raise result
            warp, surface, remedies = result
            organs[organ] = Drawn(surface, warp, remedies)
        return organs

    def _warps(self, patient: _Patient, start: _Patient | None) -> list[Warp]:
        """One organ lies at the origin. Several settle against each other, coming from `start` or the templates."""
        if patient.places is None:
            return [patient.latents[0].warp(self.anatomy.only)]

        templates = {organ: part.template_mm for organ, part in self.anatomy.organs.items()}
        first = self._surfaces(start) if start else templates
        goals = settled(self.anatomy, first, self._surfaces(patient), patient.places.contacts)

        def warp(number: int) -> Warp:
            part = self.anatomy.parts[number]
            goal = goals[part.organ]
            return Latent.fitted(part, goal).warp(part, centre_of(goal))

        return list(parallel_map(warp, range(len(goals))))

    def _surfaces(self, patient: _Patient) -> dict[str, Surface]:
        assert patient.places
        organs = zip(self.anatomy.parts, patient.latents, patient.places.centres_mm, strict=True)
        return {part.organ: latent.surface(part, centre_mm) for part, latent, centre_mm in organs}

    def _patient(self, fits: Mapping[str, Fit]) -> _Patient:
        """Of a registered patient."""
        lacking = [organ for organ in self.anatomy.organs if organ not in fits]
        if lacking and fits.keys() < self.anatomy.organs.keys():
            raise InputError(f"the patient has no {lacking[0]}. Start from one with all of the model's organs.")

        warps = {organ: _own_warp(fits.get(organ), part) for organ, part in self.anatomy.organs.items()}
        latents = [Latent.of(warp, fits[organ].surface) for organ, warp in warps.items()]
        if not self._arrangement:
            return _Patient(latents, None)
        return _Patient(latents, Places.of(self.anatomy, {organ: warp.surface() for organ, warp in warps.items()}))


def _own_warp(fit: Fit | None, model: OrganModel) -> Warp:
    """The fit's warp, over the mesh that the generator knows."""
    if fit is None or not np.array_equal(fit.warp.model.scaffold.vertices, model.scaffold.vertices):
        raise InputError("the patient was registered with another model. Register it with this one.")
    if fit.surface.is_inside_out:
        raise InputError("the patient's anatomy is mirrored, and the generator makes no such organs.")
    return replace(fit.warp, model=model)


def load_sampler(file: Path, anatomy: Anatomy) -> Sampler:
    """The generator in `file`, for all the organs that it was trained on or for one of them."""
    return Sampler(anatomy, load_generator(file, anatomy))
