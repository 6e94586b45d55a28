"""The formulas of mesh supervision, as kernels. Each returns its value, and adds its derivative to `gradient`.

`terms` says which of them a fit uses, and with what weights.
"""

from dataclasses import dataclass

import numpy as np

from hndf_med.geometry.spaces import Array, Faces, Points
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.vectors import arm, combined, cross, dot
from hndf_med.kernel_cache.jit import njit

THINNEST = np.float32(2.2)  # the thinness that is free; a triangle with an angle of 10 degrees has 3.4 or more
SLIVER_WEIGHT = np.float32(0.1)  # on the squared excess of thinness, beside 1 - cosine

_kernel = njit(cache=True, fastmath=True, nogil=True, error_model="numpy")


@dataclass(frozen=True)
class Matches:
    """Places on a mesh, and where each belongs.

    Attributes:
        faces: The triangle of each place.
        barycentric: Its coordinates in that triangle.
        points: Where it belongs.
        normals: The direction in which its distance from there counts.
        weights: How much it counts.
    """

    faces: Array
    barycentric: Array
    points: Points
    normals: Points
    weights: Array


def attraction(mesh: Surface, matches: Matches, *, slide: float, huber: float, gradient: Points) -> float:
    """sum w (sqrt((g . n)^2 + slide |g|^2 + huber^2) - huber), for the gap g from each point to its place.

    This pseudo-Huber loss is quadratic in distances below `huber`, and linear above.
    """
    arrays = matches.faces, matches.barycentric, matches.points, matches.normals, matches.weights
    return float(_attraction(mesh.vertices, mesh.faces, *arrays, np.float32(slide), np.float32(huber), gradient))


@_kernel
def _attraction(
    vertices: Points,
    triangles: Faces,
    faces: Array,
    barycentric: Array,
    points: Points,
    normals: Points,
    weights: Array,
    slide: float,
    huber: float,
    gradient: Points,
) -> float:
    energy = np.float32(0)
    for n in range(len(faces)):
        a, b, c = triangles[faces[n], 0], triangles[faces[n], 1], triangles[faces[n], 2]
        u, v, w = barycentric[n, 0], barycentric[n, 1], barycentric[n, 2]
        x = u * vertices[a, 0] + v * vertices[b, 0] + w * vertices[c, 0] - points[n, 0]
        y = u * vertices[a, 1] + v * vertices[b, 1] + w * vertices[c, 1] - points[n, 1]
        z = u * vertices[a, 2] + v * vertices[b, 2] + w * vertices[c, 2] - points[n, 2]

        height = x * normals[n, 0] + y * normals[n, 1] + z * normals[n, 2]
        root = np.sqrt(height * height + slide * (x * x + y * y + z * z) + huber * huber)
        energy += weights[n] * (root - huber)

        share = weights[n] / root
        gap = (x, y, z)
        for axis in range(3):
            pull = share * (height * normals[n, axis] + slide * gap[axis])
            gradient[a, axis] += u * pull
            gradient[b, axis] += v * pull
            gradient[c, axis] += w * pull
    return float(energy)


@_kernel
def normal_alignment(vertices: Points, faces: Faces, normals: Points, weights: Array, gradient: Points) -> float:
    """sum w (1 - cos a + 0.1 max(t - 2.2, 0)^2), for the angle a between each triangle's normal and its `normals`.

    A sliver's normal rotates most easily, so slivers pay too. The thinness t is the sum of the squared sides over the
    area, scaled to one for an equilateral triangle. With sides p and q from one corner, and N = p x q:
    cos a = N . wanted / |N|, and t = (p . p + q . q - p . q) / (sqrt(3) |N|).
    """
    energy = np.float32(0)
    one, two = np.float32(1), np.float32(2)
    for n in range(len(faces)):
        a, b, c = faces[n, 0], faces[n, 1], faces[n, 2]
        weight = weights[n]
        p, q = arm(vertices, b, vertices, a), arm(vertices, c, vertices, a)
        normal = cross(p, q)
        wanted = (normals[n, 0], normals[n, 1], normals[n, 2])

        inverse = one / np.sqrt(dot(normal, normal) + np.float32(1e-20))
        cosine = dot(normal, wanted) * inverse
        scale = inverse / np.float32(np.sqrt(3))
        thinness = (dot(p, p) + dot(q, q) - dot(p, q)) * scale
        excess = max(thinness - THINNEST, np.float32(0))
        energy += weight * (one - cosine + SLIVER_WEIGHT * excess * excess)

        by_thinness = two * SLIVER_WEIGHT * weight * excess
        along_normal = (weight * cosine - by_thinness * thinness) * inverse * inverse
        by_normal = combined(along_normal, normal, -weight * inverse, wanted)
        by_p = combined(one, cross(q, by_normal), by_thinness * scale, combined(two, p, -one, q))
        by_q = combined(one, cross(by_normal, p), by_thinness * scale, combined(two, q, -one, p))
        for axis in range(3):
            gradient[a, axis] -= by_p[axis] + by_q[axis]
            gradient[b, axis] += by_p[axis]
            gradient[c, axis] += by_q[axis]
    return float(energy)


@_kernel
def stretching(vertices: Points, edges: Array, rest: Array, weight: float, gradient: Points) -> float:
    """weight mean(s^2), with s = (r - 1/r) / 2 for an edge at r times its length `rest`.

    s is close to log r, costs no logarithm, and resists collapse more.
    """
    energy = np.float32(0)
    share = np.float32(weight / len(edges))
    for n in range(len(edges)):
        a, b = edges[n, 0], edges[n, 1]
        side = arm(vertices, a, vertices, b)
        square = dot(side, side) / (rest[n] * rest[n])
        inverse = np.float32(1) / square
        energy += square + inverse - np.float32(2)

        pull = share * (np.float32(1) - inverse * inverse) / (np.float32(2) * rest[n] * rest[n])
        for axis in range(3):
            gradient[a, axis] += pull * side[axis]
            gradient[b, axis] -= pull * side[axis]
    return float(energy * share / 4)


def bending(displacements: Points, edges: Array, weight: float, gradient: Points) -> float:
    """weight |L u|^2, for the graph Laplacian L and the displacements u."""
    bend = _laplacian(displacements, edges)
    gradient += 2 * weight * _laplacian(bend, edges)
    return weight * float(np.vdot(bend, bend))


@_kernel
def _laplacian(values: Points, edges: Array) -> Points:
    result = np.zeros_like(values)
    for n in range(len(edges)):
        a, b = edges[n, 0], edges[n, 1]
        gap = arm(values, a, values, b)
        for axis in range(3):
            result[a, axis] += gap[axis]
            result[b, axis] -= gap[axis]
    return result


def steepening(planes: Array, limit: float, weight: float, gradient: Array) -> float:
    """weight sum max(|d| - limit, 0)^2, over the differences d between neighbouring texels.

    The mesh cannot feel how space is squeezed beside it, and this keeps that within what a solver can undo.
    """
    strides = np.array(gradient.strides[:0:-1], int) // gradient.itemsize
    return _steepening(planes.reshape(len(planes), -1), strides, limit, weight, gradient.reshape(len(planes), -1))


@_kernel
def _steepening(channels: Array, strides: Array, limit: float, weight: float, gradient: Array) -> float:
    energy = np.float32(0)
    most = np.float32(limit)
    for channel in range(len(channels)):
        values, by_values = channels[channel], gradient[channel]
        for stride in strides:  # a row's end meets the next one's start, where both are margin
            excess = values[stride:] - values[:-stride]
            for n in range(len(excess)):
                excess[n] -= min(max(excess[n], -most), most)
                energy += excess[n] * excess[n]

            for sign, part in ((1, by_values[stride:]), (-1, by_values[:-stride])):
                for n in range(len(excess)):
                    part[n] += np.float32(2 * weight * sign) * excess[n]
    return float(weight * energy)
