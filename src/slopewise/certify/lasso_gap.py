"""Duality gaps for the squared loss with an L1 penalty.

Let g be the gradient of the smooth part, and H half its Hessian. Any z that is the gradient at
some other point, and has `abs(z) <= l1`, bounds the excess of the coefficients w by

    (g - z)' inverse(H) (g - z) / 4  +  sum(l1 * abs(w) + z * w)

The bounds differ in their choice of z.
"""

from __future__ import annotations

import numpy as np

from slopewise.certify.bounds import ROUNDING, Bound, distance_bound
from slopewise.core.numeric import Floats, Numbers, row_dots
from slopewise.problem.gram_factor import GramFactor, curvature_scale, whole_gram
from slopewise.problem.problem import Evaluation, Problem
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


def _free_excess(problem: Problem, point: Evaluation) -> Floats:
    """Shrink the whole gradient until it will do for z, or else rely on the ridge term."""
    coef, slopes = point.params[:, :-1], point.gradient[:, :-1]
    l1, l2 = problem.penalty.l1[:-1], problem.penalty.l2[:-1]
    rounding, sizes = _slope_rounding(problem, point), np.abs(coef)
    steepest = np.abs(slopes) + rounding
    shrink = 1 / np.fmax.reduce(steepest / l1, axis=1, initial=1)  # Unpenalised, 0 / 0 is no limit.
    penalty = sizes @ l1
    # The smooth part cannot fall below zero, which bounds g' inverse(H) g / 4.
    excess = (1 - shrink) ** 2 * np.maximum(point.loss - penalty, 0) + penalty * (1 + ROUNDING)
    excess += shrink * (row_dots(slopes, coef) + row_dots(rounding, sizes))
    if problem.penalty.l1_ratio < 1:
        miss = np.where(coef == 0, steepest - l1, np.abs(slopes + l1 * np.sign(coef)) + rounding)
        excess = np.fmin(excess, (np.maximum(miss, 0) ** 2 / l2).sum(axis=1) / 4)
    return np.maximum(excess, 0)


def _slope_rounding(problem: Problem, point: Evaluation) -> Floats:
    return np.outer(2 * ROUNDING * point.error_scale, problem.scale[:-1])


def _bound(problem: Problem, point: Evaluation, excess: Floats) -> Bound:
    """Add the intercept's share, which is independent of the rest."""
    distance = np.sqrt(excess + point.gradient[:, -1] ** 2 / 4)
    return distance_bound(problem, point, distance, np.zeros(1))
