"""Bounds on how far an objective is above its optimum.

With gradient g and constant curvature H, half the Hessian, the excess is `g' inverse(H) g / 4`.
Any smaller matrix in place of H gives a bound.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from slopewise.core.numeric import EPSILON, Floats, ratio
from slopewise.core.thresholds import THRESHOLDS
from slopewise.problem.gram_factor import GramFactor, curvature_scale, whole_gram
from slopewise.problem.problem import Evaluation, Problem
from slopewise.problem.stack import Stack
from slopewise.problem.working_set import WorkingSet
from slopewise.sources.block import Block
from slopewise.sources.moments import Marginals

# Rounding in a long sum, relative to the size of its terms.
ROUNDING = 16 * EPSILON
# Covers the rounding in the factor of H.
_MARGIN = 1.001
# With no proof to be had, standardised columns are assumed to have at least this curvature.
ASSUMED_CURVATURE = 1e-12
# A row is wild if its shares of the columns' variances add up to this much more than the average.
_WILD_SHARE = 0.05
# Wild rows swamp a column if they leave under this share of its variance.
_SWAMPED = 1e-6
# The gap's denominator includes this share of the best constant's objective.
_BASELINE_SHARE = 1e-12
# Rounding excuses an excess of these shares of that objective and of the point's own, at most.
_EXCUSED_SHARE, _EXCUSED_GAP = 1e-10, 1e-6


class Bound(NamedTuple):
    """How far a point is from the optimum.

    Attributes:
        excess: For each target, at least its objective less the optimum.
        gap: The worst relative excess.
        certified: Whether this is proved, and not estimated.
        settled: Whether the point is as exact as rounding allows, whatever its gap.
        unsettled_gap: The worst gap among the targets that rounding leaves room to improve.
    """

    excess: Floats
    gap: float
    certified: bool = True
    settled: bool = False
    unsettled_gap: float = np.inf

    @property
    def open_gap(self) -> float:
        """What a tolerance is held against: the gap, less the targets that are settled."""
        return 0.0 if self.settled else min(self.gap, self.unsettled_gap)


Certificate: TypeAlias = Callable[[Evaluation], Bound]


def bound(
    problem: Problem, loss: Floats, excess: Floats, certified: bool = True, settled: Any = False
) -> Bound:
    """Relate an excess to the objective, which is itself a bound since no loss is negative."""
    return _relative(problem, loss, np.minimum(excess, loss), certified, settled)


def no_bound(point: Evaluation) -> Bound:
    """Say no more than that the optimum is not negative."""
    return Bound(point.loss, 1.0)


def _relative(
    problem: Problem, loss: Floats, excess: Floats, certified: bool, settled: Any
) -> Bound:
    """`settled` is one flag, or one for each target."""
    gaps = ratio(excess, loss + _BASELINE_SHARE * problem.baseline)
    gap = min(float(np.maximum.reduce(gaps)), 1.0)
    if not np.count_nonzero(settled):
        return Bound(excess, gap, certified)
    if problem.is_squared:
        # Huge coefficients that cancel disturb a fit far more than its targets' own rounding does.
        excused = _EXCUSED_SHARE * problem.baseline + (ROUNDING * problem.target_mean) ** 2
        settled = settled & (excess <= excused + _EXCUSED_GAP * loss)
    return Bound(excess, gap, certified, bool(np.all(settled)), np.where(settled, 0, gaps).max())


def distance_bound(
    problem: Problem, point: Evaluation, distance: Floats, noise: Floats, certified: bool = True
) -> Bound:
    """Bound the excess from its computed root, allowing for the rounding in that."""
    roundoff = problem.roundoff(point.params)
    distance = np.minimum(_MARGIN * (distance + noise), np.sqrt(point.loss))
    return _relative(
        problem, point.loss, (distance + roundoff) ** 2, certified, distance <= roundoff
    )


def relative_gaps(problem: Problem, stack: Stack, loss: Floats, excess: Floats) -> Floats:
    """Return the gap of each fit of a stack, given its objective and its computed excess."""
    distance = np.minimum(_MARGIN * np.sqrt(excess), np.sqrt(loss)) + problem.roundoff(stack.params)
    floor = _BASELINE_SHARE * problem.baseline[stack.targets]
    return np.minimum(ratio(distance**2, loss + floor), 1)


def curvature_bound(
    problem: Problem, below: GramFactor, point: Evaluation, certified: bool = True
) -> Bound:
    """Bound the excess of a squared loss, given a matrix below its curvature."""
    squared = below.squared_norm(point.gradient) / below.share + point.gradient[:, -1] ** 2
    if problem.alpha:  # Constant columns are not in the matrix, but they are penalised.
        squared += 4 * point.params**2 @ (problem.penalty.l2 * (problem.scale == 0))
    noise = point.error_scale * (
        (ROUNDING + problem.source.rounding) * below.amplification / below.share**0.5
    )
    return distance_bound(problem, point, np.sqrt(squared) / 2, noise, certified)


def certificate(kind: str, problem: Problem, factor: GramFactor | None) -> Certificate:
    """Return the certificate of a squared loss that a stage of a plan names."""
    if kind == "curvature" and factor is not None:
        return partial(curvature_bound, problem, factor)
    return ridge_bound(problem) if kind == "ridge" else cautious_estimate(problem)


def ridge_bound(problem: Problem) -> Certificate:
    """Certify by the ridge term alone, which costs nothing but is loose for a small `alpha`.

    Unpenalised features have their own Gram matrix factored. Bringing them to their best moves
    the other slopes, by at most what Cauchy and Schwarz allow.
    """
    scale, spared = problem.scale[:-1], np.flatnonzero(problem.unpenalised)
    inverse = ratio(1.0 * (scale > 0), problem.penalty.l2[:-1])
    if not len(spared):
        return partial(curvature_bound, problem, GramFactor(scale, 1.0, diagonal=inverse))
    if len(spared) * len(scale) > THRESHOLDS.max_factor_width**2:
        return cautious_estimate(problem)
    own = whole_gram(WorkingSet.of(problem, spared).restrict(problem)).whitening
    assert own is not None
    whitening = np.zeros((len(own), len(scale)))
    whitening[:, spared] = own * (1 + np.sqrt(inverse @ scale**2))
    return partial(curvature_bound, problem, GramFactor(scale, 0.5, whitening, inverse))


def cautious_estimate(problem: Problem) -> Certificate:
    """Estimate the excess as if the columns were very nearly collinear."""
    scale = curvature_scale(problem)
    assumed = ASSUMED_CURVATURE * _ordinary_variances(problem) + problem.penalty.l2[:-1]
    faint = GramFactor(0 * scale, 1.0, diagonal=ratio(np.ones(1), assumed))
    return lambda point: curvature_bound(problem, faint, point, certified=False)


def _ordinary_variances(problem: Problem) -> Floats:
    """Return each column's mean square, without any few wild rows that make up nearly all of it.

    Two columns that share such a row look equal once standardised, however much they differ.
    """
    squares = curvature_scale(problem) ** 2
    units = ratio(np.ones(1), squares * problem.weight)
    most = _WILD_SHARE + np.count_nonzero(squares) / problem.stats.rows
    rest = problem.source.sum(partial(_ordinary_marginals, units, problem.centre, most))
    ordinary = rest.squares[: len(squares)] / problem.weight
    return np.where((ordinary > 0) & (ordinary < _SWAMPED * squares), ordinary, squares)


def _ordinary_marginals(units: Floats, centre: Floats, most: float, block: Block) -> Marginals:
    shares = block.weigh(block.features.row_squares(units, centre))
    return block.reweighted(1.0 * (shares < most)).marginals()


def optimum_bound(problem: Problem, best: Evaluation, known: Bound) -> Certificate:
    """Certify any point by comparing its objective with that of a point certified already."""
    lowest = best.loss - known.excess

    def certify(point: Evaluation) -> Bound:
        roundoff = problem.roundoff(point.params)
        rounding = ROUNDING * (point.loss + best.loss)
        if problem.is_squared:
            rounding += ROUNDING * (point.error_scale**2 + best.error_scale**2)
        excess = np.maximum(point.loss - lowest, 0) + rounding
        if problem.is_squared and not problem.has_kinks:
            # The best point is itself known only to within twice its roundoff.
            distance, certified = np.sqrt(np.minimum(excess, point.loss)), known.certified
            widened = (distance + roundoff) ** 2
            return _relative(problem, point.loss, widened, certified, distance <= 3 * roundoff)
        settled = (point.loss <= problem.loss.value(roundoff)).all()
        return bound(problem, point.loss, excess, known.certified, bool(settled))

    return certify
