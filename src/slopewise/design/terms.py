"""Terms such as `age^2`, `age:sex` and `log(income)`: parsed into data, never run as code."""

from __future__ import annotations

import re
from typing import NamedTuple, TypeAlias

from slopewise.core.errors import InputError
from slopewise.io.table import Table

LOG = "log"
IS_MISSING = "missing"  # The indicator that goes with a filled-in mean.

_POWER = re.compile(r"(.+)(?:\^|\*\*)\s*(-?\d{1,3}(?:\.\d{1,17})?)\s*", re.DOTALL)
_LOG = re.compile(r"\s*log\((.+)\)\s*", re.DOTALL)
_GRAMMAR = "A term is a column, a power such as a^2, log(a), or a product such as a:b."


class Factor(NamedTuple):
    """A column, or a function of it, raised to a power."""

    column: str
    function: str | None = None
    power: float = 1.0

    def name(self, level: str | None = None) -> str:
        if level is not None or self.function == IS_MISSING:
            return f"{self.column}[{IS_MISSING if level is None else level}]"
        base = f"{self.function}({self.column})" if self.function else self.column
        return base if self.power == 1 else f"{base}^{self.power:g}"


# A product of factors. A plain column is a term too, with one factor.
Term: TypeAlias = tuple[Factor, ...]
# One item for each factor of a term: its level, or None if that is missing or it is a number.
Level: TypeAlias = tuple[str | None, ...]


def plain(column: str) -> Term:
    return (Factor(column),)


def term_name(term: Term) -> str:
    return ":".join(factor.name() for factor in term)


def parse_term(text: object, table: Table) -> Term:
    """Read a term, matching its names to the table's columns, which may contain colons."""
    if not isinstance(text, str):
        raise InputError(f"A term must be text, not {text!r:.60}. {_GRAMMAR}")
    pieces, factors = text.split(":"), []
    while pieces:
        longest_first = range(len(pieces), 0, -1)
        candidates = ((n, _parse_factor(":".join(pieces[:n]), table)) for n in longest_first)
        fallback = 1, _parse_factor(pieces[0], table)
        count, factor = next((c for c in candidates if table.matches(c[1].column)), fallback)
        if not factor.power or not (table.matches(factor.column) or _is_name(factor.column)):
            raise InputError(f"The term {text!r:.80} cannot be read. {_GRAMMAR}")
        column = table.find(factor.column, f"named in the term {text!r:.80}")
        factors.append(factor._replace(column=column))
        del pieces[:count]
    return tuple(factors)


def _parse_factor(text: str, table: Table) -> Factor:
    power = 1.0
    if not table.matches(text) and (found := _POWER.fullmatch(text)):
        text, power = found[1], float(found[2])
    if not table.matches(text) and (found := _LOG.fullmatch(text)):
        return Factor(found[1], LOG, power)
    return Factor(text, None, power)


def _is_name(text: str) -> bool:
    return bool(text.strip()) and not set(text) & set("()^*+")
