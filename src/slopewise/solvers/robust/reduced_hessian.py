"""The weighted least-squares problem inside every Newton step, on its smaller side."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from slopewise.core.numeric import Floats
from slopewise.linalg.cholesky import damped_solver
from slopewise.problem.gram_factor import GramFactor
from slopewise.problem.problem import Problem
from slopewise.sources.moments import Moments


class FreeColumns:
    """The coefficients that a step solves for: of collinear columns, only enough to span them.

    Attributes:
        is_free: A flag for each coefficient.
        levels: Those of a category that is eliminated first, if there is one.
        is_level: Marks the indicators of every category.
        origin: The columns' centres, but zero for indicators, which centring would fill in.
    """

    def __init__(self, problem: Problem, gram: GramFactor | None, levels: range = range(0)) -> None:
        self.is_free, self.levels = problem.scale[:-1] > 0, levels
        self.is_level = np.zeros(problem.source.width, bool)
        for category in problem.source.indicators:
            self.is_level[category.start : category.stop] = True
        self.origin = np.where(self.is_level, 0, problem.centre)
        self._gram = None if problem.alpha or problem.is_bounded else gram
        if self._gram is not None and self._gram.null is not None:
            from scipy.linalg import qr

            basis = self._gram.null_basis
            self.is_free[qr(basis.T, mode="r", pivoting=True)[1][: basis.shape[1]]] = False

    def shortest(self, step: Floats) -> Floats:
        """Share a step among collinear columns, so that its standardised norm is least."""
        return step if self._gram is None else self._gram.least_norm(step)


class ReducedHessian:
    """The Hessian of a weighted sum of squares, with the intercept eliminated.

    Attributes:
        matrix: What remains for the coefficients.
    """

    def __init__(
        self, problem: Problem, free_columns: FreeColumns, moments: Moments, divisor: float = 1.0
    ) -> None:
        width, self._free_columns, self._live = (
            problem.source.width,
            free_columns,
            free_columns.is_free,
        )
        mean_offset = (
            (moments.shift[:width] - problem.centre) + moments.offset[:width]
        ) * self._live
        self._weight = moments.weight / divisor
        self.matrix = moments.products[:width, :width] / divisor
        self._sizes = self.matrix.diagonal() + self._weight * moments.offset[:width] ** 2
        self._mean_offset, self._has_intercept = mean_offset, problem.fit_intercept
        if not problem.fit_intercept:
            self.matrix += self._weight * np.outer(mean_offset, mean_offset)
            self._sizes = self._sizes + self._weight * mean_offset**2

    def reduced(self, correlation: Floats) -> Floats:
        """Return the correlations of the coefficients once the intercept is eliminated."""
        return (
            correlation[:-1] - self._mean_offset * (correlation[-1] * self._has_intercept)
        ) * self._live

    def completed(self, step: Floats, correlation: Floats) -> Floats:
        """Append the intercept's step to the coefficients'."""
        intercept = (
            correlation[-1] / self._weight - self._mean_offset @ step
        ) * self._has_intercept
        return np.append(self._free_columns.shortest(step), intercept)

    def inverse(self, diagonal: Floats) -> Callable[[Floats], Floats]:
        """Return the solver for Newton's step, with `diagonal` added. It uses up `matrix`."""
        self.matrix.flat[:: len(diagonal) + 1] += diagonal
        solve = damped_solver(self.matrix, (self._sizes + diagonal) * self._live)
        return lambda correlation: self.completed(solve(self.reduced(correlation)), correlation)
