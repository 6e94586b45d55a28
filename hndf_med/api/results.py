"""What a model gives: its template's mesh in the form of one patient, or of one synthetic organ."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from hndf_med.api.display import as_html, as_pyvista
from hndf_med.api.precision import fitting_mode
from hndf_med.errors import refuse
from hndf_med.geometry.resampling import resampled
from hndf_med.geometry.seen import SeenPart
from hndf_med.geometry.spaces import Array
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.geometry.voxelise import grid_round, mask_of
from hndf_med.model.organ import CaseSide
from hndf_med.model.warp import Warp
from hndf_med.registration.exports import vertex_values
from hndf_med.registration.masks import result_mask, seen_part
from hndf_med.registration.register import Fit
from hndf_med.settings import Space
from hndf_med.shapes.shape import Shape
from hndf_med.volumetric.carry import carry
from hndf_med.volumetric.options import TetrahedraOptions
from hndf_med.volumetric.sets import with_inferred
from hndf_med.volumetric.template import volume_template
from hndf_med.volumetric.tetrahedra import Tetrahedra

if TYPE_CHECKING:
    from pyvista import PolyData

# Voxels' sides as shares of the template's length. The finest keeps a mask under a billion voxels.
_FINEST_SPACING = 0.001
_COARSEST_SPACING = 0.1


@dataclass(frozen=True)
class Scores:
    """How well a mesh fits its input, within the scan, and the whole mesh's size.

    Attributes:
        dice: The overlap with the cleaned input.
        assd_mm: The mean distance between the two surfaces, both ways.
        volume_ml: What the mesh encloses.
        area_cm2: The mesh's area.
        seen_volume_ml: What the input shows of the mesh. `volume_ml` also holds whatever was inferred.
    """

    dice: float
    assd_mm: float
    volume_ml: float
    area_cm2: float
    seen_volume_ml: float


class _Warped:
    """What follows from a result's warp alone."""

    if TYPE_CHECKING:

        @property
        def warp(self) -> Warp: ...

    @property
    def seen_part(self) -> SeenPart | None:
        """None, since nothing of a synthetic organ is hidden."""
        return None

    def tetrahedra(
        self,
        *,
        element_mm: float | None = None,
        quadratic: bool = False,
        regions: Sequence[str | Path] | str | Path = (),
    ) -> Tetrahedra:
        """The organ filled with the template's tetrahedra, none of them inverted. See `Model.tetrahedra`."""
        options = TetrahedraOptions(element_mm=element_mm, quadratic=quadratic, regions=regions)
        with fitting_mode():
            mesh = carry(volume_template(self.warp.model, options), self.warp, self.warp.surface())
        return with_inferred(mesh, self.seen_part)


@dataclass(frozen=True, eq=False, repr=False)
class Registration(_Warped):
    """The template, carried to one patient. Coordinates are the scan's LPS millimetres.

    Attributes:
        shape: The input, as it was read and cleaned.
        fit: What the solver found. The properties below give its parts.
        is_repaired: Whether it was asked to follow the model where the input is suspect.
    """

    shape: Shape
    fit: Fit
    is_repaired: bool = False

    @property
    def status(self) -> Literal["ok", "warning"]:
        """With "warning", look at the mesh before you use it."""
        return "warning" if self.warnings else "ok"

    @property
    def warnings(self) -> tuple[str, ...]:
        """Reasons not to trust the result."""
        return self.fit.warnings

    @property
    def notes(self) -> tuple[str, ...]:
        """Harmless things that cleaning did."""
        return self.shape.notes

    @property
    def surface(self) -> Surface:
        """The template's triangles on the patient. No two cross. Of a pair's other hand, each is reversed."""
        return self.fit.outward_surface

    @property
    def side(self) -> CaseSide:
        """Which of a pair this is. Empty unless the model is paired."""
        return self.fit.side

    @property
    def warp(self) -> Warp:
        """The map between the template and the patient, for any points in or near the organ."""
        return self.fit.warp

    @property
    def distance_mm(self) -> Array:
        """From each vertex to the input's surface."""
        return self.fit.distance_mm

    @property
    def seen(self) -> Array:
        """For each vertex, whether the input shows the organ's own surface there. The rest are inferred."""
        return self.fit.seen

    @property
    def suspect(self) -> Array:
        """For each vertex, from 0 to 1, how likely it is that the input is wrong there."""
        return self.fit.suspect

    @property
    def plausibility(self) -> float:
        """The share of sound organs that look less sound than the input does."""
        return self.fit.plausibility

    @property
    def dice(self) -> float:
        """The mesh's overlap with the cleaned input."""
        return self.fit.dice

    @property
    def assd_mm(self) -> float:
        """The mean distance between the mesh and the input's surface, both ways."""
        return self.fit.assd_mm

    @cached_property
    def seen_part(self) -> SeenPart | None:
        """What tells the tissue that was seen from that which was inferred. None if all of it was seen."""
        return seen_part(self.shape, self.fit)

    @property
    def scores(self) -> Scores:
        """The overlap with the input, the distance from it, and the volumes and the area."""
        seen_ml = self.seen_part.volume_ml if self.seen_part else self.shape.volume_ml
        return Scores(self.dice, self.assd_mm, self.surface.volume / 1000, self.surface.area / 100, seen_ml)

    @cached_property
    def mask(self) -> Volume:
        """The organ as 0 and 1 on the input's whole grid. A mesh has no grid, and gets a fine upright one.

        It is the mesh, without any part that the cleaned input lacks. If it `is_repaired`, it is the cleaned input,
        but for where that is suspect.
        """
        grid = self.shape.grid or grid_round(self.surface)
        return _as_labels(Volume(resampled(self.cropped_mask(grid), grid), grid.affine))

    def cropped_mask(self, grid: Grid) -> Volume:
        """The same as booleans, in the box of any grid that holds the organ."""
        return result_mask(self.shape, self.fit, grid, is_repaired=self.is_repaired)

    def to_pyvista(self, space: Space = "LPS") -> "PolyData":
        """The mesh with `distance_mm`, `seen`, `suspect` and outward normals, tagged with its space."""
        return as_pyvista(self.surface, vertex_values(self.fit), space)

    def __repr__(self) -> str:
        return f"Registration({self._summary}, warnings={self.warnings})"

    def _repr_html_(self) -> str:
        return as_html(self.surface, f"{self.shape.name}: {self._summary}", self.warnings)

    @property
    def _summary(self) -> str:
        return f"{self.status}, Dice {self.dice:.3f}, {self.assd_mm:.2f} mm, {self.scores.volume_ml:.4g} mL"


@dataclass(frozen=True, eq=False, repr=False)
class Sample(_Warped):
    """A synthetic organ, centred on the origin of LPS and lying as organs lie in a scanner.

    Attributes:
        surface: The template's triangles. No two cross.
        warp: The map between the template and this organ.
        remedies: How often the flow was eased to keep triangles from crossing.
        redraws: How many draws before this one were turned down.
    """

    surface: Surface
    warp: Warp
    remedies: int = 0
    redraws: int = 0

    def mask(self, spacing_mm: Sequence[float] | float) -> Volume:
        """The organ as 0 and 1 on an upright grid, whose voxel size is one number, or three for x, y and z."""
        return _as_labels(mask_of(self.surface, checked_spacing(spacing_mm, self.warp.model.template_mm)))

    def to_pyvista(self, space: Space = "LPS") -> "PolyData":
        """The mesh with outward normals, tagged with its space."""
        return as_pyvista(self.surface, {}, space)

    def __repr__(self) -> str:
        return f"Sample({self.surface.volume / 1000:.4g} mL)"

    def _repr_html_(self) -> str:
        return as_html(self.surface, f"A synthetic {self.warp.model.organ} of {self.surface.volume / 1000:.4g} mL")


def checked_spacing(spacing_mm: Sequence[float] | float, template: Surface) -> Array:
    """A voxel size at which the template's organ can be drawn."""
    spacing = np.ravel(spacing_mm)
    length_mm = np.ptp(template.vertices, axis=0).max()
    finest_mm = _FINEST_SPACING * length_mm
    coarsest_mm = _COARSEST_SPACING * length_mm
    refuse(
        (len(spacing) not in (1, 3), "`spacing_mm=` takes one number or three."),
        (
            not all(finest_mm <= side < coarsest_mm for side in spacing),
            f"`spacing_mm=` is from {finest_mm:.2g} to {coarsest_mm:.2g} for this model.",
        ),
    )
    return spacing


def _as_labels(mask: Volume) -> Volume:
    return Volume(mask.voxels.view(np.uint8), mask.affine)
