"""Procrustes alignment of a cohort by what was seen of it, so that an inferred part shifts nothing else."""

import numpy as np

from hndf_med.analysis.cohort import Cohort
from hndf_med.geometry.procrustes import align_to, procrustes
from hndf_med.geometry.spaces import Array, Points, apply_affine, best_similarity

_ROUNDS = 6  # each takes out about half of what the inferred parts did to the reference, or more


def cohort_reference(cohort: Cohort, in_model: Array, *, remove_size: bool) -> Points:
    """The shape to align to, from the cases that are `in_model`."""
    reference = procrustes(cohort.vertices[in_model], remove_size=remove_size)[1]
    if not cohort.seen_parts.keys() & set(np.array(cohort.names)[in_model]):
        return reference

    weights = cohort.seen[in_model, :, None] + 1e-6  # so that a place that no case shows still has a mean
    for _ in range(_ROUNDS):
        shapes = aligned(cohort, reference, remove_size=remove_size)[in_model]
        mean = (weights * shapes).sum(0) / weights.sum(0)
        reference = align_to(mean[None], reference, remove_size=True)[0]
    return reference


def aligned(cohort: Cohort, reference: Points, *, remove_size: bool) -> Points:
    """(cases, vertices, 3) on the reference. With `remove_size`, they take its size too."""
    shapes = align_to(cohort.vertices, reference, remove_size=remove_size)
    for name, shape, seen in zip(cohort.names, shapes, cohort.seen, strict=True):
        if name in cohort.seen_parts and seen.any():
            shape[:] = apply_affine(best_similarity(shape[seen], reference[seen], scale=remove_size), shape)
    return shapes
