# mypy: disable-error-code="no-untyped-def, no-untyped-call, untyped-decorator"
"""A vector of eight float32 for Numba kernels.

Numba does not vectorise short fixed loops, and the kernels here are made of them. With this type a kernel reads
as the formula, and LLVM picks the instructions for whatever processor it runs on.
"""

import operator

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 8

_FLOAT = ir.FloatType()
_INDEX = ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, LANES)
_FAST = ("reassoc", "contract", "nsz")  # LLVM may reorder and fuse the arithmetic, and still honours NaN


class _LanesType(types.Type):
    pass


_lanes = _LanesType("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager, numba_type):
        super().__init__(manager, numba_type, _VECTOR)


def _address(context, builder, array_type, array, start):
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [start]), _VECTOR.as_pointer())


def _broadcast(context, builder, value, value_type):
    if value_type == _lanes:
        return value
    first = builder.insert_element(_VECTOR(None), context.cast(builder, value, value_type, types.float32), _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)(None))


@intrinsic
def load(_, array, start):
    """The lanes at flat position `start` of a contiguous float32 array. Bounds are not checked."""

    def emit(context, builder, signature, arguments):
        return builder.load(_address(context, builder, array, *arguments), align=4)

    return (_lanes(array, types.intp), emit) if array.dtype == types.float32 and array.layout == "C" else None


@intrinsic
def store(_, array, start, value):
    """The reverse of `load`."""

    def emit(context, builder, signature, arguments):
        builder.store(arguments[2], _address(context, builder, array, *arguments[:2]), align=4)

    return (types.void(array, types.intp, _lanes), emit) if array.dtype == types.float32 else None


@intrinsic
def total(_, value):
    """The sum of the lanes."""

    def emit(context, builder, signature, arguments):
        kind = ir.FunctionType(_FLOAT, [_FLOAT, _VECTOR])
        add = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{LANES}f32")
        return builder.call(add, [_FLOAT(0), arguments[0]], fastmath=_FAST)

    return types.float32(_lanes), emit


@intrinsic
def lane(_, value, index):
    """One of the lanes."""
    return types.float32(_lanes, types.intp), lambda context, builder, _, arguments: builder.extract_element(*arguments)


@intrinsic
def halves(_, first, second):
    """Four lanes of one number, then four of another."""

    def emit(context, builder, signature, arguments):
        order = ir.VectorType(_INDEX, LANES)([0, 0, 0, 0, LANES, LANES, LANES, LANES])
        return builder.shuffle_vector(*(_broadcast(context, builder, x, types.float32) for x in arguments), order)

    return _lanes(types.float32, types.float32), emit


@intrinsic
def positive(_, value):
    """One in the lanes that are above zero, and zero in the rest."""

    def emit(context, builder, signature, arguments):
        return builder.uitofp(builder.fcmp_ordered(">", arguments[0], _VECTOR(None)), _VECTOR)

    return _lanes(_lanes), emit


def _define(function, instruction) -> None:
    """Make `function` work lane by lane, on two vectors or on a vector and a number."""

    @intrinsic
    def apply(_, left, right):
        def emit(context, builder, signature, arguments):
            pairs = zip(arguments, signature.args, strict=True)
            return instruction(builder, *(_broadcast(context, builder, *pair) for pair in pairs))

        return _lanes(left, right), emit

    @overload(function)
    def choose(left, right):
        return (lambda left, right: apply(left, right)) if _lanes in (left, right) else None


def larger(left, right):
    """The larger of each pair of lanes. Only kernels can call it."""


def smaller(left, right):
    """The smaller of each pair of lanes. Only kernels can call it."""


_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FAST))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FAST))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FAST))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b, flags=_FAST))
_define(larger, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_define(smaller, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
