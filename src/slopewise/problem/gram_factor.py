"""Approximate inverses of the curvature H: the covariance of the features plus the ridge term.

A factor serves twice. It preconditions a descent, and if it is proved to lie below H it bounds the
distance to the optimum. All kinds have one form, `GramFactor`: diagonal, dense, sampled, and
absorbed (see `absorbed_factor`).
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats, Integers, ratio, row_dots
from slopewise.core.threads import cached_property
from slopewise.core.thresholds import THRESHOLDS
from slopewise.linalg.cholesky import inverse_root
from slopewise.linalg.rank_revealing import factor_gram
from slopewise.linalg.threaded import product
from slopewise.matrix.base import BLOCK_CELLS
from slopewise.problem.problem import Problem
from slopewise.sources.block import Block
from slopewise.sources.moments import Moments
from slopewise.sources.source import MappedSource
from slopewise.sources.statistics import gather_moments

_SAMPLE_ROWS_PER_COLUMN = 32
FLOAT32_ROUNDING = 16 * float(np.finfo(np.float32).eps)


@dataclass(frozen=True, eq=False)
class GramFactor:
    """A matrix M near H, held as `inverse(M) = whitening' whitening + diag(diagonal)`.

    Attributes:
        scale: The size of each column.
        share: A number for which `share * M <= H` is proved, or zero. It is 1 only if M is exact.
        null: As rows, any directions along which the predictions do not change.
        moments: Those of all the rows, if M was made from them.
    """

    scale: Floats
    share: float
    whitening: Floats | None = None
    diagonal: Floats | None = None
    null: Floats | None = None
    moments: Moments | None = None

    def solve(self, gradient: Floats) -> Floats:
        """Return `inverse(M) @ gradient` of least standardised norm. The intercept's M is 1."""
        slopes, result = gradient[:, :-1], gradient.copy()
        step: Any = None if self.diagonal is None else slopes * self.diagonal
        if self.whitening is not None:
            step = _plus(step, product(product(slopes, self.whitening.T), self.whitening))
        result[:, :-1] = self.least_norm(step)
        return result

    def squared_norm(self, gradient: Floats) -> Floats:
        """Return `gradient' inverse(M) gradient` over the coefficients, free of cancellation."""
        slopes = gradient[:, :-1]
        total: Any = None if self.diagonal is None else (slopes * slopes) @ self.diagonal
        if self.whitening is not None:
            white = product(slopes, self.whitening.T)
            total = _plus(total, row_dots(white, white))
        return total

    def least_norm(self, coef: Floats) -> Floats:
        """Remove the part of each row that no prediction depends on."""
        if self.null is None:
            return coef
        basis = self.null_basis
        return coef - ratio(((coef * self.scale) @ basis) @ basis.T, self.scale)

    @cached_property
    def null_basis(self) -> Floats:
        """Orthonormal columns that span `null`, in standardised units."""
        assert self.null is not None
        return np.linalg.qr((self.null * self.scale).T)[0]

    @property
    def collinear(self) -> Integers:
        """The columns that are combinations of each other."""
        if self.null is None:
            return np.empty(0, np.intp)
        return np.flatnonzero(row_dots(self.null_basis, self.null_basis) > 1e-12)

    @cached_property
    def inverse_diagonal(self) -> Floats:
        """The diagonal of `inverse(M)`."""
        total: Any = self.diagonal
        if self.whitening is not None:
            total = _plus(total, np.einsum("ij,ij->j", self.whitening, self.whitening))
        return total

    @cached_property
    def amplification(self) -> float:
        """How much `inverse(M)` can lengthen the rounding errors of a standardised gradient."""
        return math.sqrt(1 + self.inverse_diagonal.dot(self.scale * self.scale))


def _plus(part: Floats | None, other: Floats) -> Floats:
    return other if part is None else part + other


def curvature_scale(problem: Problem) -> Floats:
    """Return the root of the diagonal of H, and zero for a column that cannot matter."""
    scale = problem.scale[:-1]
    if not problem.alpha:
        return scale
    return np.where(scale > 0, np.sqrt(scale**2 + problem.penalty.l2[:-1]), 0)


def scaling(problem: Problem) -> GramFactor:
    """The diagonal of H, which standardises the columns."""
    scale = curvature_scale(problem)
    return GramFactor(scale, 0.0, diagonal=ratio(np.ones(1), scale**2))


def partial_scaling(problem: Problem) -> GramFactor:
    """Scale down only the largest columns, for a ridge fit with more columns than rows.

    There most directions feel the penalty alone. Conjugate gradients settle all those in one
    step, unless scaling has made them differ.
    """
    scale, l2 = curvature_scale(problem), problem.penalty.l2[:-1]
    sizes, count = ratio(scale**2, l2), problem.source.rows // 8 + 1
    floored = l2 * np.maximum(sizes, np.partition(sizes, -count)[-count])
    floored = np.where(l2 > 0, floored, scale**2)
    return GramFactor(scale, 0.0, diagonal=ratio(np.sign(scale), floored))


def on_moments(problem: Problem) -> Problem:
    """Return the problem on its whole Gram matrix, unless that is too large to factor."""
    width = problem.source.width
    if width > THRESHOLDS.max_factor_width:
        raise InputError(
            f"This needs the Gram matrix of {width:,} columns, {8e-9 * width**2:,.1f} GB, and the "
            f"limit is {THRESHOLDS.max_factor_width:,} columns. Use method='auto' with its "
            "defaults, and a small alpha if you need a certified gap."
        )
    return problem.with_moments()


def on_feature_moments(problem: Problem) -> Problem:
    """Return the problem with the Gram matrix of its features, which leaves most targets out."""
    first = MappedSource(problem.source, _first_target, n_targets=1)
    return replace(problem, feature_moments=gather_moments(first))


def _first_target(block: Block) -> Block:
    return block._replace(targets=block.targets[:, :1])


def whole_gram(problem: Problem) -> GramFactor:
    """H itself, which turns descent into Newton's method."""
    problem = problem if problem.has_covariance else on_moments(problem)
    curvature, scale = problem.covariance, curvature_scale(problem)
    if problem.alpha:
        curvature = curvature + np.diag(problem.penalty.l2[:-1])
    whitening, null = factor_gram(
        curvature, scale, problem.magnitude[:-1], partial(remeasure, problem)
    )
    moments = problem.feature_moments or problem.moments
    return GramFactor(scale, 1.0, whitening, None, null if len(null) else None, moments)


def remeasure(problem: Problem, directions: Floats) -> tuple[Floats, Floats]:
    """Return `V H V'` and `V H` from a pass over the data."""
    curvature, products = curvature_along(
        problem, np.pad(directions, ((0, 0), (0, 1))), problem.centre
    )
    if problem.fit_intercept:  # The rounding of the means would pass for a faint direction.
        curvature -= np.outer(products[:, -1], products[:, -1])
    return curvature, products[:, :-1]


def curvature_along(problem: Problem, directions: Floats, shift: Floats) -> tuple[Floats, Floats]:
    """Do the work of `remeasure` for the columns `[X - shift, 1]`."""
    curvature, products = problem.source.sum(partial(direction_sums, directions, shift))
    ridge = directions * problem.penalty.l2
    return curvature / problem.weight + ridge @ directions.T, products / problem.weight + ridge


def direction_sums(directions: Floats, shift: Floats, block: Block) -> tuple[Floats, Floats]:
    """Return `V A'WA V'` and `V A'WA`, where A is the block's columns less `shift`, then ones.

    The columns are the features, followed by the targets if `shift` is that long.
    """
    width = block.features.shape[1]
    curvature, products = np.zeros((len(directions),) * 2), np.zeros(directions.shape)
    rows = max(BLOCK_CELLS // len(directions), width)
    for start in range(0, block.rows, rows):
        part = block.take(slice(start, start + rows))
        along = part.features.matvec(directions[:, :width], shift[:width]) + directions[:, -1:]
        targets = part.targets - shift[width:] if len(shift) > width else None
        if targets is not None:
            along += directions[:, width:-1] @ targets.T
        weighted = part.weigh(along)
        curvature += weighted @ along.T
        products[:, :width] += part.features.transpose_matvec(weighted, shift[:width])
        products[:, -1] += weighted.sum(axis=1)
        if targets is not None:
            products[:, width:-1] += weighted @ targets
    return curvature, products


def sampled_gram(problem: Problem) -> tuple[GramFactor, Floats] | None:
    """The Gram matrix of evenly spaced rows in float32, and the step to their own best fit.

    Leaving rows out can only lower the curvature, which is what proves the bound. Returns None
    if the sample misses a direction, such as a rare column, or float32 cannot resolve one.
    """
    source, width, scale = problem.source, problem.source.width, curvature_scale(problem)
    sizes = np.append(problem.scale[:-1], np.sqrt(problem.target_variance))
    if sizes.max() > 1e10 or sizes[sizes > 0].min(initial=1) < 1e-10:  # Squares must fit float32.
        return None
    stride = max(source.rows // (_SAMPLE_ROWS_PER_COLUMN * width), 1)
    sample = MappedSource(source, partial(Block.take, rows=slice(None, None, stride)))
    min_rows = source.rows_for_moments(source.rows // 2 or 1)
    moments = sample.sum(partial(Block.moments, precision=np.float32), min_rows)
    if not moments.weight:
        return None
    products = moments.products if problem.fit_intercept else moments.products_about(moments.mean)
    unit = ratio(np.ones(1), scale)
    scaled = products[:width, :width] * (unit / moments.weight)
    scaled *= unit[:, None]
    # Lowering the diagonal by the worst rounding keeps the matrix below the true one.
    rounding = FLOAT32_ROUNDING * np.sqrt(width) * np.maximum(scaled.diagonal(), 1)
    ridge = problem.penalty.l2[:-1] * unit**2
    scaled[np.diag_indices(width)] += np.where(scale > 0, ridge - rounding, 1)
    root = inverse_root(scaled)
    if root is None:
        return None
    root *= unit
    share = min(moments.weight / problem.weight, 1 - FLOAT32_ROUNDING)
    factor = GramFactor(scale, share, root)
    correlation = np.pad(products[width:, :width] / moments.weight, ((0, 0), (0, 1)))
    return factor, factor.solve(correlation)
