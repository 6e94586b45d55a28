"""A shape study: align a cohort, model it, score its cases and test what is known of them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from hndf_med.analysis.cohort import Cohort
from hndf_med.analysis.modes import fit_shape_model, leave_one_out, project
from hndf_med.analysis.outliers import Norms, cohort_unusual, new_unusual, outlier_score
from hndf_med.analysis.permutation import permutation_test, slope_weights
from hndf_med.analysis.quality import model_quality
from hndf_med.analysis.study import SIGNIFICANCE, CaseScore, Effect, Quality, ShapeModel
from hndf_med.analysis.subjects import Design
from hndf_med.analysis.vertex_tests import vertex_test
from hndf_med.errors import InputError
from hndf_med.geometry.procrustes import align_to, procrustes
from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface

FEWEST_CASES = 3


@dataclass(frozen=True, eq=False)
class Baseline:
    """What scoring a new case takes, beside the shape model."""

    reference: Points
    norms: Norms
    model_hash: str


def model_cohort(
    cohort: Cohort, used: Collection[str], *, remove_size: bool, rng: np.random.Generator
) -> tuple[ShapeModel, Baseline, Quality, tuple[CaseScore, ...]]:
    """OrganModel the cases that are `used`. The cohort's other cases are scored as new ones."""
    inside = np.array([name in used for name in cohort.names])
    own, reference = procrustes(cohort.vertices[inside], remove_size=remove_size)
    model = fit_shape_model(own, cohort.faces, size_removed=remove_size)
    if not len(model.modes):
        raise InputError(f"all {len(own)} cases have the same shape, so there is nothing to model. Add other cases.")
    scores = project(model, own)
    offsets, parts = leave_one_out(scores)
    own_unusual, norms = cohort_unusual(model, offsets, parts)
    aligned = align_to(cohort.vertices, reference, remove_size=remove_size)
    unusual = new_unusual(model, norms, aligned)
    unusual[inside] = own_unusual
    quality = model_quality(model, scores, offsets, parts, rng)
    return model, Baseline(reference, norms, cohort.model_hash), quality, _scored(cohort, model, aligned, unusual, used)


def score_cohort(cohort: Cohort, model: ShapeModel, baseline: Baseline) -> tuple[CaseScore, ...]:
    """Score cases against a finished model, which they do not change."""
    aligned = align_to(cohort.vertices, baseline.reference, remove_size=model.size_removed)
    return _scored(cohort, model, aligned, new_unusual(model, baseline.norms, aligned), ())


def estimate_effect(
    design: Design, cases: Sequence[CaseScore], mean: Surface, *, permutations: int, rng: np.random.Generator
) -> Effect:
    by_name = {case.name: case for case in cases}
    shapes = np.stack([by_name[name].vertices for name in design.values])
    volumes = np.array([[by_name[name].volume_ml] for name in design.values])
    local = vertex_test(shapes, mean, design.tested, design.nuisance, permutations=permutations, rng=rng)
    volume = permutation_test(volumes, design.tested, design.nuisance, permutations=permutations, rng=rng)
    slope = np.tensordot(slope_weights(design.tested, design.nuisance), shapes, 1)
    offsets = design.tested - design.tested.mean()
    low, high = (mean.with_vertices(shapes.mean(0) + end * slope) for end in (offsets.min(), offsets.max()))
    return Effect(
        column=design.column,
        groups=design.groups,
        values=design.values,
        covariates=design.covariates,
        outward_mm=local.slope,
        t=local.t,
        p_uncorrected=local.p_uncorrected,
        p_corrected=local.p_corrected,
        ends=(low, high),
        volume_ml=float(volume.slope[0]),
        volume_p=float(volume.p_uncorrected[0]),
        significant_area=float(np.average(local.p_corrected <= SIGNIFICANCE, weights=mean.vertex_areas)),
        permutations=permutations,
    )


def _scored(
    cohort: Cohort, model: ShapeModel, aligned: Points, unusual: Array, used: Collection[str]
) -> tuple[CaseScore, ...]:
    columns = (cohort.names, aligned, cohort.volumes_ml().tolist(), project(model, aligned) / model.mode_sd, unusual)
    return tuple(
        CaseScore(name, vertices, volume, scores, odd, outlier_score(odd), name in used, cohort.warnings.get(name, ""))
        for name, vertices, volume, scores, odd in zip(*columns, strict=True)
    )
