"""Joint training of the implicit template, the decoders and every shape's triplanes (section 4.2.1)."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hndf_med.flow.planes import along_axes, spline_matrix
from hndf_med.model.organ import OrganModel, template_mesh
from hndf_med.registration import losses
from hndf_med.registration.hybrid import posed_samples
from hndf_med.settings import TrainSettings
from hndf_med.training.coarse_fit import CoarseFit
from hndf_med.training.patients import Patient, observe
from hndf_med.training.run import Run
from hndf_med.training.untrained import faithful_level, model_from

_BATCH = 4
_CORRECTION_RESOLUTION = 32
_TEMPLATE_RATE = 0.05  # of the others' learning rate: the template's values are distances, and small


def train_jointly(
    model: OrganModel, patients: Sequence[Patient], fits: Sequence[CoarseFit], settings: TrainSettings, run: Run
) -> OrganModel:
    """Eq. 6, starting each shape from its fit. The template is the model's own plus a smooth, learned correction."""
    flow = deepcopy(model.flow).requires_grad_(True)
    blank = torch.zeros((_CORRECTION_RESOLUTION,) * 3, device=flow.device, requires_grad=True)
    correction = replace(model.implicit, distances=blank)

    bases = [decoder.basis for decoder in flow.decoders]
    weights = [[planes.requires_grad_() for planes in flow.zero_code()] for _ in patients]
    samples = [
        posed_samples(model, observe(patient).samples, fit.pose.to_model)[0]
        for patient, fit in zip(patients, fits, strict=True)
    ]

    def loss_of(number: int, rng: np.random.Generator) -> Tensor:
        epoch, place = divmod(number, len(patients))
        case = np.random.default_rng([run.seed, epoch]).permutation(len(patients))[place]

        code = [basis(stage) for basis, stage in zip(bases, weights[case], strict=True)]
        for stage, start in enumerate(fits[case].code):
            code[stage] = code[stage] + start.to(flow.device)

        picked = samples[case][rng.integers(len(samples[case]), size=settings.points)]
        moved = flow.to_template(code, picked[:, :3])
        represented = model.implicit(moved) + correction.on_grid(moved)
        loss = losses.reconstruction(represented, picked[:, 3], losses.NEAR_CLAMP)
        return loss + losses.regularisation(code, picked[:, :3], moved, settings.regularisation)

    groups: list[dict[str, Any]] = [
        {"params": [*flow.parameters(), *(stage for code in weights for stage in code)]},
        {"params": [correction.distances], "lr": _TEMPLATE_RATE * settings.learning_rate},
    ]
    optimiser = torch.optim.Adam(groups, settings.learning_rate, fused=True)
    run.minimise("joint", optimiser, loss_of, steps=settings.epochs * len(patients) // _BATCH, slots=_BATCH)

    spline = spline_matrix(_CORRECTION_RESOLUTION, len(model.implicit.distances)).to(flow.device)
    learned = along_axes([spline] * 3, correction.distances.detach())
    implicit = replace(model.implicit, distances=model.implicit.distances + learned)
    flow.requires_grad_(False)

    level = None if model.even else faithful_level(implicit, model.template)
    if level is None:  # the mesh is the template, and the implicit one only follows it
        return replace(model, flow=flow)
    return model_from(model.organ, flow, implicit, model.to_mm, template_mesh(level, len(model.template.vertices)))
