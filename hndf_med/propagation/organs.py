"""The template and the patients' organs, between which points can be carried."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from hndf_med.api.folder import RegisteredFolder
from hndf_med.geometry.resampling import is_same_grid, paste
from hndf_med.geometry.seen import SeenPart
from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface, joined
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.geometry.voxelise import grid_round, mask_of
from hndf_med.geometry.voxels import bounding_box, cropped
from hndf_med.io.images import NiftiForms
from hndf_med.model.warp import Warp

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
        side: Which of a pair it is, under a paired model.
        name: The organ's name, if it is one of several.
        spacing_mm: Of the mask that is made where none was registered. By default it suits the organ's size.
        lacking: The templates of the model's organs that the case has no mesh of.
        seen_part: What its input shows, if some of the organ was inferred.
        rough_warp: A quicker form of the two maps, if there is one.
    """

    case: str | None
    surface: Surface
    to_template: Callable[[Points], Points] = np.asarray
    to_patient: Callable[[Points], Points] = np.asarray
    registered_mask: Volume | None = None
    scan: Grid | None = None
    forms: NiftiForms | None = None
    side: str = ""
    name: str = ""
    spacing_mm: Array | None = None
    lacking: Mapping[str, Surface] = field(default_factory=dict)
    seen_part: SeenPart | None = None
    rough_warp: Warp | None = None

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
            folder.sides.get(case, ""),
            seen_part=folder.seen_part(case),
            rough_warp=warp.rough,
        )

    @property
    def organs(self) -> Mapping[str, "MappedOrgan"]:
        """By name, the organs that have a map of their own."""
        return {self.name: self}

    @property
    def description(self) -> str:
        if self.case is None:
            return f"the template's {self.name}" if self.name else "the template"
        return f"the {self.name or 'organ'} of {self.case}"

    @cached_property
    def mask(self) -> Volume:
        """Never with tissue that was inferred."""
        if self.seen_part:
            return self.seen_part.mask
        return self.registered_mask or mask_of(self.surface, self.spacing_mm)

    def shows(self, points: Points) -> Array:
        """False for the points in or by tissue that was inferred."""
        return self.seen_part.shows(points) if self.seen_part else np.ones(len(points), bool)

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

    def carry_roughly(self, points: Points, target: "MappedOrgan") -> Points:
        """`carry` for the nodes of a grid, between which it will be interpolated."""
        return (target.rough_warp or target).to_patient((self.rough_warp or self).to_template(points))


@dataclass(frozen=True, eq=False)
class MappedOrgans(MappedOrgan):
    """Several organs. Their surface and mask are those of all together, and only the `parts` have maps."""

    parts: Mapping[str, MappedOrgan] = field(default_factory=dict)

    @classmethod
    def joining(cls, parts: Mapping[str, MappedOrgan], lacking: Mapping[str, Surface]) -> "MappedOrgans":
        """Masks that are made for them share the lattice that suits the largest."""
        largest = max(parts.values(), key=lambda part: part.surface.volume)
        spacing_mm = grid_round(largest.surface).spacing_mm
        scan = largest.scan
        share_scan = scan and all(part.scan and is_same_grid(part.scan, scan) for part in parts.values())
        return cls(
            largest.case,
            joined([part.surface for part in parts.values()]),
            scan=scan if share_scan else None,
            forms=largest.forms if share_scan else None,
            spacing_mm=spacing_mm,
            lacking=lacking,
            parts={name: replace(part, name=name, spacing_mm=spacing_mm) for name, part in parts.items()},
        )

    @property
    def organs(self) -> Mapping[str, MappedOrgan]:
        return self.parts

    @property
    def description(self) -> str:
        return "the template" if self.case is None else f"the organs of {self.case}"

    @property
    def grid(self) -> Grid:
        return self.scan or grid_round(self.surface, self.spacing_mm)

    @cached_property
    def mask(self) -> Volume:
        whole = Volume(np.zeros(self.grid.shape, bool, order="F"), self.grid.affine)
        for part in self.parts.values():
            paste(whole, part.mask, part.mask)
        return cropped(whole, bounding_box(whole.voxels) or (), margin=1)


def mapped(folders: Mapping[str, RegisteredFolder], case: str | None) -> MappedOrgan:
    """A case, or with None the template, from each organ's results. A lone organ's go by the empty name."""
    having = {name: folder for name, folder in folders.items() if case is None or case in folder.cases}
    if "" in folders or not having:
        return MappedOrgan.of(next(iter(folders.values())), case)  # which refuses a case that has no mesh

    lacking = {name: folder.template for name, folder in folders.items() if name not in having}
    return MappedOrgans.joining({name: MappedOrgan.of(folder, case) for name, folder in having.items()}, lacking)
