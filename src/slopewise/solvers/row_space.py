"""Newton's method on the n x n side, for a squared loss with more columns than rows.

The optimum is a combination of the rows, so only their `n` multipliers are unknown. Z is the
data, centred, with each row weighted and each column in the units of its penalty; with no
penalty the units are standardised, which gives the solution of least standardised norm.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from slopewise.certify.bounds import ROUNDING, bound, distance_bound
from slopewise.core.numeric import Floats, Numbers, ratio, row_dots
from slopewise.linalg.cholesky import Solve
from slopewise.linalg.rank_revealing import factor_gram
from slopewise.problem.problem import Evaluation, Problem
from slopewise.solvers.loop import Iterate, Iterates
from slopewise.solvers.row_gradients import RowGradients
from slopewise.sources.block import Block

_MAX_STEPS = 8


class _Rows:
    """Products with `Z Z'`, plus the identity if there is a ridge penalty."""

    def __init__(self, problem: Problem, block: Block) -> None:
        self.features, self.centre = block.features, problem.centre
        self.roots = np.sqrt(block.row_weights() / problem.weight)
        self.ridge = float(problem.alpha > 0)
        scale = problem.scale[:-1]
        self.units = ratio(1.0 * (scale > 0), problem.penalty.l2[:-1] if self.ridge else scale**2)
        # Centring leaves one direction with no curvature. The intercept takes it.
        self.constant = self.roots * problem.fit_intercept
        self.total = float(self.units @ scale**2)
        self.constant_curvature = self.total / block.rows
        self.offsets = float(np.sqrt(self.units @ problem.magnitude[:-1] ** 2))

    def gram(self) -> Floats:
        gram = self.features.row_gram(self.units, self.centre)
        gram += self.constant_curvature * self.constant.any()
        gram *= self.roots
        gram *= self.roots[:, None]
        gram[np.diag_indices(len(gram))] += self.ridge
        return gram

    def coefficients(self, multipliers: Floats) -> Floats:
        return self.features.transpose_matvec(multipliers * self.roots, self.centre) * self.units

    def remeasure(self, directions: Floats) -> tuple[Floats, Floats]:
        coef = self.coefficients(directions)
        others = self.ridge * directions
        others += np.outer(directions @ self.constant, self.constant_curvature * self.constant)
        curvature = ratio(coef, self.units) @ coef.T + others @ directions.T
        return curvature, self.features.matvec(coef, self.centre) * self.roots + others


def _factored(rows: _Rows) -> tuple[Solve, Numbers, Floats]:
    """Return what solves with the rows' Gram matrix, its non-zero rows, and its null space."""
    gram = rows.gram()
    scale = np.sqrt(np.maximum(gram.diagonal(), 0))
    # A ridge term leaves no direction without curvature, however faint.
    magnitude = scale * 1e-100 if rows.ridge else scale + rows.roots * rows.offsets
    whitening, null = factor_gram(gram, scale, magnitude, rows.remeasure)
    return lambda errors: (errors @ whitening.T) @ whitening, scale > 0, np.linalg.qr(null.T)[0]


def row_space_newton(problem: Problem, start: Evaluation, cg_steps: int | None = None) -> Iterates:
    """Land on the optimum in one step, from wherever. Any more correct its rounding.

    Given `cg_steps`, each step is found by at most so many of conjugate gradients, with no factor.
    """
    yield Iterate(start, bound(problem, start.loss, start.loss), steps=0)
    whole = problem.source.in_memory()
    assert whole is not None
    block = whole.take(slice(None))
    rows = _Rows(problem, block)
    solve: Callable[[Floats], Floats | None]
    unreachable: Floats
    if cg_steps:
        solve = RowGradients(problem, block, rows.roots, rows.units, cg_steps)
        is_live, unreachable = np.ones(block.rows, bool), np.empty((block.rows, 0))
    else:
        solve, is_live, unreachable = _factored(rows)

    def shortfall(params: Floats, multipliers: Floats) -> tuple[Floats, Floats]:
        """Return the mean residual, and the rest of the residuals that a step would remove."""
        residuals = block.features.residuals(problem.centred(params), rows.centre, block.targets)
        errors = residuals * rows.roots * is_live - rows.ridge * multipliers
        mean = (residuals * rows.roots) @ rows.constant
        errors -= np.outer(errors @ rows.constant, rows.constant)
        return mean, errors - (errors @ unreachable) @ unreachable.T

    params = problem.constant_model()
    multipliers = np.zeros((len(params), block.rows))
    mean, errors = shortfall(params, multipliers)
    for _ in range(_MAX_STEPS):
        if (change := solve(errors)) is None:
            return
        change -= np.outer(change @ rows.constant, rows.constant)
        multipliers += change
        params = problem.move(params, np.column_stack([rows.coefficients(change), mean]))
        point = problem.measure(params)
        mean, errors = shortfall(params, multipliers)
        distance = np.sqrt(row_dots(errors, errors) + mean**2)  # The root of the duality gap.
        noise = ROUNDING * point.error_scale * np.sqrt(1 + rows.ridge * rows.total)
        yield Iterate(point, distance_bound(problem, point, distance, noise))
