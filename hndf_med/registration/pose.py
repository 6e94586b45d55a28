"""Place a shape in model space, by fitting a similarity and the prior's modes to it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from hndf_med.geometry.spaces import Affine, Array, Points, affine_from, apply_affine
from hndf_med.model.organ import OrganModel
from hndf_med.registration.matching import Cloud, Matcher

_SEARCH_FACES, _SETTLE_FACES = 256, 1024
_RIGID_ROUNDS, _SEARCH_ROUNDS, _SETTLE_ROUNDS = 5, 13, 6
_SLIDE = 0.05
_PRIOR_WEIGHT = 3e-5
_TILT_PRICE = 0.15  # per square radian; without it, a mirrored organ turned far enough passes for a sound one


@dataclass(frozen=True, eq=False)
class Pose:
    """How a shape lies in model space.

    Attributes:
        to_model: From the patient's millimetres.
        scores: The prior's best guess at the whole shape, in standard deviations along its modes.
        misfit: The distance that is left between guess and shape, plus a price for unusual scores.
        tilt: The angle, in radians, from the way that the template lies.
    """

    to_model: Affine
    scores: Array
    misfit: float = np.inf
    tilt: float = 0.0

    @property
    def cost(self) -> float:
        """The lower, the likelier."""
        return float(np.log(self.misfit) + _TILT_PRICE * self.tilt**2)


def find_pose(model: OrganModel, cloud: Cloud, turn: Array | None = None) -> Pose:
    """Start from the scanner's axes and from the organ's own, after the linear map `turn`, and keep the better."""
    cloud, mean = cloud.thinned(4 * _SEARCH_FACES), model.prior.mean
    upright = np.linalg.inv(model.to_mm[:3, :3]) @ (np.eye(3) if turn is None else turn)
    points = cloud.points @ upright.T
    size = np.sqrt(mean.var(0).sum() / points.var(0).sum())
    poses = []
    for rotation in (np.eye(3), _nearest_principal_rotation(points, mean)):
        linear = size * rotation @ upright
        start = Pose(affine_from(linear, mean.mean(0) - linear @ cloud.points.mean(0)), np.zeros(model.prior.size))
        pose = _fit_prior(model, cloud, start, _SEARCH_FACES, range(_SEARCH_ROUNDS))
        found = pose.to_model[:3, :3] @ np.linalg.inv(upright)
        poses.append(replace(pose, tilt=float(Rotation.from_matrix(found / np.linalg.norm(found[0])).magnitude())))
    return min(poses, key=lambda pose: pose.cost)


def settled(model: OrganModel, cloud: Cloud, pose: Pose) -> Pose:
    """The same pose from more points. A fit keeps about half of the noise in its start, as a slide along the organ."""
    return _fit_prior(model, cloud, pose, _SETTLE_FACES, range(_SEARCH_ROUNDS, _SEARCH_ROUNDS + _SETTLE_ROUNDS))


def _nearest_principal_rotation(points: Points, reference: Points) -> Array:
    """The smallest rotation that lays the principal axes of `points` on those of `reference`."""
    ours, theirs = (np.linalg.eigh(np.cov(cloud.T))[1] for cloud in (points, reference))
    handed = np.linalg.det(ours) * np.linalg.det(theirs)
    rotations = [theirs * (x, y, x * y * handed) @ ours.T for x in (1, -1) for y in (1, -1)]
    return max(rotations, key=np.trace)


def _fit_prior(model: OrganModel, cloud: Cloud, start: Pose, face_count: int, rounds: range) -> Pose:
    """Gauss-Newton on point-to-plane distances. The modes join in once the similarity has come close."""
    faces = np.ascontiguousarray(model.scaffold.faces[:: max(1, len(model.scaffold.faces) // face_count)])
    matcher = Matcher(faces, cloud.thinned(4 * face_count).transformed(start.to_model), normal_weight=0.1, near=10.0)
    centres, centre_modes = model.prior.mean[faces].mean(1), model.prior.modes[faces].mean(1)
    placing, scores = np.eye(4), start.scores.copy()
    for number in rounds:
        matches = matcher(apply_affine(placing, model.prior.shape(scores)).astype(np.float32))
        # Work in model space, where distances do not shrink with the similarity.
        points = apply_affine(np.linalg.inv(placing), matches.points)
        normals = matches.normals @ placing[:3, :3] / np.linalg.norm(placing[0, :3])
        places, free = (centres + centre_modes @ scores)[matches.faces], len(scores) * (number >= _RIGID_ROUNDS)
        columns = _similarity_basis(places), centre_modes[matches.faces, :, :free], (points - places)[..., None]
        rows = np.concatenate(columns, axis=2, dtype=np.float32) * np.sqrt(matches.weights)[:, None, None]
        heights, rows = (normals[:, None].astype(np.float32) @ rows)[:, 0], rows.reshape(-1, rows.shape[2])
        gram, ridge = heights.T @ heights + _SLIDE * (rows.T @ rows), np.repeat([1e-9, _PRIOR_WEIGHT], [7, free])
        step = np.linalg.solve(gram[:-1, :-1] + np.diag(ridge), gram[:-1, -1] - ridge * np.pad(scores[:free], (7, 0)))
        misfit = np.sqrt((gram[-1, -1] + _PRIOR_WEIGHT * scores @ scores) / matches.weights.sum())
        placing = placing @ affine_from(np.exp(step[6]) * Rotation.from_rotvec(step[3:6]).as_matrix(), step[:3])
        scores[:free] += step[7:]
    return replace(start, to_model=np.linalg.inv(placing) @ start.to_model, scores=scores, misfit=float(misfit))


def _similarity_basis(points: Points) -> Array:
    """(points, 3, 7) motions under a small shift, turn and swelling."""
    basis = np.zeros((len(points), 3, 7))
    basis[:, :, :3], basis[:, :, 6] = np.eye(3), points
    for axis in range(3):
        after, before = (axis + 1) % 3, (axis + 2) % 3
        basis[:, after, 3 + axis], basis[:, before, 3 + axis] = -points[:, before], points[:, after]
    return basis
