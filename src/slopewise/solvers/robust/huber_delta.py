"""Huber's default `delta`: 1.345 times the robust scale of the residuals that it leads to."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from slopewise.core.numeric import Floats
from slopewise.objective.losses import Huber
from slopewise.problem.absorbed_factor import absorbed_gram
from slopewise.problem.gram_factor import whole_gram
from slopewise.problem.problem import Problem
from slopewise.solvers.plan import Task, absorbs_first
from slopewise.solvers.robust.continuation import SMALL_STEP
from slopewise.solvers.robust.damped_newton import Newton
from slopewise.solvers.robust.first_guesses import (
    bounded_least_squares,
    least_squares_fit,
    median_distance,
)
from slopewise.solvers.robust.quasi_newton import QuasiNewton
from slopewise.solvers.robust.reduced_hessian import FreeColumns
from slopewise.solvers.robust.smoothed_loss import SmoothedLoss
from slopewise.solvers.robust.targets import split_targets
from slopewise.solvers.robust.whitened import Whitened, needs_whitening
from slopewise.solvers.shape import Shape

# Normal noise has a median size of 0.6745 deviations, and loses 5% efficiency at 1.345.
DELTA_PER_MEDIAN = 1.345 / 0.6744897501960817
_MAX_ROUNDS = 60
_TOLERANCE, _TOLERANCE_WITHOUT_MATRIX = 1e-4, 1e-2
_STEPS_PER_ROUND = 4
# Where most rows can be fitted exactly the scale sinks towards zero, and stops at this share.
_LEAST_SHARE = 1e-6

# On skewed noise the scale settles slowly, so below this change it is extrapolated.
_SECANT_CHANGE = 0.1
# After a step of this share of delta, the scale from before it will do for the next step...
_SAME_SCALE_STEP = 0.02
# ...and after one of this share, for good.
_LAST_STEP = 3e-4

# Moves a point towards the fit of a loss. Tells whether it is near, and the median size of the
# residuals if that is known without another pass.
Improve = Callable[[Huber, Floats], tuple[Floats, bool, float | None]]


def with_default_delta(problem: Problem) -> Problem:
    """Return a Huber problem with its `delta`, and the fit found on the way as its `pilot`."""
    parts, together = split_targets(problem)
    with np.errstate(all="ignore"):
        deltas, params = zip(*together([partial(_settle, part) for part in parts]), strict=True)
    loss = Huber(deltas[0] if len(deltas) == 1 else np.array(deltas)[:, None])
    return problem.with_loss(loss, np.concatenate(params))


def _settle(problem: Problem) -> tuple[float, Floats]:
    shape = Shape.of(problem.source, problem.stats)
    levels = shape.levels if absorbs_first(shape, Task.of_problem(problem)) else range(0)
    if not (problem.has_moments or levels):
        return _settle_without_matrix(problem)
    gram = absorbed_gram(problem, levels) if levels else whole_gram(problem)
    if not levels and needs_whitening(problem, gram):
        white = Whitened(problem, gram)
        delta, params = _settle(white.problem)
        return delta, white.restored(params)
    newton = Newton(problem, FreeColumns(problem, gram, levels))
    improve = partial(_newton_step, problem, newton, [2 * SMALL_STEP])
    return _alternate(problem, least_squares_fit(problem, gram), improve, _TOLERANCE)


def _settle_without_matrix(problem: Problem) -> tuple[float, Floats]:
    source, start = problem.source, problem.feasible(problem.constant_model())
    if not problem.alpha and source.width >= problem.stats.rows:
        if not problem.is_bounded:
            return _delta_of_target(problem), start
        point = bounded_least_squares(problem)  # Limits may keep it from fitting every row.
        if point.loss[0] <= _LEAST_SHARE**2 * problem.target_variance[0]:
            return _delta_of_target(problem), point.params
        start = point.params
    improve = partial(_quasi_newton_steps, QuasiNewton(problem))
    return _alternate(problem, start, improve, _TOLERANCE_WITHOUT_MATRIX)


def _delta_of_target(problem: Problem) -> float:
    """An exact fit leaves no residuals to go by, and any delta gives it."""
    mean, spread = abs(problem.target_mean[0]), np.sqrt(problem.target_variance[0])
    return 1.345 * float(spread or mean or 1.0)


def _alternate(
    problem: Problem, params: Floats, improve: Improve, tolerance: float
) -> tuple[float, Floats]:
    """Alternate between steps towards the fit and a fresh scale, until neither moves."""
    delta = DELTA_PER_MEDIAN * median_distance(problem, params)
    if delta <= 1e3 * problem.roundoff(params)[0]:
        return _delta_of_target(problem), params
    first, pace, last_change, last_move = delta, 1.0, 0.0, 0.0
    for _ in range(_MAX_ROUNDS):
        params, is_near, median = improve(Huber(delta), params)
        wanted = DELTA_PER_MEDIAN * (median or median_distance(problem, params))
        wanted = max(wanted, 1e3 * float(problem.roundoff(params)[0]), 1e-3 * delta)
        if wanted < _LEAST_SHARE * first:
            # Wild targets can inflate the first scale, but not the size of a typical target.
            first = min(first, median_distance(problem, 0 * params, beyond=0))
            wanted = max(wanted, _LEAST_SHARE * first)
        change = np.log(wanted / delta)
        if not median and change * last_change < -0.5 * last_change**2:
            pace /= 2
        move = pace * change
        if abs(change) < _SECANT_CHANGE and 0 < change * last_change < 0.6 * last_change**2:
            move = change * last_move / (last_change - change)  # The secant's root.
        delta, last_change, last_move = float(delta * np.exp(move)), change, move
        if is_near and abs(move) <= tolerance:
            break
    return delta, params


def _newton_step(
    problem: Problem, newton: Newton, sizes: list[float], loss: Huber, params: Floats
) -> tuple[Floats, bool, float | None]:
    """While the steps are small and shrinking, they are taken with no pass to check them."""
    smoothed = SmoothedLoss.of(loss)
    local = newton.expand(params, smoothed, wants_median=sizes[-1] < SMALL_STEP)
    step, size = newton.step(local)
    size /= smoothed.bandwidth
    sizes.append(min(size, sizes[-1]))
    if size > sizes[-2] / 2 and size > _TOLERANCE:
        return newton.advance(local, step).point.params, size < 1e-2, None
    if local.is_stale and local.median and size < _SAME_SCALE_STEP:
        return problem.move(params, step), size < _LAST_STEP, local.median
    return problem.move(params, step), size < 1e-2, None


def _quasi_newton_steps(
    solver: QuasiNewton, loss: Huber, params: Floats
) -> tuple[Floats, bool, None]:
    solver.begin(params, SmoothedLoss.of(loss))
    before = solver.point.loss[0]
    all(solver.advance() for _ in range(_STEPS_PER_ROUND))
    return solver.point.params, bool(solver.point.loss[0] > 0.98 * before), None
