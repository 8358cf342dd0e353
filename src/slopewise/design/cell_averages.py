"""What an unseen level stands for inside an interaction of categories.

Beside a known level r of `a`, an unseen level of `b` is the average of the cells that r had:

    features(r, unseen) = sum over b of P(b | r) features(r, b)

The training average of each term apart would depend on which levels are the baselines.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from scipy import sparse

from slopewise.design.terms import Level, Term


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
    for whole in sorted(terms, key=len, reverse=True):
        cells = {cell: weight for cell, weight in weights[whole].items() if weight}
        for k in range(len(whole)) if len(whole) > 1 else ():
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
