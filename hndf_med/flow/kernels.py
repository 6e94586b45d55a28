"""Fused CPU kernels: look up the triplanes, decode the velocity and integrate it, one point at a time.

One midpoint step is m = x + h/2 v(x), x' = x + h v(m). With J the Jacobian of v, its exact adjoint is

    dm = h J(m)^T dx',    dx = dx' + dm + h/2 J(x)^T dm.

Each decoder supplies end = start + h v(probe), and the adjoint of that. Its `velocity` in `decoder` is the plain
version. The weights' rank tells the decoders apart, and Numba drops the other branches when it compiles.
"""

import numpy as np

from hndf_med.flow.lookup import Frame, Plane, cells, corners, inline, lookup, splat, trilinear, trilinear_splat
from hndf_med.geometry.spaces import Array
from hndf_med.kernel_cache.jit import njit
from hndf_med.lanes import LANES, halves, lane, larger, load, positive, store, total

_kernel = njit(cache=True, fastmath=True, nogil=True, error_model="numpy")


@inline
def _summed(table: Array, planes: tuple[Plane, Plane, Plane], offset: int) -> tuple[Array, Array, Array, Array]:
    """The MLP's values (offset 0) or gates (offset LANES), with their derivatives along x, y and z."""
    xy, xz, zy = lookup(table, planes[0], offset), lookup(table, planes[1], offset), lookup(table, planes[2], offset)
    return xy[0] + xz[0] + zy[0], xy[1] + xz[1], xy[2] + zy[2], xz[2] + zy[1]


@_kernel
def _advance_mlp(
    table: Array, output: Array, frame: Frame, start: Array, probe: Array, step: float, end: Array
) -> None:
    for n in range(len(start)):
        planes = corners(table, frame, cells(frame, probe, n))
        gate = _summed(table, planes, LANES)[0]
        active = _summed(table, planes, 0)[0] * gate / (larger(gate, 0 - gate) + 1)
        for axis in range(3):
            end[n, axis] = start[n, axis] + step * total(active * load(output, axis * LANES))


@_kernel
def _adjoint_mlp(table: Array, output: Array, frame: Frame, probe: Array, d_end: Array, step: float, d: Array) -> None:
    d_probe, d_table, d_output = d
    for n in range(len(probe)):
        place = cells(frame, probe, n)
        planes = corners(table, frame, place)
        value, gate = _summed(table, planes, 0), _summed(table, planes, LANES)
        inverse = 1 / (larger(gate[0], 0 - gate[0]) + 1)
        opening = gate[0] * inverse  # softsign, whose derivative is inverse squared
        d_active = inverse * 0
        for axis in range(3):
            d_velocity = step * d_end[n, axis]
            d_active = d_active + load(output, axis * LANES) * d_velocity
            store(d_output, axis * LANES, load(d_output, axis * LANES) + value[0] * opening * d_velocity)
        d_value, d_gate = d_active * opening, d_active * value[0] * inverse * inverse
        for plane in planes:
            splat(d_table, plane, 0, d_value)
            splat(d_table, plane, LANES, d_gate)
        d_probe[n, 0] = total(d_value * value[1] + d_gate * gate[1]) * place[0][2]
        d_probe[n, 1] = total(d_value * value[2] + d_gate * gate[2]) * place[1][2]
        d_probe[n, 2] = total(d_value * value[3] + d_gate * gate[3]) * place[2][2]


@inline
def _toward(facing: Array, axis: int) -> Array:
    """One plane's two weights, each repeated over the velocity that it weighs."""
    return halves(lane(facing, axis), lane(facing, 4 + axis))


@inline
def _weighted(facing: Array, xy: Array, xz: Array, zy: Array) -> Array:
    """The sum of the planes' velocities, each under the normal's component across its plane."""
    return _toward(facing, 2) * xy + _toward(facing, 1) * xz + _toward(facing, 0) * zy


@_kernel
def _advance_facing(
    table: Array, normals: Array, frame: Frame, start: Array, probe: Array, step: float, end: Array
) -> None:
    for n in range(len(start)):
        place = cells(frame, probe, n)
        xy, xz, zy = corners(table, frame, place)
        facing = larger(trilinear(normals, frame, place)[0], 0)
        both = _weighted(facing, lookup(table, xy, 0)[0], lookup(table, xz, 0)[0], lookup(table, zy, 0)[0])
        for axis in range(3):
            end[n, axis] = start[n, axis] + step * (lane(both, axis) + lane(both, 4 + axis))


@_kernel
def _adjoint_facing(
    table: Array, normals: Array, frame: Frame, probe: Array, d_end: Array, step: float, d: Array
) -> None:
    d_probe, d_table, _ = d
    d_velocity = np.zeros(LANES, np.float32)
    for n in range(len(probe)):
        place = cells(frame, probe, n)
        planes = corners(table, frame, place)
        xy, xz, zy = lookup(table, planes[0], 0), lookup(table, planes[1], 0), lookup(table, planes[2], 0)
        normal = trilinear(normals, frame, place)
        facing, is_facing = larger(normal[0], 0), positive(normal[0])
        for axis in range(3):
            d_velocity[axis] = d_velocity[4 + axis] = step * d_end[n, axis]
        d_both = load(d_velocity, 0)
        on_xy, on_xz, on_zy = _toward(facing, 2), _toward(facing, 1), _toward(facing, 0)
        splat(d_table, planes[0], 0, d_both * on_xy)
        splat(d_table, planes[1], 0, d_both * on_xz)
        splat(d_table, planes[2], 0, d_both * on_zy)
        # By the product rule, the planes change under fixed weights, and the weights over fixed planes.
        along = on_xy * xy[1] + on_xz * xz[1], on_xy * xy[2] + on_zy * zy[2], on_xz * xz[2] + on_zy * zy[1]
        for axis in range(3):
            by_weights = _weighted(is_facing * normal[1 + axis], xy[0], xz[0], zy[0])
            d_probe[n, axis] = total(d_both * (along[axis] + by_weights)) * place[axis][2]


@_kernel
def _advance_gridded(grid: Array, frame: Frame, start: Array, probe: Array, step: float, end: Array) -> None:
    for n in range(len(start)):
        velocity = trilinear(grid, frame, cells(frame, probe, n))[0]
        for axis in range(3):
            end[n, axis] = start[n, axis] + step * lane(velocity, axis)


@_kernel
def _adjoint_gridded(grid: Array, frame: Frame, probe: Array, d_end: Array, step: float, d: Array) -> None:
    d_probe, d_grid, _ = d
    d_velocity = np.zeros(LANES, np.float32)
    for n in range(len(probe)):
        place = cells(frame, probe, n)
        velocity = trilinear(grid, frame, place)
        for axis in range(3):
            d_velocity[axis] = step * d_end[n, axis]
        trilinear_splat(d_grid, frame, place, load(d_velocity, 0))
        for axis in range(3):
            d_probe[n, axis] = total(load(d_velocity, 0) * velocity[1 + axis]) * place[axis][2]


@inline
def _advance(table: Array, weights: Array, frame: Frame, start: Array, probe: Array, step: float, end: Array) -> None:
    if weights.ndim == 2:
        _advance_mlp(table, weights, frame, start, probe, np.float32(step), end)
    elif weights.ndim == 4:
        _advance_facing(table, weights, frame, start, probe, np.float32(step), end)
    else:
        _advance_gridded(table, frame, start, probe, np.float32(step), end)


@inline
def _adjoint_step(
    table: Array, weights: Array, frame: Frame, probe: Array, d_end: Array, step: float, d: Array
) -> None:
    """Sets the probe's gradient d[0], and adds to those of the table and the output layer."""
    if weights.ndim == 2:
        _adjoint_mlp(table, weights, frame, probe, d_end, np.float32(step), d)
    elif weights.ndim == 4:
        _adjoint_facing(table, weights, frame, probe, d_end, np.float32(step), d)
    else:
        _adjoint_gridded(table, frame, probe, d_end, np.float32(step), d)


@_kernel
def integrate(table: Array, weights: Array, frame: Frame, points: Array, time: float, steps: int, keep: bool) -> Array:
    """Each step's starts and midpoints, and lastly where the points end. All are there only with `keep`."""
    trajectory = np.empty((2 * steps + 1 if keep else 2, len(points), 3), np.float32)
    start = trajectory[0 if keep else 1]
    for n in range(len(points)):
        for axis in range(3):
            start[n, axis] = points[n, axis]

    for k in range(steps):
        middle, end = (trajectory[2 * k + 1], trajectory[2 * k + 2]) if keep else (trajectory[0], start)
        _advance(table, weights, frame, start, start, time / steps / 2, middle)
        _advance(table, weights, frame, start, middle, time / steps, end)
        start = end
    return trajectory


@_kernel
def adjoint(
    table: Array, weights: Array, frame: Frame, trajectory: Array, time: float, d_end: Array
) -> tuple[Array, ...]:
    """The gradients of the points, the table and an MLP's output layer, given that of the trajectory's end."""
    steps = len(trajectory) // 2
    d_points = d_end.copy()
    d_middle = np.empty_like(d_end)
    d_start = np.empty_like(d_end)
    d_table = np.zeros_like(table)
    d_output = np.zeros((3, LANES), np.float32)

    for k in range(2 * steps - 2, -1, -2):
        _adjoint_step(table, weights, frame, trajectory[k + 1], d_points, time / steps, (d_middle, d_table, d_output))
        _adjoint_step(table, weights, frame, trajectory[k], d_middle, time / steps / 2, (d_start, d_table, d_output))
        for n in range(len(d_points)):
            for axis in range(3):
                d_points[n, axis] += d_middle[n, axis] + d_start[n, axis]
    return d_points, d_table, d_output
