"""An even mesh with a chosen number of vertices."""

import igl
import numpy as np

from hndf_med.geometry.distance import closest_points
from hndf_med.geometry.nearest import spatial_order
from hndf_med.geometry.spaces import Array, Faces, unit
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.validity import directed_edges

_ROUNDS = 30  # of flipping edges and sliding vertices
_OVERSAMPLING = 3  # the surface is subdivided to this many times the wanted vertices before edges are collapsed


def remesh(surface: Surface, vertices: int) -> Surface:
    """Collapse the shortest edges, then even out the triangles on `surface`, which has a sphere's topology."""
    points, faces = surface.vertices, surface.faces
    while len(points) < _OVERSAMPLING * vertices:
        points, faces = igl.upsample(points, faces)

    triangles = 2 * vertices - 4  # Euler's formula for a sphere
    mesh = Surface(*igl.decimate(np.asfortranarray(points), np.asfortranarray(faces, np.int32), triangles)[:2])

    for _ in range(_ROUNDS):
        mesh = Surface(mesh.vertices, _flip_long_edges(mesh))
        mesh = _relax(_relax(mesh))
        mesh = mesh.with_vertices(closest_points(surface, mesh.vertices)[2])
    return _in_spatial_order(mesh)


def _relax(mesh: Surface) -> Surface:
    """Slide each vertex toward the centre of its triangles, weighted by their areas."""
    weights = np.repeat(mesh.face_areas, 3)
    centres = np.repeat(mesh.vertices[mesh.faces].mean(1), 3, axis=0)
    sums = np.stack([np.bincount(mesh.faces.ravel(), weights * axis) for axis in centres.T], axis=1)
    shift = sums / np.bincount(mesh.faces.ravel(), weights)[:, None] - mesh.vertices

    normals = mesh.vertex_normals
    return mesh.with_vertices(mesh.vertices + shift - normals * (shift * normals).sum(1, keepdims=True))


def _flip_long_edges(mesh: Surface) -> Faces:
    """One pass of Delaunay flips: an edge goes when the two angles that face it add up to over 180 degrees."""
    faces = mesh.faces.copy()
    neighbour, corner = igl.triangle_triangle_adjacency(mesh.faces)  # across the edge from corner k to k + 1
    sides = unit(np.roll(mesh.vertices[faces], -1, axis=1) - mesh.vertices[faces])
    cosines: Array = -(np.roll(sides, -1, axis=1) * np.roll(sides, -2, axis=1)).sum(2)
    face, k = np.nonzero(cosines + cosines[neighbour, corner] < -1e-6)

    # Each such edge runs from a to b, between the triangles (a, b, c) and (b, a, d).
    other = neighbour[face, k]
    quads = np.c_[faces[face, k], faces[face, k - 2], faces[face, k - 1], faces[other, corner[face, k] - 1]]
    is_new = directed_edges(mesh)[quads[:, 2], quads[:, 3]] == 0 if len(quads) else []

    made: set[frozenset[int]] = set()
    touched: set[int] = set()
    for one, two, a, b, c, d in np.c_[face, other, quads][is_new].tolist():
        if not {one, two} & touched and frozenset((c, d)) not in made:
            faces[one], faces[two] = (a, d, c), (b, c, d)
            touched |= {one, two}
            made.add(frozenset((c, d)))
    return faces


def _in_spatial_order(mesh: Surface) -> Surface:
    """Neighbours in space become neighbours in memory, which the kernels and `Tree` are quicker for."""
    order = spatial_order(mesh.vertices)
    vertices = mesh.vertices[order]
    faces = np.argsort(order)[mesh.faces]
    return Surface(vertices, faces[spatial_order(vertices[faces].mean(1))])
