"""Find the effects of all the columns, and the within rows that they leave.

Inexact effects leave some part `Pv` of any combination v of the within columns that the levels
could still explain. The solve goes on until `|Pv|^2 <= error * |v|^2` is proved for all v at once.
A residual is such a combination, so no objective of the within rows is more than that share too
high, whatever the coefficients and the penalty.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from slopewise.core import progress, threads
from slopewise.core.errors import InputError
from slopewise.core.numeric import EPSILON, Floats, ratio
from slopewise.kernels.panels import padded
from slopewise.matrix.base import BLOCK_CELLS
from slopewise.matrix.wrapping import dense_matrix
from slopewise.problem.absorbed import schur
from slopewise.problem.absorbed.categories import Categories, less_effects, pieces, scaled
from slopewise.problem.absorbed.cells import HeldCells, gather_cells
from slopewise.problem.absorbed.forest import Forest
from slopewise.sources.block import Block
from slopewise.sources.moments import Moments
from slopewise.sources.source import MappedSource, Source, Sum, add
from slopewise.sources.statistics import gather_moments

# The most effects, over all levels and columns: 4 GB.
_MAX_EFFECTS = 2**29
# The error that the solve aims for. Standard errors feel its root, coefficients only itself.
_WANTED_ERROR = 5e-11
# What it goes on to if a step is this cheap.
_FINEST_ERROR, _CHEAP_CELLS = 1e-18, 2**17
# A combination of columns counts as at least this share of their variances. So one that the levels
# explain wholly is left with a spread of 3e-11 of theirs at most, by which it can be told.
_FLOOR = 1e-11
_LEFTOVER = 4 * (_WANTED_ERROR * _FLOOR) ** 0.5
# As in every gap, the objective counts as at least this share of the best constant's.
_BASELINE_SHARE = 1e-12
# Where no proof comes close, the steps' own measure of the error is taken this many times.
_ASSUMED_LOOSENESS = 1e8
# Rounding leaves about this share of a column's variance in the sums by level.
_NOISE = 1e-30
# Within columns that are this much smaller than the whole ones are measured and absorbed again.
_CANCELLATION = 1e4
# So the first solve can count a combination as at least this share.
_FIRST_FLOOR = 1e-5
# Within columns whose correlations have an eigenvalue below this may be collinear.
_FAINT = 1e-7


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
        certified: Whether that is proved.
        steps: The steps of conjugate gradients.
        settled: Whether they went as far as was wanted, or as rounding allows.
    """

    categories: Categories
    held: HeldCells | None
    effects: tuple[Floats, ...]
    whole: Moments
    source: WithinSource
    moments: Moments
    rank: int
    error: float
    certified: bool
    steps: int
    settled: bool

    def effects_of(self, params: Floats) -> dict[str, Floats]:
        """Return, by kind of label, each target's effects at the optimum for these coefficients."""
        combinations = _residual_combinations(params)
        tables = (combinations @ table[:, : combinations.shape[1]].T for table in self.effects)
        return dict(zip(self.categories.kinds, tables, strict=True))

    def null_effects(self, coef: Floats) -> dict[str, Floats]:
        """Return effects that undo coefficients of which the within rows show nothing.

        A random mixture of all the effects that change no prediction is added to them.
        """
        tables = [table[:, : len(coef)] @ -coef for table in self.effects]
        live = sum(map(np.count_nonzero, self.categories.counts))
        if self.held is not None and self.rank < live - len(tables) + 1:
            weights = np.concatenate(self.categories.weights[1:])
            null = schur.null_vectors(self.held, weights)
            groups = self.held.whole.subtract_means(np.zeros((len(tables[0]), null.shape[1])), null)
            idle = [groups, *self.held.sample.split(null)]
            tables = [table + one[:, 0] for table, one in zip(tables, idle, strict=True)]
        return {kind: one[None] for kind, one in zip(self.categories.kinds, tables, strict=True)}

    def objective_share(self, mse: Floats) -> float:
        """Return what turns the within rows' gap into the whole's, which an exact fit shows."""
        within, whole = (one.variance[one.width :] for one in (self.moments, self.whole))
        return float(np.max(ratio(mse + _BASELINE_SHARE * within, mse + _BASELINE_SHARE * whole)))

    def gap(self, params: Floats, mse: Floats) -> float:
        """Bound the share of any target's objective that better effects could still save."""
        floor = _FLOOR * (_residual_combinations(params) ** 2 @ self.whole.variance)
        baseline = _BASELINE_SHARE * self.whole.variance[self.whole.width :]
        return self.error * float(np.max(1 + ratio(floor, mse + baseline)))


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
    start = threads.in_background if source.is_in_memory else partial  # Passes must take turns.
    cells = start(partial(gather_cells, source), categories) if len(kinds) > 1 else None
    sums = categories.sums(source, moments.mean)
    others = cells and _Others.of(cells(), categories, start, tol)
    effects, solved = _project(categories, others, sums, moments, _FIRST_FLOOR * moments.squares)
    rows, left = (
        WithinSource(source, categories.kinds, effects),
        replace(moments, products=solved.gram),
    )
    error, steps = (1 + _FIRST_FLOOR * _CANCELLATION) * solved.error, solved.steps
    if _least_share(solved.gram, moments.squares) * _CANCELLATION <= 1:
        # The sums' rounding may be all that is left of some columns. The within rows' is far less.
        measured = gather_moments(rows)
        sums = categories.sums(rows, measured.mean)
        more, solved = _project(categories, others, sums, measured, _FLOOR * moments.squares)
        effects, error, steps = list(map(np.add, effects, more)), solved.error, steps + solved.steps
        rows, left = _without_leftovers(source, categories.kinds, effects, moments, solved.gram)
    held, rank = others and others.held, int(np.count_nonzero(categories.counts[0]))
    rank += others.forest().rank if others else 0
    certified = solved.certified and (others is None or others.forest().is_proof)
    ending = error, certified, steps, solved.settled
    return Absorption(categories, held, tuple(effects), moments, rows, left, rank, *ending)


class _Others(NamedTuple):
    """What solves for the categories beside the largest. Its callables may still be at work."""

    held: HeldCells
    solvers: Callable[[], Iterable[tuple[schur.Solve, int]]]
    forest: Callable[[], Forest]
    wanted: float

    @classmethod
    def of(cls, held: HeldCells, categories: Categories, start: Any, tol: float | None) -> _Others:
        weights = np.concatenate(categories.weights[1:])
        first = cache(start(next, schur.preconditioners(held, weights)))
        forest = cache(start(partial(Forest.of, held), weights))

        def solvers() -> Iterator[tuple[schur.Solve, int]]:
            yield first()
            yield from schur.preconditioners(held, weights, skipped=1)

        return cls(held, solvers, forest, _wanted_error(held, tol))


def _project(
    categories: Categories,
    others: _Others | None,
    sums: Sequence[Floats],
    moments: Moments,
    floor: Floats,
) -> tuple[list[Floats], _Solved]:
    """Return the effects of columns with these moments and these sums by level."""
    width, means = len(floor), scaled(sums[0], ratio(np.ones(1), categories.weights[0]))
    gram = moments.products - (means.T @ sums[0])[:width, :width]
    if others is None:
        return [means], _Solved(np.zeros(0), gram)
    held = others.held
    right = np.vstack(sums[1:]) - held.whole.spread(means)
    noise = np.pad(_NOISE * (moments.squares + floor), (0, right.shape[1] - width), "edge")
    steps = schur.steps(held, others.solvers(), right, noise)
    solved = _solve(steps, right, others.forest(), gram, floor, others.wanted)
    tables = held.sample.split(solved.effects)
    for table, level_weights in zip(tables, categories.weights[1:], strict=True):
        table -= level_weights @ table / moments.weight  # Then the first has no mean either.
    return [held.whole.subtract_means(means, solved.effects), *tables], solved


def _wanted_error(held: HeldCells, tol: float | None) -> float:
    if held.whole is held.sample and held.sample.count <= _CHEAP_CELLS:
        return _FINEST_ERROR
    return float(np.clip((tol or 0) / 2, _FINEST_ERROR, _WANTED_ERROR))


class _Solved(NamedTuple):
    """The effects of all but the largest category, and the Gram matrix of the within columns."""

    effects: Floats
    gram: Floats
    error: float = 0.0
    steps: int = 0
    settled: bool = True
    certified: bool = True


def _solve(
    steps: Iterable[schur.Step],
    right: Floats,
    forest: Forest,
    gram: Floats,
    floor: Floats,
    wanted: float,
) -> _Solved:
    """Take steps until the error is as `wanted`. `gram` is what the largest category leaves."""
    width, looseness = len(gram), 1.0
    floor = np.where(floor > 0, floor, 1)

    def judge(step: schur.Step) -> _Solved:
        explained = (step.solution.T @ (right + step.residual))[:width, :width]
        left = gram - (explained + explained.T) / 2
        unit = 1 / np.sqrt(np.abs(left.diagonal()) + floor)
        values, vectors = np.linalg.eigh((left + np.diag(floor)) * unit * unit[:, None])
        root = unit[:, None] * vectors / np.sqrt(np.maximum(values, _FLOOR / 2))
        error = np.trace(forest.bound(step.residual[:, :width] @ root))
        return _Solved(step.solution, left, float(error))

    best, by_error = _Solved(np.zeros_like(right), gram, np.inf), attrgetter("error")
    for count, step in enumerate(steps):
        progress.report(f"Absorbing, step {count:,}", None)
        rough = float(np.max(step.energy[:width] / (np.abs(best.gram.diagonal()) + floor)))
        if rough * looseness <= 10 * wanted:  # Only then is a proof worth its cost.
            best = min(best, judged := judge(step), key=by_error)
            looseness = judged.error / rough if rough else 1.0
            if best.error <= wanted:
                return best._replace(steps=count)
    best = min(best, judge(step), key=by_error)
    if step.is_settled and best.error > max(_WANTED_ERROR, _ASSUMED_LOOSENESS * rough):
        # The steps have done all they can, and it is the forest that falls short.
        best = judge(step)._replace(error=_ASSUMED_LOOSENESS * rough, certified=False)
    return best._replace(steps=count, settled=step.is_settled)


def _without_leftovers(
    source: Source, kinds: Sequence[str], effects: Sequence[Floats], whole: Moments, gram: Floats
) -> tuple[WithinSource, Moments]:
    """Return the within rows and their moments, where the levels may explain columns wholly."""
    spread, left = np.sqrt(whole.variance), np.sqrt(replace(whole, products=gram).variance)
    is_left = left > _LEFTOVER * spread + 16 * EPSILON * np.abs(whole.mean)
    constants = {int(j): whole.mean[j] for j in np.flatnonzero(~is_left)}
    rows, live = (
        WithinSource(source, kinds, effects, constants),
        np.flatnonzero(is_left[: source.width]),
    )
    if _least_share(gram[np.ix_(live, live)], gram[live, live]) < _FAINT:
        # What is left of a combination that the levels explain must pass for rounding.
        rows.rounding += _LEFTOVER * float(np.max(spread[live] / left[live]))
    return rows, replace(whole, products=gram * is_left * is_left[:, None])


def _least_share(gram: Floats, squares: Floats) -> float:
    """Return the least eigenvalue of a Gram matrix, in units of its columns' `squares`."""
    unit = ratio(np.ones(1), np.sqrt(squares))
    return float(np.linalg.eigvalsh(gram * unit * unit[:, None]).min(initial=1))


class WithinSource(MappedSource):
    """Rows less their effects. The columns in `constants` have nothing left but these values."""

    def __init__(
        self,
        base: Source,
        kinds: Sequence[str],
        effects: Sequence[Floats],
        constants: dict[int, float] | None = None,
    ) -> None:
        self.base, self.within = base, partial(_within, kinds, effects, constants or {})
        super().__init__(base, self.within, cells=base.rows * base.width, indicators=())
        self.numbering, self.passes = base.numbering, base.passes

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
