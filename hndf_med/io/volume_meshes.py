"""A tetrahedral mesh with named sets, as the writers for solvers take it, and its numbers as text."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from hndf_med.geometry.spaces import Array, Faces, Points

ORGAN = "organ"  # the set of all nodes, and that of all elements
BOUNDARY = "boundary"  # the whole surface, and the set of its nodes

COORDINATE = "%.12g"  # CalculiX reads 20 characters of a number, and this is at most 19

# An element's first face, anticlockwise from outside, and then the middles of its edges.
_FIRST_FACE = np.array([0, 2, 1, 6, 5, 4])


@dataclass(frozen=True, eq=False)
class Region:
    """The nodes, the surface's triangles and the elements of one named part, by their numbers from zero."""

    nodes: Array
    triangles: Array
    elements: Array


@dataclass(frozen=True, eq=False, repr=False)
class VolumeMesh:
    """Tetrahedra in millimetres.

    Attributes:
        nodes: The surface's vertices, then the inner nodes, then any nodes in the middles of edges.
        elements: (elements, 4 or 10) node numbers from zero, in VTK's order.
        triangle_count: Of the surface. Its triangle t is the face between the first three nodes of element t.
        regions: By names that every solver accepts.
        element_data: A value for each element, by such names.
    """

    nodes: Points
    elements: Array
    triangle_count: int
    regions: Mapping[str, Region] = field(default_factory=dict)
    element_data: Mapping[str, Array] = field(default_factory=dict)

    @property
    def is_quadratic(self) -> bool:
        return self.elements.shape[1] == 10

    @property
    def triangles(self) -> Faces:
        """(triangles, 3 or 6) nodes of the surface, anticlockwise from outside even in a mirrored organ."""
        return self.elements[: self.triangle_count, _FIRST_FACE[: 6 if self.is_quadratic else 3]]

    @property
    def sets(self) -> dict[str, Region]:
        """The regions, after the boundary."""
        boundary = Region(np.unique(self.triangles), np.arange(self.triangle_count), np.zeros(0, int))
        return {BOUNDARY: boundary, **self.regions}


def formatted(template: str, rows: Array) -> str:
    """A %-template, filled with each row in turn."""
    return template * len(rows) % tuple(rows.ravel().tolist())


def numbered(rows: Array) -> Array:
    """With a first column that counts from one."""
    return np.c_[np.arange(1, len(rows) + 1), rows]


def as_text_holds(nodes: Points) -> Points:
    """The coordinates that a solver reads from a text file of these nodes."""
    return np.array(formatted(f"{COORDINATE} " * 3, nodes).split(), float).reshape(-1, 3)
