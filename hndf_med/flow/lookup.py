"""Interpolation for the fused kernels: values, their derivatives per texel, and the adjoint."""

from typing import Any, NamedTuple

import numpy as np

from hndf_med.flow.planes import Layout
from hndf_med.geometry.spaces import Array
from hndf_med.kernel_cache.jit import njit
from hndf_med.lanes import LANES, load, store

inline = njit(cache=True, fastmath=True, forceinline=True, error_model="numpy")

Real = Any  # float32 in kernels, where a Python float would widen the sums to float64
Cell = tuple[int, Real, Real]  # the texel below, the fraction beyond it, and texels per unit (zero outside)
Place = tuple[Cell, Cell, Cell]
Plane = tuple[int, int, int, float, float]  # the flat start, the strides down and across, and the two fractions


class Frame(NamedTuple):
    """A `Layout` in the types that kernels want."""

    per_unit: np.float32
    cells: tuple[np.float32, ...]
    first_z_row: int
    first_z_column: int


def frame_of(layout: Layout) -> Frame:
    x, y, _ = layout.cells
    return Frame(np.float32(1 / layout.texel), tuple(map(np.float32, layout.cells)), x + layout.gap, y + layout.gap)


@inline
def _split(position: float, cells: float) -> tuple[int, Real]:
    index: Any = max(min(np.int32(position), np.int32(cells) - 1), 0)  # also holds a NaN inside the table
    return index, position - np.float32(index)


@inline
def _cell(coordinate: float, per_unit: float, cells: float) -> Cell:
    free = coordinate * per_unit + np.float32(0.5) * cells
    held = min(max(free, np.float32(0)), cells)
    index, fraction = _split(held, cells)
    return index, fraction, per_unit if held == free else np.float32(0)


@inline
def cells(frame: Frame, points: Array, n: int) -> Place:
    """Where point n lies along x, y and z. A point outside the planes is held at their border."""
    scale = frame.per_unit
    x, y, z = frame.cells
    return _cell(points[n, 0], scale, x), _cell(points[n, 1], scale, y), _cell(points[n, 2], scale, z)


@inline
def corners(table: Array, frame: Frame, place: Place) -> tuple[Plane, Plane, Plane]:
    """Where a place falls in xy, xz and zy of a table (rows, columns, lanes)."""
    x, y, z = place
    across = table.shape[2]
    down = table.shape[1] * across
    return (
        (x[0] * down + y[0] * across, down, across, x[1], y[1]),
        (x[0] * down + (frame.first_z_column + z[0]) * across, down, across, x[1], z[1]),
        ((frame.first_z_row + z[0]) * down + y[0] * across, down, across, z[1], y[1]),
    )


@inline
def lookup(table: Array, plane: Plane, offset: int) -> tuple[Array, Array, Array]:
    """Bilinear interpolation of the lanes at `offset`, with its derivatives down and across."""
    start, down, across, row, column = plane
    near, far = load(table, start + offset), load(table, start + offset + down)
    near_step = load(table, start + offset + across) - near
    far_step = load(table, start + offset + down + across) - far

    upper = near + near_step * column
    by_row = far + far_step * column - upper
    return upper + by_row * row, by_row, near_step + (far_step - near_step) * row


@inline
def splat(table: Array, plane: Plane, offset: int, amount: Array) -> None:
    """The adjoint of `lookup`'s value."""
    start, down, across, row, column = plane
    lower = amount * row
    for at, share in ((start + offset, amount - lower), (start + offset + down, lower)):
        right = share * column
        store(table, at, load(table, at) + share - right)
        store(table, at + across, load(table, at + across) + right)


@inline
def _rescaled(cell: Cell, cells: float, nodes: int) -> Cell:
    top = np.float32(nodes - 1)
    index, fraction = _split((np.float32(cell[0]) + cell[1]) * (top / cells), top)
    return index, fraction, top / cells


@inline
def _slices(grid: Array, frame: Frame, place: Place) -> tuple[Place, Plane, int]:
    """The place in a grid (x, y, z, lanes) over the planes' box, in its slice below, and the stride to the next."""
    slices, rows, columns, _ = grid.shape
    along_x, along_y, along_z = frame.cells
    x = _rescaled(place[0], along_x, slices)
    y = _rescaled(place[1], along_y, rows)
    z = _rescaled(place[2], along_z, columns)
    plane = ((x[0] * rows + y[0]) * columns + z[0]) * LANES, columns * LANES, LANES, y[1], z[1]
    return (x, y, z), plane, rows * columns * LANES


@inline
def trilinear(grid: Array, frame: Frame, place: Place) -> tuple[Array, Array, Array, Array]:
    """Interpolation in such a grid, with its derivatives per texel of the planes."""
    (x, y, z), plane, stride = _slices(grid, frame, place)
    near, far = lookup(grid, plane, 0), lookup(grid, plane, stride)
    by_x = far[0] - near[0]
    by_y = near[1] + (far[1] - near[1]) * x[1]
    by_z = near[2] + (far[2] - near[2]) * x[1]
    return near[0] + by_x * x[1], by_x * x[2], by_y * y[2], by_z * z[2]


@inline
def trilinear_splat(grid: Array, frame: Frame, place: Place, amount: Array) -> None:
    """The adjoint of `trilinear`'s value."""
    (x, _, _), plane, stride = _slices(grid, frame, place)
    splat(grid, plane, 0, amount - amount * x[1])
    splat(grid, plane, stride, amount * x[1])
