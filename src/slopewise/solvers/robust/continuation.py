"""Continuation: Newton's method on a robust loss whose kinks are smoothed less and less."""

from __future__ import annotations

import numpy as np

from slopewise.core.numeric import Floats
from slopewise.problem.gram_factor import GramFactor
from slopewise.problem.problem import Problem
from slopewise.solvers.robust.damped_newton import LocalModel, Newton, first_bandwidth
from slopewise.solvers.robust.near_kinks import finish_near_kinks
from slopewise.solvers.robust.smoothing import (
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
# A step below this share of the bandwidth has all but reached the smoothed loss's optimum.
SMALL_STEP = 0.3


class Continuation:
    """Smooths the kinks less and less, each time from nearly the last optimum.

    With `room` for some rows, it tries to finish on those near a kink once they are few enough.
    """

    def __init__(self, problem: Problem, gram: GramFactor, room: int) -> None:
        self._problem, self._newton, self._room = problem, Newton(problem, gram), room
        self._leverage = Leverage.of(problem) if room else None
        self._was_near, self._first_room = np.inf, room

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
                yield Candidate(ahead, slopes=slopes)
                if (proofs := proofs + 1) == _MAX_PROOFS:
                    return
            if smoothed.is_exact or size > SMALL_STEP * smoothed.bandwidth or local.is_damped:
                local = newton.advance(local, step)
            else:
                yield from self._finish(local._replace(point=point._replace(params=ahead)))
                if smoothed.bandwidth <= 16 * roundoff:
                    return
                local = newton.expand(ahead, self._sharper(local))
            yield Candidate(local.point.params, local.point)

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
