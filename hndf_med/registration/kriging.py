"""The likeliest whole organ, given where some places of the template lie in the patient."""

import numpy as np
from scipy.spatial.distance import cdist

from hndf_med.geometry.spaces import Points, apply_affine, best_similarity
from hndf_med.model.organ import OrganModel
from hndf_med.registration.pose import Pose, similarity_basis
from hndf_med.registration.pulls import attach

_MOST_PLACES = 256
_SIMILARITY_SPREADS = (1.0, 1.0, 1.0, 0.15, 0.15, 0.15, 0.1)  # of the shift, the rotation and the log of the scale

# What the modes leave of a shape: the spread and the reach of each smooth field, in model space.
_FIELDS = ((0.04, 0.4), (0.02, 0.12))


def kriged(model: OrganModel, places: Points, points_mm: Points, *, noise: float) -> tuple[Pose, Points]:
    """The pose, and the scaffold in model space, with which `places` lie at `points_mm` to within about `noise`.

    A shape is the prior's mean, plus B u for a similarity and the modes, plus smooth fields of covariance K. With r the
    points' offsets from the mean, u = (B' K^-1 B + I)^-1 B' K^-1 r, and the fields are the kriging of r - B u.
    """
    prior = model.prior
    stride = -(-len(places) // _MOST_PLACES)
    places = places[::stride]
    faces, barycentric = attach(model.scaffold, places)
    corners = model.scaffold.faces[faces]

    means = np.einsum("nk,nkd->nd", barycentric, prior.mean[corners])
    to_model = best_similarity(points_mm[::stride], means)
    offsets = apply_affine(to_model, points_mm[::stride]) - means

    basis = np.concatenate([similarity_basis(prior.mean) * _SIMILARITY_SPREADS, prior.modes], axis=2)
    at_places = np.einsum("nk,nkdm->ndm", barycentric, basis[corners])
    precision = np.linalg.inv(_covariance(places, places) + noise**2 * np.eye(len(places)))
    weighted = np.tensordot(precision, at_places, 1).reshape(-1, basis.shape[2])
    hessian = weighted.T @ at_places.reshape(weighted.shape) + np.eye(basis.shape[2])
    unknowns = np.linalg.solve(hessian, weighted.T @ offsets.ravel())

    fields = _covariance(model.scaffold.vertices, places) @ precision @ (offsets - at_places @ unknowns)
    scaffold = prior.mean + basis @ unknowns + fields
    upright = best_similarity(scaffold, prior.mean)
    return Pose(upright @ to_model, unknowns[len(_SIMILARITY_SPREADS) :]), apply_affine(upright, scaffold)


def _covariance(ones: Points, others: Points) -> Points:
    squares = cdist(ones, others, "sqeuclidean")
    return np.sum([spread**2 * np.exp(-squares / (2 * reach**2)) for spread, reach in _FIELDS], axis=0)
