"""Which of a mask's or a mesh's separate pieces is the organ."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Array, Points
from hndf_med.settings import Side

SPECKS = 0.05  # dropping more than this share of the organ's volume needs a look

_OTHER_SIDE = 0.1  # the least share of the largest piece that can be the other side's organ
_APART = 1.55  # between their centres, in widths. Kidneys are 1.7 or more apart, a broken pancreas's ends up to 1.4
_LEVEL = 0.3  # the greatest slope of the line between two bones or lungs, which nearly touch
_ALIKE = 0.75  # the least ratio of their proportions


@dataclass(frozen=True)
class PieceChoice:
    """The piece that is the organ, and those that were left out of it. The other side's organ is neither."""

    piece: int
    dropped: tuple[int, ...] = ()
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def choose_piece(volumes_mm3: Array, outline_of: Callable[[int], Points], *, side: Side | None = None) -> PieceChoice:
    """The largest piece, or with `side` the one on the patient's left or right.

    Args:
        volumes_mm3: Of each piece. Those of no volume are ignored.
        outline_of: Gives points on a piece's surface, in LPS millimetres.
        side: Which of the two largest pieces to take.
    """
    if side not in (None, "left", "right"):
        raise InputError(f"the side '{side}' is unknown. Use left or right.")
    kept, *others = (int(piece) for piece in np.argsort(-volumes_mm3, kind="stable") if volumes_mm3[piece] > 0)
    has_two = bool(others) and volumes_mm3[others[0]] >= _OTHER_SIDE * volumes_mm3[kept]
    lie_as_pair = has_two and is_pair(outline_of(kept), outline_of(others[0]))

    warnings = []
    notes = []
    if side and not has_two:
        warnings.append(f"there is only one large piece, so it may not be the {side} one: check, and drop `side=`")
    elif side:
        right, left = sorted((kept, others.pop(0)), key=lambda piece: outline_of(piece)[:, 0].mean())
        kept = left if side == "left" else right
        notes.append(f"took the {side} one of two pieces")
        if not lie_as_pair:
            warnings.append(
                "the two large pieces do not lie as a left and a right organ do, and may be one organ with a gap: "
                "if so, join them in the segmentation, and drop `side=`"
            )

    kept_ml = volumes_mm3[kept] / 1000
    others_ml = volumes_mm3[others] / 1000
    if others_ml.sum() > SPECKS * kept_ml:
        warnings.append(_left_out(kept_ml, others_ml, can_choose_side=lie_as_pair and not side))
    elif others:
        notes.append(f"dropped {counted(len(others), 'speck')} ({others_ml.sum():.2g} mL)")
    return PieceChoice(kept, tuple(others), tuple(warnings), tuple(notes))


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def is_pair(first: Points, second: Points) -> bool:
    """Whether two outlines lie as paired organs do: left and right, and either well apart or level and alike."""
    sideways, *other_ways = np.abs(first.mean(0) - second.mean(0))
    off_level = np.linalg.norm(other_ways)
    extents = np.array([np.ptp(first, axis=0), np.ptp(second, axis=0)])
    if sideways > max(off_level, _APART * extents[:, 0].mean()):
        return True

    proportions = extents / extents.sum(axis=1, keepdims=True)
    return bool(off_level < _LEVEL * sideways and (proportions.min(0) > _ALIKE * proportions.max(0)).all())


def _left_out(kept_ml: float, others_ml: Array, *, can_choose_side: bool) -> str:
    if others_ml[0] <= SPECKS * kept_ml:
        share = others_ml.sum() / kept_ml
        return f"{len(others_ml)} stray pieces, {share:.0%} of the organ, were left out: check the segmentation"

    remedy = "join them in the segmentation, or erase the one that is not the organ"
    if can_choose_side:
        remedy = "for a paired organ choose `side='left'` or `side='right'`, or else join them in the segmentation"
    return (
        f"there are two large pieces, of {kept_ml:.4g} and {others_ml[0]:.4g} mL, and the second was left out: {remedy}"
    )
