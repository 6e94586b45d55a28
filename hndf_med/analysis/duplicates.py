"""Cases whose meshes are one and the same, and so must count once."""

from collections.abc import Sequence

import numpy as np

from hndf_med.analysis.cohort import Cohort
from hndf_med.geometry.procrustes import align_to

# Of the organ's size: 0.002 mm on a pancreas. That is above the rounding of any mesh format, and far below the change
# between two scans of one patient.
_SAME = 5e-5


def find_duplicates(cohort: Cohort, cases: Sequence[str]) -> dict[str, str]:
    """For each of `cases` whose mesh is an earlier one's, wherever it lies, the first such case.

    A mirror image is another organ.
    """
    shapes = cohort.vertices[[cohort.names.index(case) for case in cases]]
    reference = shapes[0] - shapes[0].mean(0)
    offsets = (align_to(shapes, reference, remove_size=False) - reference).reshape(len(shapes), -1)

    products = offsets @ offsets.T
    squared_distances = np.diag(products)[:, None] + np.diag(products) - 2 * products
    mirrored = np.array([case in cohort.mirrored for case in cases])
    same = (squared_distances <= np.sum((_SAME * reference) ** 2)) & (mirrored[:, None] == mirrored)
    return {case: cases[first] for case, first in zip(cases, same.argmax(1), strict=True) if cases[first] != case}
