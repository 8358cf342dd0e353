"""Ridge fits for any number of strengths from one eigendecomposition."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from slopewise.core.numeric import EPSILON, Floats
from slopewise.core.thresholds import THRESHOLDS
from slopewise.problem.problem import Problem
from slopewise.solvers.shape import Shape
from slopewise.sources.block import Block


def ridge_solutions(problem: Problem) -> Callable[[float], Floats] | None:
    """Return a function from alpha to the coefficients, if a Gram matrix is at hand or small.

    Columns in very different units can cost it digits, so its answers still need certifying.
    """
    source = problem.source
    units = np.sqrt(problem.with_alpha(1).penalty.l2[:-1])
    unit = np.where(problem.scale[:-1] > 0, 1 / units, 0)
    if problem.has_moments and source.width <= THRESHOLDS.max_eigen_width:
        correlation = problem.evaluate(problem.constant_model()).data_gradient[:, :-1] / -2
        solve = _shifted_solver(problem.covariance * unit * unit[:, None], correlation * unit)
        return lambda alpha: solve(alpha) * unit
    has_few_rows = Shape.of(source, problem.stats).has_few_rows
    whole = (
        source.in_memory() if has_few_rows and source.rows <= THRESHOLDS.max_eigen_width else None
    )
    return None if whole is None else _from_the_rows(problem, whole.take(slice(None)), unit**2)


def _from_the_rows(problem: Problem, block: Block, units: Floats) -> Callable[[float], Floats]:
    """With more columns than rows, solve for the rows' multipliers."""
    roots = np.sqrt(block.weigh(np.ones(block.rows)) / problem.weight)
    gram = block.features.row_gram(units, problem.centre) * roots * roots[:, None]
    solve = _shifted_solver(gram, (block.targets.T - problem.constant_model()[:, -1:]) * roots)
    return lambda alpha: (
        block.features.transpose_matvec(solve(alpha) * roots, problem.centre) * units
    )


def _shifted_solver(gram: Floats, right: Floats) -> Callable[[float], Floats]:
    """Return the function `alpha -> right @ inverse(gram + alpha * I)`."""
    values, vectors = np.linalg.eigh(gram)
    along = (right @ vectors) * (values > EPSILON * values[-1])
    return lambda alpha: (along / (np.maximum(values, 0) + alpha)) @ vectors.T
