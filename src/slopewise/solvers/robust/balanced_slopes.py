"""Slopes that prove a point of a smooth loss optimal, without the Hessian of all the rows.

The slopes at a point miss their balance by its gradient. Take Newton's step `h` with the Hessian
of a sample alone, of rows well within the quadratic part, and let only those rows follow it:

    u = slope(r) - curvature * [x, 1] @ h

These balance exactly. Their gap is quadratic in the gradient, over the sample's share of the rows.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from slopewise.core.numeric import Floats, Integers
from slopewise.problem.problem import Problem
from slopewise.solvers.robust.damped_newton import LocalModel, Newton
from slopewise.solvers.robust.reduced_hessian import ReducedHessian
from slopewise.solvers.robust.sampling import drawn
from slopewise.solvers.robust.smoothed_loss import Residuals, SmoothedLoss
from slopewise.sources.block import Block
from slopewise.sources.moments import Moments

# The sample keeps within this share of the bandwidth, which leaves its slopes room to move.
_INNER = 0.9
_LEAST_SHARE, _ROWS_PER_COLUMN = 1 / 32, 20


def sample_share(problem: Problem) -> float:
    """Return the share of the rows that `balanced_slopes` draws."""
    return min(max(_ROWS_PER_COLUMN * problem.source.width / problem.stats.rows, _LEAST_SHARE), 1)


@dataclass(frozen=True)
class BalancedSlopes:
    """The slopes at `residuals`, where a sample of a `share` of the rows has taken a `step`."""

    smoothed: SmoothedLoss
    residuals: Residuals
    share: float
    step: Floats | None = None

    def inner_rows(self, block: Block) -> tuple[Integers, Block]:
        """Return the rows that are drawn, and a copy in which only the inner ones have weight."""
        rows = drawn(block, self.share)
        sample = block.take(rows if len(rows) else slice(1))
        distance = self.smoothed.distance(self.residuals(sample))
        is_inner = (distance < _INNER * self.smoothed.bandwidth) & bool(len(rows))
        return rows, sample.reweighted(1.0 * is_inner)

    def __call__(self, block: Block) -> Floats:
        r, (rows, sample) = self.residuals(block), self.inner_rows(block)
        if len(rows) and self.step is not None:
            moves = sample.features.matvec(self.step[:, :-1], self.residuals.centre)[0]
            r[rows] -= np.sign(sample.row_weights()) * (moves + self.step[0, -1])
        return self.smoothed.slope(r)


def balanced_slopes(problem: Problem, newton: Newton, local: LocalModel) -> BalancedSlopes:
    """Return the slopes at a point near the optimum. This reads a sample of the rows."""
    residuals = Residuals.at(problem, local.point.params)
    slopes = BalancedSlopes(local.smoothed, residuals, sample_share(problem))
    moments = problem.source.sum(partial(_inner_moments, slopes))
    if not moments.weight:
        return slopes
    divisor = problem.weight * local.smoothed.loss.hinges()[0].inverse_curvature
    hessian = ReducedHessian(problem, newton.free_columns, moments, divisor)
    return replace(slopes, step=newton.direction(local._replace(curvature=hessian)))


def _inner_moments(slopes: BalancedSlopes, block: Block) -> Moments:
    return slopes.inner_rows(block)[1].moments()
