"""What the solvers need of a matrix, and the plain-array version of it.

Every product takes a `shift` and works on `X - shift`. Subtracting inside the product keeps the
digits of a column far from zero, such as a timestamp, without ever making a centred copy.
Vectors come in stacks, one row for each target.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import reduce
from operator import iadd

import numpy as np

from slopewise.core import threads
from slopewise.core.numeric import Floats, Integers, Numbers, row_dots

# Up to this many cells, array operations are done long before Numba could be imported.
SMALL_CELLS = 2**18
# Large enough to hide Python's overhead; small enough for Ctrl-C and for temporary copies.
BLOCK_CELLS = 2**20
# Up to this many separate columns are multiplied where they lie, sooner than they could be packed.
FEW_COLUMNS = 8


class Matrix(ABC):
    """Rows of features, however they are stored."""

    shape: tuple[int, int]
    is_sparse = False
    is_compilable = True  # False where kernels cannot read the values, as on a GPU.

    @property
    def cells(self) -> int:
        """The number of stored values, which is what a product costs."""
        return self.shape[0] * self.shape[1]

    def suits_one_gram(self, targets: int) -> bool:
        """Tell whether `gram` of all the rows beats merging those of a few blocks on threads."""
        return False

    @abstractmethod
    def take(self, rows: slice | Integers) -> Matrix:
        """Return some of the rows: a view for a slice, else a copy."""

    @abstractmethod
    def to_array(self) -> Floats:
        """Return the values as a dense array, which the caller must not write to."""

    def to_rows(self) -> Floats:
        """Return the values as a row-major array, for a kernel."""
        return np.ascontiguousarray(self.to_array())

    def to_columns(self) -> Sequence[Numbers]:
        """Return the columns one by one, which the caller must not write to."""
        return list(self.to_array().T)

    @abstractmethod
    def matvec(self, coef: Floats, shift: Floats) -> Floats:
        """Return `coef @ (X - shift).T`."""

    @abstractmethod
    def transpose_matvec(self, factors: Floats, shift: Floats) -> Floats:
        """Return `factors @ (X - shift)`."""

    @abstractmethod
    def gram(
        self, targets: Floats, shift: Floats, weights: Floats | None, precision: type = np.float64
    ) -> Floats:
        """Return `A' W A` for `A = [X, targets] - shift` with a last column of ones.

        The features' part of `shift` comes from `typical`. `precision=np.float32` allows
        faster products where seven digits are enough.
        """

    @abstractmethod
    def column_sums(self, target: Floats, shift: Floats, weights: Floats | None) -> Floats:
        """Return three rows: the weighted sums of `x`, `x**2` and `x * target`.

        Each `x` is a column less its `shift`, which comes from `typical`.
        """

    @abstractmethod
    def row_squares(self, factors: Floats, shift: Floats) -> Floats:
        """Return `(X - shift)**2 @ factors`."""

    def row_gram(self, factors: Floats, shift: Floats) -> Floats:
        """Return `(X - shift) @ diag(factors) @ (X - shift).T`."""
        return dense_row_gram(self.to_array(), factors, shift)

    def split_category(self, levels: range) -> tuple[Matrix, Integers]:
        """Return the other columns, and which of a category's `levels` each row has, or -1."""
        values = self.to_array()
        marks = values[:, levels.start : levels.stop]
        groups = np.where(marks.any(axis=1), marks.argmax(axis=1), -1).astype(np.int32)
        return ArrayMatrix(np.delete(values, levels, axis=1)), groups

    def take_columns(self, columns: Integers) -> Matrix:
        """Return a copy of some columns, which are given in rising order."""
        return ArrayMatrix(self.to_array().take(columns, axis=1))

    def unknown_variance(self, coef: Floats) -> Floats | float:
        """Return the variance of `matvec` where a row's values stand in for unknown ones."""
        return 0.0

    def typical(self, rows: Integers) -> Floats:
        """Return a shift near the middle of each column, judging by an odd number of rows.

        It is a value that occurs in the column, so a constant column shifts to exact zeros.
        """
        return median_row(self.take(rows).to_array())

    def residuals(self, params: Floats, shift: Floats, targets: Floats) -> Floats:
        """Return `targets - offset - (X - shift) @ coef`, where `params` is `[coef, offset]`."""
        return (targets.T - params[:, -1:]) - self.matvec(params[:, :-1], shift)

    def weighted_sums(self, factors: Floats, shift: Floats) -> Floats:
        """Return `factors @ [X - shift, 1]`."""
        total = factors.sum(axis=1, keepdims=True)
        return np.concatenate([self.transpose_matvec(factors, shift), total], axis=1)

    def residual_sums(
        self, params: Floats, shift: Floats, targets: Floats, weights: Floats | None
    ) -> tuple[Floats, Floats]:
        """Return `r' W r` and `[X - shift, 1]' W r` for the residuals `r`."""
        residuals = self.residuals(params, shift, targets)
        weighted = residuals if weights is None else residuals * weights
        return row_dots(weighted, residuals), self.weighted_sums(weighted, shift)


def dense_row_gram(values: Numbers, factors: Floats, shift: Floats) -> Floats:
    """Add up `Matrix.row_gram` over strips of columns, so that no whole copy is made."""
    rows, width = values.shape

    def strip_gram(start: int) -> Floats:
        columns = slice(start, start + step)
        strip = values[:, columns] - shift[columns]
        strip *= np.sqrt(factors[columns])
        return strip @ strip.T

    step = max(SMALL_CELLS // rows, 512)
    return reduce(iadd, threads.ordered_map(strip_gram, range(0, width, step)))


def median_row(rows: Floats) -> Floats:
    """Return each column's middle value. `np.median` takes ten times as long on a few rows."""
    return np.sort(rows, axis=0)[len(rows) // 2]


class ArrayMatrix(Matrix):
    """A small dense matrix, multiplied by array operations."""

    def __init__(self, values: Numbers) -> None:
        self.values = np.asarray(values, dtype=np.float64)
        self.shape = self.values.shape

    def take(self, rows: slice | Integers) -> ArrayMatrix:
        return ArrayMatrix(self.values[rows])

    def to_array(self) -> Floats:
        return self.values

    def typical(self, rows: Integers) -> Floats:
        return median_row(self.values.take(rows, axis=0))

    def matvec(self, coef: Floats, shift: Floats) -> Floats:
        return coef @ (self.values - shift if np.count_nonzero(shift) else self.values).T

    def transpose_matvec(self, factors: Floats, shift: Floats) -> Floats:
        return factors @ (self.values - shift)

    def gram(
        self, targets: Floats, shift: Floats, weights: Floats | None, precision: type = np.float64
    ) -> Floats:
        rows, width = self.shape
        columns = np.empty((len(shift) + 1, rows))
        columns[:width], columns[width:-1], columns[-1] = self.values.T, targets.T, 1
        columns[:-1] -= shift[:, None]
        if weights is not None:
            columns *= np.sqrt(weights)
        return columns.dot(columns.T)

    def column_sums(self, target: Floats, shift: Floats, weights: Floats | None) -> Floats:
        shifted = self.values - shift
        weighted = shifted if weights is None else shifted * weights[:, None]
        return np.stack([weighted.sum(axis=0), (weighted * shifted).sum(axis=0), target @ weighted])

    def row_squares(self, factors: Floats, shift: Floats) -> Floats:
        return (self.values - shift) ** 2 @ factors


def one_hot(numbers: Floats, codes: Integers, width: int) -> Floats:
    """Write a few rows of a table out in full."""
    values = np.zeros((len(numbers), width + 1))  # Code -1 lands in the spare last column.
    values[:, : numbers.shape[1]] = numbers
    np.put_along_axis(values, codes, 1.0, axis=1)
    return values[:, :-1]
