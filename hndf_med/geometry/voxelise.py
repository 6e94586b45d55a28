"""Which voxel centres lie inside a closed surface.

Inside means a winding number other than zero, counted along the first axis. That holds for either winding and
for surfaces that cross themselves.
"""

import math
from collections.abc import Mapping

import numpy as np

from hndf_med.geometry.spaces import Array, Faces, Points, affine_from, apply_affine
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.kernel_cache.jit import inline, kernel

_VOXELS_IN_BOX = 1_500_000  # round an organ whose spacing is not given
_RIM = 2  # the fewest empty voxels on each side of it


def voxelise(surface: Surface, grid: Grid) -> Array:
    """A boolean array of the grid's shape."""
    mesh = _in_voxels(surface, grid), np.ascontiguousarray(surface.faces, dtype=np.int64)
    inside = np.zeros(grid.shape[2::-1], dtype=bool)

    events = np.empty(len(surface.faces) + 4 * grid.shape[1] * grid.shape[2], np.int64)
    while (count := _find_crossings(*mesh, *inside.shape, events)) > len(events):
        events = np.empty(count, np.int64)
    _fill(np.sort(events[:count]), inside.reshape(-1))
    return inside.T


def mask_of(surface: Surface, spacing_mm: Array | None = None) -> Volume:
    """A closed surface on an upright grid."""
    grid = grid_round(surface, spacing_mm)
    return Volume(voxelise(surface, grid), grid.affine)


def label_map(surfaces: Mapping[int, Surface], grid: Grid) -> Volume:
    """Closed surfaces that do not overlap, each filled with its value."""
    labels = np.zeros(grid.shape, np.min_scalar_type(max(surfaces)), order="F")
    for value, surface in surfaces.items():
        labels[voxelise(surface, grid)] = value
    return Volume(labels, grid.affine)


def grid_round(surface: Surface, spacing_mm: Array | None = None) -> Grid:
    """An upright grid that holds the surface, by default one that is as fine for a small organ as for a large one."""
    extent = surface.extent
    default_mm = float(f"{np.cbrt(extent.prod() / _VOXELS_IN_BOX):.1g}")
    spacing = np.ones(3) * (default_mm if spacing_mm is None else spacing_mm)

    corner = (np.floor(surface.bounds[0] / spacing) - _RIM) * spacing
    shape = (extent // spacing + 2 * (_RIM + 1)).astype(int)
    return Grid(tuple(shape.tolist()), affine_from(np.diag(spacing), corner))


def dice(surface: Surface, mask: Volume) -> float:
    """2 |A and B| / (|A| + |B|) on the mask's own grid, extended to wherever the surface reaches."""
    corners = _in_voxels(surface, mask.grid)
    low = np.minimum(np.ceil(corners.min(0)), 0).astype(int)
    high = np.maximum(np.floor(corners.max(0)) + 1, mask.grid.shape).astype(int)
    inside = voxelise(surface, Grid(tuple(high - low), mask.affine @ affine_from(np.eye(3), low)))

    organ = mask.voxels.astype(bool, copy=False)
    mask_box = tuple(slice(-start, size - start) for start, size in zip(low, organ.shape, strict=True))
    overlap = int(np.count_nonzero(inside[mask_box] & organ))
    total = int(np.count_nonzero(inside)) + int(np.count_nonzero(organ))
    return 2 * overlap / max(total, 1)


def _in_voxels(surface: Surface, grid: Grid) -> Points:
    return apply_affine(np.linalg.inv(grid.affine), surface.vertices)


@inline
def _side(ay: float, az: float, by: float, bz: float) -> tuple[int, float]:
    """The sign and size of a x b. A tie is settled as if the origin had moved a little, always the same way,
    so a line through an edge or a vertex meets exactly one of the triangles there."""
    area = ay * bz - az * by
    decider = area if area != 0 else az - bz if az != bz else by - ay
    return int(decider > 0) - int(decider < 0), area


@inline
def crossing(vertices: Points, a: int, b: int, c: int, y: float, z: float) -> tuple[int, float]:
    """How the line through (y, z) along x passes triangle abc (+1, -1, or 0 for a miss), and at which x."""
    ay, az = vertices[a, 1] - y, vertices[a, 2] - z
    by, bz = vertices[b, 1] - y, vertices[b, 2] - z
    cy, cz = vertices[c, 1] - y, vertices[c, 2] - z

    # The areas that the line cuts the triangle into are its barycentric coordinates, times their total.
    sign_a, weight_a = _side(by, bz, cy, cz)
    sign_b, weight_b = _side(cy, cz, ay, az)
    sign_c, weight_c = _side(ay, az, by, bz)
    total = weight_a + weight_b + weight_c
    if sign_a != sign_b or sign_a != sign_c or total == 0:
        return 0, 0.0
    return sign_a, (weight_a * vertices[a, 0] + weight_b * vertices[b, 0] + weight_c * vertices[c, 0]) / total


@inline
def _lines_through(vertices: Points, a: int, b: int, c: int, axis: int, size: int) -> tuple[int, int]:
    """The range of the whole coordinates below `size` that triangle abc spans along an axis."""
    p, q, r = vertices[a, axis], vertices[b, axis], vertices[c, axis]
    return max(math.ceil(min(min(p, q), r)), 0), min(math.floor(max(max(p, q), r)) + 1, size)


@kernel
def _find_crossings(vertices: Points, faces: Faces, depth: int, height: int, width: int, events: Array) -> int:
    """Count where the rows of a grid [k, j, i] pass the surface, and write as many of those events as fit.

    An event is twice the flat index of the first voxel past a crossing, plus one for a positive crossing.
    """
    count = 0
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        rows, slices = _lines_through(vertices, a, b, c, 1, height), _lines_through(vertices, a, b, c, 2, depth)
        for k in range(slices[0], slices[1]):
            for j in range(rows[0], rows[1]):
                sign, x = crossing(vertices, a, b, c, float(j), float(k))
                if sign and count < len(events):
                    i = min(max(math.ceil(x), 0), width)
                    events[count] = 2 * ((k * height + j) * width + i) + (sign > 0)
                count += sign != 0
    return count


@kernel
def _fill(events: Array, inside: Array) -> None:
    """Fill the spans between sorted events over which the winding number is not zero."""
    winding = 0
    for number in range(len(events) - 1):
        winding += 2 * (events[number] & 1) - 1
        if winding:
            for voxel in range(np.uint64(events[number] >> 1), np.uint64(events[number + 1] >> 1)):
                inside[voxel] = True
