"""From a generator's draws to valid meshes."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hndf_med.errors import InputError, refuse
from hndf_med.generation.generator import Generator, load_generator
from hndf_med.generation.latent import Latent
from hndf_med.geometry.surface import Surface
from hndf_med.model.anatomy import Anatomy
from hndf_med.model.organ import OrganModel
from hndf_med.model.warp import Warp
from hndf_med.registration.register import Fit
from hndf_med.registration.untangle import untangle

_MOST_DRAWS = 10
_MOST_REMEDIES = 5  # a shape that needs more is pinched somewhere, and is drawn again


class Drawn(NamedTuple):
    """A mesh with no crossings, its warp, and the remedies and the redraws that it took."""

    surface: Surface
    warp: Warp
    remedies: int
    redraws: int = 0


@dataclass(frozen=True, eq=False)
class Sampler:
    """A generator, and the model that it was trained for. Results lie on `meshed`, any meshes of those templates."""

    anatomy: Anatomy
    generator: Generator

    @property
    def hash(self) -> str:
        """Changes with the weights and with the scheduler."""
        digest = hashlib.sha256()
        scheduler = self.generator.diffusion.inferer.scheduler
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
        start = self._latent(like) if like else None
        for redraws in range(_MOST_DRAWS):
            rng = np.random.default_rng([seed, number, redraws])
            latent = self.generator.draw(rng, like=start, strength=strength, volume_ml=volume_ml)
            with suppress(InputError):
                drawn = self._realise(latent, meshed.only)
                if drawn.remedies <= _MOST_REMEDIES or like:
                    return {meshed.only.organ: drawn._replace(redraws=redraws)}
        raise InputError(f"No valid shape came of {_MOST_DRAWS} draws. Train the generator on more cases.")

    def morph(
        self, meshed: Anatomy, start: Mapping[str, Fit], end: Mapping[str, Fit], share: float
    ) -> dict[str, Drawn]:
        """The organs that lie `share` of the way from one patient to another."""
        between = self._latent(start).toward(self._latent(end), share)
        return {meshed.only.organ: self._realise(between, meshed.only)}

    def check_volume(self, volume_ml: float | None) -> None:
        least_ml, most_ml = self.generator.gaussian.volume_range_ml
        refuse(
            (
                volume_ml is not None and not least_ml < volume_ml < most_ml,
                f"`volume_ml=` is far outside the cohort. This model makes {least_ml:.4g} to {most_ml:.4g} mL.",
            )
        )

    def _realise(self, latent: Latent, meshed: OrganModel) -> Drawn:
        warp, surface, remedies = untangle(replace(latent.warp(self.anatomy.only), model=meshed))
        return Drawn(surface, warp, remedies)

    def _latent(self, patient: Mapping[str, Fit]) -> Latent:
        """A registered patient, as the generator sees it."""
        model = self.anatomy.only
        fit = patient.get(model.organ)
        if fit is None or not np.array_equal(fit.warp.model.scaffold.vertices, model.scaffold.vertices):
            raise InputError("the patient was registered with another model. Register it with this one.")
        if fit.surface.is_inside_out:
            raise InputError("the patient's anatomy is mirrored, and the generator makes no such organs.")
        return Latent.of(replace(fit.warp, model=model), fit.surface)


def load_sampler(file: Path, anatomy: Anatomy) -> Sampler:
    """The generator in `file`, for all the organs that it was trained on or for one of them."""
    return Sampler(anatomy, load_generator(file, anatomy.only))
