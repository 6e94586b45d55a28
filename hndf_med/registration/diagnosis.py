"""Weigh the checks against the inspector: an odd shape may be damaged, or else mirrored or another organ."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import ndtr

from hndf_med.geometry.spaces import Array
from hndf_med.geometry.surface import Surface
from hndf_med.model.inspector import Inspector
from hndf_med.model.organ import OrganModel
from hndf_med.registration.checks import Verdict, examine
from hndf_med.registration.damage import CUT, OWN, Damage, find_damage
from hndf_med.registration.findings import Finding, Wording
from hndf_med.registration.inspection import Inspection, inspect
from hndf_med.registration.matching import NO_CUTS, Cloud
from hndf_med.registration.orientation import LEFT_RIGHT, UPRIGHT, Orientation, explain
from hndf_med.shapes.shape import Shape

# The plausibility below which damage is looked for. Another hospital's sound masks fall below it a few times as often.
IMPLAUSIBLE = 0.005

_FAULT_PRICE = 4.0  # in nats, of damage and of a false header: one fault is likelier than two
_MISORIENTED = 2.0  # the logit from which the inspector agrees that a shape does not lie as it should
_LEAST_FLAW = 0.05  # of the organ's volume
_LEAST_SEEN = 0.3  # of the organ's surface; almost any shape is like so small a part of it
_MOSTLY_SEEN = 0.75  # with more of it in the scan, the modes alone complete an organ better
_USUAL_MISFIT = 1.0
_EXPLAINED = 2.0  # the misfit of what remains, in the cohort's deviations, up to which damage explains an odd shape


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """What is known of a shape before it is fitted.

    Attributes:
        cloud: What to fit: the input, or the mended organ if there is `damage`.
        verdict: How that lies, and all the reasons to doubt the shape.
        plausibility: The share of sound organs that look less sound.
        inspection: None if the model has no inspector.
        damage: None for a sound shape.
    """

    cloud: Cloud
    verdict: Verdict
    plausibility: float
    inspection: Inspection | None = None
    damage: Damage | None = None

    @property
    def own(self) -> Cloud:
        """The part of the input's surface that is the organ's."""
        return self.damage.own if self.damage else self.cloud

    def suspicion(self, mesh: Surface) -> Array:
        """The inspector's doubt of the input at each vertex of a fit. It fades as the whole becomes plausible."""
        if self.inspection is None:
            return np.zeros(len(mesh.vertices))
        doubts = 1 - self.inspection.kinds_at(mesh.vertices, mesh.outward_normals)[:, OWN]
        return np.asarray(doubts.clip(0, 1) * IMPLAUSIBLE / max(self.plausibility, IMPLAUSIBLE))


def diagnose(model: OrganModel, shape: Shape, *, situs_inversus: bool, orientation: Orientation | None) -> Diagnosis:
    """`orientation` is the one that the shape needs, if its neighbours tell."""
    cloud = Cloud.on(shape.surface, shape.cuts, shape.is_ignored(shape.surface.vertices))
    check = partial(examine, situs_inversus=situs_inversus, flip=shape.flip, space_assumed=shape.space_assumed)
    verdict = check(model, cloud, shape.surface.volume / 1000, orientation=orientation)
    if model.inspector is None:
        return Diagnosis(cloud, verdict, float(ndtr(-model.norms.misfit.deviations(verdict.pose.misfit))))

    usual = [orientation] if orientation else [UPRIGHT, LEFT_RIGHT] if situs_inversus or model.side else [UPRIGHT]
    inspection = _inspect_upright(model, model.inspector, shape, cloud, verdict, usual)
    plausibility = model.inspector.plausibility(np.logaddexp(inspection.score, inspection.misorientation))
    as_given = Diagnosis(cloud, verdict, plausibility, inspection)

    is_upright = inspection.orientation in (*usual, verdict.orientation)
    if not (is_upright and (len(shape.cuts) or _looks_damaged(model.inspector, inspection))):
        return as_given
    if verdict.findings and (inspection.misorientation > _MISORIENTED or _has_false_spacing(model, cloud, verdict)):
        return as_given

    damage = find_damage(model, shape, inspection)
    if damage is None or (verdict.findings and not _explains(model, damage)):
        return as_given

    findings = list(_flaw_findings(model, damage))
    is_much_cut_off = len(shape.cuts) and damage.seen_share < _MOSTLY_SEEN
    if not (findings or is_much_cut_off):
        return as_given

    still_true = ("proportions",) if inspection.orientation in usual else ("proportions", "turned")
    findings += [finding for finding in verdict.findings if finding.kind in still_true]

    whole = damage.whole_cloud()
    verdict = check(model, whole, damage.mended.volume / 1000, orientation=inspection.orientation)
    findings += [finding for finding in verdict.findings if finding not in findings]
    return Diagnosis(whole, replace(verdict, findings=tuple(findings)), plausibility, inspection, damage)


def _inspect_upright(
    model: OrganModel, inspector: Inspector, shape: Shape, cloud: Cloud, verdict: Verdict, usual: list[Orientation]
) -> Inspection:
    """Damage misleads the modes about an orientation, so where there is any doubt the inspector chooses."""
    all_over = cloud if cloud.is_whole else Cloud.on(shape.surface, NO_CUTS)
    look = partial(inspect, model, inspector, all_over, shape.surface.area)

    first = look(verdict.orientation)
    if not (verdict.findings or _looks_damaged(inspector, first)):
        return first
    others = [each for each in dict.fromkeys([*usual, verdict.likeliest]) if each != verdict.orientation]

    def cost(each: Inspection) -> float:
        damage_price = min(np.logaddexp(0, each.score), _FAULT_PRICE)
        return float(each.misorientation + damage_price + _FAULT_PRICE * (each.orientation not in usual))

    return min([first, *map(look, others)], key=cost)


def _looks_damaged(inspector: Inspector, inspection: Inspection) -> bool:
    """In a very regular cohort, a shape can be the least sound of hundreds and still be plainly whole."""
    return inspection.score > 0 and inspector.plausibility(inspection.score) < IMPLAUSIBLE


def _has_false_spacing(model: OrganModel, cloud: Cloud, verdict: Verdict) -> bool:
    """Whether a flat or tall shape is a usual one, once it is given the template's proportions."""
    if not any(finding.kind == "proportions" for finding in verdict.findings):
        return False
    return model.norms.misfit.deviations(explain(model, cloud, UPRIGHT, any_spacing=True).pose.misfit) < _USUAL_MISFIT


def _explains(model: OrganModel, damage: Damage) -> bool:
    return damage.seen_share > _LEAST_SEEN and model.norms.misfit.deviations(damage.misfit) < _EXPLAINED


def _flaw_findings(model: OrganModel, damage: Damage) -> Iterator[Finding]:
    wording = Wording(organ=model.organ)
    whole_ml = damage.mended.volume / 1000
    for flaw in damage.flaws():
        if flaw.volume_ml < _LEAST_FLAW * whole_ml:
            continue
        if flaw.kind == CUT:
            yield wording.incomplete(flaw.volume_ml, whole_ml, flaw.offset_mm)
        else:
            yield wording.leak(flaw.volume_ml, flaw.offset_mm)
