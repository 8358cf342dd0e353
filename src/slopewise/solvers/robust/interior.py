"""A primal-dual interior-point method: Mehrotra's predictor and corrector, on rows in memory.

Each hinge of each row, and each coefficient with an L1 penalty, has an argument `t` and a slope
`u` that is `below` above its lowest value and `above` below its highest. At the optimum

    t - softness * u = surplus - deficit,    above * surplus = 0,    below * deficit = 0

and the slopes balance. The method keeps both products positive, and lowers them together.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from slopewise.numeric import Floats, ratio
from slopewise.problem.objective import Problem
from slopewise.solvers.robust.held import HeldRows
from slopewise.solvers.robust.sides import Side, choose_side
from slopewise.solvers.robust.systems import Freedom

_MAX_STEPS = 500
_TO_BOUNDARY, _TO_BOUNDARY_IF_SHORT = 0.9995, 0.9
_SHORT_STEP = 0.1
# The gap aimed for. The last digits come quickly, and they are what makes zeros and ties exact.
_PRECISION = 1e-12
# A few wild targets can make up nearly all the objective, so it counts as at most this many
# typical deviations of the target.
_MOST_DEVIATIONS = 100
# A coefficient is not rounded to zero if it moves predictions by more typical deviations.
_LARGEST_ZERO = 1e-7


class State(NamedTuple):
    """The unknowns, or a change in them. `step` leads from the start, for centred columns."""

    step: Floats
    below: Floats
    above: Floats
    deficit: Floats
    surplus: Floats

    @property
    def gap(self) -> float:
        return float(self.below @ self.deficit + self.above @ self.surplus)

    def moved(self, change: State, primal: float, dual: float) -> State:
        return State(
            self.step + primal * change.step,
            self.below + dual * change.below,
            self.above + dual * change.above,
            self.deficit + primal * change.deficit,
            self.surplus + primal * change.surplus,
        )


class InteriorPoint:
    """Minimises the objective on some rows, with the others replaced by a constant pull.

    Args:
        problem: The objective.
        freedom: The coefficients to solve for.
        rows: The rows whose slopes are free.
        start: The parameters to begin from.
        pull: The mean of `u * [x, 1]` that the other rows contribute.
        objective: Roughly the whole objective, if there are other rows.
    """

    def __init__(
        self,
        problem: Problem,
        freedom: Freedom,
        rows: HeldRows,
        start: Floats,
        pull: Floats | float = 0.0,
        objective: float = 0.0,
    ) -> None:
        self._problem, self._rows, self._start = problem, rows, start
        self._pull, self._objective = pull, objective
        loss: Any = problem.loss
        hinges, l1 = loss.hinges(), problem.penalty.l1
        self._share = share = rows.weights / problem.weight
        self._sparse = sparse = np.flatnonzero(l1 * problem.scale)
        self._shape, self._split = (len(hinges), len(share)), len(hinges) * len(share)

        centred = problem.centred(start)[0]
        r = (rows.targets - centred[-1]) - rows.times(np.append(centred[:-1], 0))
        # A coefficient's argument is in the target's units, like a row's.
        self._unit, limit = problem.scale[sparse], l1[sparse] / problem.scale[sparse]
        self._t = np.concatenate([*(r - h.kink for h in hinges), -start[0, sparse] * self._unit])
        self._low = np.concatenate([*(share * h.low for h in hinges), -limit])
        self._width = np.concatenate([*(share * (h.high - h.low) for h in hinges), 2 * limit])
        self._is_soft, self._first_kink = bool(hinges[0].reach), hinges[0].kink
        self._softness = np.concatenate([*(h.softness / share for h in hinges), 0 * limit])
        self._is_linear = not (self._is_soft or problem.penalty.l2.any())
        self._deviation = _typical_deviation(rows.targets)
        self._side: Side = choose_side(problem, freedom, rows)
        self._state = self._centred_start(hinges[0].reach, float(problem.blur(start)[0]))
        self._imbalance, self._best_dual = self._measure_imbalance(), self._state

    def _centred_start(self, reach: float, blur: float) -> State:
        """Choose the slopes that make every product the same."""
        t, width, rows = self._t, self._width, slice(self._split)
        # Too small a product would pin the slopes before they balance, and the steps would stall.
        objective = np.abs(t) @ width + self._problem.penalty.l2 @ self._start[0] ** 2
        distance = max(objective / width[rows].sum() + reach, blur) or self._deviation
        product = distance * width[rows].mean()
        # The two multipliers differ by t, and their reciprocals add up to width / product.
        level = product / width
        smaller = level * (1 + level / (np.hypot(t / 2, level) + np.abs(t / 2)))
        surplus, deficit = smaller + np.maximum(t, 0), smaller + np.maximum(-t, 0)
        step = np.zeros(len(self._problem.scale))
        return State(step, product / deficit, product / surplus, deficit, surplus)

    @property
    def params(self) -> Floats:
        return self._problem.move(self._start, self._state.step[None])

    @property
    def slopes(self) -> Floats:
        """Each row's slope."""
        state = self._best_dual
        inside = state.below / (state.below + state.above) * self._width
        return self._by_row(self._low + inside) / self._share

    def with_zeros(self) -> Floats:
        """Return the parameters, less what the barrier alone keeps from zero."""
        state, own, problem = self._state, slice(self._split, None), self._problem
        coef = self._start[0] + state.step
        size = np.abs(coef[self._sparse]) * self._unit / self._deviation
        room = np.minimum(state.below[own], state.above[own]) / self._width[own]
        zeros = self._sparse[size <= np.minimum(room, _LARGEST_ZERO)]
        step = state.step.copy()
        step[zeros] = -self._start[0, zeros]
        return problem.move(self._start, step[None])

    def _by_row(self, values: Floats) -> Floats:
        own = values[: self._split]
        return own if self._shape[0] == 1 else own.reshape(self._shape).sum(axis=0)

    def _by_coefficient(self, values: Floats, power: int = 1) -> Floats:
        result = np.zeros(len(self._problem.scale))
        result[self._sparse] = values[self._split :] * self._unit**power
        return result

    def steps(self, farthest: float = np.inf) -> Iterator[None]:
        """Take steps until they gain nothing, or go `farthest` deviations of the target."""
        problem, rows = self._problem, slice(self._split)
        steepness = self._width[rows].sum()
        far = _MOST_DEVIATIONS * self._deviation + abs(self._first_kink)
        most = (problem.loss.value(far) + problem.loss.value(-far)) * self._share.sum()
        # The imbalance in each column that would cost the certificate all of its worth.
        ruinous = 0.1 * steepness * problem.scale
        ruinous[self._sparse] = np.minimum(ruinous, problem.penalty.l1)[self._sparse]
        # The fainter a coefficient's penalty, the further the barrier holds it from zero.
        faintest = self._width[self._split :].min(initial=steepness) / steepness
        precision = _PRECISION * min(1e3 * faintest, 1)
        unbalanced, stalls, least_flaw = 1.0, 0, np.inf
        for _ in range(_MAX_STEPS):
            before = self._state
            length = self._advance()
            state = self._state
            if not np.isfinite(state.gap + state.step.sum()):
                self._state = before
                return
            yield
            unbalanced *= 1 - length
            params, r = self.params, self._t[: self._shape[1]] + self._first_kink
            objective = problem.loss.value(r) @ self._share + problem.penalty.value(params)[0]
            objective = min(max(self._objective, objective), most)
            # The last steps can lose a flat direction to rounding, and its balance with it.
            flaw = state.gap + objective * ratio(np.abs(self._imbalance), ruinous).max()
            if flaw <= least_flaw or unbalanced > 1e-6:
                self._best_dual, least_flaw = state, flaw
            blur = problem.blur(params)[0]
            floor = 1e-3 * (blur**2 if self._is_soft else steepness * blur) + 1e-28 * most
            is_done = state.gap <= max(precision * objective, floor) and unbalanced < 1e-6
            stalls = stalls + 1 if length < 1e-3 else 0
            distance = np.linalg.norm(state.step * problem.scale) / self._deviation
            if is_done or stalls > 6 or distance > farthest:
                return

    def _advance(self) -> float:
        """Take one step, and return the length of its dual part."""
        state, problem, t = self._state, self._problem, self._t
        _, below, above, deficit, surplus = state
        u, l2 = self._low + below, problem.penalty.l2
        down, up = deficit / below, surplus / above
        yielding = 1 / (down + up + self._softness)
        row_yielding = self._by_row(yielding)
        solve = self._side(row_yielding, (2 * l2 + self._by_coefficient(yielding, 2))[:-1])
        imbalance = self._imbalance
        stretch = t - self._softness * u if self._is_soft else t

        def direction(lift: Any, drop: Any) -> tuple[State, Floats]:
            """Aim for the products `lift * below` and `drop * above`."""
            aim = stretch + lift - drop
            eased = yielding * aim
            row_aim = self._by_row(eased) / row_yielding
            step, moves, row_change = solve(row_aim, imbalance + self._by_coefficient(eased))
            moves = np.concatenate([*[moves] * self._shape[0], step[self._sparse] * self._unit])
            change = yielding * (aim - moves)
            # Where a row yields very much, its solver's own figure has less rounding in it.
            own = change[: self._split].reshape(self._shape)
            own += (row_change - self._by_row(change)) * (
                yielding[: self._split].reshape(self._shape) / row_yielding
            )
            return State(
                step, change, -change, lift - deficit - down * change, drop - surplus + up * change
            ), moves

        guess, _ = direction(0.0, 0.0)
        hoped = state.moved(guess, *self._lengths(guess, 1.0)).gap / state.gap
        product = hoped**3 * state.gap / (2 * len(t))
        change, moves = direction(
            (product - guess.below * guess.deficit) / below,
            (product - guess.above * guess.surplus) / above,
        )
        primal, dual = self._lengths(change, _TO_BOUNDARY)
        if min(primal, dual) < _SHORT_STEP:
            # The guess was too poor to correct by. A plain step towards the centre opens room.
            product = state.gap / (4 * len(t))
            plain, plain_moves = direction(product / below, product / above)
            lengths = self._lengths(plain, _TO_BOUNDARY_IF_SHORT)
            if min(lengths) > min(primal, dual):
                change, moves, (primal, dual) = plain, plain_moves, lengths
        self._state, self._t = state.moved(change, primal, dual), t - primal * moves
        self._imbalance = self._measure_imbalance()
        return dual

    def _measure_imbalance(self) -> Floats:
        u, coef = self._low + self._state.below, self._start[0] + self._state.step
        pull = self._rows.sums(self._by_row(u)) + self._by_coefficient(u) + self._pull
        return pull - 2 * self._problem.penalty.l2 * coef

    def _lengths(self, change: State, share: float) -> tuple[float, float]:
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
