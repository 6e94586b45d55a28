"""Filling a closed surface with tetrahedra that depend on nothing but that surface.

Every machine gives the same elements. The points are in general position, so their Delaunay triangulation is unique,
and whatever else decides is either rounded first or found by arithmetic that IEEE 754 fixes to the last bit.
"""

import numpy as np

from hndf_med.errors import InputError, refuse
from hndf_med.geometry.spaces import Array, Faces, Points
from hndf_med.geometry.surface import Surface
from hndf_med.volumetric.elements import faces_of, is_valid, simplex_keys
from hndf_med.volumetric.improvement import improved, with_fans, without_chords
from hndf_med.volumetric.recovery import UNEVEN, filled
from hndf_med.volumetric.seeds import inner_seeds, jittered, rounded
from hndf_med.volumetric.stars import contents

_MOST_ELEMENTS = 2_000_000
_JITTER = 1e-6  # of half the surface's length; enough to break ties, and far less than any element's height


def tetrahedralise(surface: Surface, size: float | None = None) -> tuple[Points, Array]:
    """The inner nodes and the elements, for a surface that is wound outward. `size` is the edge deep inside.

    The nodes are numbered after the surface's vertices. Element t has triangle t as its first face.
    """
    half_length = np.ptp(surface.vertices, axis=0).max() / 2
    vertices = jittered(rounded((surface.vertices - surface.box_centre) / half_length), _JITTER)
    scaled = surface.with_vertices(vertices)

    seeds = inner_seeds(scaled, size and float(rounded(size / half_length)))
    nodes, elements = contents(improved(with_fans(without_chords(filled(scaled, seeds), surface.faces))))

    used, elements = np.unique(elements, return_inverse=True)
    inner = nodes[used[len(vertices) :]] * half_length + surface.box_centre
    elements = _surface_first(elements.reshape(-1, 4), surface.faces, len(vertices))
    if not is_valid(np.concatenate([surface.vertices, inner]), elements).all():
        raise InputError(UNEVEN)
    return inner, elements


def check_size(volume_mm3: float, element_mm: float) -> None:
    """Refuse a mesh that would not fit in memory. A regular element's volume is its edge cubed, over 8.5."""
    least_mm = np.cbrt(8.5 * volume_mm3 / _MOST_ELEMENTS)
    too_fine = f"`element_mm={element_mm:g}` would give over {_MOST_ELEMENTS:,} elements."
    refuse((element_mm < least_mm, f"{too_fine} Use {1.05 * least_mm:.2g} or more."))


def _surface_first(elements: Array, faces: Faces, vertices: int) -> Array:
    """Without chords, an element has at most one face between vertices, and that is a triangle of the surface."""
    own = np.flatnonzero(faces_of(elements).max(axis=1) < vertices)
    keys = simplex_keys(faces_of(elements)[own], vertices)
    wanted = simplex_keys(faces, vertices)
    if not np.array_equal(np.sort(keys), np.sort(wanted)):
        raise InputError(UNEVEN)

    own = own[np.argsort(keys)][np.argsort(np.argsort(wanted))]
    first = np.c_[faces[:, [0, 2, 1]], elements.ravel()[own]]
    rest = np.delete(elements, own // 4, axis=0)
    return np.concatenate([first, rest[np.lexsort(np.sort(rest, axis=1).T)]])
