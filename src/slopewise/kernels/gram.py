"""The Gram matrix of shifted, weighted dense rows, in one read of the data.

BLAS would need a shifted copy of the rows and then pack them again. Shifting a tile straight
into the layout that the products want is two to five times faster.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from slopewise.core import threads
from slopewise.core.numeric import Floats, Numbers
from slopewise.kernels.compiler import inlined, kernel
from slopewise.kernels.intrinsics import (
    CACHE_LINE_BYTES,
    PANEL_ROWS,
    VECTOR_BYTES,
    add_narrow_panel,
    add_wide_panel,
    element,
    prefetch,
)

# Each strip copies the rows again, which only this many columns repay.
THREADED_WIDTH, _COLUMNS_PER_STRIP = 512, 48
_TILE_ROWS = 64
_FETCHED_WIDTH = 16  # Narrower tiles have too few panels to spread the fetching over.
_PRODUCTS_PER_CALL = 2**33  # About a tenth of a second, so that Ctrl-C is heard.
_CONVERTED_CELLS = 2**16  # Other types, and unaligned floats, are converted a piece at a time.


def dense_gram(
    values: Numbers, targets: Floats, shift: Floats, weights: Floats, precision: type
) -> Floats:
    """Return `A' W A` for `A = [values, targets] - shift` with a last column of ones.

    Products within a tile of rows are summed in `precision`, and the tiles in float64. A wide
    result is shared among any free threads by strips, which changes none of its bits.
    """
    size = len(shift) + 1
    step = max(VECTOR_BYTES // np.dtype(precision).itemsize, PANEL_ROWS)
    padded = -(-size // step) * step
    strip_of = partial(_strip, values, targets, shift, weights, precision, step)
    count = 1 if size < THREADED_WIDTH else min(threads.available(), size // _COLUMNS_PER_STRIP)
    if count == 1:
        gram = strip_of(range(padded))
    else:
        # The strips have equal shares of the triangle.
        edges = [
            round(padded // step * (1 - (1 - k / count) ** 0.5)) * step for k in range(count + 1)
        ]
        spans, gram = [*filter(None, map(range, edges, edges[1:]))], np.empty((padded, padded))
        for span, strip in zip(spans, threads.ordered_map(strip_of, spans), strict=True):
            gram[span.start : span.stop, span.start :] = strip
    mirror(gram)
    return gram[:size, :size]


def _strip(
    values: Numbers,
    targets: Floats,
    shift: Floats,
    weights: Floats,
    precision: type,
    step: int,
    span: range,
) -> Floats:
    """Return some rows of the upper triangle, from the column of the first, padded to `step`."""
    tile_rows = _TILE_ROWS * (1 if len(shift) < 199 else 2)
    if (skipped := span.start - values.shape[1]) > 0:
        targets = targets[:, skipped:].copy()
        targets.flags.writeable = False
    values, shift = values[:, span.start :], shift[span.start :]
    padded = -(-(len(shift) + 1) // step) * step
    # An odd number of vectors a row keeps the rows of a tile out of each other's cache sets.
    tile = _aligned_zeros(tile_rows, padded | step, precision)
    strip = _aligned_zeros(len(span), padded, np.float64)
    tiles_per_call = _PRODUCTS_PER_CALL // strip.size // tile_rows
    is_native = values.dtype in (np.float32, np.float64) and values.flags.aligned
    if not is_native:
        tiles_per_call = min(tiles_per_call, _CONVERTED_CELLS // tile.size)
    rows_per_call = max(tiles_per_call, 1) * tile_rows
    room = None if is_native else np.empty_like(values[:rows_per_call], np.float64)
    for start in range(0, len(values), rows_per_call):
        threads.stop_if_cancelled()
        rows = slice(start, start + rows_per_call)
        part = values[rows]
        if room is not None:
            room[: len(part)] = part
            part = room[: len(part)]
        part.flags.writeable = False
        _add_upper_triangle(strip, tile, part, targets[rows], shift, weights[rows])
    return strip


def _aligned_zeros(rows: int, columns: int, dtype: type) -> Numbers:
    spare: Numbers = np.zeros(rows * columns + 16, dtype)
    start = -spare.ctypes.data % 64 // spare.itemsize
    return spare[start : start + rows * columns].reshape(rows, columns)


@kernel
def _add_upper_triangle(
    gram: Floats, tile: Numbers, values: Numbers, targets: Floats, shift: Floats, weights: Floats
) -> None:
    size, lanes, width = gram.shape[1], VECTOR_BYTES // tile.itemsize, values.shape[1]
    # A share of the next tile is fetched before each panel, so that reading overlaps multiplying.
    line, panels = (
        CACHE_LINE_BYTES // values.itemsize,
        len(gram) * (size // lanes + 2) // (4 * PANEL_ROWS),
    )
    fetches = width >= _FETCHED_WIDTH and values.strides[1] == values.itemsize
    lines_per_panel = fetches * (len(tile) * (width // line + 1) // max(panels, 1) + 1)
    for start in range(0, len(values), len(tile)):
        count = min(len(tile), len(values) - start)
        _fill_tile(tile, start, count, values, targets, shift, weights)
        row, column = start + count, 0
        for i in range(0, min(len(shift) + 1, len(gram)), PANEL_ROWS):
            for j in range(i - i % lanes, size, 2 * lanes):
                for _ in range(lines_per_panel * (row < start + 2 * count)):
                    prefetch(values, row, column)
                    row, column = (row, column + line) if column + line < width else (row + 1, 0)
                if j + 2 * lanes <= size:
                    add_wide_panel(gram, tile, count, i, j)
                else:
                    add_narrow_panel(gram, tile, count, i, j)


@inlined
def _fill_tile(
    tile: Numbers,
    start: int,
    count: int,
    values: Numbers,
    targets: Floats,
    shift: Floats,
    weights: Floats,
) -> None:
    width, ones = values.shape[1], len(shift)
    by_rows = values.strides[1] == values.itemsize
    for i in range(count):
        root = np.sqrt(weights[start + i]) if len(weights) else 1.0
        if by_rows:
            for j in range(width):
                tile[i, j] = (element(values, start + i, j) - shift[j]) * root
        for j in range(width, ones):
            tile[i, j] = (targets[start + i, j - width] - shift[j]) * root
        tile[i, ones] = root
    if not by_rows:
        for j in range(width):
            for i in range(count):
                tile[i, j] = (values[np.uintp(start + i), j] - shift[j]) * tile[i, ones]


@kernel
def mirror(gram: Floats) -> None:
    """Copy the upper triangle to the lower one, in strips that stay in cache."""
    for strip in range(0, len(gram), 16):
        for i in range(strip, len(gram)):
            for j in range(strip, min(strip + 16, i)):
                gram[i, j] = gram[j, i]


@kernel
def fold(gram: Floats) -> None:
    """Add its transpose to a matrix, in place."""
    for strip in range(0, len(gram), 16):
        for i in range(strip, len(gram)):
            for j in range(strip, min(strip + 16, i + 1)):
                gram[i, j] = gram[j, i] = gram[i, j] + gram[j, i]
