"""The cases that can answer a question, and the columns that it asks about as groups or as numbers."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, permutations

import numpy as np

from hndf_med.analysis.findings import Step
from hndf_med.analysis.patients import Patients
from hndf_med.analysis.subjects import Subjects
from hndf_med.analysis.table_cells import category_key, some
from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Array
from hndf_med.registration.exclusions import LeftOut

_FEWEST_IN_PAIR = 2  # patients in each of two groups
_FEWEST_AMONG_MANY = 3  # a smaller group's erratic statistics would raise the threshold for all contrasts
_MOST_GROUPS = 8  # which make 28 pairs. A column with more is more likely a number or a name.


@dataclass(frozen=True)
class Question:
    """What the user asks of the subjects table.

    Attributes:
        columns: One column, or two whose interaction is meant.
        covariates: Columns to hold fixed.
        as_groups: Columns that hold groups, whatever they look like.
        as_numbers: Columns that must hold numbers.
        contrasts: For a column, the pairs of groups to compare: (reference, other), or the text "other-reference".
    """

    columns: tuple[str, ...]
    covariates: tuple[str, ...] = ()
    as_groups: Collection[str] = ()
    as_numbers: Collection[str] = ()
    contrasts: Mapping[str, Sequence[tuple[str, str] | str]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Variable:
    """One column's (cases,) `values`. A number has no `groups`."""

    column: str
    values: Array
    groups: tuple[str, ...] = ()
    steps: tuple[Step, ...] = ()

    @property
    def coded(self) -> Array:
        """(cases, 1) the number, or (cases, groups) ones and zeros."""
        return (self.values[:, None] == np.array(self.groups)).astype(float) if self.groups else self.values[:, None]

    @property
    def words(self) -> str:
        return f"categories {some(self.groups, 8)}" if self.groups else "number"


@dataclass(frozen=True, eq=False)
class StudySample:
    """The cases that answer a question.

    Attributes:
        cases: Their names, in the order of all values below.
        asked: The question's columns.
        covariates: Its covariates.
        patients: Whose each case is.
        within: Whether one of the question's columns tells a patient's scans apart.
        left_out: The cases that lack a value, or whose group is not compared.
        too_small: The groups that were too small to test, each as "column = group".
    """

    cases: tuple[str, ...]
    asked: tuple[Variable, ...]
    covariates: tuple[Variable, ...]
    patients: Patients
    within: bool
    left_out: tuple[LeftOut, ...]
    too_small: tuple[str, ...]

    @property
    def values(self) -> dict[str, str] | dict[str, float]:
        """Each case's value in the first column."""
        return dict(zip(self.cases, self.asked[0].values.tolist(), strict=True))


def select_sample(subjects: Subjects, cases: Sequence[str], question: Question) -> StudySample:
    covariates = [column for column in question.covariates if column not in question.columns]
    topic = " by ".join(question.columns)
    cases, left_out = subjects.complete(cases, [*question.columns, *covariates], topic)

    def variable(column: str) -> Variable:
        return _variable(subjects, cases, column, question)

    def leave_out(reasons: Mapping[str, str]) -> None:
        left_out.extend(LeftOut(case, reason) for case, reason in reasons.items())
        cases[:] = [case for case in cases if case not in reasons]

    for column in question.columns:
        leave_out(_not_compared(cases, variable(column)))

    patients = subjects.patients(cases)
    within = any(patients.varies_within(variable(column).coded) for column in question.columns)
    if within:
        alone = np.array(cases)[patients.scan_counts[patients.of_scan] == 1].tolist()
        leave_out(dict.fromkeys(alone, f"is its patient's only scan, and {topic} is compared within patients"))

    too_small = set()
    for column in question.columns:
        reasons = _in_small_groups(subjects, cases, variable(column), chosen=bool(question.contrasts.get(column)))
        too_small |= {f"{column} = {group}" for group in subjects.categories(list(reasons), column).values()}
        leave_out(reasons)

    asked = tuple(map(variable, question.columns))
    held = tuple(map(variable, covariates))
    return StudySample(
        tuple(cases), asked, held, subjects.patients(cases), within, tuple(left_out), tuple(sorted(too_small))
    )


def _variable(subjects: Subjects, cases: Sequence[str], column: str, question: Question) -> Variable:
    if column in question.as_numbers:
        numbers = subjects.numbers(cases, column, "If these are groups, use `group=`.")
        return Variable(column, numbers, steps=(Step(column),))
    if column not in question.as_groups and subjects.looks_numeric(cases, column):
        numbers = subjects.numbers(cases, column, f"If these are categories, use `categorical='{column}'`.")
        return Variable(column, numbers, steps=(Step(column),))

    values = list(subjects.categories(cases, column).values())
    groups = sorted(set(values))
    if column not in question.columns:
        return Variable(column, np.array(values), tuple(groups))
    chosen = [_pair(subjects, column, groups, contrast) for contrast in question.contrasts.get(column, ())]
    pairs = list(dict.fromkeys(chosen or combinations(groups, 2)))
    return Variable(column, np.array(values), tuple(groups), tuple(Step(column, pair) for pair in pairs))


def _pair(subjects: Subjects, column: str, groups: Sequence[str], contrast: tuple[str, str] | str) -> tuple[str, str]:
    """The (reference, other) that a contrast names. Groups may have hyphens in their own names."""

    def key(text: str) -> str:
        return category_key(text).replace(" ", "")

    if isinstance(contrast, str):
        named = [pair for pair in permutations(groups, 2) if key(f"{pair[1]}-{pair[0]}") == key(contrast)]
        wrong = f"'{contrast}' is not one group minus another"
        remedy = "Write `contrasts=` as OTHER-REFERENCE, with two of those."
    else:
        wanted = [category_key(group) for group in contrast]
        named = [pair for pair in permutations(groups, 2) if list(map(category_key, pair)) == wanted]
        wrong = f"'{contrast[0]}' and '{contrast[1]}' are not two groups"
        remedy = "Choose `levels=` among those."
    if len(named) != 1:
        raise InputError(f"{subjects.path}: {wrong} of {column}, whose usable cases hold {some(groups, 8)}. {remedy}")
    return named[0]


def _not_compared(cases: Sequence[str], variable: Variable) -> dict[str, str]:
    compared = {group for step in variable.steps for group in step.groups or ()}
    return {
        case: f"its {variable.column} is {group}, which is not compared"
        for case, group in zip(cases, variable.values.tolist(), strict=True)
        if compared and group not in compared
    }


def _in_small_groups(subjects: Subjects, cases: Sequence[str], variable: Variable, *, chosen: bool) -> dict[str, str]:
    """The cases of groups that are too small to test. Groups that the user has `chosen` by name must all be tested."""
    if not variable.groups:
        return {}
    column = variable.column
    members = defaultdict(set)
    for group, patient in zip(variable.values.tolist(), subjects.patients(cases).of_scan, strict=True):
        members[group].add(patient)

    fewest = _FEWEST_IN_PAIR if len(members) == 2 or chosen else _FEWEST_AMONG_MANY
    small = {group: len(members[group]) for group in variable.groups if len(members[group]) < fewest}
    reasons = {
        case: f"its {column} is {group}, a group too small to test ({small[group]} of the {fewest} patients needed)"
        for case, group in zip(cases, variable.values.tolist(), strict=True)
        if group in small
    }

    kept = len(members) - len(small)
    if len(members) > _MOST_GROUPS and not chosen and (kept > _MOST_GROUPS or len(reasons) > len(cases) / 2):
        raise InputError(
            f"{subjects.path}: {column} has {len(members)} different values ({some(variable.groups)}), too many to "
            "compare as groups. Choose pairs with `levels=` or `contrasts=`, or use `regress=` for a number."
        )
    if kept < 2 or (small and chosen):
        sizes = some([f"{len(members[group])} in '{group}'" for group in variable.groups], 8)
        raise InputError(
            f"{subjects.path}: {column} needs two or more groups of at least {fewest} usable patients, and has "
            f"{sizes}. Add cases, or compare other groups."
        )
    return reasons
