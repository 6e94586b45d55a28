"""The formulas of mesh supervision in plain torch. Each gives one value for each shape."""

import math

import torch
from torch import Tensor

from hndf_med.registration.batched.matching import Matches, dot, located
from hndf_med.registration.energy import SLIVER_WEIGHT, THINNEST


def attraction(vertices: Tensor, matches: Matches, *, slide: float, huber: float) -> Tensor:
    """sum w (sqrt((g . n)^2 + slide |g|^2 + huber^2) - huber)"""
    gaps = located(vertices, matches.corners, matches.barycentric) - matches.points
    squares = dot(gaps, matches.normals).square() + slide * dot(gaps, gaps)
    return dot(matches.weights, (squares + huber**2).sqrt() - huber)


def normal_alignment(vertices: Tensor, faces: Tensor, normals: Tensor, weights: Tensor) -> Tensor:
    """sum w (1 - cos a + 0.1 max(t - 2.2, 0)^2)"""
    origin, second, third = (vertices.index_select(1, corner) for corner in faces.T)
    p, q = second - origin, third - origin
    normal = torch.linalg.cross(p, q)
    inverse = (dot(normal, normal) + 1e-20).rsqrt()

    cosine = dot(normal, normals) * inverse
    thinness = (dot(p, p - q) + dot(q, q)) * inverse / math.sqrt(3)
    return dot(weights, 1 - cosine + float(SLIVER_WEIGHT) * (thinness - float(THINNEST)).relu().square())


def sides(vertices: Tensor, edges: Tensor) -> Tensor:
    return vertices.index_select(1, edges[:, 0]) - vertices.index_select(1, edges[:, 1])


def stretching(vertices: Tensor, edges: Tensor, rest: Tensor) -> Tensor:
    """mean(((r - 1/r) / 2)^2), for an edge at r times its length `rest`."""
    squares = sides(vertices, edges).square().sum(-1) / rest.square()
    return (squares + 1 / squares - 2).mean(1) / 4


def bending(displacements: Tensor, edges: Tensor) -> Tensor:
    """mean(|L u|^2)"""
    gaps = sides(displacements, edges)
    bend = torch.zeros_like(displacements).index_add(1, edges[:, 0], gaps).index_add(1, edges[:, 1], gaps, alpha=-1)
    return dot(bend, bend).mean(1)


def steepening(planes: Tensor, limit: float) -> Tensor:
    """sum max(|d| - limit, 0)^2, over the differences d between neighbouring texels."""
    excesses = [torch.nn.functional.softshrink(planes.diff(dim=axis), limit) for axis in range(2, planes.ndim)]
    return torch.stack([excess.square().flatten(1).sum(1) for excess in excesses]).sum(0)
