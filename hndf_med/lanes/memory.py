# mypy: disable-error-code="no-untyped-def, no-untyped-call, untyped-decorator"
"""Between lanes and contiguous arrays. Bounds are not checked, unless it is said.

A packet of points is a triple of lanes: their x, their y and their z. Its places in an array are a tuple of integers.
"""

from math import prod
from typing import TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from hndf_med.lanes import FAST, FLOAT, INDEX, LANES, VECTOR, Lanes, lanes_type, shuffled

Triple: TypeAlias = tuple[Lanes, Lanes, Lanes]
Indices: TypeAlias = tuple[int, ...]

_triple = types.UniTuple(lanes_type, 3)
_indices = types.UniTuple(types.intp, LANES)


def aligned_zeros(shape: tuple[int, ...]) -> NDArray[np.float32]:
    """An array whose vectors each lie in one line of the cache. NumPy's may straddle two, which halves their speed."""
    size = prod(shape)
    spare = np.zeros(size + LANES, np.float32)
    first = -spare.__array_interface__["data"][0] // spare.itemsize % LANES
    return spare[first : first + size].reshape(shape)


def _holds_floats(array) -> bool:
    return bool(array.dtype == types.float32 and array.layout == "C")


def _pointer(context, builder, array_type, array, start):
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [start])


def _length(context, builder, array_type, array):
    return builder.extract_value(context.make_array(array_type)(context, builder, array).shape, 0)


def _read(builder, pointer, width):
    return builder.load(builder.bitcast(pointer, ir.VectorType(FLOAT, width).as_pointer()), align=4)


def _write(builder, pointer, vector):
    builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=4)


@intrinsic
def load(_, array, start):
    """The lanes at flat position `start`."""

    def emit(context, builder, signature, arguments):
        return _read(builder, _pointer(context, builder, array, *arguments), LANES)

    return (lanes_type(array, types.intp), emit) if _holds_floats(array) else None


@intrinsic
def store(_, array, start, value):
    """The reverse of `load`."""

    def emit(context, builder, signature, arguments):
        _write(builder, _pointer(context, builder, array, *arguments[:2]), arguments[2])

    return (types.void(array, types.intp, lanes_type), emit) if _holds_floats(array) else None


def _rows_left(context, builder, array_type, array, first):
    """Where row `first` begins, and the number of floats from there to the array's end."""
    width = first.type(1 if array_type.ndim == 1 else 3)
    pointer = _pointer(context, builder, array_type, array, builder.mul(first, width))
    return pointer, builder.mul(builder.sub(_length(context, builder, array_type, array), first), width)


def _blended(builder, vectors, choices):
    """Each lane from the vector that its choice names."""
    result = vectors[0]
    for place, vector in enumerate(vectors[1:], start=1):
        result = shuffled(builder, [n + LANES * (choice == place) for n, choice in enumerate(choices)], result, vector)
    return result


@intrinsic
def load_rows(_, array, first):
    """A packet from row `first` on: lanes of an array (n,), or a triple of an array (n, 3). Past its end are zeros."""
    width = 1 if array.ndim == 1 else 3

    def emit(context, builder, signature, arguments):
        pointer, floats = _rows_left(context, builder, array, arguments[0], arguments[1])
        source = cgutils.alloca_once_value(builder, pointer)
        with cgutils.if_unlikely(builder, builder.icmp_signed("<", floats, floats.type(width * LANES))):
            zeros = cgutils.alloca_once_value(builder, ir.ArrayType(VECTOR, width)(None))
            padded = builder.bitcast(zeros, pointer.type)
            cgutils.raw_memcpy(builder, padded, pointer, floats, 4)
            builder.store(padded, source)

        parts = [_read(builder, builder.gep(builder.load(source), [INDEX(k * LANES)]), LANES) for k in range(width)]
        columns = []
        for column in range(width):  # its elements lie in different lanes, so two blends and one shuffle collect them
            places = [divmod(width * row + column, LANES) for row in range(LANES)]
            choices = [part for part, _ in sorted(places, key=lambda place: place[1])]
            columns.append(shuffled(builder, [number for _, number in places], _blended(builder, parts, choices)))
        return columns[0] if width == 1 else cgutils.pack_array(builder, columns)

    return ((lanes_type if width == 1 else _triple)(array, types.intp), emit) if _holds_floats(array) else None


@intrinsic
def store_rows(_, array, first, value):
    """The reverse of `load_rows`. What lies past the array's end is dropped."""
    width = 1 if array.ndim == 1 else 3

    def emit(context, builder, signature, arguments):
        pointer, floats = _rows_left(context, builder, array, arguments[0], arguments[1])
        columns = [arguments[2]] if width == 1 else cgutils.unpack_tuple(builder, arguments[2])
        orders = [sorted(range(LANES), key=lambda row: (width * row + k) % LANES) for k in range(width)]
        columns = [shuffled(builder, order, column) for order, column in zip(orders, columns, strict=True)]
        parts = [_blended(builder, columns, [(k * LANES + n) % width for n in range(LANES)]) for k in range(width)]

        is_short = builder.icmp_signed("<", floats, floats.type(width * LANES))
        spare = builder.bitcast(cgutils.alloca_once(builder, ir.ArrayType(VECTOR, width)), pointer.type)
        target = builder.select(is_short, spare, pointer)
        for k, part in enumerate(parts):
            _write(builder, builder.gep(target, [INDEX(k * LANES)]), part)
        with cgutils.if_unlikely(builder, is_short):
            cgutils.raw_memcpy(builder, pointer, spare, floats, 4)

    return (types.void(array, types.intp, value), emit) if _holds_floats(array) else None


@intrinsic
def as_indices(_, value):
    """Lanes that hold whole numbers, as integers."""

    def emit(context, builder, signature, arguments):
        whole = builder.fptosi(arguments[0], ir.VectorType(INDEX, LANES))
        each = [builder.extract_element(whole, INDEX(number)) for number in range(LANES)]
        return cgutils.pack_array(builder, [builder.zext(index, cgutils.intp_t) for index in each])

    return _indices(lanes_type), emit


@intrinsic
def run(_, array, first):
    """The numbers of a packet of rows from `first` on. Past the array's end, the last is repeated."""

    def emit(context, builder, signature, arguments):
        last = builder.sub(_length(context, builder, array, arguments[0]), cgutils.intp_t(1))
        rows = [builder.add(arguments[1], last.type(number)) for number in range(LANES)]
        held = [builder.select(builder.icmp_signed("<", row, last), row, last) for row in rows]
        return cgutils.pack_array(builder, held)

    return _indices(array, types.intp), emit


@intrinsic
def entries(_, array, rows, column):
    """array[rows, column], of a matrix of integers."""

    def emit(context, builder, signature, arguments):
        matrix = context.make_array(array)(context, builder, arguments[0])
        found = []
        for row in cgutils.unpack_tuple(builder, arguments[1]):
            pointer = cgutils.get_item_pointer(context, builder, array, matrix, [row, arguments[2]])
            found.append(context.cast(builder, builder.load(pointer), array.dtype, types.intp))
        return cgutils.pack_array(builder, found)

    return _indices(array, _indices, types.intp), emit


# A 4 x 4 matrix is transposed by two rounds of shuffles. These do each quarter of the lanes at once.
_LOW_SINGLES, _HIGH_SINGLES, _LOW_PAIRS, _HIGH_PAIRS = (
    [first + vector * LANES + number for first in range(0, LANES, 4) for vector, number in pattern]
    for pattern in (
        ((0, 0), (1, 0), (0, 1), (1, 1)),
        ((0, 2), (1, 2), (0, 3), (1, 3)),
        ((0, 0), (0, 1), (1, 0), (1, 1)),
        ((0, 2), (0, 3), (1, 2), (1, 3)),
    )
)


def _transposed(builder, a, b, c, d):
    halves = [[shuffled(builder, order, *pair) for pair in ((a, b), (c, d))] for order in (_LOW_SINGLES, _HIGH_SINGLES)]
    return [shuffled(builder, order, *half) for half in halves for order in (_LOW_PAIRS, _HIGH_PAIRS)]


def _gathered(builder, pointers, width):
    """The triple of the points that begin at these pointers, read as vectors of `width` floats."""
    rows = [_read(builder, pointer, width) for pointer in pointers]
    order = [half * width + min(axis, width - 1) for half in range(2) for axis in range(4)]
    quarters = []
    for number in range(4):
        a, b, c, d = rows[number::4]
        quarters.append(shuffled(builder, range(LANES), shuffled(builder, order, a, b), shuffled(builder, order, c, d)))
    return cgutils.pack_array(builder, _transposed(builder, *quarters)[:3])


def _scattered(builder, pointers, triple, width):
    """Add a triple to the points at these pointers, one after another, since some may be the same."""
    x, y, z = cgutils.unpack_tuple(builder, triple)
    quarters = _transposed(builder, x, y, z, VECTOR(None))
    for number, pointer in enumerate(pointers):
        first = number // 4 * 4
        row = shuffled(builder, range(first, first + width), quarters[number % 4])
        _write(builder, pointer, builder.fadd(_read(builder, pointer, width), row, flags=FAST))


def _row_pointers(context, builder, array_type, array, rows):
    starts = [builder.mul(row, row.type(3)) for row in cgutils.unpack_tuple(builder, rows)]
    return [_pointer(context, builder, array_type, array, start) for start in starts]


def _table_pointers(context, builder, array_type, array, starts, offset):
    shifted = _pointer(context, builder, array_type, array, offset)
    return [builder.gep(shifted, [start]) for start in cgutils.unpack_tuple(builder, starts)]


@intrinsic
def gather(_, points, rows):
    """points[rows], of an array (n, 3)."""

    def emit(context, builder, signature, arguments):
        return _gathered(builder, _row_pointers(context, builder, points, *arguments), 3)

    return (_triple(points, _indices), emit) if _holds_floats(points) else None


@intrinsic
def scatter(_, points, rows, amount):
    """The adjoint of `gather`: points[rows] += amount."""

    def emit(context, builder, signature, arguments):
        _scattered(builder, _row_pointers(context, builder, points, *arguments[:2]), arguments[2], 3)

    return (types.void(points, _indices, _triple), emit) if _holds_floats(points) else None


@intrinsic
def gather_padded(_, table, starts, offset):
    """The points at flat positions `starts` + `offset`. Each is followed by a fourth float, which makes it quicker."""

    def emit(context, builder, signature, arguments):
        return _gathered(builder, _table_pointers(context, builder, table, *arguments), 4)

    return (_triple(table, _indices, types.intp), emit) if _holds_floats(table) else None


@intrinsic
def scatter_padded(_, table, starts, offset, amount):
    """The adjoint of `gather_padded`."""

    def emit(context, builder, signature, arguments):
        _scattered(builder, _table_pointers(context, builder, table, *arguments[:3]), arguments[3], 4)

    return (types.void(table, _indices, types.intp, _triple), emit) if _holds_floats(table) else None
