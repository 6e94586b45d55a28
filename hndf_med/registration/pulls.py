"""What is known of the correspondence beforehand: places on the template, and where in the patient they belong."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from hndf_med.errors import InputError
from hndf_med.geometry.distance import closest_points, distance_to
from hndf_med.geometry.nearest import oriented, spatial_order
from hndf_med.geometry.spaces import Array, Points, unit
from hndf_med.geometry.surface import Surface
from hndf_med.model.guide import GUIDE_POINTS, Neighbours
from hndf_med.model.organ import OrganModel
from hndf_med.registration.energy import Matches
from hndf_med.registration.matching import Cloud, blends_of, seen

BORDER = "border "  # starts the name of the band where two parts meet

_MOST_BAND_POINTS = 128
_FARTHEST = 0.05  # of the root of the area: 15 mm on a liver
_LANDMARK_WEIGHT, _BORDER_WEIGHT, _GUIDE_WEIGHT = 0.1, 0.1, 0.05
_EMPHASIS, _EMPHASIS_REACH = 6.0, 0.15
_GUIDE_VIEWS = 6
_LOOSE_COMPLETION = 0.06


@dataclass(frozen=True, eq=False)
class Pull:
    """Draws `places` on the template toward `points`, all in model space.

    When `paired`, place i belongs at point i. Otherwise the two are bands, and each is drawn to the other's nearest.
    """

    places: Points
    points: Points
    weight: float | Array
    paired: bool = True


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
    if model.guide is None or len(cloud.cuts):
        return []
    few, pulls = cloud.thinned(4 * GUIDE_POINTS), []
    for view in guide_views(model, np.c_[few.points, few.normals], _GUIDE_VIEWS):
        points, normals = view[:, :3], unit(view[:, 3:])
        places = model.guide(*map(model.flow.tensor, (points, normals)), Neighbours.of(points)).cpu().numpy()
        pulls.append(Pull(places[::2], points[::2], _GUIDE_WEIGHT / _GUIDE_VIEWS * emphasis(model, places[::2])))
    return pulls


def guide_views(model: OrganModel, rows: Array, count: int) -> Iterator[Array]:
    """Rows that start with a position and a normal, pooled to the guide's size in several ways.

    Its answer depends a little on which points are pooled, and the mean over a few ways does not.
    """
    for turn in Rotation.random(count, np.random.default_rng(0)):
        order = spatial_order(oriented(turn.apply(rows[:, :3]), rows[:, 3:6], 0.01 * np.sqrt(model.template.area)))
        yield rows[order].reshape(GUIDE_POINTS, -1, rows.shape[1]).mean(1)


def emphasis(model: OrganModel, places: Points) -> Array:
    """How well the guide can know each place: best near the landmarks, since a border leaves little sign in a shape."""
    bands = [band for name, band in model.landmarks.items() if not name.startswith(BORDER)]
    gaps = cdist(places, np.concatenate(bands)).min(1) if bands else np.full(len(places), np.inf)
    return np.asarray(1 + _EMPHASIS * np.exp(-((gaps / _EMPHASIS_REACH) ** 2)))


def completion_pulls(model: OrganModel, guess: Points, cloud: Cloud, *, firm: bool) -> list[Pull]:
    """Hold what the scan does not show where a `guess` at the scaffold puts it."""
    hidden = ~seen(guess, cloud.cuts)
    weight = (1 if firm else _LOOSE_COMPLETION) * hidden.mean()
    return [Pull(model.scaffold.vertices[hidden], guess[hidden], weight)] if weight else []


def thin_band(points: Points) -> Points:
    return points[:: -(-len(points) // _MOST_BAND_POINTS)]


def attach(mesh: Surface, points: Points) -> tuple[Array, Array]:
    """The triangle nearest to each point, and the blend of its corners that is."""
    _, faces, feet = closest_points(mesh, points)
    return faces, blends_of(feet.astype(np.float32), mesh.vertices.astype(np.float32), mesh.faces[faces])


def locate(mesh: Surface, faces: Array, blends: Array) -> Points:
    """The reverse of `attach`, on any mesh with the same triangles."""
    return np.einsum("nk,nkd->nd", blends, mesh.vertices[mesh.faces[faces]])


class Puller:
    """Turns pulls into matches on one mesh of the template."""

    def __init__(self, template: Surface, pulls: Sequence[Pull]) -> None:
        self._attached = [(pull, *attach(template, pull.places)) for pull in pulls]

    def __call__(self, deformed: Surface) -> list[Matches]:
        matches = []
        for pull, faces, blends in self._attached:
            points, shares = pull.points, np.full(len(faces), 1 / len(faces))
            if not pull.paired:
                gaps = cdist(locate(deformed, faces, blends), points)
                ours = np.r_[np.arange(len(faces)), gaps.argmin(0)]
                shares = np.r_[shares, np.full(len(points), 1 / len(points))] / 2
                faces, blends, points = faces[ours], blends[ours], np.r_[points[gaps.argmin(1)], points]
            points, weights = points.astype(np.float32), (pull.weight * shares).astype(np.float32)
            matches.append(Matches(faces, blends, points, np.zeros_like(points), weights))
        return matches
