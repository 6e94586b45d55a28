"""New sound patients, made from a cohort's own surfaces."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hndf_med.geometry.spaces import Points, unit
from hndf_med.geometry.surface import Surface
from hndf_med.model.descriptors import PATCHES, Patches, dot, kernel_means, rows
from hndf_med.model.organ import OrganModel
from hndf_med.registration.matching import NO_CUTS, Cloud
from hndf_med.registration.pulls import attach, locate
from hndf_med.training.damage.chance import Chance, rotation

_HANDLE_STRIDE = 8  # one of so many of the scaffold's vertices is a handle by which a case is bent
_TREND_WIDTH = 2.0  # in spacings, of the kernel that gives the handles
_BEND_WIDTH = 3.0  # and of the one that spreads their motion
_STEP = 0.003  # along the tangents, which are carried as points


class Specimen(NamedTuple):
    """A sound organ's patches in millimetres, the places on the template where they belong, and its area."""

    points: Tensor
    normals: Tensor
    places: Tensor
    area_mm2: Tensor

    @staticmethod
    def of(model: OrganModel, surface: Surface, scaffold_mm: Points) -> "Specimen":
        """`scaffold_mm` has been fitted to `surface`."""
        cloud = Cloud.on(surface, NO_CUTS).thinned(PATCHES)
        places = locate(model.scaffold, *attach(model.scaffold.with_vertices(scaffold_mm), cloud.points))
        parts = cloud.points - cloud.points.mean(0), unit(cloud.normals), places, surface.area
        return Specimen(*(torch.tensor(part, dtype=torch.float32) for part in parts))


class Population:
    """A patient is a real case, bent so that part of its departure from the mean gives way to that of two others.

    Some are tiny or huge, wasted, or swollen by a tumour, which is unusual and no damage.
    """

    def __init__(self, model: OrganModel, specimens: Sequence[Specimen], device: torch.device) -> None:
        points, normals, self._places, areas = (torch.stack(each).to(device) for each in zip(*specimens, strict=True))
        self.template = Patches.of(model.scaffold, device)
        self.from_mm = points.new_tensor(np.linalg.inv(model.to_mm[:3, :3]))

        areas = (areas * self.from_mm[0].square().sum() / PATCHES)[:, None, None].expand(-1, PATCHES, 1)
        cases = Patches(points @ self.from_mm.T, functional.normalize(normals @ self.from_mm.T, dim=2), areas)
        self._sizes = cases.radius / self.template.radius
        self._cases = cases = cases.like(self.template)

        width = _TREND_WIDTH * self.template.spacing
        on_template = self.template.points[:, ::_HANDLE_STRIDE].expand(len(points), -1, -1)
        departures = cases.points - self._places
        self._handles = on_template + kernel_means(on_template / width, self._places / width, departures)

        self._rough = torch.cat([cases.points, cases.normals], dim=2)
        keys = torch.cat([cases.points / (1.3 * cases.spacing), cases.normals], dim=2)
        once = kernel_means(keys, keys, self._rough)
        unshrunk = 2 * once - kernel_means(keys, keys, once)
        self._smooth = torch.cat([unshrunk[..., :3], once[..., 3:]], dim=2)

    def draw(self, chance: Chance) -> tuple[Patches, Tensor]:
        """A batch of patients, and their patches' places."""
        case = chance.index(len(self._sizes))
        smoothing = chance.uniform(-1, 1.4).clamp(0, 1)
        points, normals = torch.lerp(self._rough[case], self._smooth[case], smoothing).split(3, dim=2)

        along = functional.normalize(torch.linalg.cross(normals, chance.direction()), dim=2)
        across = torch.linalg.cross(functional.normalize(normals, dim=2), along)
        corners = torch.cat([points, points + _STEP * along, points + _STEP * across], dim=1)
        points, along, across = self._deformed(corners, case, chance).chunk(3, dim=1)

        vectors = torch.linalg.cross(along - points, across - points) / _STEP**2
        growth = dot(vectors, vectors).sqrt() + 1e-9
        return Patches(points, vectors / growth, self._cases.areas[case] * growth), self._places[case]

    def _deformed(self, points: Tensor, case: Tensor, chance: Chance) -> Tensor:
        spacing = self.template.spacing
        handles = self._handles[case]
        others = self._handles[chance.index(len(self._sizes))] - self._handles[chance.index(len(self._sizes))]
        angle = chance.uniform(0, 1.1)
        fields = chance.waves(0.4, channels=4)(handles)
        motions = angle.sin() * others / 2**0.5 - (1 - angle.cos()) * (handles - self._handles.mean(0))
        motions = motions + chance.uniform(0, 0.07) * fields[..., 1:]

        wasting = 0.1 * chance.normal() + chance.happens(0.25) * chance.uniform(0, 0.4)
        wasting = (wasting + chance.uniform(0, 0.28) * fields[..., :1]).clamp(-0.25, 0.55)
        width = _BEND_WIDTH * spacing
        spread = kernel_means(points / width, handles / width, torch.cat([motions + wasting * handles, wasting], 2))
        points = points + spread[..., :3] - spread[..., 3:] * points

        points = points + chance.uniform(0, 0.6) * spacing * chance.waves(4 * spacing, channels=3)(points)
        points = _swollen(points, spacing, chance)
        points = _flattened(points, self.from_mm[:, 2], spacing, chance)

        log_size = 0.07 * chance.normal() + chance.happens(0.08) * chance.uniform(-0.65, 0.25)
        linear = rotation(0.07 * chance.normal(1, 3)) + 0.05 * chance.normal(3, 3)
        return points @ (self._sizes[case] * log_size.exp() * linear)


def _flattened(points: Tensor, upwards: Tensor, spacing: Tensor, chance: Chance) -> Tensor:
    """At times the outlines stop a slice early, and leave the top or the bottom flat."""
    direction = chance.normal().sign() * functional.normalize(upwards, dim=0)
    heights = points @ direction.mT
    level = heights.amax(1, keepdim=True) - chance.uniform(0.5, 2) * spacing

    pressure = chance.happens(0.2) * chance.uniform(0.7, 0.97)
    return points - pressure * (heights - level).relu() * direction


def _swollen(points: Tensor, spacing: Tensor, chance: Chance) -> Tensor:
    """At times a tumour pushes the surface away from a point inside."""
    reach = chance.uniform(2, 4.5) * spacing
    picked = rows(points, chance.index(points.shape[1])[:, None])
    offsets = points - kernel_means(picked / reach, points / reach, points)

    push = chance.happens(0.07) * chance.uniform(0.3, 0.9)
    return points + push * offsets * (-dot(offsets, offsets) / (2 * reach**2)).clamp(min=-30).exp()
