"""What a shape study found. Every per-vertex map belongs on `Study.shape_model.mean`."""

from dataclasses import dataclass

import numpy as np

from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface
from hndf_med.registration.exclusions import LeftOut

SIGNIFICANCE = 0.05


@dataclass(frozen=True, eq=False)
class ShapeModel:
    """The mean shape and the principal modes of an aligned cohort.

    Attributes:
        mean: The mean shape, at the origin, lying as the patients do on average.
        modes: (modes, vertices, 3), each of length one, the largest first.
        mode_sd: (modes,) the cohort's standard deviation along each mode.
        size_removed: Whether every case was scaled to the cohort's mean size.
    """

    mean: Surface
    modes: Points
    mode_sd: Array
    size_removed: bool

    @property
    def explained(self) -> Array:
        """Each mode's share of the variance."""
        return self.mode_sd**2 / np.sum(self.mode_sd**2)

    @property
    def sd_mm(self) -> Array:
        """Each vertex's root-mean-square distance from its mean position."""
        return np.sqrt(np.einsum("k,kvd,kvd->v", self.mode_sd**2, self.modes, self.modes))

    def mesh(self, weights_sd: Array) -> Surface:
        """The shape that lies so many standard deviations along each of the first modes."""
        count = len(weights_sd)
        offsets = np.tensordot(weights_sd * self.mode_sd[:count], self.modes[:count], 1)
        return self.mean.with_vertices(self.mean.vertices + offsets)


@dataclass(frozen=True, eq=False)
class Quality:
    """Entry k of each curve is for the first k + 1 modes. The curves have the same length."""

    compactness: Array
    generalisation_mm: Array
    specificity_mm: Array


@dataclass(frozen=True, eq=False)
class CaseScore:
    """One case, seen from the shape model.

    Attributes:
        name: The case's name.
        vertices: The case after alignment to the mean.
        volume_ml: The registered mesh's volume, before any scaling.
        scores_sd: Its position along each mode, in standard deviations.
        unusual_sd: Per vertex, how far outward (positive) or inward it lies, in standard deviations of the others.
        outlier_score: The size of `unusual_sd` that only a hundredth of the vertices exceed.
        in_model: False for a case that was scored but did not shape the model.
        warning: What registration warned of, or nothing.
    """

    name: str
    vertices: Points
    volume_ml: float
    scores_sd: Array
    unusual_sd: Array
    outlier_score: float
    in_model: bool = True
    warning: str = ""


@dataclass(frozen=True, eq=False)
class Effect:
    """A difference between two groups, or a slope against a number, with the covariates held fixed.

    Attributes:
        column: The column of the subjects table that was tested.
        groups: (reference, other) for a difference, which is other minus reference; None for a slope.
        values: Each tested case's group or number.
        covariates: What was held fixed, in words, such as "age (number)".
        outward_mm: Per vertex, the effect along the outward normal: the difference, or the change per unit.
        t: Per vertex, the t statistic of `outward_mm`.
        p_uncorrected: Per vertex, the two-sided permutation p-value.
        p_corrected: The same, corrected for testing every vertex (family-wise, by the largest statistic).
        ends: The fitted shapes of the two groups, or at the number's lowest and highest value.
        volume_ml: The same effect on the organ's volume.
        volume_p: Its two-sided permutation p-value.
        significant_area: The share of the surface where `p_corrected` is at most SIGNIFICANCE.
        permutations: How many were drawn.
    """

    column: str
    groups: tuple[str, str] | None
    values: dict[str, str] | dict[str, float]
    covariates: tuple[str, ...]
    outward_mm: Array
    t: Array
    p_uncorrected: Array
    p_corrected: Array
    ends: tuple[Surface, Surface]
    volume_ml: float
    volume_p: float
    significant_area: float
    permutations: int

    @property
    def title(self) -> str:
        return f"{self.column}: {self.groups[1]} minus {self.groups[0]}" if self.groups else f"{self.column}: per unit"


@dataclass(frozen=True, eq=False)
class Study:
    """`effects` holds the group difference, the regression, both or neither."""

    organ: str
    shape_model: ShapeModel
    quality: Quality
    cases: tuple[CaseScore, ...]
    effects: tuple[Effect, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
