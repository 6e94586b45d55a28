"""From a table of subjects to the linear models that it asks for."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Array
from hndf_med.io.cases import case_name
from hndf_med.io.tables import parse_numbers, read_table
from hndf_med.registration.exclusions import LeftOut

# "None" is not here, because it is a fair name for a treatment.
_MISSING = re.compile(r"|na|n/a|n\.a\.?|nan|null|\\n|missing|[-.?\u2013\u2014]+|#(n/a|value!|div/0!|ref!|num!|null!)")
_STARTS_AS_NUMBER = re.compile(r"[<>=~\u2264\u2265\s]*[+\-\u2212]?[.,]?\d")
_FEWEST_IN_GROUP = 2


@dataclass(frozen=True, eq=False)
class Design:
    """One column to test, with others held fixed, for the cases that have every value.

    Attributes:
        column: The tested column.
        groups: (reference, other), or None when the column is a number.
        values: Each case's group or number, in the order of the rows below.
        tested: The number, or 1 for the other group and 0 for the reference.
        nuisance: A constant and the covariates, as independent columns.
        covariates: The covariates in words.
        left_out: The cases that lack a value, or belong to neither group.
    """

    column: str
    groups: tuple[str, str] | None
    values: dict[str, str] | dict[str, float]
    tested: Array
    nuisance: Array
    covariates: tuple[str, ...]
    left_out: tuple[LeftOut, ...]


@dataclass(frozen=True)
class Subjects:
    """The columns that a study uses, as text, for each name in the table's `case` column."""

    path: Path
    rows: Mapping[str, Mapping[str, str]]
    nameless: int = 0

    @classmethod
    def read(cls, path: Path, columns: Sequence[str], cases: Collection[str]) -> "Subjects":
        """`cases` are the registered names, which the table may spell with no-break spaces."""
        rows: dict[str, dict[str, str]] = {}
        table = read_table(path, required=list(dict.fromkeys(["case", *columns])))
        signed = {column for column in columns if any(row[column] == "+" for row in table)}  # there, "-" is a result
        for row in table:
            used = {column: "" if _is_missing(row[column], column in signed) else row[column] for column in columns}
            name = row["case"] if row["case"] in cases else " ".join(row["case"].split())
            if name and rows.setdefault(name, used) != used:
                raise InputError(f"{path}: {name} has two rows that disagree. Keep one row for each case.")
        return cls(path, rows, sum(not row["case"] for row in table))

    def unmatched(self, cases: Collection[str]) -> tuple[LeftOut, ...]:
        """Names on one side only. A near match is pointed out, and never assumed."""
        without_row = [case for case in cases if case not in self.rows]
        without_case = [name for name in self.rows if name not in cases]
        if len(without_row) == len(cases):
            raise InputError(
                f"{self.path}: none of its cases ({_some(without_case)}) is among the registered ones "
                f"({_some(without_row)}). Spell the names as summary.csv does, leading zeros included."
            )

        def listed(names: list[str], reason: str, others: list[str]) -> list[LeftOut]:
            near = {_loosely(other): f"; is it {other}?" for other in others}
            return [LeftOut(name, reason + near.get(_loosely(name), "")) for name in names]

        return (
            *listed(without_row, f"has no row in {self.path.name}", without_case),
            *listed(without_case, f"is in {self.path.name}, but is not a registered case", without_row),
            *[LeftOut("(no name)", f"a row of {self.path.name} has an empty case column")] * self.nameless,
        )

    def groups(
        self,
        cases: Sequence[str],
        column: str,
        levels: Sequence[str],
        covariates: Sequence[str],
        categorical: Sequence[str],
    ) -> Design:
        """Two groups: the `levels` given, or else the only two that there are, in sorted order."""
        complete, left_out = self._complete(cases, [column, *covariates], column)
        group_of = self._categories(complete, column)
        found = {_category_key(name): name for name in sorted(set(group_of.values()))}
        if absent := [level for level in levels if _category_key(level) not in found]:
            raise InputError(
                f"{self.path}: no usable case has '{absent[0]}' in {column}, which holds {_some(found.values(), 8)}. "
                "Choose --levels among those."
            )
        pair = list(dict.fromkeys(found[_category_key(level)] for level in levels)) or list(found.values())
        if len(pair) != 2:
            raise InputError(
                f"{self.path}: {column} gives {len(pair)} group(s) among the usable cases ({_some(pair, 8)}). "
                "Give a column with two, choose two with --levels, or use --regress for a number."
            )
        left_out += [
            LeftOut(case, f"its {column} is {g}, which is not compared")
            for case, g in group_of.items()
            if g not in pair
        ]
        values = {case: group for case, group in group_of.items() if group in pair}
        for group, size in Counter(values.values()).items():
            if size < _FEWEST_IN_GROUP:
                raise InputError(
                    f"{self.path}: only one usable case has '{group}' in {column}. Add cases to that group."
                )
        tested = np.array([group == pair[1] for group in values.values()], dtype=float)
        nuisance, words = self._nuisance(list(values), column, tested, covariates, categorical)
        return Design(column, (pair[0], pair[1]), values, tested, nuisance, words, tuple(left_out))

    def regression(
        self, cases: Sequence[str], column: str, covariates: Sequence[str], categorical: Sequence[str]
    ) -> Design:
        complete, left_out = self._complete(cases, [column, *covariates], column)
        tested = self._numbers(complete, column, "If these are groups, use --group.")
        nuisance, words = self._nuisance(complete, column, tested, covariates, categorical)
        values = dict(zip(complete, tested.tolist(), strict=True))
        return Design(column, None, values, tested, nuisance, words, tuple(left_out))

    def _complete(self, cases: Sequence[str], columns: Sequence[str], test: str) -> tuple[list[str], list[LeftOut]]:
        gaps = {case: [c for c in columns if not self.rows[case][c]] for case in cases if case in self.rows}
        complete = [case for case, missing in gaps.items() if not missing]
        if not complete:
            columns = [c for c in columns if all(c in missing for missing in gaps.values())] or columns
            raise InputError(f"{self.path}: no usable case has a value for {' and '.join(columns)}. Fill them in.")
        reasons = {
            case: f"has no {' or '.join(missing)}, so is not in the test of {test}"
            for case, missing in gaps.items()
            if missing
        }
        return complete, [LeftOut(*item) for item in reasons.items()]

    def _categories(self, cases: Sequence[str], column: str) -> dict[str, str]:
        """Spellings of one category, such as F and f, all become the commonest."""
        texts = {case: self.rows[case][column] for case in cases}
        usual = {_category_key(text): text for text, _ in reversed(Counter(sorted(texts.values())).most_common())}
        return {case: usual[_category_key(text)] for case, text in texts.items()}

    def _numbers(self, cases: Sequence[str], column: str, otherwise: str) -> Array:
        try:
            return np.array(parse_numbers([self.rows[case][column] for case in cases]))
        except InputError as error:
            raise InputError(f"{self.path}: in {column}, {error} {otherwise}") from error

    def _nuisance(
        self, cases: Sequence[str], column: str, tested: Array, covariates: Sequence[str], categorical: Sequence[str]
    ) -> tuple[Array, tuple[str, ...]]:
        nuisance, words = np.ones((len(cases), 1)), []
        for name in covariates:
            # One stray word must not turn a column of ages into fifty categories.
            if name not in categorical and any(_STARTS_AS_NUMBER.match(self.rows[case][name]) for case in cases):
                columns = [self._numbers(cases, name, f"If these are categories, use --categorical {name}.")]
                kind = "number"
            else:
                category = np.array(list(self._categories(cases, name).values()))
                columns = [(category == level).astype(float) for level in np.unique(category)]
                kind = f"categories {_some(np.unique(category).tolist(), 8)}"
            before = nuisance.shape[1]
            for values in columns:
                if _adds_to(nuisance, values):
                    nuisance = np.column_stack([nuisance, (values - values.mean()) / values.std()])
            words.append(
                f"{name} ({kind}{'' if nuisance.shape[1] > before else '; constant, or follows from the others'})"
            )
        if len(cases) < nuisance.shape[1] + 3:
            raise InputError(
                f"{self.path}: {len(cases)} usable cases are too few to fit {nuisance.shape[1] + 1} terms for "
                f"{', '.join([column, *words])}. Add cases, or drop covariates."
            )
        if not _adds_to(nuisance, tested):
            cause = f"follows from {', '.join(covariates)}" if np.ptp(tested) else "is the same in every usable case"
            raise InputError(
                f"{self.path}: {column} {cause}, so its effect cannot be told. "
                "Test another column, or drop a covariate."
            )
        return nuisance, tuple(words)


def _is_missing(text: str, signed: bool) -> bool:
    return bool(_MISSING.fullmatch(text.casefold())) and not (signed and text == "-")


def _adds_to(columns: Array, values: Array) -> bool:
    centred = values - values.mean()
    rest = centred - columns @ np.linalg.lstsq(columns, centred)[0]
    return bool(np.ptp(values) > 0 and np.linalg.norm(rest) > 1e-6 * np.linalg.norm(centred))


def _category_key(text: str) -> str:
    """Letter case and spacing do not make a new category, nor does 1.0 for 1."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", " ".join(unicodedata.normalize("NFKC", text).casefold().split()))


def _loosely(name: str) -> str:
    """A name without what typing and spreadsheets change: suffixes, letter case, punctuation and leading zeros."""
    return re.sub(r"[\W_]|(?<!\d)0+(?=\d)", "", _category_key(case_name(Path(name))))


def _some(names: Collection[str], most: int = 3) -> str:
    return ", ".join([*list(names)[:most], *["..."] * (len(names) > most)])
