"""The squared loss and its gradient in about twice float64's precision.

Every product and sum keeps its own rounding error as a second number. `longdouble` would be
simpler, but on some platforms it is plain float64.
"""

from __future__ import annotations

import numpy as np

from slopewise.core.numeric import EPSILON, Floats, row_dots
from slopewise.problem.problem import Evaluation, Problem
from slopewise.sources.block import Block


def _two_sum(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """Knuth: `a + b` and its rounding error."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _halves(a: Floats) -> tuple[Floats, Floats]:
    spread = a * (2.0**27 + 1)
    high = spread - (spread - a)
    return high, a - high


def _two_product(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """Dekker: `a * b` and its rounding error."""
    product = a * b
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    error = ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low
    return product, error


def _dot(a: Floats, b: Floats, axis: int) -> tuple[Floats, Floats]:
    """Sum `a * b`. The high parts are cut to a common grid, on which they add exactly."""
    terms, errors = _two_product(a, b)
    largest = np.abs(terms).max(axis=axis, keepdims=True)
    grid = np.ldexp(1.0, np.frexp(largest * (terms.shape[axis] + 2))[1])
    high = (terms + grid) - grid
    return _two_sum(high.sum(axis=axis), ((terms - high) + errors).sum(axis=axis))


def measure_precisely(problem: Problem, block: Block, params: Floats) -> Evaluation:
    """Evaluate a squared loss on all its rows, which must be few."""
    columns = np.vstack([block.features.to_array().T, np.ones(block.rows)])
    centred, centring_error = _two_sum(columns, -np.append(problem.centre, 0)[:, None])
    total, sums = np.empty(len(params)), np.empty(params.shape)
    for k, target in enumerate(block.targets.T):
        high, low = _dot(np.vstack([columns, target]), np.append(-params[k], 1)[:, None], axis=0)
        residuals = high
        if block.weights is not None:
            high, error = _two_product(high, block.weights)
            low = low * block.weights + error
        total[k] = row_dots(high, residuals)
        sums[k] = _dot(centred, high, axis=1)[0] + (centred @ low + centring_error @ high)
    loss = total / problem.weight
    problem.source.passes += 1
    error_scale = np.sqrt(loss) * (1.0 if problem.alpha else block.rows * EPSILON)
    return problem.evaluation(params, loss, sums * (-2 / problem.weight), error_scale)
