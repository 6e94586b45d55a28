"""What is known of each case: its groups, its numbers, and whose scan it is."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hndf_med.analysis.cohort import Origin
from hndf_med.analysis.patients import Patients
from hndf_med.analysis.table_cells import category_key, read_numbers, starts_as_number
from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Array
from hndf_med.registration.exclusions import LeftOut

BY_NAME = "the cases' name"  # stands for the patient in a study of both sides, unless the table names patients


@dataclass(frozen=True)
class Subjects:
    """The columns that a study uses, as text that is empty where a value is missing.

    Attributes:
        path: Where they come from, for messages.
        rows: By case, for the cases that have a row.
        patient_column: The column that is equal in the scans of one patient. Without it, each case is a patient.
        unmatched: Cases without a row, and rows without a case.
    """

    path: Path
    rows: Mapping[str, Mapping[str, str]]
    patient_column: str | None = None
    unmatched: tuple[LeftOut, ...] = ()

    def with_sides(self, origins: Mapping[str, Origin], column: str, patients: Mapping[str, str]) -> "Subjects":
        """A row for each organ of a pair: its scan's, with its side in `column` unless the table has that itself.

        `patients` says whose each organ is, for when the table does not.
        """
        rows = {
            name: {column: origin.side, **self.rows[origin.case], BY_NAME: patients[name]}
            for name, origin in origins.items()
            if origin.case in self.rows
        }
        return Subjects(self.path, rows, self.patient_column or BY_NAME, self.unmatched)

    def patients(self, cases: Sequence[str]) -> Patients:
        column = self.patient_column
        return Patients.named([category_key(self.rows[case][column]) for case in cases] if column else cases)

    def complete(self, cases: Sequence[str], columns: Sequence[str], topic: str) -> tuple[list[str], list[LeftOut]]:
        """The cases that have a patient and all of `columns`, and those with a row that do not."""
        columns = list(dict.fromkeys(filter(None, [*columns, self.patient_column])))
        gaps = {case: [c for c in columns if not self.rows[case][c]] for case in cases if case in self.rows}
        complete = [case for case, missing in gaps.items() if not missing]
        if not complete:
            empty = [column for column in columns if all(column in missing for missing in gaps.values())] or columns
            raise InputError(f"{self.path}: no usable case has a value for {' and '.join(empty)}. Fill them in.")

        left_out = [
            LeftOut(case, f"has no {' or '.join(missing)}, so is not in the test of {topic}")
            for case, missing in gaps.items()
            if missing
        ]
        return complete, left_out

    def categories(self, cases: Sequence[str], column: str) -> dict[str, str]:
        """Each case's category. Spellings of one category, such as F and f, all become the table's commonest."""
        spellings = Counter(sorted(row[column] for row in self.rows.values()))
        usual = {category_key(text): text for text, _ in reversed(spellings.most_common())}
        return {case: usual[category_key(self.rows[case][column])] for case in cases}

    def has_two_values(self, column: str) -> bool:
        return len({category_key(row[column]) for row in self.rows.values() if row[column]}) == 2

    def looks_numeric(self, cases: Sequence[str], column: str) -> bool:
        """One number is enough: a stray word must not turn a column of ages into fifty categories."""
        return any(starts_as_number(self.rows[case][column]) for case in cases)

    def numbers(self, cases: Sequence[str], column: str, remedy: str) -> Array:
        try:
            return np.array(read_numbers([self.rows[case][column] for case in cases]))
        except InputError as error:
            raise InputError(f"{self.path}: in {column}, {error} {remedy}") from error
