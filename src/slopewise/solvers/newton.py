"""Descent preconditioned by the exact curvature, which is Newton's method."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from slopewise.certify.bounds import curvature_bound, no_bound
from slopewise.core.numeric import EPSILON, Floats
from slopewise.matrix.base import SMALL_CELLS
from slopewise.problem.compensated import measure_precisely
from slopewise.problem.gram_factor import GramFactor
from slopewise.problem.problem import Evaluation, Problem
from slopewise.solvers.loop import Iterate, Iterates

_MAX_STEPS = 4
_MAX_REFINEMENTS = 5
# The relative error of a coefficient that calls for compensated sums, which cost about twenty
# ordinary passes: up to each number of cells, that is worth paying for these digits.
_WORTH_REFINING = ((2**10, 5e-14), (SMALL_CELLS, 1e-9))
# The sums are taken again for each target, so beyond this many the cells count again too.
_TARGETS_AT_ONE_PRICE = 3


def newton(problem: Problem, exact: GramFactor, point: Evaluation) -> Iterates:
    """Land on the optimum of a squared loss in one step. Any more correct its rounding."""
    if np.count_nonzero(point.params[:, :-1]):
        known = curvature_bound(problem, exact, point)
    else:  # A start from nothing is not worth a proof.
        known = no_bound(point)
    yield Iterate(point, known, 1.0, 0, exact)
    for attempt in range(_MAX_STEPS):
        params = problem.move(point.params, exact.solve(point.gradient) / -2)
        point = problem.measure(params) if attempt else problem.evaluate(params)
        point = _refined(problem, exact, point)
        yield Iterate(point, curvature_bound(problem, exact, point), 1.0, 1, exact)


def _refined(problem: Problem, exact: GramFactor, point: Evaluation) -> Evaluation:
    """Win back digits of the coefficients that rounding took, though the loss does not show it."""
    source = problem.source
    repeats = -(-source.n_targets // _TARGETS_AT_ONE_PRICE)
    work, dense_work = repeats * source.cells, repeats * source.rows * source.width
    wanted = next((error for cells, error in _WORTH_REFINING if work <= cells), 0.0)
    block = source.in_memory() if wanted and dense_work <= SMALL_CELLS else None
    measure: Callable[[Floats], Evaluation] = problem.measure
    if block is not None:
        if not _has_error_above(wanted, problem, exact, point):
            return point
        measure = partial(measure_precisely, problem, block.in_float64())
    elif EPSILON * exact.amplification**2 > 1e-10:
        wanted = 1e-7
    else:
        return point
    point = measure(point.params)
    for _ in range(_MAX_REFINEMENTS):
        params = problem.move(point.params, exact.solve(point.gradient) / -2)
        change = np.abs(params - point.params)
        if (change <= wanted * np.abs(params)).all():
            break
        if block is not None and _is_last_change(change, problem, exact, point):
            step = problem.centred(params - point.params)
            return problem.extrapolate(point, params, step, problem.hessian_product(step))
        point = measure(params)
        if ((change @ problem.magnitude) <= EPSILON * problem.roundoff(params)).all():
            break
    return point


def _is_last_change(change: Floats, problem: Problem, exact: GramFactor, point: Evaluation) -> bool:
    """Tell whether a correction is too small, and the factor too good, to need measuring again."""
    is_slight = ((change @ problem.magnitude) ** 2 < EPSILON * point.data_loss).all()
    return problem.has_moments and bool(is_slight) and EPSILON * exact.amplification**2 < 1e-10


def _has_error_above(wanted: float, problem: Problem, exact: GramFactor, point: Evaluation) -> bool:
    """Estimate whether rounding has left any parameter with a relative error above `wanted`."""
    sensitivity = np.empty(len(problem.scale))
    slopes = np.sqrt(exact.inverse_diagonal, out=sensitivity[:-1])
    sensitivity[-1] = slopes.dot(np.abs(problem.centre)) + problem.fit_intercept
    noise = EPSILON * exact.amplification * point.error_scale
    was_measured = point.error_scale**2 <= 2 * point.data_loss
    if np.count_nonzero(was_measured):
        noise += problem.roundoff(point.params)
    return bool(np.count_nonzero(noise[:, None] * sensitivity > wanted * np.abs(point.params)))
