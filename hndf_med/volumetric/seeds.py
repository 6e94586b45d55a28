"""Where the template's inner nodes start: a layer just under the surface, and a lattice that thins out with depth."""

import numpy as np
from scipy.spatial import KDTree

from hndf_med.geometry.distance import closest_points, contains
from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface

_USUAL_SIZE = 3.0  # in edges of the surface
_LAYER_DEPTH = 0.72  # in edges of the triangles above
_LATTICE = 1.25  # its spacing before it is thinned, in edges of the surface
_GRADING = 0.45  # the wanted edge changes by this much for each unit of depth
_MOST_STEEPENING = 2.0  # of that, so that a size above the usual one is reached within the organ
_EXCLUSION = 0.71  # of the wanted edge: no two seeds are closer
_JITTER = 0.02  # of the wanted edge
_SHALLOWER = 0.75  # where a wall is too thin for the layer, its depth is multiplied by this until it fits
_MOST_TRIES = 12
_GRID = 2.0**-24  # what is measured is rounded to this, so that its last bits, which vary by machine, decide nothing


def rounded(values: Array) -> Array:
    return np.round(values / _GRID) * _GRID


def jittered(points: Points, reach: Array | float) -> Points:
    """Each point moved by up to `reach` along each axis, always alike, so that no five lie on one sphere."""
    bits = np.random.PCG64(0).random_raw(points.shape)  # unlike NumPy's distributions, the same in every version
    return points + (bits / 2.0**63 - 1) * np.reshape(reach, (-1, 1))


def inner_seeds(surface: Surface, size: float | None) -> Points:
    """Points within a surface of about unit radius. Their spacing goes from that of its vertices to `size`."""
    sides = surface.vertices[surface.faces] - surface.vertices[np.roll(surface.faces, 1, axis=1)]
    edges = rounded(np.linalg.norm(sides, axis=2).mean(axis=1))
    usual_edge = float(np.median(edges))

    size = size or _USUAL_SIZE * usual_edge
    grading = _GRADING * np.clip(size / (_USUAL_SIZE * usual_edge), 1, _MOST_STEEPENING)

    layer = _layer(surface, _LAYER_DEPTH * np.minimum(edges, (edges + size) / 2))
    points = np.concatenate([layer, _lattice(surface, min(size, _LATTICE * usual_edge))])
    in_layer = np.arange(len(points)) < len(layer)

    depths, triangles, _ = closest_points(surface, points)
    depths = rounded(depths)
    above = edges[triangles]
    spacings = np.clip(size, above - grading * depths, above + grading * depths)

    # The layer has the first choice of places, and in it the points that are furthest from any wall. The lattice
    # follows from the outside inward.
    order = np.argsort(np.where(in_layer, -np.ceil(10 * depths / above), depths), kind="stable")
    order = order[(in_layer | (depths > _EXCLUSION * spacings))[order]]
    points = jittered(points, _JITTER * np.minimum(spacings, depths))
    return _thinned(points[order], _EXCLUSION * spacings[order])


def _layer(surface: Surface, depths: Array) -> Points:
    """A point under each vertex, at the depth that its triangles ask for, or else near the middle of the wall."""
    corners = surface.faces.ravel()
    depths = np.bincount(corners, np.repeat(depths, 3)) / np.bincount(corners)
    vertices = surface.vertices
    normals = surface.vertex_normals
    found = []
    for _ in range(_MOST_TRIES):
        points = rounded(vertices - depths[:, None] * normals)
        fits = contains(surface, points) & (closest_points(surface, points)[0] > _SHALLOWER * depths)
        found.append(points[fits])
        vertices, normals, depths = vertices[~fits], normals[~fits], _SHALLOWER * depths[~fits]
    return np.concatenate(found)


def _lattice(surface: Surface, spacing: float) -> Points:
    """The body-centred cubic lattice within the surface, whose Delaunay elements are nearly regular."""
    side = 1.1 * spacing  # its edges are 1 and 0.87 sides long
    axes = (axis.min() + side * np.arange(np.ptp(axis) // side + 1) for axis in surface.vertices.T)
    corners = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 3)
    points = rounded(np.concatenate([corners, corners + side / 2]))
    return points[contains(surface, points)]


def _thinned(points: Points, radii: Array) -> Points:
    """Keep each point, in order, unless it lies within the radius of one that was kept."""
    tree = KDTree(points)
    is_free = np.ones(len(points), bool)
    kept = []
    for index in range(len(points)):
        if is_free[index]:
            kept.append(index)
            is_free[tree.query_ball_point(points[index], radii[index])] = False
    return points[kept]
