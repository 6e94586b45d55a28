"""Pack organs that were drawn apart, as a body packs them: none in another, and each against its neighbours.

The organs change by steps, from an arrangement that is sound into the drawn shapes at the drawn places, so that none
passes through another. In each round, neighbours push and pull each other toward the contact that was drawn for them.
An organ answers with a smooth displacement, first nearly rigid and then more local, and keeps its volume.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from hndf_med.generation.contacts import Gaps, organ_pairs, touch_mm
from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface
from hndf_med.model.anatomy import Anatomy
from hndf_med.model.layout import centre_of
from hndf_med.model.organ import OrganModel


class _Phase(NamedTuple):
    """Some rounds of settling.

    Attributes:
        rounds: How many.
        width: Of the kernel that smooths an organ's displacement, in its root-mean-square radii.
        reach: No neighbour pulls from further, in units of the distance at which surfaces touch.
    """

    rounds: int
    width: float
    reach: float


_PHASES = (_Phase(12, 0.8, 14), _Phase(8, 0.35, 12), _Phase(8, 0.2, 8), _Phase(8, 0.1, 4), _Phase(8, 0.07, 3))
_GROWING_ROUNDS = 8
_CONTROL_DENSITY = 7  # a kernel of width w has this over w^2 control points, which lie about w apart
_PROBES = 500  # about so many of an organ's vertices feel for its neighbours, and others in each round
_INERTIA = 0.1  # how firmly free surface stays in its place, beside surface that is pushed
_OVERLAP_WEIGHT = 1.5  # how much harder an overlap pushes than a gap pulls
_RIM_GAIN = 1.8  # above one, since the bumps within a patch hold its rim open; below two, or the rim would oscillate
_LEAST_SOFTNESS = 0.02  # in model space

# In units of the distance at which surfaces touch.
_CLEARANCE = 0.15
_RIM = 0.75  # the gap that is aimed for at a patch's rim; removing the last overlaps afterwards widens it
_MOST_PULL = 1.5  # in one round


@dataclass(frozen=True, eq=False)
class _Push:
    """Some of an organ's vertices, each with the area that it stands for and the displacement asked of it."""

    vertices: Array
    areas_mm2: Array
    displacements_mm: Points


def settled(
    anatomy: Anatomy, start: Mapping[str, Surface], drawn: Mapping[str, Surface], contacts: Array
) -> dict[str, Surface]:
    """The `drawn` organs, with these contacts of the `organ_pairs`. Slight overlaps may be left.

    Args:
        anatomy: The model, on whose meshes all the surfaces are.
        start: The same organs with no overlap, such as the templates.
        drawn: Their shapes and places.
        contacts: For each pair, the share of the smaller organ's surface that is to touch the other.
    """
    organs = {name: _Organ(anatomy.organs[name], start[name], drawn[name]) for name in drawn}
    pairs = [(organs[one], organs[other]) for one, other in organ_pairs(anatomy)]
    touching_mm = touch_mm(anatomy)

    rounds = [phase for phase in _PHASES for _ in range(phase.rounds)]
    for number, phase in enumerate(rounds):
        for organ in organs.values():
            organ.grow(min((number + 1) / _GROWING_ROUNDS, 1))
        for (one, other), contact in zip(pairs, contacts, strict=True):
            _press(one, other, contact, touching_mm, phase.reach, number)
        for organ in organs.values():
            organ.give_way(phase.width)

    for organ in organs.values():
        organ.grow(1)
    return {name: organ.surface for name, organ in organs.items()}


class _Organ:
    """One organ while it settles. Of two that meet, the one whose shape varies more in the cohort yields more."""

    def __init__(self, model: OrganModel, start: Surface, drawn: Surface) -> None:
        self.surface = start
        self.pushes: list[_Push] = []

        spread = np.sqrt(np.square(model.prior.modes).sum() / len(model.prior.mean))
        self.softness_mm = (spread + _LEAST_SOFTNESS) * float(np.linalg.norm(model.to_mm[0, :3]))

        self._start = start
        self._drawn = drawn
        self._displacements_mm = np.zeros_like(drawn.vertices)
        self._bases: dict[float, Array] = {}

    def probes(self, number: int) -> slice:
        """The vertices that feel for neighbours in this round."""
        stride = max(len(self.surface.vertices) // _PROBES, 1)
        return slice(number % stride, None, stride)

    def grow(self, share: float) -> None:
        """Take the shape and the volume that lie this share of the way to the drawn ones."""
        blend = self._start.vertices + share * (self._drawn.vertices - self._start.vertices)
        displaced = self._drawn.with_vertices(blend + self._displacements_mm)

        volume = self._start.volume + share * (self._drawn.volume - self._start.volume)
        centre = displaced.vertices.mean(0)
        scale = np.cbrt(volume / displaced.volume)
        self.surface = displaced.with_vertices(centre + scale * (displaced.vertices - centre))

    def give_way(self, width: float) -> None:
        """u = B (B^T a d) / (B^T (a + inertia A)), for pushes d on areas a, all vertices' areas A, and a basis B."""
        if width not in self._bases:
            self._bases[width] = _gaussian_basis(self._drawn, width)
        basis = self._bases[width]

        sums = np.zeros((len(basis), 4), np.float32)
        sums[:, 3] = _INERTIA * self._drawn.vertex_areas
        for push in self.pushes:
            np.add.at(sums[:, :3], push.vertices, push.areas_mm2[:, None] * push.displacements_mm)
            np.add.at(sums[:, 3], push.vertices, push.areas_mm2)

        controls = basis.T @ sums
        self._displacements_mm += basis @ (controls[:, :3] / controls[:, 3:])
        self.pushes = []


def _press(one: _Organ, other: _Organ, contact: float, touching_mm: float, reach: float, number: int) -> None:
    """Ask two organs to close or open their gap, so that the share `contact` of the first one's surface touches."""
    reach_mm = touching_mm * (reach if contact > 0 else 1)
    clearance_mm = _CLEARANCE * touching_mm
    gaps = Gaps.between(one.surface, other.surface, reach_mm, one.probes(number))

    rim_mm = min(gaps.quantile_mm(contact), reach_mm)  # the gap at the rim of the patch that is to touch
    opening_mm = max(_RIM_GAIN * (_RIM * touching_mm - rim_mm), -_MOST_PULL * touching_mm)
    lacking_mm = np.maximum(opening_mm, clearance_mm - gaps.lengths_mm)
    _push_apart(one, other, gaps, lacking_mm, gaps.lengths_mm < max(rim_mm, touching_mm))

    # A thin edge of the other organ can reach far into the first, whose own vertices then lie only just inside it.
    if gaps.lengths_mm.min(initial=np.inf) < touching_mm:
        back = Gaps.between(other.surface, one.surface, 0, other.probes(number))
        _push_apart(other, one, back, clearance_mm - back.lengths_mm, back.lengths_mm < 0)


def _push_apart(one: _Organ, other: _Organ, gaps: Gaps, lengths_mm: Array, is_felt: Array) -> None:
    """Widen the gaps that are felt by these lengths. A negative length narrows its gap."""
    areas_mm2 = one.surface.area * (gaps.shares * np.where(gaps.lengths_mm < 0, _OVERLAP_WEIGHT, 1))[is_felt]
    partings_mm = (lengths_mm[:, None] * gaps.directions)[is_felt]

    share = one.softness_mm / (one.softness_mm + other.softness_mm)
    one.pushes.append(_Push(gaps.vertices[is_felt], areas_mm2, share * partings_mm))
    other.pushes.append(_Push(gaps.opposite[is_felt], areas_mm2, (share - 1) * partings_mm))


def _gaussian_basis(surface: Surface, width: float) -> Array:
    """(vertices, controls) weights that sum to one. They go by distance in space, so a thin part bends as a whole."""
    points = surface.vertices - centre_of(surface)
    points /= width * np.sqrt(np.square(points).sum(1).mean())

    stride = max(int(len(points) * width**2 / _CONTROL_DENSITY), 1)
    squares = cdist(points, points[::stride], "sqeuclidean").astype(np.float32)
    weights = np.exp(-(squares - squares.min(1, keepdims=True)).clip(max=60) / 2)
    return np.asarray(weights / weights.sum(1, keepdims=True))
