"""A better template: the mean of the meshes that the cohort's fits to the last one have."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hndf_med.geometry.spaces import Points, apply_affine, best_similarity, superimposed
from hndf_med.model.organ import OrganModel
from hndf_med.model.prior import ShapePrior
from hndf_med.registration.pulls import attach, locate
from hndf_med.settings import Architecture
from hndf_med.training.coarse_fit import CoarseFit
from hndf_med.training.from_shape import model_keeping
from hndf_med.training.landmarks import mean_landmarks
from hndf_med.training.untrained import model_around


def averaged_model(model: OrganModel, fits: Sequence[CoarseFit], architecture: Architecture) -> OrganModel:
    """A new model on the mean of the fits, with their prior and their landmarks."""
    mean_mm = model.template.with_vertices(_mean_shape_mm(model, fits))
    build = model_keeping if model.even else model_around
    averaged = build(model.organ, mean_mm, architecture)

    mean = mean_mm.transformed(np.linalg.inv(averaged.to_mm))
    on_old_mesh = attach(mean, averaged.scaffold.vertices)
    scaffolds = np.stack([locate(mean.with_vertices(fit.vertices), *on_old_mesh) for fit in fits])
    return replace(averaged, prior=ShapePrior.of(scaffolds, averaged.scaffold), landmarks=mean_landmarks(mean, fits))


def _mean_shape_mm(model: OrganModel, fits: Sequence[CoarseFit]) -> Points:
    """The mean of the aligned fits, centred, at the patients' mean size and orientation."""
    aligned = []
    to_patients = []
    for fit in fits:
        placing = best_similarity(fit.vertices, model.template.vertices)
        aligned.append(apply_affine(placing, fit.vertices))
        to_patients.append(np.linalg.inv(placing @ fit.pose.to_model)[:3, :3])

    mean = np.mean(aligned, axis=0)
    size = np.exp(np.mean(np.log(np.linalg.det(to_patients))) / 3)
    as_scanned = (mean - mean.mean(0)) @ np.mean(to_patients, axis=0).T
    return size * superimposed(mean, as_scanned, scale=False)
