"""Matrices that only tables need: separate columns, and rows that average over levels."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from slopewise.core import threads
from slopewise.core.numeric import Floats, Integers, Numbers, Rows
from slopewise.matrix.base import BLOCK_CELLS, FEW_COLUMNS, SMALL_CELLS, ArrayMatrix, Matrix
from slopewise.matrix.wrapping import dense_matrix

CACHED_CELLS = 2**17


def row_slices(rows: int, step: int) -> list[slice]:
    step = max(step, 1)
    return [slice(start, start + step) for start in range(0, rows, step)]


def stack_rows(columns: Sequence[Numbers], rows: Rows, length: int, dtype: type) -> Numbers:
    """Copy some rows of columns of this `length` into a row-major array, a cacheful at a time."""
    if isinstance(rows, slice):
        columns, length = [column[rows] for column in columns], len(range(length)[rows])
    else:
        length = len(rows)
    stacked: Numbers = np.empty((length, len(columns)), dtype)

    def fill(span: slice) -> None:
        wanted = span if isinstance(rows, slice) else rows[span]
        for position, column in enumerate(columns):
            stacked[span, position] = column[wanted]

    spans = row_slices(length, max(CACHED_CELLS // max(len(columns), 1), 1024))
    list(threads.ordered_map(fill, spans) if len(spans) > 2 else map(fill, spans))
    return stacked


def column_matrix(columns: Sequence[Numbers]) -> Matrix:
    """Wrap columns of equal length without copying large ones."""
    if len(columns) * len(columns[0]) <= SMALL_CELLS:
        return ArrayMatrix(np.array(columns, np.float64).T)
    whole = _common_array(columns)
    return ColumnMatrix(columns) if whole is None else dense_matrix(whole)


def _common_array(columns: Sequence[Numbers]) -> Numbers | None:
    """Return the 2-D array of which these are evenly spaced columns, as pandas often has them."""
    first = columns[0]
    steps = np.diff([column.ctypes.data for column in columns])
    alike = all(
        column.base is first.base and (column.dtype, column.strides) == (first.dtype, first.strides)
        for column in columns
    )
    if not alike or (steps != steps[:1]).any():
        return None
    step = int(steps[0]) if len(steps) else first.itemsize
    return as_strided(first, (len(first), len(columns)), (first.strides[0], step), writeable=False)


class ColumnMatrix(Matrix):
    """Columns that lie apart in memory. A product joins them, a block of rows at a time."""

    def __init__(self, columns: Sequence[Numbers], rows: range | None = None) -> None:
        self._columns = columns
        self._rows = range(len(columns[0])) if rows is None else rows
        self.shape = len(self._rows), len(columns)
        self._is_block = len(self._rows) < len(columns[0])
        self._block: Matrix | None = None

    def take(self, rows: slice | Integers) -> Matrix:
        if isinstance(rows, slice):
            return ColumnMatrix(self._columns, self._rows[rows])
        return dense_matrix(np.array([column[rows] for column in self.to_columns()], np.float64).T)

    def to_columns(self) -> list[Numbers]:
        rows = slice(self._rows.start, self._rows.stop, self._rows.step)
        return [column[rows] for column in self._columns]

    def to_array(self) -> Floats:
        return np.concatenate(self.to_columns(), dtype=np.float64).reshape(self.shape[::-1]).T

    def _joined(self) -> Matrix:
        """Return the rows as one array. A block keeps it, but the whole table must not."""
        joined = self._block or dense_matrix(self.to_array())
        if self._is_block:
            self._block = joined
        return joined

    def typical(self, rows: Integers) -> Floats:
        is_joined = self._is_block and self.shape[1] >= FEW_COLUMNS
        return self._joined().typical(rows) if is_joined else super().typical(rows)

    def to_rows(self) -> Floats:
        return stack_rows(self.to_columns(), slice(None), self.shape[0], np.float64)

    def take_columns(self, columns: Integers) -> Matrix:
        views = self.to_columns()
        return dense_matrix(np.array([views[column] for column in columns], np.float64).T)

    def matvec(self, coef: Floats, shift: Floats) -> Floats:
        """Leave this one to BLAS, which is as quick, so that predicting never waits for Numba."""
        products = np.empty((len(coef), self.shape[0]))
        for span in row_slices(self.shape[0], max(CACHED_CELLS // self.shape[1], 4096)):
            values = self.take(span).to_array()
            if shift.any():
                values -= shift
            np.matmul(coef, values.T, out=products[:, span])
        return products

    def transpose_matvec(self, factors: Floats, shift: Floats) -> Floats:
        return self._joined().transpose_matvec(factors, shift)

    def residual_sums(
        self, params: Floats, shift: Floats, targets: Floats, weights: Floats | None
    ) -> tuple[Floats, Floats]:
        return self._joined().residual_sums(params, shift, targets, weights)

    def gram(
        self, targets: Floats, shift: Floats, weights: Floats | None, precision: type = np.float64
    ) -> Floats:
        if len(shift) > FEW_COLUMNS:
            return self._joined().gram(targets, shift, weights, precision)
        from slopewise.matrix.compiled import column_gram

        return column_gram(self, targets, shift, weights)

    def column_sums(self, target: Floats, shift: Floats, weights: Floats | None) -> Floats:
        return self._joined().column_sums(target, shift, weights)

    def row_squares(self, factors: Floats, shift: Floats) -> Floats:
        return self._joined().row_squares(factors, shift)


class AveragedMatrix(Matrix):
    """`known + unseen @ averages`: a level unseen in training is the average of the others.

    `unseen` has a column, and `averages` a row, for each category.
    """

    def __init__(self, known: Matrix, unseen: Numbers, averages: Floats) -> None:
        self._known, self._unseen, self._averages = known, unseen, averages
        self.shape = known.shape

    @property
    def cells(self) -> int:
        return self._known.cells

    def take(self, rows: slice | Integers) -> AveragedMatrix:
        return AveragedMatrix(self._known.take(rows), self._unseen[rows], self._averages)

    def to_array(self) -> Floats:
        return self._known.to_array() + self._unseen @ self._averages

    def typical(self, rows: Integers) -> Floats:
        return self._known.typical(rows)

    def matvec(self, coef: Floats, shift: Floats) -> Floats:
        return self._known.matvec(coef, shift) + (coef @ self._averages.T) @ self._unseen.T

    def unknown_variance(self, coef: Floats) -> Floats:
        """A new level is taken to differ from the average as much as the known ones do."""
        spread = coef**2 @ self._averages.T - (coef @ self._averages.T) ** 2
        return np.maximum(spread, 0) @ self._unseen.T

    def transpose_matvec(self, factors: Floats, shift: Floats) -> Floats:
        return (
            self._known.transpose_matvec(factors, shift) + factors @ self._unseen @ self._averages
        )

    def gram(
        self, targets: Floats, shift: Floats, weights: Floats | None, precision: type = np.float64
    ) -> Floats:
        gram = np.zeros((len(shift) + 1, len(shift) + 1))
        for span in row_slices(self.shape[0], BLOCK_CELLS // self.shape[1]):
            dense = ArrayMatrix(self.take(span).to_array())
            gram += dense.gram(targets[span], shift, None if weights is None else weights[span])
        return gram

    def _added_squares(self, shift: Floats) -> Floats:
        """What each average adds to a squared entry. `known` is zero wherever it applies."""
        return self._averages * (self._averages - 2 * shift)

    def column_sums(self, target: Floats, shift: Floats, weights: Floats | None) -> Floats:
        weighted = self._unseen if weights is None else self._unseen * weights[:, None]
        totals, averages = weighted.sum(axis=0), self._averages
        added = totals @ averages, totals @ self._added_squares(shift), target @ weighted @ averages
        return self._known.column_sums(target, shift, weights) + added

    def row_squares(self, factors: Floats, shift: Floats) -> Floats:
        added = self._unseen @ (self._added_squares(shift) @ factors)
        return self._known.row_squares(factors, shift) + added
