"""Where the solvers of a robust loss begin: a fit, and the scale of its residuals."""

from __future__ import annotations

from functools import partial
from itertools import islice

import numpy as np

from slopewise.core.numeric import Floats, on_host
from slopewise.objective.losses import SQUARED, Quantile
from slopewise.problem.gram_factor import GramFactor
from slopewise.problem.medians import MedianSketch
from slopewise.problem.problem import Evaluation, Problem
from slopewise.solvers.lasso import Lasso
from slopewise.solvers.plan import Task, make_plan
from slopewise.solvers.robust.sampling import drawn
from slopewise.solvers.robust.smoothed_loss import Residuals, SmoothedLoss
from slopewise.solvers.shape import Shape
from slopewise.sources.block import Block

_SAMPLE_ROWS = 4000
# Where least squares can fit every row, it is followed until little but rounding is left.
_MAX_SQUARED_STEPS, _SQUARED_GAP = 5000, 1e-16


def least_squares_fit(problem: Problem, gram: GramFactor) -> Floats:
    """Return the optimum of a squared loss, which the factor gives with no further pass."""
    flat = problem.with_loss(SQUARED).evaluate(problem.constant_model())
    return problem.move(flat.params, gram.solve(flat.data_gradient / -2))


def bounded_least_squares(problem: Problem) -> Evaluation:
    """Return the optimum of a squared loss within the problem's limits."""
    squared = problem.with_loss(SQUARED)
    plan = make_plan(Shape.of(squared.source, squared.stats), Task.of_problem(squared))
    point = squared.evaluate(squared.feasible(squared.constant_model()))
    for iterate in islice(Lasso().iterates(squared, plan, point), _MAX_SQUARED_STEPS):
        point = iterate.point
        if iterate.bound.open_gap <= _SQUARED_GAP:
            break
    return point


def first_look(problem: Problem, params: Floats, may_move: bool = False) -> tuple[Floats, float]:
    """Return a start, and a bandwidth that takes in about half of the rows not on a kink.

    Both are judged by a sample. The start is `params`, but if it `may_move` a quantile's intercept
    goes to that quantile of the residuals.
    """
    least = 1e3 * problem.roundoff(params)[0] + 1e-13 * problem.target_variance[0] ** 0.5
    look = partial(_sampled, Residuals.at(problem, params), _SAMPLE_ROWS / problem.stats.rows)
    r, weights = np.hstack([np.empty((2, 0)), *problem.source.sum(look)])
    distance = SmoothedLoss.of(problem.loss).distance(r)
    median = MedianSketch(distance, weights * (distance > least), median_unit(problem)).median()
    bandwidth = max(median or median_distance(problem, params, least), least) or 1.0
    if may_move and problem.fit_intercept and isinstance(problem.loss, Quantile) and weights.any():
        params = params.copy()
        share = problem.loss.quantile
        params[0, -1] += np.quantile(r, share, weights=weights, method="inverted_cdf")
    return params, bandwidth


def _sampled(residuals: Residuals, share: float, block: Block) -> list[Floats]:
    """Return the residuals of a sample of the rows, above their weights."""
    rows = drawn(block, share)
    if not len(rows):
        return []
    sample = block.take(rows)
    return [np.stack([on_host(residuals(sample)), on_host(sample.weigh(np.ones(len(rows))))])]


def median_unit(problem: Problem) -> float:
    """Return the size that places the bins of a `MedianSketch` of residuals."""
    return float(np.sqrt(problem.target_variance[0])) or 1.0


def median_distance(problem: Problem, params: Floats, beyond: float | None = None) -> float:
    """Return the weighted median distance from a kink, of all rows or those `beyond` some."""
    smoothed, residuals = SmoothedLoss.of(problem.loss), Residuals.at(problem, params)
    sketch = partial(_distances, smoothed, residuals, median_unit(problem), beyond)
    return problem.source.sum(sketch).median()


def _distances(
    smoothed: SmoothedLoss, residuals: Residuals, unit: float, beyond: float | None, block: Block
) -> MedianSketch:
    distance = smoothed.distance(residuals(block))
    weights = block.weights if beyond is None else block.weigh(1.0 * (distance > beyond))
    return MedianSketch(distance, weights, unit)
