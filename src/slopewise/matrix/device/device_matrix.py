"""A dense matrix on a device. Its products are summed there, in float64 whatever its type."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from operator import add
from typing import Any, NoReturn

import numpy as np

from slopewise.core.numeric import Floats, Integers, row_dots
from slopewise.matrix.base import Matrix
from slopewise.matrix.device.row_values import RowValues, refuse_host_copy

# Each product makes a shifted float64 copy of this many cells at a time: 256 MB.
STRIP_CELLS = 2**25


class DeviceMatrix(Matrix):
    """Whatever it returns for each row is `RowValues`, and it takes those in place of arrays."""

    is_compilable = False

    def __init__(self, values: RowValues) -> None:
        self.values = values
        self.shape = values.shape[0], values.shape[1]

    def take(self, rows: slice | Integers) -> DeviceMatrix:
        return DeviceMatrix(self.values[rows])

    def take_columns(self, columns: Integers) -> DeviceMatrix:
        return DeviceMatrix(self.values[:, columns])

    def to_array(self) -> Floats:
        return self.values.astype(np.float64).to_host()

    def to_rows(self) -> NoReturn:
        refuse_host_copy()

    def _strips(self, shift: Floats) -> Iterator[tuple[slice, Any]]:
        """Yield spans of the rows, each with `X - shift` there."""
        step = max(STRIP_CELLS // self.shape[1], 1)
        for start in range(0, max(self.shape[0], 1), step):
            rows = slice(start, start + step)
            yield rows, self.values[rows] - shift

    def matvec(self, coef: Floats, shift: Floats) -> Floats:
        return np.concatenate([coef @ strip.T for _, strip in self._strips(shift)], axis=1)

    def transpose_matvec(self, factors: Floats, shift: Floats) -> Floats:
        return reduce(add, (factors[:, rows] @ strip for rows, strip in self._strips(shift)))

    def residual_sums(
        self, params: Floats, shift: Floats, targets: Floats, weights: Floats | None
    ) -> tuple[Floats, Floats]:
        squares, sums = np.zeros(len(params)), np.zeros(params.shape)
        for rows, strip in self._strips(shift):  # One copy serves both products.
            residuals = (targets[rows].T - params[:, -1:]) - params[:, :-1] @ strip.T
            weighted = residuals if weights is None else residuals * weights[rows]
            squares += row_dots(weighted, residuals)
            sums[:, :-1] += weighted @ strip
            sums[:, -1] += weighted.sum(axis=1)
        return squares, sums

    def gram(
        self, targets: Floats, shift: Floats, weights: Floats | None, precision: type = np.float64
    ) -> Floats:
        # `precision` is passed over: a GPU may multiply float32 with too few digits for a proof.
        width, gram = self.shape[1], np.zeros((len(shift) + 1,) * 2)
        for rows, strip in self._strips(shift[:width]):
            others = targets[rows] - shift[width:]
            others = np.concatenate([others, np.ones_like(strip[:, :1])], axis=1)
            if weights is not None:
                roots = np.sqrt(weights[rows])[:, None]
                strip, others = strip * roots, others * roots
            gram[:width, :width] += strip.T @ strip
            gram[width:, :width] += others.T @ strip
            gram[width:, width:] += others.T @ others
        gram[:width, width:] = gram[width:, :width].T
        return gram

    def column_sums(self, target: Floats, shift: Floats, weights: Floats | None) -> Floats:
        sums = np.zeros((3, self.shape[1]))
        for rows, strip in self._strips(shift):
            weighted = strip if weights is None else strip * weights[rows][:, None]
            sums += weighted.sum(axis=0), (weighted * strip).sum(axis=0), target[rows] @ weighted
        return sums

    def row_squares(self, factors: Floats, shift: Floats) -> Floats:
        return np.concatenate([(strip * strip) @ factors for _, strip in self._strips(shift)])
