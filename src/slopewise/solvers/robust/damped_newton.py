"""Damped Newton steps on a smoothed loss. They keep nothing for a row, so any source will do."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from slopewise.core.numeric import Floats
from slopewise.linalg.quadratic_l1 import minimise_quadratic_l1
from slopewise.problem.medians import MedianSketch
from slopewise.problem.problem import Evaluation, Problem
from slopewise.solvers.robust.first_guesses import median_unit
from slopewise.solvers.robust.hessian_savings import HessianSavings, importance_sample
from slopewise.solvers.robust.hessians import hessian_of, hessian_rows, hessian_sums
from slopewise.solvers.robust.reduced_hessian import FreeColumns
from slopewise.solvers.robust.smoothed_loss import Residuals, SmoothedLoss
from slopewise.sources.block import Block
from slopewise.sources.moments import Moments

_FIRST_DAMPING, _LEAST_DAMPING = 1e-2, 1e-9
# The lengths at which a step that overshot is tried, all in one pass.
_LENGTHS = np.array([0, 4**-6, 4**-5, 4**-4, 4**-3, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1])
# A step of this share of the bandwidth changes the Hessian too much to use it again.
_OUTDATING_STEP = 0.1
# A level moves by at most about this many bandwidths in a step.
_LEVEL_RADIUS = 1


class LocalModel(NamedTuple):
    """What one pass tells of a point.

    Attributes:
        point: The objective, with the gradient of the smoothed loss.
        smoothed: That loss.
        curvature: Its Hessian, damped.
        mean_curvature: The mean of its damped second derivative.
        near: How many rows are within a bandwidth of a kink.
        is_damped: Whether the damping is so strong that a short step says little.
        is_stale: Whether the Hessian is an older one, rescaled.
        median: The median distance from a kink, if that was asked of a pass with no Hessian.
    """

    point: Evaluation
    smoothed: SmoothedLoss
    curvature: Any
    mean_curvature: float
    near: int
    is_damped: bool
    is_stale: bool
    median: float | None


@dataclass(frozen=True)
class _Pass:
    """The sums of a block for a `LocalModel`.

    Attributes:
        gather: Gives the Hessian's sums.
        share: Of the rows that the Hessian is gathered from, which may be none.
        unit: That of a sketch of the median, if one is wanted.
    """

    smoothed: SmoothedLoss
    residuals: Residuals
    damping: float
    gather: Callable[[Block], Any]
    share: float
    unit: float | None

    def __call__(self, block: Block) -> tuple[Any, ...]:
        smoothed = self.smoothed
        r, leverages, correlation, loss, near, curvatures = smoothed.terms(
            block, self.residuals, self.damping
        )
        rows = block._replace(weights=curvatures)
        if 0 < self.share < 1:
            rows = importance_sample(rows, self.share, leverages)
        hessian = self.gather(rows) if self.share else 0
        sketch = MedianSketch(smoothed.distance(r), block.weights, self.unit) if self.unit else 0
        return loss, near, correlation, float(curvatures.sum()), hessian, sketch


class Newton:
    """Takes the steps, and learns from each how much to damp the next, and with what Hessian."""

    def __init__(self, problem: Problem, free_columns: FreeColumns) -> None:
        self._problem, self._damping, self.free_columns = problem, _FIRST_DAMPING, free_columns
        self.savings = HessianSavings.of(problem)
        self._kept: Moments | None = problem.moments if self.savings.slowest_rate else None
        self._last_size = np.inf

    def expand(
        self, params: Floats, smoothed: SmoothedLoss, wants_median: bool = False
    ) -> LocalModel:
        """Take a pass, and return the quadratic that stands for the loss around `params`."""
        problem, weight, levels = self._problem, self._problem.weight, self.free_columns.levels
        kept = self._kept if smoothed.is_exact and self.savings.slowest_rate else None
        share = 0 if kept else 1 if smoothed.is_exact else self.savings.share
        unit = median_unit(problem) if wants_median and kept else None
        gather = partial(hessian_sums, levels, self.free_columns.origin)
        look = _Pass(smoothed, Residuals.at(problem, params), self._damping, gather, share, unit)
        loss, near, correlation, total, sums, sketch = problem.source.sum(
            look, int(share * hessian_rows(problem.source, levels)) or 1
        )
        if smoothed.is_exact and self.savings.slowest_rate:
            self._kept = sums = kept or sums
        divisor = weight * (kept.weight / total if kept else 1)
        loss = np.array([loss / weight])
        return LocalModel(
            problem.evaluation(params, loss, correlation / -weight, np.sqrt(loss)),
            smoothed,
            hessian_of(problem, self.free_columns, sums, divisor),
            total / weight,
            near,
            self._damping > 3 * _FIRST_DAMPING,
            kept is not None,
            sketch.median() if unit else None,
        )

    def step(self, local: LocalModel) -> tuple[Floats, float]:
        """Return Newton's step, and the root mean square of its change in the predictions."""
        step = self.direction(local)
        if self._problem.has_moments:
            coef = step[0, :-1]
            square = max(coef @ self._problem.covariance @ coef, 0) + step[0, -1] ** 2
        else:
            square = abs(self.predicted_decrease(local, step)) / local.mean_curvature
        size = float(np.sqrt(square))
        if local.is_stale:
            is_outdated = size > self.savings.slowest_rate * self._last_size
        else:
            is_outdated = size > _OUTDATING_STEP * local.smoothed.bandwidth
        if is_outdated and local.smoothed.is_exact:
            self._kept = None
        self._last_size = size
        return step, size

    def direction(self, local: LocalModel) -> Floats:
        """Return Newton's step, for centred columns. It meets zeros and limits exactly."""
        problem, curvature, correlation = self._problem, local.curvature, -local.point.gradient[0]
        l1, l2 = problem.penalty.l1[:-1], problem.penalty.l2[:-1]
        if not problem.has_kinks:
            return curvature.inverse(2 * l2 + self._level_damping(local))(correlation)[None]
        coef = local.point.params[0, :-1]
        limits = problem.limits if problem.is_bounded else None
        best = minimise_quadratic_l1(
            curvature.matrix / 2, -curvature.reduced(correlation), coef, l1, l2, limits
        )
        signs = np.sign(coef)
        step: Floats = best - coef
        if (np.sign(best) == signs).all():
            # The penalty is linear here. Solving for the step itself keeps its small digits.
            slope = l1 * signs - curvature.reduced(correlation)
            room = None if limits is None else limits - coef
            small = minimise_quadratic_l1(
                curvature.matrix / 2, slope, 0 * coef, l1 * (coef == 0), l2, room
            )
            step = small if (np.sign(coef + small) == signs).all() else step
        return curvature.completed(step, correlation)[None]

    def _level_damping(self, local: LocalModel) -> Floats | float:
        """Keep each level's step within a few bandwidths, by damping it on its own.

        Among thousands of levels some have no row near a kink, and one step length cannot suit
        them all. The damping is in proportion to the gradient, so it vanishes at the optimum.
        """
        problem, leverage = self._problem, local.smoothed.leverage
        if not self.free_columns.levels:
            return 0.0
        radius = _LEVEL_RADIUS * local.smoothed.bandwidth
        radius *= 1 if leverage is None else np.maximum(leverage.factors / 2, 1)
        gradient = problem.raw_gradient(local.point.gradient)[0, :-1]
        return self.free_columns.is_level * np.abs(gradient) / radius

    def predicted_decrease(self, local: LocalModel, step: Floats) -> float:
        """Return the fall in the objective that the gradient predicts for the whole step."""
        coef = local.point.params[0]
        l1 = self._problem.penalty.l1 @ (np.abs(coef + step[0]) - np.abs(coef))
        return -float(local.point.gradient[0] @ step[0] + l1)

    def advance(self, local: LocalModel, step: Floats) -> LocalModel:
        """Take a step, or as much of it as goes downhill."""
        problem, params, smoothed = self._problem, local.point.params, local.smoothed
        predicted_decrease, damping = self.predicted_decrease(local, step), self._damping
        self._damping = max(damping / 10, _LEAST_DAMPING)
        after = self.expand(problem.move(params, step), smoothed)
        # Slopes still tell where a few wild rows drown the objective's change in rounding.
        slope_change = float((after.point.gradient - local.point.gradient)[0] @ step[0])
        if (
            slope_change
            <= (2 if after.point.loss < local.point.loss else 1.05) * predicted_decrease
        ):
            return after
        along = partial(_slopes_along, smoothed, Residuals.at(problem, params), step)
        slopes = problem.source.sum(along) / problem.weight
        slope_changes = slopes - slopes[0] + 2 * _LENGTHS * (problem.penalty.l2 @ step[0] ** 2)
        length = float(
            np.interp(predicted_decrease, np.maximum.accumulate(slope_changes), _LENGTHS)
        )
        self._kept = None
        self._damping = min(damping * (1 if length > 0.5 else 3 / max(length, 0.03)), 1)
        return self.expand(problem.move(params, length * step), smoothed)


def _slopes_along(
    smoothed: SmoothedLoss, residuals: Residuals, step: Floats, block: Block
) -> Floats:
    r, smoothed = residuals(block), smoothed.on(block)
    moves = block.features.matvec(step[:, :-1], residuals.centre)[0] + step[0, -1]
    weighted = block.weigh(moves)
    return np.array([-smoothed.slope(r - length * moves) @ weighted for length in _LENGTHS])
