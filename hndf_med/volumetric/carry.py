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
from hndf_med.volumetric.untangling import untangle

_STIFFNESS = 6.0  # per squared edge of the surface; ten times less would add 0.007 to the median scaled Jacobian
_SOFTNESS = 0.15  # of the first sweeps, which mend nearly all inverted elements
_SOFT_SWEEPS = 3
_HARD_SWEEPS = 3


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
    corners = _valid_nodes(flowed, elements[:, :4], surface)

    moved_mm = np.linalg.norm(with_middles(corners - flowed, elements), axis=1)
    return replace(template, nodes=with_middles(corners, elements), elements=elements, moved_mm=moved_mm)


def _valid_nodes(nodes: Points, elements: Array, surface: Surface) -> Points:
    """The nodes, with the inner ones moved a little, so that all elements are valid and well shaped."""
    on_surface = len(surface.vertices)
    squared_edge = 4 / np.sqrt(3) * surface.face_areas.mean()
    stiffness = float(_STIFFNESS / squared_edge)
    mesh = editable(nodes, elements, on_surface)

    smooth(mesh, nodes, Objective(stiffness, _SOFTNESS), _SOFT_SWEEPS)
    untangle(mesh.nodes, elements, on_surface)
    smooth(mesh, nodes, Objective(stiffness), _HARD_SWEEPS)

    if count := np.count_nonzero(~is_valid(mesh.nodes, elements)):
        raise InputError(
            f"has no tetrahedra, since {count} would be inverted where its surface is pinched or creased. "
            "Try more `vertices=` for the whole cohort."
        )
    return mesh.nodes
