"""Numbers as a report words them: with a real minus sign, and never a zero that is not one."""

import math
from collections.abc import Sequence
from typing import Any

_SMALLEST_P = 0.001


def number(cell: Any) -> float | None:
    """The finite number in a cell of one of our own tables, if there is one."""
    try:
        return float(cell) if math.isfinite(float(cell)) else None
    except (TypeError, ValueError):
        return None


def format_number(value: float, digits: int, *, signed: bool = False) -> str:
    """`value` to `digits` decimals, with a plus if `signed`. What rounds to zero has no sign."""
    if round(float(value), digits) == 0:
        return f"{0:.{digits}f}"
    return f"{value:{'+' if signed else ''}.{digits}f}".replace("-", "\N{MINUS SIGN}")


def format_figures(value: float, figures: int = 3, *, signed: bool = False) -> str:
    """`value` to `figures` significant figures, or to a whole number if it has more. There is no exponent."""
    if value == 0 or not math.isfinite(value):
        return format_number(value, 0)
    return format_number(value, max(figures - 1 - math.floor(math.log10(abs(value))), 0), signed=signed)


def format_range(ends: Sequence[float] | None, digits: int) -> str:
    """Both ends of an interval to `digits` decimals, or nothing if there is none."""
    return " to ".join(format_number(end, digits) for end in ends or ())


def format_share(fraction: float) -> str:
    """A fraction in per cent. Only nothing is "0 %"."""
    if fraction == 0:
        return "0 %"
    return "< 0.1 %" if fraction < 0.001 else f"{100 * fraction:.1f} %"


def format_p(p: float) -> str:
    """A p-value to three decimals, or "< 0.001"."""
    return f"< {_SMALLEST_P}" if p < _SMALLEST_P else f"{p:.3f}"
