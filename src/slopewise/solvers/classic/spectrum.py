"""How sharply the squared loss curves in given coordinates, which is what limits a rate."""

from __future__ import annotations

from functools import cached_property, partial

import numpy as np

from slopewise.core.numeric import Floats, row_dots
from slopewise.objective.rules import Momentum, Nesterov, Rule
from slopewise.problem.problem import Problem
from slopewise.solvers.classic.coordinates import Coordinates
from slopewise.sources.block import Block

# An eigenvalue below this share of the largest is rounding: no gradient points that way.
_FLAT = 1e-11


class Spectrum:
    """The eigenvalues of the Hessian that matter to descent, each found when first asked for."""

    def __init__(self, problem: Problem, coordinates: Coordinates) -> None:
        self._problem, self._coordinates = problem, coordinates

    def matvec(self, directions: Floats) -> Floats:
        """Multiply each row by the Hessian."""
        problem, coordinates = self._problem, self._coordinates
        steps = coordinates.step(problem, directions)
        products = 2 * problem.hessian_product(steps) + problem.penalty.ridge_gradient(steps)
        return coordinates.scale_gradient(coordinates.gradient(problem, products))

    @cached_property
    def _eigenvalues(self) -> Floats:
        """All of them from the moments; else the largest, by Lanczos's method."""
        source = self._problem.source
        size = source.width + 1
        if self._problem.has_moments:
            return np.linalg.eigvalsh(self.matvec(np.eye(size)))
        from scipy.sparse.linalg import LinearOperator, eigsh

        hessian = LinearOperator((size, size), lambda v: self.matvec(v.reshape(1, -1)), dtype=float)
        start = np.random.default_rng(0).standard_normal(size)
        if not self.matvec(start[None]).any():
            return np.zeros(1)
        return eigsh(hessian, 1, v0=start, ncv=8, tol=1e-4, return_eigenvectors=False)

    @property
    def largest(self) -> float:
        return float(self._eigenvalues[-1])

    @cached_property
    def smallest(self) -> float:
        """The smallest that is not zero, or zero if that is not known."""
        positive = self._eigenvalues[self._eigenvalues > _FLAT * self.largest]
        return float(positive[0]) if len(positive) and len(self._eigenvalues) > 1 else 0.0

    @cached_property
    def steepest_row(self) -> float:
        """The largest curvature of any one row's loss, given its weight."""
        problem, coordinates = self._problem, self._coordinates
        longest = max(problem.source.sum(partial(_longest_row, coordinates)))
        ridge = (problem.penalty.l2 * coordinates.gradient_scale**2).max()
        ridge = ridge if coordinates.mixing is None else float(problem.alpha > 0)
        return 2 * (longest * problem.source.rows / problem.weight + ridge)

    def stable_rate(self, rule: Rule, batch_size: int | None) -> float:
        """Return the rate past which a rule blows up: exact on all rows, cautious on batches."""
        beta = rule.beta1 if isinstance(rule, Momentum | Nesterov) else 0.0
        tolerance = (1 + beta) / (1 + 2 * beta) if isinstance(rule, Nesterov) else 1 + beta
        curvature = self.largest / tolerance
        if batch_size is not None:  # Momentum adds up the noise of its batches.
            curvature += (self.steepest_row / (1 - beta) - curvature) / batch_size
        return 2 / curvature if curvature > 0 else np.inf


def _longest_row(coordinates: Coordinates, block: Block) -> list[float]:
    origin, units = coordinates.origin, coordinates.gradient_scale[0]
    if coordinates.mixing is None:
        squares = block.features.row_squares(units[:-1] ** 2, origin)
    else:
        white = block.features.matvec(coordinates.mixing[:-1, :-1], origin).T
        squares = row_dots(white, white)
    return [float(np.nanmax(block.weigh(squares + units[-1] ** 2), initial=0))]
