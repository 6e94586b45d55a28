"""Register one shape to a model (section 4.2.3)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hndf_med.flow.flow import Code
from hndf_med.geometry.boxes import box_tree
from hndf_med.geometry.distance import distance_to
from hndf_med.geometry.spaces import Array, Points, apply_affine
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.voxelise import dice, mask_of
from hndf_med.model.organ import CaseSide, OrganModel
from hndf_med.model.warp import Warp
from hndf_med.registration.completion import completed
from hndf_med.registration.damage import LEAK, followed
from hndf_med.registration.diagnosis import Diagnosis, diagnose
from hndf_med.registration.findings import Finding, warnings_of
from hndf_med.registration.fit import carried, fit_surface, start_from
from hndf_med.registration.holes import hole_findings
from hndf_med.registration.hybrid import PosedSamples, fit_hybrid, hybrid_samples
from hndf_med.registration.matching import Cloud
from hndf_med.registration.orientation import Orientation
from hndf_med.registration.pose import Pose, settled
from hndf_med.registration.pulls import completion_pulls, guide_pulls, landmark_pulls, require_on_surface
from hndf_med.registration.smooth_match import smooth_match
from hndf_med.registration.untangle import untangle
from hndf_med.settings import FitSettings
from hndf_med.shapes.samples import SdfSamples
from hndf_med.shapes.shape import Shape
from hndf_med.threads import parallel_map

_SCORE_POINTS = 4096  # on each surface, for the mean distance

# A fit is poor below this Dice, or when over this share of the input's surface lies this many edges from the mesh.
_POOR_DICE = 0.9
_MISSED_SHARE = 0.02
_MISSED_EDGES = 2.5


@dataclass(frozen=True, eq=False)
class Fit:
    """The template, carried to one patient.

    Attributes:
        surface: The template's triangles in the scan's LPS millimetres. No two cross.
        warp: The map that carried them, for any other points.
        distance_mm: From each vertex to the input's surface.
        seen: For each vertex, whether the input shows the organ's own surface there. The rest are inferred.
        suspect: For each vertex, from 0 to 1, how likely it is that the input is wrong there.
        plausibility: The share of sound organs that look less sound than the input does.
        dice: The overlap with the input, within the scan.
        assd_mm: The mean distance between the two surfaces, both ways, where the input shows the organ's own.
        warnings: Reasons not to trust the result.
    """

    surface: Surface
    warp: Warp
    distance_mm: Array
    seen: Array
    suspect: Array
    plausibility: float
    dice: float
    assd_mm: float
    warnings: tuple[str, ...]

    @property
    def side(self) -> CaseSide:
        """Which of a pair this is. Empty unless the model is paired."""
        return self.warp.model.side_of(self.surface.is_inside_out)

    @property
    def outward_surface(self) -> Surface:
        """The mesh for users, in which both hands of a pair wind outwards. `surface` has the template's triangles."""
        return self.surface.wound_outwards() if self.side else self.surface


@dataclass(frozen=True, eq=False)
class Draft:
    """A warp that has been fitted to `shape`, and is yet to be untangled and scored."""

    shape: Shape
    diagnosis: Diagnosis
    warp: Warp
    warnings: tuple[str, ...]

    def scored(self, warp: Warp, surface: Surface) -> Fit:
        """The result, given the final `warp` and its mesh."""
        shape = self.shape
        own = replace(self.diagnosis.own, cuts=shape.cuts)
        distance_mm, to_input_mm, to_mesh_mm = _distances(surface, shape, own)
        overlap = dice(_within_scan(surface, shape.cuts), shape.mask or mask_of(shape.surface))
        missed = np.mean(to_mesh_mm > _MISSED_EDGES * warp.edge_mm)

        warnings = list(self.warnings)
        if (overlap < _POOR_DICE and not len(own.foreign)) or missed > _MISSED_SHARE:
            warnings.append(f"fits poorly (Dice {overlap:.2f}, {missed:.0%} of its surface missed): look at the mesh")

        is_seen = own.shows(surface.vertices)
        is_seen &= ~(shape.is_filled(surface.vertices) | shape.is_ignored(surface.vertices))
        return Fit(
            surface=surface,
            warp=warp,
            distance_mm=distance_mm,
            seen=is_seen,
            suspect=np.maximum(~is_seen, self.diagnosis.suspicion(surface)).astype(np.float32),
            plausibility=0.0 if shape.is_broken else self.diagnosis.plausibility,
            dice=overlap,
            assd_mm=float((to_input_mm.mean() + to_mesh_mm.mean()) / 2),
            warnings=tuple(warnings),
        )


def register_shape(
    shape: Shape,
    model: OrganModel,
    *,
    landmarks: Mapping[str, Points] | None = None,
    situs_inversus: bool = False,
    settings: FitSettings = FitSettings(),
    samples: SdfSamples | None = None,
) -> Fit:
    """Fit `model` to `shape`, guided by any `landmarks`, in millimetres, whose names the model knows.

    Hybrid supervision, if `settings` ask for it, reads `samples`, or else samples the shape in the default way.
    """
    draft = fit_shape(
        shape, model, landmarks=landmarks, situs_inversus=situs_inversus, settings=settings, samples=samples
    )
    warp, surface, _ = untangle(draft.warp)
    return draft.scored(warp, surface)


def fit_shape(
    shape: Shape,
    model: OrganModel,
    *,
    landmarks: Mapping[str, Points] | None,
    situs_inversus: bool,
    settings: FitSettings,
    samples: SdfSamples | None,
    orientation: Orientation | None = None,
    findings: Sequence[Finding] = (),
) -> Draft:
    """The checks and the fit of `register_shape`. The shape's neighbours may give its `orientation`, and `findings`."""
    warnings = [*shape.warnings, *warnings_of(findings)]
    require_on_surface(landmarks or {}, shape.surface)

    diagnosis = diagnose(model, shape, situs_inversus=situs_inversus, orientation=orientation)
    cloud, damage = diagnosis.cloud, diagnosis.damage
    warnings += warnings_of([*diagnosis.verdict.findings, *([] if damage else hole_findings(model, shape))])

    pose = settled(model, cloud, diagnosis.verdict.pose)
    start = None
    if settings.hybrid.steps and not damage:
        posed = PosedSamples.of(model, hybrid_samples(shape, settings.hybrid, samples), pose.to_model)
        start = fit_hybrid(model, posed, settings.hybrid)
    code = fit_posed(model, cloud, pose, landmarks or {}, settings, start)
    if damage and LEAK in damage.kinds and not settings.repair:
        code = followed(model, damage, code, pose.to_model, settings.levels[-2:])

    warp = Warp(model, code, np.linalg.inv(model.to_mm @ pose.to_model))
    return Draft(shape, diagnosis, warp, tuple(warnings))


def fit_posed(
    model: OrganModel,
    cloud: Cloud,
    pose: Pose,
    landmarks: Mapping[str, Points],
    settings: FitSettings,
    start: Code | None = None,
) -> Code:
    """Mesh supervision for a cloud and landmarks in millimetres, from `start` or else from the prior's guess."""
    cloud = cloud.transformed(pose.to_model)
    known = {name: apply_affine(pose.to_model, points) for name, points in landmarks.items()}
    pulls = landmark_pulls(model, known, cloud)

    guess = model.prior.shape(pose.scores)
    early, last = settings.levels[:-1], settings.levels[-1:]
    if not model.has_cohort and not len(cloud.cuts) and (match := smooth_match(model, cloud, guess)):
        return fit_surface(model, cloud, match.code(model), [*pulls, match.pull], () if match.is_exact else last)

    code = start or start_from(model, guess)
    if len(cloud.cuts):
        draft = fit_surface(model, cloud, code, pulls + completion_pulls(model, guess, cloud, firm=False), early)
        scaffold = carried(model, draft, model.scaffold)
        pulls += completion_pulls(model, completed(model, scaffold, cloud.cuts), cloud, firm=True)

    # The guide is right on the whole and noisy point by point, so the last, supple level does not listen to it.
    code = fit_surface(model, cloud, code, pulls + guide_pulls(model, cloud), early)
    return fit_surface(model, cloud, code, pulls, last)


def _distances(surface: Surface, shape: Shape, cloud: Cloud) -> list[Array]:
    """To the input from the fitted `surface`'s vertices and from even points of it that the input shows, and back."""
    ours, faces = surface.sample(_SCORE_POINTS, np.random.default_rng(0))
    ours = ours[np.argsort(faces)]  # neighbours then search the same boxes, which are still in the cache
    theirs = cloud.points[:: len(cloud.points) // _SCORE_POINTS]

    box_tree(shape.surface)  # once, and not in each thread
    queries = (shape.surface, surface.vertices), (shape.surface, ours[cloud.shows(ours)]), (surface, theirs)
    return list(parallel_map(lambda query: distance_to(*query), queries))


def _within_scan(surface: Surface, cuts: Array) -> Surface:
    """What lies beyond a cut is flattened onto it."""
    vertices = surface.vertices
    for cut in cuts:
        vertices = vertices - np.maximum(vertices @ cut[:3] + cut[3], 0)[:, None] * cut[:3]
    return surface.with_vertices(vertices)
