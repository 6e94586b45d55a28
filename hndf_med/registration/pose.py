"""Place a shape in model space, by fitting a similarity and the prior's modes to it."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.spatial.transform import Rotation

from hndf_med.geometry.spaces import Affine, Array, Faces, Points, affine_from, apply_affine
from hndf_med.model.organ import OrganModel
from hndf_med.registration.matching import Cloud, Matcher

_SLIDE = 0.05  # the share of point-to-point distance in the point-to-plane distance
_PRIOR_WEIGHT = 3e-5  # on the squared scores, beside the mean squared distance in model space
_SIMILARITY_RIDGE = 1e-9  # keeps a sphere's rotation determined
_SIMILARITY = 7  # unknowns: a shift, a rotation vector and the logarithm of a scale
_NORMAL_WEIGHT = 0.1  # the distance that a unit change of normal counts as when matching, in model space
_NEAR = 10.0  # so far that every match is pulled along the cloud's normal; see `Matcher`
_TILT_PRICE = 0.15  # per square radian; without it, a mirrored organ rotated far enough passes for a sound one
_MOST_TILT_PRICE = 0.15  # when any rotation is allowed; it still settles which way round a plain shape lies
_FREE_FINALISTS = 4  # of the even starts, those that go on to a full search


@dataclass(frozen=True)
class _Effort:
    """About `faces` triangles are matched. The modes join in after `rigid_rounds`, when the similarity is close."""

    faces: int
    rigid_rounds: int
    free_rounds: int

    @property
    def points(self) -> int:
        return 4 * self.faces


_ROUGH = _Effort(faces=64, rigid_rounds=1, free_rounds=2)
_SEARCH = _Effort(faces=256, rigid_rounds=5, free_rounds=8)
_SETTLE = _Effort(faces=1024, rigid_rounds=0, free_rounds=6)

SEARCH_POINTS = _SEARCH.points  # all that `find_pose` reads of a cloud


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
        """log(misfit) + 0.15 tilt^2. The lower, the likelier."""
        return float(np.log(self.misfit) + _TILT_PRICE * self.tilt**2)

    @property
    def free_cost(self) -> float:
        """The same with a ceiling on the price of tilt, so that any rotation wins if it fits clearly better."""
        return min(self.cost, float(np.log(self.misfit)) + _MOST_TILT_PRICE)


def find_pose(model: OrganModel, cloud: Cloud, correction: Array | None = None) -> Pose:
    """Start from the scanner's axes and from the organ's own, and keep the better.

    The linear map `correction` is applied to the cloud first. It is part of the pose, and does not count as tilt.
    """
    cloud = cloud.thinned(_SEARCH.points)
    upright = np.linalg.inv(model.to_mm[:3, :3]) @ (np.eye(3) if correction is None else correction)
    principal = max(_principal_rotations(cloud.points @ upright.T, model.prior.mean), key=np.trace)
    poses = [_pose_from(model, cloud, upright, rotation, _SEARCH) for rotation in (np.eye(3), principal)]
    return min(poses, key=lambda pose: pose.cost)


def rough_pose(model: OrganModel, cloud: Cloud, correction: Array) -> Pose:
    """`find_pose` from the scanner's axes alone, at a small share of the work. Good enough to rank corrections."""
    upright = np.linalg.inv(model.to_mm[:3, :3]) @ correction
    return _pose_from(model, cloud.thinned(_ROUGH.points), upright, np.eye(3), _ROUGH)


def free_pose(model: OrganModel, cloud: Cloud, correction: Array | None = None) -> Pose:
    """`find_pose` for a shape that may lie any way round: the best from its principal axes and from 60 even starts."""
    upright = np.linalg.inv(model.to_mm[:3, :3]) @ (np.eye(3) if correction is None else correction)
    rough = cloud.thinned(_ROUGH.points)
    cloud = cloud.thinned(_SEARCH.points)

    even = Rotation.create_group("I").as_matrix()
    ranked = sorted(even, key=lambda rotation: _pose_from(model, rough, upright, rotation, _ROUGH).misfit)
    starts = [np.eye(3), *_principal_rotations(cloud.points @ upright.T, model.prior.mean), *ranked[:_FREE_FINALISTS]]
    return min((_pose_from(model, cloud, upright, start, _SEARCH) for start in starts), key=lambda pose: pose.free_cost)


def settled(model: OrganModel, cloud: Cloud, pose: Pose) -> Pose:
    """The same pose from more points. A fit keeps about half of the noise in its start, as a slide along the organ."""
    return _fit_prior(model, cloud, pose, _SETTLE)


def _pose_from(model: OrganModel, cloud: Cloud, upright: Array, rotation: Array, effort: _Effort) -> Pose:
    """Start at `rotation` after the linear map `upright`, with the mean shape's centre and size."""
    mean = model.prior.mean
    size = np.sqrt(mean.var(0).sum() / (cloud.points @ upright.T).var(0).sum())
    linear = size * rotation @ upright
    start = Pose(affine_from(linear, mean.mean(0) - linear @ cloud.points.mean(0)), np.zeros(model.prior.size))

    pose = _fit_prior(model, cloud, start, effort)
    found = pose.to_model[:3, :3] @ np.linalg.inv(upright)
    return replace(pose, tilt=float(Rotation.from_matrix(found / np.linalg.norm(found[0])).magnitude()))


def _principal_rotations(points: Points, reference: Points) -> list[Array]:
    """The four rotations that lay the principal axes of `points` on those of `reference`."""
    ours, theirs = (np.linalg.eigh(np.cov(cloud.T))[1] for cloud in (points, reference))
    handedness = np.linalg.det(ours) * np.linalg.det(theirs)
    return [theirs * (x, y, x * y * handedness) @ ours.T for x in (1, -1) for y in (1, -1)]


def _fit_prior(model: OrganModel, cloud: Cloud, start: Pose, effort: _Effort) -> Pose:
    """Minimise misfit^2 = (sum w ((g . n)^2 + slide |g|^2) + prior weight |scores|^2) / sum w, by Gauss-Newton.

    g is the gap between a triangle's centre on the prior's shape and its match in the cloud, whose normal is n.
    """
    prior = model.prior
    faces, centres, centre_modes = _matched_triangles(model, effort.faces)

    # The cloud stays where `start` puts it, so that its tree is built once, and `placing` moves the prior's shape.
    cloud = cloud.thinned(effort.points).transformed(start.to_model)
    matcher = Matcher(faces, cloud, normal_weight=_NORMAL_WEIGHT, near=_NEAR)
    placing = np.eye(4)
    scores = start.scores.copy()

    for free_modes in [0] * effort.rigid_rounds + [prior.size] * effort.free_rounds:
        matches = matcher(apply_affine(placing, prior.shape(scores)).astype(np.float32))

        # Measure in model space, where distances do not shrink with the similarity.
        points = apply_affine(np.linalg.inv(placing), matches.points)
        normals = matches.normals @ placing[:3, :3] / np.linalg.norm(placing[0, :3])
        places = centres + (centre_modes.reshape(centres.size, -1) @ scores).reshape(-1, 3)

        # One column more than the Jacobian has, for the gaps.
        blocks = similarity_basis(places), centre_modes[..., :free_modes], places[..., None]
        rows = np.concatenate(blocks, axis=2, dtype=np.float32).take(matches.faces, axis=0)
        rows[..., -1] = points - places.take(matches.faces, axis=0)
        hessian, descent, squares = _normal_equations(rows, normals, matches.weights)
        misfit = np.sqrt((squares + _PRIOR_WEIGHT * scores @ scores) / matches.weights.sum())

        ridge = np.repeat([_SIMILARITY_RIDGE, _PRIOR_WEIGHT], [_SIMILARITY, free_modes])
        unknowns = np.concatenate([np.zeros(_SIMILARITY), scores[:free_modes]])
        step = np.linalg.solve(hessian + np.diag(ridge), descent - ridge * unknowns)
        placing = placing @ _similarity(step[:_SIMILARITY])
        scores[:free_modes] += step[_SIMILARITY:]

    return replace(start, to_model=np.linalg.inv(placing) @ start.to_model, scores=scores, misfit=float(misfit))


@lru_cache(maxsize=32)
def _matched_triangles(model: OrganModel, count: int) -> tuple[Faces, Points, Array]:
    """About `count` of the scaffold's triangles, their centres on the mean shape, and how the modes move those."""
    faces = np.ascontiguousarray(model.scaffold.faces[:: max(1, len(model.scaffold.faces) // count)])
    return faces, model.prior.mean[faces].mean(1), model.prior.modes[faces].mean(1)


def _normal_equations(rows: Array, normals: Points, weights: Array) -> tuple[Array, Array, float]:
    """J'MJ, J'Mg and g'Mg, summed over the matches, with the metric M = w (n n' + slide I).

    `rows` (matches, 3, unknowns + 1) are the Jacobian J with g as a last column, so one product gives all three.
    """
    weighted = (rows.reshape(len(rows), -1) * np.sqrt(weights)[:, None]).reshape(rows.shape)
    along_normals = (normals[:, None].astype(np.float32) @ weighted)[:, 0]
    along_axes = weighted.reshape(-1, rows.shape[2])
    gram = along_normals.T @ along_normals + _SLIDE * (along_axes.T @ along_axes)
    return gram[:-1, :-1], gram[:-1, -1], gram[-1, -1]


def _similarity(unknowns: Array) -> Affine:
    shift, rotation_vector, log_scale = unknowns[:3], unknowns[3:6], unknowns[6]
    return affine_from(np.exp(log_scale) * Rotation.from_rotvec(rotation_vector).as_matrix(), shift)


def similarity_basis(points: Points) -> Array:
    """(points, 3, 7) derivatives of `_similarity` at zero, applied to the points."""
    basis = np.zeros((len(points), 3, _SIMILARITY))
    basis[:, :, :3] = np.eye(3)
    for axis in range(3):
        after, before = (axis + 1) % 3, (axis + 2) % 3
        basis[:, after, 3 + axis] = -points[:, before]
        basis[:, before, 3 + axis] = points[:, after]
    basis[:, :, 6] = points
    return basis
