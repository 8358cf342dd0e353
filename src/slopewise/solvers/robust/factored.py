"""The plan for data whose Gram matrix can be factored."""

from __future__ import annotations

from itertools import islice

import numpy as np

from slopewise.data.source import Source
from slopewise.numeric import Floats
from slopewise.problem.duality import DualityGap
from slopewise.problem.objective import Evaluation, Problem
from slopewise.problem.preconditioners import Preconditioner
from slopewise.solvers.automatic import is_dense
from slopewise.solvers.robust.held import HeldRows, HeldSlopes
from slopewise.solvers.robust.interior import InteriorPoint
from slopewise.solvers.robust.near import finish_near_kinks
from slopewise.solvers.robust.newton import Newton, Survey, first_reach
from slopewise.solvers.robust.rounded import (
    Influence,
    Progress,
    Residuals,
    Rounded,
    RoundedSlopes,
    Steps,
)
from slopewise.solvers.robust.systems import Freedom

_NEWTON, _INTERIOR = "Newton's method", "a primal-dual interior-point method"
FIRST_FIT = "a step to a first fit"
_MAX_NEWTON_STEPS, _MAX_PROOFS = 500, 4
# Newton's steps give way to interior points on all the rows, later where that takes more memory.
_STEPS_BEFORE_INTERIOR, _ROWS_FOR_ANOTHER_STEP = 20, 10_000
_MOST_HELD_ROWS, _MOST_HELD_CELLS = 2**21, 2**24
_LONG_ROW = 150
_MOST_SHRINKING, _MOST_GROWTH = 5, 4
# After a step this small, relative to the residuals, a proof is expected to succeed.
_FINAL_STEP = 1e-7
# A step below this share of the reach has all but reached the rounded loss's optimum.
SMALL_STEP = 0.3


def room_for(source: Source) -> int:
    """Return how many rows to hold at once: enough to settle every coefficient, and few to copy."""
    beside_gram = 0 if is_dense(source) else source.width**2 // 20
    return max(4000, 20 * source.width, min(source.rows // 100, 50_000), beside_gram)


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


def _factored(problem: Problem, gram: Preconditioner, params: Floats) -> Steps:
    """Follow a rounded loss by Newton's method, and leave what is hard to interior points."""
    source, is_smooth = problem.source, Rounded.of(problem.loss).reach > 0
    rows, room = source.marginals().rows, room_for(source)
    steps: Steps = iter(())
    # Beside long rows in memory, a state for each takes less than a copy of some.
    are_long = source.cells > _LONG_ROW * source.rows and source.in_memory() is not None
    are_many = rows > (5 if are_long else 2) * room
    if are_many:
        steps = _Continuation(problem, gram, room).steps(params)
    elif is_smooth and not (problem.has_l1 and rows < 3 * source.width):
        # With fewer rows for each column, most of the steps would go on guessing the zeros.
        steps = _Continuation(problem, gram, 0).steps(params)
    if are_many and not _can_hold(source):
        yield from steps
        return
    for progress in islice(steps, _STEPS_BEFORE_INTERIOR + rows // _ROWS_FOR_ANOTHER_STEP):
        params = progress.params
        yield progress
    for progress in interior(problem, gram, params):
        params = progress.params
        yield progress
    if is_smooth:
        yield from islice(_Continuation(problem, gram, 0).steps(params, is_near=True), 6)


def _can_hold(source: Source) -> bool:
    """Tell whether, as a last resort, there is room to keep some state for every row."""
    is_held_already = source.in_memory() is not None
    return source.rows <= _MOST_HELD_ROWS and (is_held_already or source.cells <= _MOST_HELD_CELLS)


class _Continuation:
    """Rounds the kinks less and less, each time from nearly the last optimum.

    With `room` for some rows, it tries to finish on those near a kink once they are few enough.
    """

    def __init__(self, problem: Problem, gram: Preconditioner, room: int) -> None:
        self._problem, self._newton, self._room = problem, Newton(problem, gram), room
        self._influence = Influence.of(problem) if room else None
        self._was_near = np.inf

    def steps(self, params: Floats, is_near: bool = False) -> Steps:
        problem, newton, proofs = self._problem, self._newton, 0
        reach = 0.0 if is_near else first_reach(problem, params)
        survey = newton.survey(params, Rounded.of(problem.loss, reach, self._influence))
        for _ in range(_MAX_NEWTON_STEPS):
            point, rounded, step = survey.point, survey.rounded, newton.direction(survey)
            size, ahead = newton.size(step), problem.move(point.params, step)
            blur = problem.blur(point.params)[0]
            if rounded.is_exact and size <= _FINAL_STEP * min(rounded.reach, point.reach[0]) + blur:
                slopes = RoundedSlopes(rounded, Residuals.at(problem, point.params, step))
                yield Progress(ahead, _NEWTON, slopes=slopes)
                if (proofs := proofs + 1) == _MAX_PROOFS:
                    return
            if rounded.is_exact or size > SMALL_STEP * rounded.reach or survey.is_damped:
                survey = newton.advance(survey, step)
            else:
                yield from self._finish(survey._replace(point=point._replace(params=ahead)))
                if rounded.reach <= 16 * blur:
                    return
                survey = newton.survey(ahead, self._sharper(survey))
            yield Progress(survey.point.params, _NEWTON, survey.point)

    def _finish(self, survey: Survey) -> Steps:
        """If sharpening the loss has hardly thinned the rows near a kink, they are ties."""
        room, is_tied = self._room, survey.near > 0.6 * self._was_near
        self._was_near = survey.near
        if room and (survey.near <= room / 2 or is_tied):
            share = min(room / 2 / max(survey.near, 1), 1)
            yield from finish_near_kinks(self._problem, self._newton.freedom, survey, share, room)
            self._room = min(2 * room, _MOST_GROWTH * room_for(self._problem.source))

    def _sharper(self, survey: Survey) -> Rounded:
        wanted = self._room / 3 / max(survey.near, 1)
        shrink = min(max(wanted, 1 / _MOST_SHRINKING), 0.5) if wanted < 1 else 1 / _MOST_SHRINKING
        return Rounded.of(self._problem.loss, shrink * survey.rounded.reach, self._influence)
