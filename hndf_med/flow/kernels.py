"""Fused CPU kernels: look up the triplanes, decode the velocity and integrate it, eight points at a time.

One midpoint step is m = x + h/2 v(x), x' = x + h v(m). With J the Jacobian of v, its exact adjoint is

    dm = h J(m)^T dx',    dx = dx' + dm + h/2 J(x)^T dm.

Each decoder supplies v, and a function that gives J^T dv and adds to the gradient of its table. Its `velocity` in
`decoder` is the plain version. The weights' rank tells the decoders apart, and Numba drops the other branches when it
compiles.
"""

import numpy as np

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
from hndf_med.lanes import LANES, Lanes, lane, larger, numbers, total, where, zeros
from hndf_med.lanes.memory import Triple, load, load_rows, store, store_rows

_BACK = LANES // 2  # where in a texel of the facing decoder the velocity of the surface that faces away begins
_GATES = LANES  # where in a texel of the MLP the gates begin


@inline
def _units(table: Array, square: Square, point: int, offset: int) -> Triple:
    """`bilinear` for one of the eight points. Here the lanes are the MLP's hidden units."""
    down, across = strides_of(table)
    at = int(lane(square[0], point)) + offset
    corners = load(table, at), load(table, at + across), load(table, at + down), load(table, at + down + across)
    return bilinear(corners[0], corners[1], corners[2], corners[3], lane(square[1], point), lane(square[2], point))


@inline
def _splat_units(table: Array, square: Square, point: int, offset: int, amount: Lanes) -> None:
    """The adjoint of `_units`'s value."""
    down, across = strides_of(table)
    start = int(lane(square[0], point)) + offset
    lower = amount * lane(square[1], point)
    for at, share in ((start, amount - lower), (start + down, lower)):
        right = share * lane(square[2], point)
        store(table, at, load(table, at) + share - right)
        store(table, at + across, load(table, at + across) + right)


@inline
def _hidden(table: Array, planes: tuple[Square, ...], point: int, offset: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The MLP's values or gates, with their derivatives per texel along x, y and z."""
    xy = _units(table, planes[0], point, offset)
    xz = _units(table, planes[1], point, offset)
    zy = _units(table, planes[2], point, offset)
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
def _mlp_velocity(table: Array, output: Array, frame: Frame, points: Triple) -> Triple:
    planes = squares(table, frame, place_in_planes(frame, points))
    rows = load(output, 0), load(output, LANES), load(output, 2 * LANES)
    velocity = zeros(), zeros(), zeros()
    for point in range(LANES):
        gate = _hidden(table, planes, point, _GATES)[0]
        active = _hidden(table, planes, point, 0)[0] * gate / (larger(gate, -gate) + 1)
        velocity = _with_totals(velocity, point, scaled(active, rows))
    return velocity


@inline
def _mlp_pull_back(
    table: Array, output: Array, frame: Frame, points: Triple, d_velocity: Triple, d_table: Array, d_output: Array
) -> Triple:
    place = place_in_planes(frame, points)
    planes = squares(table, frame, place)
    rows = load(output, 0), load(output, LANES), load(output, 2 * LANES)
    d_texels = zeros(), zeros(), zeros()
    for point in range(LANES):
        value = _hidden(table, planes, point, 0)
        gate = _hidden(table, planes, point, _GATES)
        inverse = 1 / (larger(gate[0], -gate[0]) + 1)
        opening = gate[0] * inverse  # softsign, whose derivative is inverse squared

        d_own = lane(d_velocity[0], point), lane(d_velocity[1], point), lane(d_velocity[2], point)
        for axis in range(3):
            store(d_output, axis * LANES, load(d_output, axis * LANES) + value[0] * opening * d_own[axis])

        d_active = dot(rows, d_own)
        d_value = d_active * opening
        d_gate = d_active * value[0] * inverse * inverse
        for square in planes:
            _splat_units(d_table, square, point, 0, d_value)
            _splat_units(d_table, square, point, _GATES, d_gate)
        d_texels = _with_totals(d_texels, point, plus(scaled(d_value, value[1:]), scaled(d_gate, gate[1:])))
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
def _facing_plane_pull_back(table: Array, square: Square, normal: Lanes, d_velocity: Triple, d_table: Array) -> Triple:
    """The gradients of the normal's component, and of the place down and across the plane."""
    side, sign = _facing_side(square, normal)
    value, by_row, by_column = lookup(table, side, 0)
    d_value = scaled(sign * normal, d_velocity)
    splat(d_table, side, 0, d_value)
    return sign * dot(d_velocity, value), dot(d_value, by_row), dot(d_value, by_column)


@inline
def _facing_pull_back(
    table: Array, normals: Array, frame: Frame, points: Triple, d_velocity: Triple, d_table: Array
) -> Triple:
    """By the product rule, the planes change under fixed weights, and the weights over fixed planes."""
    place = place_in_planes(frame, points)
    planes = squares(table, frame, place)
    normal, by_x, by_y, by_z = trilinear(normals, frame, points)
    xy = _facing_plane_pull_back(table, planes[0], normal[2], d_velocity, d_table)
    xz = _facing_plane_pull_back(table, planes[1], normal[1], d_velocity, d_table)
    zy = _facing_plane_pull_back(table, planes[2], normal[0], d_velocity, d_table)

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
    _integrate(table, weights, frame, points, np.float32(time / steps), steps, ends, probes)
    return ends, probes


def adjoint(
    table: Array, weights: Array, frame: Frame, probes: Array, time: float, steps: int, d_ends: Points
) -> tuple[Array, ...]:
    """The gradients of the points, the table and an MLP's output layer, given that of the points' ends."""
    d_points = d_ends.copy()
    d_table = np.zeros_like(table)
    d_output = np.zeros((3, LANES), np.float32)
    _adjoint(table, weights, frame, probes, np.float32(time / steps), steps, d_points, d_table, d_output)
    return d_points, d_table, d_output


@kernel
def _integrate(
    table: Array, weights: Array, frame: Frame, points: Points, step: float, steps: int, ends: Points, probes: Array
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
                velocity = _mlp_velocity(table, weights, frame, probe)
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
) -> None:
    for first in range(0, len(d_points), LANES):
        d_start = d_probe = load_rows(d_points, first)
        for half in range(2 * steps - 1, -1, -1):
            at = 3 * (2 * steps * first + half * LANES)
            probe = load(probes, at), load(probes, at + LANES), load(probes, at + 2 * LANES)
            d_velocity = scaled(step, d_start) if half % 2 == 1 else scaled(step / np.float32(2), d_probe)

            if weights.ndim == 2:
                d_probe = _mlp_pull_back(table, weights, frame, probe, d_velocity, d_table, d_output)
            elif weights.ndim == 4:
                d_probe = _facing_pull_back(table, weights, frame, probe, d_velocity, d_table)
            else:
                d_probe = _gridded_pull_back(table, frame, probe, d_velocity, d_table)
            d_start = plus(d_start, d_probe)
        store_rows(d_points, first, d_start)
