"""Is this the model's organ, the right way round, and at a believable size?

Limits on a measure are in the cohort's robust standard deviations. Leads are differences of `Pose.cost`.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hndf_med.model.organ import OrganModel
from hndf_med.registration.findings import Finding, Wording
from hndf_med.registration.matching import Cloud
from hndf_med.registration.one_template import examine_against_one
from hndf_med.registration.orientation import (
    AXES,
    LEFT_RIGHT,
    ORIENTATIONS,
    OTHER_HAND,
    UPRIGHT,
    Explanation,
    Orientation,
    explain,
    likeliest,
    shortlist,
    symmetry,
)
from hndf_med.registration.pose import SEARCH_POINTS, Pose, find_pose
from hndf_med.settings import Flip

# A shape within both of these is plainly upright, and no other orientation is tried.
_PLAIN_MISFIT = 1.0
_PLAIN_TILT = np.radians(30)

_UNLIKE = 3.5  # a larger misfit is another organ's
_EXPLAINED = 2.5  # with a larger misfit, a shape is no better understood for being called mirrored
_ODD_SIZE = 4.0
_SMALL = 2.5  # an organ this far below the usual volume is more often incomplete than wrongly oriented
_FLAT = 3.5

# A doubled slice spacing makes a shape both tall and large, where a tilt makes it only tall. Both limits are on the
# logarithm of a ratio to the template, in standard deviations of the cohort's log volume.
_TALL = 2.2
_LARGE = 0.8

_PERHAPS = 0.1  # the lead over every rotation from which a shape may be mirrored
_SURELY = 0.2  # and from which it is; no sound organ in the training sets comes so far
_INCOMPLETE_DOUBT = 0.25  # the further lead that is asked of a small or cut-off shape
_SYMMETRY_DOUBT = 0.4  # and, times the model's `symmetry`, of any shape
_CLEAR_SIDE = 0.03  # the lead of one hand of a pair over the other, below which the side is a guess


@dataclass(frozen=True, eq=False)
class Verdict:
    """How a shape lies, and the reasons to doubt it. A shape that is found "mirrored" must not be fitted.

    `orientation` is the one that the pose includes, and `likeliest` the one that the modes like best.
    """

    pose: Pose
    findings: tuple[Finding, ...] = ()
    orientation: Orientation = UPRIGHT
    likeliest: Orientation = UPRIGHT

    def after(self, first: Orientation) -> "Verdict":
        """For the shape as it was before the correction `first`."""
        pose = replace(self.pose, to_model=self.pose.to_model @ first.affine)
        return Verdict(pose, self.findings, self.orientation.after(first), self.likeliest.after(first))


def examine(
    model: OrganModel,
    cloud: Cloud,
    volume_ml: float,
    *,
    situs_inversus: bool = False,
    flip: Flip | None = None,
    space_assumed: bool = False,
    orientation: Orientation | None = None,
) -> Verdict:
    """The shape's pose, and reasons to doubt the shape. `flip` and `space_assumed` are as in `Shape`.

    If the `orientation` that it needs is known, as from its neighbours, no other is tried and nothing is said of it.
    """
    wording = Wording(organ=model.organ, flip=flip, space_assumed=space_assumed)
    if orientation:
        upright = cloud.transformed(orientation.affine)
        return _Examination(model, upright, volume_ml, wording, False).verdict_as_it_lies().after(orientation)
    if not model.has_cohort:
        return Verdict(*examine_against_one(model, cloud, volume_ml, wording, situs_inversus))
    if model.side:
        return _examine_either_hand(model, cloud, volume_ml, wording)
    return _Examination(model, cloud, volume_ml, wording, situs_inversus).verdict()


def _examine_either_hand(model: OrganModel, cloud: Cloud, volume_ml: float, wording: Wording) -> Verdict:
    """Under a paired model, a shape of the other hand is examined in a mirror, which then becomes part of its pose."""
    lead = mirror_lead(model, cloud)
    hand = LEFT_RIGHT if lead > 0 else UPRIGHT

    # Any flip makes one hand of the other, so a shape cannot show whether one was needed.
    in_hand = cloud.transformed(hand.affine)
    verdict = _Examination(model, in_hand, volume_ml, replace(wording, flip=None), False).verdict()
    doubts = [wording.unsure_side()] if abs(lead) < _CLEAR_SIDE else []
    return replace(verdict, findings=(*verdict.findings, *doubts)).after(hand)


def mirror_lead(model: OrganModel, cloud: Cloud) -> float:
    """By how much a shape's mirror image costs less than the shape. Above zero, it is of the template's other hand."""
    thinned = cloud.thinned(SEARCH_POINTS)
    hands = thinned, thinned.transformed(OTHER_HAND)
    poses = [find_pose(model, hand) for hand in hands]
    costs = [pose.cost for pose in poses]

    if not _is_plain(model, poses[np.argmin(costs)]):
        for number, hand in enumerate(hands):
            turned = [explain(model, hand, each).cost for each in shortlist(model, hand) if not each.mirrors]
            costs[number] = min(costs[number], *turned)
    return costs[0] - costs[1]


def _is_plain(model: OrganModel, pose: Pose) -> bool:
    return bool(model.norms.misfit.deviations(pose.misfit) < _PLAIN_MISFIT and pose.tilt < _PLAIN_TILT)


class _Examination:
    """The evidence on one shape, each piece of which is gathered once, and only when it is asked for."""

    def __init__(
        self, model: OrganModel, cloud: Cloud, volume_ml: float, wording: Wording, situs_inversus: bool
    ) -> None:
        self._model = model
        self._cloud = cloud
        self._volume_ml = volume_ml
        self._wording = wording
        self._situs_inversus = situs_inversus

        self._given = find_pose(model, cloud)
        self._size = model.norms.volume_ml.deviations(volume_ml)
        self._is_flat = not len(cloud.cuts) and model.norms.flatness.deviations(cloud.flatness) > _FLAT
        self._explanations = {} if self._is_flat else {UPRIGHT: Explanation(UPRIGHT, self._given)}

    def verdict(self) -> Verdict:
        measures = self._odd_measures()
        is_plain = _is_plain(self._model, self._given)
        if is_plain and not (measures or self._wording.flip or self._seems_tall()):
            return Verdict(self._given)

        # A false spacing hides which way round an organ is, so a flat one is judged at the template's proportions.
        tried = [UPRIGHT, *shortlist(self._model, self._thinned, any_spacing=self._is_flat)]
        best = likeliest([self._explain(each) for each in [*tried, self._undoing]])

        if misshapen := self._misshapen(best):
            return Verdict(self._given, (*misshapen, *measures), likeliest=best.orientation)

        orientation, finding = self._judge(best)
        if self._wording.flip and not finding and self._lead(orientation, over=self._undoing) < _SURELY:
            finding = self._wording.needless_flip()
        pose = self._given if orientation == UPRIGHT else find_pose(self._model, self._cloud, orientation.matrix)
        return Verdict(pose, (*measures, finding) if finding else tuple(measures), orientation, best.orientation)

    def verdict_as_it_lies(self) -> Verdict:
        return Verdict(self._given, (*self._misshapen(self._explain(UPRIGHT)), *self._odd_measures()))

    def _odd_measures(self) -> list[Finding]:
        measures = []
        if self._is_flat:
            measures.append(self._wording.flat())
        if abs(self._size) > _ODD_SIZE:
            measures.append(self._wording.size(self._volume_ml, self._model.norms.volume_ml.median))
        return measures

    def _misshapen(self, best: Explanation) -> list[Finding]:
        """What is wrong with the shape even in its best orientation."""
        if self._seems_tall() and self._cost_at_half_height() < best.cost + _PERHAPS:
            return [self._wording.tall(self._height)]
        return [self._wording.unlike()] if self._is_unlike(best) else []

    def _judge(self, best: Explanation) -> tuple[Orientation, Finding | None]:
        """The orientation in which to fit the shape, and what to say of it."""
        upright = self._explain(UPRIGHT)
        if best is upright:
            return UPRIGHT, None

        if self._situs_inversus and best.orientation.flip:
            return best.orientation, None

        symmetry_doubt = _SYMMETRY_DOUBT * symmetry(self._model)
        if upright.cost - best.cost < symmetry_doubt:
            return UPRIGHT, None

        is_incomplete = len(self._cloud.cuts) > 0 or self._size < -_SMALL
        doubt = symmetry_doubt + _INCOMPLETE_DOUBT * is_incomplete
        if best.orientation.mirrors and self._misfit(best.pose) < _EXPLAINED:
            lead = self._lead_over_rotations(best, needed=_PERHAPS + doubt)
            if lead > _PERHAPS + doubt and self._situs_inversus:
                return best.orientation, self._wording.turned(best.orientation)
            if lead > _PERHAPS + doubt:
                surely = lead > _SURELY + doubt
                return UPRIGHT, self._wording.mirrored(best.orientation, surely=surely, axis_known=self._is_clear(best))

        rotation = likeliest([each for each in self._explanations.values() if not each.orientation.mirrors])
        if upright.cost - rotation.cost > doubt:
            return rotation.orientation, self._wording.turned(rotation.orientation)
        return UPRIGHT, self._wording.unsure()

    def _lead_over_rotations(self, mirror: Explanation, *, needed: float) -> float:
        """A rotation's rarity does not count against it here, and all 24 are tried before a lead of `needed` stands."""
        lead = np.inf
        for orientation in [*self._explanations, *ORIENTATIONS]:
            if not orientation.mirrors and lead > needed:
                lead = min(lead, self._explain(orientation).pose.cost - mirror.cost)
        return float(lead)

    def _is_clear(self, mirror: Explanation) -> bool:
        """Whether every flip but this one is clearly worse."""
        flips = [Orientation.flipping(axis) for axis in AXES]
        return all(self._lead(mirror.orientation, over=each) > _PERHAPS for each in flips if each != mirror.orientation)

    def _is_unlike(self, best: Explanation) -> bool:
        if abs(self._size) <= _ODD_SIZE or self._is_flat:
            return self._misfit(best.pose) > _UNLIKE
        # A child's organ and another organ both have an odd size, but the child's also lies as the model's does.
        return self._misfit(best.pose) > (_EXPLAINED if best.orientation == UPRIGHT else _PLAIN_MISFIT)

    def _seems_tall(self) -> bool:
        template = self._model.template_mm.vertices
        radius = np.sqrt(self._thinned.points.var(0).sum() / template.var(0).sum())
        spread = self._model.norms.volume_ml.spread
        return bool(np.log(self._height) > _TALL * spread and np.log(radius) > _LARGE * spread)

    def _cost_at_half_height(self) -> float:
        return find_pose(self._model, self._thinned, np.diag([1, 1, 0.5])).cost

    @cached_property
    def _height(self) -> float:
        """The spread from head to foot, over the template's."""
        return float(self._thinned.points[:, 2].std() / self._model.template_mm.vertices[:, 2].std())

    @cached_property
    def _thinned(self) -> Cloud:
        return self._cloud.thinned(SEARCH_POINTS)

    @property
    def _undoing(self) -> Orientation:
        """The orientation that takes back the user's flip."""
        return Orientation.flipping(self._wording.flip)

    def _explain(self, orientation: Orientation) -> Explanation:
        if orientation not in self._explanations:
            self._explanations[orientation] = explain(
                self._model, self._thinned, orientation, any_spacing=self._is_flat
            )
        return self._explanations[orientation]

    def _lead(self, orientation: Orientation, *, over: Orientation) -> float:
        return self._explain(over).cost - self._explain(orientation).cost

    def _misfit(self, pose: Pose) -> float:
        return self._model.norms.misfit.deviations(pose.misfit)
