"""From a cohort to a model that registers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.distance import closest_points
from hndf_med.model.organ import OrganModel
from hndf_med.model.prior import Norms, Range, ShapePrior
from hndf_med.registration.checks import checked_pose
from hndf_med.registration.pose import find_pose
from hndf_med.settings import Architecture, TrainSettings
from hndf_med.training.averaging import Sketch, averaged_model, blended_model, sketch_all
from hndf_med.training.guide import train_guide
from hndf_med.training.joint import train_jointly
from hndf_med.training.patients import Patient, Row, observe
from hndf_med.training.run import Run, shared_map

FEWEST_CASES = 4

_FOLDS = 5


def train_representation(
    organ: str, patients: Sequence[Patient], architecture: Architecture, settings: TrainSettings, run: Run
) -> tuple[OrganModel, dict[str, str]]:
    """The model, and why each case that it left out was left out."""

    def step(name: str, work: Callable[[], OrganModel]) -> OrganModel:
        return OrganModel.from_state(run.once(name, lambda: work().state())).on(run.device)

    def sample(cohort: Sequence[Patient]) -> list[Patient]:
        order = np.random.default_rng(run.seed).permutation(len(cohort))
        return [cohort[k] for k in sorted(order[: settings.most_cases])]

    def average(model: OrganModel, cohort: Sequence[Patient]) -> OrganModel:
        return averaged_model(model, sketch_all(model, cohort, "averaging"), architecture)

    def joint(model: OrganModel, cohort: Sequence[Patient]) -> OrganModel:
        trained = train_jointly(model, cohort, sketch_all(model, cohort, "starting"), settings, run)
        landmarks = {name: closest_points(trained.template, band)[2] for name, band in model.landmarks.items()}
        return replace(trained, landmarks=landmarks, prior=model.prior.on(model.scaffold, trained.scaffold))

    model = step("blend", lambda: average(blended_model(organ, sample(patients), architecture), sample(patients)))
    left_out = run.once("check", partial(_odd_cases, model, patients))
    patients = [patient for patient in patients if patient.name not in left_out]
    require_cases(len(patients))
    for number in range(settings.averaging_rounds):
        model = step(f"average-{number}", partial(average, model, patients))
    model = step("joint", partial(joint, model, sample(patients)))
    return step("finish", partial(_finish, model, patients, settings, run)), left_out


def require_cases(count: int, rows: Sequence[Row] = ()) -> None:
    if count < FEWEST_CASES:
        causes = [f"The first left out, {row['case']}: {row['message']}" for row in rows if row["status"] != "ok"]
        advice = causes[0] if causes else "Give more."
        raise InputError(f"Training needs {FEWEST_CASES} usable cases or more, and has {count}. {advice}")


def _finish(model: OrganModel, patients: Sequence[Patient], settings: TrainSettings, run: Run) -> OrganModel:
    sketches = sketch_all(model, patients, "describing")
    prior = ShapePrior.of(np.stack([each.scaffold for each in sketches]), model.scaffold)
    guide = train_guide(model, patients, sketches, settings, run) if model.landmarks else None
    return replace(model, prior=prior, norms=_norms(_strangers(model, sketches), patients), guide=guide)


def _odd_cases(model: OrganModel, patients: Sequence[Patient]) -> dict[str, Any]:
    """Hold each case to the checks that a new one gets."""
    models = _strangers(model, sketch_all(model, patients, "checking"))
    norms = _norms(models, patients)

    def doubts(case: int) -> str:
        judge, seen = replace(models[case], norms=norms), observe(patients[case])
        try:
            return "; ".join(checked_pose(judge, seen.cloud, seen.volume_ml)[1])
        except InputError as error:
            return str(error)

    reasons = shared_map(doubts, range(len(patients)), "checking")
    return {patient.name: reason for patient, reason in zip(patients, reasons, strict=True) if reason}


def _strangers(model: OrganModel, sketches: Sequence[Sketch]) -> list[OrganModel]:
    """For each case, the model with a prior that has not seen it. Folds are runs, as repeat scans have like names."""
    scaffolds = np.stack([each.scaffold for each in sketches])
    folds = np.arange(len(sketches)) * _FOLDS // len(sketches)
    models = {
        fold: replace(model, prior=ShapePrior.of(scaffolds[folds != fold], model.scaffold)) for fold in set(folds)
    }
    return [models[fold] for fold in folds]


def _norms(strangers: Sequence[OrganModel], patients: Sequence[Patient]) -> Norms:
    def measure(case: int) -> tuple[float, float, float]:
        seen = observe(patients[case])
        return seen.volume_ml, seen.cloud.flatness, find_pose(strangers[case], seen.cloud).misfit

    return Norms(*map(Range.of, np.transpose(shared_map(measure, range(len(patients))))))
