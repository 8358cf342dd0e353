"""`method="auto"` for the squared loss with an L1 penalty.

Most coefficients stay at zero, so only a working set of columns needs a Gram matrix. Each round
solves on that set exactly, and one pass then shows whether any other column wants to join.
"""

from __future__ import annotations

import numpy as np

from slopewise.certify.bounds import no_bound
from slopewise.certify.lasso_gap import duality_gap, support_gap
from slopewise.core.numeric import Floats, Integers, ratio
from slopewise.linalg.quadratic_l1 import minimise_quadratic_l1
from slopewise.problem.problem import Evaluation, Problem
from slopewise.solvers.loop import Iterate, Iterates
from slopewise.solvers.proximal import accelerated_proximal, with_best_intercept
from slopewise.sources.selection import Selection

# Its Gram matrix takes 134 MB, and solving holds about five.
MAX_WORKING_SET = 4096
# The Gram matrix of this many more columns costs about as much as the pass that gathers it.
_SPARE_COLUMNS = 256
_MAX_REFINEMENTS = 4
# Each stage weakens the penalty by this factor.
_STAGE, _MAX_STAGES = 3, 40
# On sparse rows, a few rounds of working sets cost about this many plain passes.
_PASSES_FOR_WORKING_SETS = 80


class Lasso:
    """Solves lasso and elastic-net problems on one source, keeping its working set between them."""

    def __init__(self) -> None:
        self._selection: Selection | None = None

    def iterates(self, problem: Problem, point: Evaluation, must_step: bool = False) -> Iterates:
        """Descend from `point` until nothing but rounding is left.

        `must_step` leaves the start uncertified. Along a path, the last fit can pass for the next
        by its objective while its coefficients are visibly out of date.
        """
        first = no_bound(point) if must_step else duality_gap(problem, point)
        yield Iterate(point, first, steps=0, title=_title(problem))
        if problem.source.rows < problem.source.width and not _is_sparse(problem):
            for iterate in self._by_stages(problem, point):
                point = iterate.point
                yield iterate
        refinements = 0
        while refinements < _MAX_REFINEMENTS:
            if self._prefers_plain_steps(problem, point, 0):
                for count, iterate in enumerate(accelerated_proximal(problem, point), 1):
                    point = iterate.point
                    yield iterate
                    if not self._prefers_plain_steps(problem, point, count):
                        break
                if _support_size(point) >= MAX_WORKING_SET:
                    return
            before, point = point, self._solve_on_working_set(problem, point, refinements > 1)
            is_complete = self._covers(problem, point) or (point.params == before.params).all()
            if is_complete and refinements:
                limit = problem.source.width if _has_moments(problem) else MAX_WORKING_SET
                bound = support_gap(problem, point, self._selection, limit)
            else:
                bound = duality_gap(problem, point)
            refinements += is_complete
            yield Iterate(point, bound, title=_title(problem))

    def _by_stages(self, problem: Problem, point: Evaluation) -> Iterates:
        """Lower the penalty to its strength gradually.

        With more columns than rows, a weak penalty lets the first columns to arrive fit the
        target exactly, and the right ones then have to displace them one by one.
        """
        for _ in range(_MAX_STAGES):
            factor = (np.abs(point.gradient[:, :-1]) / problem.penalty.l1[:-1]).max() / _STAGE
            if not factor > 1.5 or _support_size(point) >= MAX_WORKING_SET:
                return
            stage = problem.with_alpha(factor * problem.alpha)
            reached = self._solve_on_working_set(stage, stage.evaluation(*point[:4]), False)
            reached = problem.evaluation(*reached[:4])
            if not (reached.loss <= point.loss).all():
                return
            point = reached
            yield Iterate(point, duality_gap(problem, point), title=_title(problem))

    def _prefers_plain_steps(self, problem: Problem, point: Evaluation, spent: int) -> bool:
        """Sparse rows make passes cheap, so they get as many as a Gram matrix would have cost."""
        if _has_moments(problem):
            return False
        source, size = problem.source, _support_size(point)
        if size >= MAX_WORKING_SET:
            return True
        if not _is_sparse(problem) or (size and self._covers(problem, point)):
            return False
        return spent < _PASSES_FOR_WORKING_SETS + size**3 / (10 * (source.cells + 8 * source.width))

    def _covers(self, problem: Problem, point: Evaluation) -> bool:
        """Tell whether the working set has every column that is non-zero or wants to be."""
        if _has_moments(problem):
            return True
        wanted = np.flatnonzero(_violation(problem, point) > 0)
        return self._selection is not None and self._selection.covers(wanted)

    def _solve_on_working_set(
        self, problem: Problem, point: Evaluation, afresh: bool
    ) -> Evaluation:
        """Return the best point on the working set. `afresh` measures it on the data itself."""
        columns: Integers | slice = slice(0, problem.source.width)
        part = problem
        if not _has_moments(problem):
            if self._selection is None or not self._covers(problem, point):
                chosen = _working_set(problem, point)
                self._selection = Selection(problem.source, chosen, self._selection)
            columns, part = self._selection.columns, problem.on(self._selection)
        l1, l2 = problem.penalty.l1[columns], problem.penalty.l2[columns]
        coef = point.params[:, :-1].copy()
        for row, slopes in zip(coef, point.gradient, strict=True):
            row[columns] = minimise_quadratic_l1(
                part.covariance, slopes[columns], row[columns], l1, l2
            )
        params = with_best_intercept(problem, coef)
        return problem.measure(params) if afresh else problem.evaluate(params)


def _has_moments(problem: Problem) -> bool:
    return problem.source.known_moments is not None


def _is_sparse(problem: Problem) -> bool:
    source = problem.source
    return 4 * source.cells <= source.rows * source.width and not _has_moments(problem)


def _title(problem: Problem) -> str:
    columns = "the whole Gram matrix" if _has_moments(problem) else "working sets of columns"
    return f"active-set Newton steps on {columns}"


def _support_size(point: Evaluation) -> int:
    return int(np.count_nonzero(point.params[:, :-1].any(axis=0)))


def _violation(problem: Problem, point: Evaluation) -> Floats:
    """Return how far each standardised slope exceeds its penalty, and infinity where non-zero."""
    excess = np.abs(point.gradient[:, :-1]).max(axis=0) - problem.penalty.l1[:-1]
    scale = problem.scale[:-1]
    violation = np.where(scale > 0, ratio(excess, scale), -np.inf)
    return np.where(point.params[:, :-1].any(axis=0), np.inf, violation)


def _working_set(problem: Problem, point: Evaluation) -> Integers:
    """Return the non-zero columns, and enough of the most eager others to make quick progress."""
    violation, support = _violation(problem, point), _support_size(point)
    violating = int(np.count_nonzero(violation > 0)) - support
    spare = max(min(support, 2 * violating, problem.source.rows // 2), _SPARE_COLUMNS)
    size = min(support + spare, MAX_WORKING_SET)
    return np.sort(np.argsort(-violation, kind="stable")[:size])
