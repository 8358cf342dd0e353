"""Categories as tables to look up, with the averages that `predict` gives to unseen levels."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slopewise.design.expressions import COLUMN, Expression, column
from slopewise.design.levels import by_meaning
from slopewise.design.table_design import TableDesign
from slopewise.design.terms import Factor, Level, Term
from slopewise.export.nodes import ABSENT, LEVEL, LOOKUP, NO_VALUE, PRESENT, apply, joined, only_if
from slopewise.io.columns import CATEGORY, DATE, Values, as_days, as_labels, parse_level
from slopewise.io.files.reading import MISSING

_TRUTHS = {1.0: ("true", "True", "TRUE"), 0.0: ("false", "False", "FALSE")}


@dataclass(frozen=True, eq=False)
class LevelLookup:
    """How a cell finds the position of its level: by its spelling, or else by what that means.

    Attributes:
        positions: By the spelling of training. None is the missing level.
        numbers: By the number that the cell is or spells.
        texts: By its text, without the spaces round it.
        missing: The position for a cell with no value, if there is one.
    """

    positions: Mapping[str | None, int]
    numbers: Mapping[float, int]
    texts: Mapping[str, int]
    missing: int | None

    @classmethod
    def of_column(cls, names: Sequence[str | None], is_absorbed: bool = False) -> LevelLookup:
        """Match as `LevelMatcher` does, or as `FixedEffect`, which has no missing level."""
        positions = {name: k for k, name in enumerate(names)}
        numbers, texts = dict[float, int](), dict[str, int]()
        missing = positions.get(None)
        for meaning, name in by_meaning(names).items():
            if isinstance(meaning, float):
                numbers[meaning] = positions[name]
            if meaning is None and not is_absorbed:
                missing = positions[name]
            texts |= dict.fromkeys(_spellings(meaning), positions[name])
        return cls(positions, numbers, texts, missing)

    @classmethod
    def of_numbers(cls, names: Sequence[str | None], are_dates: bool) -> LevelLookup:
        """Match the values of a number or a date, which `as_labels` spelled as `names`."""
        positions = {name: k for k, name in enumerate(names)}
        values = ((_spelled_value(name, are_dates), k) for name, k in positions.items())
        numbers = {value: k for value, k in values if not math.isnan(value)}
        return cls(positions, numbers, {}, positions.get(None))


def _spellings(meaning: object) -> Sequence[str]:
    if isinstance(meaning, str):
        return meaning, unicodedata.normalize("NFD", meaning)
    return _TRUTHS.get(meaning, ()) if isinstance(meaning, float) else MISSING


def _spelled_value(name: str | None, is_date: bool) -> float:
    try:
        return spelled_days(name) if is_date else parse_level(name or "")
    except ValueError:
        return math.nan


def spelled_days(name: str | None) -> float:
    """Return the days from 1970 of a level that is spelled as a date's is, or else NaN."""
    if not (name and name[4:5] == name[7:8] == "-" and set(name) <= set("0123456789-T:.")):
        return math.nan
    try:
        days: Values = as_days(np.array([name], "datetime64[ms]"))
    except ValueError:
        return math.nan
    return float(days.array[0]) if as_labels(days).levels[0] == name else math.nan


def lookup(levels: Sequence[Expression], values: Mapping[Level, float]) -> Expression:
    """Return the number for a row's cell of some `LEVEL` nodes, missing if `values` lacks it."""
    places = [level.value.positions for level in levels]
    table = {tuple(map(dict.__getitem__, places, cell)): float(x) for cell, x in values.items()}
    return Expression(LOOKUP, tuple(levels), table)


class _EmptyCells(NamedTuple):
    """An interaction in which some known levels never met. `holds` in the other rows."""

    factors: Term
    holds: Expression


class CategoryLookups:
    """The categories of a design. `compute` rewrites the number that one stands for."""

    def __init__(self, design: TableDesign, compute: Callable[[Expression], Expression]) -> None:
        self._design, self._compute = design, compute
        self._levels: dict[Factor, Expression] = {}
        self._empty_cells: list[_EmptyCells] = []

    def note_empty_cells(self) -> None:
        """As in `LevelMatcher`, an empty cell makes the interaction's last category unseen."""
        design = self._design
        for term in sorted(design.survey.recipe.terms, key=len):
            factors = self.among(term)
            cells = dict.fromkeys(self.cells(term), 1.0) if factors[1:] else {}
            if 0 < len(cells) < math.prod(len(design.levels[one.name]) for one in factors):
                # Where another factor is unseen already, the cell does not count as empty.
                unseen = [apply(ABSENT, self._seen(one)) for one in factors[:-1]]
                filled = lookup(self._levels_of(factors), _only(term, factors, cells))
                holds = joined("or", [apply(PRESENT, filled), *unseen])
                self._empty_cells.append(_EmptyCells(factors, holds))

    def among(self, term: Term) -> Term:
        """Return the factors that are categories."""
        return tuple(one for one in term if one.kind(self._design.survey.kinds) == CATEGORY)

    def cells(self, term: Term) -> Iterator[Level]:
        """Yield the combinations of levels that training had."""
        return (x for x, weight in self._design.survey.weights_by_level(term).items() if weight)

    def lookup(self, term: Term, values: Mapping[Level, float]) -> Expression:
        """Return the number of a row's cell, or missing. `values` has only cells of training."""
        factors = self.among(term)
        conditions = [
            holds
            for others, holds in self._empty_cells
            if others[-1] in factors and not set(others) <= set(factors)
        ]
        return only_if(conditions, lookup(self._levels_of(factors), _only(term, factors, values)))

    def is_level(self, name: str, level: str) -> Expression:
        """Return 1 where a column holds `level`, and otherwise missing."""
        kind = self._design.survey.kinds[name]
        if kind != CATEGORY:
            levels = LevelLookup.of_numbers([level], kind == DATE)
        elif level in self._design.levels[name]:
            return self.lookup((Factor(name),), {(level,): 1})
        else:  # Only if no level of training claims the cell.
            if by_meaning([level]).keys() & by_meaning(self._design.levels[name]).keys():
                return NO_VALUE
            levels = LevelLookup({level: 0}, {}, {}, None)
        return lookup([Expression(LEVEL, (column(name),), levels)], {(level,): 1})

    def _seen(self, factor: Factor) -> Expression:
        return self.lookup((factor,), {(level,): 1 for level in self._design.levels[factor.name]})

    def _levels_of(self, factors: Term) -> list[Expression]:
        for factor in factors:
            if factor not in self._levels:
                self._levels[factor] = self._level(factor)
        return [self._levels[factor] for factor in factors]

    def _level(self, factor: Factor) -> Expression:
        tree = factor.tree.operands[0] if factor.expression else factor.tree
        kind = self._design.survey.kinds[tree.value] if tree.operation == COLUMN else None
        names = self._design.levels[factor.name]
        if kind == CATEGORY:
            return Expression(LEVEL, (tree,), LevelLookup.of_column(names))
        return Expression(
            LEVEL, (self._compute(tree),), LevelLookup.of_numbers(names, kind == DATE)
        )


def _only(term: Term, factors: Term, values: Mapping[Level, float]) -> dict[Level, float]:
    """Key `values` by the levels of `factors` alone."""
    places = [term.index(factor) for factor in factors]
    return {tuple(cell[k] for k in places): value for cell, value in values.items()}
