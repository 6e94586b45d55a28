"""Pair places on the deformed template with places on the patient's surface, in both directions."""

from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import numpy as np
from scipy.spatial import KDTree

from hndf_med.geometry.nearest import Tree, oriented, spatial_order
from hndf_med.geometry.spaces import Affine, Array, Faces, Points, apply_affine, unit
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.vectors import combined, cross, dot, minus, plus, scaled
from hndf_med.kernel_cache.jit import inline, kernel
from hndf_med.lanes import LANES, larger, sqrt, where, zeros
from hndf_med.lanes.memory import Triple, entries, gather, load_rows, run, store_rows
from hndf_med.registration.energy import Matches

NO_CUTS = np.zeros((0, 4))

_CLOUD_POINTS = 2**15  # about six to each of the template's vertices; a power of two, so that runs can be pooled
_LID_DEPTH = 0.015  # of the organ's diagonal: smoothing rounds the rim of a lid over about this depth
_SHOWING_POINTS = 4096  # enough to tell whether a place is closer to the organ's own surface than to the rest
_CLEARLY = 1.5  # a place far beyond a cut is about as close to the cut's rim as to its face, and is not shown
_SIDES_APART = 0.01  # of the root of the area: what a unit change of normal counts as, when points are put in order


@dataclass(frozen=True, eq=False)
class Cloud:
    """Even points on an organ's own surface, with neighbours in space next to each other.

    Attributes:
        points: On the input's surface, where that is the organ's.
        normals: The surface's, outwards.
        cuts: The planes beyond which the scan shows nothing, as in `Shape`.
        foreign: Points on the rest of the input's surface: the face of a resection, a leak, an ignored label.
    """

    points: Points
    normals: Points
    cuts: Array = field(default_factory=lambda: np.zeros((0, 4)))
    foreign: Points = field(default_factory=lambda: np.zeros((0, 3)))

    @staticmethod
    def on(surface: Surface, cuts: Array, is_foreign: Array | None = None) -> "Cloud":
        """The cloud of a surface, without the lids that close its `cuts`, and without the vertices `is_foreign`."""
        diagonal = np.linalg.norm(surface.extent)
        cuts = cuts + _LID_DEPTH * diagonal * np.eye(4)[3]

        is_foreign = np.zeros(len(surface.vertices), bool) if is_foreign is None else is_foreign
        is_own = seen(surface.vertices, cuts) & ~is_foreign

        areas = np.cumsum(surface.face_areas if is_own.all() else surface.face_areas * is_own[surface.faces[:, 0]])
        faces = np.searchsorted(areas, (np.arange(_CLOUD_POINTS) + 0.5) / _CLOUD_POINTS * areas[-1])
        picked = Surface(surface.vertices, surface.faces.take(faces, axis=0))
        points = np.einsum("nk,nkd->nd", _even_barycentric(), picked.vertices.take(picked.faces, axis=0))
        normals = picked.face_normals

        order = pooling_order(points - points.mean(0), normals, areas[-1])
        foreign = surface.vertices[np.flatnonzero(is_foreign)[:: 1 + len(is_own) // _CLOUD_POINTS]]
        return Cloud(points.take(order, axis=0), normals.take(order, axis=0), cuts, foreign)

    @property
    def is_whole(self) -> bool:
        return not (len(self.cuts) or len(self.foreign))

    def shows(self, places: Points) -> Array:
        """Which places lie within the scan, and clearly closer to the organ's own surface than to a foreign one."""
        is_shown = seen(places, self.cuts)
        if len(self.foreign):
            own, foreign = self._trees
            to_own = own.query(places)[0]
            is_shown &= _CLEARLY * to_own < foreign.query(places, distance_upper_bound=2 * to_own.max(initial=0))[0]
        return is_shown

    @cached_property
    def _trees(self) -> tuple[KDTree, KDTree]:
        return KDTree(self.thinned(_SHOWING_POINTS).points), KDTree(self.foreign)

    @property
    def flatness(self) -> float:
        """The largest principal spread over the smallest."""
        spreads = np.linalg.eigvalsh(np.cov(self.points.T))
        return float(np.sqrt(spreads[2] / spreads[0]))

    def thinned(self, count: int) -> "Cloud":
        """The means of runs of neighbours, which also smooths. `count` is a power of two."""
        if count >= len(self.points):
            return self
        return Cloud(pooled(self.points, count), unit(pooled(self.normals, count)), self.cuts, self.foreign)

    def medoids(self, count: int) -> "Cloud":
        """`thinned`, but with the point of each run that is nearest to its mean, and so on the surface."""
        means = self.thinned(count)
        gaps = self.points.reshape(len(means.points), -1, 3) - means.points[:, None]
        nearest = np.einsum("nkd,nkd->nk", gaps, gaps).argmin(1) + np.arange(0, len(self.points), gaps.shape[1])
        return replace(means, points=self.points.take(nearest, axis=0))

    def transformed(self, affine: Affine) -> "Cloud":
        inverse = np.linalg.inv(affine)
        points = apply_affine(affine, self.points)
        normals = unit(self.normals @ inverse[:3, :3])
        cuts = self.cuts @ inverse
        cuts /= np.linalg.norm(cuts[:, :3], axis=1, keepdims=True)
        return Cloud(points.astype(np.float32), normals.astype(np.float32), cuts, apply_affine(affine, self.foreign))


@cache
def _even_barycentric() -> Array:
    return np.random.default_rng(0).dirichlet(np.ones(3), _CLOUD_POINTS)


def pooled(rows: Array, count: int) -> Array:
    """The means of `count` runs of rows, as one product of matrices. NumPy's `mean` is slow on rows this short."""
    length = len(rows) // count
    return rows.reshape(count, -1) @ np.tile(np.eye(rows.shape[1], dtype=rows.dtype) / length, (length, 1))


def pooling_order(points: Points, normals: Points, area: float) -> Array:
    """An order in which runs are neighbours on the surface. The normals keep the two sides of a thin part apart."""
    return spatial_order(oriented(points, normals, _SIDES_APART * np.sqrt(area)))


def seen(points: Points, cuts: Array) -> Array:
    """Which points lie on the scanned side of every cut."""
    return np.asarray((points @ cuts[:, :3].T + cuts[:, 3] <= 0).all(1))


class Matcher:
    """Matches each triangle's centre to the cloud and a thinned cloud to the triangles, by position and normal.

    A match is pulled along the cloud's normal while it is within about `near`. Beyond, it is pulled straight across
    the gap: the flat side of a thin ledge lies close to its own plane however far out the ledge reaches.
    The thinned cloud is `smooth` for a coarse mesh, and otherwise lies on the surface itself.
    """

    def __init__(self, faces: Faces, cloud: Cloud, *, normal_weight: float, near: float, smooth: bool = True) -> None:
        self._faces = faces
        self._normal_weight = normal_weight
        self._near = near

        count = 2 ** round(np.log2(len(faces)))
        self._dense = cloud.thinned(4 * count)
        self._sparse = cloud.thinned(count) if smooth else cloud.medoids(count)
        self._tree = Tree(oriented(self._dense.points, self._dense.normals, normal_weight))
        self._queries = oriented(self._sparse.points, self._sparse.normals, normal_weight)

        # Each search starts from the last one's answer.
        self._point_of_face: Array | None = None
        self._face_of_point: Array | None = None

    def __call__(self, vertices: Points) -> Matches:
        """One match for each triangle, in order, then one for each point of the thinned cloud.

        Weights add up to one, less the share of the mesh that the scan does not show.
        """
        faces, dense, sparse = self._faces, self._dense, self._sparse
        centres, normals = np.empty((2, *faces.shape), np.float32)
        areas = np.empty(len(faces), np.float32)
        _measure_triangles(vertices, faces, centres, normals, areas)
        rows = oriented(centres, normals, self._normal_weight)
        self._point_of_face = point = self._tree.nearest(rows, self._point_of_face)
        self._face_of_point = face = Tree(rows).nearest(self._queries, self._face_of_point)

        face_shares = dense.shows(centres) * areas / areas.sum()
        point_shares = np.full(len(face), 1 / len(face))
        corners = faces.take(face, axis=0)
        barycentric = barycentric_coordinates(sparse.points, vertices, corners)
        directions = np.empty_like(barycentric)
        _pull_directions(sparse.points, sparse.normals, vertices, corners, barycentric, self._near, directions)
        return Matches(
            np.concatenate([np.arange(len(faces)), face]),
            np.concatenate([np.full(faces.shape, 1 / 3, np.float32), barycentric]),
            np.concatenate([dense.points.take(point, axis=0), sparse.points]),
            np.concatenate([dense.normals.take(point, axis=0), directions]),
            np.concatenate([face_shares, point_shares], dtype=np.float32) / 2,
        )


def barycentric_coordinates(points: Points, vertices: Points, corners: Faces) -> Array:
    """Each point's barycentric coordinates in its own triangle, held inside the triangle."""
    barycentric = np.empty((len(points), 3), np.float32)
    _project(*(np.ascontiguousarray(each, np.float32) for each in (points, vertices)), corners, barycentric)
    return barycentric


@inline
def _triangles(vertices: Points, faces: Faces, first: int) -> tuple[Triple, Triple, Triple]:
    """The first corners of a packet of triangles, and the two sides that start there."""
    own = run(faces, first)
    corner = gather(vertices, entries(faces, own, 0))
    return (
        corner,
        minus(gather(vertices, entries(faces, own, 1)), corner),
        minus(gather(vertices, entries(faces, own, 2)), corner),
    )


@kernel
def _measure_triangles(vertices: Points, faces: Faces, centres: Points, normals: Points, areas: Array) -> None:
    for first in range(0, len(faces), LANES):
        corner, p, q = _triangles(vertices, faces, first)
        normal = cross(p, q)
        length = sqrt(dot(normal, normal)) + 1e-20
        store_rows(centres, first, plus(corner, scaled(zeros() + 1 / 3, plus(p, q))))
        store_rows(normals, first, scaled(1 / length, normal))
        store_rows(areas, first, length / 2)


@kernel
def _project(points: Points, vertices: Points, corners: Faces, barycentric: Array) -> None:
    for first in range(0, len(points), LANES):
        corner, p, q = _triangles(vertices, corners, first)
        r = minus(load_rows(points, first), corner)

        # The normal equations of r = v p + w q.
        pp, pq, qq = dot(p, p), dot(p, q), dot(q, q)
        pr, qr = dot(p, r), dot(q, r)
        determinant = larger(pp * qq - pq * pq, 1e-24)
        v, w = (qq * pr - pq * qr) / determinant, (pp * qr - pq * pr) / determinant

        held = larger(1 - v - w, 0), larger(v, 0), larger(w, 0)
        store_rows(barycentric, first, scaled(1 / (held[0] + held[1] + held[2]), held))


@kernel
def _pull_directions(
    points: Points, normals: Points, vertices: Points, corners: Faces, barycentric: Array, near: float, result: Points
) -> None:
    """Where each point's distance is to count: along g + near n, for its gap g and its normal n on the side of g."""
    for first in range(0, len(points), LANES):
        corner, p, q = _triangles(vertices, corners, first)
        _, v, w = load_rows(barycentric, first)
        gap = minus(load_rows(points, first), plus(corner, combined(v, p, w, q)))

        normal = load_rows(normals, first)
        direction = plus(gap, scaled(where(dot(gap, normal) < 0, -near, near), normal))
        store_rows(result, first, scaled(1 / sqrt(dot(direction, direction) + 1e-30), direction))
