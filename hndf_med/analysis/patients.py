"""Which scans are of one patient, and so which of them may change places under the null hypothesis."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from hndf_med.geometry.spaces import Array

# A visit or a side has at least half of its variance within patients, however many of them have one scan. An age or
# a diagnosis has next to none there, and the few patients in whom it changes must not be all that is tested.
_WITHIN_SHARE = 0.4


@dataclass(frozen=True, eq=False)
class Patients:
    """`of_scan` numbers each scan's patient from zero."""

    of_scan: Array

    @classmethod
    def named(cls, names: Sequence[str]) -> "Patients":
        numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
        return cls(np.array([numbers[name] for name in names]))

    @cached_property
    def scan_counts(self) -> Array:
        return np.bincount(self.of_scan)

    @property
    def count(self) -> int:
        return len(self.scan_counts)

    def means(self, values: Array) -> Array:
        """From (scans, columns) to (patients, columns)."""
        scans = np.arange(len(self.of_scan))
        return sparse.csr_array((1 / self.scan_counts[self.of_scan], (self.of_scan, scans))) @ values

    def deviations(self, values: Array) -> Array:
        """Each scan's (scans, columns) values less its patient's mean."""
        return values - self.means(values)[self.of_scan]

    def varies_within(self, values: Array) -> bool:
        """Whether (scans, columns) values tell a patient's scans apart, rather than the patients."""
        total = np.sum((values - values.mean(0)) ** 2)
        return bool(np.ptp(values, axis=0).any() and np.sum(self.deviations(values) ** 2) > _WITHIN_SHARE * total)

    def shuffles_within(self, count: int, rng: np.random.Generator) -> Array:
        """(count, scans) orders in which each scan stays with its patient."""
        orders = np.empty((count, len(self.of_scan)), int)
        for scans in self._scans_by_count():
            orders[:, scans] = rng.permuted(np.tile(scans, (count, 1, 1)), axis=2)
        return orders

    def shuffles_between(self, count: int, rng: np.random.Generator) -> Array:
        """(count, scans) orders in which whole patients change places, each with one who has as many scans."""
        orders = np.empty((count, len(self.of_scan)), int)
        for scans in self._scans_by_count():
            orders[:, scans] = scans[rng.permuted(np.tile(np.arange(len(scans)), (count, 1)), axis=1)]
        return orders

    def _scans_by_count(self) -> list[Array]:
        """For each number of scans that occurs, the (patients, number) scans of the patients who have that many."""
        scans = np.argsort(self.of_scan, kind="stable")
        counts = self.scan_counts[self.of_scan[scans]]
        return [scans[counts == count].reshape(-1, count) for count in np.unique(counts)]
