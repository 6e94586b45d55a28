"""What the layout says of one patient as a whole: the way they lie, swapped labels, and organs that are out of place.

Costs are in nats: a hypothesis's evidence, plus a price for how rarely its cause occurs.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hndf_med.model.anatomy import Anatomy
from hndf_med.model.layout import Layout
from hndf_med.registration.arrangement import Arrangement, Hypothesis, Identities
from hndf_med.registration.findings import Finding, Wording, mislabelled, misplaced
from hndf_med.registration.orientation import ORIENTATIONS, UPRIGHT, Orientation
from hndf_med.shapes.shape import Shape

_FLIP_PRICE = 3.0
_TURN_PRICE = 4.0
_RARE_PRICE = 6.0  # any other orientation
_MISLABELLING_PRICE = 2.0
_PRICE_PER_WRONG_LABEL = 1.5

_SURELY = 4.0  # the lead that settles a question; odds of about 50 to 1
_OTHER_WAY = np.radians(60)  # two rotations that are closer than this are one answer
_STRAY = 5.0  # in standard deviations, from where the other organs put one

_SITUS_INVERSUS = Orientation.flipping("left-right")
_SIDE = re.compile(r"(?<![a-z])(left|right)(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class Placement:
    """How one organ lies, if the layout can tell, and the reasons that it gives to doubt the organ."""

    orientation: Orientation | None = None
    findings: tuple[Finding, ...] = ()


def placements(
    shapes: Mapping[str, Shape],
    anatomy: Anatomy,
    *,
    situs_inversus: bool = False,
    labels: Mapping[str, Sequence[str]] | None = None,
) -> dict[str, Placement]:
    """Judge the organs together. `labels` are those that picked each organ from one input, for the advice on a swap."""
    if len(shapes) < 2 or anatomy.layout is None or not anatomy.layout.offset_spreads.any():
        return dict.fromkeys(shapes, Placement())

    may_mirror = situs_inversus or any(part.side for part in anatomy.parts)
    return _Judgement(shapes, list(anatomy.organs), anatomy.layout, may_mirror).placements(labels)


@dataclass(frozen=True, eq=False)
class _Account:
    """A hypothesis, and what would be amiss if it were true.

    Attributes:
        hypothesis: The orientation and the identities.
        orientation_price: Zero if the patient may well lie so.
        wrong_labels: For each input that is not what its label says, the organ that it is.
    """

    hypothesis: Hypothesis
    orientation_price: float
    wrong_labels: Mapping[str, str]

    @cached_property
    def cost(self) -> float:
        wrong = len(self.wrong_labels)
        labels_price = _MISLABELLING_PRICE + _PRICE_PER_WRONG_LABEL * wrong if wrong else 0
        return self.hypothesis.evidence + self.orientation_price + labels_price


class _Judgement:
    """The accounts of one patient that are worth weighing, likeliest first."""

    def __init__(self, shapes: Mapping[str, Shape], organs: list[str], layout: Layout, situs_inversus: bool) -> None:
        self._shapes = shapes
        self._organs = organs
        self._situs_inversus = situs_inversus

        # Under situs inversus, the kidney that is rightly named left lies where the mirrored layout has the right one.
        self._given: Identities = tuple(map(organs.index, shapes))
        self._named_by_side: Identities = tuple(organs.index(_other_side(organ, organs)) for organ in shapes)

        self._accounts = self._search(Arrangement.of(list(shapes.values()), layout))
        self._best = self._accounts[0]
        self._as_labelled = next(each for each in self._accounts if not each.wrong_labels)
        self._sound = next(each for each in self._accounts if not (each.wrong_labels or each.orientation_price))

    def placements(self, labels: Mapping[str, Sequence[str]] | None) -> dict[str, Placement]:
        strays = self._best.hypothesis.strays > _STRAY
        if strays.mean() > 0.5:  # no account explains the patient, so none is believed
            return dict.fromkeys(self._shapes, Placement(findings=(misplaced(),)))

        mislabellings = self._mislabellings(labels)
        result = {}
        for organ, is_stray in zip(self._shapes, strays, strict=True):
            of_patient = self._orientation_finding(self._shapes[organ]) if self._is_settled else None
            is_misplaced = is_stray or (self._is_surely_misoriented and not self._is_settled)
            of_organ = mislabellings.get(organ, misplaced() if is_misplaced else None)

            orientation = self._orientation(organ) if self._is_settled else None
            result[organ] = Placement(orientation, tuple(filter(None, (of_patient, of_organ))))
        return result

    def _search(self, arrangement: Arrangement) -> list[_Account]:
        """Try the likely identities, then swap labels for as long as that helps."""
        prices = list(map(self._price, ORIENTATIONS))
        accounts: list[_Account] = []
        tried: set[Identities] = set()
        untried = {self._given, self._named_by_side, *arrangement.guesses()}
        for _ in self._shapes:
            for identities in sorted(untried):
                by_hand = {mirrors: self._wrong_labels(identities, mirrors) for mirrors in (False, True)}
                for hypothesis, price in zip(arrangement.hypotheses(identities), prices, strict=True):
                    accounts.append(_Account(hypothesis, price, by_hand[hypothesis.orientation.mirrors]))
            accounts.sort(key=lambda account: account.cost)

            tried |= untried
            starts = accounts[0], next(each for each in accounts if not each.wrong_labels)
            untried = {each for start in starts for each in arrangement.exchanges(start.hypothesis)} - tried
            if not untried:
                break
        return accounts

    def _price(self, orientation: Orientation) -> float:
        if orientation == UPRIGHT or (self._situs_inversus and orientation == _SITUS_INVERSUS):
            return 0
        return _FLIP_PRICE if orientation.flip else _TURN_PRICE if orientation.turn_axis else _RARE_PRICE

    def _wrong_labels(self, identities: Identities, mirrors: bool) -> dict[str, str]:
        if self._situs_inversus and mirrors and identities == self._named_by_side:
            return {}
        found = zip(self._shapes, identities, strict=True)
        return {label: self._organs[number] for label, number in found if label != self._organs[number]}

    @cached_property
    def _is_settled(self) -> bool:
        """Whether the organs tell the best way of lying from every other. An orientation's rarity is no evidence."""
        best = self._best.hypothesis
        for other in self._accounts:
            rival = other.hypothesis
            is_close = other.cost < self._best.cost + _SURELY
            is_close |= rival.identities == best.identities and rival.evidence < best.evidence + _SURELY

            # This is 1 + 2 cos(angle) for two rotations, and at most 1 for a rotation and a mirroring.
            if is_close and np.vdot(best.rotation, rival.rotation) < 1 + 2 * np.cos(_OTHER_WAY):
                return False
        return True

    @property
    def _is_surely_misoriented(self) -> bool:
        return self._best.orientation_price > 0 and self._best.cost + _SURELY < self._sound.cost

    def _orientation(self, organ: str) -> Orientation:
        """An organ that is named by the side that it lies on has that side's usual hand, even in situs inversus."""
        best = self._best.hypothesis
        is_named_by_side = not self._best.wrong_labels and self._organs.index(organ) != self._identity(organ)
        return _SITUS_INVERSUS.after(best.orientation) if is_named_by_side else best.orientation

    def _identity(self, organ: str) -> int:
        return self._best.hypothesis.identities[list(self._shapes).index(organ)]

    def _orientation_finding(self, shape: Shape) -> Finding | None:
        needed = self._best.hypothesis.orientation
        wording = Wording(organ="patient", flip=shape.flip, space_assumed=shape.space_assumed)
        if not self._best.orientation_price:
            return None
        if not needed.mirrors:
            return wording.turned(needed)
        if self._situs_inversus:
            return wording.turned(_SITUS_INVERSUS.after(needed))
        return wording.mirrored(needed, surely=True, axis_known=True)

    def _mislabellings(self, labels: Mapping[str, Sequence[str]] | None) -> dict[str, Finding]:
        """The finding for each organ whose label is in doubt."""
        relabelled = next((each for each in self._accounts if each.wrong_labels), None)
        if relabelled is None or relabelled.cost > min(self._sound.cost, self._as_labelled.cost + _SURELY):
            return {}

        finding = mislabelled(
            relabelled.wrong_labels,
            labels,
            surely=relabelled.cost + _SURELY < self._sound.cost,
            or_axes=self._as_labelled.cost < relabelled.cost + _SURELY and self._as_labelled is not self._sound,
        )
        return dict.fromkeys(relabelled.wrong_labels, finding)


def _other_side(organ: str, organs: Sequence[str]) -> str:
    """The organ's partner on the other side of the body, or itself if it has none."""
    partners = (each for each in organs if each != organ and _SIDE.sub("", each) == _SIDE.sub("", organ))
    return next(partners, organ)
