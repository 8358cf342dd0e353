"""Find the effects of all the columns, and the within rows that they leave.

Inexact effects leave some part `Pv` of any combination v of the within columns that the levels
could still explain. The solve goes on until `|Pv|^2 <= error * |v|^2` is proved for all v at once.
A residual is such a combination, so no objective of the within rows is more than that share too
high, whatever the coefficients and the penalty.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain

import numpy as np

from slopewise.core import progress, threads
from slopewise.core.errors import InputError
from slopewise.core.numeric import EPSILON, Floats, ratio
from slopewise.kernels.panels import padded
from slopewise.matrix.base import BLOCK_CELLS
from slopewise.matrix.wrapping import dense_matrix
from slopewise.problem.absorbed import schur
from slopewise.problem.absorbed.categories import Categories, less_effects, pieces
from slopewise.problem.absorbed.cells import HeldCells, gather_cells
from slopewise.problem.absorbed.forest import Forest
from slopewise.sources.block import Block
from slopewise.sources.moments import Moments
from slopewise.sources.source import MappedSource, Source, Sum, add
from slopewise.sources.statistics import gather_moments

# The most effects, over all levels and columns: 4 GB.
_MAX_EFFECTS = 2**29
# The error that the solve aims for. Standard errors feel its root, coefficients only itself.
_WANTED_ERROR = 1e-11
# What it goes on to if a step is this cheap.
_FINEST_ERROR, _CHEAP_CELLS = 1e-18, 2**17
# A combination of columns counts as at least this share of their variances. So one that the levels
# explain wholly is left with a spread of 1e-12 of theirs at most, by which it can be told.
_FLOOR = 1e-13
_LEFTOVER = 4 * (_WANTED_ERROR * _FLOOR) ** 0.5
# Rounding leaves about this share of a column's variance in the sums by level.
_NOISE = 1e-30
# Within moments that are this much smaller than the whole ones are measured, not subtracted.
_CANCELLATION = 1e4


@dataclass(frozen=True, eq=False)
class Absorption:
    """The effects of the features and the targets, and what they leave.

    Attributes:
        categories: What was absorbed.
        held: Which levels occur together, if there are two categories or more.
        effects: A table for each category, with a column for each feature and target. Every column
            has a weighted mean of zero.
        whole: The moments of the rows as they came.
        source: The within rows. Their columns keep their means, which are the intercept's to fit.
        moments: The moments of those.
        rank: The number of effects that the rows tell apart, the intercept included.
        error: The share of any combination of the within columns that levels could still explain.
        certified: Whether that is proved. Otherwise the rank may be too high as well.
        steps: The steps of conjugate gradients.
    """

    categories: Categories
    held: HeldCells | None
    effects: tuple[Floats, ...]
    whole: Moments
    source: Source
    moments: Moments
    rank: int
    error: float
    certified: bool
    steps: int

    def effects_of(self, params: Floats) -> dict[str, Floats]:
        """Return, by kind of label, each target's effects at the optimum for these coefficients."""
        combinations = _residual_combinations(params)
        tables = (combinations @ table[:, : combinations.shape[1]].T for table in self.effects)
        return dict(zip(self.categories.kinds, tables, strict=True))

    def excess(self, params: Floats, loss: Floats) -> Floats:
        """Bound what the effects add to each target's objective, which is `loss`."""
        floor = _FLOOR * (_residual_combinations(params) ** 2 @ self.whole.variance)
        return self.error * (loss + floor)


def _residual_combinations(params: Floats) -> Floats:
    return np.hstack([-params[:, :-1], np.eye(len(params))])


def absorb(source: Source, moments: Moments, kinds: Sequence[str], tol: float | None) -> Absorption:
    """Take the categories that these kinds of label name out of rows with these moments."""
    categories, width = Categories.of(source, kinds), len(moments.shift)
    if sum(categories.sizes) * padded(width) > _MAX_EFFECTS:
        raise InputError(
            f"Absorbing {sum(categories.sizes):,} levels from {width:,} columns takes too much "
            "memory. Absorb the categories among the features too."
        )
    centre = moments.mean
    sums = categories.sums(source, centre)
    means = sums[0] * ratio(np.ones(1), categories.weights[0])[:, None]
    within = moments.products - (means.T @ sums[0])[:width, :width]
    rank = int(np.count_nonzero(categories.counts[0]))
    effects, held, error, certified, steps = [means], None, 0.0, True, 0
    if len(kinds) > 1:
        held, weights = gather_cells(source, categories), np.concatenate(categories.weights[1:])
        grown = threads.in_background(partial(Forest.of, weights=weights), held)
        right = np.vstack(sums[1:]) - held.whole.spread(means)
        forest, wanted = grown(), _wanted_error(held, tol)
        floor = _FLOOR * moments.squares
        solution, within, error, steps = _solve(held, weights, right, forest, within, floor, wanted)
        effects = [held.whole.subtract_means(means, solution), *held.sample.split(solution)]
        for table, level_weights in zip(effects, categories.weights, strict=True):
            table -= level_weights @ table / moments.weight
        rank, certified = rank + forest.rank, forest.is_proof
    rows = _within_rows(source, categories.kinds, effects, moments, within)
    return Absorption(
        categories, held, tuple(effects), moments, *rows, rank, error, certified, steps
    )


def _wanted_error(held: HeldCells, tol: float | None) -> float:
    is_cheap = held.whole is held.sample and held.sample.count <= _CHEAP_CELLS
    return (
        _FINEST_ERROR if is_cheap else float(np.clip((tol or 0) / 10, _FINEST_ERROR, _WANTED_ERROR))
    )


def _solve(
    held: HeldCells,
    weights: Floats,
    right: Floats,
    forest: Forest,
    gram: Floats,
    floor: Floats,
    wanted: float,
) -> tuple[Floats, Floats, float, int]:
    """Return the other categories' effects, what they leave of `gram`, the error and the steps."""
    width, looseness = len(gram), 1.0
    floor = np.where(floor > 0, floor, 1)

    def judge(step: schur.Step) -> tuple[Floats, Floats, float]:
        explained = (step.solution.T @ (right + step.residual))[:width, :width]
        left = gram - (explained + explained.T) / 2
        unit = 1 / np.sqrt(np.abs(left.diagonal()) + floor)
        values, vectors = np.linalg.eigh((left + np.diag(floor)) * unit * unit[:, None])
        root = unit[:, None] * vectors / np.sqrt(np.maximum(values, _FLOOR / 2))
        return step.solution, left, float(np.trace(forest.bound(step.residual[:, :width] @ root)))

    best = np.zeros_like(right), gram, np.inf
    noise = np.pad(floor * (_NOISE / _FLOOR), (0, right.shape[1] - width), "edge")
    for count, step in enumerate(schur.steps(held, weights, right, noise)):
        progress.report(f"Absorbing, step {count:,}", None)
        rough = float(np.max(step.energy[:width] / (np.abs(best[1].diagonal()) + floor)))
        if rough * looseness <= 10 * wanted:
            best = min(best, judged := judge(step), key=lambda found: found[2])
            looseness = judged[2] / rough if rough else 1.0
            if best[2] <= wanted:
                return *best, count
    return *min(best, judge(step), key=lambda found: found[2]), count


def _within_rows(
    source: Source, kinds: Sequence[str], effects: Sequence[Floats], whole: Moments, gram: Floats
) -> tuple[Source, Moments]:
    """Return the within rows and their moments, given their Gram matrix as it was subtracted."""
    rows, moments = _WithinSource(source, kinds, effects), replace(whole, products=gram)
    unit = ratio(np.ones(1), np.sqrt(whole.squares))
    if np.linalg.eigvalsh(gram * unit * unit[:, None])[0] * _CANCELLATION > 1:
        return rows, moments
    moments = gather_moments(rows)
    spread = np.sqrt(whole.variance)
    noise = _LEFTOVER * spread + 16 * EPSILON * np.abs(whole.mean)
    is_left = np.sqrt(moments.variance) > noise
    rows = _WithinSource(
        source, kinds, effects, {int(j): whole.mean[j] for j in np.flatnonzero(~is_left)}
    )
    relative = ratio(_LEFTOVER * spread * is_left, np.sqrt(moments.variance))
    rows.rounding += float(relative[: source.width].max(initial=0))
    return rows, replace(whole, products=moments.products * is_left * is_left[:, None])


class _WithinSource(MappedSource):
    """Rows less their effects. The columns in `constants` have nothing left but these values."""

    def __init__(
        self,
        base: Source,
        kinds: Sequence[str],
        effects: Sequence[Floats],
        constants: dict[int, float] | None = None,
    ) -> None:
        change = partial(_within, kinds, effects, constants or {})
        super().__init__(base, change, cells=base.rows * base.width, indicators=())

    def _piece_rows(self, min_rows: int) -> int:
        """A table's rows are written out in full here, so its blocks may need cutting."""
        rows = BLOCK_CELLS // padded(self.width + self.n_targets)
        return min(max(rows, min_rows), 4 * rows)

    def blocks(self, min_rows: int = 1) -> Iterable[Block]:
        cut = partial(pieces, rows=self._piece_rows(min_rows))
        return map(self._change, chain.from_iterable(map(cut, self._base.blocks(min_rows))))

    def sum(self, function: Callable[[Block], Sum], min_rows: int = 1) -> Sum:
        self.passes += 1
        by_pieces = partial(_sum_of_pieces, function, self._change, self._piece_rows(min_rows))
        return self._base.sum(by_pieces, min_rows)


def _sum_of_pieces(
    function: Callable[[Block], Sum], change: Callable[[Block], Block], rows: int, block: Block
) -> Sum:
    return reduce(add, (function(change(piece)) for piece in pieces(block, rows)))


def _within(
    kinds: Sequence[str], effects: Sequence[Floats], constants: dict[int, float], block: Block
) -> Block:
    width, columns = block.features.shape[1], block.features.shape[1] + block.targets.shape[1]
    values = less_effects(block, kinds, np.zeros(columns), effects)
    for column, value in constants.items():
        values[:, column] = value
    return block._replace(
        features=dense_matrix(values[:, :width]), targets=values[:, width:columns]
    )
