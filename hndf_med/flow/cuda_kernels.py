# mypy: disable-error-code="no-untyped-def, no-untyped-call, untyped-decorator"
"""The kernels of `kernels` for CUDA, in Triton, over many shapes at once. That module derives the adjoint.

A program carries a block of one shape's points. Every value is (points, LANES) or (points, 1), and a point's first
three lanes are its x, y and z. Both decoders end in v = output . active, and differ in how they make `active`.
Triton reads annotations as its own types, so kernels have none.
"""

import triton
import triton.language as tl

from hndf_med.flow.decoder import UNITS

BLOCK = 32  # points in one program

_BLOCK = tl.constexpr(BLOCK)
_LANES = tl.constexpr(UNITS)


@triton.jit
def _lanes():
    return tl.arange(0, _LANES)[None, :]


@triton.jit
def _total(values):
    return tl.sum(values, axis=1, keep_dims=True)


@triton.jit
def _lane(values, index):
    return _total(tl.where(_lanes() == index, values, 0.0))


@triton.jit
def _vector(x, y, z):
    return tl.where(_lanes() == 0, x, tl.where(_lanes() == 1, y, z))


@triton.jit
def _cell(coordinate, per_unit, cells):
    """The texel below, the fraction beyond it, and texels per unit, which is zero outside."""
    free = coordinate * per_unit + 0.5 * cells
    held = tl.where(free > 0, tl.minimum(free, cells), 0.0)  # also holds a NaN inside the table
    index = tl.minimum(tl.floor(held), cells - 1)
    return index.to(tl.int32), held - index, tl.where(held == free, per_unit, 0.0)


@triton.jit
def _planes(frame, points, WIDTH: tl.constexpr):
    """Where points fall in xy, xz and zy, as in `lookup.corners`, and the texels per unit along x, y and z."""
    per_unit, cells_x, cells_y, cells_z, first_z_row, first_z_column, columns = frame
    x, beyond_x, per_x = _cell(_lane(points, 0), per_unit, cells_x)
    y, beyond_y, per_y = _cell(_lane(points, 1), per_unit, cells_y)
    z, beyond_z, per_z = _cell(_lane(points, 2), per_unit, cells_z)

    down = tl.cast(columns, tl.int32) * WIDTH
    z_row = tl.cast(first_z_row, tl.int32) + z
    z_column = tl.cast(first_z_column, tl.int32) + z
    xy = (x * down + y * WIDTH + _lanes(), down, beyond_x, beyond_y)
    xz = (x * down + z_column * WIDTH + _lanes(), down, beyond_x, beyond_z)
    zy = (z_row * down + y * WIDTH + _lanes(), down, beyond_z, beyond_y)
    return xy, xz, zy, _vector(per_x, per_y, per_z)


@triton.jit
def _lookup(table, plane, WIDTH: tl.constexpr):
    """Bilinear interpolation, with its derivatives down and across."""
    start, down, row, column = plane
    near = tl.load(table + start)
    far = tl.load(table + start + down)
    near_step = tl.load(table + start + WIDTH) - near
    far_step = tl.load(table + start + down + WIDTH) - far

    upper = near + near_step * column
    by_row = far + far_step * column - upper
    return upper + by_row * row, by_row, near_step + (far_step - near_step) * row


@triton.jit
def _splat(table, plane, amount, WIDTH: tl.constexpr):
    """The adjoint of `_lookup`'s value."""
    start, down, row, column = plane
    lower = amount * row
    upper = amount - lower
    tl.atomic_add(table + start, upper - upper * column, sem="relaxed")
    tl.atomic_add(table + start + WIDTH, upper * column, sem="relaxed")
    tl.atomic_add(table + start + down, lower - lower * column, sem="relaxed")
    tl.atomic_add(table + start + down + WIDTH, lower * column, sem="relaxed")


@triton.jit
def _summed(table, xy, xz, zy):
    """The MLP's values or gates, with their derivatives along x, y and z."""
    a = _lookup(table, xy, 2 * _LANES)
    b = _lookup(table, xz, 2 * _LANES)
    c = _lookup(table, zy, 2 * _LANES)
    return a[0] + b[0] + c[0], a[1] + b[1], a[2] + c[2], b[2] + c[1]


@triton.jit
def _normal(grid, frame, points, NODES: tl.constexpr):
    """The template's normal, with its derivatives per texel of the planes along x, y and z."""
    top = NODES - 1.0
    x, beyond_x, _ = _cell(_lane(points, 0), frame[0] * top / frame[1], top)
    y, beyond_y, _ = _cell(_lane(points, 1), frame[0] * top / frame[2], top)
    z, beyond_z, _ = _cell(_lane(points, 2), frame[0] * top / frame[3], top)

    plane = (((x * NODES + y) * NODES + z) * _LANES + _lanes(), NODES * _LANES, beyond_y, beyond_z)
    near = _lookup(grid, plane, _LANES)
    far = _lookup(grid + NODES * NODES * _LANES, plane, _LANES)
    by_x = far[0] - near[0]
    by_y = near[1] + (far[1] - near[1]) * beyond_x
    by_z = near[2] + (far[2] - near[2]) * beyond_x
    return near[0] + by_x * beyond_x, by_x * (top / frame[1]), by_y * (top / frame[2]), by_z * (top / frame[3])


@triton.jit
def _sides(normal, axis):
    """One component of the normal in the lanes of a plane's front, and its negative in those of its back."""
    return tl.where(_lanes() < _LANES // 2, 1.0, -1.0) * _lane(normal, axis)


@triton.jit
def _output(weights, axis, NODES: tl.constexpr):
    """One row of the output layer. The facing decoder's adds the front's velocity to the back's."""
    if NODES:
        return tl.where(_lanes() % (_LANES // 2) == axis, 1.0, 0.0)
    else:
        return tl.load(weights + axis * _LANES + _lanes())


@triton.jit
def _velocity(table, weights, frame, points, NODES: tl.constexpr):
    if NODES:
        xy, xz, zy, _ = _planes(frame, points, _LANES)
        normal = _normal(weights, frame, points, NODES)[0]
        active = tl.maximum(_sides(normal, 2), 0.0) * _lookup(table, xy, _LANES)[0]
        active += tl.maximum(_sides(normal, 1), 0.0) * _lookup(table, xz, _LANES)[0]
        active += tl.maximum(_sides(normal, 0), 0.0) * _lookup(table, zy, _LANES)[0]
    else:
        xy, xz, zy, _ = _planes(frame, points, 2 * _LANES)
        gate = _summed(table + _LANES, xy, xz, zy)[0]
        active = _summed(table, xy, xz, zy)[0] * gate / (tl.abs(gate) + 1)

    x = _total(active * _output(weights, 0, NODES))
    y = _total(active * _output(weights, 1, NODES))
    z = _total(active * _output(weights, 2, NODES))
    return _vector(x, y, z)


@triton.jit
def _adjoint_mlp(table, frame, points, d_velocity, d_active, d_table, d_output):
    xy, xz, zy, per_unit = _planes(frame, points, 2 * _LANES)
    value = _summed(table, xy, xz, zy)
    gate = _summed(table + _LANES, xy, xz, zy)
    inverse = 1 / (tl.abs(gate[0]) + 1)  # softsign's derivative is its square
    d_value = d_active * gate[0] * inverse
    d_gate = d_active * value[0] * inverse * inverse

    active = value[0] * gate[0] * inverse
    for axis in tl.static_range(3):
        d_row = tl.sum(active * _lane(d_velocity, axis), axis=0, keep_dims=True)
        tl.atomic_add(d_output + axis * _LANES + _lanes(), d_row, sem="relaxed")

    planes = (xy, xz, zy)
    for k in tl.static_range(3):
        _splat(d_table, planes[k], d_value, 2 * _LANES)
        _splat(d_table + _LANES, planes[k], d_gate, 2 * _LANES)

    x = _total(d_value * value[1] + d_gate * gate[1])
    y = _total(d_value * value[2] + d_gate * gate[2])
    z = _total(d_value * value[3] + d_gate * gate[3])
    return _vector(x, y, z) * per_unit


@triton.jit
def _adjoint_facing_plane(table, plane, normal, axis, d_active, d_table):
    """The derivatives down and across one plane, and that by the normal's component `axis`, which lies across it."""
    side = _sides(normal, axis)
    d_value = d_active * tl.maximum(side, 0.0)
    _splat(d_table, plane, d_value, _LANES)

    value, by_row, by_column = _lookup(table, plane, _LANES)
    d_side = tl.where(side > 0, d_active * value, 0.0)
    d_normal = _total(tl.where(_lanes() < _LANES // 2, d_side, -d_side))
    return _total(d_value * by_row), _total(d_value * by_column), tl.where(_lanes() == axis, d_normal, 0.0)


@triton.jit
def _adjoint_facing(table, grid, frame, points, d_active, d_table, NODES: tl.constexpr):
    xy, xz, zy, per_unit = _planes(frame, points, _LANES)
    normal = _normal(grid, frame, points, NODES)
    a = _adjoint_facing_plane(table, xy, normal[0], 2, d_active, d_table)
    b = _adjoint_facing_plane(table, xz, normal[0], 1, d_active, d_table)
    c = _adjoint_facing_plane(table, zy, normal[0], 0, d_active, d_table)

    d_normal = a[2] + b[2] + c[2]
    x = a[0] + b[0] + _total(d_normal * normal[1])
    y = a[1] + c[1] + _total(d_normal * normal[2])
    z = b[1] + c[0] + _total(d_normal * normal[3])
    return _vector(x, y, z) * per_unit


@triton.jit
def _pull_back(table, weights, frame, points, d_velocity, d_table, d_output, NODES: tl.constexpr):
    """The adjoint of `_velocity`: gives the points' gradient, and adds to the table's and an output layer's."""
    d_active = _lane(d_velocity, 0) * _output(weights, 0, NODES)
    d_active += _lane(d_velocity, 1) * _output(weights, 1, NODES)
    d_active += _lane(d_velocity, 2) * _output(weights, 2, NODES)
    if NODES:
        return _adjoint_facing(table, weights, frame, points, d_active, d_table, NODES)
    else:
        return _adjoint_mlp(table, frame, points, d_velocity, d_active, d_table, d_output)


@triton.jit
def _block(count):
    """This program's places in an array (shapes, count, 3), which of them exist, and the array's size."""
    numbers = tl.program_id(0) * _BLOCK + tl.arange(0, _BLOCK)[:, None]
    places = (tl.program_id(1).to(tl.int64) * count + numbers) * 3 + _lanes()
    return places, (numbers < count) & (_lanes() < 3), tl.num_programs(1).to(tl.int64) * count * 3


@triton.jit(do_not_specialize=["count", "steps", "keep"])
def integrate(tables, table_size, weights, frame, starts, count, step, steps, keep, probes, ends, NODES: tl.constexpr):
    """The midpoint rule. With `keep`, each step's starts and midpoints go to `probes`.

    `NODES` is the side of the facing decoder's grid of normals, and zero for the MLP.
    """
    table = tables + tl.program_id(1).to(tl.int64) * table_size
    places, exists, size = _block(count)

    points = tl.load(starts + places, exists, other=0.0)
    for k in range(steps):
        middle = points + 0.5 * step * _velocity(table, weights, frame, points, NODES)
        tl.store(probes + 2 * k * size + places, points, exists & (keep > 0))
        tl.store(probes + (2 * k + 1) * size + places, middle, exists & (keep > 0))
        points += step * _velocity(table, weights, frame, middle, NODES)
    tl.store(ends + places, points, exists)


@triton.jit(do_not_specialize=["count", "steps"])
def adjoint(
    tables, table_size, weights, frame, probes, count, step, steps, d_points, d_tables, d_outputs, NODES: tl.constexpr
):
    """Turns `d_points` from the gradient of the ends into that of the starts, and adds to each shape's other two."""
    offset = tl.program_id(1).to(tl.int64) * table_size
    table = tables + offset
    d_table = d_tables + offset
    d_output = d_outputs + tl.program_id(1) * 3 * _LANES
    places, exists, size = _block(count)

    d_end = tl.load(d_points + places, exists, other=0.0)
    for k in range(steps - 1, -1, -1):
        start = tl.load(probes + 2 * k * size + places, exists, other=0.0)
        middle = tl.load(probes + (2 * k + 1) * size + places, exists, other=0.0)
        d_middle = _pull_back(table, weights, frame, middle, step * d_end, d_table, d_output, NODES)
        d_end += d_middle + _pull_back(table, weights, frame, start, 0.5 * step * d_middle, d_table, d_output, NODES)
    tl.store(d_points + places, d_end, exists)
