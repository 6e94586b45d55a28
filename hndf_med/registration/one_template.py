"""The checks against a template that has no cohort. Nothing says how its kind lies, so any rotation is accepted."""

import numpy as np

from hndf_med.model.organ import OrganModel
from hndf_med.registration.findings import Finding, Wording
from hndf_med.registration.matching import Cloud
from hndf_med.registration.pose import Pose, free_pose

_UNLIKE = 0.05
_SIZE_RATIO = 8.0
_MIRRORED = 0.25


def examine_against_one(
    model: OrganModel, cloud: Cloud, volume_ml: float, wording: Wording, situs_inversus: bool
) -> tuple[Pose, tuple[Finding, ...]]:
    """The shape's pose, and reasons to doubt the shape."""
    return free_pose(model, cloud, np.eye(3)), ()
