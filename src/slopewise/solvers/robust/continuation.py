"""The plan for data whose Gram matrix can be factored."""

from __future__ import annotations

from itertools import islice

import numpy as np

from slopewise.certify.robust_gap import DualityGap
from slopewise.core.numeric import Floats
from slopewise.problem.gram_factor import GramFactor
from slopewise.problem.problem import Evaluation, Problem
from slopewise.solvers.automatic import is_dense
from slopewise.solvers.robust.damped_newton import LocalModel, Newton, first_bandwidth
from slopewise.solvers.robust.held_rows import HeldRows, HeldSlopes
from slopewise.solvers.robust.interior_point import InteriorPoint
from slopewise.solvers.robust.near_kinks import finish_near_kinks
from slopewise.solvers.robust.reduced_hessian import FreeColumns
from slopewise.solvers.robust.smoothing import (
    Candidate,
    Candidates,
    Leverage,
    Residuals,
    SmoothedLoss,
    SmoothedSlopes,
)
from slopewise.sources.source import Source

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


def least_squares(problem: Problem, gram: GramFactor) -> Floats:
    """Return the optimum of a squared loss, which the moments give with no further pass."""
    moments, width = problem.source.moments(), problem.source.width
    correlation = np.pad(moments.products[width:, :width] / problem.weight, ((0, 0), (0, 1)))
    if not problem.fit_intercept:
        correlation[:, :-1] += problem.target_mean[:, None] * problem.mean
    return problem.move(problem.constant_model(), gram.solve(correlation))


def with_gram(gap: DualityGap, point: Evaluation) -> Candidates:
    """Begin at the better of `point` and a first fit, and go on to the optimum."""
    problem = gap.problem
    guess = least_squares(problem, gap.gram) if problem.pilot is None else problem.pilot
    at_guess = problem.measure(guess)
    if at_guess.loss < point.loss:
        point = at_guess
        yield Candidate(guess, FIRST_FIT, at_guess)
    yield from _factored(problem, gap.gram, point.params)


def interior(problem: Problem, gram: GramFactor | None, start: Floats) -> Candidates:
    """Solve by interior points on all the rows."""
    rows = HeldRows.all_of(problem.source, problem.centre)
    solver = InteriorPoint(problem, FreeColumns(problem, gram), rows, start)
    for _ in solver.steps():
        yield Candidate(solver.params, _INTERIOR)
    yield Candidate(
        solver.with_zeros(), _INTERIOR, slopes=HeldSlopes(rows.positions, solver.slopes)
    )


def _factored(problem: Problem, gram: GramFactor, params: Floats) -> Candidates:
    """Follow a rounded loss by Newton's method, and leave what is hard to interior points."""
    source, is_smooth = problem.source, SmoothedLoss.of(problem.loss).bandwidth > 0
    rows, room = source.marginals().rows, room_for(source)
    steps: Candidates = iter(())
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
    for candidate in islice(steps, _STEPS_BEFORE_INTERIOR + rows // _ROWS_FOR_ANOTHER_STEP):
        params = candidate.params
        yield candidate
    for candidate in interior(problem, gram, params):
        params = candidate.params
        yield candidate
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

    def __init__(self, problem: Problem, gram: GramFactor, room: int) -> None:
        self._problem, self._newton, self._room = problem, Newton(problem, gram), room
        self._leverage = Leverage.of(problem) if room else None
        self._was_near = np.inf

    def steps(self, params: Floats, is_near: bool = False) -> Candidates:
        problem, newton, proofs = self._problem, self._newton, 0
        bandwidth = 0.0 if is_near else first_bandwidth(problem, params)
        local = newton.expand(params, SmoothedLoss.of(problem.loss, bandwidth, self._leverage))
        for _ in range(_MAX_NEWTON_STEPS):
            point, smoothed, step = local.point, local.smoothed, newton.direction(local)
            size, ahead = newton.size(step), problem.move(point.params, step)
            roundoff = problem.roundoff(point.params)[0]
            if (
                smoothed.is_exact
                and size <= _FINAL_STEP * min(smoothed.bandwidth, point.error_scale[0]) + roundoff
            ):
                slopes = SmoothedSlopes(smoothed, Residuals.at(problem, point.params, step))
                yield Candidate(ahead, _NEWTON, slopes=slopes)
                if (proofs := proofs + 1) == _MAX_PROOFS:
                    return
            if smoothed.is_exact or size > SMALL_STEP * smoothed.bandwidth or local.is_damped:
                local = newton.advance(local, step)
            else:
                yield from self._finish(local._replace(point=point._replace(params=ahead)))
                if smoothed.bandwidth <= 16 * roundoff:
                    return
                local = newton.expand(ahead, self._sharper(local))
            yield Candidate(local.point.params, _NEWTON, local.point)

    def _finish(self, local: LocalModel) -> Candidates:
        """If sharpening the loss has hardly thinned the rows near a kink, they are ties."""
        room, is_tied = self._room, local.near > 0.6 * self._was_near
        self._was_near = local.near
        if room and (local.near <= room / 2 or is_tied):
            share = min(room / 2 / max(local.near, 1), 1)
            yield from finish_near_kinks(
                self._problem, self._newton.free_columns, local, share, room
            )
            self._room = min(2 * room, _MOST_GROWTH * room_for(self._problem.source))

    def _sharper(self, local: LocalModel) -> SmoothedLoss:
        wanted = self._room / 3 / max(local.near, 1)
        shrink = min(max(wanted, 1 / _MOST_SHRINKING), 0.5) if wanted < 1 else 1 / _MOST_SHRINKING
        return SmoothedLoss.of(
            self._problem.loss, shrink * local.smoothed.bandwidth, self._leverage
        )
