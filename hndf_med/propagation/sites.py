"""The places in and round the template at which an atlas asks each case for its label."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from hndf_med.geometry.resampling import interpolated, nearest_voxels, paste, resampled
from hndf_med.geometry.spaces import Array, affine_from
from hndf_med.geometry.volume import Volume
from hndf_med.geometry.voxels import Box, bounding_box, cropped
from hndf_med.propagation.organs import MappedOrgan

_AGAINST = 0.02  # of the organ's length: a label this near to the surface lies against it
_DEPTH_STRIDE = 2  # voxels. Depths only say where a ray ends, so a coarse grid serves.


@dataclass(frozen=True, eq=False)
class Sites:
    """Sites are numbered in this order: the voxels within the template, its vertices, and the voxels around it.

    A tumour that was not registered as part of its organ lies in a hollow of the surface, and so around the template.

    Attributes:
        template: The template.
        within: Its mask, on a grid that is padded to hold `around`.
        around: The voxels outside it that the flow still reaches.
        columns: (vertices, steps) sites along each vertex's normal, from just outside down to the organ's middle.
    """

    template: MappedOrgan
    within: Volume
    around: Volume
    columns: Array

    @classmethod
    def of(cls, template: MappedOrgan, territory: Volume | None = None) -> "Sites":
        """Among other organs, `territory` is the mask of the places that are nearer to this one than to them."""
        voxel_mm = template.mask.grid.spacing_mm[0]
        within = cropped(template.mask, margin=int(template.reach_mm / voxel_mm))
        depth = _depth_mm(within)

        near = _refined(depth.voxels > -template.reach_mm, within.grid.shape)
        if territory:
            near &= resampled(territory, within.grid)
        around = Volume(near & ~within.voxels, within.affine)
        return cls(template, within, around, _columns(template, within, around, depth))

    @property
    def count(self) -> int:
        return self.vertices.stop + int(np.count_nonzero(self.around.voxels))

    @property
    def vertices(self) -> slice:
        start = int(np.count_nonzero(self.within.voxels))
        return slice(start, start + len(self.template.surface.vertices))

    @property
    def inside(self) -> slice:
        return slice(0, self.vertices.start)

    @property
    def outside(self) -> slice:
        return slice(self.vertices.stop, None)

    def box_holding(self, chosen: Array) -> Box:
        """The template's own grid within the padded one, widened if need be to hold the chosen sites."""
        held = self.volume(chosen).voxels
        margin = (held.shape[0] - self.template.mask.grid.shape[0]) // 2
        held[margin, margin, margin] = held[-1 - margin, -1 - margin, -1 - margin] = True
        return bounding_box(held) or ()

    def volume(self, values: Array) -> Volume:
        """A value for each site, on the padded grid."""
        voxels = np.zeros(self.within.grid.shape, values.dtype)
        voxels[self.within.voxels] = values[self.inside]
        voxels[self.around.voxels] = values[self.outside]
        return Volume(voxels, self.within.affine)


def sites_by_organ(template: MappedOrgan) -> dict[str, Sites]:
    """No place is a site of two organs."""
    if len(template.organs) == 1:
        return {name: Sites.of(organ) for name, organ in template.organs.items()}

    reach_mm = max(organ.reach_mm for organ in template.organs.values())
    room = Volume(np.zeros(template.grid.shape, np.uint8), template.grid.affine)
    numbers = cropped(room, margin=int(reach_mm / room.grid.spacing_mm[0]))
    for number, organ in enumerate(template.organs.values(), start=1):
        paste(numbers, Volume(organ.mask.voxels * np.uint8(number), organ.mask.affine), organ.mask)

    coarse = numbers.voxels[::_DEPTH_STRIDE, ::_DEPTH_STRIDE, ::_DEPTH_STRIDE]
    nearest = coarse[tuple(ndimage.distance_transform_edt(coarse == 0, return_distances=False, return_indices=True))]
    nearest = np.where(numbers.voxels > 0, numbers.voxels, _refined(nearest, numbers.grid.shape))
    return {
        name: Sites.of(organ, Volume(nearest == number, numbers.affine))
        for number, (name, organ) in enumerate(template.organs.items(), start=1)
    }


def _refined(coarse: Array, shape: tuple[int, ...]) -> Array:
    for axis, size in enumerate(shape):
        coarse = coarse.take(np.arange(size) // _DEPTH_STRIDE, axis)
    return coarse


def _depth_mm(mask: Volume) -> Volume:
    """The distance to the outline, negative outside."""
    coarse = mask.voxels[::_DEPTH_STRIDE, ::_DEPTH_STRIDE, ::_DEPTH_STRIDE]
    voxels = ndimage.distance_transform_edt(coarse) - ndimage.distance_transform_edt(~coarse)
    affine = mask.affine @ affine_from(_DEPTH_STRIDE * np.eye(3), np.zeros(3))
    return Volume(voxels * _DEPTH_STRIDE * mask.grid.spacing_mm[0], affine)


def _columns(template: MappedOrgan, within: Volume, around: Volume, depth: Volume) -> Array:
    """A column ends where it starts to rise again towards the far side, so that together they just fill the organ."""
    surface = template.surface
    voxel_mm = within.grid.spacing_mm[0]
    steps_mm = np.arange(-_AGAINST * template.length_mm, 1.5 * depth.voxels.max(), voxel_mm)
    points = (surface.vertices[:, None] - steps_mm[:, None] * surface.outward_normals[:, None]).reshape(-1, 3)

    depths = interpolated(depth, points, outside=depth.voxels.min()).reshape(-1, len(steps_mm))
    risen = np.maximum.accumulate(depths, axis=1) - depths
    ended = np.logical_or.accumulate((risen > voxel_mm) & (steps_mm > 0), axis=1)

    inside = np.count_nonzero(within.voxels)
    own_site = inside + np.arange(len(surface.vertices))
    numbers = np.full(within.grid.shape, -1, np.int32)
    numbers[within.voxels] = np.arange(inside)
    numbers[around.voxels] = own_site[-1] + 1 + np.arange(np.count_nonzero(around.voxels))

    sites = numbers[nearest_voxels(within.grid, points)[0]].reshape(ended.shape)
    return np.where(ended | (sites < 0), own_site[:, None], sites)
