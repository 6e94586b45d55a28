"""Available-case analysis: each place on the surface is tested on the scans that show it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from hndf_med.analysis.linear_model import LinearModel
from hndf_med.analysis.patients import Patients
from hndf_med.geometry.spaces import Array
from hndf_med.geometry.surface import Surface

_PATCHES = 256  # of the surface. A scan counts on one only if it shows all of it, which bounds the number of models

# A place is tested if it keeps this many degrees of freedom, or half of them. The erratic statistics of one with fewer
# would raise the threshold for all the others.
_ENOUGH_FREEDOM = 10


@dataclass(frozen=True, eq=False)
class Subset:
    """Some vertices, the scans that show them, and the model of those scans.

    Attributes:
        vertices: Their numbers.
        scans: (scans,) true for those that count.
        rows: (rows,) the same for the rows of the model of all scans.
        model: Of the scans that count.
    """

    vertices: Array
    scans: Array
    rows: Array
    model: LinearModel

    @classmethod
    def of(cls, whole: LinearModel, vertices: Array, scans: Array) -> "Subset":
        patients, of_scan = np.unique(whole.patients.of_scan[scans], return_inverse=True)
        model = replace(whole, tested=whole.tested[scans], held=whole.held[scans], patients=Patients(of_scan))
        rows = scans if whole.within else np.isin(np.arange(whole.patients.count), patients)
        return cls(vertices, scans, rows, model)

    def shuffles(self, orders: Array) -> Array:
        """The (count, rows) shuffles of all rows, with the rows that do not count dropped from their cycles.

        They are still equally likely, and differ little from place to place, as the largest statistic needs.
        """
        own = orders[:, self.rows]
        while (is_dropped := ~self.rows[own]).any():
            own[is_dropped] = orders[np.nonzero(is_dropped)[0], own[is_dropped]]
        return (np.cumsum(self.rows) - 1)[own]


def available_subsets(model: LinearModel, mean: Surface, seen: Array) -> list[Subset]:
    """For (scans, vertices) `seen`. Vertices that too few scans show, or none of some group, are in no subset."""
    anchors = mean.vertices[:: max(len(mean.vertices) // _PATCHES, 1)]
    patch_of = KDTree(anchors).query(mean.vertices)[1]
    shown = np.stack([seen[:, patch_of == patch].all(axis=1) for patch in range(len(anchors))])
    patterns, pattern_of = np.unique(shown, axis=0, return_inverse=True)

    subsets = [
        Subset.of(model, np.flatnonzero(pattern_of[patch_of] == number), scans)
        for number, scans in enumerate(patterns)
        if scans.any()
    ]
    fewest = min(_ENOUGH_FREEDOM, model.degrees_of_freedom / 2)
    return [subset for subset in subsets if subset.model.degrees_of_freedom >= fewest and subset.model.is_estimable]
