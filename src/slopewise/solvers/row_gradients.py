"""Conjugate gradients on the rows' side, for ridge on sparse data with many columns to a row.

With Z as in `row_space`, the multipliers solve `(I + Z Z') u = y`, so a step handles short vectors.
A few common columns C, such as frequent words, make the large eigenvalues of that matrix. The
preconditioner is `D + C C'`, with D the diagonal of the rest, and Woodbury's identity inverts it.
"""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from slopewise.core import progress
from slopewise.core.numeric import Floats, ratio, row_dots
from slopewise.linalg.cholesky import inverse_root
from slopewise.problem.problem import Problem
from slopewise.sources.block import Block
from slopewise.sources.memory import MemorySource

# The squared residual is the duality gap. This share of the objective is below the default `tol`.
_GAP = 2e-11
_MAX_COMMON = 1024


class RowGradients:
    """Solves with `I + Z Z'`, for `Z = diag(roots) (X - centre) diag(sqrt(units))`."""

    def __init__(
        self, problem: Problem, block: Block, roots: Floats, units: Floats, max_steps: int
    ) -> None:
        self._source, self._max_steps = problem.source, max_steps
        self._rows = MemorySource(Block(block.features, block.targets))
        self._roots, self._units = roots, units
        # Centring the columns is projecting off the constant, which is cheaper on this side.
        self._constant = roots * problem.fit_intercept
        features = block.features
        self._shift = features.typical(np.arange(1)) if problem.fit_intercept else problem.centre

        sizes = units * problem.scale[:-1] ** 2
        common = np.flatnonzero(sizes > sizes.sum() / block.rows)
        most = min(math.isqrt(features.cells) // 2, _MAX_COMMON)
        common = np.sort(common[np.argsort(-sizes[common])[:most]])
        others = units.copy()
        others[common] = 0
        self._diagonal = 1 + roots**2 * np.maximum(features.row_squares(others, self._shift), 0)
        self._common = features.take_columns(common)
        self._origin = self._common.typical(np.arange(1))
        weights = roots**2 / self._diagonal
        gram = self._common.gram(block.targets[:, :0], self._origin, weights)[:-1, :-1]
        self._root = inverse_root(gram + np.diag(1 / units[common])) if len(common) else None

    def __call__(self, wanted: Floats) -> Floats | None:
        """Return the solution for each row of `wanted`, or None if the steps run out."""
        solution, residual = np.zeros(wanted.shape), wanted.copy()
        direction: Floats = np.zeros(wanted.shape)
        before: Floats = np.zeros(len(wanted))
        for step in range(self._max_steps):
            if (row_dots(residual, residual) <= _GAP * row_dots(solution, wanted)).all():
                return solution
            progress.report(f"Step {step:,} on the rows' side")
            downhill = self._precondition(residual)
            size = row_dots(residual, downhill)
            direction, before = downhill + ratio(size, before)[:, None] * direction, size
            product = self._product(direction)
            length = ratio(size, row_dots(direction, product))[:, None]
            solution += length * direction
            residual -= length * product
        return None

    def _centred(self, vectors: Floats) -> Floats:
        return vectors - np.outer(vectors @ self._constant, self._constant)

    def _precondition(self, residual: Floats) -> Floats:
        scaled = residual / self._diagonal
        if (root := self._root) is not None:
            sums = self._common.transpose_matvec(scaled * self._roots, self._origin)
            fitted = self._common.matvec((sums @ root.T) @ root, self._origin)
            scaled -= fitted * self._roots / self._diagonal
        return self._centred(scaled)

    def _product(self, vectors: Floats) -> Floats:
        self._source.passes += 2
        coef = self._rows.sum(partial(_column_sums, vectors * self._roots, self._shift))
        coef *= self._units
        fitted = self._rows.sum(lambda block: [block.features.matvec(coef, self._shift)])
        return vectors + self._centred(np.hstack(fitted) * self._roots)


def _column_sums(factors: Floats, shift: Floats, block: Block) -> Floats:
    own = factors[:, block.start : block.start + block.rows]
    return block.features.transpose_matvec(own, shift)
