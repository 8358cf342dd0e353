"""L-BFGS on a smoothed loss. It needs no matrix and keeps nothing for a row."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from slopewise.certify.robust_gap import DualityGap
from slopewise.core.numeric import Floats, ratio
from slopewise.problem.problem import Evaluation, Problem
from slopewise.solvers.lbfgs import LBFGS
from slopewise.solvers.robust.first_guesses import first_look
from slopewise.solvers.robust.smoothed_loss import (
    Candidate,
    Candidates,
    Residuals,
    SmoothedLoss,
    SmoothedSlopes,
)
from slopewise.sources.block import Block

_MEMORY, _DAMPING = 5, 1e-3
_STEPS_FOR_PRECISION, _MAX_STEPS = 500, 5000
# A proof is a pass, so it waits until it promises this much more than the last, or enough.
_WORTH_PROVING, _ENOUGH = 1e-2, 3e-11
_STEPS_PER_BANDWIDTH, _SHRINKING = 40, 3


class QuasiNewton:
    """Feeds L-BFGS the gradients of a smoothed loss, and a diagonal of its mean curvature.

    Attributes:
        point: The objective, with the gradient of the smoothed loss.
    """

    point: Evaluation

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._lbfgs = LBFGS(problem, _MEMORY, is_monotone=False)

    def begin(self, params: Floats, smoothed: SmoothedLoss) -> None:
        """Go on from this point with this loss."""
        self._smoothed = smoothed
        self.point = self._measure(params)

    def _measure(self, params: Floats) -> Evaluation:
        problem = self._problem
        sums = problem.source.sum(partial(_sums, self._smoothed, Residuals.at(problem, params)))
        loss, curvature, correlation = (part / problem.weight for part in sums)
        self._curvature = float(curvature)
        return problem.evaluation(params, loss, -correlation, np.sqrt(loss))

    @property
    def slopes(self) -> SmoothedSlopes:
        """The rows' slopes, after a Newton step of the intercept that all but balances them."""
        step = np.zeros(self.point.params.shape)
        step[0, -1] = -self.point.gradient[0, -1] / self._curvature
        return SmoothedSlopes(self._smoothed, Residuals.at(self._problem, self.point.params, step))

    def advance(self) -> bool:
        """Take one step, and tell whether that was possible."""
        scale, l2 = self._problem.scale, self._problem.penalty.l2
        unit = ratio(2.0 * (scale > 0), self._curvature * scale**2 + 2 * l2)
        found = self._lbfgs.step(self.point, self._measure, partial(np.multiply, unit))
        if found:
            self.point = found[0]
        return found is not None


def _sums(smoothed: SmoothedLoss, residuals: Residuals, block: Block) -> tuple[Any, ...]:
    terms = smoothed.terms(block, residuals, _DAMPING)
    return np.array([terms.loss]), terms.curvatures.sum(), terms.correlation


def quasi_newton(gap: DualityGap, start: Floats) -> Candidates:
    """Descend, smoothing the kinks less whenever the smoothing is what keeps the gap open."""
    problem = gap.problem
    loss, solver = problem.loss, QuasiNewton(problem)
    least = 1e-9 * problem.target_variance[0] ** 0.5 + 16 * problem.roundoff(start)[0]
    smoothed = SmoothedLoss.of(loss, first_look(problem, start)[1])
    solver.begin(start, smoothed)
    proved, spent = 1.0, 0
    for done in range(1, _MAX_STEPS + 1):
        has_moved, point = solver.advance(), solver.point
        expected_gap, spent = gap.imbalance(point) / (float(point.loss[0]) or 1), spent + 1
        if smoothed.is_exact:
            is_due = expected_gap < _WORTH_PROVING * proved or (
                expected_gap < _ENOUGH and spent > 2
            )
        else:
            # The smoothing's own cost is about its bandwidth times the share of the rows within it.
            hinge = smoothed.loss.hinges()[0]
            share = ratio(smoothed.bandwidth * (hinge.high - hinge.low), point.loss)
            is_due = (
                expected_gap < 0.01 * min(share[0], share[0] ** 2)
                or spent >= _STEPS_PER_BANDWIDTH + done // 4
            )
        if not is_due and has_moved:
            yield Candidate(point.params, point)
            continue
        accepts_loose_gap = done >= _STEPS_FOR_PRECISION
        yield Candidate(point.params, slopes=solver.slopes, accepts_loose_gap=accepts_loose_gap)
        proved, spent = expected_gap, 0
        if not smoothed.is_exact and smoothed.bandwidth > least:
            smoothed = SmoothedLoss.of(loss, smoothed.bandwidth / _SHRINKING)
            solver.begin(point.params, smoothed)
        elif not has_moved:
            return
