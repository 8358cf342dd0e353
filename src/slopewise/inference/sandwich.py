"""Robust and clustered errors, by one pass over the rows.

The covariance is the sum of the scores' squares, once each cluster's rows have been added up. For
robust errors a row is a cluster.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from itertools import combinations
from typing import Any

import numpy as np

from slopewise.core.numeric import Floats, Integers
from slopewise.inference.cluster_table import cluster_table, suits_a_table
from slopewise.inference.group_sums import (
    GroupSums,
    labels_of,
    sorting_order,
    sum_by,
)
from slopewise.inference.nesting import LabelRanges, nested_rank
from slopewise.inference.scores import Chunk, SandwichSums, Scoring, squares
from slopewise.sources.block import Block
from slopewise.sources.factorizing import distinct_keys
from slopewise.sources.source import Source, add

# With fewer clusters than this, their errors are known to run small.
FEW_CLUSTERS = 30


def robust(source: Source, scoring: Scoring, leaves_out: bool) -> SandwichSums:
    """HC1, which scales by n / (n - k), or HC3, which `leaves_out` each row from its own fit."""
    work = partial(_robust_sums, scoring, leaves_out)
    meat, by_level, totals, saturated = source.sum(work, 8 * scoring.whitening.size)
    note = (
        f"Rows with a leverage of one, such as the only row of a level: {saturated:,}. Their "
        "residuals show nothing, so the robust errors give them the average noise."
    )
    return SandwichSums(scoring.sandwich(meat, by_level), totals, notes=(note,) * bool(saturated))


def _robust_sums(scoring: Scoring, leaves_out: bool, block: Block) -> tuple[Any, ...]:
    return reduce(add, map(partial(_robust_chunk, scoring, leaves_out), scoring.chunks(block)))


def _robust_chunk(scoring: Scoring, leaves_out: bool, chunk: Chunk) -> tuple[Any, ...]:
    block, shares, coordinates, residuals, totals = chunk
    whitening, saturated = scoring.whitening, 0
    if scoring.has_counts:  # Each of a row's copies has a score of its own.
        counts = shares * scoring.weight
        residuals, shares = residuals / np.sqrt(counts), shares / counts
    if leaves_out:
        freedom = 1 - shares * whitening.distances(block.features, coordinates)
        if scoring.absorbed.leverage is not None:
            freedom = freedom - scoring.absorbed.leverage(block)
        # A row that is fitted exactly whatever its target shows no noise, so it gets the average.
        is_saturated = freedom <= scoring.rounding
        residuals = np.where(is_saturated, np.sqrt(shares / scoring.df), residuals / freedom)
        saturated = int(is_saturated.sum())
    else:
        residuals = residuals * np.sqrt(scoring.rows / scoring.df)
    scores = coordinates * residuals[:, None]
    by_level: Any = 0
    if whitening.diagonal is not None:
        levels = scoring.levels(block)
        by_level = _level_products(scores, slice(None), residuals, levels, len(whitening.centre))
    return squares(scores), by_level, totals, saturated


def clustered(
    source: Source, scoring: Scoring, ways: Sequence[str], null: Floats | None
) -> SandwichSums:
    """Cluster in one or more `ways`, which are kinds of label.

    Each set of ways gives the covariance of the clusters that their labels make together. Sets of
    odd size are added and the others subtracted, so that any two rows that share a cluster count
    once. As in fixest the factor is `G / (G - 1) * (n - 1) / (n - k)`, for the least number of
    clusters G, and categories nested in a cluster do not count in k.
    """
    whitening, absorbed = scoring.whitening, scoring.absorbed
    if len(ways) == 1 and null is None and suits_a_table(source, scoring, ways[0]):
        meat, count, totals, ranges = cluster_table(source, scoring, ways[0])
        by_level, counts = 0, [count]
    else:
        meat, by_level, counts, totals, ranges = _sorted_clusters(source, scoring, ways)
    nested = ranges.nested(source.indicators, source.width)
    df = scoring.df + nested_rank(nested, whitening, null)
    df += absorbed.rank - absorbed.clustered_rank
    least = min(counts)
    factor = least / max(least - 1, 1) * (scoring.rows - 1) / df
    diagonal = () if whitening.diagonal is None else whitening.diagonal
    # A nested level's residuals add up to zero in its cluster, and so do its products.
    is_complete = len(ways) == 1 and nested.features[np.flatnonzero(diagonal)].all()
    sandwich = scoring.sandwich(factor * meat, factor * by_level, bool(is_complete))
    note = f"With only {least} clusters, the standard errors are likely too small."
    return SandwichSums(sandwich, totals, (*counts[: len(ways)],), (note,) * (least < FEW_CLUSTERS))


def _sorted_clusters(source: Source, scoring: Scoring, ways: Sequence[str]) -> tuple[Any, ...]:
    """Sum the scores' squares over every set of ways, and count each set's clusters."""
    whitening = scoring.whitening
    work = partial(_cluster_sums, scoring, ways, source.indicators)
    by_cell, by_pair, totals, ranges = source.sum(work)
    cells, sums = by_cell.merged()
    meat: Any = 0
    by_level: Any = 0
    counts = []
    for size in range(1, len(ways) + 1):
        for chosen in map(list, combinations(range(len(ways)), size)):
            scores = sums if size == len(ways) else GroupSums(((cells[chosen], sums),)).merged()[1]
            scores = scores.reshape(-1, whitening.size, scores.shape[1])
            counts.append(scores.shape[2])
            meat = meat - (-1) ** size * squares(scores)
            if whitening.diagonal is not None:
                by_level -= (-1) ** size * _clustered_levels(scores, by_pair, chosen, source.width)
    return meat, by_level, counts, totals, ranges


def _cluster_sums(
    scoring: Scoring, ways: Sequence[str], categories: Sequence[range], block: Block
) -> tuple[Any, ...]:
    chunks = scoring.chunks(block, sorting_order(block, ways))
    sums = reduce(add, (_cluster_chunk(scoring, ways, chunk) for chunk in chunks))
    return *sums, LabelRanges.of(scoring.counted(block) if categories else block, ways, categories)


def _cluster_chunk(scoring: Scoring, ways: Sequence[str], chunk: Chunk) -> tuple[Any, ...]:
    labels = labels_of(chunk.block, ways)
    by_pair: Any = 0
    if scoring.whitening.diagonal is not None:
        by_pair = GroupSums(((np.vstack([labels, scoring.levels(chunk.block)]), chunk.residuals),))
    return GroupSums.of_scores(chunk, labels), by_pair, chunk.totals


def _clustered_levels(scores: Floats, by_pair: GroupSums, ways: list[int], width: int) -> Floats:
    """Return `_level_products` for the clusters that some of the ways make."""
    pieces = tuple((labels[[*ways, -1]], sums) for labels, sums in by_pair.pieces)
    pairs, residuals = GroupSums(pieces).merged()
    return _level_products(scores, distinct_keys(pairs[:-1])[1], residuals, pairs[-1], width)


def _level_products(
    scores: Floats, clusters: Integers | slice, residuals: Floats, levels: Integers, width: int
) -> Floats:
    """For each level, sum its residual in a cluster times that cluster's scores, then itself."""

    def of_target(scores: Floats, residuals: Floats) -> Floats:
        products = (row[clusters] * residuals for row in scores)
        own = sum_by(levels, [residuals**2], width + 1)
        return np.vstack([sum_by(levels, products, width + 1), own])[:, 1:]

    return np.array(list(map(of_target, scores, residuals)))
