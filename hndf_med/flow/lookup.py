"""Interpolation for the fused kernels, a packet at a time: values, their derivatives per texel, and the adjoint."""

from typing import NamedTuple, TypeAlias

import numpy as np

from hndf_med.flow.planes import Layout
from hndf_med.geometry.spaces import Array
from hndf_med.geometry.vectors import minus, plus, scaled
from hndf_med.kernel_cache.jit import inline
from hndf_med.lanes import Lanes, floor, larger, smaller, where
from hndf_med.lanes.memory import Triple, as_indices, gather_padded, scatter_padded

Cell: TypeAlias = tuple[Lanes, Lanes, Lanes]  # the node below, the fraction beyond it, and cells per unit (0 outside)
Place: TypeAlias = tuple[Cell, Cell, Cell]
Square: TypeAlias = tuple[Lanes, Lanes, Lanes]  # the flat start of its first corner, and the fractions down and across
Strides: TypeAlias = tuple[int, int]  # down and across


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
def _cell(coordinate: Lanes, per_unit: float, cells: float) -> Cell:
    """A point outside the cells is held at their border, and so is a NaN."""
    free = coordinate * per_unit + cells / 2
    held = smaller(larger(free, 0), cells)
    node = smaller(floor(held), cells - 1)
    return node, held - node, where(held == free, per_unit, 0)


@inline
def place_in_planes(frame: Frame, points: Triple) -> Place:
    return (
        _cell(points[0], frame.per_unit, frame.cells[0]),
        _cell(points[1], frame.per_unit, frame.cells[1]),
        _cell(points[2], frame.per_unit, frame.cells[2]),
    )


@inline
def squares(table: Array, frame: Frame, place: Place) -> tuple[Square, Square, Square]:
    """Where a place falls in xy, xz and zy of a table (rows, columns, lanes)."""
    x, y, z = place
    down, across = strides_of(table)
    return (
        (x[0] * down + y[0] * across, x[1], y[1]),
        (x[0] * down + (frame.first_z_column + z[0]) * across, x[1], z[1]),
        ((frame.first_z_row + z[0]) * down + y[0] * across, z[1], y[1]),
    )


@inline
def strides_of(table: Array) -> Strides:
    """Of a table's rows and columns, which are the two axes before its lanes."""
    return table.shape[-2] * table.shape[-1], table.shape[-1]


@inline
def bilinear(first: Lanes, across: Lanes, down: Lanes, opposite: Lanes, row: Lanes, column: Lanes) -> Triple:
    """Between a square's corners, with the derivatives down and across."""
    near_step = across - first
    far_step = opposite - down
    upper = first + near_step * column
    by_row = down + far_step * column - upper
    return upper + by_row * row, by_row, near_step + (far_step - near_step) * row


@inline
def lookup(table: Array, square: Square, offset: int) -> tuple[Triple, Triple, Triple]:
    """`bilinear` for the vectors at `offset` from a square's start."""
    start, row, column = square
    down, across = strides_of(table)
    starts = as_indices(start)
    a = gather_padded(table, starts, offset)
    b = gather_padded(table, starts, offset + across)
    c = gather_padded(table, starts, offset + down)
    d = gather_padded(table, starts, offset + down + across)

    x = bilinear(a[0], b[0], c[0], d[0], row, column)
    y = bilinear(a[1], b[1], c[1], d[1], row, column)
    z = bilinear(a[2], b[2], c[2], d[2], row, column)
    return (x[0], y[0], z[0]), (x[1], y[1], z[1]), (x[2], y[2], z[2])


@inline
def splat(table: Array, square: Square, offset: int, amount: Triple) -> None:
    """The adjoint of `lookup`'s value."""
    start, row, column = square
    down, across = strides_of(table)
    starts = as_indices(start)
    lower = scaled(row, amount)
    for shift, share in ((offset, minus(amount, lower)), (offset + down, lower)):
        right = scaled(column, share)
        scatter_padded(table, starts, shift, minus(share, right))
        scatter_padded(table, starts, shift + across, right)


@inline
def _cube(grid: Array, frame: Frame, points: Triple) -> tuple[Place, Square, int]:
    """The place in a grid (x, y, z, lanes) over the planes' box, its square below, and the stride to the one above."""
    slices, rows, columns = grid.shape[0] - 1, grid.shape[1] - 1, grid.shape[2] - 1
    x = _cell(points[0], np.float32(frame.per_unit * slices / frame.cells[0]), np.float32(slices))
    y = _cell(points[1], np.float32(frame.per_unit * rows / frame.cells[1]), np.float32(rows))
    z = _cell(points[2], np.float32(frame.per_unit * columns / frame.cells[2]), np.float32(columns))

    down, across = strides_of(grid)
    up = grid.shape[1] * down
    return (x, y, z), (x[0] * up + y[0] * down + z[0] * across, y[1], z[1]), up


@inline
def trilinear(grid: Array, frame: Frame, points: Triple) -> tuple[Triple, Triple, Triple, Triple]:
    """The vectors of such a grid at the points, with their derivatives along x, y and z."""
    (x, y, z), square, up = _cube(grid, frame, points)
    below = lookup(grid, square, 0)
    above = lookup(grid, square, up)

    rise = minus(above[0], below[0])
    by_y = plus(below[1], scaled(x[1], minus(above[1], below[1])))
    by_z = plus(below[2], scaled(x[1], minus(above[2], below[2])))
    return plus(below[0], scaled(x[1], rise)), scaled(x[2], rise), scaled(y[2], by_y), scaled(z[2], by_z)


@inline
def trilinear_splat(grid: Array, frame: Frame, points: Triple, amount: Triple) -> None:
    """The adjoint of `trilinear`'s value."""
    place, square, up = _cube(grid, frame, points)
    above = scaled(place[0][1], amount)
    splat(grid, square, 0, minus(amount, above))
    splat(grid, square, up, above)
