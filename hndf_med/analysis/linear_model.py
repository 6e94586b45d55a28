"""A linear model of scans, some of which may be of one patient."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hndf_med.analysis.patients import Patients
from hndf_med.geometry.spaces import Array

_NEW_SHARE = 1e-6  # a column with less of its length outside the earlier ones follows from them


@dataclass(frozen=True, eq=False)
class LinearModel:
    """measure = `tested` @ coefficients + `held` @ anything + noise.

    With `within`, each patient also has a level of their own, and the rows that are fitted are the scans' deviations
    from their patients' means. Otherwise the rows are those means, so that a patient counts once.

    Attributes:
        tested: (scans, terms) the columns whose coefficients are zero under the null hypothesis.
        held: (scans, columns) a constant and the covariates. They need not be independent.
        contrasts: (contrasts, terms) the sums of coefficients that are of interest.
        patients: Whose each scan is.
        within: Whether scans are compared within patients.
    """

    tested: Array
    held: Array
    contrasts: Array
    patients: Patients
    within: bool = False

    def rows(self, values: Array) -> Array:
        """From (scans, columns) to what is fitted."""
        return self.patients.deviations(values) if self.within else self.patients.means(values)

    def shuffles(self, count: int, rng: np.random.Generator) -> Array:
        """(count, rows) orders of the rows that are equally likely under the null hypothesis."""
        if self.within:
            return self.patients.shuffles_within(count, rng)
        return rng.permuted(np.tile(np.arange(self.patients.count), (count, 1)), axis=1)

    @cached_property
    def held_basis(self) -> Array:
        """Orthonormal columns that span the rows of `held`."""
        return self._extended(self.rows(self.held)[:, :0], self.held)

    @cached_property
    def tested_basis(self) -> Array:
        """Orthonormal columns that span what `tested` adds to that."""
        return self._extended(self.held_basis, self.tested)[:, self.held_basis.shape[1] :]

    @property
    def is_estimable(self) -> bool:
        return self.tested_basis.shape[1] == self.tested.shape[1]

    @property
    def degrees_of_freedom(self) -> int:
        """Of the residuals."""
        rows = len(self.tested) - self.patients.count if self.within else self.patients.count
        return rows - self.held_basis.shape[1] - self.tested.shape[1]

    @cached_property
    def to_coefficients(self) -> Array:
        """(terms, terms) from a measure's coordinates in `tested_basis` to its coefficients."""
        return np.linalg.inv(self.tested_basis.T @ self.rows(self.tested))

    def coefficients(self, measures: Array) -> Array:
        """(terms, measures), by least squares."""
        return self.to_coefficients @ self.tested_basis.T @ self.rows(measures)

    def _extended(self, basis: Array, columns: Array) -> Array:
        """Gram and Schmidt's process, which passes over the columns that add nothing."""
        for column, whole in zip(self.rows(columns).T, columns.T, strict=True):
            rest = column - basis @ (basis.T @ column)
            if np.linalg.norm(rest) > _NEW_SHARE * np.linalg.norm(whole):
                basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
        return basis
