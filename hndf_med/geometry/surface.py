"""A triangle mesh."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hndf_med.geometry.spaces import Affine, Array, Faces, Points, apply_affine, unit


@dataclass(frozen=True, eq=False)
class Surface:
    """A mesh of triangles, which wind anticlockwise when seen from outside.

    The exception is a mirror image that keeps its template's triangles, as under situs inversus: it `is_inside_out`.

    Attributes:
        vertices: (vertices, 3) coordinates. Those of a result are LPS millimetres.
        faces: (triangles, 3) vertex numbers.
    """

    vertices: Points
    faces: Faces

    @cached_property
    def _area_vectors(self) -> Points:
        a, b, c = (self.vertices.take(corner, axis=0) for corner in self.faces.T)
        b -= a
        c -= a
        vectors = np.empty(a.shape, np.result_type(a, np.float32))
        for axis in range(3):  # NumPy's own cross product takes three times as long
            vectors[:, axis] = (b[:, axis - 2] * c[:, axis - 1] - b[:, axis - 1] * c[:, axis - 2]) / 2
        return vectors

    @property
    def face_areas(self) -> Array:
        return np.sqrt(np.einsum("ij,ij->i", self._area_vectors, self._area_vectors))

    @property
    def face_normals(self) -> Points:
        return unit(self._area_vectors)

    @property
    def vertex_areas(self) -> Array:
        return self._sum_at_vertices(self.face_areas) / 3

    @property
    def vertex_normals(self) -> Points:
        """Unit normals by the triangles' winding, so they point inwards if the surface `is_inside_out`."""
        return unit(np.stack([self._sum_at_vertices(axis) for axis in self._area_vectors.T], axis=1))

    @property
    def outward_normals(self) -> Points:
        """Unit normals that point out of a closed surface, whichever way its triangles wind."""
        return -self.vertex_normals if self.is_inside_out else self.vertex_normals

    @property
    def area(self) -> float:
        """The triangles' total area, in square millimetres for a result."""
        return float(self.face_areas.sum())

    @property
    def volume(self) -> float:
        """What a closed surface encloses, in cubic millimetres for a result. It is never negative."""
        return abs(self.signed_volume)

    @property
    def is_inside_out(self) -> bool:
        """Whether the triangles wind clockwise when seen from outside."""
        return self.signed_volume < 0

    @cached_property
    def signed_volume(self) -> float:
        """The volume, but negative if the surface `is_inside_out`.

        It is the sum of (corner - apex) . area vector / 3 over the triangles.
        """
        from_apex = self.vertices.take(self.faces[:, 0], axis=0) - self.vertices[0]
        return float(np.einsum("ij,ij->", from_apex, self._area_vectors) / 3)

    @cached_property
    def bounds(self) -> Points:
        """The lowest and the highest corner of the bounding box."""
        return np.array([(column.min(), column.max()) for column in self.vertices.T]).T

    @property
    def extent(self) -> Array:
        """The bounding box's size along each axis."""
        return np.asarray(self.bounds[1] - self.bounds[0])

    @cached_property
    def box_centre(self) -> Points:
        return np.asarray(self.bounds.mean(0))

    @cached_property
    def radius(self) -> float:
        """The distance from the centre of the bounding box to the farthest vertex."""
        return float(np.linalg.norm(self.vertices - self.box_centre, axis=1).max())

    @property
    def edges(self) -> Array:
        """Each edge of a closed surface once, as (edges, 2) vertex numbers."""
        directed = np.stack([self.faces.ravel(), np.roll(self.faces, -1, axis=1).ravel()], axis=1)
        return directed[directed[:, 0] < directed[:, 1]]

    def with_vertices(self, vertices: Points) -> "Surface":
        """The same triangles on other vertices."""
        return Surface(vertices, self.faces)

    def wound_outwards(self) -> "Surface":
        """The same vertices, with the triangles reversed if the surface `is_inside_out`."""
        return Surface(self.vertices, np.ascontiguousarray(self.faces[:, ::-1])) if self.is_inside_out else self

    def transformed(self, affine: Affine) -> "Surface":
        """The mesh under a 4 x 4 affine. One that mirrors also reverses the triangles, so outside stays outside."""
        faces = self.faces if np.linalg.det(affine[:3, :3]) > 0 else np.ascontiguousarray(self.faces[:, ::-1])
        return Surface(apply_affine(affine, self.vertices), faces)

    def sample(self, count: int, rng: np.random.Generator) -> tuple[Points, Array]:
        """Independent points, uniform by area, and the triangle that each lies on."""
        areas = self.face_areas
        picked = rng.choice(len(areas), count, p=areas / areas.sum())
        barycentric = rng.dirichlet(np.ones(3), count)
        return np.einsum("nk,nkd->nd", barycentric, self.vertices[self.faces[picked]]), picked

    def _sum_at_vertices(self, per_face: Array) -> Array:
        return np.bincount(self.faces.ravel(), np.repeat(per_face, 3), len(self.vertices))


def in_correspondence(one: Surface, other: Surface) -> bool:
    return len(one.vertices) == len(other.vertices) and np.array_equal(one.faces, other.faces)


def unmirrored(surface: Surface) -> Surface:
    """Under situs inversus the template's triangles are inside out, until left and right are swapped back."""
    return surface.with_vertices(surface.vertices * [-1, 1, 1]) if surface.is_inside_out else surface


def joined(surfaces: Sequence[Surface]) -> Surface:
    """One mesh with the vertices and the triangles of all, in order."""
    starts = np.cumsum([0, *(len(surface.vertices) for surface in surfaces)])
    faces = [surface.faces + start for surface, start in zip(surfaces, starts, strict=False)]
    return Surface(np.concatenate([surface.vertices for surface in surfaces]), np.concatenate(faces))
