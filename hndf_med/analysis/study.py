"""What a shape study found. Every per-vertex map belongs on `Study.shape_model.mean`."""

from dataclasses import dataclass, field

import numpy as np

from hndf_med.analysis.contact import Contact
from hndf_med.analysis.findings import Attrition, Effect, Omnibus, Prediction
from hndf_med.analysis.measures import VOLUME
from hndf_med.analysis.organs import Organs, organ_column
from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface
from hndf_med.registration.exclusions import LeftOut


@dataclass(frozen=True, eq=False)
class ShapeModel:
    """The mean shape and the principal modes of an aligned cohort.

    Attributes:
        mean: The mean shape, at the origin, lying as the patients do on average.
        modes: (modes, vertices, 3), each of length one, the largest first.
        mode_sd: (modes,) the cohort's standard deviation along each mode.
        size_removed: Whether every case was scaled to the cohort's mean size.
        organs: The organs that the mean is joined from.
    """

    mean: Surface
    modes: Points
    mode_sd: Array
    size_removed: bool
    organs: Organs = field(default_factory=Organs)

    @property
    def explained(self) -> Array:
        """Each mode's share of the variance."""
        return self.mode_sd**2 / np.sum(self.mode_sd**2)

    @property
    def sd_mm(self) -> Array:
        """Each vertex's root-mean-square distance from its mean position."""
        return np.sqrt(np.einsum("k,kvd,kvd->v", self.mode_sd**2, self.modes, self.modes))

    @property
    def movements_mm(self) -> Points:
        """(modes, vertices, 3) how far one standard deviation along each mode moves the mean."""
        return self.modes * self.mode_sd[:, None, None]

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
        measures: The registered mesh's volume, length and so on, before any scaling, by their columns in measures.csv.
        scores_sd: Its position along each mode, in standard deviations.
        unusual_sd: Per vertex, how far outward (positive) or inward it lies, in standard deviations of the others.
        outlier_score: The size of `unusual_sd` that only a hundredth of the vertices exceed.
        in_model: False for a case that was scored but did not shape the model.
        warning: What registration warned of, or nothing.
        gaps: The organs for which it has only a stand-in, and so no measures and no `unusual_sd`.
        side: Which of a pair it is.
        mirrored: Whether `vertices` are its mirror image.
        seen: False at the vertices that are inferred or stand in, and so are not measured or tested. None if none is.
    """

    name: str
    vertices: Points
    measures: dict[str, float]
    scores_sd: Array
    unusual_sd: Array
    outlier_score: float
    in_model: bool = True
    warning: str = ""
    gaps: tuple[str, ...] = ()
    side: str = ""
    mirrored: bool = False
    seen: Array | None = None

    @property
    def volume_ml(self) -> float:
        return self.measures[VOLUME]


@dataclass(frozen=True, eq=False)
class Study:
    """A cohort's shape model, and the answers to what was asked of it.

    Attributes:
        organ: The model's organ.
        shape_model: The mean and the modes.
        quality: How well they describe the cohort.
        cases: Every case that has a mesh.
        tests: Each omnibus test is followed by its contrasts.
        predictions: One for each column that was predicted.
        attrition: For each column of groups in which a case was excluded.
        left_out: What is missing from some part of the study.
        notes: What else a reader should know of how the cases were used, in sentences.
        contact: Where the organs touch, if there are several.
    """

    organ: str
    shape_model: ShapeModel
    quality: Quality
    cases: tuple[CaseScore, ...]
    tests: tuple[Omnibus | Effect, ...] = ()
    predictions: tuple[Prediction, ...] = ()
    attrition: tuple[Attrition, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    notes: tuple[str, ...] = ()
    contact: Contact | None = None

    @property
    def organs(self) -> Organs:
        return self.shape_model.organs

    @property
    def side(self) -> str:
        """Which of a pair the mean and its maps are, since the other side's cases are mirrored."""
        sides = {case.side for case in self.cases if case.in_model and not case.mirrored}
        return sides.pop() if sides in ({"left"}, {"right"}) else ""

    def volumes_ml(self, organ: str) -> list[float]:
        """Of the cases in the model that have the organ, or of all such cases if they were only scored."""
        column = organ_column(organ, VOLUME)
        cases = [case for case in self.cases if case.in_model] or self.cases
        return [case.measures[column] for case in cases if column in case.measures]

    @property
    def effects(self) -> tuple[Effect, ...]:
        """The tests that have an estimate, which are all but the omnibus ones."""
        return tuple(test for test in self.tests if isinstance(test, Effect))
