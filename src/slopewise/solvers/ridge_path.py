"""Ridge fits for any number of strengths from one eigendecomposition.

On components whose scores are uncorrelated, and on which the penalty is a sum of squares, the
ridge fit is `along / (values + alpha * penalised)`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from slopewise.core.numeric import EPSILON, Floats, Integers, ratio
from slopewise.core.thresholds import THRESHOLDS
from slopewise.problem.problem import Problem
from slopewise.solvers.shape import Shape
from slopewise.sources.block import Block

# Where the diagonal of a Gram matrix spans more than this, its small eigenvalues lose digits.
_GRADED = 1e6


class PrincipalComponents(NamedTuple):
    """The principal components of the centred columns, in the units of their penalty.

    Attributes:
        values: The mean square of each component's scores.
        penalised: 1 for each component, or 0 for one of the features that the penalty spares.
        along: For each target, its mean product with each component's scores.
        to_coef: Turns a stack of coefficients of the components into those of the features.
        scores: Gives a block's scores, a row for each component.
    """

    values: Floats
    penalised: Floats
    along: Floats
    to_coef: Callable[[Floats], Floats]
    scores: Callable[[Block], Floats]

    @classmethod
    def of(
        cls, problem: Problem, limit: int = THRESHOLDS.max_eigen_width
    ) -> PrincipalComponents | None:
        """Diagonalise the Gram matrix that is at hand, or that of the rows, up to `limit` wide."""
        if problem.is_bounded:
            return None
        source, l2 = problem.source, problem.penalty.with_alpha(1).l2[:-1]
        if problem.has_moments and source.width <= limit:
            return _of_columns(problem, l2)
        has_few_rows = Shape.of(source, problem.stats).has_few_rows and source.rows <= limit
        whole = source.in_memory() if has_few_rows and l2[problem.scale[:-1] > 0].all() else None
        return None if whole is None else _of_rows(problem, l2, whole.take(slice(None)))

    def coef(self, alphas: Floats, targets: Integers) -> Floats:
        """Return a row of coefficients for each pair of a strength and a target."""
        return self.to_coef(self.along[targets] / (self.values + alphas[:, None] * self.penalised))


def _of_columns(problem: Problem, l2: Floats) -> PrincipalComponents:
    covariance, varies = problem.covariance, problem.scale[:-1] > 0
    unit, is_spared = ratio(1.0 * varies, np.sqrt(l2)), varies & (l2 == 0)
    if not is_spared.any():
        values, basis = _components(covariance, unit)
        penalised = np.ones(len(values))
    else:  # The other columns matter only by what these leave of them.
        sizes, spared = _components(covariance, ratio(1.0 * is_spared, problem.scale[:-1]))
        spared /= np.sqrt(sizes)[:, None]
        shared = spared @ covariance
        values, basis = _components(covariance - shared.T @ shared, unit)
        basis = np.vstack([spared, basis - (basis @ shared.T) @ spared])
        penalised = np.repeat([0.0, 1.0], [len(spared), len(values)])
        values = np.append(np.ones(len(spared)), values)
    along = problem.constant_point.data_gradient[:, :-1] @ basis.T / -2
    scores = partial(_scores, basis, problem.centre)
    return PrincipalComponents(values, penalised, along, lambda parts: parts @ basis, scores)


def _scores(basis: Floats, centre: Floats, block: Block) -> Floats:
    return block.features.matvec(basis, centre)


def _of_rows(problem: Problem, l2: Floats, whole: Block) -> PrincipalComponents:
    """With more columns than rows, the components are combinations of the rows."""
    units, features = ratio(1.0 * (problem.scale[:-1] > 0), l2), whole.features
    roots = np.sqrt(whole.row_weights() / problem.weight)
    values, vectors = _eigen(features.row_gram(units, problem.centre) * roots * roots[:, None])
    sizes = np.sqrt(values)
    along = ((whole.targets.T - problem.constant_model()[:, -1:]) * roots) @ vectors.T * sizes

    def to_coef(parts: Floats) -> Floats:
        return features.transpose_matvec((parts / sizes) @ vectors * roots, problem.centre) * units

    def scores(block: Block) -> Floats:
        return ratio(vectors[:, block.positions] * sizes[:, None], roots[block.positions])

    return PrincipalComponents(values, np.ones(len(values)), along, to_coef, scores)


def _components(covariance: Floats, unit: Floats) -> tuple[Floats, Floats]:
    """Return the variances and coefficients of the components of the columns times `unit`."""
    gram = covariance * unit * unit[:, None]
    squares = np.maximum(gram.diagonal(), 0)
    if squares.max() <= _GRADED * squares.min(where=squares > 0, initial=np.inf):
        values, vectors = _eigen(gram)
        return values, vectors * unit
    # The singular values of a root span half as many digits.
    sizes = np.sqrt(squares)
    values, vectors = _eigen(ratio(gram, np.outer(sizes, sizes)))
    order = np.argsort(-sizes)
    root = (np.sqrt(values)[:, None] * vectors * sizes)[:, order]
    vectors, singular, _ = np.linalg.svd(root.T, full_matrices=False)
    return singular**2, vectors[np.argsort(order)].T * unit


def _eigen(gram: Floats) -> tuple[Floats, Floats]:
    """Return the eigenvalues that stand clear of rounding, and a row for each one's vector."""
    values, vectors = np.linalg.eigh(gram)
    first = values.searchsorted(4 * EPSILON * values[-1], "right")
    return values[first:], vectors.T[first:]
