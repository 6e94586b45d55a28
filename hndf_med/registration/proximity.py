"""Where two closed meshes come close, cross or lie inside each other, followed while they move. All in millimetres."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import igl
import numpy as np
from igl.predicates import find_intersections
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from hndf_med.geometry.distance import closest_points, contains
from hndf_med.geometry.spaces import Array, Points, unit
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.validity import directed_edges
from hndf_med.registration.matching import barycentric_coordinates

# Two edges can cross while every vertex lies outside. These places along the edges of a triangle then stand guard too.
_ALONG_EDGES = np.array([np.roll((share, 1 - share, 0), corner) for corner in range(3) for share in (0.25, 0.5, 0.75)])

_ON_SURFACE_MM = 1e-3  # any closer, and the line to the closest point has no reliable direction

# A patch of vertices inside the other mesh is a blade unless it lies flat on that, or its closest ways out agree.
_SMALLEST_PATCH = 6
_FLAT = 0.6  # the mean cosine between those ways and the patch's inward normals
_ONE_WAY = 0.7  # the length of the mean of those ways
_LONGEST_WAY = 1.5  # back out, over the deepest place's depth; a way that grazes the other mesh can be any length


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

        ways_back = _ways_back(self.ours, vertices, touches)
        if (is_piercing := np.asarray(ways_back.any(1))).any():
            longest_mm = -_LONGEST_WAY * touches.gaps_mm.min()
            led = _led_out(touches.where(is_piercing).ours, ways_back[is_piercing], self.ours, self.theirs, longest_mm)
            touches = touches.where(~is_piercing).joined(led)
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


class VertexGeometry(NamedTuple):
    normals: Points
    areas: Array
    neighbours: sparse.csr_array


@lru_cache(maxsize=16)
def vertex_geometry(surface: Surface) -> VertexGeometry:
    """Kept, since each of an organ's neighbours asks for it."""
    return VertexGeometry(surface.outward_normals, surface.vertex_areas, directed_edges(surface))


@lru_cache(maxsize=16)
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


def _ways_back(ours: Surface, vertices: Array, touches: Touches) -> Points:
    """One direction for each connected patch of `vertices` that cuts into the other mesh like a blade; elsewhere zero.

    The closest ways out of a blade lead to both its sides, and would only pinch it. The overlap's volume falls fastest
    against the sum of the patch's area vectors, which draws the blade back the way that it came.
    """
    ways_back = np.zeros_like(touches.normals)
    inside = np.flatnonzero(touches.gaps_mm[: len(vertices)] < 0)
    if len(inside) < _SMALLEST_PATCH:
        return ways_back

    sunk = vertices[inside]
    normals, areas, neighbours = vertex_geometry(ours)
    patches = connected_components(neighbours[sunk][:, sunk], directed=False)[1]
    for patch in np.flatnonzero(np.bincount(patches) >= _SMALLEST_PATCH):
        rows = inside[patches == patch]
        ways_out, own_normals = touches.normals[rows], normals[vertices[rows]]
        lies_flat = np.vdot(ways_out, own_normals) / len(rows) < -_FLAT
        if not lies_flat and np.linalg.norm(ways_out.mean(0)) < _ONE_WAY:
            ways_back[rows] = -unit(areas[vertices[rows]] @ own_normals)
    return ways_back


def _led_out(
    places: sparse.csr_array, directions: Points, ours: Surface, theirs: Surface, longest_mm: float
) -> Touches:
    """Our `places`, each with where it would leave the other mesh along its direction."""
    tree = igl.AABB()
    mesh = np.ascontiguousarray(theirs.vertices), np.ascontiguousarray(theirs.faces)
    tree.init(*mesh)
    faces, lengths_mm, coordinates = tree.intersect_ray_first(*mesh, places @ ours.vertices, directions)

    exits = _places(theirs, theirs.faces[faces], np.c_[1 - coordinates.sum(1), coordinates])
    return Touches(places, exits, directions, -np.minimum(lengths_mm, longest_mm)).where(faces >= 0)


def _places(mesh: Surface, corners: Array, weights: Array) -> sparse.csr_array:
    starts = 3 * np.arange(len(corners) + 1)
    return sparse.csr_array((weights.ravel(), corners.ravel(), starts), shape=(len(corners), len(mesh.vertices)))
