"""Reasons to doubt a shape, and the words and remedy for each."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Points
from hndf_med.registration.orientation import RAS, Orientation
from hndf_med.settings import Flip
from hndf_med.shapes.cuts import ENDS
from hndf_med.shapes.pieces import counted

Kind = Literal[
    "mirrored",
    "may be mirrored",
    "turned",
    "needless flip",
    "unsure",
    "unlike",
    "size",
    "proportions",
    "holes",
    "incomplete",
    "leak",
    "mislabelled",
    "may be mislabelled",
    "misplaced",
    "overlap",
    "inside",
]

_REFUSED: tuple[Kind, ...] = ("mirrored", "mislabelled", "inside")
_NAMED_DIRECTION = 0.6  # of an offset's largest component: one that is as large is named too


@dataclass(frozen=True)
class Finding:
    """A reason to doubt a shape. `message` is one line for the user, with the remedy."""

    kind: Kind
    message: str

    @property
    def refuses(self) -> bool:
        """Whether a fit could only be wrong."""
        return self.kind in _REFUSED


@dataclass(frozen=True, kw_only=True)
class Wording:
    """Makes the findings for one shape. Advice is about the user's file, so it allows for how that was read.

    Attributes:
        organ: The model's organ.
        flip: The flip that was applied in reading.
        space_assumed: The shape is a mesh that was taken as LPS for want of a tag.
    """

    organ: str
    flip: Flip | None = None
    space_assumed: bool = False

    def unlike(self) -> Finding:
        return Finding("unlike", f"does not look like the model's {self.organ}: check the label and the model")

    def size(self, volume_ml: float, usual_ml: float) -> Finding:
        sizes = f"{volume_ml:.4g} mL, where about {usual_ml:.4g} mL is usual"
        advice = "check the spacing and the label"
        return Finding("size", f"has an implausible size for the model's {self.organ} ({sizes}): {advice}")

    def flat(self) -> Finding:
        message = f"is implausibly flat for the model's {self.organ}: check the spacing and the label"
        return Finding("proportions", message)

    def tall(self, ratio: float) -> Finding:
        height = f"{ratio:.1f} times as tall as the model's {self.organ}"
        return Finding("proportions", f"is {height}, which is implausible: check the slice spacing")

    def unsure(self) -> Finding:
        causes = "it may be incomplete or unusual, or its header may have the axes wrong"
        message = f"does not clearly lie as the model's {self.organ} does: {causes}, so compare the mesh with the scan"
        return Finding("unsure", message)

    def unsure_side(self) -> Finding:
        return Finding("unsure", f"fits a left and a right {self.organ} about equally: check its side against the scan")

    def holes(self, found: int, expected: int) -> Finding:
        counts = f"has {counted(found, 'hole')} where the model's {self.organ} has {expected or 'none'}"
        if found > expected:
            return Finding("holes", f"{counts}, so the mesh spans a hole or cuts the ring round it: look at the mesh")
        return Finding("holes", f"{counts}, so the mesh has a tunnel or a bridge that is not there: look at the mesh")

    def incomplete(self, missing_ml: float, whole_ml: float, offset_mm: Points) -> Finding:
        """`offset_mm` leads from the organ's middle to that of the missing part."""
        loss = f"about {_rough(missing_ml)} of {_rough(whole_ml)} mL is missing, in its {_direction(offset_mm)} part"
        advice = "the mesh is inferred there and marked as not seen, so compare it with the scan"
        return Finding("incomplete", f"seems incomplete ({loss}): {advice}")

    def leak(self, leak_ml: float, offset_mm: Points) -> Finding:
        excess = f"about {_rough(leak_ml)} mL too much, on its {_direction(offset_mm)} side"
        advice = "it is marked as suspect, and the mesh leaves it out only with `repair=True`, so compare with the scan"
        return Finding("leak", f"seems to leak into a neighbour ({excess}): {advice}")

    def needless_flip(self) -> Finding:
        advice = "drop it, unless the header is known to need it"
        return Finding("needless flip", f"does not fit clearly better for `flip='{self.flip}'`: {advice}")

    def turned(self, needed: Orientation) -> Finding:
        """For a shape that was fitted in the orientation `needed`."""
        turn = "onto other axes"
        if needed.turn_axis:
            turn = f"{'half' if np.trace(needed.matrix) < 0 else 'a quarter'} round the {needed.turn_axis} axis"

        if better := self._of_file(needed).flip:
            advice = f"it needs `flip='{better}'` in place of `flip='{self.flip}'`"
        elif needed == RAS and self.space_assumed:
            advice = "the mesh does not state its space and seems to be RAS, so give `input_space='RAS'`"
        else:
            advice = "check the orientation that the file states"
        return Finding("turned", f"seems to lie turned {turn}, and was fitted that way: {advice}")

    def mirrored(self, needed: Orientation, *, surely: bool, axis_known: bool) -> Finding:
        """For a shape that a mirroring orientation explains best. Without `axis_known`, another is nearly as good."""
        of_file = self._of_file(needed)
        flip = of_file.flip if axis_known else None
        if not of_file.mirrors:
            state = f"mirrored by `flip='{self.flip}'`"
            advice = "drop that option"
        elif flip:
            state = f"mirrored ({flip})"
            advice = f"mend the header with `flip='{flip}'`"
        else:
            state = "mirrored, and its shape does not tell which `flip=` would mend that"
            advice = "correct the header's orientation from the scan"

        if not surely:
            return Finding("may be mirrored", f"may be {state}: if the scan shows that it is, {advice}")
        if of_file.mirrors:
            advice += ", or accept anatomy that truly is mirrored with `situs_inversus=True`"
        return Finding("mirrored", f"the {self.organ} is {state}. {advice[0].upper()}{advice[1:]}.")

    def _of_file(self, needed: Orientation) -> Orientation:
        """What the file needs as it stands, if the shape as it was read needs `needed`."""
        return needed.after(Orientation.flipping(self.flip))


def _direction(offset: Points) -> str:
    """An LPS offset in words, such as "upper left"."""
    named = np.flatnonzero(np.abs(offset) >= _NAMED_DIRECTION * np.abs(offset).max())
    return " ".join(ENDS[axis][int(offset[axis] > 0)] for axis in named[::-1])


def _rough(value: float) -> str:
    """To two figures, and never with an exponent."""
    return f"{float(f'{value:.2g}'):g}"


def warnings_of(findings: Iterable[Finding]) -> list[str]:
    """The findings' messages. The first one that refuses the shape is raised."""
    warnings = []
    for finding in findings:
        if finding.refuses:
            raise InputError(finding.message)
        warnings.append(finding.message)
    return warnings


def misplaced() -> Finding:
    advice = "check its label, and that all the inputs are in one scan's coordinates with the right orientation"
    return Finding("misplaced", f"does not lie where the model expects it among the other organs: {advice}")


def mislabelled(
    truly: Mapping[str, str], labels: Mapping[str, Sequence[str]] | None, *, surely: bool, or_axes: bool
) -> Finding:
    """For inputs that are `truly` other organs than their labels say.

    Args:
        truly: From the organ that an input was given as, to the one that it is.
        labels: What picked each organ from the one input. None if each organ had an input of its own.
        surely: Whether the labels cannot be right as the patient lies.
        or_axes: Whether a header with wrong axes would explain the organs' places about as well.
    """
    if len(truly) == 2 and set(truly) == set(truly.values()):
        state = f"{' and '.join(truly)} {'seem to' if surely else 'may'} be swapped"
    else:
        renames = ", ".join(f"{given} is {organ}" for given, organ in truly.items())
        state = f"the labels {'seem to' if surely else 'may'} be mixed up ({renames})"

    advice = "give each input under its right name"
    if labels:
        kept = {organ: words for organ, words in labels.items() if organ not in {*truly, *truly.values()}}
        mended = kept | {organ: labels[given] for given, organ in truly.items()}
        in_order = [organ for organ in {**labels, **mended} if organ in mended]
        advice = f"give `label={[f'{organ}=' + '+'.join(mended[organ]) for organ in in_order]}` for this case"

    if or_axes:
        state += ", unless the header mirrors or turns the patient, which so few organs cannot tell"
    if or_axes or not surely:
        advice = f"if the scan shows that the labels are wrong, {advice}"
    if surely:
        return Finding("mislabelled", f"{state}. {advice[0].upper()}{advice[1:]}.")
    return Finding("may be mislabelled", f"{state}: {advice}")
