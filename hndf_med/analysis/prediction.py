"""Predict a group or a number from shape, and from volume alone, for patients that the predictor has not seen.

All that is learned, the alignment and the modes included, is learned from a fold's training patients. The folds and
the modes do not depend on what is predicted, so every permutation can use the same ones.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # which imports scipy.stats only for a study that tests something

from hndf_med.analysis.findings import SIGNIFICANCE, Interval, Performance, Prediction
from hndf_med.analysis.measures import VOLUME
from hndf_med.analysis.modes import fit_shape_model, project
from hndf_med.analysis.organs import organ_column
from hndf_med.analysis.patients import Patients
from hndf_med.analysis.stand_ins import filled, with_gaps
from hndf_med.analysis.study import CaseScore, ShapeModel
from hndf_med.analysis.variables import StudySample
from hndf_med.errors import InputError
from hndf_med.geometry.procrustes import align_to, procrustes
from hndf_med.geometry.spaces import Array, Points

_FOLDS = 5
_FEWEST_PATIENTS = 2 * _FOLDS
_MOST_MODES = 50  # later ones are mostly the roughness of the masks
_PENALTIES = np.logspace(-4, 1, 11)  # over the features' whole sum of squares: from next to none to nearly all
_RESAMPLES = 500  # which place the ends of an interval to about a thirtieth of its width

Score = Callable[[Array, Array], Array]


@dataclass(frozen=True, eq=False)
class Fold:
    """`held_out` marks cases, and `features` (cases, features) were made without those."""

    held_out: Array
    features: Array


def check_predictable(sample: StudySample) -> None:
    variable = sample.asked[0]
    patients = sample.patients
    if patients.count < _FEWEST_PATIENTS or len(set(variable.values)) < 2:
        raise InputError(
            f"predicting {variable.column} needs {_FEWEST_PATIENTS} usable patients who differ in it, and there are "
            f"{patients.count} with {len(set(variable.values))} different value(s). Add cases, or leave out `predict=`."
        )


def predict_column(
    sample: StudySample, cases: Sequence[CaseScore], model: ShapeModel, *, permutations: int, rng: np.random.Generator
) -> Prediction:
    """Ridge regression on the leading modes. `model` only says how the cases are aligned."""
    variable = sample.asked[0]
    patients = sample.patients
    by_name = {case.name: case for case in cases}
    chosen = [by_name[name] for name in sample.cases]
    shapes = with_gaps(np.stack([case.vertices for case in chosen]), [case.gaps for case in chosen], model.organs)
    columns = [organ_column(organ, VOLUME) for organ in model.organs.names]
    volumes = np.array([[case.measures.get(column, np.nan) for column in columns] for case in chosen])

    fold_of = (rng.permutation(patients.count) % _FOLDS)[patients.of_scan]
    held_out = [fold_of == fold for fold in range(_FOLDS)]
    if any(np.isnan(volumes[~held]).all(axis=0).any() for held in held_out):
        rarest = model.organs.names[np.isnan(volumes).sum(axis=0).argmax()]
        raise InputError(f"too few cases have {rarest} to predict {variable.column}. Leave it out with `organs=`.")

    shuffle = patients.shuffles_within if sample.within else patients.shuffles_between
    orders = np.vstack([np.arange(len(shapes)), shuffle(permutations, rng)])
    targets = variable.coded[orders]

    def performance(features: str, folds: Sequence[Fold]) -> Performance:
        predicted = cross_validate(folds, targets, centred=bool(variable.groups))
        if variable.groups:
            predicted /= variable.coded.mean(0)  # or the largest group would win most often
        score = area_under_curve if variable.groups else r_squared
        second_score = _balanced_accuracy if variable.groups else _mean_absolute_error
        scores = score(targets, predicted)
        return Performance(
            features=features,
            predicted=predicted[0] if variable.groups else predicted[0, :, 0],
            score=float(scores[0]),
            interval=_bootstrap(score, targets[0], predicted[0], patients, rng),
            p=float(np.mean(scores >= scores[0] - 1e-12)),
            second_score=second_score(targets[0], predicted[0]),
        )

    shape = performance("shape", [Fold(held, mode_scores(shapes, held, model)) for held in held_out])
    volume = performance("volume", [Fold(held, _standardised(volumes, held)) for held in held_out])
    return Prediction(
        variable.column, variable.groups, sample.values, fold_of, patients.count, shape, volume, permutations
    )


def mode_scores(shapes: Points, held_out: Array, like: ShapeModel) -> Array:
    """(cases, modes) positions of all shapes along modes that were found without those `held_out`."""
    shapes = filled(shapes, shapes[~held_out], like.organs)
    training, reference = procrustes(shapes[~held_out], remove_size=like.size_removed)
    model = fit_shape_model(training, like.mean.faces, size_removed=like.size_removed)
    return project(model, align_to(shapes, reference, remove_size=like.size_removed))[:, :_MOST_MODES]


def _standardised(volumes: Array, held_out: Array) -> Array:
    """(cases, organs) in the standard deviations of those not `held_out`. A missing organ has their mean volume."""
    known = np.ma.masked_invalid(volumes[~held_out])
    return np.ma.filled((np.ma.masked_invalid(volumes) - known.mean(axis=0)) / known.std(axis=0), 0)


def cross_validate(folds: Sequence[Fold], targets: Array, *, centred: bool) -> Array:
    """Held-out predictions of (permutations, cases, columns) targets, each with its own choice of penalty.

    With `centred`, the training cases' mean is taken off. A group that is rare in training is common among those held
    out, so its share would count against it, and chance would score below a half.
    """
    from sklearn.linear_model import RidgeCV

    by_case = targets.transpose(1, 0, 2).reshape(targets.shape[1], -1)
    predicted = np.empty_like(by_case)
    for fold in folds:
        features = fold.features[~fold.held_out]
        known = by_case[~fold.held_out]
        sum_of_squares = np.sum((features - features.mean(0)) ** 2) or 1.0
        ridge = RidgeCV(_PENALTIES * sum_of_squares, alpha_per_target=True).fit(features, known)
        predicted[fold.held_out] = ridge.predict(fold.features[fold.held_out]) - centred * known.mean(0)
    return predicted.reshape(len(by_case), len(targets), -1).transpose(1, 0, 2)


def area_under_curve(members: Array, scores: Array) -> Array:
    """Of (..., cases, groups): how often a group's member outscores another case, averaged over the groups."""
    inside = members.sum(-2)
    outside = members.shape[-2] - inside
    wins = np.sum(scipy.stats.rankdata(scores, axis=-2) * members, axis=-2) - inside * (inside + 1) / 2
    return np.mean(wins / (inside * outside), axis=-1)


def r_squared(truth: Array, predicted: Array) -> Array:
    """Of (..., cases, 1): 1 - squared error / variance. It is below zero where the mean would have done better."""
    return 1 - np.mean((truth - predicted) ** 2, axis=(-2, -1)) / truth.var(axis=(-2, -1))


def _balanced_accuracy(members: Array, scores: Array) -> float:
    right = scores.argmax(1) == members.argmax(1)
    return float(np.mean(right @ members / members.sum(0)))


def _mean_absolute_error(truth: Array, predicted: Array) -> float:
    return float(np.abs(truth - predicted).mean())


def _bootstrap(score: Score, truth: Array, predicted: Array, patients: Patients, rng: np.random.Generator) -> Interval:
    """The central 95 % of the score when patients are drawn again, each with their held-out predictions."""
    scores = []
    for draws in rng.multinomial(patients.count, np.full(patients.count, 1 / patients.count), _RESAMPLES):
        cases = np.repeat(np.arange(len(truth)), draws[patients.of_scan])
        if np.ptp(truth[cases], axis=0).all():
            scores.append(score(truth[cases], predicted[cases]))
    low, high = np.quantile(scores, [SIGNIFICANCE / 2, 1 - SIGNIFICANCE / 2])
    return float(low), float(high)
