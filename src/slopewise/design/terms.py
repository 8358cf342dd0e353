"""Terms such as `age^2`, `age:sex` and `log(income)`: products of factors, held as data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from slopewise.design.expressions import (
    AS_CATEGORY,
    IS_MISSING,
    TRUTHS,
    Expression,
    column,
    number,
)
from slopewise.io.columns import BOOLEAN, CATEGORY, NUMBER


class Factor(NamedTuple):
    """A column, or an expression of columns with the name that the user typed."""

    name: str
    expression: Expression | None = None

    @property
    def tree(self) -> Expression:
        """Its expression, even if it is a plain column."""
        return self.expression or column(self.name)

    @property
    def stem(self) -> str:
        """Its name before the last bracket: for one function of a spline, the call as typed."""
        return self.name.rpartition("[")[0]

    @property
    def columns(self) -> tuple[str, ...]:
        """The table's columns that it reads."""
        return (self.name,) if self.expression is None else self.expression.columns

    def kind(self, kinds: Mapping[str, str]) -> str:
        """Return its kind, given those of the table's columns."""
        if self.expression is None:
            return kinds[self.name]
        operation = self.expression.operation
        return CATEGORY if operation == AS_CATEGORY else BOOLEAN if operation in TRUTHS else NUMBER


# A product of factors. A plain column is a term too, with one factor.
Term: TypeAlias = tuple[Factor, ...]
# One item for each factor of a term: its level, or None if that is missing or it is a number.
Level: TypeAlias = tuple[str | None, ...]


def plain(name: str) -> Term:
    return (Factor(name),)


def is_plain(term: Term) -> bool:
    return len(term) == 1 and term[0].expression is None


def missing_marker(name: str) -> Term:
    """Return the indicator that goes with a filled-in mean."""
    return (Factor(f"{name}[{IS_MISSING}]", Expression(IS_MISSING, (column(name),))),)


def columns_of(term: Term) -> list[str]:
    return [name for factor in term for name in factor.columns]


def term_name(term: Term) -> str:
    return ":".join(factor.name for factor in term)


def logarithm(name: str) -> Factor:
    return Factor(f"log({name})", Expression("log", (column(name),)))


def raised(factor: Factor, power: float) -> Factor:
    if power == 1:
        return factor
    return Factor(f"{factor.name}^{power:g}", Expression("^", (factor.tree, number(power))))
