"""The guarantee: a warp that undoes itself and keeps orientation, and a mesh in which no two triangles cross.

A diffeomorphism keeps the curved surface from touching itself, but not the flat triangles that stand for it. Where
they cross, the flow is made to do less, so the mesh and the warp still agree.
"""

from dataclasses import replace

import numpy as np
import torch
from scipy.spatial import KDTree

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Points, apply_affine
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.validity import crossing_pairs
from hndf_med.model.warp import Warp

_ROUND_TRIP_MM = 0.025  # how far from its start a point may end, after going to the patient and back
_STEPS_PER_STEEPNESS = 2  # then no step's Jacobian is further than a half from the identity, so none can fold
_FEWEST_STEPS = 4
_MOST_STEPS = 128
_MORE_STEPS = 1.5  # the factor on the steps while a round trip misses

_MOST_REMEDIES = 30
_REMEDIES_PER_STAGE = 6  # after this many, the next coarser stage is weakened too
_EASING = 0.3  # the share that one remedy takes from the texels that move the trouble most

_NOT_FINITE = "its deformation is not a number (NaN), so the model is damaged. Train it again, on distinct cases."


def untangle(warp: Warp) -> tuple[Warp, Surface, int]:
    """A sound warp as close to `warp` as may be, its mesh, and the number of remedies that it took."""
    if not (np.isfinite(warp.pose).all() and all(planes.isfinite().all() for planes in warp.code)):
        raise InputError(_NOT_FINITE)

    template = warp.model.template
    probes = np.concatenate([template.vertices, warp.model.implicit.inner_points()])
    for remedies in range(_MOST_REMEDIES):
        warp, strays = _with_enough_steps(warp, probes)
        surface = warp.surface()
        crossing = template.vertices[np.unique(template.faces[crossing_pairs(surface)])]
        trouble = np.concatenate([strays, crossing])
        if not len(trouble):
            return warp, surface, remedies
        warp = _eased(warp, trouble, remedies)
    raise InputError("its mesh crosses itself, and could not be untangled. Check that this is the model's organ.")


def _with_enough_steps(warp: Warp, probes: Points) -> tuple[Warp, Points]:
    """The warp, and the probes that still do not come back from the patient."""
    model = warp.model
    steepest = model.flow.steepness(warp.code, model.flow.tensor(probes)).max(1)
    if not np.isfinite(steepest).all():
        raise InputError(_NOT_FINITE)

    steps = np.clip(np.ceil(_STEPS_PER_STEEPNESS * steepest), warp.steps or _FEWEST_STEPS, _MOST_STEPS)
    tolerance_mm = _ROUND_TRIP_MM / max(1.0, float(np.linalg.norm(warp.pose[0, :3])))
    for _ in range(_MOST_STEPS):  # each pass adds steps
        warp = replace(warp, steps=tuple(steps.astype(int).tolist()))
        start = apply_affine(model.to_mm, probes)
        gaps_mm = np.linalg.norm(warp.to_template(warp.to_patient(start)) - start, axis=1)
        probes = probes[~(gaps_mm < tolerance_mm)]
        if not len(probes) or steps.max() >= _MOST_STEPS:
            break
        steps = np.ceil(_MORE_STEPS * steps)
    return warp, probes


def _eased(warp: Warp, trouble: Points, remedies: int) -> Warp:
    """Weaken the texels that move the trouble: the finest stage's first, then more widely and in coarser stages."""
    flow, template = warp.model.flow, warp.model.template
    reach = (0.5 + 0.5 * remedies) * np.sqrt(template.area / len(template.vertices))
    near = KDTree(trouble).query(template.vertices, distance_upper_bound=reach)[0] < reach
    points = flow.tensor(np.concatenate([trouble, template.vertices[near]]))

    code = list(warp.code)
    for stage in range(len(code))[::-1][: 1 + remedies // _REMEDIES_PER_STAGE]:
        moved = flow.leg(stage, code[stage], points)
        path = torch.cat([points, (points + moved) / 2, moved])

        # A texel's influence is the derivative of the motion along that path, at planes of zeros.
        blank = torch.zeros_like(code[stage], requires_grad=True)
        influence = torch.autograd.grad(flow.leg(stage, blank, path).sum(), blank)[0].abs()
        code[stage] = code[stage] * (1 - _EASING * (influence / 2).clamp(max=1))
        points = moved
    return replace(warp, code=code)
