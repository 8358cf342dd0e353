"""`method="auto"` for the squared loss with an L1 penalty, limits or both.

Most coefficients stay at zero, so only a working set of columns needs a Gram matrix. Each round
solves on that set exactly, and one pass then shows whether any other column wants to join.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from slopewise.certify.bounds import no_bound
from slopewise.certify.lasso_gap import lasso_gap, support_gap
from slopewise.core.numeric import Floats, Integers, ratio
from slopewise.core.thresholds import THRESHOLDS
from slopewise.linalg.quadratic_l1 import minimise_quadratic_l1
from slopewise.objective.penalties import unblocked
from slopewise.problem.problem import Evaluation, Problem
from slopewise.problem.working_set import WorkingSet, choose_columns, violations
from slopewise.solvers.loop import Iterate, Iterates
from slopewise.solvers.plan import Plan, Stage, has_cheap_gram, sweeps_for_working_set
from slopewise.solvers.proximal import accelerated_proximal
from slopewise.solvers.shape import Shape

# The Gram matrix of this many more columns costs about as much as the pass that gathers it.
_SPARE_COLUMNS = 256
_MAX_REFINEMENTS = 4
# A slope at this share of its penalty may pass it once other coefficients move.
_NEAR = 0.8
# Each step of a homotopy weakens the penalty by this factor.
_WEAKENING, _MAX_WEAKENINGS = 3, 40


class Lasso:
    """Solves lasso and elastic-net problems on one source, keeping its working set between them."""

    def __init__(self) -> None:
        self._working_set: WorkingSet | None = None

    def iterates(
        self, problem: Problem, plan: Plan, point: Evaluation, must_step: bool = False
    ) -> Iterates:
        """Descend from `point` until nothing but rounding is left.

        The support decides between a working set and proximal steps, so the two may alternate.
        `must_step` leaves the start uncertified. Along a path, the last fit can pass for the next
        by its objective while its coefficients are visibly out of date.
        """
        first = plan.stages[0]
        by_solver = {stage.solver: stage for stage in reversed(plan.stages)}
        proximal, bound = by_solver.get("proximal"), no_bound(point)
        yield Iterate(
            point, bound if must_step else lasso_gap(problem, point), steps=0, stage=first
        )
        if first.solver == "homotopy":
            start = point
            for point in self._homotopy(problem, start):
                yield Iterate(point, lasso_gap(problem, point), stage=first)
        refinements = 0
        while refinements < _MAX_REFINEMENTS:
            if proximal and self._prefers_proximal(problem, proximal, point, 0):
                for count, iterate in enumerate(accelerated_proximal(problem, point), 1):
                    point = iterate.point
                    yield iterate._replace(stage=proximal)
                    if not self._prefers_proximal(problem, proximal, point, count):
                        break
                if _support_size(point) >= THRESHOLDS.max_working_set:
                    return
            before, point = point, self._solve_on_working_set(problem, point, refinements > 1)
            is_complete = self._covers(problem, point) or (point.params == before.params).all()
            if is_complete and refinements:
                limit = problem.source.width if problem.has_moments else THRESHOLDS.max_working_set
                bound = support_gap(problem, point, self._working_set, limit)
            else:
                bound = lasso_gap(problem, point)
            refinements += is_complete
            yield Iterate(point, bound, stage=by_solver["active_set"])

    def _homotopy(self, problem: Problem, point: Evaluation) -> Iterator[Evaluation]:
        """Lower the penalty to its strength gradually.

        With more columns than rows, a weak penalty lets the first columns to arrive fit the
        target exactly, and the right ones then have to displace them one by one.
        """
        for _ in range(_MAX_WEAKENINGS):
            steepest = ratio(_pulls(problem, point), problem.penalty.l1[:-1]).max()
            if (
                not steepest > 1.5 * _WEAKENING
                or _support_size(point) >= THRESHOLDS.max_working_set
            ):
                return
            stronger = problem.with_alpha(steepest / _WEAKENING * problem.alpha)
            solved = self._solve_on_working_set(stronger, stronger.repenalised(point), False)
            solved = problem.repenalised(solved)
            if not (solved.loss <= point.loss).all():
                return
            yield (point := solved)

    def _prefers_proximal(
        self, problem: Problem, stage: Stage, point: Evaluation, spent: int
    ) -> bool:
        """Tell whether the support is too large, or costs more to factor than the steps so far."""
        shape, size = Shape.of(problem.source, problem.stats), _support_size(point)
        if size >= THRESHOLDS.max_working_set:
            return True
        if stage.max_steps is None or (size and self._covers(problem, point)):
            return False
        if not spent and has_cheap_gram(shape, _candidates(problem, point)):
            return False
        return spent < sweeps_for_working_set(shape, size)

    def _covers(self, problem: Problem, point: Evaluation) -> bool:
        """Tell whether the working set has every column that is non-zero or wants to be."""
        if problem.has_moments:
            return True
        wanted = np.flatnonzero(_violations(problem, point) > 0)
        return self._working_set is not None and self._working_set.covers(wanted)

    def _solve_on_working_set(
        self, problem: Problem, point: Evaluation, afresh: bool
    ) -> Evaluation:
        """Return the best point on the working set. `afresh` measures it on the data itself."""
        columns: Integers | slice = slice(0, problem.source.width)
        part = problem
        if not problem.has_moments:
            if self._working_set is None or not self._covers(problem, point):
                most = problem.source.rows // 2
                violation, fewest = _violations(problem, point), _SPARE_COLUMNS
                if Shape.of(problem.source, problem.stats).is_mostly_zeros:
                    fewest = max(fewest, min(_candidates(problem, point), THRESHOLDS.narrow_width))
                chosen = choose_columns(violation, fewest, most)
                self._working_set = WorkingSet.of(problem, chosen, self._working_set)
            columns, part = self._working_set.columns, self._working_set.restrict(problem)
        l1, l2 = problem.penalty.l1[columns], problem.penalty.l2[columns]
        limits = problem.limits[:, columns] if problem.is_bounded else None
        coef = point.params[:, :-1].copy()
        for row, slopes in zip(coef, point.gradient, strict=True):
            row[columns] = minimise_quadratic_l1(
                part.covariance, slopes[columns], row[columns], l1, l2, limits
            )
        params = problem.with_best_intercept(coef)
        return problem.measure(params) if afresh else problem.evaluate(params)


def _support_size(point: Evaluation) -> int:
    return int(np.count_nonzero(point.params[:, :-1].any(axis=0)))


def _pulls(problem: Problem, point: Evaluation) -> Floats:
    return np.abs(unblocked(point.params, point.gradient, problem.penalty.limits)[:, :-1])


def _candidates(problem: Problem, point: Evaluation) -> int:
    """Count the columns that are non-zero, or whose slopes are near their penalty or beyond it."""
    is_near = _pulls(problem, point) > _NEAR * problem.penalty.l1[:-1]
    return int(np.count_nonzero((is_near | (point.params[:, :-1] != 0)).any(axis=0)))


def _violations(problem: Problem, point: Evaluation) -> Floats:
    return violations(problem, point.gradient, np.count_nonzero(point.params[:, :-1], axis=0) > 0)
