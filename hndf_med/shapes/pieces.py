"""Which of a mask's or a mesh's separate pieces is the organ."""

from dataclasses import dataclass

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Array, Points
from hndf_med.settings import Side

SPECKS = 0.05  # dropping more than this share of the organ's volume needs a look
_PAIRED = 0.1  # the least share of the largest piece that can be the other side's organ


@dataclass(frozen=True)
class Choice:
    piece: int
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def choose_piece(volumes_mm3: Array, centres: Points, *, side: Side | None = None) -> Choice:
    """The largest piece, or with `side` the one on the patient's left or right. Pieces of no volume are ignored."""
    volumes = volumes_mm3 / 1000
    by_size = [int(piece) for piece in np.argsort(-volumes, kind="stable") if volumes[piece] > 0]
    kept, others, notes = by_size[0], by_size[1:], []
    if side is not None:
        if side not in ("left", "right"):
            raise InputError(f"the side '{side}' is unknown. Use left or right.")
        if not others or volumes[others[0]] < _PAIRED * volumes[kept]:
            return Choice(
                kept, (f"there is only one large piece, so it may not be the {side} one: check, and drop --side",)
            )
        right, left = sorted(by_size[:2], key=lambda piece: centres[piece, 0])
        kept, others = left if side == "left" else right, by_size[2:]
        notes.append(f"took the {side} one of two pieces")
    dropped, size = volumes[others].sum(), volumes[kept]
    if dropped <= SPECKS * size:
        notes += [f"dropped {counted(len(others), 'speck')} ({dropped:.2g} mL)"] if others else []
        return Choice(kept, (), tuple(notes))
    if volumes[others[0]] > SPECKS * size:
        warning = (
            f"there are two large pieces, of {size:.4g} and {volumes[others[0]]:.4g} mL, and the second was left out: "
            "for a paired organ choose --side left or --side right, and otherwise join them in the segmentation"
        )
    else:
        warning = (
            f"{len(others)} stray pieces, {dropped / size:.0%} of the organ, were left out: check the segmentation"
        )
    return Choice(kept, (warning,), tuple(notes))


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
