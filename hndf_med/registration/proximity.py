"""Where two closed meshes come close, cross or lie inside each other, followed while they move. All in millimetres."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from igl.predicates import find_intersections
from scipy import sparse

from hndf_med.geometry.distance import closest_points, contains
from hndf_med.geometry.spaces import Array, Points, unit
from hndf_med.geometry.surface import Surface
from hndf_med.registration.matching import barycentric_coordinates

# Two edges can cross while every vertex lies outside. These places along the edges of a triangle then stand guard too.
_ALONG_EDGES = np.array([np.roll((share, 1 - share, 0), corner) for corner in range(3) for share in (0.25, 0.5, 0.75)])

_ON_SURFACE_MM = 1e-3  # any closer, and the line to the closest point has no reliable direction


@dataclass(frozen=True, eq=False)
class Touches:
    """Places on one mesh, each with the closest place on another.

    Attributes:
        ours: (places, our vertices) barycentric weights.
        theirs: The same on the other mesh.
        normals: Unit directions that lead out of the other mesh.
        gaps_mm: The distances along those, which are negative inside it.
    """

    ours: sparse.csr_array
    theirs: sparse.csr_array
    normals: Points
    gaps_mm: Array

    def where(self, chosen: Array) -> "Touches":
        rows = np.flatnonzero(chosen)
        return Touches(self.ours[rows], self.theirs[rows], self.normals[rows], self.gaps_mm[rows])

    def reversed(self) -> "Touches":
        """As the other mesh sees them."""
        return Touches(self.theirs, self.ours, -self.normals, self.gaps_mm)

    def joined(self, more: "Touches") -> "Touches":
        return Touches(
            sparse.vstack([self.ours, more.ours], format="csr"),
            sparse.vstack([self.theirs, more.theirs], format="csr"),
            np.concatenate([self.normals, more.normals]),
            np.concatenate([self.gaps_mm, more.gaps_mm]),
        )


class Proximity:
    """The distances from the vertices of our mesh to the other.

    Each is known from below. A move lowers that bound by no more than its own length, so a vertex is measured again
    only when it may have come close.
    """

    def __init__(self, ours: Surface, theirs: Surface) -> None:
        self.ours = ours
        self.theirs = theirs
        self._guarded_faces = np.zeros(0, int)

        beyond_box = np.maximum(theirs.vertices.min(0) - ours.vertices, ours.vertices - theirs.vertices.max(0))
        self._least_mm = np.linalg.norm(beyond_box.clip(0), axis=1)

    def follow(self, ours: Surface, theirs: Surface) -> None:
        """Take the meshes as they lie now."""
        self._least_mm -= np.linalg.norm(ours.vertices - self.ours.vertices, axis=1)
        self._least_mm -= np.linalg.norm(theirs.vertices - self.theirs.vertices, axis=1).max()
        self.ours = ours
        self.theirs = theirs

    def guard(self, faces: Array) -> None:
        """From now on, `touches` looks along the edges of these triangles too."""
        self._guarded_faces = np.union1d(self._guarded_faces, faces)

    def touches(self, reach_mm: float) -> Touches:
        """Our places that lie inside the other mesh, or within `reach_mm` of it."""
        vertices = np.flatnonzero(self._least_mm <= reach_mm)
        guards = self.ours.faces[self._guarded_faces]
        corners = np.r_[np.repeat(vertices[:, None], 3, axis=1), np.repeat(guards, len(_ALONG_EDGES), axis=0)]
        weights = np.r_[np.tile((1.0, 0, 0), (len(vertices), 1)), np.tile(_ALONG_EDGES, (len(guards), 1))]

        touches = _touches(_places(self.ours, corners, weights), self.ours, self.theirs)
        self._least_mm[vertices] = touches.gaps_mm[: len(vertices)]
        return touches.where(touches.gaps_mm <= reach_mm)

    def near_faces(self) -> Array:
        """Our triangles that may reach the other mesh. No others can."""
        radii_mm = _covering_radii(self.ours)
        return np.flatnonzero(self._least_mm[self.ours.faces.T].min(0) <= radii_mm)


def crossings(one: Proximity, other: Proximity) -> Array:
    """(pairs, 2) triangles of two meshes that cross or touch, by exact predicates, given each one's view."""
    ours, theirs = one.near_faces(), other.near_faces()
    if not (len(ours) and len(theirs)):
        return np.zeros((0, 2), int)

    meshes = one.ours.vertices, one.ours.faces[ours], other.ours.vertices, other.ours.faces[theirs]
    pairs = np.reshape(find_intersections(*map(np.ascontiguousarray, meshes))[1], (-1, 2))
    return np.c_[ours[pairs[:, 0]], theirs[pairs[:, 1]]]


@lru_cache(maxsize=32)
def _covering_radii(surface: Surface) -> Array:
    """No point of a triangle is further from its nearest corner than the longest side over the root of three."""
    corners = surface.vertices.take(surface.faces.T, axis=0)
    sides = corners - np.roll(corners, 1, axis=0)
    return np.sqrt(np.einsum("knd,knd->kn", sides, sides).max(0) / 3) + _ON_SURFACE_MM


def _touches(places: sparse.csr_array, ours: Surface, theirs: Surface) -> Touches:
    points = places @ ours.vertices
    distances_mm, faces, closest = closest_points(theirs, points)
    signs = np.where(contains(theirs, points), -1, 1)

    normals = signs[:, None] * unit(points - closest)
    if (on_surface := distances_mm < _ON_SURFACE_MM).any():
        normals[on_surface] = np.sign(theirs.signed_volume) * theirs.face_normals[faces[on_surface]]

    corners = theirs.faces[faces]
    weights = barycentric_coordinates(closest.astype(np.float32), theirs.vertices.astype(np.float32), corners)
    return Touches(places, _places(theirs, corners, weights), normals, signs * distances_mm)


def _places(mesh: Surface, corners: Array, weights: Array) -> sparse.csr_array:
    starts = 3 * np.arange(len(corners) + 1)
    return sparse.csr_array((weights.ravel(), corners.ravel(), starts), shape=(len(corners), len(mesh.vertices)))
