"""The scores of many rows in one way of clustering, summed in a table with a row for each cluster.

That needs no sorting, and the sums are whitened once, not each row.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from slopewise.core.numeric import Floats, Numbers
from slopewise.inference.group_sums import MAX_GROUP_SUMS
from slopewise.inference.nesting import LabelRanges
from slopewise.inference.scores import Scoring, log_weights
from slopewise.matrix.base import SMALL_CELLS
from slopewise.matrix.table_matrices import CACHED_CELLS, row_slices
from slopewise.matrix.wrapping import compiled
from slopewise.sources.block import Block
from slopewise.sources.source import Source


def suits_a_table(source: Source, scoring: Scoring, way: str) -> bool:
    """Tell whether a least-squares fit is large enough to repay a kernel, and its table fits."""
    whitening = scoring.whitening
    if (
        scoring.influence is not None
        or whitening.diagonal is not None
        or not whitening.has_intercept
    ):
        return False
    clusters = len(source.numbering.get(way, ())) or source.rows
    fits = clusters * (source.width + 1) * source.n_targets <= min(MAX_GROUP_SUMS, 2 * source.cells)
    return fits and source.is_compilable and source.cells > SMALL_CELLS


def cluster_table(
    source: Source, scoring: Scoring, way: str
) -> tuple[Floats, int, tuple[Floats, float], LabelRanges]:
    """Return the sums of the scores' squares, the number of clusters, the totals and the ranges."""
    from slopewise.problem.absorbed.absorption import WithinSource

    clusters = len(source.numbering.get(way, ()))
    known = clusters if source.is_in_memory else 0  # Files may bring more as they are read.
    # Blocks are long, as their tables are, so within rows are made here, a few at a time.
    rows_from, within = (
        (source.base, source.within) if isinstance(source, WithinSource) else (source, None)
    )
    work = partial(_block_table, scoring, way, known, source.indicators, within)
    long_rows = 8 * clusters * source.width * source.rows // source.cells + 1
    table, logs, ranges = rows_from.sum(work, long_rows)
    basis = np.pad(scoring.basis, ((0, 0), (0, 1)))
    basis[-1, -1] = 1
    meat = np.zeros((len(table.sums), len(basis), len(basis)))
    for own, sums, unit in zip(meat, table.sums, scoring.unit / scoring.weight, strict=True):
        for rows in row_slices(len(sums), CACHED_CELLS // 4 // len(basis) + len(basis)):
            scores = (unit * basis) @ sums[rows].T
            own += scores @ scores.T
    return meat, int(np.count_nonzero(table.seen)), (_effects(scoring), logs), ranges


def _effects(scoring: Scoring) -> Floats:
    """Return the totals' `L H coef`. As `L'L` inverts H, that is what L' takes to `coef`."""
    root, coef = scoring.whitening.root, scoring.params[:, :-1]
    sizes = np.linalg.norm(root, axis=0)
    live = sizes > 0
    effects = np.linalg.lstsq((root[:, live] / sizes[live]).T, (coef[:, live] / sizes[live]).T)[0].T
    return np.pad(effects * scoring.unit[:, None], ((0, 0), (0, 2)))


@dataclass(frozen=True)
class _Table:
    """For each target and cluster, the sum of `[x - centre, 1]` times the weighted residual."""

    sums: Floats
    seen: Numbers

    def __add__(self, other: _Table) -> _Table:
        short, long = sorted([self, other], key=lambda table: len(table.seen))
        sums, seen = long.sums.copy(), long.seen.copy()
        sums[:, : len(short.seen)] += short.sums
        seen[: len(short.seen)] |= short.seen
        return _Table(sums, seen)


def _block_table(
    scoring: Scoring,
    way: str,
    known: int,
    categories: tuple[range, ...],
    within: Callable[[Block], Block] | None,
    block: Block,
) -> tuple[_Table, float, LabelRanges]:
    size, (targets, width) = known or int(block.labels[way].max()) + 1, scoring.params.shape
    table = _Table(np.zeros((targets, size, width)), np.zeros(size, bool))
    for rows in row_slices(block.rows, 2 * CACHED_CELLS // width if within else block.rows):
        _add_scores(table, scoring, way, within(block.take(rows)) if within else block)
    ranges = LabelRanges.of(scoring.counted(block) if categories else block, [way], categories)
    return table, log_weights(block), ranges


def _add_scores(table: _Table, scoring: Scoring, way: str, block: Block) -> None:
    from slopewise.kernels.level_loops import add_cluster_scores
    from slopewise.matrix.compiled import read_only, vector

    is_singleton = scoring.absorbed.is_singleton
    if is_singleton and (marks := is_singleton(block)) is not None and marks.any():
        block = block.reweighted(1.0 - marks)
    clusters = read_only(np.ascontiguousarray(block.labels[way], np.intp))
    rows, rest = compiled(block.features).rows(scoring.whitening.centre)
    params = scoring.params.copy()
    if rest is not None:
        params[:, -1] -= params[:, :-1] @ rest
    for sums, own, targets in zip(table.sums, params, block.targets.T, strict=True):
        by_row = read_only(targets), vector(block.weights), clusters
        add_cluster_scores(sums, table.seen, rows, vector(own), *by_row)
        if rest is not None:  # Such rows are never cut into pieces, so the sums are theirs alone.
            sums[:, :-1] -= sums[:, -1:] * rest
