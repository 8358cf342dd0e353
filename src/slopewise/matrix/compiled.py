"""Large matrices, multiplied by kernels: dense, sparse, and tables with category codes."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

import numpy as np
from scipy import sparse

from slopewise.core.numeric import Floats, Integers, Numbers
from slopewise.kernels import long_rows, products
from slopewise.kernels.gram import THREADED_WIDTH, dense_gram, fold
from slopewise.kernels.panels import panel_gram
from slopewise.kernels.rows import DenseRows, SparseRows, StoredRows, TableRows
from slopewise.kernels.sparse_columns import take_columns
from slopewise.matrix.base import (
    FEW_COLUMNS,
    ArrayMatrix,
    Matrix,
    dense_row_gram,
    median_row,
    one_hot,
)

# From this many vectors on, BLAS repays the shifted copy of a dense block that it needs.
_VECTORS_FOR_BLAS = 8
_LONG_ROW = 128
_NO_WEIGHTS = np.empty(0)


def read_only(array: Numbers) -> Numbers:
    """Numba compiles a kernel again for read-only input, so all input is passed that way."""
    view = array.view(np.ndarray)
    view.flags.writeable = False
    return view


def vector(values: Floats | None) -> Floats:
    """Put a vector in the one form that kernels take. No vector becomes an empty one."""
    return read_only(_NO_WEIGHTS if values is None else np.ascontiguousarray(values, np.float64))


def column_gram(matrix: Matrix, targets: Floats, shift: Floats, weights: Floats | None) -> Floats:
    """Do the work of `Matrix.gram` for a few contiguous columns."""
    columns = list(map(vector, [*matrix.to_columns(), *targets.T]))
    return panel_gram(columns, shift, vector(weights))


class CompiledMatrix(Matrix):
    """The products of any matrix that kernels can read row by row."""

    _kernels: Any = products

    @abstractmethod
    def rows(self, shift: Floats) -> tuple[StoredRows, Floats | None]:
        """Return the rows for a kernel, and any part of `shift` that they do not subtract.

        Subtracting from a sparse column would fill it in, so the caller corrects for that part.
        """

    @property
    def has_contiguous_rows(self) -> bool:
        """Whether rows can be read in any order at full speed."""
        return True

    def suits_one_gram(self, targets: int) -> bool:
        rows, width = self.shape
        return self.cells * (self.cells / rows + 2 * targets) < 16 * width**2

    def matvec(self, coef: Floats, shift: Floats) -> Floats:
        rows, rest = self.rows(shift)
        result = np.empty((len(coef), self.shape[0]))
        for row, one_coef in zip(result, coef, strict=True):
            products.matvec(row, rows, vector(one_coef))
        if rest is not None:
            result -= (coef @ rest)[:, None]
        return result

    def transpose_matvec(self, factors: Floats, shift: Floats) -> Floats:
        rows, rest = self.rows(shift)
        sums = np.zeros((len(factors), self.shape[1]))
        for row, one_factors in zip(sums, factors, strict=True):
            products.transpose_matvec(row, rows, vector(one_factors))
        return sums if rest is None else sums - np.outer(factors.sum(axis=1), rest)

    def residual_sums(
        self, params: Floats, shift: Floats, targets: Floats, weights: Floats | None
    ) -> tuple[Floats, Floats]:
        rows, rest = self.rows(shift)
        coef, offsets = params[:, :-1], params[:, -1]
        if rest is not None:
            offsets = offsets - coef @ rest
        squares, sums = np.empty(len(params)), np.zeros(params.shape)
        for k, offset in enumerate(offsets):
            squares[k] = self._kernels.residual_sums(
                sums[k], rows, vector(coef[k]), offset, vector(targets[:, k]), vector(weights)
            )
        if rest is not None:
            sums[:, :-1] -= sums[:, -1:] * rest
        return squares, sums

    def column_sums(self, target: Floats, shift: Floats, weights: Floats | None) -> Floats:
        # A sparse row touches one cache line for a column; a dense row vectorises along them.
        sums = np.zeros((3, self.shape[1]), order="F" if self.is_sparse else "C")
        self._kernels.column_sums(sums, self.rows(shift)[0], vector(target), vector(weights))
        return sums

    def row_squares(self, factors: Floats, shift: Floats) -> Floats:
        rows, rest = self.rows(shift)
        squares = np.empty(self.shape[0])
        products.row_squares(squares, rows, vector(factors))
        if rest is not None:
            squares -= 2 * self.matvec((factors * rest)[None], shift)[0] + factors @ rest**2
        return squares

    def group_sums(
        self, groups: Integers, count: int, shift: Floats, weights: Floats | None
    ) -> Floats:
        """Return the weighted sums of `[X - shift, 1]` in `count` groups. Group -1 is left out."""
        rows, rest = self.rows(shift)
        sums = np.zeros((count, self.shape[1] + 1))
        products.group_sums(sums, rows, read_only(groups), vector(weights))
        if rest is not None and rest.any():
            sums[:, :-1] -= sums[:, -1:] * rest
        return sums

    def _sparse_gram(self, shift: Floats, weights: Floats | None, first: int) -> Floats:
        """Return the features' part of `gram`, leaving out each row's `first` entries."""
        half = np.zeros((len(shift) + 1, len(shift) + 1))
        rows = self.rows(shift[: self.shape[1]])[0]
        products.sparse_gram(half, rows, self.shape[0], first, vector(weights))
        fold(half)
        return half

    def _add_targets(
        self, gram: Floats, targets: Floats, shift: Floats, weights: Floats | None
    ) -> Floats:
        """Fill in the rows and columns of `gram` that belong to the targets and the ones."""
        width = self.shape[1]
        others = np.vstack([(targets - shift[width:]).T, np.ones(len(targets))])
        weighted = others if weights is None else others * weights
        gram[width:, :width] = self.transpose_matvec(weighted, shift[:width])
        gram[:width, width:] = gram[width:, :width].T
        gram[width:, width:] = weighted @ others.T
        return gram


class DenseMatrix(CompiledMatrix):
    """A dense array of any real type and layout. Kernels convert values as they read them."""

    def __init__(self, values: Numbers) -> None:
        self.values = values
        self.shape = values.shape
        native = values.dtype in (np.float32, np.float64) and values.flags.aligned
        self._row_major = native and values.strides[1] == values.itemsize
        self._column_major = native and not self._row_major and values.strides[0] == values.itemsize
        self._kernels = long_rows if values.shape[1] >= _LONG_ROW else products

    @property
    def has_contiguous_rows(self) -> bool:
        return self._row_major

    def suits_one_gram(self, targets: int) -> bool:
        return self.shape[1] + targets >= THREADED_WIDTH

    def take(self, rows: slice | Integers) -> DenseMatrix:
        return DenseMatrix(self.values[rows])

    def take_columns(self, columns: Integers) -> DenseMatrix:
        values = self.values
        return DenseMatrix(values[:, columns] if self._column_major else values.take(columns, 1))

    def to_array(self) -> Floats:
        return np.asarray(self.values, dtype=np.float64)

    def row_gram(self, factors: Floats, shift: Floats) -> Floats:
        return dense_row_gram(self.values, factors, shift)

    def _by_rows(self) -> Numbers:
        if self._row_major:
            return read_only(self.values)
        return read_only(np.require(self.values, np.float64, ["C", "A"]))

    def rows(self, shift: Floats) -> tuple[DenseRows, None]:
        return DenseRows(self._by_rows(), vector(shift)), None

    def matvec(self, coef: Floats, shift: Floats) -> Floats:
        if len(coef) >= _VECTORS_FOR_BLAS:
            return ArrayMatrix(self.values).matvec(coef, shift)
        if not self._column_major:
            return super().matvec(coef, shift)
        result, columns = np.zeros((len(coef), self.shape[0])), read_only(self.values.T)
        for row, one_coef in zip(result, coef, strict=True):
            products.column_major_matvec(row, columns, vector(shift), vector(one_coef))
        return result

    def transpose_matvec(self, factors: Floats, shift: Floats) -> Floats:
        if len(factors) >= _VECTORS_FOR_BLAS:
            return ArrayMatrix(self.values).transpose_matvec(factors, shift)
        if not self._column_major:
            return super().transpose_matvec(factors, shift)
        sums, columns = np.empty((len(factors), self.shape[1])), read_only(self.values.T)
        for row, one_factors in zip(sums, factors, strict=True):
            products.column_major_transpose_matvec(row, columns, vector(shift), vector(one_factors))
        return sums

    def residual_sums(
        self, params: Floats, shift: Floats, targets: Floats, weights: Floats | None
    ) -> tuple[Floats, Floats]:
        if self._column_major or len(params) >= _VECTORS_FOR_BLAS:
            return Matrix.residual_sums(self, params, shift, targets, weights)
        return super().residual_sums(params, shift, targets, weights)

    def gram(
        self, targets: Floats, shift: Floats, weights: Floats | None, precision: type = np.float64
    ) -> Floats:
        if self._column_major and len(shift) <= FEW_COLUMNS:
            return column_gram(self, targets, shift, weights)
        values = read_only(self.values)
        return dense_gram(values, vector(targets), vector(shift), vector(weights), precision)


class SparseMatrix(CompiledMatrix):
    """Compressed sparse rows with no repeated entry, plus `base` added to every row.

    A column that is never near zero is stored less a typical value, which goes in `base`.
    """

    is_sparse = True

    def __init__(self, stored: SparseRows, base: Floats) -> None:
        self.stored = stored
        self.base = base
        self.shape = len(stored.starts) - 1, len(base)

    @classmethod
    def from_csr(cls, matrix: Any, base: Floats | None = None) -> SparseMatrix:
        """Wrap a checked SciPy CSR matrix without copying it."""
        parts = matrix.data, matrix.indices, matrix.indptr
        stored = SparseRows(*(read_only(np.ascontiguousarray(part)) for part in parts))
        return cls(stored, np.zeros(matrix.shape[1]) if base is None else base)

    def to_csr(self) -> Any:
        """Return the stored part as a SciPy matrix."""
        values, columns, starts = self.stored
        used = slice(starts[0], starts[-1])
        return sparse.csr_array((values[used], columns[used], starts - starts[0]), self.shape)

    @property
    def cells(self) -> int:
        return int(self.stored.starts[-1] - self.stored.starts[0])

    def take(self, rows: slice | Integers) -> SparseMatrix:
        if not isinstance(rows, slice) or rows.step:
            return SparseMatrix.from_csr(self.to_csr()[rows], self.base)
        start, stop, _ = rows.indices(self.shape[0])
        starts = self.stored.starts[start : stop + 1]
        return SparseMatrix(self.stored._replace(starts=starts), self.base)

    def take_columns(self, columns: Integers) -> SparseMatrix:
        values, old_columns, starts = self.stored
        renumbered = np.full(self.shape[1], -1, np.int32)
        renumbered[columns] = np.arange(len(columns))
        room = self.cells + 1  # Only the pages that are written take memory.
        taken = SparseRows(
            np.empty(room, values.dtype), np.empty(room, old_columns.dtype), np.empty_like(starts)
        )
        take_columns(taken, self.stored, renumbered)
        return SparseMatrix(SparseRows(*map(read_only, taken)), self.base[columns])

    def transposed(self) -> SparseMatrix:
        """Return a copy of the stored values by columns, as the rows of their transpose."""
        return SparseMatrix.from_csr(self.to_csr().tocsc().T)

    def used_columns(self) -> Numbers:
        """Mark the columns that hold any value."""
        marks = self.base != 0
        products.mark_columns(marks, self.stored)
        return marks

    def renumbered(self, used: Integers) -> SparseMatrix:
        """Return `take_columns(used)` without copying the values, if no other column has any."""
        values, columns, starts = self.stored
        places = np.empty(self.shape[1], columns.dtype)
        places[used] = np.arange(len(used))
        span = slice(starts[0], starts[-1])
        stored = values[span], places.take(columns[span]), starts - starts[0]
        return SparseMatrix(SparseRows(*map(read_only, stored)), self.base[used])

    def to_array(self) -> Floats:
        return self.to_csr().toarray() + self.base

    def row_gram(self, factors: Floats, shift: Floats) -> Floats:
        stored, rest = self.to_csr().astype(np.float64), shift - self.base
        gram = (stored.multiply(factors).tocsr() @ stored.T).toarray()
        cross = stored @ (factors * rest) - (factors @ rest**2) / 2
        gram -= cross
        gram -= cross[:, None]
        return gram

    def typical(self, rows: Integers) -> Floats:
        return self.base

    def rows(self, shift: Floats) -> tuple[SparseRows, Floats | None]:
        return self.stored, None if shift is self.base else shift - self.base

    def gram(
        self, targets: Floats, shift: Floats, weights: Floats | None, precision: type = np.float64
    ) -> Floats:
        return self._add_targets(self._sparse_gram(shift, weights, 0), targets, shift, weights)


class TableMatrix(CompiledMatrix):
    """Numbers beside category codes, which stand for columns of zeros and ones."""

    def __init__(self, numbers: Floats, codes: Integers, width: int) -> None:
        self.numbers = numbers
        self.codes = codes
        self.shape = len(numbers), width

    @property
    def cells(self) -> int:
        return self.numbers.size + self.codes.size

    @property
    def has_contiguous_rows(self) -> bool:
        return self.numbers.flags.c_contiguous

    def take(self, rows: slice | Integers) -> TableMatrix:
        return TableMatrix(self.numbers[rows], self.codes[rows], self.shape[1])

    def take_columns(self, columns: Integers) -> TableMatrix:
        renumbered = np.full(self.shape[1] + 1, -1, self.codes.dtype)  # Code -1 reads the last.
        renumbered[columns] = np.arange(len(columns))
        numbers = self.numbers.take(columns[columns < self.numbers.shape[1]], axis=1)
        return TableMatrix(numbers, renumbered[self.codes], len(columns))

    def to_array(self) -> Floats:
        return one_hot(self.numbers, self.codes, self.shape[1])

    def split_category(self, levels: range) -> tuple[TableMatrix, Integers]:
        rows, categories = self.codes.shape
        groups, others = np.full(rows, -1, np.int32), np.full((rows, categories - 1), -1, np.int32)
        products.split_codes(groups, others, read_only(self.codes), levels.start, levels.stop)
        return TableMatrix(self.numbers, others, self.shape[1] - len(levels)), groups

    def typical(self, rows: Integers) -> Floats:
        return np.pad(median_row(self.numbers[rows]), (0, self.shape[1] - self.numbers.shape[1]))

    def rows(self, shift: Floats) -> tuple[TableRows, Floats]:
        rest = shift.copy()
        rest[: self.numbers.shape[1]] = 0
        return TableRows(read_only(self.numbers), vector(shift), read_only(self.codes)), rest

    def gram(
        self, targets: Floats, shift: Floats, weights: Floats | None, precision: type = np.float64
    ) -> Floats:
        count = self.numbers.shape[1]
        gram = self._sparse_gram(shift, weights, first=count)
        numbers = DenseMatrix(self.numbers).gram(targets[:, :0], shift[:count], weights)
        gram[:count, :count] = numbers[:-1, :-1]
        return self._add_targets(gram, targets, shift, weights)
