"""The checks against a template that has no cohort. Nothing says how its kind lies, so any rotation is accepted.

Misfits are in the template's radii. Under `ShapePrior.smooth`, the template's own shape leaves 0.01 to 0.03, another
patient's pancreas or liver 0.03 to 0.045, and most other organs over 0.05.
"""

import numpy as np

from hndf_med.model.organ import OrganModel
from hndf_med.registration.findings import Finding, Wording
from hndf_med.registration.matching import Cloud
from hndf_med.registration.orientation import LEFT_RIGHT
from hndf_med.registration.pose import Pose, free_pose

_SAME_SHAPE = 0.025  # with a smaller misfit, the mirror image is not tried
_UNLIKE = 0.05
_UNLIKE_IF_TURNED = 0.045  # among all rotations, another organ finds one that fits rather well
_TURNED = np.radians(60)
_SIZE_RATIO = 4.0  # of volumes

# The mirror image's lead in `Pose.free_cost` from which a shape may be mirrored, and from which it is.
_PERHAPS = 0.12
_SURELY = 0.4


def examine_against_one(
    model: OrganModel, cloud: Cloud, volume_ml: float, wording: Wording, situs_inversus: bool
) -> tuple[Pose, tuple[Finding, ...]]:
    """The shape's pose, and reasons to doubt the shape."""
    findings = []
    template_ml = model.template_mm.volume / 1000
    if abs(np.log(volume_ml / template_ml)) > np.log(_SIZE_RATIO):
        findings.append(wording.size(volume_ml, template_ml))

    pose = free_pose(model, cloud)
    if pose.misfit < _SAME_SHAPE:
        return pose, tuple(findings)

    mirrored = free_pose(model, cloud, LEFT_RIGHT.matrix)
    lead = pose.free_cost - mirrored.free_cost
    if situs_inversus and lead > 0:
        pose = mirrored
    elif lead > _PERHAPS and not _is_unlike(mirrored):
        doubt = wording.mirrored(LEFT_RIGHT, surely=lead > _SURELY, axis_known=mirrored.tilt < _TURNED)
        return pose, (*findings, doubt)

    return pose, (wording.unlike(), *findings) if _is_unlike(pose) else tuple(findings)


def _is_unlike(pose: Pose) -> bool:
    return pose.misfit > (_UNLIKE_IF_TURNED if pose.tilt > _TURNED else _UNLIKE)
