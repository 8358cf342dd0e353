"""Damped Newton steps on a smoothed loss. They keep nothing for a row, so any source will do."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from slopewise.core.numeric import Floats
from slopewise.linalg.quadratic_l1 import minimise_quadratic_l1
from slopewise.problem.gram_factor import GramFactor
from slopewise.problem.medians import MedianSketch
from slopewise.problem.problem import Evaluation, Problem
from slopewise.solvers.robust.reduced_hessian import FreeColumns, ReducedHessian
from slopewise.solvers.robust.smoothing import Residuals, SmoothedLoss
from slopewise.sources.block import Block
from slopewise.sources.statistics import gram_rows

_FIRST_DAMPING, _LEAST_DAMPING = 1e-2, 1e-9
# The lengths at which a step that overshot is tried, all in one pass.
_LENGTHS = np.array([0, 4**-6, 4**-5, 4**-4, 4**-3, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1])


class LocalModel(NamedTuple):
    """What one pass tells of a point.

    Attributes:
        point: The objective, with the gradient of the smoothed loss.
        smoothed: That loss.
        curvature: Its Hessian, damped.
        near: How many rows are within a bandwidth of a kink.
        is_damped: Whether the damping is so strong that a short step says little.
    """

    point: Evaluation
    smoothed: SmoothedLoss
    curvature: ReducedHessian
    near: int
    is_damped: bool


class Newton:
    """Takes the steps, and learns from each how much to damp the next."""

    def __init__(self, problem: Problem, gram: GramFactor) -> None:
        self._problem, self._damping = problem, _FIRST_DAMPING
        self.free_columns = FreeColumns(problem, gram)

    def expand(self, params: Floats, smoothed: SmoothedLoss) -> LocalModel:
        problem, weight = self._problem, self._problem.weight
        look = partial(_local_sums, smoothed, Residuals.at(problem, params), self._damping)
        loss, correlation, moments, near = problem.source.sum(look, gram_rows(problem.source))
        loss = np.array([loss / weight])
        point = problem.evaluation(params, loss, correlation / -weight, np.sqrt(loss))
        curvature = ReducedHessian(problem, self.free_columns, moments, weight)
        return LocalModel(point, smoothed, curvature, near, self._damping > 3 * _FIRST_DAMPING)

    def direction(self, local: LocalModel) -> Floats:
        """Return Newton's step, for centred columns. With an L1 penalty it has exact zeros."""
        problem, curvature, correlation = self._problem, local.curvature, -local.point.gradient[0]
        l1, l2 = problem.penalty.l1[:-1], problem.penalty.l2[:-1]
        if not problem.has_l1:
            return curvature.inverse(2 * l2)(correlation)[None]
        coef = local.point.params[0, :-1]
        best = minimise_quadratic_l1(
            curvature.matrix / 2, -curvature.reduced(correlation), coef, l1, l2
        )
        signs = np.sign(coef)
        step: Floats = best - coef
        if (np.sign(best) == signs).all():
            # The penalty is linear here. Solving for the step itself keeps its small digits.
            slope = l1 * signs - curvature.reduced(correlation)
            small = minimise_quadratic_l1(
                curvature.matrix / 2, slope, 0 * coef, l1 * (coef == 0), l2
            )
            step = small if (np.sign(coef + small) == signs).all() else step
        return curvature.completed(step, correlation)[None]

    def size(self, step: Floats) -> float:
        """Return the root mean square of the change in the predictions."""
        coef = step[0, :-1]
        return float(np.sqrt(max(coef @ self._problem.covariance @ coef, 0) + step[0, -1] ** 2))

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
        self._damping = min(damping * (1 if length > 0.5 else 3 / max(length, 0.03)), 1)
        return self.expand(problem.move(params, length * step), smoothed)


def _local_sums(
    smoothed: SmoothedLoss, residuals: Residuals, damping: float, block: Block
) -> tuple[Any, ...]:
    r, smoothed = residuals(block), smoothed.on(block)
    loss = float(block.weigh(smoothed.loss.value(r)).sum())
    correlation = block.features.weighted_sums(
        block.weigh(smoothed.slope(r))[None], residuals.centre
    )
    weighted = Block(
        block.features, block.targets[:, :0], block.weigh(smoothed.curvature(r, damping))
    )
    distance = smoothed.distance(r)
    near = int(np.count_nonzero(block.weigh(distance <= smoothed.bandwidth)))
    return loss, correlation, weighted.moments(), near


def _slopes_along(
    smoothed: SmoothedLoss, residuals: Residuals, step: Floats, block: Block
) -> Floats:
    r, smoothed = residuals(block), smoothed.on(block)
    moves = block.features.matvec(step[:, :-1], residuals.centre)[0] + step[0, -1]
    weighted = block.weigh(moves)
    return np.array([-smoothed.slope(r - length * moves) @ weighted for length in _LENGTHS])


def median_distance(problem: Problem, params: Floats, beyond: float | None = None) -> float:
    """Return the weighted median distance from a kink, of all rows or those `beyond` some."""
    unit = float(np.sqrt(problem.target_variance[0])) or 1.0
    smoothed, residuals = SmoothedLoss.of(problem.loss), Residuals.at(problem, params)
    return problem.source.sum(partial(_distances, smoothed, residuals, unit, beyond)).median()


def first_bandwidth(problem: Problem, params: Floats) -> float:
    """Return a bandwidth that takes in about half of the rows, not counting those on a kink."""
    least = 1e3 * problem.roundoff(params)[0] + 1e-13 * problem.target_variance[0] ** 0.5
    return max(median_distance(problem, params, least), least) or 1.0


def _distances(
    smoothed: SmoothedLoss, residuals: Residuals, unit: float, beyond: float | None, block: Block
) -> MedianSketch:
    distance = smoothed.distance(residuals(block))
    weights = block.weights if beyond is None else block.weigh(1.0 * (distance > beyond))
    return MedianSketch(distance, weights, unit)


def least_squares_fit(problem: Problem, gram: GramFactor) -> Floats:
    """Return the optimum of a squared loss, which the moments give with no further pass."""
    moments, width = problem.moments, problem.source.width
    correlation = np.pad(moments.products[width:, :width] / problem.weight, ((0, 0), (0, 1)))
    if not problem.fit_intercept:
        correlation[:, :-1] += problem.target_mean[:, None] * problem.mean
    return problem.move(problem.constant_model(), gram.solve(correlation))
