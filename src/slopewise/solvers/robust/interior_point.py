"""A primal-dual interior-point method: Mehrotra's predictor and corrector, on rows in memory.

Each term of the objective has an argument `t`, and a slope `u` with some room `below` it and some
`above` it. At the optimum

    t - softness * u = surplus - deficit,    above * surplus = 0,    below * deficit = 0

and the slopes balance. The method keeps both products positive, and lowers them together.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from slopewise.core.numeric import Floats, ratio
from slopewise.problem.problem import Problem
from slopewise.solvers.robust.held_rows import HeldRows
from slopewise.solvers.robust.hinge_terms import HingeTerms
from slopewise.solvers.robust.interior_steps import SolveStep, choose_side
from slopewise.solvers.robust.reduced_hessian import FreeColumns
from slopewise.solvers.robust.smoothed_loss import SmoothedLoss

_MAX_STEPS = 500
_TO_BOUNDARY, _TO_BOUNDARY_IF_SHORT = 0.9995, 0.9
_SHORT_STEP, _STALLED_STEP, _MAX_STALLS = 0.1, 1e-3, 6
# The share of the first imbalance that may remain.
_BALANCED = 1e-6
# The gap aimed for. The last digits come quickly, and they are what makes zeros and ties exact.
_PRECISION = 1e-12
# A few wild targets can make up nearly all the objective, so it counts as at most this many
# typical deviations of the target.
_MOST_DEVIATIONS = 100
# A coefficient is not rounded to zero if it moves predictions by more typical deviations.
_LARGEST_ZERO = 1e-7
# In one step, the barrier of a limit moves predictions by about this many at most.
_LIMIT_REACH = 10


class PrimalDual(NamedTuple):
    """The unknowns, or a change in them. `step` leads from the start, for centred columns."""

    step: Floats
    below: Floats
    above: Floats
    deficit: Floats
    surplus: Floats

    @property
    def gap(self) -> float:
        return float(self.below @ self.deficit + self.above @ self.surplus)

    def moved(self, change: PrimalDual, primal: float, dual: float) -> PrimalDual:
        return PrimalDual(
            self.step + primal * change.step,
            self.below + dual * change.below,
            self.above + dual * change.above,
            self.deficit + primal * change.deficit,
            self.surplus + primal * change.surplus,
        )


class InteriorPoint:
    """Minimises the objective on some rows, with the others replaced by a constant correlation.

    Args:
        problem: The objective.
        free_columns: The coefficients to solve for.
        rows: The rows whose slopes are free.
        start: The parameters to begin from.
        correlation: The mean of `u * [x, 1]` that the other rows contribute.
        objective: Roughly the whole objective, if there are other rows.

    Attributes:
        deviation: A typical deviation of the rows' targets.
        is_solved: Whether the steps ended at the optimum.
    """

    is_solved = False

    def __init__(
        self,
        problem: Problem,
        free_columns: FreeColumns,
        rows: HeldRows,
        start: Floats,
        correlation: Floats | float = 0.0,
        objective: float = 0.0,
    ) -> None:
        self._problem, self._start, self._correlation, self._objective = (
            problem,
            start,
            correlation,
            objective,
        )
        self._terms, self._side = (
            HingeTerms(problem, rows),
            choose_side(problem, free_columns, rows),
        )
        self._bandwidth = SmoothedLoss.of(problem.loss).bandwidth
        self._is_linear = not (self._bandwidth or problem.penalty.l2.any())
        self.deviation = _typical_deviation(rows.targets)
        self._steepness = self._terms.width[self._terms.of_rows].sum()
        self._t = self._terms.arguments(start)
        self._state = self._best_dual = self._centred_start()
        self._imbalance = self._measure_imbalance()

    @property
    def params(self) -> Floats:
        return self._problem.move(self._start, self._state.step[None])

    @property
    def slopes(self) -> Floats:
        """Each row's slope."""
        state, terms = self._best_dual, self._terms
        inside = state.below / (state.below + state.above) * terms.width
        if self._is_linear:
            inside = self._rebalanced(inside, inside * state.above / (state.below + state.above))
        return terms.by_row(terms.low + inside) / terms.shares

    def _rebalanced(self, inside: Floats, room: Floats) -> Floats:
        """Share what imbalance rounding has left among the slopes, in proportion to their room."""
        terms = self._terms
        imbalance = terms.correlation(terms.low + inside) + self._correlation
        solve = self._side(terms.by_row(room), terms.by_parameter(room, 2)[:-1])
        step, moves, _ = solve(np.zeros(len(terms.shares)), imbalance)
        decrease = terms.decrease(step, moves)
        if not np.abs(decrease).max() < 1:
            return inside
        after = inside - room * decrease
        sizes = (imbalance, terms.correlation(terms.low + after) + self._correlation)
        was, left = (np.linalg.norm(ratio(size, self._problem.scale)) for size in sizes)
        cost = (room * np.abs(decrease)) @ np.abs(self._t)
        return after if left < was and cost <= 100 * self._best_dual.gap else inside

    def with_zeros(self) -> Floats:
        """Return the parameters, less what the barrier alone keeps from zero or a limit."""
        state, terms, own = self._state, self._terms, self._terms.of_penalty
        size = np.abs(self._t[own]) / self.deviation
        room = np.minimum(state.below[own], state.above[own]) / terms.width[own]
        at_kink, step = size <= np.minimum(room, _LARGEST_ZERO), state.step.copy()
        columns = terms.columns[at_kink]
        step[columns] = terms.kinks[at_kink] - self._start[0, columns]
        return self._problem.move(self._start, step[None])

    def steps(self, farthest: float = np.inf) -> Iterator[None]:
        """Take steps until they gain nothing, or move the predictions by `farthest`."""
        problem, sparse = self._problem, self._problem.penalty.l1 > 0
        # The imbalance in each column that would cost the certificate all of its worth.
        max_imbalance = 0.1 * self._steepness * problem.scale
        max_imbalance[sparse] = np.minimum(max_imbalance, problem.penalty.l1)[sparse]
        unbalanced, stalls, least_flaw = 1.0, 0, np.inf
        for _ in range(_MAX_STEPS):
            length = self._advance()
            if not length:
                return
            yield
            state, (objective, enough) = self._state, self._goal()
            unbalanced *= 1 - length
            # The last steps can lose a flat direction to rounding, and its balance with it.
            flaw = state.gap + objective * ratio(np.abs(self._imbalance), max_imbalance).max()
            if flaw <= least_flaw or unbalanced > _BALANCED:
                self._best_dual, least_flaw = state, flaw
            stalls = stalls + 1 if length < _STALLED_STEP else 0
            is_lost = np.linalg.norm(state.step * problem.scale) > farthest
            self.is_solved = state.gap <= enough and unbalanced <= _BALANCED
            if self.is_solved or stalls > _MAX_STALLS or is_lost:
                return

    def _goal(self) -> tuple[float, float]:
        """Return the size of the objective, and the gap that is small enough beside it."""
        problem, terms, params = self._problem, self._terms, self.params
        loss: Any = problem.loss
        far = _MOST_DEVIATIONS * self.deviation + loss.hinges()[-1].kink
        most = (loss.value(far) + loss.value(-far)) * terms.shares.sum()
        objective = loss.value(terms.residuals(self._t)) @ terms.shares
        objective = min(max(objective + problem.penalty.value(params)[0], self._objective), most)
        # The fainter a coefficient's penalty, the further the barrier holds it from zero.
        faintness = 1e3 * terms.width[terms.of_penalty].min(initial=np.inf) / self._steepness
        roundoff = problem.roundoff(params)[0]
        rounding = (
            1e-3 * roundoff * (roundoff if self._bandwidth else self._steepness) + 1e-28 * most
        )
        return objective, max(_PRECISION * min(faintness, 1) * objective, rounding)

    def _centred_start(self) -> PrimalDual:
        """Choose the slopes that make every product the same."""
        problem, t, width = self._problem, self._t, self._terms.width
        # Too small a product would pin the slopes before they balance, and the steps would stall.
        finite = slice(self._terms.of_limits.start)  # A distant limit says nothing of the loss.
        objective = np.abs(t[finite]) @ width[finite] + problem.penalty.l2 @ self._start[0] ** 2
        distance = max(
            objective / self._steepness + self._bandwidth, problem.roundoff(self._start)[0]
        )
        product = (distance or self.deviation) * width[self._terms.of_rows].mean()
        # The two multipliers differ by t, and their reciprocals add up to width / product.
        level = product / width
        smaller = level * (1 + level / (np.hypot(t / 2, level) + np.abs(t / 2)))
        surplus, deficit = smaller + np.maximum(t, 0), smaller + np.maximum(-t, 0)
        step = np.zeros(len(problem.scale))
        return PrimalDual(step, product / deficit, product / surplus, deficit, surplus)

    def _measure_imbalance(self) -> Floats:
        terms, coef = self._terms, self._start[0] + self._state.step
        correlation = terms.correlation(terms.low + self._state.below) + self._correlation
        return correlation - 2 * self._problem.penalty.l2 * coef

    def _advance(self) -> float:
        """Take one step, and return the length of its dual part: zero if there was none to take."""
        state, terms, pairs = self._state, self._terms, 2 * len(self._t)
        below, above = state.below, state.above
        scaling = 1 / (state.deficit / below + state.surplus / above + terms.inverse_curvature)
        diagonal = 2 * self._problem.penalty.l2 + terms.by_parameter(scaling, 2)
        # Along a direction that the loss does not feel, a limit's barrier would push without end.
        bounded = terms.columns[terms.of_limits.start - terms.of_penalty.start :]
        reach = _LIMIT_REACH * self.deviation / self._problem.scale[bounded]
        diagonal[bounded] += state.gap / pairs / reach**2
        solve = self._side(terms.by_row(scaling), diagonal[:-1])

        guess, _ = self._direction(solve, scaling, 0.0, 0.0)
        hoped = state.moved(guess, *self._lengths(guess, 1.0)).gap / state.gap
        product = hoped**3 * state.gap / pairs
        lower_shift = (product - guess.below * guess.deficit) / below
        upper_shift = (product - guess.above * guess.surplus) / above
        change, decrease = self._direction(solve, scaling, lower_shift, upper_shift)
        primal, dual = self._lengths(change, _TO_BOUNDARY)
        if min(primal, dual) < _SHORT_STEP:
            # The guess was too poor to correct by. A plain step towards the centre opens room.
            product = state.gap / pairs / 2
            plain, plain_decrease = self._direction(
                solve, scaling, product / below, product / above
            )
            lengths = self._lengths(plain, _TO_BOUNDARY_IF_SHORT)
            if min(lengths) > min(primal, dual):
                change, decrease, (primal, dual) = plain, plain_decrease, lengths
        after = state.moved(change, primal, dual)
        if not np.isfinite(after.gap + after.step.sum()):
            return 0.0
        self._state, self._t = after, self._t - primal * decrease
        self._imbalance = self._measure_imbalance()
        return dual

    def _direction(
        self, solve: SolveStep, scaling: Floats, lower_shift: Any, upper_shift: Any
    ) -> tuple[PrimalDual, Floats]:
        """Return Newton's step, and the decrease of `t`.

        It aims at the products `lower_shift * below` and `upper_shift * above`.
        """
        terms, (_, below, above, deficit, surplus) = self._terms, self._state
        aim = self._t + (lower_shift - upper_shift)
        if self._bandwidth:
            aim -= terms.inverse_curvature * (terms.low + below)
        scaled_target, row_scaling = scaling * aim, terms.by_row(scaling)
        step, moves, row_change = solve(
            terms.by_row(scaled_target) / row_scaling,
            self._imbalance + terms.by_parameter(scaled_target),
        )
        decrease = terms.decrease(step, moves)
        change = scaling * (aim - decrease)
        # Where a row's scaling is huge, the solver's own figure has less rounding in it.
        correction = (row_change - terms.by_row(change)) / row_scaling
        terms.by_hinge(change)[:] += terms.by_hinge(scaling) * correction
        deficit = lower_shift - deficit * (1 + change / below)
        surplus = upper_shift - surplus * (1 - change / above)
        return PrimalDual(step, change, -change, deficit, surplus), decrease

    def _lengths(self, change: PrimalDual, share: float) -> tuple[float, float]:
        """Return how far the primal and the dual unknowns can go and stay positive."""
        pairs = zip(self._state[1:], change[1:], strict=True)
        below, above, deficit, surplus = (-float((by / value).min()) for value, by in pairs)
        primal, dual = share / max(deficit, surplus, share), share / max(below, above, share)
        return (primal, dual) if self._is_linear else (min(primal, dual),) * 2


def _typical_deviation(targets: Floats) -> float:
    """Return a size for the targets that neither wild values nor ties can sway."""
    middle = len(targets) // 2
    deviations = np.abs(targets - np.partition(targets, middle)[middle])
    deviations = np.sort(deviations[deviations > 0])
    return float(deviations[len(deviations) // 2] if len(deviations) else abs(targets[0]) or 1.0)
