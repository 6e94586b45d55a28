# mypy: disable-error-code="no-untyped-def, no-untyped-call, untyped-decorator"
"""Between lanes and contiguous arrays. Bounds are not checked, unless it is said.

Eight points are a triple of lanes: their x, their y and their z. Eight places in an array are a tuple of integers.
"""

from typing import TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from hndf_med.lanes import FAST, FLOAT, INDEX, LANES, VECTOR, Lanes, lanes_type

Triple: TypeAlias = tuple[Lanes, Lanes, Lanes]
Indices: TypeAlias = tuple[int, ...]

_triple = types.UniTuple(lanes_type, 3)
_indices = types.UniTuple(types.intp, LANES)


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


def _shuffled(builder, order, first, second=None):
    """The elements `order` of two vectors that lie end to end."""
    return builder.shuffle_vector(first, second or first, ir.VectorType(INDEX, len(order))(list(order)))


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


def _rows_left(context, builder, array_type, array, first, width):
    """Where row `first` begins, and the number of floats from there to the array's end."""
    pointer = _pointer(context, builder, array_type, array, builder.mul(first, first.type(width)))
    return pointer, builder.mul(builder.sub(_length(context, builder, array_type, array), first), first.type(width))


@intrinsic
def load_rows(_, array, first):
    """Eight rows from `first` on: lanes of an array (n,), or a triple of an array (n, 3). Past its end are zeros."""
    width = 1 if array.ndim == 1 else 3

    def emit(context, builder, signature, arguments):
        pointer, floats = _rows_left(context, builder, array, arguments[0], arguments[1], width)
        kind = ir.VectorType(FLOAT, width * LANES)
        source = cgutils.alloca_once_value(builder, pointer)
        with cgutils.if_unlikely(builder, builder.icmp_signed("<", floats, floats.type(kind.count))):
            padded = builder.bitcast(cgutils.alloca_once_value(builder, kind(None)), pointer.type)
            cgutils.raw_memcpy(builder, padded, pointer, floats, 4)
            builder.store(padded, source)

        rows = _read(builder, builder.load(source), kind.count)
        columns = [_shuffled(builder, range(column, kind.count, width), rows) for column in range(width)]
        return columns[0] if width == 1 else cgutils.pack_array(builder, columns)

    return ((lanes_type if width == 1 else _triple)(array, types.intp), emit) if _holds_floats(array) else None


@intrinsic
def store_rows(_, array, first, value):
    """The reverse of `load_rows`. What lies past the array's end is dropped."""
    width = 1 if array.ndim == 1 else 3

    def emit(context, builder, signature, arguments):
        pointer, floats = _rows_left(context, builder, array, arguments[0], arguments[1], width)
        rows = arguments[2]
        if width == 3:
            x, y, z = cgutils.unpack_tuple(builder, rows)
            both = range(2 * LANES)
            order = [axis * LANES + row for row in range(LANES) for axis in range(3)]
            rows = _shuffled(builder, order, _shuffled(builder, both, x, y), _shuffled(builder, both, z))

        is_short = builder.icmp_signed("<", floats, floats.type(width * LANES))
        with builder.if_else(is_short, likely=False) as (short, whole):
            with short:
                source = builder.bitcast(cgutils.alloca_once_value(builder, rows), pointer.type)
                cgutils.raw_memcpy(builder, pointer, source, floats, 4)
            with whole:
                _write(builder, pointer, rows)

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
    """The numbers of eight rows from `first` on. Past the array's end, the last is repeated."""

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


# A 4 x 4 matrix is transposed by two rounds of shuffles. These do both halves of the lanes at once.
_LOW_SINGLES = (0, 8, 1, 9, 4, 12, 5, 13)
_HIGH_SINGLES = (2, 10, 3, 11, 6, 14, 7, 15)
_LOW_PAIRS = (0, 1, 8, 9, 4, 5, 12, 13)
_HIGH_PAIRS = (2, 3, 10, 11, 6, 7, 14, 15)


def _transposed(builder, a, b, c, d):
    halves = [
        [_shuffled(builder, order, *pair) for pair in ((a, b), (c, d))] for order in (_LOW_SINGLES, _HIGH_SINGLES)
    ]
    return [_shuffled(builder, order, *half) for half in halves for order in (_LOW_PAIRS, _HIGH_PAIRS)]


def _gathered(builder, pointers, width):
    """The triple of the points that begin at eight pointers, read as vectors of `width` floats."""
    rows = [_read(builder, pointer, width) for pointer in pointers]
    order = [half * width + min(axis, width - 1) for half in range(2) for axis in range(4)]
    pairs = [_shuffled(builder, order, rows[number], rows[number + 4]) for number in range(4)]
    return cgutils.pack_array(builder, _transposed(builder, *pairs)[:3])


def _scattered(builder, pointers, triple, width):
    """Add a triple to the points at eight pointers, one after another, since some may be the same."""
    x, y, z = cgutils.unpack_tuple(builder, triple)
    pairs = _transposed(builder, x, y, z, VECTOR(None))
    for number, pointer in enumerate(pointers):
        first = number // 4 * 4
        row = _shuffled(builder, range(first, first + width), pairs[number % 4])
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
