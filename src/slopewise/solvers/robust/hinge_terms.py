"""The objective on rows in memory, as one list of hinges: each row's, then the penalty's.

A robust loss has a steepest slope, so a limit on a coefficient is exactly a hinge that is steeper.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from slopewise.certify.robust_gap import slope_range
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
        columns: The coefficient of each of the penalty's terms: L1, lower limits, upper limits.
        kinks: The value of that coefficient at the term's kink.
        of_rows: The place of the rows' terms.
        of_penalty: The place of the penalty's.
        of_limits: The place of the limits', which come last.
    """

    def __init__(self, problem: Problem, rows: HeldRows) -> None:
        loss: Any = problem.loss
        self._problem, self._rows, self._hinges = problem, rows, loss.hinges()
        self.shares = shares = rows.weights / problem.weight
        l1, l2, scale = problem.penalty.l1, problem.penalty.l2, problem.scale
        sparse = np.flatnonzero(l1 * scale)
        sides, bounded = np.nonzero(np.isfinite(problem.limits) & (scale[:-1] > 0))
        limits, hinges = problem.limits[sides, bounded], self._hinges
        self.columns = np.concatenate([sparse, bounded])
        self.kinks, self._unit = np.concatenate([0 * l1[sparse], limits]), scale[self.columns]
        count = len(self._hinges) * len(shares)
        self.of_rows, self.of_penalty = slice(count), slice(count, None)
        self.of_limits = slice(count + len(sparse), None)
        # The penalty presses a coefficient against a limit only if zero is beyond that limit.
        beyond = np.maximum(np.where(sides, -limits, limits), 0)
        pressure = (l1[bounded] + 2 * l2[bounded] * beyond) / scale[bounded]
        limit, wall = l1[sparse] / scale[sparse], 2 * (np.abs(slope_range(loss)).max() + pressure)
        self.low = np.concatenate([*(shares * h.low for h in hinges), -limit, -wall * sides])
        self.width = np.concatenate([*(shares * (h.high - h.low) for h in hinges), 2 * limit, wall])
        self.inverse_curvature = np.concatenate(
            [*(h.inverse_curvature / shares for h in hinges), 0 * self.kinks]
        )

    def arguments(self, params: Floats) -> Floats:
        """Return each term's argument, measured from its kink."""
        centred, rows = self._problem.centred(params)[0], self._rows
        r = (rows.targets - centred[-1]) - rows.matvec(np.append(centred[:-1], 0))
        coef = (centred[self.columns] - self.kinks) * self._unit
        return np.concatenate([*(r - hinge.kink for hinge in self._hinges), -coef])

    def residuals(self, arguments: Floats) -> Floats:
        return arguments[: len(self.shares)] + self._hinges[0].kink

    def decrease(self, step: Floats, moves: Floats) -> Floats:
        """Return how far each argument falls, given a step and how it moves the predictions."""
        return np.concatenate([*[moves] * len(self._hinges), step[self.columns] * self._unit])

    def by_hinge(self, values: Floats) -> Floats:
        """View the rows' part of `values` with a row for each hinge."""
        return values[self.of_rows].reshape(len(self._hinges), -1)

    def by_row(self, values: Floats) -> Floats:
        """Add up `values` over each row's hinges."""
        return values[self.of_rows] if len(self._hinges) == 1 else self.by_hinge(values).sum(axis=0)

    def by_parameter(self, values: Floats, power: int = 1) -> Floats:
        """Return the penalty's slopes in each parameter's units; with `power` 2, its curvatures."""
        result = np.zeros(len(self._problem.scale))
        np.add.at(result, self.columns, values[self.of_penalty] * self._unit**power)
        return result

    def correlation(self, slopes: Floats) -> Floats:
        """Return minus the gradient that these slopes add up to."""
        return self._rows.sums(self.by_row(slopes)) + self.by_parameter(slopes)
