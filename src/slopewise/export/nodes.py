"""The few operations that every writer knows, as trees of `Expression`.

A number may be missing, which is NULL in SQL and NaN elsewhere, and arithmetic passes that on. A
condition is not a number, and a comparison with a missing number does not hold.

| `operation` | `operands` | `value` | Result |
|---|---|---|---|
| `COLUMN` | | its name | Its number, with dates as days from 1970 |
| `CONSTANT` | | a float | That number, or missing for NaN |
| `+ - * / ^`, `log`, `sqrt`, `exp`, `abs`, `floor` | one or two | | Reached only where defined |
| one of `CALENDAR` | seconds from 1970 | a zone's name, or None | A whole number; Monday is 1 |
| `CASE` | condition, number, ..., number | | The number after the first condition that holds |
| `COALESCE` | numbers | | The first that is not missing |
| `LOOKUP` | a `LEVEL` each | a number by their positions | That number, or else missing |
| `LEVEL` | a category's column, or a number | `LevelLookup` | Only an operand of `LOOKUP` |
| `< <= > >= ==` | two numbers | | A condition |
| `and`, `or` | two conditions | | A condition |
| `ABSENT`, `PRESENT` | a number | | A condition: it is missing, or is not |
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import partial, reduce

from slopewise.design.expressions import Expression, number

CASE, COALESCE, LOOKUP, LEVEL = "case", "coalesce", "lookup", "level"
ABSENT, PRESENT = "absent", "present"
NO_VALUE = number(math.nan)


class Inexpressible(Exception):
    """A writer's language lacks something. The message says what."""


def apply(operation: str, *operands: Expression | float) -> Expression:
    """Make a node. A float stands for a constant."""
    return Expression(
        operation, tuple(one if isinstance(one, Expression) else number(one) for one in operands)
    )


def joined(operation: str, operands: Iterable[Expression]) -> Expression:
    """Put an operation of two operands between one or more."""
    return reduce(partial(apply, operation), operands)


def only_if(conditions: list[Expression], value: Expression) -> Expression:
    """Return a number that is missing unless all the conditions hold."""
    return apply(CASE, joined("and", conditions), value, NO_VALUE) if conditions else value
