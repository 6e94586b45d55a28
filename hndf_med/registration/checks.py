"""Is this the model's organ, the right way round, and at a believable size?"""

from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np

from hndf_med.errors import InputError
from hndf_med.model.organ import OrganModel
from hndf_med.registration.matching import Cloud
from hndf_med.registration.pose import Pose, find_pose

_FLIPS = ("left-right", "front-back", "up-down")
_UPRIGHT = (1, 1, 1)
_PLAIN_TILT = np.radians(30)
_PLAIN_MISFIT, _UNLIKE, _ODD_SIZE, _FLAT = 1.0, 3.5, 4.0, 3.5  # in the cohort's standard deviations
_PERHAPS, _SURELY = 0.04, 0.16  # by how much another way round must cost less than the given one


Kind = Literal["mirrored", "may be mirrored", "turned", "unlike", "size", "proportions"]


@dataclass(frozen=True)
class Finding:
    """A reason to doubt a shape. `message` is one line for the user, with the remedy."""

    kind: Kind
    message: str


@dataclass(frozen=True, eq=False)
class Verdict:
    """How a shape lies, and the reasons to doubt it. A shape that is found "mirrored" must not be fitted."""

    pose: Pose
    findings: tuple[Finding, ...] = ()


def checked_pose(
    model: OrganModel, cloud: Cloud, volume_ml: float, *, situs_inversus: bool = False
) -> tuple[Pose, list[str]]:
    """The shape's pose, and reasons to doubt the shape. A mirrored one is refused, unless `situs_inversus`."""
    verdict = examine(model, cloud, volume_ml, situs_inversus=situs_inversus)
    for finding in verdict.findings:
        if finding.kind == "mirrored":
            raise InputError(finding.message)
    return verdict.pose, [finding.message for finding in verdict.findings]


def examine(model: OrganModel, cloud: Cloud, volume_ml: float, *, situs_inversus: bool = False) -> Verdict:
    """The shape's pose, and reasons to doubt the shape."""
    given, norms, organ = find_pose(model, cloud), model.norms, model.organ
    flat = not len(cloud.cuts) and norms.flatness.deviations(cloud.flatness) > _FLAT
    odd_size = abs(norms.volume_ml.deviations(volume_ml)) > _ODD_SIZE
    if not flat and not odd_size and norms.misfit.deviations(given.misfit) < _PLAIN_MISFIT and given.tilt < _PLAIN_TILT:
        return Verdict(given)
    # A false spacing hides which way round an organ is, so a flat one is judged at the template's proportions.
    stretch = model.template_mm.vertices.std(0) / cloud.points.std(0) if flat else np.ones(3)
    poses = {signs: find_pose(model, cloud, np.diag(stretch * signs)) for signs in product((1, -1), repeat=3)}
    signs = min(poses, key=lambda signs: poses[signs].cost)
    lead, misfit = poses[_UPRIGHT].cost - poses[signs].cost, norms.misfit.deviations(poses[signs].misfit)

    findings = []
    if flat:
        message = f"is implausibly flat for the model's {organ}; check the spacing and the label"
        findings.append(Finding("proportions", message))
    if odd_size:
        sizes = f"{volume_ml:.4g} mL, where about {norms.volume_ml.median:.4g} mL is usual"
        message = f"has an implausible size for the model's {organ} ({sizes}); check the spacing and the label"
        findings.append(Finding("size", message))
    if misfit > (_PLAIN_MISFIT if odd_size and not flat else _UNLIKE):
        unlike = Finding("unlike", f"does not look like the model's {organ}; check the label and the model")
        return Verdict(given, (unlike, *findings))
    best = find_pose(model, cloud, np.diag(signs))
    if lead < _PERHAPS:
        return Verdict(given, tuple(findings))
    if np.prod(signs) > 0:
        turned = Finding("turned", "seems to lie turned half round; check the header")
        return Verdict(best if lead > _SURELY else given, (*findings, turned))
    if situs_inversus:
        return Verdict(best, tuple(findings))
    flip = _FLIPS[signs.index(-1)]
    if lead < _SURELY:
        message = f"may be mirrored ({flip}); check the header, which --flip {flip} would mend"
        return Verdict(given, (*findings, Finding("may be mirrored", message)))
    message = (
        f"the {model.organ} is mirrored ({flip}). Mend the header with --flip {flip}, "
        "or accept anatomy that truly is mirrored with --situs-inversus."
    )
    return Verdict(given, (*findings, Finding("mirrored", message)))
