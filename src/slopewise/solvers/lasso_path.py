"""The lasso and the elastic net at a stretch of strengths, which share the pass that checks them.

Without the whole Gram matrix, a stretch is solved on the columns whose slopes are heading past
their penalty. The pass then shows from which strength on some other column was needed.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from slopewise.core import threads
from slopewise.core.numeric import Floats, Integers, Numbers, Rows, ratio
from slopewise.core.thresholds import THRESHOLDS
from slopewise.objective.penalties import unblocked
from slopewise.problem.problem import Problem
from slopewise.problem.stack import Stack, pairs
from slopewise.problem.working_set import WorkingSet
from slopewise.solvers.gram_path import path_by_signs, path_by_updates
from slopewise.solvers.plan import compiles_path, path_solver
from slopewise.solvers.shape import Shape

if TYPE_CHECKING:
    from slopewise.solvers.coordinate_descent import CoordinateDescent


# A working set serves at most this many strengths, down to this share of the last one solved.
_MAX_STRETCH, _REACH = 16, 0.6
# It takes the columns whose slopes may reach this share of their penalty...
_NEAR = 0.85
# ...but adds to the non-zero ones no more than their own number, or than this.
_SPARE_COLUMNS = 192
_MAX_ATTEMPTS = 60


class LassoPath:
    """Follows a squared loss with an L1 penalty down its strengths."""

    def __init__(self, problem: Problem, tol: float) -> None:
        self._problem, self._tol = problem, tol
        self._penalty = problem.penalty.with_alpha(1)
        shape, whole = Shape.of(problem.source, problem.stats), problem.source.in_memory()
        self._solver = path_solver(shape, whole is not None and whole.features.is_sparse)
        self._is_compiled = compiles_path(shape)
        self._descent: CoordinateDescent | None = None
        # Two strengths and the gradients there, from which those further on are foreseen.
        self._seen: list[tuple[float, Floats]] = []

    def advance(self, start: Floats, alphas: Floats) -> Stack | None:
        """Return the fits at the first few strengths, or None if they are best found singly."""
        if self._solver == "gram":
            return self._on_gram(self._problem, slice(None), start[:, :-1], alphas)
        if self._solver == "coordinates":
            if stack := self._by_coordinates(start[:, :-1], alphas):
                return stack
            self._solver = "working_sets"
        return self._on_working_sets(start, alphas)

    def _by_coordinates(self, coef: Floats, alphas: Floats) -> Stack | None:
        from slopewise.solvers.coordinate_descent import CoordinateDescent

        problem = self._problem
        self._descent = descent = self._descent or CoordinateDescent(problem)
        # The weakest penalties take the most sweeps, so it is the first stretch that is short.
        stretch = (len(alphas) - 1) % max(descent.lanes // len(coef), 1) + 1
        strengths, targets = pairs(alphas[:stretch], len(coef))
        found = descent.solve(coef[targets], targets, strengths, self._tol)
        if found is None:
            return None
        return Stack.of(problem, targets, problem.with_best_intercept(found, targets))

    def _on_gram(self, part: Problem, columns: Rows, coef: Floats, alphas: Floats) -> Stack:
        """Solve on the moments of `part`, which has these of the problem's columns."""
        problem, penalty, varies = self._problem, self._penalty, part.scale[:-1] > 0
        shared = penalty.l1[:-1][columns], penalty.l2[:-1][columns], *problem.limits[:, columns]
        correlations = part.constant_point.data_gradient[:, :-1] * varies / -2
        found, gram = np.zeros((len(alphas), *coef.shape)), part.covariance
        follow = path_by_updates if self._is_compiled else path_by_signs

        def of_target(k: int) -> Floats:
            terms = np.stack([correlations[k], *shared])
            return follow(gram, terms, (coef[k, columns] * varies).clip(*terms[3:]), alphas)

        each = threads.ordered_map if len(coef) > 1 and self._is_compiled else map
        for k, path in enumerate(each(of_target, range(len(coef)))):
            found[:, k, columns] = path.clip(*shared[2:]) if problem.is_bounded else path
        targets = pairs(alphas, len(coef))[1]
        params = problem.with_best_intercept(found.reshape(len(targets), -1), targets)
        return Stack.of(problem, targets, params)

    def _on_working_sets(self, start: Floats, alphas: Floats) -> Stack | None:
        problem, count, coef = self._problem, len(start), start[:, :-1]
        l1 = np.where(problem.scale[:-1] > 0, self._penalty.l1[:-1], np.inf)
        limits = self._penalty.limits
        if not self._seen:
            gradient = unblocked(0.0, problem.evaluate(start).data_gradient, limits)[:, :-1]
            self._seen = [(max(ratio(np.abs(gradient), l1).max(), alphas[0]), gradient)]
        wanted = np.zeros(len(l1), bool)
        for _ in range(_MAX_ATTEMPTS):
            floor = _REACH * self._seen[-1][0]
            stretch = alphas[:_MAX_STRETCH][alphas[:_MAX_STRETCH] >= floor]
            # A long way down is taken in steps, or the first columns to arrive would be wrong.
            is_on_the_way = alphas[0] < _REACH * floor
            if not len(stretch):
                stretch = np.array([_REACH * floor]) if is_on_the_way else alphas[:1]
            columns = self._choose(coef.any(axis=0) | wanted, l1, stretch[-1])
            if columns is None:
                return None
            part = WorkingSet.of(problem, columns).restrict(problem)
            stack = self._on_gram(part, columns, coef, stretch)
            gradients = unblocked(0.0, stack.data_gradient, limits)[:, :-1]
            gradients = gradients.reshape(len(stretch), count, -1)
            is_missed = np.abs(gradients).max(axis=1) > stretch[:, None] * l1
            is_missed[:, columns] = False
            good = 1 if is_on_the_way else int(np.append(is_missed.any(axis=1), True).argmax())
            # The fits that missed a column still show where the slopes are heading.
            ahead = min(good + 1, len(stretch)) - 1
            seen = [*self._seen, *zip(stretch[: ahead + 1], gradients, strict=False)]
            self._seen = seen[-2:]
            if good and not is_on_the_way:
                return Stack._make(field[: good * count] for field in stack)
            coef, wanted = stack.params[:count, :-1], np.zeros(len(l1), bool)
            if not is_on_the_way:  # Keep the set growing, so that it cannot go round in circles.
                wanted[columns] = True
        return None

    def _choose(self, is_kept: Numbers, l1: Floats, alpha: float) -> Integers | None:
        """Return the columns that may be needed down to `alpha`, unless there are too many."""
        (earlier, before), (latest, gradient) = self._seen[0], self._seen[-1]
        steepest, kept = np.abs(gradient), int(is_kept.sum())
        if earlier > latest:  # Between changes of sign, the slopes are linear in alpha.
            foreseen = gradient + (gradient - before) * ((latest - alpha) / (earlier - latest))
            steepest = np.maximum(np.abs(foreseen), steepest * (alpha / latest))
        if kept + _SPARE_COLUMNS > THRESHOLDS.max_working_set:
            return None
        nearness = np.where(is_kept | (l1 == 0), np.inf, ratio(steepest.max(axis=0), alpha * l1))
        size = min(int(np.count_nonzero(nearness > _NEAR)), kept + max(kept, _SPARE_COLUMNS))
        size = min(max(size, kept + 16), THRESHOLDS.max_working_set, len(l1))
        return np.sort(np.argpartition(-nearness, size - 1)[:size])
