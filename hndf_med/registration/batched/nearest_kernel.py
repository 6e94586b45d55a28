# mypy: disable-error-code="no-untyped-def, untyped-decorator"
"""Nearest neighbours on CUDA by trying every pair, which is quicker there than any tree of this size."""

import triton
import triton.language as tl

BLOCK = 256  # queries in one program

_BLOCK = tl.constexpr(BLOCK)
_RUN = tl.constexpr(16)  # rows that are tried in one step
_COLUMNS = tl.constexpr(6)  # a position and a normal


@triton.jit
def search(queries, query_count, rows, row_count, found):
    """`queries` and `rows` are (shapes, 6, count)."""
    shape = tl.program_id(1)
    numbers = tl.program_id(0) * _BLOCK + tl.arange(0, _BLOCK)
    exists = numbers < query_count
    queries += shape * _COLUMNS * query_count
    rows += shape * _COLUMNS * row_count

    columns = ()
    for k in tl.static_range(_COLUMNS):
        columns += (tl.load(queries + k * query_count + numbers, exists, other=0.0),)  # type: ignore[assignment]

    least = tl.full([_BLOCK], float("inf"), tl.float32)
    best = tl.zeros([_BLOCK], tl.int32)
    for first in range(0, row_count, _RUN):
        for offset in tl.static_range(_RUN):
            row = tl.minimum(first + offset, row_count - 1)
            square = tl.zeros([_BLOCK], tl.float32)
            for k in tl.static_range(_COLUMNS):
                gap = columns[k] - tl.load(rows + k * row_count + row)
                square += gap * gap
            best = tl.where(square < least, row, best)
            least = tl.minimum(square, least)
    tl.store(found + shape * query_count + numbers, best, exists)
