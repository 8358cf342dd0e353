"""A robust loss at many strengths of penalty, by stacks of fits that share their passes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import zip_longest

import numpy as np

from slopewise.core import progress
from slopewise.core.numeric import Floats, Integers
from slopewise.matrix.base import SMALL_CELLS, ArrayMatrix
from slopewise.matrix.wrapping import compiled
from slopewise.options import Options
from slopewise.problem.medians import MOST_EXACT
from slopewise.problem.problem import Problem
from slopewise.solvers.loop import Iterate
from slopewise.solvers.penalty_path import Fits, PathSolver
from slopewise.solvers.plan import Task, stacks_strengths
from slopewise.solvers.robust.sampling import drawn
from slopewise.solvers.robust.targets import split_targets
from slopewise.solvers.shape import Shape
from slopewise.solvers.stacked_descent import StackedDescent, StackedIterates, cold_start
from slopewise.sources.block import Block
from slopewise.sources.memory import MemorySource
from slopewise.sources.shared_passes import SharedSource
from slopewise.sources.source import Source

_SAMPLE_ROWS, _SAMPLE_ROWS_PER_COLUMN = 2000, 30
# A sample's fits are only a start.
_SAMPLE_GAP, _SAMPLE_PASSES = 3e-2, 20
# By these many passes a fit has cost what it would alone.
_MAX_PASSES, _MAX_PASSES_OF_FEW_ROWS = 20, 40
_MAX_PROOF_PASSES = 14
# The most strengths in one stack.
_STACKED = 128


def path_solver_for(
    problem: Problem, start: Floats, options: Options, is_only_scored: bool = False
) -> PathSolver | RobustPath:
    """Return what follows a problem down a list of strengths. The arguments are `PathSolver`'s."""
    if not problem.is_squared and options.method == "auto" and problem.has_moments:
        path = RobustPath(problem, start, options, is_only_scored)
        if path.is_stacked or not problem.source.is_in_memory:
            return path
    return PathSolver(problem, start, options, is_only_scored)


def can_stack(problem: Problem, proves: bool) -> bool:
    """Tell whether `StackedDescent` suits a problem. It needs an elastic net on every feature."""
    shape, task = Shape.of(problem.source, problem.stats), Task.of_problem(problem)
    is_plain = problem.source.is_compilable and bool(problem.penalty.units[:-1].all())
    return is_plain and not problem.is_bounded and stacks_strengths(shape, task, proves)


class RobustPath:
    """Fits many strengths in the same passes: as a stack, and what that leaves as single fits.

    Attributes:
        is_stacked: Whether it begins with a stack.
        guide: A path of the same strengths on like rows, such as another fold's. If that has gone
            first, its fits are the start of these.
    """

    guide: RobustPath | None = None

    def __init__(
        self, problem: Problem, start: Floats, options: Options, is_only_scored: bool
    ) -> None:
        self._problem, self._start, self._options = problem, start, options
        self._proves, self._tol = not is_only_scored, options.tol or 0.0
        has_budget = options.has_budget and not is_only_scored
        self.is_stacked = bool(self._tol) and not has_budget and can_stack(problem, self._proves)
        self._latest: dict[bytes, list[StackedIterates]] = {}

    def follow(self, alphas: Floats) -> Iterator[Fits]:
        """Yield the fits at these falling strengths, some at a time."""
        self._latest = {}
        for some in np.split(alphas, range(_STACKED, len(alphas), _STACKED)):
            progress.report(f"Alpha {some[0]:.3g}")
            params, gaps = self._start[None].repeat(len(some), 0), np.full(len(some), np.inf)
            if self.is_stacked and some[0] > 0:
                params[some > 0], gaps[some > 0] = self._stacked(some[some > 0])
            fits, left = Fits(params, gaps, gaps.copy()), np.flatnonzero(np.isinf(gaps))
            for place, last in zip(left, self._singly(some, params, left), strict=True):
                params[place], gaps[place] = last.point.params, last.bound.gap
                fits.open_gaps[place] = last.bound.open_gap
            yield fits

    def _singly(self, alphas: Floats, params: Floats, places: Integers) -> Iterable[Iterate]:
        """Fit rows in memory from the `params` of the strength before, and others all at once."""
        problem, options = self._problem, self._options
        if problem.source.is_in_memory:
            starts = (params[place - 1] if place else self._start for place in places)
            solvers = (PathSolver(problem, start.copy(), options) for start in starts)
            return map(PathSolver.solve, solvers, alphas[places])
        shared = SharedSource(problem.source)
        problem = replace(problem, source=shared)
        solves = (PathSolver(problem, self._start, options).solve for _ in places)
        return shared.together(list(map(partial, solves, alphas[places])))

    def _stacked(self, alphas: Floats) -> tuple[Floats, Floats]:
        """Return `params` for each strength, and the worst gap among its targets."""
        (parts, together), key = split_targets(self._problem), alphas.tobytes()
        pairs = zip_longest(parts, self.guide._latest.get(key, []) if self.guide else [])
        found = self._latest[key] = together([partial(self._descend, alphas, *p) for p in pairs])
        params = np.stack([fits.params for fits in found], axis=1)
        return params, np.max([fits.gaps for fits in found], axis=0)

    def _descend(
        self, alphas: Floats, problem: Problem, start: StackedIterates | None
    ) -> StackedIterates:
        finds_delta = self._options.finds_delta
        if start is None:
            sample = _sample(problem)
            start = cold_start(problem, len(alphas), finds_delta, sample or problem.source)
            if sample:
                rough = StackedDescent(problem, alphas, start, finds_delta, sample)
                found = rough.run(_SAMPLE_GAP, _SAMPLE_PASSES, proves=False)
                start = replace(found, gaps=start.gaps, grams={})
        passes = _MAX_PASSES if problem.stats.rows > MOST_EXACT else _MAX_PASSES_OF_FEW_ROWS
        descent = StackedDescent(problem, alphas, start, finds_delta)
        return descent.run(self._tol, passes + _MAX_PROOF_PASSES * self._proves, self._proves)


def _sample(problem: Problem) -> Source | None:
    """Return a copy of a few of the rows, unless they are few already."""
    source, rows = problem.source, problem.stats.rows
    wanted = min(max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_COLUMN * source.width), MOST_EXACT // 2)
    if rows < 2 * wanted:
        return None
    parts = source.sum(partial(_drawn_rows, wanted / rows))
    if not parts:
        return None
    values, targets, weights = map(np.concatenate, zip(*parts, strict=True))
    features = ArrayMatrix(values)
    is_large = source.cells > SMALL_CELLS
    return MemorySource(Block(compiled(features) if is_large else features, targets, weights))


def _drawn_rows(share: float, block: Block) -> list[tuple[Floats, Floats, Floats]]:
    rows = drawn(block, share)
    rows = rows if block.weights is None else rows[block.weights[rows] > 0]
    if not len(rows):
        return []
    sample = block.take(rows)
    return [(sample.features.to_array(), sample.targets, sample.row_weights())]
