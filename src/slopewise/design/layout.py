"""The one encoder: from a part's columns to numbers and category codes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from slopewise.core.numeric import Floats, Integers, Numbers, Rows
from slopewise.design.expressions import (
    IS_MISSING,
    Expression,
    evaluate,
    levels_of,
    undefined_error,
)
from slopewise.design.terms import Factor, Level, Term, columns_of, is_plain, term_name
from slopewise.design.usable_rows import among
from slopewise.io.columns import BOOLEAN, CATEGORY, EMPTY, Labels, Part, as_labels
from slopewise.matrix.base import Matrix
from slopewise.matrix.table_matrices import (
    CACHED_CELLS,
    AveragedMatrix,
    column_matrix,
    row_slices,
    stack_rows,
)
from slopewise.matrix.wrapping import table_matrix
from slopewise.sources.source import Source
from slopewise.sources.statistics import LARGEST_VALUE

if TYPE_CHECKING:
    from slopewise.design.cell_averages import Margin

# A code below UNSEEN counts down through the rows of the cell averages.
NO_COLUMN, UNSEEN = -1, -2

# What identifies a feature, wherever a layout puts it.
Key: TypeAlias = tuple[Term, Level]


class Effect(NamedTuple):
    """A term, with the levels that get a column and each one's share of the training weight."""

    term: Term
    shares: Mapping[Level, float]


class Layout:
    """The features of a fit in order: those that are numbers, then the levels of categories.

    Args:
        effects: The features, term by term.
        kinds: The kind of each column that they use.
        fills: What stands in for a missing value in each numeric column.
        seen: For each category, the levels met in training. Any other level then stands for
            their average. None while training.
        weights: With `seen`, the training weight of each cell of each term with a category.
    """

    def __init__(
        self,
        effects: Iterable[Effect],
        kinds: Mapping[str, str],
        fills: Mapping[str, float],
        seen: Mapping[str, set[str | None]] | None = None,
        weights: Mapping[Term, Mapping[Level, float]] = {},
    ) -> None:
        self.kinds, self._fills, self._seen, self._weights = kinds, fills, seen, weights
        self._dense: list[Effect] = []
        self._coded: list[Effect] = []
        for effect in effects:
            if effect.shares:
                is_coded = all(factor.kind(kinds) == CATEGORY for factor in effect.term)
                (self._coded if is_coded else self._dense).append(effect)
        n_numbers = sum(len(effect.shares) for effect in self._dense)
        edges = [*accumulate((len(effect.shares) for effect in self._coded), initial=n_numbers)]
        self.indicators = tuple(map(range, edges, edges[1:]))
        self.width = edges[-1]
        self.cells_per_row = n_numbers + len(self._coded)

    @cached_property
    def keys(self) -> list[Key]:
        return [(term, level) for term, shares in self._dense + self._coded for level in shares]

    @cached_property
    def names(self) -> list[str]:
        """Name each feature. A level can be spelled like another feature, so repeats get a mark."""
        names: dict[str, None] = {}
        for term, level in self.keys:
            name = ":".join(map(self._factor_name, term, level))
            while name in names:
                name += "'"
            names[name] = None
        return list(names)

    @cached_property
    def binary(self) -> Numbers:
        """Marks the indicators, the Booleans, and the products of only those."""
        effects = self._dense + self._coded
        marks = [all(map(self._is_binary, term)) for term, _ in effects]
        return np.repeat(np.array(marks, bool), [len(shares) for _, shares in effects])

    def _is_binary(self, factor: Factor) -> bool:
        return factor.kind(self.kinds) in (CATEGORY, BOOLEAN)

    def describe(self, source: Source, targets: Sequence[str]) -> None:
        """Tell a source of these features what they are."""
        source.names = [*self.names, *targets]
        source.indicators = self.indicators

    def _factor_name(self, factor: Factor, level: str | None) -> str:
        if level is None and factor.kind(self.kinds) != CATEGORY:
            return factor.name
        return f"{factor.name}[{IS_MISSING if level is None else level}]"

    def encode(self, part: Part, rows: Rows) -> Matrix:
        """Return the features of some rows. A table of plain numbers is not copied."""
        if self._coded or not (self.width and isinstance(rows, slice)):
            return self.matrix(*self.cells(part, rows))
        return column_matrix([column[rows] for column in self._numbers(part, rows)])

    def encode_all(self, part: Part, incomplete: Numbers | None) -> Matrix:
        """Return the features of every row, with zeros for the numbers of `incomplete` ones."""
        if incomplete is None:
            return self.encode(part, slice(None))
        columns = self._numbers(part, np.flatnonzero(~incomplete))
        numbers = stack_rows(columns, slice(None), part.rows, np.float64)
        numbers[incomplete] = 0
        return self.matrix(numbers, self._codes(part, slice(None)))

    def cells(self, part: Part, rows: Rows) -> tuple[Floats, Integers]:
        """Return the numbers of some rows, and the feature that each of their levels marks."""
        numbers = stack_rows(self._numbers(part, rows), rows, part.rows, np.float64)
        return numbers, self._codes(part, rows)

    def small_matrices(self, part: Part, rows: Rows) -> Iterator[tuple[slice, Matrix]]:
        """Yield the features of some rows, in spans so short that they need no kernel."""
        columns = [column[rows] for column in self._numbers(part, rows)]
        codes = self._codes(part, rows)
        for span in row_slices(len(codes), CACHED_CELLS // self.width):
            numbers = np.array([column[span] for column in columns], np.float64)
            yield span, self.matrix(numbers.reshape(-1, len(codes[span])).T, codes[span])

    def matrix(self, numbers: Floats, codes: Integers) -> Matrix:
        """Wrap the result of `cells`."""
        if codes.min(initial=0) > UNSEEN:
            return table_matrix(numbers, codes, self.width)
        averages = np.zeros((len(self._coded), self.width))
        for average, effect, span in zip(averages, self._coded, self.indicators, strict=True):
            average[span.start : span.stop] = list(effect.shares.values())
        known = table_matrix(numbers, np.maximum(codes, NO_COLUMN), self.width)
        if codes.min() == UNSEEN:
            return AveragedMatrix(known, codes == UNSEEN, averages)
        from scipy import sparse

        rows, terms = np.nonzero(codes < UNSEEN)
        used, places = np.unique(UNSEEN - 1 - codes[rows, terms], return_inverse=True)
        marks = sparse.csr_array((np.ones(len(rows)), (rows, places)), (len(codes), len(used)))
        marks = sparse.hstack([sparse.csr_array(codes == UNSEEN), marks], "csr")
        by_cell = sparse.vstack([sparse.csr_array(averages), self._cell_averages[1][used]], "csr")
        return AveragedMatrix(known, marks, by_cell)

    @cached_property
    def _cell_averages(self) -> tuple[list[Margin], Any]:
        from slopewise.design.cell_averages import cell_averages

        terms = [effect.term for effect in self._coded]
        return cell_averages(terms, self._positions, self._weights, self.width)

    def _average_within_cells(self, part: Part, codes: list[Integers]) -> None:
        """Point the unseen levels of interactions, and of their parts, at their cell averages."""
        unseen = [one == UNSEEN for one in codes]
        if not any(
            len(one.term) > 1 and x.any() for one, x in zip(self._coded, unseen, strict=True)
        ):
            return
        for interaction, known, term, rows in self._cell_averages[0]:
            positions, levels = combined_levels(part, known, self.kinds)
            found = np.array([rows.get(level, -1) for level in levels])[positions]
            applies = unseen[interaction] & (codes[term] == UNSEEN) & (found >= 0)
            codes[term][applies] = UNSEEN - 1 - found[applies]

    @cached_property
    def _positions(self) -> list[dict[Level, int]]:
        pairs = zip(self._coded, self.indicators, strict=True)
        return [dict(zip(effect.shares, span, strict=True)) for effect, span in pairs]

    def _codes(self, part: Part, rows: Rows) -> Integers:
        pairs = zip(self._coded, self._positions, strict=True)
        codes = [self._look_up(part, effect.term, positions) for effect, positions in pairs]
        if self._seen:
            self._average_within_cells(part, codes)
        return stack_rows(codes, rows, part.rows, np.int32)

    def _look_up(self, part: Part, term: Term, positions: Mapping[Level, int]) -> Integers:
        codes, levels = combined_levels(part, term, self.kinds)
        found = [positions[x] if x in positions else self._absent(term, x) for x in levels]
        return np.array(found, np.int32).take(codes)

    def _absent(self, term: Term, level: Level) -> int:
        """Tell a baseline from a level never seen."""
        for factor, item in zip(term, level, strict=True):
            if self._seen and item not in self._seen.get(factor.name, (None,)):
                return UNSEEN
        return NO_COLUMN

    def _numbers(self, part: Part, rows: Rows) -> list[Numbers]:
        columns = []
        for term, shares in self._dense:
            values = self.product(part, term, rows)
            if not any(factor.kind(self.kinds) == CATEGORY for factor in term):
                columns.append(values)
                continue
            codes = self._look_up(part, term, {level: k for k, level in enumerate(shares)})
            for k, share in enumerate(shares.values()):
                columns.append(values * np.where(codes == UNSEEN, share, codes == k))
        return columns

    def product(self, part: Part, term: Term, rows: Rows) -> Numbers:
        """Multiply a term's numeric factors, for every row. Only `rows` need a valid result."""
        if is_plain(term):
            return self._filled(part, term[0].name)
        trees = tuple(factor.tree for factor in term if factor.kind(self.kinds) != CATEGORY)
        product = np.ones(part.rows)
        with np.errstate(all="ignore"):
            for tree in trees:
                product *= evaluate(tree, part, partial(self._filled, part))
        is_bad = ~(np.abs(product) < LARGEST_VALUE / 4)
        if any(self.kinds[name] == EMPTY for name in columns_of(term)):
            return np.where(
                is_bad, 0, product
            )  # It is only a placeholder that the term cannot take.
        if (bad := among(rows, is_bad)).any():
            raise undefined_error(term_name(term), Expression("*", trees), part, bad)
        return product

    def _filled(self, part: Part, name: str) -> Numbers:
        values, gaps = part.numbers(name), part.gaps(name)
        if gaps is None or name not in self._fills:
            return values
        return np.where(gaps, np.float64(self._fills[name]), values)


def factor_levels(part: Part, factor: Factor) -> Labels:
    """Return each row's level. Those of an expression are kept in the part, under its name."""
    if factor.expression is not None and factor.name not in part.columns:
        part.columns[factor.name] = levels_of(factor.expression, part)
    return as_labels(part[factor.name])


def combined_levels(
    part: Part, term: Term, kinds: Mapping[str, str]
) -> tuple[Integers, Sequence[Level]]:
    """Return each row's position among the term's combinations of levels, and those."""
    labels = [
        factor_levels(part, factor)
        if factor.kind(kinds) == CATEGORY
        else Labels(np.zeros(part.rows, np.int8), [None])
        for factor in term
    ]
    codes = labels[0].codes
    levels: list[Level] = [(level,) for level in labels[0].levels]
    for other in labels[1:]:
        count = len(other.levels)
        pairs, codes = np.unique(codes.astype(np.int64) * count + other.codes, return_inverse=True)
        levels = [(*levels[pair // count], other.levels[pair % count]) for pair in pairs.tolist()]
    return codes, levels
