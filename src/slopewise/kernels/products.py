"""Products of a block of rows with vectors. Each kernel adds to or fills its first argument."""

from __future__ import annotations

from slopewise.core.numeric import Floats, Integers, Numbers
from slopewise.kernels.compiler import kernel
from slopewise.kernels.intrinsics import element
from slopewise.kernels.rows import SparseRows, StoredRows, add_row, dot, entry, span, weight_of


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

    A pair lands on one side of the diagonal only, so the caller adds the transpose.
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
def repeats_a_column(last_row_seen: Integers, rows: SparseRows) -> bool:
    """Tell whether any row stores one column twice. `last_row_seen` starts at -1."""
    for i in range(len(rows.starts) - 1):
        start, stop = span(rows, i)
        descents = 0
        for position in range(start + 1, stop):
            descents += entry(rows, i, position)[0] <= entry(rows, i, position - 1)[0]
        if descents:
            for position in range(start, stop):
                j = entry(rows, i, position)[0]
                if last_row_seen[j] == i:
                    return True
                last_row_seen[j] = i
    return False
