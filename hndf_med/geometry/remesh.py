"""An even mesh with a chosen number of vertices, and the remedy for one that crosses itself."""

import igl
import numpy as np

from hndf_med.geometry.distance import closest_points, contains
from hndf_med.geometry.nearest import spatial_order
from hndf_med.geometry.spaces import Array, Faces, Points, unit
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.tunnels import tunnel_count
from hndf_med.geometry.validity import crossing_pairs, directed_edges

_ROUNDS = 30  # of flipping edges and sliding vertices
_OVERSAMPLING = 3  # the surface is subdivided to this many times the wanted vertices before edges are collapsed
_LONGEST_EDGE = 2.0  # in the wanted mesh's edges; longer ones are split, as sliding cannot even them out

_UNCROSSING_ROUNDS = 24
_UNCROSSING_STEP = 0.04  # in edges
_UNCROSSING_SMOOTHING = 0.25  # the share of the way to its neighbours' mean that a folded vertex goes


def remesh(surface: Surface, vertices: int) -> Surface:
    """Collapse the shortest edges, then even out the triangles on `surface`, whose topology is kept."""
    points, faces = surface.vertices, surface.faces
    while len(points) < _OVERSAMPLING * vertices:
        points, faces = igl.upsample(points, faces)

    edge = np.sqrt(2 * surface.area / (np.sqrt(3) * vertices))
    points, faces = _split_long_edges(points, faces, _LONGEST_EDGE * edge)

    triangles = 2 * vertices + 4 * (tunnel_count(surface) - 1)  # Euler's formula
    mesh = Surface(*igl.decimate(np.asfortranarray(points), np.asfortranarray(faces, np.int32), triangles)[:2])

    for _ in range(_ROUNDS):
        mesh = Surface(mesh.vertices, _flip_long_edges(mesh))
        mesh = _relax(_relax(mesh))
        mesh = mesh.with_vertices(closest_points(surface, mesh.vertices)[2])
    return _in_spatial_order(mesh)


def uncrossed(mesh: Surface) -> Surface | None:
    """Thicken walls, widen clefts and smooth folds where the mesh crosses itself. None if that fails."""
    edge = np.sqrt(mesh.area / len(mesh.vertices))
    neighbours = directed_edges(mesh)

    for _ in range(_UNCROSSING_ROUNDS):
        pairs = crossing_pairs(mesh)
        if not len(pairs):
            return mesh

        crossing = np.unique(mesh.faces[pairs])
        vertices = mesh.vertices.copy()
        normals = mesh.vertex_normals[crossing]
        in_cleft = contains(mesh, vertices[crossing] + edge * normals)
        vertices[crossing] += _UNCROSSING_STEP * edge * np.where(in_cleft[:, None], -normals, normals)

        # Two triangles that cross and have a corner in common are a fold, and not two sides of a wall.
        one, other = mesh.faces[pairs[:, 0]], mesh.faces[pairs[:, 1]]
        folded = np.unique(mesh.faces[pairs[(one[:, :, None] == other[:, None]).any((1, 2))]])
        means = neighbours[folded] @ vertices / neighbours[folded].sum(1)[:, None]
        vertices[folded] += _UNCROSSING_SMOOTHING * (means - vertices[folded])
        mesh = mesh.with_vertices(vertices)
    return None


def _split_long_edges(points: Points, faces: Faces, longest: float) -> tuple[Points, Faces]:
    """In each pass, halve those of the long edges that are the longest of both their triangles."""
    while True:
        ends = np.roll(faces, -1, axis=1)
        lengths = np.linalg.norm(points[ends] - points[faces], axis=2)
        if lengths.max() <= longest:
            return points, faces

        # Ties go by the vertices' numbers, so that the two triangles of an edge agree.
        side = np.lexsort((np.minimum(faces, ends), np.maximum(faces, ends), lengths))[:, -1]
        neighbour, corner = igl.triangle_triangle_adjacency(faces)
        one = np.flatnonzero(lengths.max(1) > longest)
        two = neighbour[one, side[one]]
        agreed = (side[two] == corner[one, side[one]]) & (one < two)

        split = np.r_[one[agreed], two[agreed]]
        a, b, c = (faces[split, (side[split] + step) % 3] for step in range(3))
        middles = np.tile(len(points) + np.arange(agreed.sum()), 2)
        points = np.r_[points, (points[a] + points[b])[: agreed.sum()] / 2]
        faces = np.r_[np.delete(faces, split, axis=0), np.c_[a, middles, c], np.c_[middles, b, c]]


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
