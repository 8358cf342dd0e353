"""L-BFGS: descent that learns the curvature from its last few steps.

The direction is `-B @ gradient`, where B is a preconditioner corrected so that `B @ change = step`
for each remembered step and the change of gradient that it made. Under an L1 penalty it is the
orthant-wise method (OWL-QN): only coefficients that are non-zero or want to be move, and any that
reaches zero stops there. Limits hold a coefficient in the same way. Each target, a row of the
parameters, has its own step length.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

import numpy as np

from slopewise.certify.bounds import ROUNDING, Certificate
from slopewise.core.numeric import Floats, Numbers, ratio, row_dots
from slopewise.linalg.cholesky import Solve
from slopewise.problem.problem import Evaluation, Problem
from slopewise.solvers.loop import Iterate, Iterates

_MAX_TRIALS = 40
# Wolfe's conditions, in terms of the change of slope along a step as a share of the first slope.
# Slopes still tell where a few wild rows drown the objective's change in rounding.
_LEAST_FLATTENING, _MOST_OVERSHOOT = 0.1, 1.7


class LBFGS:
    """Takes the steps, and remembers the last few.

    Args:
        problem: The objective.
        memory: How many steps to remember.
        is_monotone: Whether the gradients are those of the loss itself, which then must fall.
    """

    def __init__(self, problem: Problem, memory: int, is_monotone: bool) -> None:
        self._problem, self._is_monotone = problem, is_monotone
        self._pairs: deque[tuple[Floats, Floats]] = deque(maxlen=memory)

    def step(
        self, point: Evaluation, evaluate: Callable[[Floats], Evaluation], precondition: Solve
    ) -> tuple[Evaluation, float] | None:
        """Return the next point and the mean step length, or None if there is no way down."""
        problem, coef = self._problem, point.params
        steepest = point.gradient
        if problem.has_kinks:
            steepest = problem.penalty.least_subgradient(coef, steepest) * (problem.scale > 0)
            is_free = (coef != 0) | (problem.penalty.l1 == 0)
            if (limits := problem.penalty.limits) is not None:
                is_free &= (limits[0] < coef) & (coef < limits[1])
            self._restrict(is_free | (steepest != 0))
        while True:
            direction = -self._inverse_hessian_times(steepest, precondition)
            if found := self._line_search(point, steepest, direction, evaluate):
                return found
            if not self._pairs:
                return None
            self._pairs.clear()

    def _restrict(self, is_free: Numbers) -> None:
        """Forget what was learnt along coefficients that are held at zero or a limit."""
        if not is_free.all():
            pairs = [(step * is_free, change * is_free) for step, change in self._pairs]
            self._pairs = deque((x for x in pairs if np.vdot(*x) > 0), self._pairs.maxlen)

    def _inverse_hessian_times(self, gradient: Floats, precondition: Solve) -> Floats:
        """The two-loop recursion."""
        pairs = self._pairs
        if not pairs:
            return precondition(gradient) / 2
        weights = [ratio(np.ones(1), row_dots(step, change)) for step, change in pairs]
        shares = []
        for (step, change), weight in zip(reversed(pairs), reversed(weights), strict=True):
            shares.append(weight * row_dots(step, gradient))
            gradient = gradient - shares[-1][:, None] * change
        step, change = pairs[-1]
        size = ratio(row_dots(step, change), row_dots(change, precondition(change)))
        result = precondition(gradient) * size[:, None]
        for (step, change), weight, share in zip(pairs, weights, reversed(shares), strict=True):
            result += (share - weight * row_dots(change, result))[:, None] * step
        return result

    def _line_search(
        self,
        point: Evaluation,
        steepest: Floats,
        direction: Floats,
        evaluate: Callable[[Floats], Evaluation],
    ) -> tuple[Evaluation, float] | None:
        problem, coef = self._problem, point.params
        orthant = np.where(coef == 0, -np.sign(steepest), np.sign(coef)) * (problem.penalty.l1 > 0)
        length = 1.0 * (row_dots(steepest, direction) < 0)
        short, long = np.zeros(len(coef)), np.full(len(coef), np.inf)
        rounding = ROUNDING * np.maximum(point.loss, point.error_scale**2 * problem.is_squared)
        for _ in range(_MAX_TRIALS):
            step = length[:, None] * direction
            step = np.where((coef + step) * orthant < 0, -coef, step)
            if problem.is_bounded:
                step = problem.penalty.project(coef + step) - coef
            params, decrease = problem.move(coef, step), -row_dots(steepest, step)
            if np.array_equal(params, coef):
                break
            if (is_uphill := (decrease <= 0) & (length > 0)).any():
                length = np.where(is_uphill, length / 2, length)
                continue
            trial = evaluate(params)
            change = trial.gradient - point.gradient
            flattening = ratio(row_dots(change, step), decrease)
            too_long = ~(flattening <= _MOST_OVERSHOOT)
            too_short = (flattening < _LEAST_FLATTENING) & (length > 0) & self._is_monotone
            if self._is_monotone:
                too_long |= (flattening > 1) & (trial.loss > point.loss + rounding)
            if not (too_long | too_short).any():
                if (flattening > 0).any():
                    self._pairs.append((step, change))
                return trial, float(length.mean())
            short, long = np.where(too_short, length, short), np.where(too_long, length, long)
            # Where the slope would reach zero if it changed evenly, kept well inside the bracket.
            level = length / np.clip(np.nan_to_num(flattening, nan=np.inf), 0.01, 10)
            guess = np.where(short > 0, np.clip(level, 1.5 * short, (short + long) / 2), level)
            length = np.where(too_long | too_short, guess, length)
        return None


def lbfgs(
    problem: Problem, precondition: Solve, certify: Certificate, point: Evaluation
) -> Iterates:
    """Descend a smooth objective: `method="lbfgs"`."""
    yield Iterate(point, certify(point), steps=0)
    solver = LBFGS(problem, memory=10, is_monotone=True)
    while found := solver.step(point, problem.evaluate, precondition):
        point, length = found
        yield Iterate(point, certify(point), length)
