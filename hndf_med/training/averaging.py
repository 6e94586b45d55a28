"""A first template: the cohort's mean shape, made sharper by registering the cohort to it and averaging again."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.ndimage import map_coordinates

from hndf_med.geometry.spaces import Affine, Points, affine_from, apply_affine, best_similarity, box_affine, lattice
from hndf_med.geometry.surface import Surface
from hndf_med.model.implicit import spherical_level_set
from hndf_med.model.organ import OrganModel
from hndf_med.model.prior import ShapePrior
from hndf_med.registration.pose import find_pose
from hndf_med.registration.pulls import attach, locate
from hndf_med.settings import Architecture
from hndf_med.training.coarse_fit import CoarseFit
from hndf_med.training.landmarks import mean_landmarks
from hndf_med.training.patients import Patient, observe
from hndf_med.training.run import shared_map
from hndf_med.training.untrained import model_around

_BLEND_RESOLUTION = 48
_BLEND_REACH = 2.6  # in root-mean-square radii


def blended_model(organ: str, patients: Sequence[Patient], architecture: Architecture) -> OrganModel:
    """Average the signed distances, first as the organs lie in the scanner and then posed on that average."""
    clouds = [observe(patient).cloud for patient in patients]
    radii = np.sqrt([cloud.points.var(0).sum() for cloud in clouds])
    grid = box_affine(np.full(3, _BLEND_REACH * np.median(radii)), _BLEND_RESOLUTION)

    centred = [
        affine_from(scale * np.eye(3), -scale * cloud.points.mean(0))
        for scale, cloud in zip(np.median(radii) / radii, clouds, strict=True)
    ]
    model = model_around(organ, _blend(patients, centred, grid), architecture)

    posed = [model.to_mm @ pose.to_model for pose in shared_map(partial(find_pose, model), clouds)]
    return model_around(organ, _blend(patients, posed, grid), architecture)


def _blend(patients: Sequence[Patient], placings: Sequence[Affine], grid: Affine) -> Surface:
    total = np.zeros((_BLEND_RESOLUTION,) * 3)
    voxel_counts = []
    for patient, placing in zip(patients, placings, strict=True):
        observed = observe(patient)
        samples = observed.samples
        from_samples = placing @ samples.to_patient @ box_affine(np.ones(3), len(samples.grid))
        nodes = lattice(np.linalg.inv(from_samples) @ grid, total.shape)

        total += map_coordinates(samples.grid, nodes.T, order=1, mode="nearest").T
        voxel_counts.append(1000 * observed.volume_ml * np.linalg.det(placing) / np.linalg.det(grid))

    # Averaging thins an organ, so take the level that holds the usual volume.
    level = np.quantile(total, np.median(voxel_counts) / total.size)
    return spherical_level_set(total - level, grid)


def averaged_model(model: OrganModel, fits: Sequence[CoarseFit], architecture: Architecture) -> OrganModel:
    """A new model on the mean of the fits, with their prior and their landmarks."""
    mean_mm = model.template.with_vertices(_mean_shape_mm(model, fits))
    averaged = model_around(model.organ, mean_mm, architecture)

    mean = mean_mm.transformed(np.linalg.inv(averaged.to_mm))
    on_old_mesh = attach(mean, averaged.scaffold.vertices)
    scaffolds = np.stack([locate(mean.with_vertices(fit.vertices), *on_old_mesh) for fit in fits])
    return replace(averaged, prior=ShapePrior.of(scaffolds, averaged.scaffold), landmarks=mean_landmarks(mean, fits))


def _mean_shape_mm(model: OrganModel, fits: Sequence[CoarseFit]) -> Points:
    """The mean of the aligned fits, centred, at the patients' mean size and orientation."""
    aligned, to_patients = [], []
    for fit in fits:
        placing = best_similarity(fit.vertices, model.template.vertices)
        aligned.append(apply_affine(placing, fit.vertices))
        to_patients.append(np.linalg.inv(placing @ fit.pose.to_model)[:3, :3])

    mean = np.mean(aligned, axis=0)
    size = np.exp(np.mean(np.log(np.linalg.det(to_patients))) / 3)
    as_scanned = (mean - mean.mean(0)) @ np.mean(to_patients, axis=0).T
    return size * apply_affine(best_similarity(mean, as_scanned, scale=False), mean)
