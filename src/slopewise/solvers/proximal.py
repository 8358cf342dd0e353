"""Accelerated proximal gradient descent (FISTA) for the squared loss, which needs no matrix."""

from __future__ import annotations

import numpy as np

from slopewise.certify.lasso_gap import lasso_gap
from slopewise.core.numeric import EPSILON, ratio, row_dots
from slopewise.objective.penalties import soft_threshold
from slopewise.problem.gram_factor import curvature_scale
from slopewise.problem.problem import Evaluation, Problem
from slopewise.solvers.loop import Iterate, Iterates

# With momentum, a step is stable for curvatures up to this multiple of the one that it assumes.
_STABLE = 4 / 3
_EASING = 0.9


def accelerated_proximal(problem: Problem, point: Evaluation) -> Iterates:
    """Step from a point ahead of the last, and soft-threshold. Each step is one pass.

    The gradient is linear, so its value ahead follows from the last two. Their difference also
    shows the curvature along each step, which sets the length of the next.
    """
    squares = curvature_scale(problem) ** 2
    unit, l1 = ratio(np.ones(1), 2 * squares), problem.penalty.l1[:-1]
    ahead, slopes = point.params[:, :-1] * (squares > 0), point.gradient[:, :-1]
    assumed, run = np.ones((len(ahead), 1)), np.zeros((len(ahead), 1))
    while True:
        rates = unit / assumed
        coef = soft_threshold(ahead - rates * slopes, rates * l1)
        coef = coef.clip(*problem.limits) if problem.is_bounded else coef
        trial = problem.measure(problem.with_best_intercept(coef))
        step, new_slopes = coef - ahead, trial.gradient[:, :-1]
        weighted_step = step * squares
        length = row_dots(step, weighted_step)
        is_moving = length > (4 * EPSILON) ** 2 * row_dots(coef * squares, coef)
        found = ratio(row_dots(step, new_slopes - slopes), 2 * length * is_moving)[:, None]
        if (found > _STABLE * assumed).any():
            assumed = np.maximum(assumed, found)
            continue
        yield Iterate(trial, lasso_gap(problem, trial), float(1 / assumed.mean()))
        if not is_moving.any():
            return
        assumed = np.maximum(np.where(is_moving[:, None], _EASING, 1) * assumed, found)
        moved = coef - point.params[:, :-1]
        run = np.where(
            row_dots(weighted_step, moved)[:, None] < 0, 0, run + 1
        )  # Restart if it went uphill.
        momentum = run / (run + 3)
        ahead = coef + momentum * moved
        slopes = new_slopes + momentum * (new_slopes - point.gradient[:, :-1])
        point = trial
