"""What a user says about how to read an input."""

from dataclasses import dataclass
from typing import get_args

from hndf_med.errors import InputError
from hndf_med.settings import Flip, Side, Space


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to get one organ out of a mask or a mesh.

    Attributes:
        labels: Numbers or names to join into one organ, or "all".
        ignore: Numbers or names of labels, such as a tumour's, in and against which the surface is not the organ's own.
        organ: The name to look for when no labels are given and the input names its segments.
        side: Which of two large pieces to take, such as the patient's own left kidney. It is taken after the flip.
        flip: The direction in which the header is mirrored. The image is mirrored back about its middle.
        input_space: The coordinates of a mesh that does not state its own. LPS if not given.
    """

    labels: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    organ: str | None = None
    side: Side | None = None
    flip: Flip | None = None
    input_space: Space | None = None

    def __post_init__(self) -> None:
        for noun, value, kind in (
            ("side", self.side, Side),
            ("flip", self.flip, Flip),
            ("space", self.input_space, Space),
        ):
            if value is not None and value not in get_args(kind):
                raise InputError(f"the {noun} '{value}' is unknown. Use one of {', '.join(get_args(kind))}.")
