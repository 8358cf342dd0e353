"""Damped Newton steps on a rounded loss. They keep nothing for a row, so any source will do."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from slopewise.data.block import Block
from slopewise.numeric import Floats
from slopewise.problem.medians import Sizes
from slopewise.problem.objective import Evaluation, Problem
from slopewise.problem.preconditioners import Preconditioner
from slopewise.solvers.quadratic_l1 import minimise_quadratic_l1
from slopewise.solvers.robust.rounded import Residuals, Rounded
from slopewise.solvers.robust.systems import Curvature, Freedom

_FIRST_DAMPING, _LEAST_DAMPING = 1e-2, 1e-9
# The lengths at which a step that overshot is tried, all in one pass.
_LENGTHS = np.array([0, 4**-6, 4**-5, 4**-4, 4**-3, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1])


class Survey(NamedTuple):
    """What one pass tells of a point.

    Attributes:
        point: The objective, with the gradient of the rounded loss.
        rounded: That loss.
        curvature: Its Hessian, damped.
        near: How many rows are within reach of a kink.
        is_damped: Whether the damping is so strong that a short step says little.
    """

    point: Evaluation
    rounded: Rounded
    curvature: Curvature
    near: int
    is_damped: bool


class Newton:
    """Takes the steps, and learns from each how much to damp the next."""

    def __init__(self, problem: Problem, gram: Preconditioner) -> None:
        self._problem, self._damping = problem, _FIRST_DAMPING
        self.freedom = Freedom(problem, gram)

    def survey(self, params: Floats, rounded: Rounded) -> Survey:
        problem, weight = self._problem, self._problem.weight
        look = partial(_survey, rounded, Residuals.at(problem, params), self._damping)
        loss, pull, moments, near = problem.source.sum(look, problem.source.gram_rows)
        loss = np.array([loss / weight])
        point = problem.evaluation(params, loss, pull / -weight, np.sqrt(loss))
        curvature = Curvature(problem, self.freedom, moments, weight)
        return Survey(point, rounded, curvature, near, self._damping > 3 * _FIRST_DAMPING)

    def direction(self, survey: Survey) -> Floats:
        """Return Newton's step, for centred columns. With an L1 penalty it has exact zeros."""
        problem, curvature, pull = self._problem, survey.curvature, -survey.point.gradient[0]
        l1, l2 = (strengths[:-1] for strengths in problem.penalty)
        if not problem.has_l1:
            return curvature.inverse(2 * l2)(pull)[None]
        coef = survey.point.params[0, :-1]
        best = minimise_quadratic_l1(curvature.matrix / 2, -curvature.reduced(pull), coef, l1, l2)
        signs = np.sign(coef)
        step: Floats = best - coef
        if (np.sign(best) == signs).all():
            # The penalty is linear here. Solving for the step itself keeps its small digits.
            slope = l1 * signs - curvature.reduced(pull)
            small = minimise_quadratic_l1(
                curvature.matrix / 2, slope, 0 * coef, l1 * (coef == 0), l2
            )
            step = small if (np.sign(coef + small) == signs).all() else step
        return curvature.completed(step, pull)[None]

    def size(self, step: Floats) -> float:
        """Return the root mean square of the change in the predictions."""
        coef = step[0, :-1]
        return float(np.sqrt(max(coef @ self._problem.covariance @ coef, 0) + step[0, -1] ** 2))

    def promise(self, survey: Survey, step: Floats) -> float:
        """Return the fall in the objective that the gradient predicts for the whole step."""
        coef = survey.point.params[0]
        l1 = self._problem.penalty.l1 @ (np.abs(coef + step[0]) - np.abs(coef))
        return -float(survey.point.gradient[0] @ step[0] + l1)

    def advance(self, survey: Survey, step: Floats) -> Survey:
        """Take a step, or as much of it as goes downhill."""
        problem, params, rounded = self._problem, survey.point.params, survey.rounded
        promise, damping = self.promise(survey, step), self._damping
        self._damping = max(damping / 10, _LEAST_DAMPING)
        after = self.survey(problem.move(params, step), rounded)
        # Slopes still tell where a few wild rows drown the objective's change in rounding.
        bend = float((after.point.gradient - survey.point.gradient)[0] @ step[0])
        if bend <= (2 if after.point.loss < survey.point.loss else 1.05) * promise:
            return after
        along = partial(_slopes_along, rounded, Residuals.at(problem, params), step)
        slopes = problem.source.sum(along) / problem.weight
        bends = slopes - slopes[0] + 2 * _LENGTHS * (problem.penalty.l2 @ step[0] ** 2)
        length = float(np.interp(promise, np.maximum.accumulate(bends), _LENGTHS))
        self._damping = min(damping * (1 if length > 0.5 else 3 / max(length, 0.03)), 1)
        return self.survey(problem.move(params, length * step), rounded)


def _survey(
    rounded: Rounded, residuals: Residuals, damping: float, block: Block
) -> tuple[Any, ...]:
    r, rounded = residuals(block), rounded.on(block)
    loss = float(block.weigh(rounded.loss.value(r)).sum())
    pull = block.features.weighted_sums(block.weigh(rounded.slope(r))[None], residuals.centre)
    weighted = Block(
        block.features, block.targets[:, :0], block.weigh(rounded.curvature(r, damping))
    )
    distance = rounded.distance(r)
    near = int(np.count_nonzero(block.weigh(distance <= rounded.reach)))
    return loss, pull, weighted.moments(), near


def _slopes_along(rounded: Rounded, residuals: Residuals, step: Floats, block: Block) -> Floats:
    r, rounded = residuals(block), rounded.on(block)
    moves = block.features.times(step[:, :-1], residuals.centre)[0] + step[0, -1]
    weighted = block.weigh(moves)
    return np.array([-rounded.slope(r - length * moves) @ weighted for length in _LENGTHS])


def median_distance(problem: Problem, params: Floats, beyond: float | None = None) -> float:
    """Return the weighted median distance from a kink, of all rows or those `beyond` some."""
    unit = float(np.sqrt(problem.target_variance[0])) or 1.0
    rounded, residuals = Rounded.of(problem.loss), Residuals.at(problem, params)
    return problem.source.sum(partial(_distances, rounded, residuals, unit, beyond)).median()


def first_reach(problem: Problem, params: Floats) -> float:
    """Return a reach that takes in about half of the rows, not counting those on a kink."""
    least = 1e3 * problem.blur(params)[0] + 1e-13 * problem.target_variance[0] ** 0.5
    return max(median_distance(problem, params, least), least) or 1.0


def _distances(
    rounded: Rounded, residuals: Residuals, unit: float, beyond: float | None, block: Block
) -> Sizes:
    distance = rounded.distance(residuals(block))
    weights = block.weights if beyond is None else block.weigh(1.0 * (distance > beyond))
    return Sizes(distance, weights, unit)
