"""Duality gaps for the squared loss with an L1 penalty.

Let g be the gradient of the smooth part, and H half its Hessian. Any z that is the gradient at
some other point, and has `abs(z) <= l1`, bounds the excess of the coefficients w by

    (g - z)' inverse(H) (g - z) / 4  +  sum(l1 * abs(w) + z * w)

The bounds differ in their choice of z.
"""

from __future__ import annotations

import numpy as np

from slopewise.certify.bounds import ROUNDING, Bound, distance_bound, relative_gaps
from slopewise.core.numeric import Floats, Numbers, row_dots
from slopewise.problem.gram_factor import GramFactor, curvature_scale, whole_gram
from slopewise.problem.problem import Evaluation, Problem
from slopewise.problem.stack import Stack
from slopewise.problem.working_set import WorkingSet

_MAX_WIDENINGS = 3
_PROJECTIONS = 30


def lasso_gap(problem: Problem, point: Evaluation) -> Bound:
    """Bound the excess from the gradient alone."""
    return _bound(problem, point, _free_excess(problem, point))


def support_gap(problem: Problem, point: Evaluation, known: WorkingSet | None, limit: int) -> Bound:
    """Bound the excess by factoring H on the non-zero coefficients, of which `limit` at most.

    Near the optimum this is the square of the gradient's error, where `lasso_gap` is linear in
    it. That matters once rounding is a fair share of `l1`, as it is for a column in large units.
    """
    coef, slopes, l1 = point.params[:, :-1], point.gradient[:, :-1], problem.penalty.l1[:-1]
    scale, excess = curvature_scale(problem), _free_excess(problem, point)
    room = l1 - np.abs(slopes) - _slope_rounding(problem, point)
    chosen = ((coef != 0) | (room < 1e-6 * l1)).any(axis=0) & (scale > 0)
    for _ in range(_MAX_WIDENINGS):
        columns = np.flatnonzero(chosen)
        if not 0 < len(columns) <= limit:
            break
        exact = whole_gram(WorkingSet.of(problem, columns, known).restrict(problem))
        dual = np.zeros(coef.shape)
        dual[:, columns] = _nearest_dual(exact, coef[:, columns], slopes[:, columns], l1[columns])
        miss = np.pad((slopes - dual)[:, columns], ((0, 0), (0, 1)))
        distance = np.sqrt(exact.squared_norm(miss)) / 2
        distance += point.error_scale * ROUNDING * exact.amplification
        # By Cauchy and Schwarz, this is the most that reaching z can move any other slope.
        at_risk: Numbers = (2 * np.outer(distance, scale) > room).any(axis=0) & (scale > 0)
        if not (at_risk & ~chosen).any():
            slack = np.maximum(l1 * np.abs(coef) + dual * coef, 0).sum(axis=1)
            excess = np.minimum(excess, distance**2 + slack)
            break
        chosen |= at_risk
    return _bound(problem, point, excess)


def _nearest_dual(exact: GramFactor, coef: Floats, slopes: Floats, l1: Floats) -> Floats:
    """Return the slopes that would make `coef` optimal, as nearly as collinear columns allow."""
    dual = np.where(coef == 0, slopes.clip(-l1, l1), -l1 * np.sign(coef))
    if exact.null is None:
        return dual
    squares = exact.scale**2
    for _ in range(_PROJECTIONS):
        dual = exact.least_norm(dual.clip(-l1, l1) / squares) * squares
    return dual / np.fmax.reduce(np.abs(dual) / l1, axis=1, keepdims=True, initial=1)


def stack_gaps(problem: Problem, stack: Stack, alphas: Floats) -> Floats:
    """Return the gap of each fit of a stack at its own strength. This serves ridge too."""
    coef, gradient = stack.params[:, :-1], stack.data_gradient[:, :-1]
    penalty, scale, alphas = problem.penalty.with_alpha(1), problem.scale[:-1], alphas[:, None]
    l1, l2 = penalty.l1[:-1], penalty.l2[:-1]
    error = 2 * (ROUNDING + problem.source.rounding) * stack.error_scale[:, None]
    if penalty.has_l1:  # A zero whose slope is within its penalty adds nothing to either bound.
        steepest = (np.abs(gradient) / alphas).max(axis=0) + (error / alphas).max() * scale
        kept = np.flatnonzero(coef.any(axis=0) | ~(steepest <= l1))
        coef, gradient, l1, l2, scale = (x[..., kept] for x in (coef, gradient, l1, l2, scale))
    l1, l2 = alphas * l1, alphas * l2
    loss = stack.data_loss + row_dots(l1, np.abs(coef)) + row_dots(l2 * coef, coef)
    excess = _excess(loss, coef, gradient + 2 * l2 * coef, error * scale, l1, l2)
    return relative_gaps(problem, stack, loss, excess + stack.data_gradient[:, -1] ** 2 / 4)


def _free_excess(problem: Problem, point: Evaluation) -> Floats:
    coef, slopes, penalty = point.params[:, :-1], point.gradient[:, :-1], problem.penalty
    rounding = _slope_rounding(problem, point)
    return _excess(point.loss, coef, slopes, rounding, penalty.l1[:-1], penalty.l2[:-1])


def _excess(
    loss: Floats, coef: Floats, slopes: Floats, rounding: Floats, l1: Floats, l2: Floats
) -> Floats:
    """Shrink the whole gradient until it will do for z, or else rely on the ridge term.

    A feature with no penalty and any slope leaves both no better than the objective itself.
    """
    excess, steepest = loss, np.abs(slopes) + rounding
    if l1.any() or not l2.any():
        sizes = np.abs(coef)
        shrink = 1 / np.fmax.reduce(steepest / l1, axis=1, initial=1)  # 0 / 0 is no limit.
        penalty = row_dots(sizes, l1)
        # The smooth part cannot fall below zero, which bounds g' inverse(H) g / 4.
        excess = (1 - shrink) ** 2 * np.maximum(loss - penalty, 0) + penalty * (1 + ROUNDING)
        excess += shrink * (row_dots(slopes, coef) + row_dots(rounding, sizes))
    if l2.any():
        miss = np.where(coef == 0, steepest - l1, np.abs(slopes + l1 * np.sign(coef)) + rounding)
        excess = np.fmin(excess, np.where(miss <= 0, 0, miss**2 / l2).sum(axis=1) / 4)
    return np.maximum(excess, 0)


def _slope_rounding(problem: Problem, point: Evaluation) -> Floats:
    return np.outer(2 * ROUNDING * point.error_scale, problem.scale[:-1])


def _bound(problem: Problem, point: Evaluation, excess: Floats) -> Bound:
    """Add the intercept's share, which is independent of the rest."""
    distance = np.sqrt(excess + point.gradient[:, -1] ** 2 / 4)
    return distance_bound(problem, point, distance, np.zeros(1))
