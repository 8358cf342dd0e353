"""The sums of many small fits at once: one for each group of rows, or for each window over them.

A Gram matrix here is that of `[1, features, targets]`, each column less its value in one of the
fit's own rows. The slower kernels rotate rows into a stack of roots, laid out as in `triangle`.

A window is never updated by subtraction. It is cut at a pivot row into a tail and a head: the
head grows forwards from the pivot, and every tail was summed backwards from it. Once the windows'
start passes the pivot, the latest row becomes the next. `cursor` holds the first tail's start, the
pivot, and the row that the head takes next. The head is kept in the last slot, after the tails.
"""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from slopewise.core.numeric import Floats, Integers
from slopewise.kernels import triangle
from slopewise.kernels.compiler import in_order, inlined, kernel
from slopewise.kernels.intrinsics import PANEL_ROWS, VECTOR_BYTES, add_narrow_panel, prefetch

# The `root`, `columns` and `totals` of `triangle`, each with a first axis for the fits.
Stack: TypeAlias = tuple[Floats, Floats, Floats]

_LANES = VECTOR_BYTES // 8
# Shuffled groups miss the cache, so a Gram matrix is fetched this many rows early.
_AHEAD = 12


def blank_grams(count: int, size: int) -> Floats:
    """Return Gram matrices for `size` columns and the ones, padded to whole, aligned vectors."""
    step = max(_LANES, PANEL_ROWS)
    side = -(-(size + 1) // step) * step
    spare = np.zeros(count * side * side + 8)
    start = -spare.ctypes.data % 64 // 8
    return spare[start : start + count * side * side].reshape(count, side, side)


@in_order
def _weighted(value: float, shift: float, root: float) -> float:
    return (value - shift) * root


@inlined
def _add_square(gram: Floats, row: Floats) -> None:
    """Add `row' row`, for a padded matrix of one row, to at least the upper triangle."""
    for i in range(0, len(gram), PANEL_ROWS):
        for j in range(i - i % _LANES, len(gram), _LANES):
            add_narrow_panel(gram, row, 1, i, j)


@kernel
def add_by_group(
    grams: Floats,
    shifts: Floats,
    counts: Integers,
    tile: Floats,
    groups: Integers,
    values: Floats,
    weights: Floats,
) -> None:
    """Add each column of `values` to its group's Gram matrix. The first becomes its shift."""
    for start in range(0, len(groups), len(tile)):
        own = groups[start : start + len(tile)]
        for k in range(len(own)):
            group = np.uintp(own[k])
            tile[k, 0] = root = np.sqrt(weights[start + k]) if len(weights) else 1.0
            if not counts[group]:
                for j in range(len(values)):
                    shifts[group, j] = values[j, start + k]
            counts[group] += root > 0
        for j in range(len(values)):
            column = values[j, start:]
            for k in range(len(own)):
                tile[k, 1 + j] = _weighted(column[k], shifts[np.uintp(own[k]), j], tile[k, 0])
        for k in range(len(own)):
            soon = grams[np.uintp(groups[min(start + k + _AHEAD, len(groups) - 1)])]
            for j in range(PANEL_ROWS):
                prefetch(soon, j, 0)
            _add_square(grams[np.uintp(own[k])], tile[k : k + 1])


@inlined
def _add_row(gram: Floats, tile: Floats, values: Floats, shift: Floats, weight: float) -> None:
    tile[0, 0] = root = np.sqrt(weight)
    for j in range(len(values)):
        tile[0, 1 + j] = _weighted(values[j], shift[j], root)
    _add_square(gram, tile)


@inlined
def _set_slot(target: Floats, source: Floats, is_copy: bool) -> None:
    """Copy a matrix, or else clear it."""
    for i in range(len(target)):
        for j in range(target.shape[1]):
            target[i, j] = source[i, j] if is_copy else 0.0


@inlined
def _moves_pivot(cursor: Integers, start: int, end: int, slots: int) -> bool:
    """Make `end` the pivot, if no tail that is kept begins at `start`."""
    if start <= cursor[1] and start - cursor[0] < slots - 1:
        return False
    cursor[0], cursor[1], cursor[2] = start, end, end
    return True


@kernel
def window_grams(
    grams: Floats,
    shifts: Floats,
    kept: Floats,
    cursor: Integers,
    tile: Floats,
    starts: Integers,
    ends: Integers,
    values: Floats,
    weights: Floats,
) -> None:
    """Set `grams[..., k]` and `shifts[..., k]` for the rows from `starts[k]` to `ends[k]`."""
    head, last = kept[len(kept) - 1], len(kept) - 2
    for k in range(len(ends)):
        start, end = starts[k], ends[k]
        if _moves_pivot(cursor, start, end, len(kept)):
            _set_slot(head, head, False)
            _set_slot(kept[min(end - start, last)], head, False)
            for i in range(end - start - 1, -1, -1):
                if i < last:
                    _set_slot(kept[i], kept[i + 1], True)
                tail = kept[min(i, last)]
                _add_row(tail, tile, values[start + i], values[end], weights[start + i])
        shift, tail = values[cursor[1]], kept[start - cursor[0]]
        for i in range(cursor[2], end + 1):
            _add_row(head, tile, values[i], shift, weights[i])
        cursor[2] = end + 1
        for i in range(len(shift)):
            shifts[i, k] = shift[i]
        for i in range(len(grams)):
            for j in range(np.uintp(i), np.uintp(len(grams))):
                grams[i, j, k] = head[i, j] + tail[i, j]


@inlined
def _set_root(stack: Stack, g: int, other: Stack, h: int, is_copy: bool) -> None:
    _set_slot(stack[0][g], other[0][h], is_copy)
    _set_slot(stack[1][g], other[1][h], is_copy)
    _set_slot(stack[2][g : g + 1], other[2][h : h + 1], is_copy)


@inlined
def _rotate_row(stack: Stack, g: int, work: Floats, values: Floats, weight: float) -> None:
    """Take one row in. The third row of `work` holds zeros."""
    if weight:
        roots, columns, totals = stack
        totals[g, 0] += 1
        triangle.merge(
            roots[g], columns[g], totals[g], work, work[:0], values, work[2], weight, 1.0
        )


@inlined
def _merge(stack: Stack, g: int, work: Floats, other: Stack, h: int) -> None:
    roots, columns, totals = stack
    root, mean, (rows, weight) = other[0][h], other[1][h], other[2][h]
    if not totals[g, 0]:
        _set_root(stack, g, other, h, True)
    elif rows:
        totals[g, 0] += rows
        triangle.merge(roots[g], columns[g], totals[g], work, root, mean[0], mean[1], weight, 1.0)


@kernel
def rotate_by_group(
    stack: Stack, work: Floats, groups: Integers, values: Floats, weights: Floats
) -> None:
    """Rotate each row into its group's root."""
    for i in range(len(values)):
        _rotate_row(stack, groups[i], work, values[i], weights[i])


@kernel
def merge_roots(stack: Stack, work: Floats, places: Integers, other: Stack) -> None:
    """Merge each of the `other` roots into the one at its place."""
    for h in range(len(places)):
        _merge(stack, places[h], work, other, h)


@kernel
def window_roots(
    stack: Stack,
    kept: Stack,
    cursor: Integers,
    work: Floats,
    starts: Integers,
    ends: Integers,
    values: Floats,
    weights: Floats,
) -> None:
    """Do what `window_grams` does by rotations, into a blank `stack`."""
    head, last = len(kept[0]) - 1, len(kept[0]) - 2
    for k in range(len(ends)):
        start, end = starts[k], ends[k]
        if _moves_pivot(cursor, start, end, head + 1):
            _set_root(kept, head, kept, head, False)
            _set_root(kept, min(end - start, last), kept, head, False)
            for i in range(end - start - 1, -1, -1):
                if i < last:
                    _set_root(kept, i, kept, i + 1, True)
                _rotate_row(kept, min(i, last), work, values[start + i], weights[start + i])
        for i in range(cursor[2], end + 1):
            _rotate_row(kept, head, work, values[i], weights[i])
        cursor[2] = end + 1
        _merge(stack, k, work, kept, head)
        _merge(stack, k, work, kept, start - cursor[0])
