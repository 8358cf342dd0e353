"""What an unseen level stands for inside an interaction of categories.

Beside a known level r of `a`, an unseen level of `b` is the average of the cells that r had:

    features(r, unseen) = sum over b of P(b | r) features(r, b)

The training average of each term apart would depend on which levels are the baselines. So would
P(b | r) in `a:b` beside P(b | s) in `b:c`: interactions that overlap like that both use P(b),
among the levels of `b` that have no empty cell.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from scipy import sparse

from slopewise.design.terms import Factor, Level, Term


class Margin(NamedTuple):
    """One coded term's averages, for rows that lack one level of an interaction.

    Attributes:
        interaction: The position of the interaction among the coded terms.
        known: Its factors, less the one whose level is unseen.
        term: The position of the term, which is a part of the interaction with that factor in it.
        rows: For each combination of the known factors' levels, its row among the averages.
    """

    interaction: int
    known: Term
    term: int
    rows: Mapping[Level, int]


def cell_averages(
    terms: Sequence[Term],
    positions: Sequence[Mapping[Level, int]],
    weights: Mapping[Term, Mapping[Level, float]],
    width: int,
) -> tuple[list[Margin], sparse.csr_array]:
    """Return the margins, the longest interactions' first, and their averages of the features.

    Args:
        terms: The terms that are products of categories.
        positions: For each of them, the feature of each cell that has one.
        weights: For each of them, the training weight of every cell.
        width: The number of features.
    """
    margins, count, shares = [], 0, defaultdict[tuple[int, int], float](float)
    common = {one: _common_weights(one, terms, weights) for one in _shared_factors(terms, weights)}
    for whole in sorted(terms, key=len, reverse=True):
        filled = {cell: weight for cell, weight in weights[whole].items() if weight}
        for k in range(len(whole)) if len(whole) > 1 else ():
            cells = filled
            if by_level := common.get(whole[k]):
                cells = {cell: by_level[cell[k]] for cell in filled if cell[k] in by_level}
            totals = defaultdict[Level, float](float)
            for cell, weight in cells.items():
                totals[cell[:k] + cell[k + 1 :]] += weight
            for index, term in enumerate(terms):
                if whole[k] not in term or not set(term) <= set(whole):
                    continue
                rows = {rest: row for row, rest in enumerate(totals, count)}
                count += len(rows)
                margins.append(Margin(terms.index(whole), whole[:k] + whole[k + 1 :], index, rows))
                for cell, weight in cells.items():
                    rest, own = cell[:k] + cell[k + 1 :], tuple(cell[whole.index(x)] for x in term)
                    if own in positions[index]:
                        shares[rows[rest], positions[index][own]] += weight / totals[rest]
    places = [row for row, _ in shares], [feature for _, feature in shares]
    return margins, sparse.csr_array((list(shares.values()), places), (count, width), float)


def _shared_factors(
    terms: Sequence[Term], weights: Mapping[Term, Mapping[Level, float]]
) -> set[Factor]:
    """Return the categories that are in two interactions, where no term holds both of those."""
    categories = (
        {one for k, one in enumerate(term) if any(cell[k] is not None for cell in weights[term])}
        for term in terms
    )
    crossed = [factors for factors in categories if len(factors) > 1]
    return {
        factor
        for left, right in combinations(crossed, 2)
        if not any(left | right <= whole for whole in crossed)
        for factor in left & right
    }


def _common_weights(
    factor: Factor, terms: Sequence[Term], weights: Mapping[Term, Mapping[Level, float]]
) -> dict[str | None, float]:
    """Return the weight of each level that has no empty cell, or of all if every level has one."""
    holding = [term for term in terms if factor in term]
    incomplete: set[str | None] = set()
    for term in holding:
        k, cells = term.index(factor), [cell for cell, weight in weights[term].items() if weight]
        others = len({cell[:k] + cell[k + 1 :] for cell in cells})
        incomplete |= {x for x, met in Counter(cell[k] for cell in cells).items() if met < others}
    k, totals = holding[-1].index(factor), defaultdict[str | None, float](float)
    for cell, weight in weights[holding[-1]].items():  # Any term's cells add up to the same.
        if weight:
            totals[cell[k]] += weight
    return {x: weight for x, weight in totals.items() if x not in incomplete} or totals
