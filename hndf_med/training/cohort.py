"""Which cases a model is trained on, and why each of the others is left out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
import torch
from scipy.spatial.distance import pdist, squareform

from hndf_med.errors import InputError
from hndf_med.geometry.procrustes import align_to
from hndf_med.geometry.spaces import Points
from hndf_med.model.organ import OrganModel
from hndf_med.registration.pulls import require_on_surface
from hndf_med.registration.register import Fit, register_shape
from hndf_med.shapes.shape import Shape
from hndf_med.training.case_list import Outcome, left_out
from hndf_med.training.patients import Patient
from hndf_med.training.run import Run, State, shared_map

FEWEST_CASES = 4

# In edges, as the root-mean-square distance between aligned fits. Two patients lie ten times as far apart.
_SAME_SHAPE = 0.2


@dataclass(frozen=True, eq=False)
class Cohort:
    """The patients who are still in, who are always enough to train on, and what became of those who are out."""

    patients: Sequence[Patient]
    rejected: Sequence[Outcome] = ()

    def __post_init__(self) -> None:
        if (count := len(self.patients)) >= FEWEST_CASES:
            return
        causes = [f"The first left out, {outcome.case}: {outcome.message}" for outcome in self.rejected]
        advice = causes[0] if causes else "Give more."
        raise InputError(f"Training needs {FEWEST_CASES} usable cases or more, and has {count}. {advice}")

    @property
    def names(self) -> list[str]:
        return [patient.name for patient in self.patients]

    def without(self, outcomes: Sequence[Outcome]) -> "Cohort":
        names = {outcome.case for outcome in outcomes}
        return Cohort([patient for patient in self.patients if patient.name not in names], [*self.rejected, *outcomes])


def sound_cohort(patients: Sequence[Patient]) -> Cohort:
    """Those whose files can be read and raise no doubt. Of several with the same content, one is kept."""

    def inspect(patient: Patient) -> tuple[str, str]:
        """An objection, if there is one, and the fingerprint."""
        try:
            shape = patient.load()[0]
            require_on_surface(patient.landmarks, shape.surface)
        except InputError as error:
            return str(error), ""
        return "; ".join(shape.warnings), shape.fingerprint

    reasons: dict[str, str] = {}
    originals: dict[str, str] = {}
    inspected = zip(patients, shared_map(inspect, patients, "preprocessing"), strict=True)
    for patient, (objection, fingerprint) in sorted(inspected, key=lambda pair: not pair[0].landmarks):
        if objection:
            reasons[patient.name] = objection
        elif (original := originals.setdefault(fingerprint, patient.name)) != patient.name:
            reasons[patient.name] = f"has the same content as {original}, and copies count once"

    return Cohort([patient for patient in patients if patient.name not in reasons], left_out(reasons))


def same_shapes(model: OrganModel, scaffolds: Mapping[str, Points]) -> dict[str, str]:
    """Copies whose content differs, such as a mask and its mesh, each with its reason. Their fits give them away."""
    names = list(scaffolds)
    aligned = align_to(np.stack(list(scaffolds.values())), model.scaffold.vertices, remove_size=True)
    distances = squareform(pdist(aligned.reshape(len(names), -1))) / np.sqrt(aligned.shape[1])
    earlier_twins = np.tril(distances < _SAME_SHAPE * model.edge, -1)

    return {
        name: f"has the same shape as {names[twins.argmax()]}, and copies count once"
        for name, twins in zip(names, earlier_twins, strict=True)
        if twins.any()
    }


def register_cohort(
    model: OrganModel, cohort: Cohort, keep: Callable[[Shape, Fit], State], run: Run
) -> tuple[list[State], list[Outcome]]:
    """Register each case as a user would. Gives what `keep` takes from each sound fit, and every case's outcome."""

    def register(patient: Patient) -> State:
        try:
            shape = patient.load()[0]
            fit = register_shape(shape, model)
        except InputError as error:
            return {"outcome": asdict(Outcome(patient.name, "left out", str(error)))}

        outcome = Outcome(patient.name, dice=round(fit.dice, 4), assd_mm=round(fit.assd_mm, 3))
        if fit.warnings:
            return {"outcome": asdict(replace(outcome, status="left out", message="; ".join(fit.warnings)))}

        return {"outcome": asdict(outcome), "scaffold": torch.tensor(fit.warp.scaffold()), "kept": keep(shape, fit)}

    results = dict(zip(cohort.names, run.each("registering", register, cohort.patients), strict=True))
    outcomes = {name: Outcome(**result["outcome"]) for name, result in results.items()}
    cohort = cohort.without([outcome for outcome in outcomes.values() if outcome.status != "ok"])

    scaffolds = {name: results[name]["scaffold"].numpy() for name in cohort.names}
    cohort = cohort.without(left_out(same_shapes(model, scaffolds)))

    kept = [results[name]["kept"] for name in cohort.names]
    return kept, [*(outcomes[name] for name in cohort.names), *cohort.rejected]
