"""Mesh supervision: how far a deformed template is from its matches, and how strained. Values and gradients."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from hndf_med.geometry.spaces import Array, Faces, Points
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.vectors import arm, combined, cross, dot

_THINNEST, _SLIVER_WEIGHT = np.float32(2.2), np.float32(0.1)

_kernel = njit(cache=True, fastmath=True, nogil=True, error_model="numpy")


@dataclass(frozen=True)
class Matches:
    """Places on the mesh, each a triangle and a blend of its corners, and the oriented points for them."""

    faces: Array
    blends: Array
    points: Points
    normals: Points
    weights: Array


@_kernel
def _attraction(
    vertices: Points,
    triangles: Faces,
    faces: Array,
    blends: Array,
    points: Points,
    normals: Points,
    weights: Array,
    slide: float,
    knee: float,
    gradient: Points,
) -> float:
    energy = np.float32(0)
    for n in range(len(faces)):
        a, b, c = triangles[faces[n], 0], triangles[faces[n], 1], triangles[faces[n], 2]
        u, v, w = blends[n, 0], blends[n, 1], blends[n, 2]
        x = u * vertices[a, 0] + v * vertices[b, 0] + w * vertices[c, 0] - points[n, 0]
        y = u * vertices[a, 1] + v * vertices[b, 1] + w * vertices[c, 1] - points[n, 1]
        z = u * vertices[a, 2] + v * vertices[b, 2] + w * vertices[c, 2] - points[n, 2]
        height = x * normals[n, 0] + y * normals[n, 1] + z * normals[n, 2]
        root = np.sqrt(height * height + slide * (x * x + y * y + z * z) + knee * knee)
        energy += weights[n] * (root - knee)
        share, gap = weights[n] / root, (x, y, z)
        for axis in range(3):
            pull = share * (height * normals[n, axis] + slide * gap[axis])
            gradient[a, axis] += u * pull
            gradient[b, axis] += v * pull
            gradient[c, axis] += w * pull
    return float(energy)


def attraction(mesh: Surface, matches: Matches, *, slide: float, knee: float, gradient: Points) -> float:
    """The weighted sum of distances to the matches' planes, quadratic below `knee` and linear above it.

    `slide` adds that share of the squared distance to the points themselves. Adds to `gradient`.
    """
    arrays = mesh.vertices, mesh.faces, matches.faces, matches.blends, matches.points, matches.normals, matches.weights
    return float(_attraction(*arrays, np.float32(slide), np.float32(knee), gradient))


@_kernel
def tilting(vertices: Points, faces: Faces, normals: Points, weights: Array, gradient: Points) -> float:
    """The weighted sum, over triangles, of 1 - cosine between their normals and `normals`. Adds to `gradient`.

    A sliver's normal turns most easily, so slivers pay too: the square of their excess of thinness, which is the sum
    of the squared sides over the area, scaled to one for an equilateral triangle. At 10 degrees it is 3.4 or more.
    """
    energy, one, two = np.float32(0), np.float32(1), np.float32(2)
    for n in range(len(faces)):
        a, b, c, weight = faces[n, 0], faces[n, 1], faces[n, 2], weights[n]
        p, q = arm(vertices, b, vertices, a), arm(vertices, c, vertices, a)
        normal, wanted = cross(p, q), (normals[n, 0], normals[n, 1], normals[n, 2])
        inverse = one / np.sqrt(dot(normal, normal) + np.float32(1e-20))
        cosine, scale = dot(normal, wanted) * inverse, inverse / np.float32(np.sqrt(3))
        thinness = (dot(p, p) + dot(q, q) - dot(p, q)) * scale
        excess = max(thinness - _THINNEST, np.float32(0))
        energy += weight * (one - cosine + _SLIVER_WEIGHT * excess * excess)
        push = two * _SLIVER_WEIGHT * weight * excess
        by_normal = combined((weight * cosine - push * thinness) * inverse * inverse, normal, -weight * inverse, wanted)
        by_p = combined(one, cross(q, by_normal), push * scale, combined(two, p, -one, q))
        by_q = combined(one, cross(by_normal, p), push * scale, combined(two, q, -one, p))
        for axis in range(3):
            gradient[a, axis] -= by_p[axis] + by_q[axis]
            gradient[b, axis] += by_p[axis]
            gradient[c, axis] += by_q[axis]
    return float(energy)


@_kernel
def stretching(vertices: Points, edges: Array, rest: Array, weight: float, gradient: Points) -> float:
    """`weight` times the mean of s^2, with s = (r - 1/r) / 2 for an edge at r times its length `rest`.

    s is close to log r, costs no logarithm, and resists collapse more. Adds to `gradient`.
    """
    energy, share = np.float32(0), np.float32(weight / len(edges))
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


def bending(displacements: Points, edges: Array, weight: float, gradient: Points) -> float:
    """`weight` times the sum of the squared graph Laplacian. Adds to `gradient`."""
    bend = _laplacian(displacements, edges)
    gradient += 2 * weight * _laplacian(bend, edges)
    return weight * float(np.vdot(bend, bend))


def steepening(planes: Array, limit: float, weight: float, gradient: Array) -> float:
    """`weight` times the squared excess over `limit` of each difference between neighbouring texels.

    The mesh cannot feel how space is squeezed beside it, and this keeps that within what a solver can undo.
    """
    strides = np.array(gradient.strides[:0:-1], int) // gradient.itemsize
    return _steepening(planes.reshape(len(planes), -1), strides, limit, weight, gradient.reshape(len(planes), -1))


@_kernel
def _steepening(channels: Array, strides: Array, limit: float, weight: float, gradient: Array) -> float:
    energy, most = np.float32(0), np.float32(limit)
    for channel in range(len(channels)):
        values, d_values = channels[channel], gradient[channel]
        for stride in strides:  # a row's end meets the next one's start, where both are margin
            steps = values[stride:] - values[:-stride]
            for n in range(len(steps)):
                steps[n] -= min(max(steps[n], -most), most)
                energy += steps[n] * steps[n]
            for sign, part in ((1, d_values[stride:]), (-1, d_values[:-stride])):
                for n in range(len(steps)):
                    part[n] += np.float32(2 * weight * sign) * steps[n]
    return float(weight * energy)
