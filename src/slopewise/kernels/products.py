"""Products of a block of rows with vectors. Each kernel adds to or fills its first argument."""

from __future__ import annotations

from typing import Any

import numpy as np

from slopewise.core.numeric import Floats, Integers, Numbers
from slopewise.kernels.compiler import inlined, kernel
from slopewise.kernels.intrinsics import element
from slopewise.kernels.rows import (
    SparseRows,
    StoredRows,
    add_row,
    dot,
    entry,
    fetch,
    locate,
    span,
    weight_of,
)

# How many rows ahead a scattered read is announced.
_AHEAD = 4


@kernel
def matvec(products: Floats, rows: StoredRows, coef: Floats) -> None:
    """`X @ coef`."""
    for i in range(len(products)):
        products[i] = dot(rows, i, coef)


@kernel
def transpose_matvec(sums: Floats, rows: StoredRows, factors: Floats) -> None:
    """`X' @ factors`."""
    for i in range(len(factors)):
        add_row(sums, rows, i, factors[i])


@kernel
def residual_sums(
    sums: Floats, rows: StoredRows, coef: Floats, offset: float, targets: Floats, weights: Floats
) -> float:
    """`[X, 1]' W r` for `r = targets - offset - X @ coef`, reading X once. Returns `r' W r`."""
    total = squares = 0.0
    for i in range(len(targets)):
        residual = (targets[i] - offset) - dot(rows, i, coef)
        weighted = weight_of(weights, i) * residual
        add_row(sums, rows, i, weighted)
        total += weighted
        squares += weighted * residual
    sums[-1] = total
    return squares


@kernel
def column_sums(sums: Floats, rows: StoredRows, targets: Floats, weights: Floats) -> None:
    """For each column x, the weighted sums of x, of x squared and of x times the target."""
    for i in range(len(targets)):
        weight, target = weight_of(weights, i), targets[i]
        start, stop = span(rows, i)
        for position in range(start, stop):
            j, value = entry(rows, i, position)
            weighted = weight * value
            sums[0, j] += weighted
            sums[1, j] += weighted * value
            sums[2, j] += weighted * target


@kernel
def row_squares(squares: Floats, rows: StoredRows, factors: Floats) -> None:
    """`X**2 @ factors`."""
    for i in range(len(squares)):
        total = 0.0
        start, stop = span(rows, i)
        for position in range(start, stop):
            j, value = entry(rows, i, position)
            total += value * value * factors[j]
        squares[i] = total


@kernel
def sparse_gram(gram: Floats, rows: StoredRows, count: int, first: int, weights: Floats) -> None:
    """`X' W X` over the entries of each row from the `first` on, each pair of entries once.

    A pair lands on one side of the diagonal only, so the caller folds the matrix.
    """
    for i in range(count):
        weight = weight_of(weights, i)
        start, stop = span(rows, i)
        for position in range(start + first, stop):
            j, value = entry(rows, i, position)
            weighted = weight * value
            for earlier in range(start, position):
                k, other = entry(rows, i, earlier)
                gram[j, k] += weighted * other
            gram[j, j] += weighted * value / 2


@inlined
def _add_gram_row(
    sums: Floats, rows: SparseRows, columns: SparseRows, j: int, weights: Floats
) -> None:
    """Row `j` of `X' W X`, given X by columns too. Unlike the whole matrix, it stays in cache."""
    start, stop = span(columns, j)
    for position in range(start, stop):
        if position + 2 * _AHEAD < stop:
            locate(rows, _row_at(columns, j, position + 2 * _AHEAD))
        if position + _AHEAD < stop:
            fetch(rows, _row_at(columns, j, position + _AHEAD))
        i, value = _row_at(columns, j, position), entry(columns, j, position)[1]
        add_row(sums, rows, i, weight_of(weights, i) * value)


@inlined
def _row_at(columns: SparseRows, j: int, position: int) -> Any:
    return np.intp(entry(columns, j, position)[0])


@kernel
def scaled_gram_rows(
    strip: Numbers,
    sums: Floats,
    first: int,
    rows: SparseRows,
    columns: SparseRows,
    weights: Floats,
    unit: Floats,
    less: Floats,
    more: Floats,
) -> None:
    """Rows of `X' W X * outer(unit, unit) - outer(less, less) + outer(more, more)`.

    They begin at row `first`, and are as long as `strip` is wide. `sums` is room for a whole one.
    """
    for line in range(len(strip)):
        j = first + line
        sums[:] = 0
        _add_gram_row(sums, rows, columns, j, weights)
        for k in range(strip.shape[1]):
            strip[line, k] = sums[k] * unit[k] * unit[j] - less[k] * less[j] + more[k] * more[j]


@kernel
def group_sums(sums: Floats, rows: StoredRows, groups: Integers, weights: Floats) -> None:
    """For each group, the weighted sum of `[row, 1]` over its rows. Group -1 is left out."""
    for i in range(len(groups)):
        if groups[i] >= 0:
            add_row(sums[groups[i]], rows, i, weight_of(weights, i))
            sums[groups[i], -1] += weight_of(weights, i)


@kernel
def split_codes(groups: Integers, others: Integers, codes: Integers, start: int, stop: int) -> None:
    """Renumber the codes from `start` to `stop`, and the others, into arrays that hold -1."""
    for i in range(len(codes)):
        count = 0
        for code in codes[i]:
            if start <= code < stop:
                groups[i] = code - start
            elif code >= 0:
                others[i, count] = code if code < start else code - (stop - start)
                count += 1


@kernel
def column_major_matvec(products: Floats, columns: Numbers, shift: Floats, coef: Floats) -> None:
    """`(X - shift) @ coef`, where `columns` is `X'`."""
    for j in range(len(columns)):
        origin, factor = shift[j], coef[j]
        for i in range(len(products)):
            products[i] += (element(columns, j, i) - origin) * factor


@kernel
def column_major_transpose_matvec(
    sums: Floats, columns: Numbers, shift: Floats, factors: Floats
) -> None:
    """`(X - shift)' @ factors`, where `columns` is `X'`."""
    for j in range(len(columns)):
        origin, total = shift[j], 0.0
        for i in range(len(factors)):
            total += (element(columns, j, i) - origin) * factors[i]
        sums[j] = total


@kernel
def mark_columns(marks: Numbers, rows: SparseRows) -> None:
    """Mark the columns in which any value is stored."""
    for position in range(rows.starts[0], rows.starts[-1]):
        marks[entry(rows, 0, position)[0]] = True


@kernel
def repeats_a_column(last_row_seen: Integers, rows: SparseRows) -> bool:
    """Tell whether any row stores one column twice. `last_row_seen` counts from 1."""
    for i in range(len(rows.starts) - 1):
        start, stop = span(rows, i)
        descents = 0
        for position in range(start + 1, stop):
            descents += entry(rows, i, position)[0] <= entry(rows, i, position - 1)[0]
        if descents:
            for position in range(start, stop):
                j = entry(rows, i, position)[0]
                if last_row_seen[j] == i + 1:
                    return True
                last_row_seen[j] = i + 1
    return False
