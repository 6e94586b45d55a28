"""Which organ's warp carries each point. Neighbours slide past each other, so no one map serves them all."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from hndf_med.errors import InputError
from hndf_med.geometry.distance import signed_distance
from hndf_med.geometry.spaces import Array, Points
from hndf_med.propagation.organs import MappedOrgan
from hndf_med.propagation.outline import tolerance_mm

_SLACK = 0.05  # of a distance, which only has to be compared with another


@dataclass(frozen=True, eq=False)
class Routes:
    """Points of the `source`, and in `organs` the name of the organ that each belongs to."""

    source: MappedOrgan
    points: Points
    organs: Array

    @classmethod
    def of(cls, source: MappedOrgan, points: Points, pieces: Array | None = None) -> "Routes":
        """Each point goes with the organ that it lies in or nearest to.

        `pieces` numbers each point's connected piece of a mesh. A piece that lies wholly within one organ's reach goes
        with that organ, so that it is not torn where it grazes a neighbour.
        """
        names = np.array([*source.organs, *source.lacking])
        if len(names) == 1:
            return cls(source, points, names[np.zeros(len(points), int)])

        organs = list(source.organs.values())
        distances = np.stack([signed_distance(organ.surface, points, slack=_SLACK) for organ in organs])
        nearest = _where_lacking(source, points, distances)
        if pieces is not None:
            reaches = np.array([organ.reach_mm for organ in organs])
            within_reach = np.ones((len(names), len(points)), bool)
            within_reach[: len(organs)] = distances <= reaches[:, None]
            nearest = _by_piece(nearest, pieces, within_reach)
        return cls(source, points, names[nearest])

    @property
    def used(self) -> list[str]:
        return np.unique(self.organs).tolist()

    def kept(self, target: MappedOrgan) -> Array:
        """False for the points of an organ that the source or the target lacks."""
        kept = np.isin(self.organs, [name for name in self.source.organs if name in target.organs])
        if not kept.any():
            raise InputError(f"nothing can be carried: {'; '.join(self.losses(target))}.")
        return kept

    def carried(self, target: MappedOrgan) -> Points:
        """The points in the target. Those that are not `kept` stay where they were."""
        points = self.points.copy()
        for name in self.source.organs.keys() & target.organs.keys():
            if (own := self.organs == name).any():
                points[own] = self.source.organs[name].carry(self.points[own], target.organs[name])
        return points

    def seen(self, target: MappedOrgan, carried: Points) -> Array:
        """False for the points that lie in tissue that was inferred, in the source or as `carried` to the target."""
        is_seen = np.ones(len(carried), bool)
        for name in self.source.organs.keys() & target.organs.keys():
            own = self.organs == name
            is_seen[own] = self.source.organs[name].shows(self.points[own]) & target.organs[name].shows(carried[own])
        return is_seen

    def losses(self, target: MappedOrgan) -> list[str]:
        return [
            f"{count} point(s) belong to {name} and are left out, since {lacks.case} has no mesh of it"
            for name, count in Counter(self.organs.tolist()).items()
            if (lacks := next((each for each in (self.source, target) if name not in each.organs), None))
        ]


def _where_lacking(source: MappedOrgan, points: Points, distances: Array) -> Array:
    """The number of each point's nearest organ, counting those that the source lacks after its own.

    A point outside all organs is taken to the template, which shows whether a missing organ would have been nearer.
    """
    nearest = distances.argmin(axis=0)
    if not source.lacking:
        return nearest

    for number, organ in enumerate(source.organs.values()):
        asked = np.flatnonzero((nearest == number) & (distances[number] > tolerance_mm(organ)))
        if len(asked):
            on_template = organ.to_template(points[asked])
            others = np.stack([signed_distance(template, on_template) for template in source.lacking.values()])
            nearer = others.min(axis=0) < distances[number, asked]
            nearest[asked[nearer]] = len(distances) + others.argmin(axis=0)[nearer]
    return nearest


def _by_piece(nearest: Array, pieces: Array, within_reach: Array) -> Array:
    votes = sparse.coo_array((np.ones(len(pieces)), (pieces, nearest))).toarray()
    commonest = votes.argmax(axis=1)[pieces]
    strays = np.bincount(pieces, ~within_reach[commonest, np.arange(len(pieces))])
    return np.where(strays[pieces] == 0, commonest, nearest)
