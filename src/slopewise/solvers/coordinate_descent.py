"""Coordinate descent for the lasso and the elastic net on sparse rows in memory.

It solves eight fits at once, one in each lane of a vector. Most sweeps visit only the features
that are non-zero or nearly so. Each step overshoots, as in successive over-relaxation, by a factor
that Young's formula gives from how fast the sweeps converge.
"""

from __future__ import annotations

import math
from typing import cast

import numpy as np

from slopewise.core import threads
from slopewise.core.numeric import EPSILON, Floats, Integers, ratio
from slopewise.kernels.coordinate_sweep import sweep
from slopewise.kernels.lanes import WIDE_LANES, lane_table
from slopewise.matrix.by_lanes import as_lanes, stored_columns
from slopewise.matrix.compiled import SparseMatrix, vector
from slopewise.problem.problem import Problem
from slopewise.solvers.plan import sweeps_for_working_set
from slopewise.solvers.shape import Shape

# The sweeps between looks at the rate of convergence, and the most for one set of fits.
_CYCLE, _MAX_SWEEPS = 5, 1500
_MAX_RELAXATION = 1.8
# The first sweeps change which features are active, so every feature is visited again after them.
_FULL_SWEEPS = (0, 3, 10)


class CoordinateDescent:
    """Keeps a problem's columns, and the relaxation that has suited them so far."""

    lanes = WIDE_LANES

    def __init__(self, problem: Problem) -> None:
        whole = problem.source.in_memory()
        assert whole is not None
        self._problem, self._whole = problem, whole
        matrix = cast(SparseMatrix, whole.features)
        self._columns, self._weights = stored_columns(matrix), vector(whole.weights)
        penalty, scale = problem.penalty.with_alpha(1), problem.scale[:-1]
        l1, l2 = penalty.l1[:-1], penalty.l2[:-1]
        # A slope is measured against its L1 penalty, or against the others' where it has none.
        sensitivity = ratio(np.ones(1), l1)
        sensitivity = np.where(l1 > 0, sensitivity, ratio((sensitivity * scale).max(), scale))
        places = problem.mean - matrix.base, problem.centre - matrix.base
        self._features = np.column_stack([*places, scale**2, l1, l2, *problem.limits, sensitivity])
        self._varying = np.flatnonzero(scale > 0)
        self._shape, self._relaxation = Shape.of(problem.source, problem.stats), 1.0

    def solve(self, start: Floats, targets: Integers, alphas: Floats, tol: float) -> Floats | None:
        """Return a row of coefficients for each target and strength, with a gap of about `tol`.

        Give up, and return None, once the sweeps have cost as much as a working set would.
        """
        start = (start * (self._problem.scale[:-1] > 0)).clip(*self._problem.limits)
        for first in range(0, len(start), WIDE_LANES):
            fits = slice(first, first + WIDE_LANES)
            if (found := self._solve(start[fits], targets[fits], alphas[fits], tol)) is None:
                return None
            start[fits] = found
        return start

    def _solve(self, start: Floats, targets: Integers, alphas: Floats, tol: float) -> Floats | None:
        coef, residuals, state = self._begin(start, targets, alphas)
        is_active, order = np.zeros(len(coef), bool), self._varying
        errors: list[float] = []
        data = self._features, self._weights, self._problem.weight
        for count in range(_MAX_SWEEPS):
            threads.stop_if_cancelled()
            relaxation = self._relaxation if count else 1.0
            sweep(coef, residuals, state, is_active, self._columns, order, *data, relaxation)
            worst, ridge_gap, penalty = state[3:]
            if count % (2 * _CYCLE) == 0:
                data_loss = self._data_loss(residuals, state)
            gaps = ratio(np.fmin(worst * penalty, ridge_gap), data_loss + penalty)
            is_close = not ((gaps > tol / 4) & (worst > 256 * EPSILON)).any()
            if order is self._varying:
                if is_close and count:
                    break
                order, errors = np.flatnonzero(is_active), []
                if count > sweeps_for_working_set(self._shape, len(order)):
                    return None
            elif is_close or count in _FULL_SWEEPS or count % 64 == 0:
                order = self._varying
            errors.append(worst.max())
            if len(errors) > _CYCLE and count > _FULL_SWEEPS[-1]:
                self._adapt((errors[-1] / errors[0]) ** (1 / (len(errors) - 1)))
                errors = errors[-1:]
        return coef.T[: len(start)]

    def _begin(
        self, start: Floats, targets: Integers, alphas: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Return the coefficients, the residuals and the state, as the kernel takes them."""
        problem, whole = self._problem, self._whole
        matrix, (mean, centre) = cast(SparseMatrix, whole.features), self._features.T[:2]
        constants = problem.target_mean[targets] * problem.fit_intercept
        is_new = np.append(True, (start[1:] != start[:-1]).any(axis=1))
        fitted = matrix.matvec(start[is_new], matrix.base)[is_new.cumsum() - 1]
        residuals = whole.weigh(whole.targets.T[targets] - constants[:, None] - fitted)
        mean_residual = problem.target_mean[targets] - constants - start @ (mean - centre)
        state = lane_table(6)
        state[:3] = as_lanes(np.column_stack([alphas, start @ centre, mean_residual]))
        return as_lanes(start), as_lanes(residuals), state

    def _data_loss(self, residuals: Floats, state: Floats) -> Floats:
        weights, (shared, mean) = self._whole.weights, state[1:3]
        plain = residuals if weights is None else ratio(residuals, weights[:, None])
        squares = np.einsum("il,il->l", plain, residuals) / self._problem.weight
        return np.maximum(squares + shared * (2 * mean - shared), 0)

    def _adapt(self, rate: float) -> None:
        """Raise the relaxation to the best for a problem that converges at this rate with it."""
        old = self._relaxation
        if math.sqrt(old - 1) < rate < 1:
            jacobi_squared = (rate + old - 1) ** 2 / (rate * old**2)
            best = 2 / (1 + math.sqrt(max(1 - jacobi_squared, 0)))
            self._relaxation = min(best, old + 0.15, _MAX_RELAXATION)
