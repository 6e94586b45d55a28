"""How a model's organs lie among each other."""

from dataclasses import dataclass

import numpy as np

from hndf_med.geometry.spaces import Array, Points


@dataclass(frozen=True, eq=False)
class Layout:
    """Every field is an array whose shape follows from the number of organs, and is stored with the weights.

    Attributes:
        centres: (organs, 3) mean centres, in the templates' LPS millimetres.
        covariance: (3 organs, 3 organs) of those centres over the cohort.
    """

    centres: Points
    covariance: Array

    @staticmethod
    def blank(organs: int) -> "Layout":
        return Layout(np.zeros((organs, 3)), np.zeros((3 * organs, 3 * organs)))
