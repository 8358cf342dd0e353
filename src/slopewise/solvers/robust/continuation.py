"""Continuation: Newton's method on a robust loss whose kinks are smoothed less and less."""

from __future__ import annotations

import numpy as np

from slopewise.certify.robust_gap import Slopes
from slopewise.core.numeric import Floats
from slopewise.problem.problem import Problem
from slopewise.solvers.robust.balanced_slopes import balanced_slopes, sample_share
from slopewise.solvers.robust.damped_newton import LocalModel, Newton
from slopewise.solvers.robust.first_guesses import first_look
from slopewise.solvers.robust.hessian_savings import HessianSavings
from slopewise.solvers.robust.near_kinks import finish_near_kinks
from slopewise.solvers.robust.reduced_hessian import FreeColumns
from slopewise.solvers.robust.smoothed_loss import (
    Candidate,
    Candidates,
    Leverage,
    Residuals,
    SmoothedLoss,
    SmoothedSlopes,
)

_MAX_NEWTON_STEPS, _MAX_PROOFS = 500, 4
_MOST_SHRINKING, _MOST_GROWTH = 5, 4
# After a step this small, relative to the residuals, a proof is expected to succeed.
_FINAL_STEP = 1e-7
# The same for slopes that a sample has balanced, times the root of its share of the rows.
_FINAL_BALANCED_STEP = 6e-6
# Leverage is not worth measuring on every pass unless some row has more than this.
_MILD_LEVERAGE = 8
# A step below this share of the bandwidth has all but reached the smoothed loss's optimum.
SMALL_STEP, _SMALL_STEP_OF_LEVELS = 0.3, 0.1


def _telling_leverage(problem: Problem) -> Leverage | None:
    """Return the rows' leverage, unless a pass shows it too even to be worth following."""
    leverage = Leverage.of(problem)
    if SmoothedLoss.of(problem.loss).bandwidth or problem.source.indicators:
        return leverage  # A smooth loss seldom needs it, and a category nearly always does.
    return leverage if max(problem.source.sum(leverage.largest)) > _MILD_LEVERAGE else None


class Continuation:
    """Smooths the kinks less and less, each time from nearly the last optimum.

    With `room` for some rows, it tries to finish on those near a kink once they are few enough.
    """

    def __init__(self, problem: Problem, free_columns: FreeColumns, room: int) -> None:
        self._problem, self._newton, self._room = problem, Newton(problem, free_columns), room
        self._leverage = _telling_leverage(problem) if room else None
        self._was_near, self._first_room = np.inf, room

    def begin(self, params: Floats, is_near: bool = False, is_guess: bool = False) -> LocalModel:
        """Look at a first point. If it `is_near` a smooth loss's optimum, nothing is smoothed."""
        bandwidth = 0.0
        if not is_near:
            params, bandwidth = first_look(self._problem, params, may_move=is_guess)
        smoothed = SmoothedLoss.of(self._problem.loss, bandwidth, self._leverage)
        return self._newton.expand(params, smoothed)

    def steps(self, local: LocalModel) -> Candidates:
        problem, newton, proofs = self._problem, self._newton, 0
        for _ in range(_MAX_NEWTON_STEPS):
            point, smoothed, (step, size) = local.point, local.smoothed, newton.step(local)
            ahead, roundoff = problem.move(point.params, step), problem.roundoff(point.params)[0]
            if smoothed.is_exact and (slopes := self._final_slopes(local, step, size - roundoff)):
                yield Candidate(ahead, slopes=slopes)
                newton.savings = HessianSavings()  # A sample can miss a rare column.
                if (proofs := proofs + (not local.is_stale)) == _MAX_PROOFS:
                    return
            if smoothed.is_exact or size > self._small_step(local) or local.is_damped:
                local = newton.advance(local, step)
            else:
                yield from self._finish(local._replace(point=point._replace(params=ahead)))
                if smoothed.bandwidth <= 16 * roundoff:
                    return
                local = newton.expand(ahead, self._sharper(local))
            yield Candidate(local.point.params, local.point)

    def _small_step(self, local: LocalModel) -> float:
        """A mean step says little of the worst of many levels, which all matter to the finish."""
        is_last = self._newton.free_columns.levels and local.near <= self._room / 2
        return (_SMALL_STEP_OF_LEVELS if is_last else SMALL_STEP) * local.smoothed.bandwidth

    def _final_slopes(self, local: LocalModel, step: Floats, size: float) -> Slopes | None:
        """Return slopes that should prove the point after `step`, if that is small enough."""
        problem, scale = self._problem, min(local.smoothed.bandwidth, local.point.error_scale[0])
        if local.is_stale and size <= _FINAL_BALANCED_STEP * sample_share(problem) ** 0.5 * scale:
            return balanced_slopes(problem, self._newton, local)
        if size <= _FINAL_STEP * scale:
            return SmoothedSlopes(local.smoothed, Residuals.at(problem, local.point.params, step))
        return None

    def _finish(self, local: LocalModel) -> Candidates:
        """If sharpening the loss has hardly thinned the rows near a kink, they are ties."""
        room, is_tied = self._room, local.near > 0.6 * self._was_near
        self._was_near = local.near
        if room and (local.near <= room / 2 or is_tied):
            share = min(room / 2 / max(local.near, 1), 1)
            yield from finish_near_kinks(
                self._problem, self._newton.free_columns, local, share, room
            )
            self._room = min(2 * room, _MOST_GROWTH * self._first_room)

    def _sharper(self, local: LocalModel) -> SmoothedLoss:
        wanted = self._room / 3 / max(local.near, 1)
        shrink = min(max(wanted, 1 / _MOST_SHRINKING), 0.5) if wanted < 1 else 1 / _MOST_SHRINKING
        return SmoothedLoss.of(
            self._problem.loss, shrink * local.smoothed.bandwidth, self._leverage
        )
