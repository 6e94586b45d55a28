"""From a cohort to a model that registers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hndf_med.geometry.distance import closest_points
from hndf_med.geometry.tunnels import tunnel_count
from hndf_med.model.organ import OrganModel, TemplateSide
from hndf_med.settings import Architecture, Side, TrainSettings
from hndf_med.shapes.shape import Shape
from hndf_med.training.averaging import averaged_model
from hndf_med.training.case_list import left_out
from hndf_med.training.coarse_fit import coarse_fits
from hndf_med.training.cohort import Cohort, same_shapes
from hndf_med.training.from_shape import model_from_shape
from hndf_med.training.guide import train_guide
from hndf_med.training.hands import density_of, other_hand
from hndf_med.training.joint import train_jointly
from hndf_med.training.norms import cohort_norms, unusual_cases
from hndf_med.training.pairs import in_one_hand, other_hand_cases, rechecked_hands, template_side
from hndf_med.training.patients import Patient
from hndf_med.training.private_prior import private_prior
from hndf_med.training.run import Run, shared_map
from hndf_med.training.start import starting_model

# The rims of a ring keep a mesh from sliding, so it needs less of a price on stretch, and follows ridges better.
_RING_STIFFNESS = 0.25


def train_representation(
    organ: str,
    cohort: Cohort,
    architecture: Architecture,
    settings: TrainSettings,
    run: Run,
    *,
    paired: bool = False,
    side: Side | None = None,
    template: Shape | None = None,
) -> tuple[OrganModel, Cohort]:
    """The model, and the cohort without the cases that proved unfit for it.

    Args:
        paired: Pool both hands. In the cohort that is returned, those of the template's other hand are mirrored.
        side: The side that all cases were read from, if one was chosen.
        template: The shape to start from. The model keeps a mesh's triangles.
    """

    def step(name: str, work: Callable[[], OrganModel]) -> OrganModel:
        return OrganModel.from_state(run.once(name, lambda: work().state())).on(run.device)

    def sample(patients: Sequence[Patient]) -> list[Patient]:
        order = np.random.default_rng(run.seed).permutation(len(patients))
        return [patients[case] for case in sorted(order[: settings.most_cases])]

    def start(patients: Sequence[Patient]) -> OrganModel:
        if template:
            first = model_from_shape(template, organ=organ, architecture=architecture)
        else:
            first = starting_model(organ, patients, architecture)
        return _average(first, patients, architecture)

    scanned = cohort
    if paired:
        mirrored = run.once("hands", lambda: {"cases": other_hand_cases(scanned, template)})["cases"]
        cohort = in_one_hand(scanned, mirrored)
    else:
        cohort = cohort.without(left_out(run.once("hands", partial(_other_hand, cohort))))

    model = step("blend", partial(start, sample(cohort.patients)))
    named_side: TemplateSide = ""
    if paired:
        mirrored = run.once("sides", lambda: {"cases": rechecked_hands(model, scanned)})["cases"]
        cohort = in_one_hand(scanned, mirrored)
        named_side = template_side(organ, scanned, mirrored, side)
    cohort = cohort.without(left_out(run.once("check", partial(_unfit_cases, model, cohort))))

    for number in range(settings.averaging_rounds):
        model = step(f"average-{number}", partial(_average, model, cohort.patients, architecture))
    model = step("joint", partial(_joint, model, sample(cohort.patients), settings, run))
    model = step("finish", partial(_finish, model, cohort.patients, settings, run))
    stiffness = _RING_STIFFNESS if tunnel_count(model.even_mesh) else 1.0
    return replace(model, side=named_side, stiffness=stiffness), cohort


def _other_hand(cohort: Cohort) -> dict[str, str]:
    densities = shared_map(density_of, cohort.patients)
    return other_hand(dict(zip(cohort.names, densities, strict=True)))


def _unfit_cases(model: OrganModel, cohort: Cohort) -> dict[str, str]:
    scaffolds = np.stack([fit.scaffold for fit in coarse_fits(model, cohort.patients, "checking")])
    copies = same_shapes(model, dict(zip(cohort.names, scaffolds, strict=True)))
    return copies | unusual_cases(model, cohort.patients, scaffolds)


def _average(model: OrganModel, patients: Sequence[Patient], architecture: Architecture) -> OrganModel:
    return averaged_model(model, coarse_fits(model, patients, "averaging"), architecture)


def _joint(model: OrganModel, patients: Sequence[Patient], settings: TrainSettings, run: Run) -> OrganModel:
    """Joint training moves the template a little, so the landmarks and the prior are moved after it."""
    trained = train_jointly(model, patients, coarse_fits(model, patients, "starting"), settings, run)
    landmarks = {name: closest_points(trained.template, band)[2] for name, band in model.landmarks.items()}
    return replace(trained, landmarks=landmarks, prior=model.prior.on(model.scaffold, trained.scaffold))


def _finish(model: OrganModel, patients: Sequence[Patient], settings: TrainSettings, run: Run) -> OrganModel:
    fits = coarse_fits(model, patients, "describing")
    model = replace(model, prior=private_prior(model.scaffold, fits))

    norms = cohort_norms(model, patients, np.stack([fit.scaffold for fit in fits]))
    guide = train_guide(model, patients, fits, settings, run) if model.landmarks else None
    return replace(model, norms=norms, guide=guide)
