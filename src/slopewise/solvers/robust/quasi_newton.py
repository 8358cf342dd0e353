"""L-BFGS on a rounded loss. It needs no matrix and keeps nothing for a row.

With an L1 penalty it moves only the coefficients that are non-zero or want to be, and stops any
that reaches zero there, as in Andrew and Gao's orthant-wise method.
"""

from __future__ import annotations

from collections import deque
from functools import partial
from typing import Any

import numpy as np

from slopewise.certify.robust_gap import DualityGap
from slopewise.core.numeric import Floats, ratio
from slopewise.objective.penalties import soft_threshold
from slopewise.problem.problem import Evaluation, Problem
from slopewise.solvers.lbfgs import inverse_hessian_times
from slopewise.solvers.robust.damped_newton import first_bandwidth
from slopewise.solvers.robust.smoothing import (
    Candidate,
    Candidates,
    Residuals,
    SmoothedLoss,
    SmoothedSlopes,
)
from slopewise.sources.block import Block

_TITLE = "L-BFGS on standardised columns"
_MEMORY = 5
_MAX_TRIALS = 20
_STEPS_FOR_PRECISION, _MAX_STEPS = 500, 5000
# A proof is a pass, so it waits until it promises this much more than the last, or enough.
_WORTH_PROVING, _ENOUGH = 1e-2, 3e-11
_STEPS_PER_BANDWIDTH, _SHRINKING = 40, 3


class QuasiNewton:
    """Takes the steps, and remembers the last few.

    Attributes:
        point: The objective, with the gradient of the rounded loss.
    """

    point: Evaluation

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._pairs: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)

    def begin(self, params: Floats, smoothed: SmoothedLoss) -> None:
        """Go on from this point with this loss."""
        self._smoothed = smoothed
        self.point, self._curvature = self._measure(params)

    def _measure(self, params: Floats) -> tuple[Evaluation, float]:
        problem = self._problem
        sums = problem.source.sum(partial(_sums, self._smoothed, Residuals.at(problem, params)))
        loss, curvature, correlation = (part / problem.weight for part in sums)
        return problem.evaluation(params, loss, -correlation, np.sqrt(loss)), float(curvature)

    @property
    def slopes(self) -> SmoothedSlopes:
        """The rows' slopes, after a Newton step of the intercept that all but balances them."""
        step = np.zeros(self.point.params.shape)
        step[0, -1] = -self.point.gradient[0, -1] / self._curvature
        return SmoothedSlopes(self._smoothed, Residuals.at(self._problem, self.point.params, step))

    def advance(self) -> bool:
        """Take one step, and tell whether that was possible."""
        problem, point = self._problem, self.point
        (l1, l2), coef = problem.penalty, point.params
        steepest = point.gradient + l1 * np.sign(coef)
        steepest = np.where(coef == 0, soft_threshold(steepest, l1), steepest) * (problem.scale > 0)
        is_free = (coef != 0) | (steepest != 0) | (l1 == 0)
        if not is_free.all():
            for step, change in self._pairs:
                step *= is_free
                change *= is_free
            self._pairs = deque((pair for pair in self._pairs if np.vdot(*pair) > 0), _MEMORY)
        unit = ratio(2.0 * (problem.scale > 0), self._curvature * problem.scale**2 + 2 * l2)
        direction = -inverse_hessian_times(steepest, self._pairs, partial(np.multiply, unit))
        side = np.where(coef == 0, -np.sign(steepest), np.sign(coef)) * (l1 > 0)
        length = 1.0
        for _ in range(_MAX_TRIALS):
            step = np.where((coef + length * direction) * side < 0, -coef, length * direction)
            predicted_decrease, params = -float(np.vdot(steepest, step)), problem.move(coef, step)
            if np.array_equal(params, coef):
                break
            if predicted_decrease <= 0:
                length /= 2
                continue
            after, curvature = self._measure(params)
            change = after.gradient - point.gradient
            slope_change = float(np.vdot(change, step))
            if slope_change <= 1.7 * predicted_decrease:
                if slope_change > 0:
                    self._pairs.append((step, change))
                self.point, self._curvature = after, curvature
                return True
            length *= max(predicted_decrease / slope_change, 0.1)
        had_memory = bool(self._pairs)
        self._pairs.clear()
        return had_memory and self.advance()


def _sums(smoothed: SmoothedLoss, residuals: Residuals, block: Block) -> tuple[Any, ...]:
    r = residuals(block)
    loss = block.weigh(smoothed.loss.value(r)).sum(keepdims=True)
    correlation = block.features.weighted_sums(
        block.weigh(smoothed.slope(r))[None], residuals.centre
    )
    return loss, block.weigh(smoothed.curvature(r, 1e-3)).sum(), correlation


def quasi_newton(gap: DualityGap, start: Floats) -> Candidates:
    """Descend, rounding the kinks less whenever the rounding is what keeps the gap open."""
    problem = gap.problem
    loss, solver = problem.loss, QuasiNewton(problem)
    least = 1e-9 * problem.target_variance[0] ** 0.5 + 16 * problem.roundoff(start)[0]
    smoothed = SmoothedLoss.of(loss, first_bandwidth(problem, start))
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
            # The rounding's own cost is about its reach times the share of the rows within it.
            share = ratio(
                smoothed.bandwidth * (smoothed.hinges[0].high - smoothed.hinges[0].low), point.loss
            )
            is_due = (
                expected_gap < 0.01 * min(share[0], share[0] ** 2)
                or spent >= _STEPS_PER_BANDWIDTH + done // 4
            )
        if not is_due and has_moved:
            yield Candidate(point.params, _TITLE, point)
            continue
        accepts_loose_gap = done >= _STEPS_FOR_PRECISION
        yield Candidate(
            point.params, _TITLE, slopes=solver.slopes, accepts_loose_gap=accepts_loose_gap
        )
        proved, spent = expected_gap, 0
        if not smoothed.is_exact and smoothed.bandwidth > least:
            smoothed = SmoothedLoss.of(loss, smoothed.bandwidth / _SHRINKING)
            solver.begin(point.params, smoothed)
        elif not has_moved:
            return
