"""From a boolean mask to a smooth closed surface: marching cubes, then smoothing that keeps the volume."""

from functools import cache

import numpy as np
from numpy.polynomial import Chebyshev
from scipy import ndimage
from skimage.measure import marching_cubes

from hndf_med.geometry.laplacian import Laplacian
from hndf_med.geometry.spaces import Array, Faces, Points
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.volume import Volume
from hndf_med.kernel_cache.jit import kernel

TERRACED_MM = (5.0, 6.5)  # slices are interpolated not at all below the first thickness, and fully above the second

_ANISOTROPY = (1.5, 2)  # the same for a slice's thickness over its pixels' size
_CAP_SLICES = 4  # stands in for the distance to an outline that is not there, which rounds the caps

# Taubin's filter: each round steps toward the neighbours' mean, and then a little farther back.
_SHRINK = 0.6
_INFLATE = 0.62
_ROUNDS = 25
_DEGREE = 14  # of the Chebyshev series that stands in for the rounds


def mask_surface(mask: Volume, *, lids: tuple[tuple[int, int], ...] = ()) -> Surface:
    """The surface, in millimetres, of a mask with an empty rim one voxel wide.

    Args:
        mask: The organ.
        lids: Ends of the box, as (axis, -1 or +1), at which the organ is cut off. The surface stays flat there.
    """
    return smooth_surface(mask, *march(mask.voxels), lids=lids)


def smooth_surface(mask: Volume, raw: Points, faces: Faces, *, lids: tuple[tuple[int, int], ...] = ()) -> Surface:
    """`mask_surface`, given what `march` makes of the mask."""
    vertices = smoothed(_between_slices(raw, mask), faces)
    for axis, direction in lids:
        plane = 0.5 if direction < 0 else mask.voxels.shape[axis] - 1.5
        on_lid = raw[:, axis] == plane
        beyond = direction * (vertices[:, axis] - plane) > 0
        vertices[on_lid | beyond, axis] = plane
    return Surface(vertices, faces).transformed(mask.affine)


def march(mask: Array) -> tuple[Points, Faces]:
    """Marching cubes, in voxel indices. Each vertex lies half way between a full voxel and an empty one."""
    voxels = np.ascontiguousarray(mask.T, dtype=bool).view(np.uint8)
    _, height, width = voxels.shape
    flat = voxels.reshape(-1)
    count = sum(_count_changes(flat[:-stride], flat[stride:]) for stride in (1, width, width * height))

    vertices = np.empty((count, 3))
    corners = np.empty(12 * count, np.int64)  # an edge has 4 cubes, each with under 3 triangle corners on it
    numbers = np.empty((2, height, width, 3), np.int32)
    fillings = np.zeros((width + 6) // 8 * 8, np.uint8)
    used = _march(voxels, cube_table(), numbers, fillings, fillings.view(np.uint64), vertices, corners)
    return vertices, corners[:used].reshape(-1, 3)


def smoothed(vertices: Points, faces: Faces) -> Points:
    """Taubin's filter, which takes off the voxels' corners and does not shrink.

    With A the mean over neighbours and k = 1 - A, the filter is the polynomial

        f(k) = ((1 - shrink k) (1 + inflate k)) ^ rounds = 1 + k g(k).

    A Chebyshev series for g does the same in a third of the passes, and acts only on the small vectors k x,
    for which single precision is enough.
    """

    def gain(mean: Array) -> Array:
        k = 1 - mean
        return (((1 - _SHRINK * k) * (1 + _INFLATE * k)) ** _ROUNDS - 1) / k

    laplacian = Laplacian(faces, len(vertices))
    shares = 1 / laplacian.valences
    single = vertices.astype(np.float32)

    # The terms T_n(A) k x, by the recurrence T_(n+1) = 2 A T_n - T_(n-1), which T_(-1) = T_1 starts.
    current = laplacian.add_to(np.zeros_like(single), single, shares)
    previous = laplacian.add_to(current.copy(), current, -shares)
    change = np.zeros_like(single)
    weights: Array = Chebyshev.interpolate(gain, _DEGREE).coef
    for weight in weights.tolist():
        change += weight * current
        np.subtract(current, previous, out=previous)
        previous += current
        current, previous = laplacian.add_to(previous, current, -2 * shares), current
    return vertices + change


def _between_slices(vertices: Points, mask: Volume) -> Points:
    """Turn the terraces of thick slices into ramps.

    Marching cubes puts every vertex between two slices half way. This moves it to where the two outlines' signed
    distances interpolate to zero. It stays between the same two voxels, so the surface still gives back the mask.
    """
    spacing = mask.grid.spacing_mm
    axis = int(spacing.argmax())
    in_plane = np.delete(spacing, axis)
    strength = np.interp(spacing[axis], TERRACED_MM, (0, 1))
    strength *= np.interp(spacing[axis] / in_plane.max(), _ANISOTROPY, (0, 1))
    if strength == 0:
        return vertices

    sections = np.moveaxis(mask.voxels, axis, 0)
    reach = _CAP_SLICES * spacing[axis]
    gaps = np.full(sections.shape, reach)  # from each voxel to its slice's outline
    for gap, section in zip(gaps, sections, strict=True):
        if section.any():
            both = sum(ndimage.distance_transform_edt(side, in_plane) for side in (section, ~section))
            gap[:] = np.minimum(both - in_plane.min() / 2, reach)

    between = np.flatnonzero(vertices[:, axis] % 1)
    below = vertices[between].astype(int)
    u, v = np.delete(below, axis, axis=1).T
    lower, upper = gaps[below[:, axis], u, v], gaps[below[:, axis] + 1, u, v]

    moved = vertices.copy()
    moved[between, axis] += strength * (lower / (lower + upper) - 0.5)
    return moved


@cache
def cube_table() -> Array:
    """For each of a cube's 256 fillings, the corners of its triangles as (i, j, k, axis) of the edge they lie on.

    scikit-image meshes each filling once. A low level settles every ambiguous face the same way (voxels that
    share an edge are joined, which keeps thin parts whole), so the cubes always meet. Rows end with -1.
    """
    table = np.full((256, 37, 4), -1, np.int8)
    for filling in range(1, 255):
        cube = (filling >> np.arange(8) & 1).reshape(2, 2, 2, order="F")
        points, triangles = marching_cubes(cube.astype(np.float32), 0.25, gradient_direction="ascent")[:2]
        corners = points[triangles.ravel()]
        assert ((corners % 1 > 0).sum(1) == 1).all()
        table[filling, : len(corners)] = np.c_[np.floor(corners), (corners % 1).argmax(1)]
    return table


@kernel
def _count_changes(here: Array, there: Array) -> int:
    count = 0
    for index in range(len(here)):
        count += here[index] != there[index]
    return count


@kernel
def _march(
    voxels: Array, table: Array, numbers: Array, fillings: Array, words: Array, vertices: Points, corners: Array
) -> int:
    """Marching cubes over voxels [k, j, i]. Writes `vertices` (i, j, k) and the triangles' `corners`, and counts those.

    `numbers` are those of the vertices on the edges in two slices. `fillings` are those of one row of cubes, and
    `words` the same memory, eight at a time.
    """
    depth, height, width = voxels.shape
    made = 0  # vertices
    used = 0  # corners
    for k in range(depth - 1):
        for j in range(height - 1):
            a, b, c, d = voxels[k, j], voxels[k, j + 1], voxels[k + 1, j], voxels[k + 1, j + 1]
            for i in range(width - 1):
                near = a[i] | b[i] << 2 | c[i] << 4 | d[i] << 6
                far = a[i + 1] | b[i + 1] << 2 | c[i + 1] << 4 | d[i + 1] << 6
                fillings[i] = near | far << 1
            for word in range(len(words)):
                if words[word] == 0 or ~words[word] == 0:  # eight cubes at once, all outside or all inside
                    continue
                for i in range(8 * word, 8 * word + 8):
                    filling = np.int64(fillings[i])
                    # A cube makes the vertices on the three edges that end at its last corner; the rest exist.
                    for axis in range(3):
                        if (filling >> 7 ^ filling >> (7 - (1 << axis))) & 1:
                            vertices[made, 0], vertices[made, 1], vertices[made, 2] = i + 1, j + 1, k + 1
                            vertices[made, axis] -= 0.5
                            numbers[(k + (axis != 2)) & 1, j + (axis != 1), i + (axis != 0), axis] = made
                            made += 1
                    row = 0
                    while table[filling, row, 3] >= 0:
                        di, dj, dk = table[filling, row, 0], table[filling, row, 1], table[filling, row, 2]
                        corners[used + row] = numbers[(k + dk) & 1, j + dj, i + di, table[filling, row, 3]]
                        row += 1
                    used += row
    return used
