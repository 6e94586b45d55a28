"""What the tests of a study found. Every per-vertex map belongs on the study's mean shape."""

from dataclasses import dataclass
from typing import Literal, Self

from hndf_med.geometry.spaces import Array
from hndf_med.geometry.surface import Surface

SIGNIFICANCE = 0.05

Interval = tuple[float, float]  # of 95 % confidence
Shuffled = Literal["cases", "whole patients", "within patients"]


@dataclass(frozen=True)
class Step:
    """From the first of two groups to the second, or without `groups` one unit up a column of numbers."""

    column: str
    groups: tuple[str, str] | None = None

    @property
    def words(self) -> str:
        return f"{self.groups[1]} minus {self.groups[0]}" if self.groups else "per unit"

    @property
    def title(self) -> str:
        return f"{self.column}: {self.words}"


@dataclass(frozen=True)
class MeasureTest:
    """A test on one measure of each case, such as its volume.

    Attributes:
        measure: Its column in measures.csv.
        p: The permutation p-value, corrected for the number of contrasts.
        estimate: The difference or slope, in the measure's unit. An omnibus test has none.
        interval: Of the estimate.
        effect_size: The estimate in standard deviations, or for an omnibus test partial eta squared.
        effect_size_interval: Of the effect size.
    """

    measure: str
    p: float
    estimate: float | None = None
    interval: Interval | None = None
    effect_size: float | None = None
    effect_size_interval: Interval | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class SurfaceTest:
    """A test at every vertex, and on each measure, with the covariates held fixed.

    Attributes:
        name: The stem of its files' names.
        values: Each tested case's group or number. For an interaction, those of the first column.
        patients: How many patients those cases are of.
        shuffled: What changed places in the permutations.
        covariates: What was held fixed, in words, such as "age (number)".
        p_uncorrected: Per vertex, the permutation p-value.
        p_corrected: The same, corrected for testing every vertex and contrast (family-wise, by the largest statistic).
        significant_area: The share of the surface where `p_corrected` is at most SIGNIFICANCE.
        measures: The same test on each measure. The first is the volume.
        permutations: How many were drawn.
        organ: Which of several organs it is for.
        parts: In a study of several organs, each one's own test, of which the maps here are joined.
    """

    name: str
    values: dict[str, str] | dict[str, float]
    patients: int
    shuffled: Shuffled
    covariates: tuple[str, ...]
    p_uncorrected: Array
    p_corrected: Array
    significant_area: float
    measures: tuple[MeasureTest, ...]
    permutations: int
    organ: str = ""
    parts: tuple[Self, ...] = ()

    @property
    def by_organ(self) -> tuple[Self, ...]:
        return self.parts or (self,)

    @property
    def significant(self) -> Array:
        return self.p_corrected <= SIGNIFICANCE

    @property
    def volume(self) -> MeasureTest:
        return self.measures[0]


@dataclass(frozen=True, eq=False, kw_only=True)
class Effect(SurfaceTest):
    """A difference between two groups, a slope against a number, or how one of those depends on a second column.

    Attributes:
        steps: One, or two for an interaction.
        contrasts: How many effects, this one included, its p-values are corrected for.
        outward_mm: Per vertex, the effect along the outward normal.
        t: Per vertex, the t statistic of `outward_mm`.
        margin_mm: Per vertex, half the width of the 95 % confidence interval. Studies of format 1 have none.
        effect_size: Per vertex, `outward_mm` in standard deviations. Studies of format 1 have none.
        ends: The fitted shapes of the two groups, or at the number's lowest and highest value. None for an interaction.
    """

    steps: tuple[Step, ...]
    contrasts: int
    outward_mm: Array
    t: Array
    margin_mm: Array | None
    effect_size: Array | None
    ends: tuple[Surface, Surface] | None

    @property
    def column(self) -> str:
        return self.steps[0].column

    @property
    def groups(self) -> tuple[str, str] | None:
        return self.steps[0].groups

    @property
    def title(self) -> str:
        return ", by ".join(step.title for step in self.steps)


@dataclass(frozen=True, eq=False, kw_only=True)
class Omnibus(SurfaceTest):
    """Whether several groups differ at all, or with two `columns` whether they interact at all. `f` is per vertex."""

    columns: tuple[str, ...]
    f: Array

    @property
    def title(self) -> str:
        return f"{' by '.join(self.columns)}: any {'difference' if len(self.columns) == 1 else 'interaction'}"


@dataclass(frozen=True, eq=False)
class Performance:
    """How well one set of features predicts cases that were held out.

    Attributes:
        features: "shape" or "volume".
        predicted: (cases,) each case's number, or (cases, groups) its score for each group, of which the highest wins.
        score: For groups the area under the ROC curve, and for a number R squared.
        interval: Of the score.
        p: The permutation p-value of the score.
        second_score: For groups the balanced accuracy, and for a number the mean absolute error.
    """

    features: str
    predicted: Array
    score: float
    interval: Interval
    p: float
    second_score: float


@dataclass(frozen=True, eq=False)
class Prediction:
    """A column predicted from shape, and from volume alone.

    Attributes:
        column: What was predicted.
        groups: Its groups, or none for a number.
        values: Each case's true group or number.
        folds: (cases,) the fold in which each was held out.
        patients: How many patients the cases are of.
        shape: From the modes.
        volume: From the volume.
        permutations: How many were drawn.
    """

    column: str
    groups: tuple[str, ...]
    values: dict[str, str] | dict[str, float]
    folds: Array
    patients: int
    shape: Performance
    volume: Performance
    permutations: int


@dataclass(frozen=True)
class Attrition:
    """How many of each group's cases did not reach a test.

    Attributes:
        column: The column that holds the groups.
        groups: The groups.
        cases: How many cases each has in all.
        excluded: How many of those failed, were warned of, or lack a value.
        p: By Fisher's exact test of each group against the others, corrected for their number.
        is_uneven: Whether the shares differ enough to be a worry.
    """

    column: str
    groups: tuple[str, ...]
    cases: tuple[int, ...]
    excluded: tuple[int, ...]
    p: float
    is_uneven: bool
