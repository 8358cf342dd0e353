"""Columns that lie apart in memory, read in *panels* of four."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement
from typing import Any, TypeAlias

import numpy as np

from slopewise.core.numeric import Floats
from slopewise.kernels.compiler import inlined, kernel
from slopewise.kernels.lanes import LANES, add_scaled, lanes, load, store
from slopewise.kernels.rows import weight_of

Panel: TypeAlias = tuple[Floats, ...]

# Summing this many rows on their own, before they join the total, keeps the rounding small.
_RUN = 256


def padded(width: int) -> int:
    """Round a number of columns up to whole panels."""
    return -(-width // LANES) * LANES


def as_panels(columns: Sequence[Floats], shift: Floats) -> Iterator[tuple[int, Panel, Floats]]:
    """Yield each panel's position, its columns, and all the shifts. The last column is repeated."""
    filled = np.arange(padded(len(columns))).clip(max=len(columns) - 1)
    for first in range(0, len(filled), LANES):
        yield first, tuple(columns[j] for j in filled[first : first + LANES]), shift[None, filled]


@inlined
def zeros() -> Any:
    return lanes(0.0, 0.0, 0.0, 0.0)


@inlined
def add_to(table: Floats, i: int, j: int, factor: float, values: Any) -> None:
    """Add `factor * values` to `table[i, j : j + 4]`."""
    store(table, i, j, add_scaled(load(table, i, j), factor, values))


@inlined
def panel_row(panel: Panel, i: int, shift: Any) -> Any:
    """Read a row of a panel, less its shifts."""
    return add_scaled(lanes(panel[0][i], panel[1][i], panel[2][i], panel[3][i]), -1.0, shift)


def panel_gram(columns: Sequence[Floats], shift: Floats, weights: Floats) -> Floats:
    """Return `A' W A` for `A = columns - shift` with a last column of ones, copying none."""
    width, panels = len(columns), list(as_panels(columns, shift))
    products, sums = np.zeros((padded(width),) * 2), np.zeros((2, padded(width)))
    for (j, right, shifts), (k, left, _) in combinations_with_replacement(panels, 2):
        _add_products(products, sums[int(j != k) :], k, left, j, right, shifts, weights)
    gram = np.empty((width + 1, width + 1))
    lower = np.tril(products[:width, :width])
    gram[:-1, :-1] = lower + np.tril(lower, -1).T
    gram[-1, :-1] = gram[:-1, -1] = sums[0, :width]
    gram[-1, -1] = weights.sum() if len(weights) else len(columns[0])
    return gram


@kernel
def _add_products(
    products: Floats,
    sums: Floats,
    k: int,
    left: Panel,
    j: int,
    right: Panel,
    shift: Floats,
    weights: Floats,
) -> None:
    """Add `left' W right` to `products` at (k, j), and the weighted sums of `right` to `sums`."""
    centre, rows = load(shift, 0, j), len(left[0])
    s0, s1, s2, s3 = shift[0, k], shift[0, k + 1], shift[0, k + 2], shift[0, k + 3]
    for start in range(0, rows, _RUN):
        total = t0 = t1 = t2 = t3 = zeros()
        for place in range(start, min(start + _RUN, rows)):
            i: Any = np.uintp(place)
            row = add_scaled(zeros(), weight_of(weights, i), panel_row(right, i, centre))
            t0, t1 = add_scaled(t0, left[0][i] - s0, row), add_scaled(t1, left[1][i] - s1, row)
            t2, t3 = add_scaled(t2, left[2][i] - s2, row), add_scaled(t3, left[3][i] - s3, row)
            total = add_scaled(total, 1.0, row)
        add_to(sums, 0, j, 1.0, total)
        for lane, run in enumerate((t0, t1, t2, t3)):
            add_to(products, k + lane, j, 1.0, run)
