"""The weighted least-squares problem of a Newton step, with a large category eliminated.

However the rows are weighted, the levels' block of the Hessian is a diagonal D. With B for their
products with the other columns (the intercept's ones among them) and C for those columns',

    (C - B' inverse(D) B) others = g[others] - B' inverse(D) g[levels]
    levels = inverse(D) (g[levels] - B others)

so only a matrix as wide as the other columns is factored.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from slopewise.core.numeric import Floats, ratio
from slopewise.linalg.cholesky import damped_solver
from slopewise.problem.problem import Problem
from slopewise.solvers.robust.reduced_hessian import FreeColumns
from slopewise.sources.moments import Moments


class AbsorbedHessian:
    """The Hessian of a weighted sum of squares, held as the `level_sums` of its rows."""

    def __init__(
        self,
        problem: Problem,
        free_columns: FreeColumns,
        sums: tuple[Moments, Floats],
        divisor: float = 1.0,
    ) -> None:
        self._problem, self._free_columns, self._divisor = problem, free_columns, divisor
        moments, self._crossed = sums
        self._levels = levels = slice(free_columns.levels.start, free_columns.levels.stop)
        miss = (moments.shift - np.delete(free_columns.origin, levels)) + moments.offset
        totals = moments.weight * np.append(miss, 1)
        self._own = np.block([[moments.products_about(miss), totals[:-1, None]], [totals]])

    def inverse(self, diagonal: Floats) -> Callable[[Floats], Floats]:
        """Return the solver for Newton's step, with `diagonal` added. It uses up the sums."""
        problem, levels, crossed = self._problem, self._levels, self._crossed
        others = np.delete(np.arange(len(problem.scale)), levels)
        is_free = np.append(self._free_columns.is_free, problem.fit_intercept)
        diagonal = np.append(diagonal, 0) * self._divisor
        inverse = ratio(1.0 * is_free[levels], crossed[:, -1] + diagonal[levels])
        root = np.sqrt(inverse)
        crossed *= root[:, None]
        own = self._own + np.diag(diagonal[others])
        solve_others = damped_solver(own - crossed.T @ crossed, own.diagonal() * is_free[others])
        offset = problem.centre - self._free_columns.origin

        def solve(correlation: Floats) -> Floats:
            raw = correlation + np.append(offset, 0) * correlation[-1]
            step = np.empty(len(raw))
            step[others] = solve_others(raw[others] - (root * raw[levels]) @ crossed)
            step[levels] = inverse * raw[levels] - root * (crossed @ step[others])
            step[-1] += offset @ step[:-1]
            step[:-1] = self._free_columns.shortest(step[:-1])
            return step * self._divisor

        return solve
