"""Align a cohort, find its modes, and score and measure its cases."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from hndf_med.analysis.alignment import aligned, cohort_reference
from hndf_med.analysis.cohort import Cohort
from hndf_med.analysis.contact import map_contact
from hndf_med.analysis.measures import Bands, measure
from hndf_med.analysis.modes import fit_shape_model, leave_one_out, project
from hndf_med.analysis.organs import organ_column
from hndf_med.analysis.outliers import UsualSpread, cohort_unusual, new_unusual, outlier_score
from hndf_med.analysis.quality import model_quality
from hndf_med.analysis.regions import Regions
from hndf_med.analysis.study import CaseScore, ShapeModel, Study
from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface
from hndf_med.threads import parallel_map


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
    reference = cohort_reference(cohort, in_model, remove_size=remove_size)
    shapes = aligned(cohort, reference, remove_size=remove_size)

    own = shapes[in_model]
    model = replace(fit_shape_model(own, cohort.faces, size_removed=remove_size), organs=cohort.organs)
    if not len(model.modes):
        raise InputError(f"all {len(own)} cases have the same shape, so there is nothing to model. Add other cases.")

    scores = project(model, own)
    held_out = leave_one_out(scores)
    quality = model_quality(model, scores, held_out, rng)

    own_unusual, spread = cohort_unusual(model, held_out, cohort.seen[in_model])
    unusual = new_unusual(model, spread, shapes)
    unusual[in_model] = own_unusual

    cases = _scored(cohort, model, shapes, unusual, used, regions)
    contact = None
    if cohort.organs.are_several:
        patients = [Surface(vertices, cohort.faces) for vertices in cohort.vertices[in_model]]
        contact = map_contact(patients, cohort.seen[in_model], cohort.organs)
    return Study(cohort.organ, model, quality, cases, contact=contact), Baseline(reference, spread, cohort.model_hash)


def score_cohort(cohort: Cohort, model: ShapeModel, baseline: Baseline) -> tuple[CaseScore, ...]:
    """Score cases against a finished model, which they do not change."""
    shapes = aligned(cohort, baseline.reference, remove_size=model.size_removed)
    return _scored(cohort, model, shapes, new_unusual(model, baseline.spread, shapes), used=(), regions=None)


def _scored(
    cohort: Cohort, model: ShapeModel, shapes: Points, unusual: Array, used: Collection[str], regions: Regions | None
) -> tuple[CaseScore, ...]:
    bands = {organ: Bands.along(mean) for organ, mean in model.organs.split(model.mean).items()}
    scores_sd = project(model, shapes) / model.mode_sd

    def case_score(index: int) -> CaseScore:
        name = cohort.names[index]
        gaps = tuple(cohort.gaps.get(name, ()))
        surface = Surface(cohort.vertices[index], cohort.faces)
        seen = cohort.seen_parts.get(name, {})
        measures = {
            organ_column(organ, column): value
            for organ, own in model.organs.split(surface).items()
            if organ not in gaps
            for column, value in measure(own, bands[organ], seen.get(organ)).items()
        }
        if regions:
            measures |= regions.measure(name, surface, seen.get(""), is_mirrored=name in cohort.mirrored)

        return CaseScore(
            name=name,
            vertices=shapes[index],
            measures=measures,
            scores_sd=scores_sd[index],
            unusual_sd=unusual[index] * cohort.seen[index],
            outlier_score=outlier_score(unusual[index, cohort.seen[index]]),
            in_model=name in used,
            warning=cohort.warnings.get(name, ""),
            gaps=gaps,
            side=cohort.origins[name].side if name in cohort.origins else "",
            mirrored=name in cohort.mirrored,
            seen=cohort.seen[index] if seen or gaps else None,
        )

    return tuple(parallel_map(case_score, range(len(cohort.names))))
