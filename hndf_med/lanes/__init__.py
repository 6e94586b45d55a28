# mypy: disable-error-code="no-untyped-def, no-untyped-call, untyped-decorator"
"""A vector of sixteen float32 for Numba kernels, and its arithmetic. `lanes.memory` moves it to and from arrays.

Numba does not vectorise loops that gather, and the kernels here are made of them. With this type a kernel reads as the
formula, and LLVM picks the instructions for whatever processor it runs on. The lanes usually hold one quantity of a
packet of points. An operator takes two vectors, or a vector and a number, and a comparison gives ones and zeros.
"""

import operator
from itertools import product
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16

Lanes: TypeAlias = Any

FLOAT = ir.FloatType()
INDEX = ir.IntType(32)
VECTOR = ir.VectorType(FLOAT, LANES)
FAST = ("reassoc", "contract", "nsz")  # LLVM may reorder and fuse the arithmetic, and still honours NaN


class _LanesType(types.Type):
    pass


lanes_type = _LanesType("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager, numba_type):
        super().__init__(manager, numba_type, VECTOR)


def _repeated(context, builder, value, value_type):
    if value_type == lanes_type:
        return value
    first = builder.insert_element(VECTOR(None), context.cast(builder, value, value_type, types.float32), INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(INDEX, LANES)(None))


def _call(builder, name, *arguments):
    """One of LLVM's own functions, whose result is of its first argument's type."""
    kind = ir.FunctionType(arguments[0].type, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, arguments, fastmath=FAST)


def _compared(builder, relation, left, right):
    return builder.fcmp_ordered(relation, left, right, flags=("nsz",))  # with no flag, `fastmath` would assume no NaN


def _lane_by_lane(function, arity, instruction) -> None:
    """Define `function` for any mixture of vectors and numbers that holds a vector."""

    def result_type(*kinds):
        is_ours = lanes_type in kinds and all(isinstance(kind, _LanesType | types.Number) for kind in kinds)
        return lanes_type if is_ours else None

    typers = (lambda a: result_type(a), lambda a, b: result_type(a, b), lambda a, b, c: result_type(a, b, c))
    type_callable(function)(lambda context: typers[arity - 1])

    def emit(context, builder, signature, arguments):
        pairs = zip(arguments, signature.args, strict=True)
        return instruction(builder, *(_repeated(context, builder, *pair) for pair in pairs))

    for kinds in product((_LanesType, types.Number), repeat=arity):
        if _LanesType in kinds:
            lower_builtin(function, *kinds)(emit)


def larger(left: Lanes, right: Lanes) -> Lanes:
    """The larger of each pair, or `right` if either is NaN. Like all that follow, only kernels can call it."""


def smaller(left: Lanes, right: Lanes) -> Lanes:
    """The smaller of each pair, or `right` if either is NaN."""


def floor(value: Lanes) -> Lanes:
    """The whole number at or below each."""


def sqrt(value: Lanes) -> Lanes:
    """The square root of each."""


def lower_half(value: Lanes) -> Lanes:
    """The first half of the lanes, twice."""


def upper_half(value: Lanes) -> Lanes:
    """The second half, twice."""


def where(condition: Lanes, chosen: Lanes, otherwise: Lanes) -> Lanes:
    """`chosen` in the lanes where `condition` is one, and `otherwise` where it is zero."""


def shuffled(builder, order, first, second=None):
    """The elements `order` of two vectors that lie end to end."""
    return builder.shuffle_vector(first, second or first, ir.VectorType(INDEX, len(order))(list(order)))


def _is_set(builder, condition):
    return _compared(builder, "!=", condition, VECTOR(None))


_lane_by_lane(operator.add, 2, lambda builder, a, b: builder.fadd(a, b, flags=FAST))
_lane_by_lane(operator.sub, 2, lambda builder, a, b: builder.fsub(a, b, flags=FAST))
_lane_by_lane(operator.mul, 2, lambda builder, a, b: builder.fmul(a, b, flags=FAST))
_lane_by_lane(operator.truediv, 2, lambda builder, a, b: builder.fdiv(a, b, flags=FAST))
_lane_by_lane(operator.neg, 1, lambda builder, a: builder.fneg(a))
_lane_by_lane(operator.lt, 2, lambda builder, a, b: builder.uitofp(_compared(builder, "<", a, b), VECTOR))
_lane_by_lane(operator.eq, 2, lambda builder, a, b: builder.uitofp(_compared(builder, "==", a, b), VECTOR))
_lane_by_lane(larger, 2, lambda builder, a, b: builder.select(_compared(builder, ">", a, b), a, b))
_lane_by_lane(smaller, 2, lambda builder, a, b: builder.select(_compared(builder, "<", a, b), a, b))
_lane_by_lane(floor, 1, lambda builder, a: _call(builder, "floor", a))
_lane_by_lane(sqrt, 1, lambda builder, a: _call(builder, "sqrt", a))
_lane_by_lane(lower_half, 1, lambda builder, a: shuffled(builder, 2 * [*range(LANES // 2)], a))
_lane_by_lane(upper_half, 1, lambda builder, a: shuffled(builder, 2 * [*range(LANES // 2, LANES)], a))
_lane_by_lane(where, 3, lambda builder, condition, a, b: builder.select(_is_set(builder, condition), a, b))


@intrinsic
def numbers(_):
    """Each lane's own number: 0, 1, 2 and so on."""
    return lanes_type(), lambda *_: VECTOR([float(number) for number in range(LANES)])


@intrinsic
def zeros(_):
    """Zero in each lane."""
    return lanes_type(), lambda *_: VECTOR(None)


@intrinsic
def lane(_, value, index):
    """One of the lanes."""
    return types.float32(lanes_type, types.intp), lambda _, builder, __, arguments: builder.extract_element(*arguments)


@intrinsic
def total(_, value):
    """The sum of the lanes."""

    def emit(context, builder, signature, arguments):
        return _call(builder, "vector.reduce.fadd", FLOAT(0), arguments[0])

    return types.float32(lanes_type), emit


@intrinsic
def anywhere(_, condition):
    """Whether a comparison holds in any lane."""

    def emit(context, builder, signature, arguments):
        bits = builder.bitcast(_is_set(builder, arguments[0]), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(lanes_type), emit
