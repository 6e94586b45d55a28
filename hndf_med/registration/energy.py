"""The formulas of mesh supervision, as kernels. Each returns its value, and adds its derivative to `gradient`.

`terms` says which of them a fit uses, and with what weights. Each kernel takes a packet of matches, triangles or edges
at a time. Where the last packet runs past the end, it repeats a triangle or an edge, and its weight is zero.
"""

from dataclasses import dataclass

import numpy as np

from hndf_med.geometry.spaces import Array, Faces, Points
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.vectors import combined, cross, dot, minus, plus, scaled
from hndf_med.kernel_cache.jit import kernel
from hndf_med.lanes import LANES, anywhere, larger, smaller, sqrt, total, where, zeros
from hndf_med.lanes.memory import entries, gather, load_rows, run, scatter, store_rows

_THINNEST = np.float32(2.2)  # the thinness that is free; a triangle with an angle of 10 degrees has 3.4 or more
_SLIVER_WEIGHT = np.float32(0.1)  # on the squared excess of thinness, beside 1 - cosine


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
    arrays = matches.faces[:, None], matches.barycentric, matches.points, matches.normals, matches.weights
    return float(_attraction(mesh.vertices, mesh.faces, *arrays, float(slide), float(huber), gradient))


@kernel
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
    energy = zeros()
    for first in range(0, len(faces), LANES):
        own = entries(faces, run(faces, first), 0)
        a, b, c = entries(triangles, own, 0), entries(triangles, own, 1), entries(triangles, own, 2)
        u, v, w = load_rows(barycentric, first)
        place = plus(combined(u, gather(vertices, a), v, gather(vertices, b)), scaled(w, gather(vertices, c)))

        gap = minus(place, load_rows(points, first))
        normal = load_rows(normals, first)
        height = dot(gap, normal)
        root = sqrt(height * height + slide * dot(gap, gap) + huber * huber)
        weight = load_rows(weights, first)
        energy = energy + weight * (root - huber)

        pull = scaled(weight / root, combined(height, normal, slide, gap))
        scatter(gradient, a, scaled(u, pull))
        scatter(gradient, b, scaled(v, pull))
        scatter(gradient, c, scaled(w, pull))
    return float(total(energy))


@kernel
def normal_alignment(vertices: Points, faces: Faces, normals: Points, weights: Array, gradient: Points) -> float:
    """sum w (1 - cos a + 0.1 max(t - 2.2, 0)^2), for the angle a between each triangle's normal and its `normals`.

    A sliver's normal rotates most easily, so slivers pay too. The thinness t is the sum of the squared sides over the
    area, scaled to one for an equilateral triangle. With sides p and q from one corner, and N = p x q:
    cos a = N . wanted / |N|, and t = (p . p + q . q - p . q) / (sqrt(3) |N|).
    """
    energy = zeros()
    for first in range(0, len(faces), LANES):
        own = run(faces, first)
        a, b, c = entries(faces, own, 0), entries(faces, own, 1), entries(faces, own, 2)
        corner = gather(vertices, a)
        p = minus(gather(vertices, b), corner)
        q = minus(gather(vertices, c), corner)
        normal = cross(p, q)

        wanted = load_rows(normals, first)
        inverse = 1 / sqrt(dot(normal, normal) + 1e-20)
        cosine = dot(normal, wanted) * inverse
        scale = inverse * 3**-0.5
        thinness = (dot(p, p) + dot(q, q) - dot(p, q)) * scale
        excess = larger(thinness - _THINNEST, 0)
        weight = load_rows(weights, first)
        energy = energy + weight * (1 - cosine + _SLIVER_WEIGHT * excess * excess)

        by_thinness = 2 * _SLIVER_WEIGHT * weight * excess
        along_normal = (weight * cosine - by_thinness * thinness) * inverse * inverse
        by_normal = combined(along_normal, normal, -weight * inverse, wanted)
        by_squares = by_thinness * scale
        by_p = plus(cross(q, by_normal), combined(2 * by_squares, p, -by_squares, q))
        by_q = plus(cross(by_normal, p), combined(2 * by_squares, q, -by_squares, p))
        scatter(gradient, a, scaled(-1, plus(by_p, by_q)))
        scatter(gradient, b, by_p)
        scatter(gradient, c, by_q)
    return float(total(energy))


@kernel
def stretching(vertices: Points, edges: Array, rest: Array, weight: float, gradient: Points) -> float:
    """weight mean(s^2), with s = (r - 1/r) / 2 for an edge at r times its length `rest`.

    s is close to log r, costs no logarithm, and resists collapse more.
    """
    energy = zeros()
    share = weight / len(edges)
    for first in range(0, len(edges), LANES):
        own = run(edges, first)
        a, b = entries(edges, own, 0), entries(edges, own, 1)
        side = minus(gather(vertices, a), gather(vertices, b))

        length = load_rows(rest, first)
        scale = where(length == 0, 0, 1 / (length * length))
        square = where(length == 0, 1, dot(side, side) * scale)
        inverse = 1 / square
        energy = energy + (square + inverse - 2)

        pull = scaled(share / 2 * (1 - inverse * inverse) * scale, side)
        scatter(gradient, a, pull)
        scatter(gradient, b, scaled(-1, pull))
    return float(total(energy) * share / 4)


def steepening(planes: Array, limit: float, weight: float, gradient: Array) -> float:
    """weight sum max(|d| - limit, 0)^2, over the differences d between neighbouring texels.

    The mesh cannot feel how space is squeezed beside it, and this keeps that within what a solver can undo.
    """
    strides = np.array(gradient.strides[:0:-1], int) // gradient.itemsize
    return _steepening(planes.reshape(len(planes), -1), strides, limit, weight, gradient.reshape(len(planes), -1))


@kernel
def _steepening(channels: Array, strides: Array, limit: float, weight: float, gradient: Array) -> float:
    energy = zeros()
    for channel in range(len(channels)):
        for stride in strides:  # a row's end meets the next one's start, where both are margin
            here, there = channels[channel][:-stride], channels[channel][stride:]
            by_here, by_there = gradient[channel][:-stride], gradient[channel][stride:]
            for first in range(0, len(here), LANES):
                difference = load_rows(there, first) - load_rows(here, first)
                excess = difference - smaller(larger(difference, -limit), limit)
                if anywhere(1 - (excess == 0)):
                    energy = energy + excess * excess
                    store_rows(by_here, first, load_rows(by_here, first) - 2 * weight * excess)
                    store_rows(by_there, first, load_rows(by_there, first) + 2 * weight * excess)
    return float(weight * total(energy))
