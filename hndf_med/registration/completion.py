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

_DRAWS = 200  # shapes from the prior
_FEWEST_EXAMPLES = _DRAWS / 10  # with no more that the cut meets as it meets the patient, the guess is left alone
_SLAB = 0.04  # the thickness over which a width is measured, in model space
_PLANE_JITTER = 0.1  # in model space; cutting each draw at its own depth varies the missing share
_MOST_CHANGE = 3.0  # the factor by which the missing part may be stretched or shrunk


def completed(model: OrganModel, scaffold: Points, cuts: Array) -> Points:
    """The fitted scaffold, in model space, with what lies beyond each cut stretched to the volume that is likeliest."""
    subdivision, faces = igl.upsample_matrix(model.scaffold.faces, len(scaffold))
    rng = np.random.default_rng(0)
    drawn = [model.prior.shape(scores) for scores in rng.normal(size=(_DRAWS, model.prior.size))]

    def volumes(points: Points, plane: Array) -> Array:
        return _volumes(Surface(subdivision @ points, faces), plane)

    for cut in cuts:
        planes = cut + np.outer(rng.normal(0, _PLANE_JITTER, _DRAWS), np.eye(4)[3])
        change = _likeliest_change(volumes(scaffold, cut), np.array(list(map(volumes, drawn, planes))))
        depths = np.maximum(scaffold @ cut[:3] + cut[3], 0)
        scaffold = scaffold + (change - 1) * np.outer(depths, cut[:3])
    return scaffold


def _likeliest_change(ours: Array, draws: Array) -> float:
    """The factor on our volume beyond the cut, by regressing log(beyond) on the logs of the two slabs' `_volumes`."""
    alike = draws[draws.min(1) > ours[1:].min() / 10]
    if not ours.min() > 0 or len(alike) <= _FEWEST_EXAMPLES:
        return 1.0

    examples = np.log(alike)
    design = np.insert(examples[:, 1:], 0, 1, axis=1)
    weights = np.linalg.lstsq(design, examples[:, 0])[0]
    beyond = np.exp(weights[0] + weights[1:] @ np.log(ours[1:]))
    return float(np.clip(beyond / ours[0], 1 / _MOST_CHANGE, _MOST_CHANGE))


def _volumes(surface: Surface, plane: Array) -> Array:
    """Beyond the plane, in the slab before it, and in the slab after the next; by the divergence theorem."""
    heights = surface.vertices[surface.faces].mean(1) @ plane[:3] + plane[3]
    projected_areas = surface.face_areas * (surface.face_normals @ plane[:3])
    beyond = np.maximum(heights + _SLAB * np.arange(4)[:, None], 0) @ projected_areas
    return np.array([beyond[0], beyond[1] - beyond[0], beyond[3] - beyond[2]])
