"""The objective on rows in memory, as one list of hinges: each row's, then the L1 penalty's."""

from __future__ import annotations

from typing import Any

import numpy as np

from slopewise.core.numeric import Floats
from slopewise.problem.problem import Problem
from slopewise.solvers.robust.held_rows import HeldRows


class HingeTerms:
    """Each term has an argument in the target's units, and a slope that includes its weight.

    Attributes:
        low: Each term's lowest slope.
        width: How far above that its highest is.
        inverse_curvature: One over its second derivative near the kink, or zero if that is sharp.
        shares: Each row's share of all the weight.
        sparse: The coefficients with an L1 penalty.
        of_rows: The place of the rows' terms.
        of_penalty: The place of the penalty's.
    """

    def __init__(self, problem: Problem, rows: HeldRows) -> None:
        loss: Any = problem.loss
        self._problem, self._rows, self._hinges = problem, rows, loss.hinges()
        self.shares = shares = rows.weights / problem.weight
        self.sparse = np.flatnonzero(problem.penalty.l1 * problem.scale)
        self._unit = problem.scale[self.sparse]
        count = len(self._hinges) * len(shares)
        self.of_rows, self.of_penalty = slice(count), slice(count, None)
        limit, hinges = problem.penalty.l1[self.sparse] / self._unit, self._hinges
        self.low = np.concatenate([*(shares * h.low for h in hinges), -limit])
        self.width = np.concatenate([*(shares * (h.high - h.low) for h in hinges), 2 * limit])
        self.inverse_curvature = np.concatenate(
            [*(h.inverse_curvature / shares for h in hinges), 0 * limit]
        )

    def arguments(self, params: Floats) -> Floats:
        """Return each term's argument, measured from its kink."""
        centred, rows = self._problem.centred(params)[0], self._rows
        r = (rows.targets - centred[-1]) - rows.matvec(np.append(centred[:-1], 0))
        coef = centred[self.sparse] * self._unit
        return np.concatenate([*(r - hinge.kink for hinge in self._hinges), -coef])

    def residuals(self, arguments: Floats) -> Floats:
        return arguments[: len(self.shares)] + self._hinges[0].kink

    def decrease(self, step: Floats, moves: Floats) -> Floats:
        """Return how far each argument falls, given a step and how it moves the predictions."""
        return np.concatenate([*[moves] * len(self._hinges), step[self.sparse] * self._unit])

    def by_hinge(self, values: Floats) -> Floats:
        """View the rows' part of `values` with a row for each hinge."""
        return values[self.of_rows].reshape(len(self._hinges), -1)

    def by_row(self, values: Floats) -> Floats:
        """Add up `values` over each row's hinges."""
        return values[self.of_rows] if len(self._hinges) == 1 else self.by_hinge(values).sum(axis=0)

    def by_parameter(self, values: Floats, power: int = 1) -> Floats:
        """Return the penalty's slopes in each parameter's units; with `power` 2, its curvatures."""
        result = np.zeros(len(self._problem.scale))
        result[self.sparse] = values[self.of_penalty] * self._unit**power
        return result

    def correlation(self, slopes: Floats) -> Floats:
        """Return minus the gradient that these slopes add up to."""
        return self._rows.sums(self.by_row(slopes)) + self.by_parameter(slopes)
