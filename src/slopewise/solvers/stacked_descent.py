"""Fit a robust loss at many strengths of penalty at once, so that they share every pass.

Each fit takes Newton's steps with the Gram matrix, times its own mean curvature, for a Hessian.
Huber's default delta is one more unknown, which follows the median size of the residuals. A loss
with a kink is smoothed less and less, until that costs less than the tolerance. Anderson
acceleration makes up for the rough Hessian. There is no line search: a fit that does not settle is
given up, and left to the plan of a single fit.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from slopewise.certify.robust_gap import DualityGap
from slopewise.core.numeric import Floats, Integers, Numbers, ratio
from slopewise.linalg.anderson import Anderson
from slopewise.objective.losses import Huber
from slopewise.problem.medians import MOST_EXACT
from slopewise.problem.problem import Problem
from slopewise.problem.robust_stack import RobustStack, StackedFits
from slopewise.solvers.robust.first_guesses import median_unit
from slopewise.solvers.robust.huber_delta import DELTA_PER_MEDIAN
from slopewise.solvers.stacked_newton import StackedNewton
from slopewise.sources.source import Source

# Steps are in bandwidths. None goes further than this.
_RADIUS = 3
# Smoothing is lessened after a step this small, by at most this factor...
_SMALL_STEP, _MOST_SHRINKING = 0.5, 4
# ...while this many rows for each column stay near a kink.
_NEAR_ROWS_PER_COLUMN = 10
# A fit has settled once its next step is expected below the second of these, and its last is below
# the first. The delta of a fit that is returned must have taken such a step already.
_LAST_STEP, _NEXT_STEP = 2e-3, 1e-4
# A smoothed fit need not be closer to its own optimum than that is to the true one.
_SMOOTHED_STEP = 0.02
# A proof is tried after a step this small.
_FINAL_STEP = 1e-9
# A fit whose step has not shrunk to this share in so many passes gets a Gram matrix of its own.
_SLOW, _PASSES_TO_JUDGE = 0.1, 3
# One whose step has grown past this is given up.
_DIVERGED = 30


@dataclass(frozen=True)
class StackedIterates:
    """Some fits of one target, a row for each.

    Attributes:
        params: The coefficients, then the intercept.
        units: Huber's delta, or else 1.
        bandwidths: In those units, how far the loss is smoothed.
        gaps: Each fit's gap, or infinity if it was given up.
        grams: By their places, the weighted Gram matrices of the fits that needed one.
    """

    params: Floats
    units: Floats
    bandwidths: Floats
    gaps: Floats
    grams: dict[int, Floats]


def cold_start(problem: Problem, count: int, finds_delta: bool, rows: Source) -> StackedIterates:
    """Start `count` fits from a constant, smoothed over the typical residual of a few `rows`."""
    params, ones, loss = problem.constant_model(), np.ones(count), _unit_loss(problem)
    fits = StackedFits(loss, params, problem.centre, ones[:1], ones[:1])
    spread = fits.measure(rows, ones[:1]).medians[0] or median_unit(problem)
    unit = DELTA_PER_MEDIAN * spread if finds_delta else getattr(problem.loss, "delta", 1)
    bandwidth = max(spread / unit, loss.hinges()[0].bandwidth)
    return StackedIterates(params.repeat(count, 0), unit * ones, bandwidth * ones, ones, {})


def _unit_loss(problem: Problem) -> Any:
    return Huber(1.0) if isinstance(problem.loss, Huber) else problem.loss


class StackedDescent:
    """The descent of one stack of fits.

    Args:
        problem: Of one target, on its moments, with every feature penalised.
        alphas: The strengths, all positive.
        start: Where to begin. A fit with an infinite gap there is left out.
        finds_delta: Whether each fit has Huber's default delta.
        sample: Rows to use in place of the problem's own.
    """

    def __init__(
        self,
        problem: Problem,
        alphas: Floats,
        start: StackedIterates,
        finds_delta: bool,
        sample: Source | None = None,
    ) -> None:
        self._problem, self._alphas, count = problem, alphas, len(alphas)
        self._source, self._rows = sample or problem.source, (sample or problem.stats).rows
        self._loss, self._newton = _unit_loss(problem), StackedNewton(problem, alphas, start.grams)
        self._least_bandwidth = self._loss.hinges()[0].bandwidth
        # A column that is constant in these rows keeps a coefficient of zero.
        self._params = problem.centred(start.params) * (problem.scale > 0)
        self._units, self._bandwidths = start.units.copy(), start.bandwidths.copy()
        self._live, self._gaps = np.flatnonzero(np.isfinite(start.gaps)), np.full(count, np.inf)
        self._sizes, self._delta_moves = np.zeros(count), np.full(count, finds_delta)
        # Delta is the last unknown, and a change in it counts like one in the predictions.
        root = np.pad(self._newton.root, (0, 1))
        root[-1, -1] = 1
        self._anderson = Anderson(count, root)

    def run(self, tol: float, max_passes: int, proves: bool) -> StackedIterates:
        """Descend until each gap is below `tol`: proved if it `proves`, and else estimated."""
        earlier_sizes = np.full(len(self._gaps), np.inf)
        for done in range(max_passes):
            if not len(self._live):
                break
            bandwidths = self._bandwidths.copy()
            self._advance(tol, proves)
            earlier_sizes[bandwidths != self._bandwidths] = np.inf
            if done % _PASSES_TO_JUDGE == 0:
                is_slow = self._sizes > _SLOW * earlier_sizes
                has_diverged = self._sizes > np.maximum(earlier_sizes, _DIVERGED)
                self._live = self._live[~has_diverged[self._live]]
                self._regather(self._live[is_slow[self._live]])
                earlier_sizes = self._sizes.copy()
        params = self._problem.move(0 * self._params, self._params)
        gaps = np.where(self._gaps <= tol, self._gaps, np.inf)
        return StackedIterates(params, self._units, self._bandwidths, gaps, self._newton.grams)

    def _fits(self, places: Integers) -> StackedFits:
        own = self._units[places], self._bandwidths[places]
        return StackedFits(self._loss, self._params[places], self._problem.centre, *own)

    def _regather(self, places: Integers) -> None:
        """Rows of high leverage can rule the Gram matrix, and yet have no curvature."""
        if len(places):
            self._newton.use_grams(places, self._fits(places).grams(self._source))
            self._anderson.forget(places)

    def _advance(self, tol: float, proves: bool) -> None:
        """Take a pass, and a step of every fit that is not finished."""
        problem, live = self._problem, self._live
        fits, delta_moves = self._fits(live), self._delta_moves[live]
        bin_unit = median_unit(problem) if self._rows > MOST_EXACT else None
        expected = fits.units / DELTA_PER_MEDIAN if delta_moves.any() else None
        stack = fits.measure(self._source, expected, bin_unit)
        ahead, sizes = self._step(fits, stack, delta_moves)

        objectives = stack.losses * fits.units**2 + self._newton.penalties(live, fits.params)
        smoothing_gaps = ratio(stack.gaps * fits.units**2, objectives)
        sharper = self._sharper(fits.bandwidths, stack.near, smoothing_gaps / tol, sizes)
        is_smoothed, is_sharper = fits.bandwidths > self._least_bandwidth, sharper < fits.bandwidths
        next_sizes = ratio(sizes**2, np.maximum(self._sizes[live], sizes))
        grain = 3 / self._rows if bin_unit else 0  # A median from counts moves in steps.
        is_over = is_settled = np.where(
            is_smoothed,
            (sizes <= _SMOOTHED_STEP) & ~is_sharper,
            (sizes <= (_NEXT_STEP if proves else _LAST_STEP) + grain)
            & (next_sizes <= _NEXT_STEP + grain),
        )
        if proves:
            is_final = (sizes <= _FINAL_STEP) & ~is_smoothed & ~delta_moves
            for place in np.flatnonzero(is_final).tolist():
                self._gaps[live[place]] = self._proof(fits, stack, place)
            is_over = self._gaps[live] <= tol
        else:
            self._gaps[live[is_over]] = (smoothing_gaps + sizes**2 * ~is_smoothed)[is_over]
        # Where most rows can be fitted exactly delta sinks, which is left to a single fit.
        is_lost = delta_moves & ~(ahead[:, -1] > 1e3 * problem.roundoff(fits.params))
        is_lost |= ~np.isfinite(ahead).all(axis=1)
        self._gaps[live[is_lost]] = np.inf

        moving = ~(is_lost | (is_over & proves))  # A proof is of the point that was measured.
        self._params[live[moving]], self._units[live[moving]] = (
            ahead[moving, :-1],
            ahead[moving, -1],
        )
        self._bandwidths[live], self._sizes[live] = sharper, sizes
        self._anderson.forget(live[is_sharper | (is_settled & delta_moves)])
        self._delta_moves[live[is_settled]] = False
        self._live = live[~(is_over | is_lost)]

    def _step(
        self, fits: StackedFits, stack: RobustStack, delta_moves: Numbers
    ) -> tuple[Floats, Floats]:
        """Return the next parameters followed by the next unit, and the size of the plain step."""
        live, units, hinge = self._live, fits.units, self._loss.hinges()[0]
        rise = (hinge.high - hinge.low) / (2 * fits.bandwidths)
        curvatures = np.maximum(stack.near, 1 / self._rows) * rise
        gradients = stack.correlations * -units[:, None]
        steps, is_new = self._newton.steps(live, fits.params, gradients, curvatures)
        sizes = np.linalg.norm(steps @ self._newton.root, axis=1) / (units * fits.bandwidths)
        lengths = _RADIUS / np.maximum(sizes, _RADIUS)
        changes = (np.maximum(DELTA_PER_MEDIAN * stack.medians, units / 100) - units) * delta_moves
        steps = np.column_stack([steps * lengths[:, None], changes])
        images = np.column_stack([fits.params, units]) + steps
        # Only steps near one another, on one smooth piece of the penalty, are worth combining.
        is_new |= (lengths < 1) | (np.abs(changes) > units / 5)
        if self._problem.has_l1:
            is_new |= (np.sign(images[:, :-2]) != np.sign(fits.params[:, :-1])).any(axis=1)
        self._anderson.forget(live[is_new])
        ahead = self._anderson.next_points(live, images, steps)
        ahead[:, -1] = np.where(delta_moves, ahead[:, -1].clip(images[:, -1] / 2), units)
        return ahead, np.maximum(sizes, np.abs(changes) / units)

    def _sharper(self, bandwidths: Floats, near: Floats, costs: Floats, sizes: Floats) -> Floats:
        """Return the next bandwidths. Smoothing `costs` about their square, in tolerances."""
        fewest = _NEAR_ROWS_PER_COLUMN * (self._source.width + 1) / self._rows
        shrinking = np.minimum(np.sqrt(2 * costs.clip(0)), near / fewest).clip(1, _MOST_SHRINKING)
        is_due = (sizes < _SMALL_STEP) & (costs > 0.8) & (shrinking > 1.2)
        least, sharper = self._least_bandwidth, bandwidths / np.where(is_due, shrinking, 1)
        is_last = (sizes < _SMALL_STEP) & (bandwidths <= _MOST_SHRINKING * least)
        return np.where(is_last, least, sharper)

    def _proof(self, fits: StackedFits, stack: RobustStack, place: int) -> float:
        """Return the gap of one fit of a Huber loss, from the sums of its last pass."""
        delta, alpha = float(fits.units[place]), float(self._alphas[self._live[place]])
        problem, centred = self._problem.with_loss(Huber(delta)), fits.params[[place]]
        problem, params = problem.with_alpha(alpha), problem.move(0 * centred, centred)
        loss, gradient = stack.losses[[place]] * delta**2, stack.correlations[[place]] * -delta
        point = problem.evaluation(params, loss, gradient, np.sqrt(loss))
        return DualityGap(problem, False).smooth_excess(point) / (float(point.loss[0]) or np.nan)
