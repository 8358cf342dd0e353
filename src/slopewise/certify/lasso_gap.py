"""Duality gaps for the squared loss with an L1 penalty, limits or both.

Let g be the gradient of the smooth part, and H half its Hessian. Any z that is the gradient at
some other point, and has `abs(z) <= l1`, bounds the excess of the coefficients w by

    (g - z)' inverse(H) (g - z) / 4  +  sum(l1 * abs(w) + z * w)

The bounds differ in their choice of z. A coefficient at a limit may have any z that presses it
against that limit, at no cost. One with no penalty and off its limits must have a z of zero.
"""

from __future__ import annotations

import numpy as np

from slopewise.certify.bounds import (
    ASSUMED_CURVATURE,
    ROUNDING,
    Bound,
    distance_bound,
    relative_gaps,
)
from slopewise.core.numeric import Floats, Integers, Numbers, row_dots
from slopewise.core.thresholds import THRESHOLDS
from slopewise.objective.penalties import subgradients, unblocked
from slopewise.problem.gram_factor import GramFactor, curvature_scale, whole_gram
from slopewise.problem.problem import Evaluation, Problem
from slopewise.problem.stack import Stack
from slopewise.problem.working_set import WorkingSet

_MAX_WIDENINGS = 3
_PROJECTIONS = 30
# More columns than a working set holds are factored only once the gap is estimated to be this.
_WORTH_PROVING = 1e-9


def lasso_gap(problem: Problem, point: Evaluation) -> Bound:
    """Bound the excess from the gradient alone."""
    return _bound(problem, point, *_free_excess(problem, point))


def support_gap(problem: Problem, point: Evaluation, known: WorkingSet | None, limit: int) -> Bound:
    """Bound the excess by factoring H on the non-zero coefficients, of which `limit` at most.

    Near the optimum this is the square of the gradient's error, where `lasso_gap` is linear in
    it. That matters once rounding is a fair share of `l1`, as it is for a column in large units.
    """
    coef, slopes, l1 = point.params[:, :-1], point.gradient[:, :-1], problem.penalty.l1[:-1]
    scale, (excess, certified) = curvature_scale(problem), _free_excess(problem, point)
    room = _room(coef, slopes, l1, _limits(problem)) - _slope_rounding(problem, point)
    chosen = (room <= 1e-6 * l1).any(axis=0) & (scale > 0)
    for _ in range(_MAX_WIDENINGS):
        columns = np.flatnonzero(chosen)
        if not 0 < len(columns) <= limit:
            break
        distance, slack = _on_columns(problem, point, slopes, columns, known)
        # By Cauchy and Schwarz, this is the most that reaching z can move any other slope.
        at_risk: Numbers = (2 * np.outer(distance, scale) > room).any(axis=0) & (scale > 0)
        if not (at_risk & ~chosen).any():
            excess = np.minimum(excess, distance**2 + slack)
            break
        chosen |= at_risk
    return _bound(problem, point, excess, certified)


def _limits(problem: Problem) -> Floats | None:
    return problem.limits if problem.is_bounded else None


def _room(coef: Floats, slopes: Floats, l1: Floats, limits: Floats | None) -> Floats:
    """Return how far each slope can change with its coefficient still at its best."""
    low, high = subgradients(coef, l1, limits)
    return np.minimum(-slopes - low, high + slopes)


def _on_columns(
    problem: Problem,
    point: Evaluation | Stack,
    slopes: Floats,
    columns: Integers,
    known: WorkingSet | None = None,
) -> tuple[Floats, Floats]:
    """Choose z on some columns. Return the root of the bound's first term, and its second."""
    part = WorkingSet.of(problem, columns, known).restrict(problem)
    exact, l1, limits = whole_gram(part), part.penalty.l1[:-1], _limits(part)
    coef, slopes, slack = point.params[:, columns], slopes[:, columns], np.zeros(len(slopes))
    noise = point.error_scale * (ROUNDING + problem.source.rounding * (not l1.all()))
    is_lasso = limits is None and l1.all()
    if is_lasso:
        dual = _nearest_dual(exact, coef, slopes, l1)
        slack = np.maximum(l1 * np.abs(coef) + dual * coef, 0).sum(axis=1)
    else:
        dual = -np.clip(-slopes, *subgradients(coef, l1, limits))
    distance = np.sqrt(exact.squared_norm(np.pad(slopes - dual, ((0, 0), (0, 1))))) / 2
    if exact.null is not None and not is_lasso:
        # No move changes the slopes along a collinear direction, so only rounding may be there.
        stray = np.abs(((slopes - dual) / exact.scale) @ exact.null_basis).max(axis=1)
        rounding = 4 * np.sqrt(len(columns)) * (noise + problem.roundoff(point.params))
        distance[stray > rounding] = np.inf
    return distance + noise * exact.amplification, slack


def _beside_unpenalised(
    problem: Problem, point: Evaluation | Stack
) -> tuple[Integers, Floats, bool]:
    """Find the features that neither a penalty nor a limit holds, and the way to their best.

    Returns:
        Their positions; for each fit, the root of what that way gains; and whether it is proved.
    """
    count, scale = len(point.params), problem.scale[:-1]
    columns = np.flatnonzero(problem.unpenalised if problem.alpha else scale > 0)
    slopes = point.data_gradient[:, :-1]
    if problem.is_bounded and len(columns):
        own = point.params[:, columns], slopes[:, columns], 0 * scale[columns]
        rounding = _slope_rounding(problem, point)[:, columns]
        columns = columns[(_room(*own, problem.limits[:, columns]) <= rounding).any(axis=0)]
    if not len(columns):
        return columns, np.zeros(count), True
    if len(columns) <= THRESHOLDS.narrow_width or problem.has_moments:
        return columns, _on_columns(problem, point, slopes, columns)[0], True
    if len(columns) <= THRESHOLDS.max_working_set:  # This is left to `support_gap`.
        return columns, np.full(count, np.inf), True
    miss = unblocked(point.params[:, :-1], slopes, _limits(problem))[:, columns] / scale[columns]
    estimate = row_dots(miss, miss) / (4 * ASSUMED_CURVATURE)
    is_near = (estimate <= _WORTH_PROVING * point.data_loss).all()
    if is_near and len(columns) <= THRESHOLDS.max_factor_width:
        distance = _on_columns(problem, point, slopes, columns)[0]
        if np.isfinite(distance).all():
            return columns, distance, True
    # No way can gain more than the whole loss.
    return columns, np.sqrt(estimate), bool((estimate >= point.data_loss).all())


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
    limits, (spared, distance, certified) = _limits(problem), _beside_unpenalised(problem, stack)
    if not (certified and np.isfinite(distance).all()):
        return np.ones(len(coef))
    error = error + 2 * distance[:, None]
    if penalty.has_l1 or len(spared):  # A zero whose slope is within its penalty adds nothing.
        steepest = (np.abs(gradient) / alphas).max(axis=0) + (error / alphas).max() * scale
        kept = np.setdiff1d(np.flatnonzero(coef.any(axis=0) | ~(steepest <= l1)), spared, True)
        coef, gradient, l1, l2, scale = (x[..., kept] for x in (coef, gradient, l1, l2, scale))
        limits = None if limits is None else limits[:, kept]
    l1, l2 = alphas * l1, alphas * l2
    loss = stack.data_loss + row_dots(l1, np.abs(coef)) + row_dots(l2 * coef, coef)
    excess = _excess(loss, coef, gradient + 2 * l2 * coef, error * scale, l1, l2, limits)
    excess = (np.sqrt(excess) + distance) ** 2
    return relative_gaps(problem, stack, loss, excess + stack.data_gradient[:, -1] ** 2 / 4)


def _free_excess(problem: Problem, point: Evaluation) -> tuple[Floats, bool]:
    """Return a bound that factors no penalised column, and whether it is proved."""
    coef, slopes, penalty = point.params[:, :-1], point.gradient[:, :-1], problem.penalty
    rounding, strengths = _slope_rounding(problem, point), (penalty.l1[:-1], penalty.l2[:-1])
    spared, distance, certified = _beside_unpenalised(problem, point)
    if not np.isfinite(distance).all():
        return point.loss, True
    if len(spared):  # Bringing those to their best moves the other slopes by this at most.
        rounding, slopes = rounding + 2 * np.outer(distance, problem.scale[:-1]), slopes.copy()
        rounding[:, spared] = slopes[:, spared] = 0
    excess = _excess(point.loss, coef, slopes, rounding, *strengths, _limits(problem))
    return (np.sqrt(excess) + distance) ** 2, certified


def _excess(
    loss: Floats,
    coef: Floats,
    slopes: Floats,
    rounding: Floats,
    l1: Floats,
    l2: Floats,
    limits: Floats | None,
) -> Floats:
    """Shrink the whole gradient until it will do for z, or else rely on the ridge term.

    A feature with no penalty and any slope leaves both no better than the objective itself.
    """
    if limits is not None:  # A limit takes up as much of a slope as presses against it.
        is_held = _room(coef, slopes, l1, limits) >= rounding
        slopes, rounding = np.where(is_held, -l1 * np.sign(coef), slopes), rounding * ~is_held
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


def _slope_rounding(problem: Problem, point: Evaluation | Stack) -> Floats:
    return np.outer(2 * ROUNDING * point.error_scale, problem.scale[:-1])


def _bound(problem: Problem, point: Evaluation, excess: Floats, certified: bool) -> Bound:
    """Add the intercept's share, which is independent of the rest."""
    distance = np.sqrt(excess + point.gradient[:, -1] ** 2 / 4)
    return distance_bound(problem, point, distance, np.zeros(1), certified)
