"""The plan for data whose Gram matrix can be factored."""

from __future__ import annotations

from typing import Any

import numpy as np

from slopewise.data.source import Source
from slopewise.numeric import Floats
from slopewise.problem.duality import DualityGap
from slopewise.problem.objective import Evaluation, Problem
from slopewise.problem.preconditioners import Preconditioner
from slopewise.solvers.robust.held import HeldRows, HeldSlopes
from slopewise.solvers.robust.interior import InteriorPoint
from slopewise.solvers.robust.near import finish_near_kinks
from slopewise.solvers.robust.newton import Newton, median_distance
from slopewise.solvers.robust.rounded import Progress, Residuals, Rounded, RoundedSlopes, Steps
from slopewise.solvers.robust.systems import Freedom

_NEWTON, _INTERIOR = "Newton's method", "a primal-dual interior-point method"
FIRST_FIT = "a step to a first fit"
_MAX_NEWTON_STEPS, _STEPS_BEFORE_INTERIOR = 400, 20
_MOST_SHRINKING = 5
# A step below this share of the reach has all but reached the rounded loss's optimum.
SMALL_STEP = 0.3


def room_for(source: Source) -> int:
    """Return how many rows to hold at once: enough to settle every coefficient, and few to copy."""
    is_dense = source.cells == source.rows * source.width
    beside_gram = 0 if is_dense else source.width**2 // 20
    return max(4000, 20 * source.width, min(source.rows // 50, 50_000), beside_gram)


def least_squares(problem: Problem, gram: Preconditioner) -> Floats:
    """Return the optimum of a squared loss, which the moments give with no further pass."""
    moments, width = problem.source.moments(), problem.source.width
    pull = np.pad(moments.products[width:, :width] / problem.weight, ((0, 0), (0, 1)))
    if not problem.fit_intercept:
        pull[:, :-1] += problem.target_mean[:, None] * problem.mean
    return problem.move(problem.constant_model(), gram.solve(pull))


def with_gram(gap: DualityGap, point: Evaluation) -> Steps:
    """Begin at the better of `point` and a first fit, and go on to the optimum."""
    problem = gap.problem
    guess = least_squares(problem, gap.gram) if problem.pilot is None else problem.pilot
    leap = problem.measure(guess)
    if leap.loss < point.loss:
        point = leap
        yield Progress(guess, FIRST_FIT, leap)
    yield from _factored(problem, gap.gram, point.params)


def interior(problem: Problem, gram: Preconditioner | None, start: Floats) -> Steps:
    """Solve by interior points on all the rows."""
    rows = HeldRows.all_of(problem.source, problem.centre)
    solver = InteriorPoint(problem, Freedom(problem, gram), rows, start)
    for _ in solver.steps():
        yield Progress(solver.params, _INTERIOR)
    yield Progress(solver.with_zeros(), _INTERIOR, slopes=HeldSlopes(rows.positions, solver.slopes))


def _factored(problem: Problem, gram: Preconditioner, start: Floats) -> Steps:
    """Follow a rounded loss by Newton's method, and leave what is hard to interior points."""
    loss: Any = problem.loss
    is_smooth = loss.hinges()[0].reach > 0
    if problem.source.marginals().rows > 2 * room_for(problem.source):
        yield from _follow(problem, gram, start, _MAX_NEWTON_STEPS, True)
        return
    # With few rows for each column, most of Newton's steps would go on guessing the zeros.
    if is_smooth and not (problem.has_l1 and problem.source.rows < 3 * problem.source.width):
        for progress in _follow(problem, gram, start, _STEPS_BEFORE_INTERIOR, False):
            start = progress.params
            yield progress
    for progress in interior(problem, gram, start):
        start = progress.params
        yield progress
    if is_smooth:
        yield from _follow(problem, gram, start, 3, False, Rounded.of(loss))


def _follow(
    problem: Problem,
    gram: Preconditioner,
    params: Floats,
    max_steps: int,
    may_hold_rows: bool,
    rounded: Rounded | None = None,
) -> Steps:
    """Round the kinks less and less, each time from nearly the last optimum."""
    loss, room, newton = problem.loss, room_for(problem.source), Newton(problem, gram)
    unit = float(np.sqrt(problem.target_variance[0])) or 1.0
    blur = float(problem.blur(params)[0])
    if rounded is None:
        middle = median_distance(problem, params)
        rounded = Rounded.of(loss, max(middle, 1e-9 * unit, 16 * blur))
    survey, was_near, proofs = newton.survey(params, rounded), np.inf, 0
    for _ in range(max_steps):
        point, rounded, step = survey.point, survey.rounded, newton.direction(survey)
        params, blur = point.params, float(problem.blur(point.params)[0])
        size, ahead = newton.size(step), problem.move(params, step)
        if rounded.is_exact and size <= 1e-7 * min(rounded.reach, point.reach[0]) + blur:
            slopes = RoundedSlopes(rounded, Residuals.at(problem, params, step))
            yield Progress(ahead, _NEWTON, slopes=slopes)
            if (proofs := proofs + 1) == 4:
                return
        if rounded.is_exact or size > SMALL_STEP * rounded.reach:
            survey = newton.advance(survey, step)
        else:
            is_tied = survey.near > 0.6 * was_near
            if may_hold_rows and (survey.near <= room / 2 or is_tied):
                share = min(room / 2 / max(survey.near, 1), 1)
                nearly = point._replace(params=ahead)
                yield from finish_near_kinks(
                    problem, newton.freedom, nearly, rounded, 2 * rounded.reach, share, room
                )
            if rounded.reach <= 16 * blur + 1e-14 * unit:
                return
            was_near = survey.near if survey.near > room else np.inf
            wanted = room / 3 / max(survey.near, 1)
            shrink = wanted if 1 / _MOST_SHRINKING < wanted < 2 / 3 else 1 / _MOST_SHRINKING
            survey = newton.survey(ahead, Rounded.of(loss, shrink * rounded.reach))
        yield Progress(survey.point.params, _NEWTON, survey.point)
