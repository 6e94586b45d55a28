"""What is known of the correspondence beforehand: places on the template, and where in the patient they belong."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from hndf_med.errors import InputError
from hndf_med.geometry.distance import closest_points, distance_to
from hndf_med.geometry.spaces import Array, Points, unit
from hndf_med.geometry.surface import Surface
from hndf_med.model.guide import GUIDE_POINTS, Neighbours
from hndf_med.model.organ import OrganModel
from hndf_med.registration.energy import Matches
from hndf_med.registration.matching import Cloud, barycentric_coordinates, pooled, pooling_order

BORDER = "border "  # starts the name of the band where two parts meet

_MOST_BAND_POINTS = 128  # bands are matched all against all
_FARTHEST = 0.05  # how far from the surface a landmark may lie, in roots of the area: 15 mm on a liver

# Weights beside the surface's attraction, whose own weights add up to one.
_LANDMARK_WEIGHT = 0.1  # shared among the model's landmarks
_BORDER_WEIGHT = 0.1  # shared among the borders between its parts
_GUIDE_WEIGHT = 0.05  # shared among the guide's views
_LOOSE_COMPLETION = 0.06  # on a first guess at a missing part, which should only keep that part from collapsing

_GUIDE_VIEWS = 6
_EMPHASIS = 6.0  # how much more the guide counts on a landmark than far from any
_EMPHASIS_REACH = 0.15  # in model space


@dataclass(frozen=True, eq=False)
class Pull:
    """Draws `places` on the template toward `points`, all in model space.

    When `paired`, place i belongs at point i. Otherwise the two are bands, and each is drawn to the other's nearest.
    """

    places: Points
    points: Points
    weight: float | Array
    paired: bool = True

    def matches(self, mesh: Surface, faces: Array, barycentric: Array) -> Matches:
        """This pull on a deformed `mesh`, to which its places are attached by `faces` and `barycentric`."""
        points = self.points
        shares = np.full(len(faces), 1 / len(faces))
        if not self.paired:
            gaps = cdist(locate(mesh, faces, barycentric), points)
            places = np.r_[np.arange(len(faces)), gaps.argmin(0)]
            faces, barycentric = faces[places], barycentric[places]
            shares = np.r_[shares, np.full(len(points), 1 / len(points))] / 2
            points = np.r_[points[gaps.argmin(1)], points]

        points = points.astype(np.float32)
        weights = (self.weight * shares).astype(np.float32)
        return Matches(faces, barycentric, points, np.zeros_like(points), weights)


def require_on_surface(landmarks: Mapping[str, Points], surface: Surface) -> None:
    """Landmarks in another space, or of another case, would pull the fit anywhere."""
    for name, points in landmarks.items():
        if (gap_mm := np.median(distance_to(surface, points))) > _FARTHEST * np.sqrt(surface.area):
            raise InputError(
                f"its landmark '{name}' lies {gap_mm:.0f} mm from the organ's surface. "
                "Check that the file is this case's, and whether it is LPS or RAS."
            )


def landmark_pulls(model: OrganModel, landmarks: Mapping[str, Points], cloud: Cloud) -> list[Pull]:
    """Landmarks share one weight, and the borders between parts another."""
    if unknown := sorted(set(landmarks) - set(model.landmarks)):
        known = ", ".join(name for name in model.landmarks if not name.startswith(BORDER)) or "none"
        raise InputError(f"the model has no landmark '{unknown[0]}' (it has {known}). Rename it, or train with it.")

    pulls = []
    for name, points in landmarks.items():
        kind = [other for other in model.landmarks if other.startswith(BORDER) == name.startswith(BORDER)]
        weight = (_BORDER_WEIGHT if name.startswith(BORDER) else _LANDMARK_WEIGHT) / len(kind)
        on_surface = cloud.points[cdist(thin_band(points), cloud.points).argmin(1)]
        pulls.append(Pull(model.landmarks[name], on_surface, weight, paired=False))
    return pulls


def guide_pulls(model: OrganModel, cloud: Cloud) -> list[Pull]:
    """The guide knows whole organs only."""
    if model.guide is None or not cloud.is_whole:
        return []

    few = cloud.thinned(4 * GUIDE_POINTS)
    answers = []
    for view in guide_views(model, np.c_[few.points, few.normals], _GUIDE_VIEWS):
        points = view[:, :3]
        normals = unit(view[:, 3:])
        places = model.guide(*map(model.flow.tensor, (points, normals)), Neighbours.of(points)).cpu().numpy()
        answers.append((places[::2], points[::2]))

    places, points = np.concatenate(answers, axis=1)
    return [Pull(places, points, _GUIDE_WEIGHT * emphasis(model, places))]


def guide_views(model: OrganModel, rows: Array, count: int) -> Iterator[Array]:
    """Rows that start with a position and a normal, pooled to the guide's size in several ways.

    Its answer depends a little on which points are pooled, and the mean over a few ways does not.
    """
    for rotation in Rotation.random(count, np.random.default_rng(0)):
        order = pooling_order(rotation.apply(rows[:, :3]), rows[:, 3:6], model.template.area)
        yield pooled(rows.take(order, axis=0), GUIDE_POINTS)


def emphasis(model: OrganModel, places: Points) -> Array:
    """How well the guide can know each place: best near the landmarks, since a border leaves little sign in a shape."""
    bands = [band for name, band in model.landmarks.items() if not name.startswith(BORDER)]
    gaps = cdist(places, np.concatenate(bands)).min(1) if bands else np.full(len(places), np.inf)
    return np.asarray(1 + _EMPHASIS * np.exp(-((gaps / _EMPHASIS_REACH) ** 2)))


def completion_pulls(model: OrganModel, guess: Points, cloud: Cloud, *, firm: bool) -> list[Pull]:
    """Hold what the scan does not show where a `guess` at the scaffold puts it."""
    hidden = ~cloud.shows(guess)
    weight = (1 if firm else _LOOSE_COMPLETION) * hidden.mean()
    return [Pull(model.scaffold.vertices[hidden], guess[hidden], weight)] if weight else []


def thin_band(points: Points) -> Points:
    """Every k-th point, with the smallest k that leaves few enough."""
    return points[:: -(-len(points) // _MOST_BAND_POINTS)]


def attach(mesh: Surface, points: Points) -> tuple[Array, Array]:
    """The closest point on `mesh` to each of `points`, as a triangle and barycentric coordinates in it."""
    _, faces, closest = closest_points(mesh, points)
    return faces, barycentric_coordinates(closest, mesh.vertices, mesh.faces[faces])


def locate(mesh: Surface, faces: Array, barycentric: Array) -> Points:
    """The reverse of `attach`, on any mesh with the same triangles."""
    return np.einsum("nk,nkd->nd", barycentric, mesh.vertices[mesh.faces[faces]])
