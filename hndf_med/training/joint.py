"""Joint training of the implicit template, the decoders and every shape's triplanes (section 4.2.1)."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from hndf_med.flow.decoder import Decoder, FacingDecoder
from hndf_med.flow.flow import Code, Flow
from hndf_med.flow.ode import TO_TEMPLATE, solve
from hndf_med.flow.planes import along_axes, spline_matrix
from hndf_med.model.organ import OrganModel, template_mesh
from hndf_med.registration import losses
from hndf_med.registration.hybrid import PosedSamples
from hndf_med.settings import Regularisation, TrainSettings
from hndf_med.training.coarse_fit import CoarseFit
from hndf_med.training.patients import Patient, observe
from hndf_med.training.run import Run
from hndf_med.training.untrained import faithful_level, model_from

_BATCH = 4  # shapes in a step

# The knots a side of the splines that correct the template's distances, and a facing decoder's normals.
_TEMPLATE_KNOTS = 32
_NORMALS_KNOTS = 16

# Learning rates, as factors on that of the settings.
_TEMPLATE_RATE = 0.05  # its values are distances, and small
_DECODER_RATE = 10  # each shape starts where it suits the untrained decoders, which slower steps would never leave
_PLANES_RATE = 30  # times the stage's texel


class _Correction(nn.Module):
    """Adds a learned cubic spline to a grid (..., n, n, n)."""

    def __init__(self, grid: Tensor, knots: int) -> None:
        super().__init__()
        self.knots = nn.Parameter(grid.new_zeros((*grid.shape[:-3], knots, knots, knots)))
        self.spline = spline_matrix(knots, grid.shape[-1]).to(grid.device)

    def forward(self, grid: Tensor) -> Tensor:
        return grid + along_axes([self.spline] * 3, self.knots)


def train_jointly(
    model: OrganModel, patients: Sequence[Patient], fits: Sequence[CoarseFit], settings: TrainSettings, run: Run
) -> OrganModel:
    """Eq. 6, starting each shape from its fit.

    An MLP learns its weights. The template and a facing decoder's normals each learn a smooth correction, except in
    the finest stage, which the fits lack: the samples are too sparse for it, and would teach it to move less.
    """
    flow = deepcopy(model.flow).requires_grad_(True)
    facing = [decoder for decoder in flow.decoders[: len(fits[0].code)] if isinstance(decoder, FacingDecoder)]
    for decoder in facing:
        parametrize.register_parametrization(decoder, "normals", _Correction(decoder.normals, _NORMALS_KNOTS))

    correction = _Correction(model.implicit.distances, _TEMPLATE_KNOTS)
    _minimise(flow, model, correction.knots, patients, fits, settings, run)

    for decoder in facing:
        parametrize.remove_parametrizations(decoder, "normals")
        decoder.forget_normals()
    flow.requires_grad_(False)
    implicit = replace(model.implicit, distances=correction(model.implicit.distances).detach())

    level = None if model.even else faithful_level(implicit, model.template)
    if level is None:  # the mesh is the template, and the implicit one only follows it
        return replace(model, flow=flow)
    return model_from(model.organ, flow, implicit, model.to_mm, template_mesh(level, len(model.template.vertices)))


def _minimise(
    flow: Flow,
    model: OrganModel,
    knots: Tensor,
    patients: Sequence[Patient],
    fits: Sequence[CoarseFit],
    settings: TrainSettings,
    run: Run,
) -> None:
    """Change `flow`, and the `knots` of the correction to the template of `model`."""
    correction = replace(model.implicit, distances=knots)
    last = max(stage for stage, decoder in enumerate(flow.decoders) if list(decoder.parameters()))
    decoders = flow.decoders[: last + 1]  # any finer ones have nothing to learn

    starts = [[*(planes.to(flow.device) for planes in fit.code), *flow.zero_code()[len(fit.code) :]] for fit in fits]
    weights = [[decoder.zero_planes().requires_grad_() for _ in patients] for decoder in decoders]
    samples = [
        PosedSamples.of(model, observe(patient).samples, fit.pose.to_model).near.cpu()
        for patient, fit in zip(patients, fits, strict=True)
    ]

    def template(points: Tensor) -> Tensor:
        return model.implicit(points) + correction.on_grid(points)

    def draw(number: int) -> tuple[int, Tensor]:
        """The case whose turn has this running number, and some of its samples."""
        epoch, place = divmod(number, len(patients))
        case = np.random.default_rng([run.seed, epoch]).permutation(len(patients))[place]
        rng = np.random.default_rng([run.seed, epoch, place])
        return case, samples[case][rng.integers(len(samples[case]), size=settings.points)]

    def loss_of(number: int, _: np.random.Generator) -> Tensor:
        case, picked = draw(number)
        code = [starts[case][stage] + decoder.basis(weights[stage][case]) for stage, decoder in enumerate(decoders)]
        return _loss(decoders, template, code, picked.to(flow.device), settings.regularisation)

    rate = settings.learning_rate
    groups: list[dict[str, Any]] = [
        {"params": [knots], "lr": _TEMPLATE_RATE * rate},
        {"params": list(flow.parameters()), "lr": _DECODER_RATE * rate},
    ]
    for decoder, stage in zip(decoders, weights, strict=True):
        groups.append({"params": stage, "lr": _PLANES_RATE * rate * decoder.layout.texel})

    steps = settings.epochs * len(patients) // _BATCH
    run.minimise("joint", torch.optim.Adam(groups, fused=True), loss_of, steps=steps, slots=_BATCH)


def _loss(
    decoders: Sequence[Decoder],
    template: Callable[[Tensor], Tensor],
    code: Code,
    samples: Tensor,
    weights: Regularisation,
) -> Tensor:
    """Eq. 6 for samples (points, 4), with eq. 7 as its mean after each stage.

    A fit goes from coarse to fine, so each decoder must learn to do what it can without the finer ones.
    """
    points = samples[:, :3]
    moved = points
    errors = []
    for decoder, planes in zip(decoders, code, strict=True):
        moved = _toward_template(decoder, planes, moved)
        errors.append(losses.reconstruction(template(moved), samples[:, 3], losses.NEAR_CLAMP))
    return torch.stack(errors).mean() + losses.regularisation(code, points, moved, weights)


def _toward_template(decoder: Decoder, planes: Tensor, points: Tensor) -> Tensor:
    """One stage's part of eq. 1, with the gradient of all that the decoder learns.

    The kernels give none for a facing decoder's normals. Its moves are short, so one plain midpoint step does.
    """
    if not parametrize.is_parametrized(decoder):
        return solve(decoder, planes, points, TO_TEMPLATE, decoder.stage.steps)

    velocity = partial(decoder.velocity, decoder.features(planes))
    return points + velocity(points + velocity(points) / 2)
