"""A term's functions in the operations of `nodes.py`, so that every writer computes them alike.

Outside its domain a function is an error in one language, and NaN or NULL in another. Here each
one says what it is there: an infinity where NumPy gives one, and otherwise missing.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from datetime import datetime
from itertools import pairwise

from slopewise.design import expressions as ex
from slopewise.design.expressions import Expression, number
from slopewise.design.splines import DEGREE, Spline
from slopewise.export.nodes import CASE, NO_VALUE, apply, only_if
from slopewise.io.columns import Column, Part
from slopewise.sources.statistics import LARGEST_VALUE

SECONDS_A_DAY = 86_400
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}
# Beyond these, exp underflows or overflows, which PostgreSQL takes for an error.
_LEAST_EXPONENT, _GREATEST_EXPONENT = -708.0, 709.78
_UNBOUNDED = frozenset({"/", "^", "log", "log1p", "exp"})


def lowered(tree: Expression, read: Callable[[Expression], Expression]) -> Expression:
    """Rewrite a tree of the design. `read` does so for the nodes that read a column."""
    operation, operands, value = tree
    if operation in (ex.COLUMN, ex.IS_LEVEL, ex.IS_MISSING):
        return read(tree)
    if not tree.columns:
        no_columns: dict[str, Column] = {}
        row = Part(1, no_columns.__getitem__, no_columns.__getitem__)
        return number(ex.evaluate(tree, row, row.numbers)[0])
    values = [lowered(operand, read) for operand in operands]
    if operation == ex.SPLINE:
        return _spline(value, values[0])
    if operation in ex.CALENDAR:
        return _calendar(operation, values[0], value)
    if operation in ("and", "or"):
        pairs = zip(operands, values, strict=True)
        a, b = (x if own.operation in ex.TRUTHS else _equal(x, number(0), 0) for own, x in pairs)
        return apply("*", a, b) if operation == "and" else _compared(">", apply("+", a, b), 0)
    if operation in _OPPOSITES:
        return _compared(operation, *values)
    return _RULES[operation](*values) if operation in _RULES else apply(operation, *values)


def factor_value(tree: Expression, read: Callable[[Expression], Expression]) -> Expression:
    """Return `lowered`, but missing where `predict` would find a factor too large."""
    unbounded = list(filter(_is_unbounded, tree.nodes()))
    if unbounded == [tree] and tree.operation == "log":  # The same, in a third of the text.
        x = lowered(tree.operands[0], read)
        return only_if([apply(">", x, 0)], apply("log", x))
    value = lowered(tree, read)
    is_small = apply("<", apply("abs", value), LARGEST_VALUE / 4)
    return only_if([is_small] if unbounded else [], value)


def _is_unbounded(node: Expression) -> bool:
    return node.operation in _UNBOUNDED and not (
        node.operation == "^" and _is_natural(node.operands[1])
    )


def _is_natural(node: Expression) -> bool:
    return node.operation == ex.CONSTANT and node.value >= 0 and node.value.is_integer()


def _compared(sign: str, a: Expression, b: Expression | float) -> Expression:
    return apply(CASE, apply(sign, a, b), 1, apply(_OPPOSITES[sign], a, b), 0, NO_VALUE)


def _equal(a: Expression, b: Expression, if_so: int = 1) -> Expression:
    differs = apply("or", apply("<", a, b), apply(">", a, b))
    return apply(CASE, apply("==", a, b), if_so, differs, 1 - if_so, NO_VALUE)


def _log(x: Expression) -> Expression:
    return apply(CASE, apply(">", x, 0), apply("log", x), apply("==", x, 0), -math.inf, NO_VALUE)


def _log1p(x: Expression) -> Expression:
    """Return log(u) x / (u - 1) for u = 1 + x, in which the rounding of u cancels."""
    u = apply("+", 1, x)
    corrected = apply("*", _log(u), apply("/", x, apply("-", u, 1)))
    return apply(CASE, apply("==", u, 1), x, corrected)


def _exp(x: Expression) -> Expression:
    ends = apply("<", x, _LEAST_EXPONENT), 0, apply(">", x, _GREATEST_EXPONENT), math.inf
    return apply(CASE, *ends, apply("exp", x))


def _quotient(a: Expression, b: Expression) -> Expression:
    if b.operation == ex.CONSTANT and b.value:
        return apply("/", a, b)
    by_zero = apply(CASE, apply(">", a, 0), math.inf, apply("<", a, 0), -math.inf, NO_VALUE)
    return apply(CASE, apply("==", b, 0), by_zero, apply("/", a, b))


def _power(base: Expression, exponent: Expression) -> Expression:
    power = apply("^", base, exponent)
    if _is_natural(exponent):
        return power
    is_pole = apply("and", apply("==", base, 0), apply("<", exponent, 0))
    is_real = apply("or", apply(">=", base, 0), apply("==", exponent, apply("floor", exponent)))
    return apply(CASE, is_pole, math.inf, is_real, power, NO_VALUE)


_RULES: dict[str, Callable[..., Expression]] = {
    "log": _log,
    "log1p": _log1p,
    "exp": _exp,
    "sqrt": lambda x: only_if([apply(">=", x, 0)], apply("sqrt", x)),
    "negative": lambda x: apply("-", 0, x),
    "not": lambda x: _equal(x, number(0)),
    "==": _equal,
    "!=": lambda a, b: _equal(a, b, 0),
    "/": _quotient,
    "^": _power,
}


def _calendar(operation: str, days: Expression, zone: str | None) -> Expression:
    shift = 0.0
    if zone and zone[0] in "+-":
        offset = datetime.strptime(zone, "%z").utcoffset()
        shift, zone = offset.total_seconds() if offset else 0.0, None
    # `as_datetimes` rounds to 100 microseconds, so that 10:00 does not fall in hour 9.
    seconds = apply("floor", apply("+", apply("*", days, SECONDS_A_DAY), shift + 50e-6))
    return Expression(operation, (seconds,), zone)


def _spline(spline: Spline, x: Expression) -> Expression:
    """Write each piece as its Taylor series about its start, with a line beyond each end."""
    function = spline.between_ends()
    breaks = sorted(set(function.t.tolist()))

    def piece(start: float, degree: int) -> Expression:
        series = [function(start, nu=k) / math.factorial(k) for k in range(degree + 1)]
        return _polynomial(series, apply("-", x, start))

    pieces = [(breaks[0], piece(breaks[0], 1))]
    pieces += [(end, piece(start, DEGREE)) for start, end in pairwise(breaks)]
    pieces += [(math.inf, piece(breaks[-1], 1))]
    # Most of the pieces are zero, and a run of those needs one case.
    changes = [(end, own) for (end, own), (_, after) in pairwise(pieces) if own != after]
    cases = (part for end, own in changes for part in (apply("<", x, end), own))
    return apply(CASE, *cases, apply(">=", x, changes[-1][0]), pieces[-1][1], NO_VALUE)


def _polynomial(series: Sequence[float], x: Expression) -> Expression:
    """Use Horner's rule. The constant comes first in `series`."""
    if not any(series[1:]):
        return number(series[0])
    rest = apply("*", x, _polynomial(series[1:], x))
    return apply("+", series[0], rest) if series[0] else rest
