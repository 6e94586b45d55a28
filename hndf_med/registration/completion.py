"""How much of an organ lies beyond the end of the scan.

The modes give the missing part a plausible form, but they are fitted to the whole surface and miss its size. The best
sign of that is local: how wide the organ is at the cut, and how fast it narrows. What that implies is learned anew for
each cut, from shapes that are drawn from the prior and cut alike.
"""

import igl
import numpy as np

from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface
from hndf_med.model.organ import OrganModel

_DRAWS = 200
_SLAB = 0.04  # in model space
_PLANE_JITTER = 0.1
_MOST_CHANGE = 3.0


def completed(model: OrganModel, scaffold: Points, cuts: Array) -> Points:
    """The fitted scaffold, in model space, with what lies beyond each cut stretched to the volume that is likeliest."""
    subdivision, faces = igl.upsample_matrix(model.scaffold.faces, len(scaffold))
    rng = np.random.default_rng(0)
    drawn = [model.prior.shape(scores) for scores in rng.normal(size=(_DRAWS, model.prior.size))]
    for cut in cuts:
        planes = cut + np.outer(rng.normal(0, _PLANE_JITTER, _DRAWS), np.eye(4)[3])
        ours, *theirs = (
            _volumes(Surface(subdivision @ points, faces), plane)
            for points, plane in zip([scaffold, *drawn], [cut, *planes], strict=True)
        )
        examples = np.log([row for row in theirs if row.min() > ours[1:].min() / 10]).reshape(-1, 3)
        if ours.min() > 0 and len(examples) > _DRAWS / 10:
            weights = np.linalg.lstsq(np.insert(examples[:, 1:], 0, 1, axis=1), examples[:, 0])[0]
            change = np.exp(weights[0] + weights[1:] @ np.log(ours[1:])) / ours[0]
            depths = np.maximum(scaffold @ cut[:3] + cut[3], 0)
            scaffold = scaffold + (np.clip(change, 1 / _MOST_CHANGE, _MOST_CHANGE) - 1) * np.outer(depths, cut[:3])
    return scaffold


def _volumes(surface: Surface, plane: Array) -> Array:
    """Beyond the plane, in the slab before it, and in the slab after the next; by the divergence theorem."""
    heights = surface.vertices[surface.faces].mean(1) @ plane[:3] + plane[3]
    shadows = surface.face_areas * (surface.face_normals @ plane[:3])
    beyond = np.maximum(heights + _SLAB * np.arange(4)[:, None], 0) @ shadows
    return np.array([beyond[0], beyond[1] - beyond[0], beyond[3] - beyond[2]])
