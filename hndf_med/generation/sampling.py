"""From a generator's draws to valid meshes."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hndf_med.errors import InputError, refuse
from hndf_med.generation.generator import Generator, load_generator
from hndf_med.generation.latent import Latent
from hndf_med.geometry.surface import Surface
from hndf_med.model.organ import OrganModel
from hndf_med.model.warp import Warp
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
    """A generator, and the model that it was trained for. Results lie on `meshed`, any mesh of that template."""

    model: OrganModel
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
        meshed: OrganModel,
        seed: int,
        number: int,
        *,
        volume_ml: float | None = None,
        like: Latent | None = None,
        strength: float = 1.0,
    ) -> Drawn:
        """A new shape, or a variation of `like`."""
        self.check_volume(volume_ml)
        for redraws in range(_MOST_DRAWS):
            rng = np.random.default_rng([seed, number, redraws])
            latent = self.generator.draw(rng, like=like, strength=strength, volume_ml=volume_ml)
            with suppress(InputError):
                drawn = self.realise(latent, meshed)
                if drawn.remedies <= _MOST_REMEDIES or like:
                    return drawn._replace(redraws=redraws)
        raise InputError(f"No valid shape came of {_MOST_DRAWS} draws. Train the generator on more cases.")

    def realise(self, latent: Latent, meshed: OrganModel) -> Drawn:
        warp, surface, remedies = untangle(replace(latent.warp(self.model), model=meshed))
        return Drawn(surface, warp, remedies)

    def latent_of(self, warp: Warp, surface: Surface) -> Latent:
        """A registered patient, as the generator sees it."""
        if not np.array_equal(warp.model.scaffold.vertices, self.model.scaffold.vertices):
            raise InputError("the patient was registered with another model. Register it with this one.")
        if surface.signed_volume < 0:
            raise InputError("the patient's anatomy is mirrored, and the generator makes no such organs.")
        return Latent.of(replace(warp, model=self.model), surface)

    def check_volume(self, volume_ml: float | None) -> None:
        least_ml, most_ml = self.generator.gaussian.volume_range_ml
        refuse(
            (
                volume_ml is not None and not least_ml < volume_ml < most_ml,
                f"`volume_ml=` is far outside the cohort. This model makes {least_ml:.4g} to {most_ml:.4g} mL.",
            )
        )


def load_sampler(file: Path, model: OrganModel) -> Sampler:
    return Sampler(model, load_generator(file, model))
