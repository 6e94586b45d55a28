"""What a user may ask of tetrahedra. This module is light, so that options are checked before anything is loaded."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias, get_args

from hndf_med.errors import refuse
from hndf_med.settings import as_tuple

TetrahedraFormat: TypeAlias = Literal["vtu", "inp", "feb"]
FORMATS: tuple[TetrahedraFormat, ...] = get_args(TetrahedraFormat)


@dataclass(frozen=True, kw_only=True)
class TetrahedraOptions:
    """Cases of one model that are given the same options share their nodes, elements and sets.

    Attributes:
        element_mm: The length of edges deep inside the template. Toward the surface it changes to that of the
            surface's own edges. By default it is three times those.
        quadratic: Elements of ten nodes instead of four.
        regions: Meshes or label maps that were painted on the template. Each label becomes a named set.
    """

    element_mm: float | None = None
    quadratic: bool = False
    regions: Sequence[str | Path] | str | Path = ()

    def __post_init__(self) -> None:
        refuse((self.element_mm is not None and not 0 < self.element_mm < math.inf, "`element_mm=` must be positive."))

    @property
    def region_files(self) -> list[Path]:
        return [Path(file) for file in as_tuple(self.regions)]
