"""The correspondence with a shape that is the template itself under a smooth warp, as a follow-up scan nearly is.

Between patients, low strain is the best guide to where a vertex belongs. Between two scans of one patient there is a
better one: every bump of the surface is found again. So a smooth warp is fitted first, with no price on sliding, and
its correspondence is believed if it leaves next to nothing unexplained.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.linalg import eigh
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from hndf_med.flow.flow import Code
from hndf_med.geometry.nearest import Tree, oriented
from hndf_med.geometry.spaces import Array, Points
from hndf_med.model.organ import OrganModel
from hndf_med.registration.fit import fit_vertices
from hndf_med.registration.matching import Cloud
from hndf_med.registration.pulls import Pull

# Lengths are in model space. The warp is a Gaussian process, whose covariance is a sum of s^2 exp(-d^2 / 2 l^2).
_SPREADS_AND_LENGTHS = ((0.2, 2.0), (0.06, 0.6), (0.006, 0.3))
_FIELDS = 64  # its eigenfunctions that are kept
_CENTRES = 500  # the vertices from which those are estimated

_LEVELS = ((2048, 4, 16), (8192, 2, 14), (32768, 2, 6))  # the cloud's points, the step between vertices, and rounds
_NORMAL_WEIGHT = 0.03  # the distance that a unit change of normal counts as when matching
_INDEPENDENT = 400  # so many of the matches' errors are taken as independent
_OUTLIER = 3.0  # in median distances: the scale of Cauchy's weights
_LEAST_NOISE = 1e-4
_GUESS_NOISE = 0.02

# The distance that nine in ten vertices must come within: after every level, and at the end.
_HOPEFUL = 0.015
_EXPLAINED = 0.006

_NEAR_PLANES = 4  # a vertex on a sharp edge lies in the plane of one of so many nearest points
_ON_SURFACE = 0.002
_STRAY_SHARE = 0.005
_HOLD = 8.0  # the weight of the pull, beside the surface's attraction

_EVALUATIONS = (40, 30)  # to bring the coarsest stages to the match


@dataclass(frozen=True, eq=False)
class SmoothMatch:
    """The even mesh's `vertices` belong at `points`, which lie `gaps` off the patient's surface."""

    vertices: Points
    points: Points
    gaps: Array

    @property
    def is_exact(self) -> bool:
        """Whether it leaves nothing to fit. Fitting on would only trade the vertices' places for the triangles'."""
        return bool(np.mean(self.gaps > _ON_SURFACE) < _STRAY_SHARE)

    @property
    def pull(self) -> Pull:
        """Holds what is explained, and lets go of what is not."""
        return Pull(self.vertices, self.points, _HOLD / (1 + (self.gaps / _ON_SURFACE) ** 2))

    def code(self, model: OrganModel) -> Code:
        """Planes that carry the vertices to the points."""
        code: Code = model.flow.zero_code()
        for stage, evaluations in enumerate(_EVALUATIONS[: len(code)]):
            code = fit_vertices(model, model.even_mesh, code, stage, self.points, evaluations)
        return code


def smooth_match(model: OrganModel, cloud: Cloud, guess: Points) -> SmoothMatch | None:
    """Where the even mesh's vertices belong in `cloud`, or None if no smooth warp explains it.

    Args:
        model: A model of one shape.
        cloud: The whole organ, in model space.
        guess: Roughly where the scaffold's vertices belong.
    """
    mesh = model.even_mesh
    fields, on_scaffold = _fields(model)
    shifts = guess - model.scaffold.vertices
    weights = np.linalg.solve(on_scaffold.T @ on_scaffold + _GUESS_NOISE**2 * np.eye(_FIELDS), on_scaffold.T @ shifts)

    for count, step, rounds in _LEVELS:
        target = cloud.thinned(count)
        tree = Tree(oriented(target.points, target.normals, _NORMAL_WEIGHT))
        nearest = None
        for _ in range(rounds):
            moved = mesh.with_vertices(mesh.vertices + fields @ weights)
            vertices = moved.vertices[::step]
            nearest = tree.nearest(oriented(vertices, moved.vertex_normals[::step], _NORMAL_WEIGHT), nearest)

            normals = target.normals[nearest]
            heights = np.einsum("ij,ij->i", target.points[nearest] - vertices, normals)
            weights = _improved(weights, fields[::step], normals, heights)

        left = np.quantile(np.abs(heights), 0.9)
        if left > _HOPEFUL:
            return None
    if left > _EXPLAINED:
        return None

    points = mesh.vertices + fields @ weights
    near = KDTree(cloud.points).query(points, _NEAR_PLANES)[1]
    gaps = np.abs(np.einsum("nkd,nkd->nk", cloud.points[near] - points[:, None], cloud.normals[near])).min(1)
    return SmoothMatch(mesh.vertices, points, gaps)


def _improved(weights: Array, fields: Array, normals: Points, heights: Array) -> Array:
    """One Gauss-Newton step on sum c h^2 / noise^2 + |weights|^2, for the distances h along the normals.

    c are Cauchy's weights, so that a change in one place, such as a tumour, does not drag the rest along.
    """
    noise = max(np.median(np.abs(heights)), _LEAST_NOISE)
    roots = np.sqrt(_INDEPENDENT / len(heights) / (noise**2 + (heights / _OUTLIER) ** 2))
    jacobian = (fields[:, :, None] * (roots[:, None] * normals)[:, None]).reshape(len(heights), -1)

    hessian = jacobian.T @ jacobian + np.eye(weights.size)
    step = np.linalg.solve(hessian, jacobian.T @ (roots * heights) - weights.ravel())
    return np.asarray(weights + step.reshape(weights.shape))


@lru_cache(maxsize=4)
def _fields(model: OrganModel) -> tuple[Array, Array]:
    """The process's leading eigenfunctions, each one deviation long, on the even mesh and the scaffold (Nystrom)."""
    centres = model.scaffold.vertices[:: -(-len(model.scaffold.vertices) // _CENTRES)]

    def covariance(points: Points) -> Array:
        squares = cdist(points, centres, "sqeuclidean")
        return np.sum([spread**2 * np.exp(-squares / (2 * length**2)) for spread, length in _SPREADS_AND_LENGTHS], 0)

    variances, vectors = eigh(covariance(centres), subset_by_index=(len(centres) - _FIELDS, len(centres) - 1))
    extension = vectors / np.sqrt(variances)
    return covariance(model.even_mesh.vertices) @ extension, covariance(model.scaffold.vertices) @ extension
