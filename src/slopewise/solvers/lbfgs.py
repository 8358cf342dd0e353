"""L-BFGS: descent that learns the curvature from its last few steps."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

import numpy as np

from slopewise.certify.bounds import ROUNDING, Certificate
from slopewise.core.numeric import Floats, ratio, row_dots
from slopewise.problem.problem import Evaluation, Problem
from slopewise.solvers.loop import Iterate, Iterates

_MEMORY = 10
_MAX_TRIALS = 60
# Wolfe's conditions: the loss falls enough, and the slope flattens enough.
_ENOUGH_DECREASE, _ENOUGH_FLATTENING = 1e-4, 0.9

Solve = Callable[[Floats], Floats]


def lbfgs(problem: Problem, solve: Solve, certify: Certificate, point: Evaluation) -> Iterates:
    """Descend a smooth objective. `solve` is the guess at the inverse Hessian, up to a factor."""
    yield Iterate(point, certify(point), steps=0)
    pairs: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)
    while True:
        direction = -inverse_hessian_times(point.gradient, pairs, solve)
        length, after = _line_search(problem, point, direction)
        if np.array_equal(after.params, point.params):
            return
        pairs.append((length * direction, after.gradient - point.gradient))
        point = after
        yield Iterate(point, certify(point), float(length.mean()))


def inverse_hessian_times(
    gradient: Floats, pairs: deque[tuple[Floats, Floats]], solve: Solve
) -> Floats:
    """Nocedal's two loops over the pairs of steps and the changes of gradient that they made."""
    if not pairs:
        return solve(gradient) / 2
    weights = [ratio(np.ones(1), row_dots(step, change)) for step, change in pairs]
    shares = []
    for (step, change), weight in zip(reversed(pairs), reversed(weights), strict=True):
        shares.append(weight * row_dots(step, gradient))
        gradient = gradient - shares[-1][:, None] * change
    step, change = pairs[-1]
    result = (
        solve(gradient) * ratio(row_dots(step, change), row_dots(change, solve(change)))[:, None]
    )
    for (step, change), weight, share in zip(pairs, weights, reversed(shares), strict=True):
        result += (share - weight * row_dots(change, result))[:, None] * step
    return result


def _line_search(
    problem: Problem, point: Evaluation, direction: Floats
) -> tuple[Floats, Evaluation]:
    """Find a length for each target that meets Wolfe's conditions."""
    slope = row_dots(point.gradient, direction)
    length = 1.0 * (slope < 0)
    short, long = np.zeros(len(slope)), np.full(len(slope), np.inf)
    allowed = point.loss + ROUNDING * np.maximum(
        point.loss, point.error_scale**2 * problem.is_squared
    )
    for _ in range(_MAX_TRIALS):
        trial = problem.evaluate(problem.move(point.params, length[:, None] * direction))
        new_slope = row_dots(trial.gradient, direction)
        too_long = ~(trial.loss <= allowed + _ENOUGH_DECREASE * length * slope) & (length > 0)
        too_short = (new_slope < _ENOUGH_FLATTENING * slope) & ~too_long & (length > 0)
        if not (too_long | too_short).any():
            return length[:, None], trial
        short, long = np.where(too_short, length, short), np.where(too_long, length, long)
        # Where the slope would reach zero if it changed evenly, kept well inside the bracket.
        level = length * ratio(-slope, new_slope - slope)
        inside = np.clip(level, 1.5 * short, np.minimum((short + long) / 2, 100 * length))
        guess = np.where(level > 0, inside, np.minimum((short + long) / 2, 100 * length))
        length = np.where(too_long | too_short, guess, length)
    return short[:, None], problem.evaluate(problem.move(point.params, short[:, None] * direction))
