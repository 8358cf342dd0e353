"""Products of a sparse matrix that serve eight vectors for about the price of two."""

from __future__ import annotations

from weakref import WeakKeyDictionary

import numpy as np

from slopewise.core.numeric import Floats
from slopewise.kernels import coordinate_sweep
from slopewise.kernels.lanes import WIDE_LANES, lane_table
from slopewise.kernels.rows import SparseRows
from slopewise.matrix.compiled import SparseMatrix, vector

# The folds of a cross-validation share a matrix, and so its columns, which last as long as it does.
_columns: WeakKeyDictionary[SparseMatrix, SparseRows] = WeakKeyDictionary()


def stored_columns(matrix: SparseMatrix) -> SparseRows:
    """Return a copy of the stored values by columns, as the rows of their transpose."""
    if matrix not in _columns:
        _columns[matrix] = matrix.transposed().stored
    return _columns[matrix]


def as_lanes(vectors: Floats) -> Floats:
    """Lay up to eight vectors side by side. The last of them fills any spare lanes."""
    table = lane_table(vectors.shape[1])
    table[:, : len(vectors)], table[:, len(vectors) :] = vectors.T, vectors[-1, :, None]
    return table


def residual_sums(
    matrix: SparseMatrix, params: Floats, shift: Floats, targets: Floats, weights: Floats | None
) -> tuple[Floats, Floats]:
    """Return what `Matrix.residual_sums` does."""
    rest, result = shift - matrix.base, np.empty((len(params), params.shape[1] + 1))
    for first in range(0, len(params), WIDE_LANES):
        fits = slice(first, first + WIDE_LANES)
        table, sums = as_lanes(params[fits]), lane_table(result.shape[1])
        table[-1] -= rest @ table[:-1]
        actual = as_lanes(targets.T[fits])
        coordinate_sweep.residual_sums(sums, matrix.stored, table, actual, vector(weights))
        result[fits] = sums.T[: len(params) - first]
    result[:, :-2] -= result[:, -2:-1] * rest
    return result[:, -1], result[:, :-1]
