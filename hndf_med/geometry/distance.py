"""Exact distances from points to a triangle mesh."""

import math

import numpy as np

from hndf_med.geometry.boxes import MAX_DEPTH, box_tree
from hndf_med.geometry.spaces import Array, Faces, Points
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.vectors import Vector, dot, minus, row
from hndf_med.geometry.voxelise import crossing
from hndf_med.kernel_cache.jit import inline, kernel


def closest_points(surface: Surface, points: Points, *, slack: float = 0.0) -> tuple[Array, Array, Points]:
    """For each point: its distance to the surface, the closest triangle, and the closest point on that.

    With `slack`, a distance may be too long by up to that fraction, which makes distant points much cheaper.
    """
    tree = box_tree(surface)
    shape = np.shape(points)
    closest = _rows(points)
    distances = np.empty(len(closest))
    faces = np.zeros(len(closest), np.int64)

    stack = np.empty(MAX_DEPTH, np.int32), np.empty(MAX_DEPTH)
    _closest(tree.vertices, tree.faces, tree.nodes, tree.boxes, (1.0 + slack) ** 2, *stack, closest, distances, faces)
    return distances.reshape(shape[:-1]), tree.order[faces].reshape(shape[:-1]), closest.reshape(shape)


def distance_to(surface: Surface, points: Points) -> Array:
    return closest_points(surface, points)[0]


def contains(surface: Surface, points: Points) -> Array:
    """Whether a closed surface winds round each point. It may cross itself, and be wound either way."""
    tree = box_tree(surface)
    rows = _rows(points)
    windings = np.zeros(len(rows), np.int64)
    _wind(tree.vertices, tree.faces, tree.nodes, tree.boxes, np.empty(MAX_DEPTH, np.int32), rows, windings)
    return windings.reshape(np.shape(points)[:-1]) != 0


def signed_distance(surface: Surface, points: Points, *, slack: float = 0.0) -> Array:
    """Negative inside."""
    return closest_points(surface, points, slack=slack)[0] * np.where(contains(surface, points), -1, 1)


def _rows(points: Points) -> Points:
    return np.array(points, dtype=np.float64, order="C").reshape(-1, 3)


@inline
def _step(start: Vector, length: float, direction: Vector) -> Vector:
    return start[0] + length * direction[0], start[1] + length * direction[1], start[2] + length * direction[2]


@inline
def _on_segment(start: Vector, edge: Vector) -> Vector:
    """The point of a segment that is closest to the origin."""
    along = -dot(start, edge) / (dot(edge, edge) + 1e-300)
    return _step(start, min(max(along, 0.0), 1.0), edge)


@inline
def _on_triangle(a: Vector, b: Vector, c: Vector) -> Vector:
    """The point of triangle abc that is closest to the origin.

    The origin's projection onto the plane is a + s ab + t ac, with barycentric coordinates from the normal equations

        (ab . ab) s + (ab . ac) t = -a . ab,    (ab . ac) s + (ac . ac) t = -a . ac.

    If it lies outside the triangle, or the triangle has collapsed, the closest point is on an edge.
    """
    ab, ac = minus(b, a), minus(c, a)
    bb, bc, cc = dot(ab, ab), dot(ab, ac), dot(ac, ac)
    pb, pc = -dot(a, ab), -dot(a, ac)

    determinant = bb * cc - bc * bc
    s, t = cc * pb - bc * pc, bb * pc - bc * pb  # by Cramer's rule, still to be divided by the determinant
    if s >= 0 and t >= 0 and s + t <= determinant and determinant > 1e-14 * bb * cc:
        return _step(_step(a, s / determinant, ab), t / determinant, ac)

    best = _on_segment(a, ab)
    for other in (_on_segment(a, ac), _on_segment(b, minus(c, b))):
        if dot(other, other) < dot(best, best):
            best = other
    return best


@inline
def _from_zero(a: float, b: float, c: float) -> float:
    """The number nearest to zero in the range that these three span."""
    return min(max(0.0, min(min(a, b), c)), max(max(a, b), c))


@inline
def _box_gap(boxes: Array, node: int, point: Vector) -> float:
    """The squared distance to a node's box."""
    x = point[0] - min(max(point[0], boxes[node, 0]), boxes[node, 3])
    y = point[1] - min(max(point[1], boxes[node, 1]), boxes[node, 4])
    z = point[2] - min(max(point[2], boxes[node, 2]), boxes[node, 5])
    return x * x + y * y + z * z


@kernel
def _closest(
    vertices: Points,
    faces: Faces,
    nodes: Array,
    boxes: Array,
    stretch: float,
    stack: Array,
    gaps: Array,
    points: Points,
    distances: Array,
    triangles: Array,
) -> None:
    """Move each point to the closest one, by a depth-first search that skips each box beyond the best triangle so far.

    `gaps` are the squared distances to the boxes on the `stack`, and count `stretch` times.
    """
    for index in range(len(points)):
        point = row(points, index)
        best = np.inf
        best_offset = (np.nan, np.nan, np.nan)
        stack[0], gaps[0], size = 0, 0.0, 1
        while size:
            size -= 1
            if not gaps[size] * stretch < best:
                continue
            node = stack[size]
            child = nodes[node, 2]
            if child:
                left, right = _box_gap(boxes, child, point), _box_gap(boxes, child + 1, point)
                stack[size], gaps[size] = child + (left < right), max(left, right)
                stack[size + 1], gaps[size + 1] = child + (left >= right), min(left, right)  # the nearer goes first
                size += 2
                continue
            for face in range(nodes[node, 0], nodes[node, 1]):
                a, b, c = row(vertices, faces[face, 0]), row(vertices, faces[face, 1]), row(vertices, faces[face, 2])
                a, b, c = minus(a, point), minus(b, point), minus(c, point)
                gap = _from_zero(a[0], b[0], c[0]), _from_zero(a[1], b[1], c[1]), _from_zero(a[2], b[2], c[2])
                if dot(gap, gap) >= best:  # even the triangle's own box is too far
                    continue
                offset = _on_triangle(a, b, c)
                if dot(offset, offset) < best:
                    best, best_offset, triangles[index] = dot(offset, offset), offset, face
        distances[index] = math.sqrt(best)
        points[index, 0], points[index, 1], points[index, 2] = _step(point, 1.0, best_offset)


@kernel
def _wind(
    vertices: Points, faces: Faces, nodes: Array, boxes: Array, stack: Array, points: Points, windings: Array
) -> None:
    """Add up the signed crossings of the ray from each point along +x."""
    for index in range(len(points)):
        x, y, z = row(points, index)
        stack[0], size = 0, 1
        while size:
            size -= 1
            node = stack[size]
            if x > boxes[node, 3] or not (
                boxes[node, 1] <= y <= boxes[node, 4] and boxes[node, 2] <= z <= boxes[node, 5]
            ):
                continue
            child = nodes[node, 2]
            if child:
                stack[size], stack[size + 1] = child, child + 1
                size += 2
                continue
            for face in range(nodes[node, 0], nodes[node, 1]):
                sign, where = crossing(vertices, faces[face, 0], faces[face, 1], faces[face, 2], y, z)
                if where > x:
                    windings[index] += sign
