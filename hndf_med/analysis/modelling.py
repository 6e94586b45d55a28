"""Align a cohort, find its modes, and score and measure its cases."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from hndf_med.analysis.cohort import Cohort
from hndf_med.analysis.measures import Bands, measure
from hndf_med.analysis.modes import fit_shape_model, leave_one_out, project
from hndf_med.analysis.outliers import UsualSpread, cohort_unusual, new_unusual, outlier_score
from hndf_med.analysis.quality import model_quality
from hndf_med.analysis.regions import Regions
from hndf_med.analysis.study import CaseScore, ShapeModel, Study
from hndf_med.errors import InputError
from hndf_med.geometry.procrustes import align_to, procrustes
from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface


@dataclass(frozen=True, eq=False)
class Baseline:
    """What scoring a new case takes, beside the shape model."""

    reference: Points
    spread: UsualSpread
    model_hash: str


def model_cohort(
    cohort: Cohort,
    used: Collection[str],
    *,
    remove_size: bool,
    rng: np.random.Generator,
    regions: Regions | None = None,
) -> tuple[Study, Baseline]:
    """A study, as yet without tests, of the cases that are `used`. The cohort's other cases are scored as new ones."""
    in_model = np.array([name in used for name in cohort.names])
    own, reference = procrustes(cohort.vertices[in_model], remove_size=remove_size)
    model = fit_shape_model(own, cohort.faces, size_removed=remove_size)
    if not len(model.modes):
        raise InputError(f"all {len(own)} cases have the same shape, so there is nothing to model. Add other cases.")

    scores = project(model, own)
    unseen = leave_one_out(scores)
    quality = model_quality(model, scores, unseen, rng)

    own_unusual, spread = cohort_unusual(model, unseen)
    aligned = align_to(cohort.vertices, reference, remove_size=remove_size)
    unusual = new_unusual(model, spread, aligned)
    unusual[in_model] = own_unusual

    cases = _scored(cohort, model, aligned, unusual, used, regions)
    return Study(cohort.organ, model, quality, cases), Baseline(reference, spread, cohort.model_hash)


def score_cohort(cohort: Cohort, model: ShapeModel, baseline: Baseline) -> tuple[CaseScore, ...]:
    """Score cases against a finished model, which they do not change."""
    aligned = align_to(cohort.vertices, baseline.reference, remove_size=model.size_removed)
    return _scored(cohort, model, aligned, new_unusual(model, baseline.spread, aligned), used=(), regions=None)


def _scored(
    cohort: Cohort, model: ShapeModel, aligned: Points, unusual: Array, used: Collection[str], regions: Regions | None
) -> tuple[CaseScore, ...]:
    bands = Bands.along(model.mean)
    scores_sd = project(model, aligned) / model.mode_sd

    def case_score(index: int, name: str) -> CaseScore:
        surface = Surface(cohort.vertices[index], cohort.faces)
        return CaseScore(
            name=name,
            vertices=aligned[index],
            measures=measure(surface, bands) | (regions.measure(name, surface) if regions else {}),
            scores_sd=scores_sd[index],
            unusual_sd=unusual[index],
            outlier_score=outlier_score(unusual[index]),
            in_model=name in used,
            warning=cohort.warnings.get(name, ""),
        )

    return tuple(case_score(index, name) for index, name in enumerate(cohort.names))
