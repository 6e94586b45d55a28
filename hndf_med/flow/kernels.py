"""Fused CPU kernels: look up the triplanes, decode the velocity and integrate it, sixteen points at a time.

One midpoint step is m = x + h/2 v(x), x' = x + h v(m). With J the Jacobian of v, its exact adjoint is

    dm = h J(m)^T dx',    dx = dx' + dm + h/2 J(x)^T dm.

Each decoder supplies v, and a function that gives J^T dv and adds to the gradient of its table. Its `velocity` in
`decoder` is the plain version. The weights' rank tells the decoders apart, and Numba drops the other branches when it
compiles.
"""

import numpy as np

from hndf_med.flow.decoder import UNITS
from hndf_med.flow.lookup import (
    Frame,
    Square,
    bilinear,
    lookup,
    place_in_planes,
    splat,
    squares,
    strides_of,
    trilinear,
    trilinear_splat,
)
from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.vectors import dot, plus, scaled
from hndf_med.kernel_cache.jit import inline, kernel
from hndf_med.lanes import LANES, Lanes, lane, larger, lower_half, numbers, total, upper_half, where, zeros
from hndf_med.lanes.memory import Triple, aligned_zeros, load, load_rows, store, store_rows

_BACK = UNITS // 2  # where in a texel of the facing decoder the velocity of the surface that faces away begins

# The MLP goes through a packet's points in several short loops, which a processor overlaps far better than one long
# loop. Between them, each point's units and their three derivatives wait in rows of scratch memory.
_SCRATCH = (4, LANES, LANES)


@inline
def _units(table: Array, square: Square, point: int) -> Triple:
    """`bilinear` for one of the points. Here the lanes are the MLP's hidden values, and then its gates."""
    down, across = strides_of(table)
    at = int(lane(square[0], point))
    corners = load(table, at), load(table, at + across), load(table, at + down), load(table, at + down + across)
    return bilinear(corners[0], corners[1], corners[2], corners[3], lane(square[1], point), lane(square[2], point))


@inline
def _splat_units(table: Array, square: Square, point: int, amount: Lanes) -> None:
    """The adjoint of `_units`'s value."""
    down, across = strides_of(table)
    start = int(lane(square[0], point))
    lower = amount * lane(square[1], point)
    for at, share in ((start, amount - lower), (start + down, lower)):
        right = share * lane(square[2], point)
        store(table, at, load(table, at) + share - right)
        store(table, at + across, load(table, at + across) + right)


@inline
def _hidden(table: Array, planes: tuple[Square, ...], point: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The MLP's values and gates, with their derivatives per texel along x, y and z."""
    xy = _units(table, planes[0], point)
    xz = _units(table, planes[1], point)
    zy = _units(table, planes[2], point)
    return xy[0] + xz[0] + zy[0], xy[1] + xz[1], xy[2] + zy[2], xz[2] + zy[1]


@inline
def _with_totals(vectors: Triple, point: int, terms: Triple) -> Triple:
    """`vectors`, in which that of one point is the sum of `terms` over the hidden units."""
    own = numbers() == point
    return (
        where(own, total(terms[0]), vectors[0]),
        where(own, total(terms[1]), vectors[1]),
        where(own, total(terms[2]), vectors[2]),
    )


@inline
def _rows(output: Array) -> Triple:
    """The output layer's three rows, each in both halves of the lanes."""
    return lower_half(load(output, 0)), upper_half(load(output, 0)), upper_half(load(output, UNITS))


@inline
def _mlp_velocity(table: Array, output: Array, frame: Frame, points: Triple, scratch: Array) -> Triple:
    planes = squares(table, frame, place_in_planes(frame, points))
    for point in range(LANES):
        store(scratch, point * LANES, _hidden(table, planes, point)[0])

    for at in range(0, LANES * LANES, LANES):
        value, gate = lower_half(load(scratch, at)), upper_half(load(scratch, at))
        store(scratch, at, value * gate / (larger(gate, -gate) + 1) / 2)  # halved, since a total counts both halves

    rows = _rows(output)
    velocity = zeros(), zeros(), zeros()
    for point in range(LANES):
        velocity = _with_totals(velocity, point, scaled(load(scratch, point * LANES), rows))
    return velocity


@inline
def _mlp_pull_back(
    table: Array,
    output: Array,
    frame: Frame,
    points: Triple,
    d_velocity: Triple,
    d_table: Array,
    d_output: Array,
    scratch: Array,
) -> Triple:
    place = place_in_planes(frame, points)
    planes = squares(table, frame, place)
    for point in range(LANES):
        hidden = _hidden(table, planes, point)
        for part in range(4):
            store(scratch, (part * LANES + point) * LANES, hidden[part])

    rows = _rows(output)
    d_rows = load(d_output, 0), load(d_output, LANES), load(d_output, 2 * LANES)
    for point in range(LANES):
        value, gate = lower_half(load(scratch, point * LANES)), upper_half(load(scratch, point * LANES))
        inverse = 1 / (larger(gate, -gate) + 1)
        opening = gate * inverse  # softsign, whose derivative is inverse squared

        d_own = lane(d_velocity[0], point), lane(d_velocity[1], point), lane(d_velocity[2], point)
        d_rows = plus(d_rows, scaled(value * opening, d_own))
        d_hidden = dot(rows, d_own) * where(numbers() < UNITS, opening, value * inverse * inverse)
        store(scratch, point * LANES, d_hidden)
    for axis in range(3):
        store(d_output, axis * LANES, d_rows[axis])

    for point in range(LANES):
        for square in planes:
            _splat_units(d_table, square, point, load(scratch, point * LANES))

    d_texels = zeros(), zeros(), zeros()
    for point in range(LANES):
        at, part = point * LANES, LANES * LANES
        slopes = load(scratch, at + part), load(scratch, at + 2 * part), load(scratch, at + 3 * part)
        d_texels = _with_totals(d_texels, point, scaled(load(scratch, at), slopes))
    return d_texels[0] * place[0][2], d_texels[1] * place[1][2], d_texels[2] * place[2][2]


@inline
def _facing_side(square: Square, normal: Lanes) -> tuple[Square, Lanes]:
    """The side of a plane that a point reads, given its normal's component across the plane, and that one's sign."""
    is_back = normal < 0
    return (square[0] + where(is_back, _BACK, 0), square[1], square[2]), where(is_back, -1, 0 < normal)  # noqa: SIM300


@inline
def _facing_plane(table: Array, square: Square, normal: Lanes) -> Triple:
    side, sign = _facing_side(square, normal)
    return scaled(sign * normal, lookup(table, side, 0)[0])


@inline
def _facing_velocity(table: Array, normals: Array, frame: Frame, points: Triple) -> Triple:
    xy, xz, zy = squares(table, frame, place_in_planes(frame, points))
    x, y, z = trilinear(normals, frame, points)[0]
    return plus(plus(_facing_plane(table, xy, z), _facing_plane(table, xz, y)), _facing_plane(table, zy, x))


@inline
def _facing_plane_pull_back(table: Array, square: Square, normal: Lanes, d_velocity: Triple) -> Triple:
    """The gradients of the normal's component, and of the place down and across the plane."""
    side, sign = _facing_side(square, normal)
    value, by_row, by_column = lookup(table, side, 0)
    d_value = scaled(sign * normal, d_velocity)
    return sign * dot(d_velocity, value), dot(d_value, by_row), dot(d_value, by_column)


@inline
def _facing_pull_back(
    table: Array, normals: Array, frame: Frame, points: Triple, d_velocity: Triple, d_table: Array
) -> Triple:
    """By the product rule, the planes change under fixed weights, and the weights over fixed planes."""
    place = place_in_planes(frame, points)
    planes = squares(table, frame, place)
    normal, by_x, by_y, by_z = trilinear(normals, frame, points)
    for plane in range(3):
        side, sign = _facing_side(planes[plane], normal[2 - plane])
        splat(d_table, side, 0, scaled(sign * normal[2 - plane], d_velocity))

    xy = _facing_plane_pull_back(table, planes[0], normal[2], d_velocity)
    xz = _facing_plane_pull_back(table, planes[1], normal[1], d_velocity)
    zy = _facing_plane_pull_back(table, planes[2], normal[0], d_velocity)

    d_normal = zy[0], xz[0], xy[0]
    return (
        (xy[1] + xz[1]) * place[0][2] + dot(d_normal, by_x),
        (xy[2] + zy[2]) * place[1][2] + dot(d_normal, by_y),
        (xz[2] + zy[1]) * place[2][2] + dot(d_normal, by_z),
    )


@inline
def _gridded_pull_back(grid: Array, frame: Frame, points: Triple, d_velocity: Triple, d_grid: Array) -> Triple:
    _, by_x, by_y, by_z = trilinear(grid, frame, points)
    trilinear_splat(d_grid, frame, points, d_velocity)
    return dot(d_velocity, by_x), dot(d_velocity, by_y), dot(d_velocity, by_z)


def integrate(
    table: Array, weights: Array, frame: Frame, points: Points, time: float, steps: int, keep: bool
) -> tuple[Points, Array]:
    """Where the points end, and with `keep` the probes that `adjoint` needs: each step's starts and midpoints."""
    ends = np.empty_like(points)
    probes = np.empty((len(points) + LANES) * 2 * steps * 3 * keep, np.float32)
    _integrate(table, weights, frame, points, np.float32(time / steps), steps, ends, probes, aligned_zeros(_SCRATCH))
    return ends, probes


def adjoint(
    table: Array, weights: Array, frame: Frame, probes: Array, time: float, steps: int, d_ends: Points
) -> tuple[Array, ...]:
    """The gradients of the points, the table and an MLP's output layer, given that of the points' ends."""
    d_points = d_ends.copy()
    d_table = aligned_zeros(table.shape)
    d_output = np.zeros((3, LANES), np.float32)
    step = np.float32(time / steps)
    _adjoint(table, weights, frame, probes, step, steps, d_points, d_table, d_output, aligned_zeros(_SCRATCH))
    return d_points, d_table, d_output[:, :UNITS]


@kernel
def _integrate(
    table: Array,
    weights: Array,
    frame: Frame,
    points: Points,
    step: float,
    steps: int,
    ends: Points,
    probes: Array,
    scratch: Array,
) -> None:
    kept = 0
    for first in range(0, len(points), LANES):
        start = probe = load_rows(points, first)
        for half in range(2 * steps):
            if len(probes):
                store(probes, kept, probe[0])
                store(probes, kept + LANES, probe[1])
                store(probes, kept + 2 * LANES, probe[2])
                kept += 3 * LANES

            if weights.ndim == 2:
                velocity = _mlp_velocity(table, weights, frame, probe, scratch)
            elif weights.ndim == 4:
                velocity = _facing_velocity(table, weights, frame, probe)
            else:
                velocity = trilinear(table, frame, probe)[0]

            is_midpoint = half % 2 == 1
            probe = plus(start, scaled(step if is_midpoint else step / np.float32(2), velocity))
            start = probe if is_midpoint else start
        store_rows(ends, first, start)


@kernel
def _adjoint(
    table: Array,
    weights: Array,
    frame: Frame,
    probes: Array,
    step: float,
    steps: int,
    d_points: Points,
    d_table: Array,
    d_output: Array,
    scratch: Array,
) -> None:
    for first in range(0, len(d_points), LANES):
        d_start = d_probe = load_rows(d_points, first)
        for half in range(2 * steps - 1, -1, -1):
            at = 3 * (2 * steps * first + half * LANES)
            probe = load(probes, at), load(probes, at + LANES), load(probes, at + 2 * LANES)
            d_velocity = scaled(step, d_start) if half % 2 == 1 else scaled(step / np.float32(2), d_probe)

            if weights.ndim == 2:
                d_probe = _mlp_pull_back(table, weights, frame, probe, d_velocity, d_table, d_output, scratch)
            elif weights.ndim == 4:
                d_probe = _facing_pull_back(table, weights, frame, probe, d_velocity, d_table)
            else:
                d_probe = _gridded_pull_back(table, frame, probe, d_velocity, d_table)
            d_start = plus(d_start, d_probe)
        store_rows(d_points, first, d_start)
