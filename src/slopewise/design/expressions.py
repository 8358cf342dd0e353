"""Functions of a table's columns, as small trees of data. Nothing here is ever run as code.

`I(log(a) + 2)` is `Expression("+", (Expression("log", (column("a"),)), number(2)))`.

| `operation` | `operands` | `value` | Result |
|---|---|---|---|
| `COLUMN` | | its name | Its numbers, with dates as days from 1970 |
| `CONSTANT` | | a float | That number |
| a key of `UNARY` or `BINARY` | one or two | | As in R, with 0 and 1 for false and true |
| `IS_LEVEL` | a column | text | 1 where it holds that level |
| `IS_MISSING` | a column | | 1 where a mean was filled in |
| `SPLINE` | one | a `Spline` | One function of a cubic spline's basis |
| one of `CALENDAR` | a column of dates | a zone, or None | A whole number; Monday is 1 |
| `AS_CATEGORY` | one | | A level for each distinct value |
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats, Numbers
from slopewise.design.splines import Spline
from slopewise.io.columns import CATEGORY, DATE, EMPTY, Labels, Part, Values, as_labels

COLUMN, CONSTANT, SPLINE = "column", "constant", "bs"
IS_LEVEL, IS_MISSING, AS_CATEGORY = "is", "missing", "C"
CALENDAR = ("year", "month", "weekday", "hour")
FUNCTIONS: dict[str, Any] = {"log": np.log, "log1p": np.log1p, "sqrt": np.sqrt, "exp": np.exp}
UNARY = FUNCTIONS | {"negative": np.negative, "not": np.logical_not}
CONDITIONS: dict[str, Any] = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "and": np.logical_and,
    "or": np.logical_or,
}
BINARY = CONDITIONS | {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
}
# The operations whose result is 0 or 1.
TRUTHS = frozenset({*CONDITIONS, "not", IS_LEVEL, IS_MISSING})
_MICROSECONDS_A_DAY = 86_400e6
_OFFSET = re.compile(r"([-+])(\d\d):?(\d\d)")


class Expression(NamedTuple):
    """A node of a tree, as the table above describes it."""

    operation: str
    operands: tuple[Expression, ...] = ()
    value: Any = None

    def nodes(self) -> Iterator[Expression]:
        """Yield this node and all those below it."""
        yield self
        for operand in self.operands:
            yield from operand.nodes()

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads."""
        if self.operation == COLUMN:
            return (self.value,)
        return tuple(dict.fromkeys(one.value for one in self.nodes() if one.operation == COLUMN))


def column(name: str) -> Expression:
    return Expression(COLUMN, value=name)


def number(value: float) -> Expression:
    return Expression(CONSTANT, value=float(value))


def renamed(tree: Expression, names: Mapping[str, str]) -> Expression:
    """Return the same function of other columns."""
    if tree.operation == COLUMN:
        return column(names[tree.value])
    return tree._replace(operands=tuple(renamed(operand, names) for operand in tree.operands))


def in_zones(tree: Expression, zones: Mapping[str, str]) -> Expression:
    """Have the calendar of each column in `zones` go by the clock there, and not by UTC."""
    if tree.operation in CALENDAR:
        return tree._replace(value=zones.get(tree.operands[0].value))
    return tree._replace(operands=tuple(in_zones(operand, zones) for operand in tree.operands))


@np.errstate(all="ignore")
def evaluate(tree: Expression, part: Part, numbers: Callable[[str], Numbers]) -> Floats:
    """Return the value in each row, NaN where there is none. `numbers` reads a numeric column."""
    operation, operands, value = tree
    if operation == COLUMN:
        return np.asarray(numbers(value), np.float64)
    if operation == CONSTANT:
        return np.full(part.rows, value)
    if operation == IS_MISSING:
        return np.isnan(part.numbers(operands[0].value)).astype(np.float64)
    if operation == IS_LEVEL:
        labels = as_labels(part[operands[0].value])
        return np.array([level == value for level in labels.levels], np.float64)[labels.codes]
    values = [evaluate(operand, part, numbers) for operand in operands]
    if operation == SPLINE:
        return Spline.at(value, values[0])
    if operation in CALENDAR:
        return _calendar(operation, values[0], value)
    result = (UNARY if len(values) == 1 else BINARY)[operation](*values)
    return np.where(np.isnan(values).any(axis=0), np.nan, result) if operation in TRUTHS else result


def levels_of(tree: Expression, part: Part) -> Labels:
    """Return each row's level of a column, or of an `AS_CATEGORY` node."""
    tree = tree.operands[0] if tree.operation == AS_CATEGORY else tree
    if tree.operation == COLUMN:
        return as_labels(part[tree.value])
    return as_labels(Values(evaluate(tree, part, part.numbers)))


def _calendar(operation: str, days: Floats, zone: str | None) -> Floats:
    if zone and (offset := _OFFSET.fullmatch(zone)):  # Polars knows only zones with names.
        minutes = int(offset[2]) * 60 + int(offset[3])
        days, zone = days + (minutes if offset[1] == "+" else -minutes) / (24 * 60), None
    return getattr(as_datetimes(days, zone).dt, operation)().cast(float).to_numpy()


def as_datetimes(days: Numbers, zone: str | None = None) -> Any:
    """Return days from 1970 as a Polars series of times."""
    import polars as pl

    # As a float, a day's fraction is good to about a microsecond, so 10:00 could fall in hour 9.
    microseconds = pl.Series(np.round(days * _MICROSECONDS_A_DAY, -2), nan_to_null=True)
    return microseconds.cast(pl.Int64).cast(pl.Datetime("us", zone))


def check_kinds(name: str, tree: Expression, kinds: Mapping[str, str]) -> None:
    """Refuse arithmetic on a category, and the calendar of anything but dates."""
    for operation, operands, _ in tree.nodes():
        for used in (operand.value for operand in operands if operand.operation == COLUMN):
            if operation in CALENDAR and kinds[used] not in (DATE, EMPTY):
                need = "dates"
            elif operation not in (AS_CATEGORY, IS_LEVEL) and kinds[used] == CATEGORY:
                need = "numbers"
            else:
                continue
            raise InputError(
                f"The term {name!r} needs {need}, but column {used!r} is a {kinds[used]}."
            )


def undefined_error(name: str, tree: Expression, part: Part, bad: Numbers) -> InputError:
    """Make the error for the first of the `bad` rows, where `tree` has no usable value."""
    row = int(bad.argmax())
    for operation, operands, _ in tree.nodes():
        is_log = operation == "log" and operands[0].operation == COLUMN
        if is_log and part.numbers(used := operands[0].value)[row] <= 0:
            return part.refuse(used, bad, f"but {name!r} needs numbers above zero.")
    return InputError(
        f"The term {name!r} is undefined or too large at {part.place(row)}. Remove that row, or "
        "change the term."
    )
