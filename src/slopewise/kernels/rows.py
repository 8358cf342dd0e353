"""Three ways to store rows, behind one interface, so that each kernel is written once.

`span(i)` is the range of positions that row `i` occupies, `entry(i, position)` is the column
and the value there, and `fetch(i)` starts loading the row into the cache. `locate(i)` does that
for whatever `fetch` must read to find the row.
"""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from slopewise.core.numeric import Floats, Integers, Numbers
from slopewise.kernels.compiler import bridge, inlined
from slopewise.kernels.intrinsics import CACHE_LINE_BYTES, element, prefetch

_FETCHED_LINES = 16  # The processor's own prefetcher follows a longer row from here.


@inlined
def _fetch_run(array: Numbers, i: int, start: int, stop: int) -> None:
    step = CACHE_LINE_BYTES // array.itemsize
    for j in range(start, min(stop, start + _FETCHED_LINES * step), step):
        prefetch(array, i, j)
    prefetch(array, i, stop - 1)


class DenseRows(NamedTuple):
    """Contiguous rows, each read as `row - shift`."""

    values: Numbers
    shift: Floats

    def span(self, i: int) -> tuple[int, int]:
        return 0, self.values.shape[1]

    def entry(self, i: int, position: int) -> tuple[Any, float]:
        return position, element(self.values, i, position) - self.shift[position]

    def fetch(self, i: int) -> None:
        _fetch_run(self.values, i, 0, self.values.shape[1])

    def locate(self, i: int) -> None:
        pass


class SparseRows(NamedTuple):
    """Compressed sparse rows. Unsigned indices spare Numba its check for negative ones."""

    values: Numbers
    columns: Integers
    starts: Integers

    def span(self, i: int) -> tuple[Any, Any]:
        return np.intp(self.starts[i]), np.intp(self.starts[i + 1])

    def entry(self, i: int, position: int) -> tuple[Any, float]:
        place = np.uintp(position)
        return np.uintp(self.columns[place]), np.float64(self.values[place])

    def fetch(self, i: int) -> None:
        _fetch_run(self.values, 0, self.starts[i], self.starts[i + 1])
        _fetch_run(self.columns, 0, self.starts[i], self.starts[i + 1])

    def locate(self, i: int) -> None:
        prefetch(self.starts, 0, i)


class TableRows(NamedTuple):
    """Numbers, read as `row - shift`, then the column of each category's level, or -1."""

    numbers: Floats
    shift: Floats
    codes: Integers

    def span(self, i: int) -> tuple[int, int]:
        return 0, self.numbers.shape[1] + self.codes.shape[1]

    def entry(self, i: int, position: int) -> tuple[Any, float]:
        if position < self.numbers.shape[1]:
            return np.uintp(position), self.numbers[i, position] - self.shift[position]
        code = self.codes[i, np.uintp(position - self.numbers.shape[1])]
        return np.uintp(max(code, 0)), 1.0 if code >= 0 else 0.0

    def fetch(self, i: int) -> None:
        prefetch(self.numbers, i, 0)
        prefetch(self.codes, i, 0)

    def locate(self, i: int) -> None:
        pass


StoredRows: TypeAlias = DenseRows | SparseRows | TableRows


@bridge
def span(rows: StoredRows, i: int) -> tuple[int, int]:
    return rows.span(i)


@bridge
def entry(rows: StoredRows, i: int, position: int) -> tuple[int, float]:
    return rows.entry(i, position)


@bridge
def fetch(rows: StoredRows, i: int) -> None:
    rows.fetch(i)


@bridge
def locate(rows: StoredRows, i: int) -> None:
    rows.locate(i)


@inlined
def dot(rows: StoredRows, i: int, vector: Floats) -> float:
    """Return `row i . vector`."""
    total = 0.0
    start, stop = span(rows, i)
    for position in range(start, stop):
        j, value = entry(rows, i, position)
        total += value * vector[j]
    return total


@inlined
def add_row(total: Floats, rows: StoredRows, i: int, factor: float) -> None:
    """Add `factor * row i` to `total`."""
    start, stop = span(rows, i)
    for position in range(start, stop):
        j, value = entry(rows, i, position)
        total[j] += factor * value


@inlined
def weight_of(weights: Floats, i: int) -> float:
    """An empty array stands for equal weights, so that one compiled kernel serves both."""
    return weights[i] if len(weights) else 1.0
