"""Mend a shape that the inspector finds damaged, so that it can be fitted as a whole one is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from hndf_med.flow.flow import Code
from hndf_med.geometry.spaces import Affine, Array, Points, apply_affine
from hndf_med.geometry.surface import Surface, joined
from hndf_med.model.organ import OrganModel
from hndf_med.registration.completion import completed
from hndf_med.registration.fit import carried, fit_surface, start_from
from hndf_med.registration.inspection import Inspection
from hndf_med.registration.kriging import kriged
from hndf_med.registration.matching import NO_CUTS, Cloud, seen
from hndf_med.registration.pose import settled
from hndf_med.registration.pulls import Pull, completion_pulls
from hndf_med.settings import FitSettings, Level
from hndf_med.shapes.shape import Shape

OWN, CUT, LEAK = range(3)  # the kinds of surface, in the order of `Inspection.kinds`

_FOREIGN = 0.35  # the probability from which surface is not taken for the organ's own
_BESIDE_KNOWN = 3.0  # in spacings: this close to a lid, an ignored label or a filled gap, nothing is news

# Unless the foreign share of the surface lies between these, nothing has been found.
_LEAST_AREA = 0.005
_MOST_AREA = 0.7

_PLACE_NOISE = 0.06  # of the inspector's places, in model space
_FIT_NOISE = 0.02  # and of a fitted vertex
_PLACE_WEIGHT = 0.1  # of their pull, beside the surface's attraction
_LEVELS = FitSettings().levels


@dataclass(frozen=True)
class Flaw:
    """A missing part or a leak.

    Attributes:
        kind: `CUT` or `LEAK`.
        volume_ml: What is missing, or what is too much.
        offset_mm: From the middle of the mended organ to the middle of that.
    """

    kind: int
    volume_ml: float
    offset_mm: Points


@dataclass(frozen=True, eq=False)
class Damage:
    """All in the patient's millimetres.

    Attributes:
        shape: The input.
        kinds: For each of its vertices, `OWN`, `CUT` or `LEAK`.
        own: The cloud of the organ's own surface.
        misfit: What the modes leave of that, as in `Pose`.
        mended: A rough mesh of the likeliest whole organ.
        is_inferred: For each of its vertices, whether the input does not show it.
    """

    shape: Shape
    kinds: Array
    own: Cloud
    misfit: float
    mended: Surface
    is_inferred: Array

    @property
    def seen_share(self) -> float:
        return float(np.average(~self.is_inferred, weights=self.mended.vertex_areas))

    def whole_cloud(self) -> Cloud:
        """The input's surface where that is the organ's own, and the mended mesh's elsewhere."""
        both = joined([self.shape.surface, self.mended])
        cloud = Cloud.on(both, NO_CUTS, np.r_[self._is_foreign, ~self.is_inferred])
        return Cloud(cloud.points, cloud.normals)

    def kinds_behind(self, points: Points) -> Array:
        """The kind of the closest foreign surface. A lid's or an ignored label's is `OWN`, being no flaw."""
        closest = KDTree(self.shape.surface.vertices[self._is_foreign]).query(points, eps=0.2)[1]
        return np.asarray(self.kinds[self._is_foreign][closest])

    def flaws(self) -> Iterator[Flaw]:
        """Each lies between a patch of the input and a patch of the mended mesh, which share their rim."""
        given, mended = self.shape.surface, self.mended
        behind = self.is_inferred * self.kinds_behind(mended.vertices)
        middle = np.average(mended.vertices, axis=0, weights=mended.vertex_areas)

        for kind in np.intersect1d(behind, (CUT, LEAK)):
            sides = [(mended, behind == kind), (given, self.kinds == kind)]
            outer, inner = sides if kind == CUT else sides[::-1]
            base = _centre(*inner)
            volume_mm3 = _cone_volume(*outer, apex=base) - _cone_volume(*inner, apex=base)
            yield Flaw(int(kind), volume_mm3 / 1000, _centre(*outer) - middle)

    @cached_property
    def _is_foreign(self) -> Array:
        return np.asarray((self.kinds != OWN) | _is_known_foreign(self.shape, self.own.cuts))


def find_damage(model: OrganModel, shape: Shape, inspection: Inspection) -> Damage | None:
    """None if the scan shows all of the shape, and the inspector points to nothing that the user has not ignored."""
    surface = shape.surface
    kinds = _vertex_kinds(shape, inspection)
    if not _LEAST_AREA < np.average(kinds != OWN, weights=surface.vertex_areas) < _MOST_AREA:
        kinds[:] = OWN
    if not (kinds.any() or len(shape.cuts)):
        return None

    own = Cloud.on(surface, shape.cuts, (kinds != OWN) | shape.is_ignored(surface.vertices))
    is_own = own.shows(inspection.patches.points)
    mended, misfit = _mended(model, own, inspection.places[is_own], inspection.patches.points[is_own], inspection)
    return Damage(shape, kinds, own, misfit, mended, ~own.shows(mended.vertices))


def followed(model: OrganModel, damage: Damage, code: Code, to_model: Affine, levels: Sequence[Level]) -> Code:
    """The fit `code` of the mended organ, drawn out over the input's leaks while all the rest is held."""
    shape = damage.shape
    is_foreign = (damage.kinds == CUT) | shape.is_ignored(shape.surface.vertices)
    cloud = Cloud.on(shape.surface, shape.cuts, is_foreign).transformed(to_model)

    scaffold = carried(model, code, model.scaffold)
    scaffold_mm = apply_affine(np.linalg.inv(to_model), scaffold)
    is_held = damage.own.shows(scaffold_mm) | (damage.kinds_behind(scaffold_mm) != LEAK)
    return fit_surface(model, cloud, code, [Pull(model.scaffold.vertices[is_held], scaffold[is_held], 1.0)], levels)


def _vertex_kinds(shape: Shape, inspection: Inspection) -> Array:
    """Only the faults that the shape as a whole is thought to have count, and the likelier one does in any case."""
    surface = shape.surface
    faults = inspection.faults[:2]
    doubts = inspection.kinds_at(surface.vertices, surface.outward_normals)[:, 1:] * (faults >= min(faults.max(), 0))
    is_foreign = doubts.sum(1) > min(_FOREIGN, doubts.sum(1).max() / 2)

    is_known = _is_known_foreign(shape, shape.cuts + inspection.spacing_mm * np.eye(4)[3])
    if (is_known := is_known | shape.is_filled(surface.vertices)).any():
        to_known_mm = KDTree(surface.vertices[is_known]).query(surface.vertices[is_foreign], eps=0.2)[0]
        is_foreign[is_foreign] = to_known_mm > _BESIDE_KNOWN * inspection.spacing_mm
    return np.asarray(is_foreign * (1 + doubts.argmax(1)))


def _is_known_foreign(shape: Shape, cuts: Array) -> Array:
    return np.asarray(~seen(shape.surface.vertices, cuts) | shape.is_ignored(shape.surface.vertices))


def _mended(
    model: OrganModel, own: Cloud, places: Points, points_mm: Points, inspection: Inspection
) -> tuple[Surface, float]:
    """The inspector's places give a first guess at the whole. A fit then gives a better one, and is held to that."""
    upright = inspection.orientation.affine
    pose, guess = kriged(model, places, apply_affine(upright, points_mm), noise=_PLACE_NOISE)
    pose = replace(pose, to_model=pose.to_model @ upright)
    cloud = own.transformed(pose.to_model)
    told = Pull(places, apply_affine(pose.to_model, points_mm), _PLACE_WEIGHT)

    code = start_from(model, guess)
    code = fit_surface(model, cloud, code, [told, *completion_pulls(model, guess, cloud, firm=False)], _LEVELS[:2])

    scaffold = carried(model, code, model.scaffold)
    is_shown = cloud.shows(scaffold)
    better, guess = kriged(model, model.scaffold.vertices[is_shown], scaffold[is_shown], noise=_FIT_NOISE)
    guess = apply_affine(np.linalg.inv(better.to_model), guess)
    if len(cloud.cuts):
        guess = completed(model, guess, cloud.cuts)
    code = fit_surface(model, cloud, code, [told, *completion_pulls(model, guess, cloud, firm=True)], _LEVELS[1:3])

    mended = model.even_mesh.with_vertices(carried(model, code, model.even_mesh))
    return mended.transformed(np.linalg.inv(pose.to_model)), settled(model, own, pose).misfit


def _centre(surface: Surface, is_picked: Array) -> Points:
    return np.asarray(np.average(surface.vertices, axis=0, weights=surface.vertex_areas * is_picked))


def _cone_volume(surface: Surface, is_picked: Array, *, apex: Points) -> float:
    heights = np.einsum("ij,ij->i", surface.vertices - apex, surface.outward_normals)
    return float(heights @ (surface.vertex_areas * is_picked) / 3)
