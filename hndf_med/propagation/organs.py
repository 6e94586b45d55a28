"""The template and the patients' organs, between which points can be carried."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hndf_med.geometry.spaces import Points
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.geometry.voxelise import mask_of
from hndf_med.io.images import NiftiForms
from hndf_med.registration.folder import RegisteredFolder

TEMPLATE = "template"

_REACH = 0.1  # of the organ's length. Further out, the flow has seen nothing that it could match.


@dataclass(frozen=True, eq=False)
class MappedOrgan:
    """One organ, and its map to and from the template.

    Attributes:
        case: Its name, or None for the template itself.
        surface: The mesh with the template's triangles.
        to_template: Carries points from here to the template.
        to_patient: Carries them back.
        registered_mask: The patient's own mask, cropped, if the input was one.
        scan: That mask's whole grid.
        forms: Its qform and sform, if they differ.
    """

    case: str | None
    surface: Surface
    to_template: Callable[[Points], Points] = np.asarray
    to_patient: Callable[[Points], Points] = np.asarray
    registered_mask: Volume | None = None
    scan: Grid | None = None
    forms: NiftiForms | None = None

    @classmethod
    def of(cls, folder: RegisteredFolder, case: str | None) -> "MappedOrgan":
        if case is None:
            return cls(None, folder.template)
        warp = folder.warp(case)
        return cls(
            case,
            folder.surface(case),
            warp.to_template,
            warp.to_patient,
            folder.mask(case),
            folder.grid(case),
            folder.forms(case),
        )

    @property
    def description(self) -> str:
        return "the template" if self.case is None else f"the organ of {self.case}"

    @cached_property
    def mask(self) -> Volume:
        return self.registered_mask or mask_of(self.surface)

    @property
    def grid(self) -> Grid:
        """Where volumes that arrive here are written."""
        return self.scan or self.mask.grid

    @property
    def length_mm(self) -> float:
        """The longest side of the box round the organ."""
        return float(np.ptp(self.surface.vertices, axis=0).max())

    @property
    def reach_mm(self) -> float:
        """How far outside the organ its map can be trusted."""
        return _REACH * self.length_mm

    def carry(self, points: Points, target: "MappedOrgan") -> Points:
        return target.to_patient(self.to_template(points))
