"""What is usual in a cohort, and which of its own cases are not. Each is judged by a prior that has not seen it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hndf_med.geometry.spaces import Points
from hndf_med.model.organ import OrganModel
from hndf_med.model.prior import Norms, Range, ShapePrior, most_modes
from hndf_med.registration.checks import examine
from hndf_med.registration.pose import find_pose
from hndf_med.training.patients import Patient, observe
from hndf_med.training.privacy import folds
from hndf_med.training.run import shared_map


def cohort_norms(model: OrganModel, patients: Sequence[Patient], scaffolds: Points) -> Norms:
    """The norms for a model with this one's number of modes, from its fitted `scaffolds` (cases, vertices, 3)."""
    return _norms(_held_out_models(model, scaffolds), patients)


def unusual_cases(model: OrganModel, patients: Sequence[Patient], scaffolds: Points) -> dict[str, str]:
    """Hold each case to the checks that a new one gets, and give the findings against those that fail."""
    held_out = _held_out_models(model, scaffolds)
    norms = _norms(held_out, patients)

    def findings(case: int) -> str:
        observed = observe(patients[case])
        verdict = examine(replace(held_out[case], norms=norms), observed.cloud, observed.volume_ml)
        return "; ".join(finding.message for finding in verdict.findings)

    reasons = shared_map(findings, range(len(patients)), "checking")
    return {patient.name: reason for patient, reason in zip(patients, reasons, strict=True) if reason}


def _held_out_models(model: OrganModel, scaffolds: Points) -> list[OrganModel]:
    """For each case, the model with the prior of the other folds."""

    def without(fold: int) -> OrganModel:
        others = scaffolds[fold_of != fold]
        count = min(model.prior.size, most_modes(len(others)))
        return replace(model, prior=ShapePrior.of(others, model.scaffold, count))

    fold_of = folds(len(scaffolds))
    models = {fold: without(fold) for fold in set(fold_of)}
    return [models[fold] for fold in fold_of]


def _norms(held_out: Sequence[OrganModel], patients: Sequence[Patient]) -> Norms:
    def measure(case: int) -> tuple[float, float, float]:
        observed = observe(patients[case])
        return observed.volume_ml, observed.cloud.flatness, find_pose(held_out[case], observed.cloud).misfit

    volumes, flatnesses, misfits = np.transpose(shared_map(measure, range(len(patients))))
    return Norms(Range.of(volumes), Range.of(flatnesses), Range.of(misfits))
