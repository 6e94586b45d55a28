"""From the template's tetrahedra to one case's."""

from dataclasses import replace

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface
from hndf_med.model.warp import Warp
from hndf_med.volumetric.elements import is_valid, mirrored, with_middles
from hndf_med.volumetric.smoothing import Objective, smooth
from hndf_med.volumetric.stars import editable
from hndf_med.volumetric.tetrahedra import Tetrahedra

_OBJECTIVE = Objective(tolerated=1.0, stiffness=5.0)
_FIRST_SOFTNESS = 0.2
_HARDENING = 0.5  # the softness is multiplied by this in each round
_MOST_ROUNDS = 14
_SWEEPS = 5


def carry(template: Tetrahedra, warp: Warp, surface: Surface) -> Tetrahedra:
    """The template's elements within `surface`, which is where `warp` took the template's own surface.

    The flow does not fold, but it bends within an element, so some are inverted when their nodes simply follow it.

    Raises:
        InputError: No places were found for the inner nodes at which every element is valid.
    """
    inner = template.nodes[len(surface.vertices) : template.elements[:, :4].max() + 1]
    flowed = np.concatenate([surface.vertices, warp.to_patient(inner)])

    is_mirrored = Surface(flowed, template.triangles[:, :3]).is_inside_out
    elements = mirrored(template.elements) if is_mirrored else template.elements
    corners = untangled(flowed, elements[:, :4], len(surface.vertices))

    moved_mm = np.linalg.norm(with_middles(corners - flowed, elements), axis=1)
    return replace(template, nodes=with_middles(corners, elements), elements=elements, moved_mm=moved_mm)


def untangled(nodes: Points, elements: Array, on_surface: int) -> Points:
    """The nodes, with the inner ones moved a little, so that all elements are valid and well shaped."""
    mesh = editable(nodes, elements, on_surface)
    awake = np.ones(len(nodes), bool)
    for number in range(_MOST_ROUNDS):
        smooth(mesh, nodes, _OBJECTIVE._replace(softness=_FIRST_SOFTNESS * _HARDENING**number), awake, _SWEEPS)
        invalid = elements[~is_valid(mesh.nodes, elements)]
        if not len(invalid):
            break
        awake[invalid] = True

    smooth(mesh, nodes, _OBJECTIVE, np.ones(len(nodes), bool), _SWEEPS)
    if count := np.count_nonzero(~is_valid(mesh.nodes, elements)):
        raise InputError(
            f"has no tetrahedra, since {count} would be inverted where its surface is pinched or creased. "
            "Try more `vertices=` for the whole cohort."
        )
    return mesh.nodes
