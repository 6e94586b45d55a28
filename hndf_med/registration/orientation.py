"""The 48 ways in which a header can swap and reverse the patient's axes, and how well each explains a shape."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import permutations, product
from typing import get_args

import numpy as np

from hndf_med.geometry.spaces import Affine, Array, affine_from
from hndf_med.model.organ import OrganModel
from hndf_med.registration.matching import NO_CUTS, Cloud
from hndf_med.registration.pose import SEARCH_POINTS, Pose, find_pose, rough_pose
from hndf_med.settings import Flip

AXES: tuple[Flip, ...] = get_args(Flip)
OTHER_HAND: Affine = np.diag([-1.0, 1.0, 1.0, 1.0])  # swaps left and right

# What an orientation must gain in `Pose.cost` over the upright one before it is believed: the rarer, the more.
_FLIP_PRICE = 0.0  # one axis reversed is the commonest fault of a header, and the most harmful to overlook
_TURN_PRICE = 0.06  # a quarter or half turn about one axis, as from a y-up program or from RAS
_RARE_PRICE = 0.1  # anything else

_FINALISTS = 3  # of each hand; a rough pose nearly always ranks the best one among these


@dataclass(frozen=True)
class Orientation:
    """A correction to a shape's axes: the new axis k is `signs[k]` times the old axis `axes[k]`."""

    axes: tuple[int, ...] = (0, 1, 2)
    signs: tuple[int, ...] = (1, 1, 1)

    @staticmethod
    def flipping(flip: Flip | None) -> "Orientation":
        return Orientation(signs=tuple(-1 if axis == flip else 1 for axis in AXES))

    @cached_property
    def matrix(self) -> Array:
        return np.eye(3)[list(self.axes)] * np.array(self.signs)[:, None]

    @property
    def affine(self) -> Affine:
        return affine_from(self.matrix, np.zeros(3))

    @property
    def mirrors(self) -> bool:
        return bool(np.linalg.det(self.matrix) < 0)

    @property
    def flip(self) -> Flip | None:
        """The flip that this is, if it is one."""
        return next((axis for axis in AXES if self == Orientation.flipping(axis)), None)

    @property
    def turn_axis(self) -> Flip | None:
        """The axis about which this is a quarter or half turn, if it is one."""
        kept = np.flatnonzero(self.matrix.diagonal() == 1)
        return AXES[kept[0]] if len(kept) == 1 and not self.mirrors else None

    @property
    def price(self) -> float:
        if self == UPRIGHT:
            return 0.0
        return _FLIP_PRICE if self.flip else _TURN_PRICE if self.turn_axis else _RARE_PRICE

    def after(self, first: "Orientation") -> "Orientation":
        signs = tuple(sign * first.signs[axis] for axis, sign in zip(self.axes, self.signs, strict=True))
        return Orientation(tuple(first.axes[axis] for axis in self.axes), signs)


UPRIGHT = Orientation()
LEFT_RIGHT = Orientation.flipping("left-right")
RAS = Orientation(signs=(-1, -1, 1))
ORIENTATIONS = tuple(
    Orientation(axes, signs) for axes in permutations(range(3)) for signs in product((1, -1), repeat=3)
)


@dataclass(frozen=True, eq=False)
class Explanation:
    """A shape's pose, supposing that it needs this orientation."""

    orientation: Orientation
    pose: Pose

    @property
    def cost(self) -> float:
        """The pose's own cost, plus the price of so rare a cause."""
        return self.pose.cost + self.orientation.price


def explain(model: OrganModel, cloud: Cloud, orientation: Orientation, *, any_spacing: bool = False) -> Explanation:
    """With `any_spacing`, the shape is judged at the template's proportions, and the pose is no similarity."""
    return Explanation(orientation, find_pose(model, cloud, _correction(model, cloud, orientation, any_spacing)))


def shortlist(model: OrganModel, cloud: Cloud, *, any_spacing: bool = False) -> list[Orientation]:
    """Of all orientations but the upright one, those of each hand that a rough pose finds likeliest."""

    def rough_cost(orientation: Orientation) -> float:
        return rough_pose(model, cloud, _correction(model, cloud, orientation, any_spacing)).cost + orientation.price

    ranked = sorted((each for each in ORIENTATIONS if each != UPRIGHT), key=rough_cost)
    rotations = [each for each in ranked if not each.mirrors]
    mirrors = [each for each in ranked if each.mirrors]
    return rotations[:_FINALISTS] + mirrors[:_FINALISTS]


def likeliest(explanations: Sequence[Explanation]) -> Explanation:
    return min(explanations, key=lambda each: each.cost)


@lru_cache(maxsize=4)
def symmetry(model: OrganModel) -> float:
    """From 0 to 1: how far below the cohort's usual misfit that of the template's own mirror image lies.

    It is 0 for a liver or a pancreas, and about a half for a gallbladder, whose shape says little of its orientation.
    """
    cloud = Cloud.on(model.template_mm, NO_CUTS).thinned(SEARCH_POINTS)
    misfit = min(explain(model, cloud, each).pose.misfit for each in shortlist(model, cloud) if each.mirrors)
    return max(0.0, 1 - misfit / model.norms.misfit.median)


def _correction(model: OrganModel, cloud: Cloud, orientation: Orientation, any_spacing: bool) -> Array:
    if not any_spacing:
        return orientation.matrix
    stretch = model.template_mm.vertices.std(0) / (cloud.points @ orientation.matrix.T).std(0)
    return np.asarray(stretch[:, None] * orientation.matrix)
