"""From a question about the subjects to a linear model and its contrasts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod

import numpy as np

from hndf_med.analysis.findings import Shuffled, Step
from hndf_med.analysis.linear_model import LinearModel
from hndf_med.analysis.subjects import Subjects
from hndf_med.analysis.variables import Question, StudySample, Variable, select_sample
from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Array

_FEWEST_DEGREES_OF_FREEDOM = 2


@dataclass(frozen=True, eq=False)
class Contrast:
    """One effect of a design.

    Attributes:
        steps: What is compared: one step, or two for an interaction.
        weights: (terms,) of the tested coefficients.
        ends: (2, terms) the tested columns in the two groups, or at the number's extremes. None for an interaction.
        usual_step: The product of the standard deviations of the numbers among `steps`, and 1 if there are none.
    """

    steps: tuple[Step, ...]
    weights: Array
    ends: Array | None
    usual_step: float


@dataclass(frozen=True, eq=False)
class Design:
    """A question, ready to be put to any measure of `sample.cases`. `covariates` are in words."""

    sample: StudySample
    model: LinearModel
    contrasts: tuple[Contrast, ...]
    covariates: tuple[str, ...]

    @property
    def name(self) -> str:
        if len(self.sample.asked) > 1:
            return "interaction"
        return "groups" if self.sample.asked[0].groups else "regression"

    @property
    def shuffled(self) -> Shuffled:
        if self.sample.within:
            return "within patients"
        return "cases" if self.sample.patients.count == len(self.sample.cases) else "whole patients"


def make_design(subjects: Subjects, cases: Sequence[str], question: Question) -> Design:
    """The model is `covariates + a` for one column, and `covariates + a + b + a:b` for two. Its last term is tested."""
    sample = select_sample(subjects, cases, question)
    asked = sample.asked
    tested = _term(asked, [variable.values for variable in asked])
    contrasts = tuple(_contrast(asked, steps) for steps in product(*(variable.steps for variable in asked)))

    constant = np.ones((len(sample.cases), 1))
    main_effects = [_term([variable], [variable.values]) for variable in asked if len(asked) > 1]
    weights = np.stack([contrast.weights for contrast in contrasts])
    model = LinearModel(tested, np.hstack([constant, *main_effects]), weights, sample.patients, sample.within)

    words = []
    for covariate in sample.covariates:
        wider = replace(model, held=np.hstack([model.held, _term([covariate], [covariate.values])]))
        adds_nothing = wider.held_basis.shape[1] == model.held_basis.shape[1]
        remark = f"; constant{' within patients' * sample.within}, or follows from the others" * adds_nothing
        words.append(f"{covariate.column} ({covariate.words}{remark})")
        model = wider

    design = Design(sample, model, contrasts, tuple(words))
    _check(design, subjects)
    return design


def _term(variables: Sequence[Variable], values: Sequence[Sequence[object] | Array]) -> Array:
    """The columns of the highest term of `a` or `a * b`, where the variables take the given values."""
    import pandas as pd
    from formulaic import model_matrix

    # The user's column names never enter the formula, which is evaluated as code.
    frame = pd.DataFrame()
    for name, variable, column in zip("ab", variables, values, strict=False):
        if variable.groups:
            frame[name] = pd.Categorical(column, categories=variable.groups)
        else:
            frame[name] = np.asarray(column, float) - variable.values.mean()
    matrix = model_matrix(" * ".join(frame.columns), frame, context={})
    highest = matrix.model_spec.terms[-1]
    return matrix.to_numpy(float)[:, matrix.model_spec.term_indices[highest]]


def _contrast(asked: Sequence[Variable], steps: tuple[Step, ...]) -> Contrast:
    """The change of the tested columns over a step. Over two steps it is the difference of such changes."""
    corners = list(product(*(step.groups or (0.0, 1.0) for step in steps)))
    signs = np.array([prod(signs) for signs in product((-1, 1), repeat=len(steps))])
    weights = signs @ _term(asked, list(zip(*corners, strict=True)))

    ends = None
    if len(steps) == 1:
        ends = _term(asked, [steps[0].groups or (asked[0].values.min(), asked[0].values.max())])
    usual_step = prod(float(variable.values.std(ddof=1)) for variable in asked if not variable.groups)
    return Contrast(steps, weights, ends, usual_step)


def _check(design: Design, subjects: Subjects) -> None:
    sample = design.sample
    model = design.model
    topic = " by ".join(variable.column for variable in sample.asked)
    if model.degrees_of_freedom < _FEWEST_DEGREES_OF_FREEDOM:
        raise InputError(
            f"{subjects.path}: {len(sample.cases)} usable cases of {sample.patients.count} patients are too few to fit "
            f"{', '.join([topic, *design.covariates])}. Add cases, or drop covariates."
        )
    if model.is_estimable:
        return

    if constant := [variable.column for variable in sample.asked if len(set(variable.values)) == 1]:
        cause = f"{constant[0]} is the same in every usable case"
        remedy = "Test another column."
    elif sample.covariates and replace(model, held=model.held[:, :1]).is_estimable:
        cause = f"{topic} follows from {', '.join(covariate.column for covariate in sample.covariates)}"
        remedy = "Test another column, or drop a covariate."
    elif len(sample.asked) > 1:
        cause = f"some combinations of {topic} have no case"
        remedy = "Join groups in the table, or add cases."
    else:
        cause = f"some groups of {topic} are scans of the same patients and others are not"
        remedy = "Compare two at a time, with `levels=`."
    raise InputError(f"{subjects.path}: {cause}, so its effect cannot be told. {remedy}")
