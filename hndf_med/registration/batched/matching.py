"""`Matcher` for a batch. The first axis of every tensor counts shapes."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from hndf_med.flow.cuda import has_triton


class Clouds(NamedTuple):
    """Each shape's points and their normals."""

    points: Tensor
    normals: Tensor

    def thinned(self, count: int) -> "Clouds":
        points, normals = (rows.unflatten(1, (min(count, rows.shape[1]), -1)).mean(2) for rows in self)
        return Clouds(points, normalize(normals, dim=-1))

    def medoids(self, count: int) -> "Clouds":
        means = self.thinned(count)
        runs = self.points.unflatten(1, (means.points.shape[1], -1))
        closest = (runs - means.points[:, :, None]).square().sum(-1).argmin(2)
        return means._replace(points=runs.gather(2, closest[:, :, None, None].expand(-1, -1, 1, 3))[:, :, 0])


class Matches(NamedTuple):
    """As on the CPU, but each place names the `corners` of its triangle."""

    corners: Tensor
    barycentric: Tensor
    points: Tensor
    normals: Tensor
    weights: Tensor


def dot(left: Tensor, right: Tensor) -> Tensor:
    return (left * right).sum(-1)


def picked(rows: Tensor, numbers: Tensor) -> Tensor:
    """Each shape's `rows` at its own `numbers`. Indexing would sort them on the way back, and gathering does not."""
    flat = numbers.flatten(1)[..., None].expand(-1, -1, rows.shape[-1])
    return rows.gather(1, flat).unflatten(1, numbers.shape[1:])


def located(vertices: Tensor, corners: Tensor, barycentric: Tensor) -> Tensor:
    return (barycentric[..., None] * picked(vertices, corners)).sum(2)


def match(vertices: Tensor, faces: Tensor, dense: Clouds, sparse: Clouds, normal_weight: float, near: float) -> Matches:
    """One match for each triangle, in order, then one for each point of the `sparse` cloud."""
    faces = faces.expand(len(vertices), -1, -1)
    a, b, c = picked(vertices, faces).unbind(2)
    normals = torch.linalg.cross(b - a, c - a)
    areas = normals.norm(dim=-1)
    centres = Clouds((a + b + c) / 3, normalize(normals, dim=-1, eps=1e-20))

    point = nearest(centres, dense, normal_weight)
    corners = picked(faces, nearest(sparse, centres, normal_weight))
    barycentric = _barycentric(sparse.points, picked(vertices, corners))

    gaps = sparse.points - located(vertices, corners, barycentric)
    sides = torch.where(dot(gaps, sparse.normals) > 0, near, -near)
    directions = normalize(gaps + sides[..., None] * sparse.normals, dim=-1)

    face_shares = areas / areas.sum(1, keepdim=True)
    point_shares = torch.full_like(sides, 1 / sides.shape[1])
    return Matches(
        torch.cat([faces, corners], dim=1),
        torch.cat([torch.full_like(a, 1 / 3), barycentric], dim=1),
        torch.cat([picked(dense.points, point), sparse.points], dim=1),
        torch.cat([picked(dense.normals, point), directions], dim=1),
        torch.cat([face_shares, point_shares], dim=1) / 2,
    )


def nearest(queries: Clouds, among: Clouds, normal_weight: float) -> Tensor:
    """The number of the nearest point to each query, where a unit change of normal counts as `normal_weight`."""
    ours, theirs = (torch.cat([points, normal_weight * normals], dim=2) for points, normals in (queries, among))
    return (nearest_fused if ours.is_cuda and has_triton() else nearest_plain)(ours, theirs)


def nearest_plain(queries: Tensor, rows: Tensor) -> Tensor:
    return torch.stack([torch.cdist(*pair).argmin(1) for pair in zip(queries, rows, strict=True)])


def nearest_fused(queries: Tensor, rows: Tensor) -> Tensor:
    from hndf_med.registration.batched.nearest_kernel import BLOCK, search

    shapes, count, _ = queries.shape
    found = queries.new_empty((shapes, count), dtype=torch.long)
    with torch.cuda.device_of(queries):
        launch = search[-(-count // BLOCK), shapes]
        launch(queries.mT.contiguous(), count, rows.mT.contiguous(), rows.shape[1], found, num_warps=2)
    return found


def _barycentric(points: Tensor, triangles: Tensor) -> Tensor:
    """Each point's coordinates in its own triangle, held inside it, by the normal equations of r = v p + w q."""
    origin, second, third = triangles.unbind(2)
    p, q, r = second - origin, third - origin, points - origin
    pp, pq, qq = dot(p, p), dot(p, q), dot(q, q)
    pr, qr = dot(p, r), dot(q, r)

    determinant = (pp * qq - pq * pq).clamp(min=1e-30)
    v = (qq * pr - pq * qr) / determinant
    w = (pp * qr - pq * pr) / determinant
    return normalize(torch.stack([1 - v - w, v, w], dim=-1).relu(), p=1, dim=-1)
