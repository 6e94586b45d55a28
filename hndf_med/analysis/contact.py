"""Where neighbouring organs touch, across a cohort."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from scipy.spatial import KDTree

from hndf_med.analysis.organs import Organs
from hndf_med.geometry.distance import signed_distance
from hndf_med.geometry.spaces import Array
from hndf_med.geometry.surface import Surface
from hndf_med.threads import parallel_map

CONTACT_MM = 3.0  # about a thick slice, or the fat between two organs that press on each other
USUAL_SHARE = 0.1  # of the patients. A neighbour that touches a vertex in fewer is not shown as its neighbour.


@dataclass(frozen=True)
class ContactPair:
    """How an organ meets a neighbour, among the `patients` who have both.

    Attributes:
        organ: Whose surface is meant.
        neighbour: What lies against it.
        patients: How many have both.
        share_touching: The share of them in whom the two touch anywhere.
        median_area_mm2: The organ's area that is in contact, which is zero where they do not touch.
        median_surface_share: The same over the organ's whole area.
    """

    organ: str
    neighbour: str
    patients: int
    share_touching: float
    median_area_mm2: float
    median_surface_share: float


@dataclass(frozen=True, eq=False)
class Contact:
    """Shares of patients in whom a vertex lies within CONTACT_MM of another organ.

    Attributes:
        by_neighbour: (organs, vertices) for each organ, among the patients who have it and the vertex's own.
        share: (vertices,) for any organ, among the patients who have the vertex's own and its commonest neighbour.
        pairs: Those that touch in some patient, the largest area first.
    """

    by_neighbour: Array
    share: Array
    pairs: tuple[ContactPair, ...]

    @property
    def neighbour(self) -> Array:
        """Each vertex's commonest neighbour, counted from one, or zero if it has no usual one."""
        return np.where(self.by_neighbour.max(axis=0) >= USUAL_SHARE, self.by_neighbour.argmax(axis=0) + 1, 0)


def map_contact(patients: Sequence[Surface], seen: Array, organs: Organs) -> Contact:
    """For the `patients`' joined meshes, in true millimetres. Only the (patients, vertices) that were `seen` count."""
    has = np.logical_or.reduceat(seen, organs.starts, axis=1)

    def near(patient: int) -> Array:
        return _near(patients[patient], seen[patient], organs)

    touches = np.stack(list(parallel_map(near, range(len(patients)))))  # (patients, organs, vertices)
    by_neighbour = touches.sum(axis=0) / np.maximum(has.T.astype(int) @ seen, 1)

    # A patient who lacks the usual neighbour says nothing of whether the place touches.
    counted = seen & (has[:, by_neighbour.argmax(axis=0)] | ~by_neighbour.any(axis=0))
    share = (touches.any(axis=1) & counted).sum(axis=0) / np.maximum(counted.sum(axis=0), 1)

    areas = np.stack([patient.vertex_areas for patient in patients]) * seen
    return Contact(by_neighbour, share, _pairs(touches, has, areas, organs.vertices))


def _near(patient: Surface, seen: Array, organs: Organs) -> Array:
    """(organs, vertices), true where a vertex of another organ touches that one, and both were seen there."""
    own_organ = organs.numbers(patient) - 1
    near = np.zeros((len(organs.names), len(patient.vertices)), bool)
    for number, surface in enumerate(organs.split(patient).values()):
        reach = np.ptp(surface.vertices, axis=0) / 2 + CONTACT_MM
        in_box = (np.abs(patient.vertices - surface.box_centre) <= reach).all(axis=1)
        asked = np.flatnonzero(in_box & seen & (own_organ != number))
        if len(asked):
            close = asked[signed_distance(surface, patient.vertices[asked]) <= CONTACT_MM]
            across = KDTree(surface.vertices).query(patient.vertices[close])[1]
            near[number, close] = seen[own_organ == number][across]
    return near


def _pairs(touches: Array, has: Array, areas: Array, vertices: Mapping[str, slice]) -> tuple[ContactPair, ...]:
    pairs = []
    for (first, organ), (second, neighbour) in permutations(enumerate(vertices), 2):
        both = has[:, first] & has[:, second]
        own_areas = areas[both, vertices[organ]]
        touching_mm2 = np.sum(own_areas * touches[both, second, vertices[organ]], axis=1)
        if touching_mm2.any():
            pair = ContactPair(
                organ,
                neighbour,
                patients=int(both.sum()),
                share_touching=float(np.mean(touching_mm2 > 0)),
                median_area_mm2=float(np.median(touching_mm2)),
                median_surface_share=float(np.median(touching_mm2 / own_areas.sum(axis=1))),
            )
            pairs.append(pair)
    return tuple(sorted(pairs, key=lambda pair: (-pair.median_area_mm2, -pair.share_touching)))
