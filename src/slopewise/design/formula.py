"""Read `formula=` and `terms=` against a table's columns."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import partial
from itertools import product
from typing import NamedTuple

from slopewise.core.errors import InputError
from slopewise.design.calls import read_call
from slopewise.design.expressions import AS_CATEGORY, COLUMN, SPLINE, Expression
from slopewise.design.terms import Factor, Term, columns_of, logarithm, raised
from slopewise.io.table import Table
from slopewise.options.formula_syntax import Piece, outline

_POWER = re.compile(r"(.+)(?:\^|\*\*)\s*(-?\d{1,3}(?:\.\d{1,17})?)\s*", re.DOTALL)
_LOG = re.compile(r"\s*log\((.+)\)\s*", re.DOTALL)
_CALL = re.compile(r"\s*[\w.]+\(.*\)\s*", re.DOTALL)
_GRAMMAR = "A term is a column, a power such as a^2, a function such as log(a), or a product a:b."


class Formula(NamedTuple):
    """What a formula asks for.

    Attributes:
        targets: Its left side, which may be empty.
        terms: Its features.
        absorbed: The columns after `|`.
        named: The columns that it spells out, as against those that `.` brings.
    """

    targets: tuple[Factor, ...]
    terms: list[Term]
    absorbed: tuple[str, ...]
    named: frozenset[str]


def read_formula(text: str, table: Table, taken: Collection[str | None]) -> Formula:
    """Read a formula, in which `.` stands for the columns that are not `taken` or on its sides."""
    spellings: dict[tuple[Expression, ...], tuple[Factor, ...]] = {}

    def read(piece: Piece) -> tuple[Factor, ...]:
        find = partial(table.find, purpose="named in the formula")
        if not piece.is_call:
            return tuple(map(Factor, table.members.get(piece.text) or [find(piece.text)]))
        factors = read_call(piece.text, find)
        return spellings.setdefault(tuple(factor.tree for factor in factors), factors)

    spelled = outline(text, read)
    targets = tuple(map(_target, spelled.targets))
    absorbed = tuple(map(_absorbed, spelled.absorbed))
    used = {*taken, *absorbed, *(name for target in targets for name in target.columns)}
    whole = outline(text, read, [name for name in table.names if name not in used])
    terms = [term for pieces in whole.terms for term in product(*pieces)]
    named = (name for pieces in spelled.terms for one in pieces for name in columns_of(one))
    return Formula(targets, terms, absorbed, frozenset(named))


def _target(factors: tuple[Factor, ...]) -> Factor:
    if len(factors) > 1 or factors[0].tree.operation in (AS_CATEGORY, SPLINE):
        raise InputError(f"A formula's left side must be numbers, not {factors[0].name!r}.")
    return factors[0]


def _absorbed(factors: tuple[Factor, ...]) -> str:
    tree = factors[0].tree
    tree = tree.operands[0] if tree.operation == AS_CATEGORY else tree
    if len(factors) > 1 or tree.operation != COLUMN:
        raise InputError(f"Only columns can come after | in a formula, not {factors[0].name!r}.")
    return tree.value


def read_terms(text: object, table: Table) -> list[Term]:
    """Read an item of `terms`, whose columns may contain colons. A basis makes several terms."""
    if not isinstance(text, str):
        raise InputError(f"A term must be text, not {text!r:.60}. {_GRAMMAR}")
    pieces, factors = text.split(":"), []
    while pieces:
        runs = {count: ":".join(pieces[:count]) for count in range(len(pieces), 0, -1)}
        known = (count for count, run in runs.items() if table.matches(_split(run, table)[0]))
        closed = (n for n in reversed(runs) if runs[n].count("(") == runs[n].count(")"))
        count = next(known, 0) or next(closed, 1)
        factors.append(_factors(runs[count], table, text))
        del pieces[:count]
    return list(product(*factors))


def _split(text: str, table: Table) -> tuple[str, bool, float]:
    """Take off any power, and a logarithm of a column, whose name then needs no backticks."""
    power = 1.0
    if not table.matches(text) and (found := _POWER.fullmatch(text)):
        text, power = found[1], float(found[2])
    if not table.matches(text) and (found := _LOG.fullmatch(text)) and table.matches(found[1]):
        return found[1], True, power
    return text, False, power


def _factors(text: str, table: Table, term: str) -> tuple[Factor, ...]:
    find = partial(table.find, purpose=f"named in the term {term!r:.80}")
    base, is_log, power = _split(text, table)
    factors: tuple[Factor, ...] = ()
    if table.matches(base) or (base.strip() and not set(base) & set("()^*+")):
        name = find(base if table.matches(base) else base.strip(" `"))
        factors = (logarithm(name) if is_log else Factor(name),)
    elif _CALL.fullmatch(base):
        factors = read_call(base, find)
    is_single = len(factors) == 1 and factors[0].tree.operation != AS_CATEGORY
    if not (factors and power and (power == 1 or is_single)):
        raise InputError(f"The term {term!r:.80} cannot be read. {_GRAMMAR}")
    return tuple(raised(factor, power) for factor in factors)
