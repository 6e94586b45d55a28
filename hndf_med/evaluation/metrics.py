"""How closely a mesh matches the organ that it stands for."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from hndf_med.geometry.distance import distance_to
from hndf_med.geometry.spaces import Array, Points, unit
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.validity import crossing_pairs, directed_edges
from hndf_med.geometry.volume import Volume
from hndf_med.geometry.voxelise import dice

# Both of the paper's measures depend on how densely the surfaces are sampled.
_CHAMFER_SAMPLES = 30_000
_NORMAL_SAMPLES = 10_000

_SLIVER_DEGREES = 10


@dataclass(frozen=True)
class MeshScore:
    """One mesh against one organ.

    Attributes:
        dice: Overlap on the mask's grid.
        assd_mm: The mean distance from each surface to the other.
        hd95_mm: The 95th percentile of those distances.
        cd: The paper's Chamfer distance, times 1,000, with the organ scaled into the unit sphere.
        cd_floor: The same between two samplings of the organ itself: the best that `cd` can be.
        nc: The paper's normal consistency.
        si: Pairs of triangles that cross.
        slivers_percent: Triangles with an angle under 10 degrees.
    """

    dice: float
    assd_mm: float
    hd95_mm: float
    cd: float
    cd_floor: float
    nc: float
    si: int
    slivers_percent: float


def score_mesh(mesh: Surface, reference: Surface, mask: Volume) -> MeshScore:
    """`reference` is the surface of `mask`. Either mesh may be wound either way."""
    rng = np.random.default_rng(0)
    ours, our_normals = _samples(mesh, rng)
    theirs, their_normals = _samples(reference, rng)
    theirs_again, _ = _samples(reference, rng)

    few = slice(_NORMAL_SAMPLES)
    distances = np.concatenate([distance_to(reference, ours[few]), distance_to(mesh, theirs[few])])
    radius = reference.radius
    return MeshScore(
        dice=dice(capped(mesh), mask),
        assd_mm=float(distances.mean()),
        hd95_mm=float(np.quantile(distances, 0.95)),
        cd=1000 * chamfer_distance(ours / radius, theirs / radius),
        cd_floor=1000 * chamfer_distance(theirs_again / radius, theirs / radius),
        nc=normal_consistency(ours[few], our_normals[few], theirs[few], their_normals[few]),
        si=len(crossing_pairs(mesh)),
        slivers_percent=100 * float(np.mean(smallest_angles(mesh) < np.radians(_SLIVER_DEGREES))),
    )


def chamfer_distance(one: Points, other: Points) -> float:
    """The mean squared distance to the nearest point of the other set, summed over both directions."""
    return float(np.mean(KDTree(other).query(one)[0] ** 2) + np.mean(KDTree(one).query(other)[0] ** 2))


def normal_consistency(one: Points, one_normals: Points, other: Points, other_normals: Points) -> float:
    """The mean cosine between each point's normal and that of the nearest point of the other set."""
    there = one_normals * other_normals[KDTree(other).query(one)[1]]
    back = other_normals * one_normals[KDTree(one).query(other)[1]]
    return float(np.concatenate([there, back]).sum(1).mean())


def smallest_angles(mesh: Surface) -> Array:
    """In radians, for each triangle. One that has lost an edge counts as zero."""
    a, b, c = (mesh.vertices[corner] for corner in mesh.faces.T)
    sides = unit(b - a), unit(c - b), unit(a - c)
    cosines = [-np.einsum("ij,ij->i", sides[k], sides[k - 1]) for k in range(3)]
    return np.arccos(np.minimum(np.max(cosines, axis=0), 1))


def capped(mesh: Surface) -> Surface:
    """The mesh with a fan over each hole, since only a closed surface has an inside."""
    directed = directed_edges(mesh)
    lacking = (directed.T - directed).maximum(0).tocoo()  # the other halves of the edges round the holes
    starts, ends = (np.repeat(side, lacking.data) for side in lacking.coords)
    if not len(starts):
        return mesh

    component = connected_components(lacking, directed=False)[1]
    hole = np.unique(component[starts], return_inverse=True)[1]
    sums = np.stack([np.bincount(hole, axis) for axis in mesh.vertices[starts].T], axis=1)
    middles = sums / np.bincount(hole)[:, None]

    fans = np.c_[starts, ends, len(mesh.vertices) + hole]
    return Surface(np.vstack([mesh.vertices, middles]), np.vstack([mesh.faces, fans]))


def _samples(surface: Surface, rng: np.random.Generator) -> tuple[Points, Points]:
    points, faces = surface.sample(_CHAMFER_SAMPLES, rng)
    return points, surface.face_normals[faces] * (-1 if surface.is_inside_out else 1)
