"""The duality gap of a robust loss, for one target.

Give each row a slope `u` that the loss allows, and let `v` be the mean of `u * x`. If the slopes
add up to zero, the objective is above its optimum by at most

    mean(loss(r) - u * r + conjugate(u))  +  penalty(w) - v @ w + penalty's conjugate(v)

Every term is small near the optimum, so nothing cancels. A solver's slopes meet the conditions
on `v` only nearly. They are corrected, and what the correction can cost is added to the gap.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from slopewise.certify.bounds import ROUNDING, Bound, Certificate, bound, cautious_estimate
from slopewise.core.numeric import Floats, ratio
from slopewise.core.threads import cached_property
from slopewise.core.thresholds import THRESHOLDS
from slopewise.objective.penalties import Penalty
from slopewise.problem.absorbed_factor import absorbed_gram
from slopewise.problem.gram_factor import GramFactor, whole_gram
from slopewise.problem.problem import Evaluation, Problem
from slopewise.problem.robust_terms import gap_sums, residuals
from slopewise.problem.working_set import WorkingSet
from slopewise.sources.block import Block

# Gives a slope for each row of a block, within the range that the loss allows.
Slopes: TypeAlias = Callable[[Block], Floats]

# A share of the objective that is not worth another pass to prove away.
_NEGLIGIBLE = 1e-11
_FAINTEST = 1e-9
# A limit is pressed hard if its multiplier is this many times the slopes' imbalance.
_FIRM = 100
# With no proof to be had, the optimum is assumed to be within this many times the model's size.
_ASSUMED_DISTANCE = 1


def slope_range(loss: Any) -> tuple[float, float]:
    """Return the lowest and the highest slope of a robust loss."""
    hinges = loss.hinges()
    return sum(hinge.low for hinge in hinges), sum(hinge.high for hinge in hinges)


class DualityGap:
    """Certifies points of one problem.

    Without `may_factor` it does without a Gram matrix. Any `levels` are absorbed in that matrix.
    """

    def __init__(self, problem: Problem, may_factor: bool, levels: range = range(0)) -> None:
        self.problem, self.may_factor, self.levels = problem, may_factor, levels
        self._loss: Any = problem.loss
        low, high = slope_range(problem.loss)
        self._room = min(-low, high)

    @cached_property
    def _penalty_share(self) -> Floats:
        """How readily the penalty absorbs an error in each entry of `v`, against the rows."""
        l1, l2 = self.problem.penalty.l1, self.problem.penalty.l2
        # A penalised direction must never be mistaken for a missing one.
        faintest = _FAINTEST * self.problem.scale + 100 * ROUNDING * self.problem.magnitude
        return (l1 / self._room) ** 2 + l2 + faintest**2 * (l1 + l2 > 0)

    @cached_property
    def gram(self) -> GramFactor:
        """The Gram matrix plus `_penalty_share`, which splits a correction between the two."""
        return self._gram_with(self._penalty_share)

    def _gram_with(self, share: Floats) -> GramFactor:
        problem = self.problem.with_penalty(Penalty.ridge(share))
        return absorbed_gram(problem, self.levels) if self.levels else whole_gram(problem)

    @cached_property
    def _cautious(self) -> Certificate:
        return cautious_estimate(self.problem)  # Making it takes a pass.

    def certify(self, params: Floats, slopes: Slopes) -> tuple[Evaluation, Bound]:
        """Evaluate a point and bound its excess, in one pass or two."""
        problem = self.problem
        roundoff = float(problem.roundoff(params)[0])
        sums, lightest = problem.source.sum(
            partial(
                _gap_sums, self._loss, problem.centred(params), problem.centre, roundoff, slopes
            )
        )
        (loss, gap, widened_gap, square), correlation = np.split(sums / problem.weight, [4])
        correlation *= problem.scale > 0
        point = problem.evaluation(params, loss[None], -correlation[None], np.sqrt(loss[None]))
        # What is within the rounding of its own sum is no evidence of an imbalance.
        noise = ROUNDING * np.sqrt(square) * problem.scale
        correlation = correlation - (
            correlation - problem.penalty.nearest_subgradient(params[0], correlation)
        ).clip(-noise, noise)
        enough = max(_NEGLIGIBLE * point.loss[0], widened_gap)

        # Only a penalty can absorb a correlation. Without one the slopes must be corrected.
        is_absorbed = bool(problem.alpha) and not problem.unpenalised.any()
        certified = is_absorbed or self.may_factor
        rest = self._cost(point, correlation, abs(correlation[-1])) if is_absorbed else np.inf
        if self.may_factor and rest > enough:
            share = min(lightest) / problem.weight
            rest = min(rest, self._cost_of_correcting(point, correlation, share, enough))
        elif not certified:
            rest, certified = self._cost_without_gram(point, correlation)
        excess = widened_gap + rest + ROUNDING * point.loss
        rounding = 4 * (widened_gap - gap)
        if not self._loss.hinges()[0].bandwidth:
            rounding += self._room * roundoff
        elif problem.has_l1:  # This gap is linear in the error of the parameters, not quadratic.
            rounding += 16 * min(self._room, 2 * np.sqrt(loss)) * roundoff
        settled = min(gap + rest, point.loss[0]) <= rounding
        return point, bound(problem, point.loss, excess, certified, bool(settled))

    def smooth_excess(self, point: Evaluation) -> float:
        """Bound, with no pass, the excess of a point of a smooth loss by its own slopes.

        Every feature must be penalised. The rows then have no gap, but for their rounding.
        """
        correlation = -point.data_gradient[0] * (self.problem.scale > 0)
        rounding = 2 * self.problem.roundoff(point.params)[0] ** 2 + ROUNDING * point.loss[0]
        return float(self._cost(point, correlation, abs(correlation[-1])) + rounding)

    def imbalance(self, point: Evaluation) -> float:
        """Return, with no pass, the gap left by slopes that have this gradient, intercept aside."""
        correlation = np.append(-point.data_gradient[0, :-1], 0) * (self.problem.scale > 0)
        if not self.problem.alpha:
            return self._estimate(point, correlation)
        return self._cost(point, correlation * (self.problem.penalty.units > 0), 0.0)

    def _cost(self, point: Evaluation, correlation: Floats, correction: float) -> float:
        """Bound the gap beyond the rows' own, if changing no slope by more than `correction`
        makes them add up to zero and give `v = correlation`.

        The slopes are then shrunk back into range. That mixes them with zero and with a multiple
        of the correction, and the gap is convex.
        """
        loss, room = float(point.data_loss[0]), self._room
        if self._loss.conjugate(room) > loss > 0:
            room *= np.sqrt(loss / self._loss.conjugate(room))
        overshoot = correction / room
        shrink = 1 / (1 + overshoot)
        rows = overshoot * (loss + 2 * self._loss.conjugate(room))
        if not (self.problem.alpha or self.problem.is_bounded):
            return rows + (1 - shrink) * loss
        penalty, correlation = self.problem.penalty, np.append(correlation[:-1], 0)
        shrink = min(shrink, 1 / penalty.overshoot(point.params[0], correlation))
        return (
            rows
            + (1 - shrink) * loss
            + penalty.conjugate_gap(point.params[0], shrink * correlation)
        )

    def _cost_of_correcting(
        self, point: Evaluation, correlation: Floats, lightest: float, enough: float
    ) -> float:
        """Take from the slopes the linear function of the rows that leaves `v` as it should be."""
        penalty, params = self.problem.penalty, point.params[0]
        wanted, share = penalty.nearest_subgradient(params, correlation), self._penalty_share
        if self.problem.is_bounded:
            wanted, share = self._at_limits(params, correlation, wanted)
        if self.problem.spares_features:  # A ridge term takes any `v`, at a quadratic cost.
            wanted = np.where(penalty.l2 > 0, correlation, wanted)
        gram = self._gram_with(share) if self.problem.is_bounded else self.gram
        step = gram.solve((correlation - wanted)[None])
        beyond = penalty.overshoot(params, wanted + share * step[0]) - 1
        if beyond > 0:
            # Aiming inside the limits costs a share of the penalty, and shrinking one of the loss.
            wanted = wanted * max(1 - 2 * beyond, 0)
            step = gram.solve((correlation - wanted)[None])
        error, left = (correlation - wanted)[None], wanted + share * step[0]
        # No row's share of a mean square can be more than all of it.
        largest = np.sqrt((gram.squared_norm(error)[0] + correlation[-1] ** 2) / lightest)
        cost = self._cost(point, left, largest)
        if cost <= enough:
            return cost
        largest = max(self.problem.source.sum(partial(_largest, step, self.problem.centre)))
        return self._cost(point, left, largest)

    def _cost_without_gram(self, point: Evaluation, correlation: Floats) -> tuple[float, bool]:
        """Correct the slopes by the columns that neither a penalty nor a limit holds, if they are
        few. Return the cost, and whether it is proved."""
        problem, penalty = self.problem, self.problem.penalty
        if not (problem.alpha or problem.is_bounded):
            return self._estimate(point, correlation), False
        wanted = penalty.nearest_subgradient(point.params[0], correlation)
        if problem.is_bounded:
            wanted = self._at_limits(point.params[0], correlation, wanted)[0]
        is_loose = (penalty.l1 + penalty.l2 == 0) & (wanted == 0) & (problem.scale > 0)
        columns = np.flatnonzero(is_loose[:-1])
        if len(columns) > THRESHOLDS.max_working_set:
            return self._estimate(point, correlation), False
        if len(columns) >= problem.stats.rows:  # They would leave nothing of the slopes.
            return np.inf, True
        step, places = np.zeros(point.params.shape), np.append(columns, -1)
        step[:, places] = correlation[None, places]
        if len(columns):
            gram = whole_gram(WorkingSet.of(problem, columns).restrict(problem))
            step[:, places] = gram.solve(step[:, places])
        left = (correlation - problem.hessian_product(step)[0]) * ~is_loose * (problem.scale > 0)
        largest = max(problem.source.sum(partial(_largest, step, problem.centre)))
        return self._cost(point, left, largest), True

    def _at_limits(
        self, params: Floats, correlation: Floats, wanted: Floats
    ) -> tuple[Floats, Floats]:
        """Return the `v` to aim for, and how readily each entry absorbs an error.

        A limit that is pressed hard absorbs one as readily as the rows. Any other is ignored.
        """
        penalty, scale = self.problem.penalty, self.problem.scale
        unbounded = replace(penalty, limits=None).nearest_subgradient(params, correlation)
        error = ratio(np.abs(correlation - wanted), scale).max() + ROUNDING * self._room
        is_firm = np.abs(wanted - unbounded) > _FIRM * error * scale
        return np.where(is_firm, wanted, unbounded), self._penalty_share + is_firm * scale**2

    def _estimate(self, point: Evaluation, correlation: Floats) -> float:
        """Guess what slopes that do not balance can hide: their correlation times a distance."""
        problem = self.problem
        correlation = correlation - problem.penalty.nearest_subgradient(
            point.params[0], correlation
        )
        if self._loss.hinges()[0].bandwidth:
            return float(self._cautious(point._replace(gradient=-correlation[None])).excess[0])
        size = np.linalg.norm(point.params[0, :-1] * problem.scale[:-1])
        distance = _ASSUMED_DISTANCE * (size + point.data_loss[0] / self._room)
        return float(np.linalg.norm(ratio(correlation, problem.scale)) * distance)


def _gap_sums(
    loss: Any, params: Floats, shift: Floats, roundoff: float, slopes: Slopes, block: Block
) -> tuple[Floats, list[float]]:
    """Sum the loss, the rows' gap, that widened by `roundoff`, `u**2` and `u * [x, 1]`."""
    r, u = residuals(block, params, shift), slopes(block)
    totals = gap_sums(block, loss, r, u, roundoff)
    correlation = block.features.weighted_sums(block.weigh(u)[None], shift)[0]
    weights = np.ones(1) if block.weights is None else block.weights
    return np.concatenate([totals, correlation]), [
        float(weights.min(where=weights > 0, initial=np.inf))
    ]


def _largest(params: Floats, shift: Floats, block: Block) -> list[float]:
    sizes = np.abs(block.features.matvec(params[:, :-1], shift)[0] + params[0, -1])
    return [float(sizes.max(where=block.weights is None or block.weights > 0, initial=0))]
