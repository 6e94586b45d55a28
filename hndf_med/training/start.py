"""The template that training starts from. It has the cohort's usual holes, which no later step can change."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.ndimage import map_coordinates

from hndf_med.errors import InputError
from hndf_med.geometry.holes import HOLE, PINHOLE, envelope, hole_count
from hndf_med.geometry.spaces import Affine, affine_from, box_affine, lattice
from hndf_med.geometry.surface import Surface
from hndf_med.model.implicit import spherical_level_set
from hndf_med.model.organ import OrganModel
from hndf_med.registration.pose import find_pose
from hndf_med.settings import Architecture
from hndf_med.training.hands import density_of
from hndf_med.training.patients import Patient, observe
from hndf_med.training.run import shared_map
from hndf_med.training.untrained import model_around

_BLEND_RESOLUTION = 48
_BLEND_REACH = 2.6  # in root-mean-square radii
_THINNEST_BLEND = 1 / 15  # a mean thickness, in radii, of one cell of the distances that are blended
_NEARLY_ALL = 0.8  # a narrow hole is anatomy if this share of the cohort has it


def starting_model(organ: str, patients: Sequence[Patient], architecture: Architecture) -> OrganModel:
    """A blend of the cohort, which favours no patient. Blending melts rings and walls, so else its central case."""
    holes, narrow_holes, thicknesses = np.transpose(shared_map(_holes_and_thickness, patients))
    usual = np.quantile(holes, 0.5, method="higher")
    genus = int(max(usual, np.quantile(narrow_holes, 1 - _NEARLY_ALL, method="lower")))

    is_plump = genus == 0 and np.median(thicknesses) > _THINNEST_BLEND
    if is_plump and (blended := _blended_model(organ, patients, architecture)):
        return blended

    typical = (holes <= genus) & (genus <= narrow_holes)
    for case in _most_central_first(patients):
        if typical[case] and (outline := envelope(patients[case].load()[0].surface, genus)):
            return model_around(organ, outline, architecture)
    raise InputError("No case is one clean piece with the cohort's usual holes. Give one that is as `template=`.")


def _holes_and_thickness(patient: Patient) -> tuple[int, int, float]:
    """Its holes, the same with the narrow ones, and its mean thickness 2 V / A in radii."""
    surface = patient.load()[0].surface
    narrow_holes = hole_count(surface, PINHOLE)
    holes = hole_count(surface, HOLE) if narrow_holes else 0
    return holes, narrow_holes, 2 * surface.volume / surface.area / surface.radius


def _most_central_first(patients: Sequence[Patient]) -> list[int]:
    densities = np.stack([density_of(patient).ravel() for patient in patients])
    return list(np.argsort(np.linalg.norm(densities - densities.mean(0), axis=1), kind="stable"))


def _blended_model(organ: str, patients: Sequence[Patient], architecture: Architecture) -> OrganModel | None:
    """Average the signed distances, first as the organs lie in the scanner and then posed on that average."""
    clouds = [observe(patient).cloud for patient in patients]
    radii = np.sqrt([cloud.points.var(0).sum() for cloud in clouds])
    grid = box_affine(np.full(3, _BLEND_REACH * np.median(radii)), _BLEND_RESOLUTION)

    centred = [
        affine_from(scale * np.eye(3), -scale * cloud.points.mean(0))
        for scale, cloud in zip(np.median(radii) / radii, clouds, strict=True)
    ]
    if not (blend := _blend(patients, centred, grid)):
        return None

    model = model_around(organ, blend, architecture)
    posed = [model.to_mm @ pose.to_model for pose in shared_map(partial(find_pose, model), clouds)]
    return model_around(organ, _blend(patients, posed, grid) or blend, architecture)


def _blend(patients: Sequence[Patient], placings: Sequence[Affine], grid: Affine) -> Surface | None:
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
