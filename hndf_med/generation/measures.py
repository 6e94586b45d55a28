"""Numbers that describe one mesh's form and texture, by which sets of shapes can be told apart."""

import igl
import numpy as np
from scipy import sparse
from scipy.spatial import ConvexHull

from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface

_QUANTILES = (0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98)
_PLACES = 512  # on the surface, at which its thickness and its reach are measured
_INSET = 1e-4  # of the radius: how far inside the surface a ray starts
_SMOOTHING_ROUNDS = (0, 2, 8)  # curvature is measured after each of these, in turn


def adjacency(surface: Surface) -> sparse.csr_array:
    """(vertices, vertices) ones where an edge joins two."""
    starts, ends = surface.faces.ravel(), np.roll(surface.faces, -1, axis=1).ravel()
    return sparse.csr_array((np.ones(len(starts)), (starts, ends)), shape=(len(surface.vertices),) * 2)


def smoothing(surface: Surface) -> sparse.csr_array:
    """A = (I + D^-1 W) / 2, which moves each vertex half way to its neighbours' mean. It can be undone."""
    joins = adjacency(surface)
    neighbours = sparse.diags_array(1 / joins.sum(1).clip(1)) @ joins
    return sparse.csr_array(sparse.eye_array(joins.shape[0]) + neighbours) / 2


def spacing_of(surface: Surface) -> float:
    """The side of a square that has one vertex's share of the area."""
    return float(np.sqrt(surface.area / len(surface.vertices)))


def across(surface: Surface, points: Points, normals: Points) -> tuple[Array, Array]:
    """The triangle that an inward ray from each point meets first, and how far off. -1 and NaN where there is none."""
    vertices, faces = surface.vertices.astype(float), surface.faces.astype(np.int64)
    tree = igl.AABB()
    tree.init(vertices, faces)

    met, distances, _ = tree.intersect_ray_first(vertices, faces, points - _INSET * surface.radius * normals, -normals)
    return met, np.where(met < 0, np.nan, distances)


def form_measures(surface: Surface, rng: np.random.Generator) -> Array:
    """Size, proportions, orientation, convexity, thickness and reach. They hardly depend on how it is meshed."""
    surface = surface.wound_outwards()
    areas = surface.vertex_areas
    centre = np.average(surface.vertices, axis=0, weights=areas)
    covariance = np.cov(surface.vertices.T, aweights=areas)
    hull = ConvexHull(surface.vertices, qhull_options="QJ")

    points, triangles = surface.sample(_PLACES, rng)
    thickness = across(surface, points, surface.face_normals[triangles])[1]
    reach = np.linalg.norm(points - centre, axis=1)

    volume = surface.volume
    sizes = [volume, volume / hull.volume, volume / surface.area]
    moments = [*np.linalg.eigvalsh(covariance), *covariance[np.triu_indices(3)] / covariance.trace()]
    return np.r_[sizes, moments, _quantiles(np.nan_to_num(thickness)), _quantiles(reach)]


def texture_measures(surface: Surface) -> Array:
    """Curvature at three scales, the triangles' sizes and shapes, and terraces. Only like meshes compare."""
    surface = surface.wound_outwards()
    smooth = smoothing(surface)
    spacing = spacing_of(surface)

    curvatures = []
    smoothed = surface.vertices
    for rounds in _SMOOTHING_ROUNDS:
        for _ in range(rounds):
            smoothed = smooth @ smoothed
        normals = surface.with_vertices(smoothed).vertex_normals
        curvatures.append(np.einsum("ij,ij->i", smoothed - smooth @ smoothed, normals) / spacing)

    corners = surface.vertices[surface.faces]
    fullness = surface.face_areas / (np.square(corners - np.roll(corners, 1, axis=1)).sum((1, 2)) + 1e-30)
    levelness = np.abs(surface.face_normals[:, 2])  # a scan's slices leave terraces across z
    samples = *curvatures, surface.face_areas / spacing**2, fullness, levelness
    return np.concatenate([_quantiles(sample) for sample in samples])


def _quantiles(sample: Array) -> Array:
    return np.asarray(np.quantile(sample, _QUANTILES))
