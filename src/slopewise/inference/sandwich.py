"""The one pass over the rows that robust and clustered errors need.

A row's score is its coordinates times its weighted residual. The covariance is the sum of the
scores' squares, once each cluster's rows have been added up; for robust errors a row is a cluster.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats, Integers, ratio
from slopewise.inference.covariance import Sandwich, Whitening
from slopewise.problem.problem import Evaluation, Problem
from slopewise.sources.block import Block
from slopewise.sources.source import add

# The most sums that are kept for all the clusters together: 0.5 GB.
MAX_CLUSTER_SUMS = 2**26
_LEAST_MERGE = 2**11


class SandwichSums(NamedTuple):
    """What the pass found.

    Attributes:
        sandwich: The covariance.
        effects: For each target, the fit's distance from the baseline along each coordinate.
        tally: The number of clusters, or for robust errors of rows with a leverage of one.
    """

    sandwich: Sandwich
    effects: Floats
    tally: int


class Scoring(NamedTuple):
    """All that a block needs to score its rows.

    Attributes:
        whitening: Gives the coordinates.
        basis: Its basis, worked out once.
        params: The fit, for centred columns.
        baseline: Each target's prediction if no feature mattered.
        unit: One over each target's root mean squared error.
        weight: The total weight of the rows.
        df: The residual degrees of freedom.
        rounding: How close to one a leverage can be told from it.
    """

    whitening: Whitening
    basis: Floats
    params: Floats
    baseline: Floats
    unit: Floats
    weight: float
    df: int
    rounding: float

    @classmethod
    def of(
        cls,
        problem: Problem,
        point: Evaluation,
        whitening: Whitening,
        baseline: Floats,
        **rest: Any,
    ) -> Scoring:
        unit = ratio(np.ones(1), np.sqrt(point.data_loss))
        params = problem.centred(point.params)
        return cls(whitening, whitening.basis(), params, baseline, unit, problem.weight, **rest)

    def chunks(self, block: Block, order: Integers | None = None) -> Iterator[_Chunk]:
        for rows in self.whitening.chunks(block.rows):
            part = block.take(rows if order is None else order[rows])
            if part.weights is not None and not part.weights.all():
                part = part.take(np.flatnonzero(part.weights))
            shares = part.weigh(np.full(part.rows, 1 / self.weight))
            scale = shares * self.unit[:, None]
            coordinates = self.whitening.coordinates(part.features, self.basis)
            residuals = part.features.residuals(self.params, self.whitening.centre, part.targets)
            effects = ((part.targets - self.baseline).T * scale) @ coordinates.T
            yield _Chunk(part, shares, coordinates, residuals * scale, effects)

    def levels(self, block: Block) -> Integers:
        """Return one more than the feature of each row's absorbed level, or zero for none."""
        width = len(self.whitening.centre)
        numbers = np.where(self.whitening.diagonal, np.arange(1.0, width + 1), 0)  # type: ignore[arg-type]
        return block.features.matvec(numbers[None], np.zeros(width))[0].astype(np.intp)

    def sandwich(self, squares: Floats, by_level: Floats) -> Sandwich:
        """Turn the sums of the scores' squares, and of `_level_products`, into a covariance."""
        paired, diagonal = self.whitening.paired, self.whitening.diagonal
        core = paired(paired(squares).mT)
        if diagonal is None:
            return Sandwich(core)
        return Sandwich(core, paired(by_level[:, :-1]) * diagonal, by_level[:, -1] * diagonal**2)


class _Chunk(NamedTuple):
    """Some rows of positive weight, with their shares of it and their weighted residuals."""

    block: Block
    shares: Floats
    coordinates: Floats
    residuals: Floats
    effects: Floats


def robust(problem: Problem, scoring: Scoring) -> SandwichSums:
    """MacKinnon and White's HC3, which takes each residual as if its row had been left out."""
    sums = problem.source.sum(partial(_robust_sums, scoring), 8 * scoring.whitening.size)
    squares, by_level, effects, saturated = sums
    return SandwichSums(scoring.sandwich(squares, by_level), effects, saturated)


def _robust_sums(scoring: Scoring, block: Block) -> tuple[Any, ...]:
    return reduce(add, (_robust_chunk(scoring, chunk) for chunk in scoring.chunks(block)))


def _robust_chunk(scoring: Scoring, chunk: _Chunk) -> tuple[Any, ...]:
    block, shares, coordinates, residuals, effects = chunk
    whitening = scoring.whitening
    freedom = 1 - shares * whitening.distances(block.features, coordinates)
    # A row that is fitted exactly whatever its target shows no noise, so it gets the average.
    is_saturated = freedom <= scoring.rounding
    residuals = np.where(is_saturated, np.sqrt(shares / scoring.df), residuals / freedom)
    scores = coordinates * residuals[:, None]
    by_level: Any = 0
    if whitening.diagonal is not None:
        levels = scoring.levels(block)
        by_level = _level_products(scores, slice(None), residuals, levels, len(whitening.centre))
    return _squares(scores), by_level, effects, int(is_saturated.sum())


def clustered(problem: Problem, scoring: Scoring) -> SandwichSums:
    """Liang and Zeger's errors, with the correction for small samples that Stata made usual."""
    whitening, width = scoring.whitening, problem.source.width
    by_cluster, by_pair, effects = problem.source.sum(partial(_cluster_sums, scoring))
    labels, sums = by_cluster.merged()
    count, rows = len(labels), problem.stats.rows
    correction = count / max(count - 1, 1) * (rows - 1) / scoring.df
    scores = sums.reshape(-1, whitening.size, count)
    by_level: Any = 0
    if whitening.diagonal is not None:
        pairs, residuals = by_pair.merged()
        clusters, levels = np.divmod(pairs, width + 1)
        by_level = _level_products(scores, labels.searchsorted(clusters), residuals, levels, width)
    sandwich = scoring.sandwich(correction * _squares(scores), correction * by_level)
    return SandwichSums(sandwich, effects, count)


def _cluster_sums(scoring: Scoring, block: Block) -> tuple[Any, ...]:
    chunks = scoring.chunks(block, np.argsort(np.asarray(block.clusters), kind="stable"))
    return reduce(add, (_cluster_chunk(scoring, chunk) for chunk in chunks))


def _cluster_chunk(scoring: Scoring, chunk: _Chunk) -> tuple[Any, ...]:
    block, _, coordinates, residuals, effects = chunk
    labels = np.asarray(block.clusters, np.int64)
    starts = np.flatnonzero(np.diff(labels, prepend=labels[:1] - 1))
    sums = np.add.reduceat(coordinates * residuals[:, None], starts, axis=-1)
    by_cluster = _GroupSums(((labels[starts], np.concatenate(sums)),))
    if scoring.whitening.diagonal is None:
        return by_cluster, 0, effects
    pairs = labels * (block.features.shape[1] + 1) + scoring.levels(block)
    return by_cluster, _GroupSums(((pairs, residuals),)), effects


def _squares(scores: Floats) -> Floats:
    return np.array([one @ one.T for one in scores])


def _level_products(
    scores: Floats, clusters: Integers | slice, residuals: Floats, levels: Integers, width: int
) -> Floats:
    """For each level, sum its residual in a cluster times that cluster's scores, then itself."""

    def of_target(scores: Floats, residuals: Floats) -> Floats:
        products = (row[clusters] * residuals for row in scores)
        own = _sum_by(levels, [residuals**2], width + 1)
        return np.vstack([_sum_by(levels, products, width + 1), own])[:, 1:]

    return np.array(list(map(of_target, scores, residuals)))


def _sum_by(groups: Integers, rows: Iterable[Floats], count: int) -> Floats:
    return np.array([np.bincount(groups, row, count) for row in rows], np.float64)


@dataclass(frozen=True)
class _GroupSums:
    """Labelled columns to be summed. Merging them only as their number doubles keeps it cheap."""

    pieces: tuple[tuple[Integers, Floats], ...]

    def __add__(self, other: _GroupSums) -> _GroupSums:
        both = _GroupSums(self.pieces + other.pieces)
        sizes = [len(labels) for labels, _ in both.pieces]
        is_due = sum(sizes) > 2 * max(sizes) + _LEAST_MERGE
        return _GroupSums((both.merged(),)) if is_due else both

    def merged(self) -> tuple[Integers, Floats]:
        """Return the labels in order, and a column of sums for each."""
        labels, sums = zip(*self.pieces, strict=True)
        distinct, groups = np.unique(np.concatenate(labels), return_inverse=True)
        if len(distinct) * len(sums[0]) > MAX_CLUSTER_SUMS:
            raise InputError(
                f"cluster has over {MAX_CLUSTER_SUMS // len(sums[0]):,} labels, the limit for this "
                "many columns. Cluster by a coarser column, or use errors='robust'."
            )
        rows = map(np.concatenate, zip(*sums, strict=True))
        return distinct, _sum_by(groups, rows, len(distinct))
