"""Diffusion in a Gaussian's white coordinates (eqs. 13 and 14)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from hndf_med.generation.denoiser import Denoiser
from hndf_med.generation.features import DIRECTIONS, STRESSES, Describer, Description
from hndf_med.generation.gaussian import Gaussian, White, centres_of, levels_of
from hndf_med.generation.inferer import ArcInferer
from hndf_med.generation.shell import BENDS
from hndf_med.generation.whitening import BANDS, Split, Whitening

# At each vertex, the denoiser weighs some vectors for the texture, for each band of the form, and for the forces.
_OUTPUT_PARTS = (3 + DIRECTIONS, 5 * (BANDS - 1), STRESSES + BENDS + 4)
OUTPUTS = sum(_OUTPUT_PARTS)

# What an output of one means, so that each kind of force changes the white field about as much.
_STRESS = 0.3
_MOMENT = 5.0
_BEND = 3.0
_PRESSURE = 0.01


@dataclass(frozen=True, eq=False)
class Diffusion:
    """A denoiser at work on one Gaussian, on the denoiser's device.

    It predicts v, a mix of the noise and the sample that is zero on average for white data. It is shown the shape that
    the Gaussian expects, and answers with motions of the white field, and with forces on that shape.
    """

    denoiser: Denoiser
    inferer: ArcInferer
    describer: Describer
    whitening: Whitening
    centre: Tensor
    level_model: Tensor

    @staticmethod
    def of(gaussian: Gaussian, denoiser: Denoiser, inferer: ArcInferer) -> "Diffusion":
        device = denoiser.trust.device
        return Diffusion(
            denoiser,
            inferer,
            Describer(gaussian.template, gaussian.gains, denoiser.multiple, device),
            Whitening.of(gaussian.basis, gaussian.root, device),
            gaussian.centre.to(device),
            gaussian.level_model.to(device),
        )

    def __call__(self, x: Tensor, timesteps: Tensor, context: Tensor) -> Tensor:
        """The v of noisy white fields, given their conditions. The names are those that MONAI's inferer calls with."""
        whitening = self.whitening
        angles = self.inferer.scheduler.angles.to(x.device)[timesteps.to(x.device) + 1]
        levels = levels_of(self.level_model, context)

        white, forms = whitening.in_bands(x)
        expected = whitening.colour(white, angles.cos()[:, None] * levels)
        shapes = self.describer.describe(centres_of(self.centre, context[:, 0]), expected, white.texture, forms)

        outputs = self.denoiser(self.describer, shapes.features, context, angles / (torch.pi / 2))
        of_texture, of_forms, of_forces = outputs.split(_OUTPUT_PARTS)
        moved = whitening.from_bands(_form_motions(of_forms, shapes), _texture_motion(of_texture, shapes))
        pulled = whitening.pull_back(self._forces(of_forces, shapes), levels)
        return whitening.join(whitening.scaled(moved + pulled, self.denoiser.trust[None]))

    def guesses(self, clean: White, noise: Tensor, timesteps: Tensor) -> tuple[Split, Split]:
        """The v that is predicted for these noised shapes, and the true one. Eq. 13 is their mean square difference."""
        conditions, fields, noise = (each.to(self.centre.device) for each in (clean.conditions, clean.fields, noise))
        predicted = self.inferer(fields, self, noise, timesteps, conditions)  # type: ignore[arg-type]
        true = self.inferer.scheduler.get_velocity(fields, noise, timesteps)
        return self.whitening.split(predicted), self.whitening.split(true)

    def denoise(self, noisy: White, angle: float) -> White:
        """Eq. 14."""
        device = self.centre.device
        fields = self.inferer.denoise(noisy.fields.to(device), self, angle, noisy.conditions.to(device), self._restored)
        return White(noisy.conditions, fields.cpu())

    def _restored(self, fields: Tensor) -> Tensor:
        """With the unit power that each band of a real form has at every angle. A denoiser's errors drain it."""
        split = self.whitening.split(fields)
        form = self.whitening.scaled(split, self.whitening.powers(split).rsqrt())
        return self.whitening.join(Split(form.amplitudes, split.texture))

    def _forces(self, weights: Tensor, shapes: Description) -> Tensor:
        stresses, moment, stiffnesses, bends, pressure = weights.split([STRESSES, 1, 2, BENDS, 1])
        stress = (stresses[:, None, None] * shapes.stresses).sum(0)
        moments = (moment + (stiffnesses * shapes.curvatures).sum(0)) * shapes.normals
        pushes = _BEND * ((bends * shapes.bends).sum(0) * shapes.normals).permute(2, 0, 1)
        return pushes + self.describer.forces(_STRESS * stress, _MOMENT * moments, _PRESSURE * pressure * shapes.chords)


def _texture_motion(weights: Tensor, shapes: Description) -> Tensor:
    """Along the scanner's axes and the vertex's own directions."""
    return (weights[:3] + (weights[3:, None] * shapes.directions).sum(0)).permute(2, 0, 1).contiguous()


def _form_motions(weights: Tensor, shapes: Description) -> Tensor:
    """For each band: along the scanner's axes, the normal, and that band of the white field."""
    along_axes, along_normal, along_itself = weights.unflatten(0, (BANDS - 1, -1)).split([3, 1, 1], dim=1)
    motions = along_axes + along_normal * shapes.normals + along_itself * shapes.forms
    return motions.permute(0, 3, 1, 2).contiguous()
