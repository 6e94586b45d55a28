"""A first template: the cohort's mean shape, made sharper by registering the cohort to it and averaging again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.spatial.distance import cdist

from hndf_med.flow.decoder import FacingDecoder
from hndf_med.flow.flow import Code, Flow
from hndf_med.geometry.distance import closest_points
from hndf_med.geometry.spaces import (
    Affine,
    Array,
    Points,
    affine_from,
    apply_affine,
    best_similarity,
    box_affine,
    lattice,
)
from hndf_med.geometry.surface import Surface
from hndf_med.model.implicit import ImplicitTemplate, spherical_level_set
from hndf_med.model.organ import OrganModel, template_mesh
from hndf_med.model.prior import ShapePrior
from hndf_med.registration.pose import Pose, find_pose, settled
from hndf_med.registration.pulls import BORDER, attach, locate, thin_band
from hndf_med.registration.register import fit_posed
from hndf_med.settings import Architecture, FitSettings
from hndf_med.training.patients import Patient, observe
from hndf_med.training.run import shared_map

_SCAFFOLD_VERTICES = 1000
_SDF_RESOLUTION, _SDF_MARGIN = 96, 0.12
_BLEND_RESOLUTION, _BLEND_REACH = 48, 2.6  # the reach is in root-mean-square radii
_NORMALS_BLUR = 2.2
_COMMON_BORDER = 0.7  # the share of cases that must have a border for it to be anatomy


@dataclass(frozen=True, eq=False)
class Sketch:
    """A patient's fit without its finest stage. Landmarks are attached to the template's mesh."""

    pose: Pose
    code: Code
    vertices: Points
    scaffold: Points
    landmarks: Mapping[str, tuple[Array, Array]]


def sketch(model: OrganModel, patient: Patient) -> Sketch:
    """Guided by the patient's own landmarks, as far as the model has places for them."""
    seen, settings = observe(patient), FitSettings()
    pose, levels = settled(model, seen.cloud, find_pose(model, seen.cloud)), settings.levels[:-1]
    known = {name: points for name, points in seen.landmarks.items() if name in model.landmarks}
    code = fit_posed(model, seen.cloud, pose, known, replace(settings, levels=levels))
    vertices, scaffold = (
        model.flow.to_patient(code, model.flow.tensor(mesh.vertices)).cpu().numpy()
        for mesh in (model.template, model.scaffold)
    )
    fitted = model.template.with_vertices(vertices.astype(float))
    landmarks = {k: attach(fitted, apply_affine(pose.to_model, thin_band(v))) for k, v in seen.landmarks.items()}
    return Sketch(pose, [planes.cpu() for planes in code[: levels[-1].stage + 1]], vertices, scaffold, landmarks)


def sketch_all(model: OrganModel, patients: Sequence[Patient], description: str) -> list[Sketch]:
    return shared_map(partial(sketch, model), patients, description)


def blended_model(organ: str, patients: Sequence[Patient], architecture: Architecture) -> OrganModel:
    """Average the signed distances, first as the organs lie in the scanner and then posed on that average."""
    clouds = [observe(patient).cloud for patient in patients]
    radii = [np.sqrt(cloud.points.var(0).sum()) for cloud in clouds]
    scales = np.median(radii) / np.array(radii)
    placings = [affine_from(s * np.eye(3), -s * cloud.points.mean(0)) for s, cloud in zip(scales, clouds, strict=True)]
    grid = box_affine(np.full(3, _BLEND_REACH * np.median(radii)), _BLEND_RESOLUTION)
    model = model_around(organ, _blend(patients, placings, grid), architecture)
    placings = [model.to_mm @ pose.to_model for pose in shared_map(partial(find_pose, model), clouds)]
    return model_around(organ, _blend(patients, placings, grid), architecture)


def _blend(patients: Sequence[Patient], placings: Sequence[Affine], grid: Affine) -> Surface:
    total, volumes = np.zeros((_BLEND_RESOLUTION,) * 3), []
    for patient, placing in zip(patients, placings, strict=True):
        samples = observe(patient).samples
        to_voxels = np.linalg.inv(placing @ samples.to_patient @ box_affine(np.ones(3), len(samples.grid))) @ grid
        total += map_coordinates(samples.grid, lattice(to_voxels, total.shape).T, order=1, mode="nearest").T
        volumes.append(1000 * observe(patient).volume_ml * np.linalg.det(placing) / np.linalg.det(grid))
    # Averaging thins an organ, so take the level that holds the usual volume.
    return spherical_level_set(total - np.quantile(total, np.median(volumes) / total.size), grid)


def averaged_model(model: OrganModel, sketches: Sequence[Sketch], architecture: Architecture) -> OrganModel:
    """A new model on the mean of the sketches, centred, at their mean size and orientation, with their landmarks."""
    placings = [best_similarity(each.vertices, model.template.vertices) for each in sketches]
    mean = np.mean([apply_affine(placing, each.vertices) for placing, each in zip(placings, sketches, strict=True)], 0)
    linears = [
        np.linalg.inv(placing @ each.pose.to_model)[:3, :3] for placing, each in zip(placings, sketches, strict=True)
    ]
    size = np.exp(np.mean(np.log(np.linalg.det(linears))) / 3)
    turned = (mean - mean.mean(0)) @ np.mean(linears, axis=0).T
    mean_mm = model.template.with_vertices(size * apply_affine(best_similarity(mean, turned, scale=False), mean))
    new = model_around(model.organ, mean_mm, architecture)
    mean_here = mean_mm.transformed(np.linalg.inv(new.to_mm))
    on_old_mesh = attach(mean_here, new.scaffold.vertices)
    scaffolds = np.stack([locate(mean_here.with_vertices(each.vertices), *on_old_mesh) for each in sketches])
    return replace(new, prior=ShapePrior.of(scaffolds, new.scaffold), landmarks=consensus(mean_here, sketches))


def consensus(template: Surface, sketches: Sequence[Sketch]) -> dict[str, Points]:
    """Where on `template` the sketches' landmarks lie on average."""
    landmarks = {}
    for name in sorted({name for each in sketches for name in each.landmarks}):
        bands = [locate(template, *each.landmarks[name]) for each in sketches if name in each.landmarks]
        if len(bands) >= _COMMON_BORDER * len(sketches) or not name.startswith(BORDER):
            landmarks[name] = closest_points(template, _mean_band(bands))[2]
    return landmarks


def _mean_band(bands: Sequence[Points]) -> Points:
    """Start from the most central band, and move each point to the mean of all that it is matched with."""

    def gap(one: Points, other: Points) -> float:
        gaps = cdist(one, other)
        return float(gaps.min(0).mean() + gaps.min(1).mean())

    mean = min(bands[:64], key=lambda band: sum(gap(band, other) for other in bands[:64]))
    for _ in range(3):
        sums, shares = np.zeros_like(mean), np.zeros(len(mean))
        for band in bands:
            gaps = cdist(mean, band)
            sums, shares = sums + band[gaps.argmin(1)] / len(mean), shares + 1 / len(mean)
            np.add.at(sums, gaps.argmin(0), band / len(band))
            np.add.at(shares, gaps.argmin(0), 1 / len(band))
        mean = sums / shares[:, None]
    return mean


def model_around(organ: str, surface_mm: Surface, architecture: Architecture) -> OrganModel:
    """An untrained model whose template is `surface_mm`, or the nearest thing to it that is a clean sphere."""
    axes = np.linalg.eigh(np.cov(surface_mm.vertices.T, aweights=surface_mm.vertex_areas))[1][:, ::-1]
    axes[:, 2] *= np.linalg.det(axes)
    turned = surface_mm.with_vertices(surface_mm.vertices @ axes)
    to_mm = affine_from(axes * turned.radius, axes @ turned.box_centre)
    surface = surface_mm.transformed(np.linalg.inv(to_mm))
    half_extent = surface.vertices.max(0)
    implicit = ImplicitTemplate.of(surface, half_extent + _SDF_MARGIN, _SDF_RESOLUTION)
    flow = flow_around(implicit, half_extent, float(np.sqrt(surface.area / 5000)), architecture)
    return model_from(organ, flow, implicit, to_mm, architecture.vertices)


def flow_around(implicit: ImplicitTemplate, half_extent: Array, edge: float, architecture: Architecture) -> Flow:
    flow = Flow(architecture.stages, half_extent.tolist(), edge).requires_grad_(False)
    for decoder in flow.decoders:
        if isinstance(decoder, FacingDecoder):
            blur = _NORMALS_BLUR * np.sqrt(decoder.stage.texel) * edge
            decoder.normals[:] = implicit.normals(decoder.layout.half_box, decoder.normals.shape[1], blur)
    return flow


def model_from(organ: str, flow: Flow, implicit: ImplicitTemplate, to_mm: Affine, vertices: int) -> OrganModel:
    level = spherical_level_set(implicit.distances.cpu().numpy(), implicit.affine)
    template = template_mesh(level, vertices)
    scaffold = template_mesh(template, min(vertices, _SCAFFOLD_VERTICES))
    return OrganModel(organ, flow, implicit, template, scaffold, to_mm, ShapePrior.rigid(scaffold))
