"""The moments of many sets of rows, as triangular roots: of each group, or of each window.

A root comes from the Gram matrix where that keeps twelve digits, and otherwise from rotating the
rows in, which is as accurate as a QR factorisation. Either way the rows are read once.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats, Integers, Numbers
from slopewise.core.threads import stop_if_cancelled
from slopewise.matrix.table_matrices import CACHED_CELLS, row_slices
from slopewise.sources.block import Block
from slopewise.sources.factorizing import distinct_keys
from slopewise.sources.moments import Moments

# A Gram matrix serves if each column keeps this share of its square beside the earlier ones.
_CLEAR = 1e-4
# The most values in the tails of windows. Longer windows sum their tails more than once.
_KEPT_CELLS = 2**23
# The roots of all the groups then take 1 GB, and summing them several times that.
_MAX_GROUP_CELLS = 2**27
_NO_WEIGHTS = np.empty(0)


class RootStack(NamedTuple):
    """What `Moments` holds, for many sets of rows. The last axis of each array counts the sets.

    Attributes:
        roots: Upper triangular, with `R' R` the centred products of the features and targets.
        shift: A typical value of each column.
        offset: The mean less `shift`.
        rows: The number of rows with positive weight.
        weight: Their total weight.
    """

    roots: Floats
    shift: Floats
    offset: Floats
    rows: Integers
    weight: Floats

    @classmethod
    def of_grams(cls, grams: Floats, shift: Floats, rows: Integers) -> tuple[RootStack, Numbers]:
        """Factor upper Gram matrices, ones first. Also marks the roots that are accurate."""
        from slopewise.kernels.stacked import centred_cholesky

        roots, offset = np.zeros((len(shift), *shift.shape)), np.empty(shift.shape)
        is_clear = np.ones(len(rows), bool)
        centred_cholesky(roots, offset, is_clear, grams, _CLEAR)
        return cls(roots, shift, offset, rows, grams[0, 0].copy()), is_clear

    def take(self, places: Integers) -> RootStack:
        return RootStack._make(array.take(places, axis=-1) for array in self)

    def put(self, places: Numbers, other: RootStack) -> None:
        for array, values in zip(self, other, strict=True):
            array[..., places] = values

    def moments(self, place: int, n_targets: int) -> Moments:
        root, shift, offset = (x[..., place].copy() for x in (self.roots, self.shift, self.offset))
        rows, weight = int(self.rows[place]), float(self.weight[place])
        return Moments(rows, weight, shift, offset, root.T @ root, n_targets)


def _blank(count: int, size: int) -> tuple[Floats, Floats, Floats]:
    """Return a stack with no rows, as the kernels lay it out."""
    return np.zeros((count, size, size)), np.zeros((count, 3, size)), np.zeros((count, 2))


def _from_kernel(roots: Floats, columns: Floats, totals: Floats) -> RootStack:
    shift, offset, _ = columns.transpose(1, 2, 0)
    return RootStack(
        roots.transpose(1, 2, 0), shift, offset, totals[:, 0].astype(int), totals[:, 1]
    )


def _for_kernel(stack: RootStack) -> tuple[Floats, Floats, Floats]:
    squares = np.einsum("ijn,ijn->jn", stack.roots, stack.roots)
    arrays = stack.roots, np.array([stack.shift, stack.offset, squares]), np.array(stack[3:], float)
    roots, columns, totals = (np.array(np.moveaxis(x, -1, 0), order="C") for x in arrays)
    return roots, columns, totals


def _joined_columns(block: Block) -> Floats:
    """Return the features and then the targets, a column in each row."""
    return np.array([*block.features.to_columns(), *block.targets.T], np.float64)


@dataclass(frozen=True, eq=False)
class GroupRoots:
    """A root for each group of some rows. Those of any two sets of rows add up.

    Attributes:
        keys: For each kind of label, the number that each group has.
        stack: The groups' roots.
    """

    keys: Integers
    stack: RootStack

    @classmethod
    def of(cls, kinds: tuple[str, ...], block: Block) -> GroupRoots:
        """Sum a block's rows apart for each combination of these kinds of label."""
        from slopewise.kernels import many_sums

        keys, groups = distinct_keys([np.asarray(block.labels[kind], np.intp) for kind in kinds])
        count, size = keys.shape[1], block.features.shape[1] + block.targets.shape[1]
        _check_room(count, size)
        grams, shifts = many_sums.blank_grams(count, size), np.zeros((count, size))
        rows, tile = np.zeros(count, int), np.zeros((64, grams.shape[1]))
        bare = block._replace(labels={})
        for span in _spans(block.rows, size):
            part = bare.take(span)
            weights = _NO_WEIGHTS if part.weights is None else part.weights.copy()
            many_sums.add_by_group(
                grams, shifts, rows, tile, groups[span], _joined_columns(part), weights
            )
        upper = np.empty((size + 1, size + 1, count))
        for j in range(size + 1):
            upper[j, j:] = grams[:, j, j : size + 1].T
        stack, is_clear = RootStack.of_grams(upper, shifts.T.copy(), rows)
        if not is_clear.all():
            stack.put(~is_clear, _rotated(bare, groups, ~is_clear, size))
        return cls(keys, stack)

    def __add__(self, other: GroupRoots) -> GroupRoots:
        from slopewise.kernels import many_sums

        keys, places = distinct_keys(np.hstack([self.keys, other.keys]))
        size, count = len(self.stack.shift), self.keys.shape[1]
        _check_room(keys.shape[1], size)
        merged, work = _blank(keys.shape[1], size), np.zeros((3, size))
        many_sums.merge_roots(merged, work, places[:count], _for_kernel(self.stack))
        many_sums.merge_roots(merged, work, places[count:], _for_kernel(other.stack))
        return GroupRoots(keys, _from_kernel(*merged))


def _check_room(groups: int, size: int) -> None:
    if groups * size**2 > _MAX_GROUP_CELLS:
        raise InputError(
            f"With {size:,} features and targets the limit is {_MAX_GROUP_CELLS // size**2:,} "
            "groups, and there are more. Use fewer features, or fit some groups at a time."
        )


def _spans(rows: int, size: int) -> Iterator[slice]:
    for span in row_slices(rows, max(CACHED_CELLS // size, 256)):
        stop_if_cancelled()
        yield span


def _rotated(block: Block, groups: Integers, is_wanted: Numbers, size: int) -> RootStack:
    """Return the roots of the marked groups, by rotations."""
    from slopewise.kernels import many_sums

    rows, places = np.flatnonzero(is_wanted[groups]), np.cumsum(is_wanted) - 1
    stack, work = _blank(places[-1] + 1, size), np.zeros((3, size))
    for span in _spans(len(rows), size):
        part = block.take(rows[span])
        weights = np.ones(part.rows) if part.weights is None else part.weights
        values = _joined_columns(part).T.copy()
        many_sums.rotate_by_group(stack, work, places[groups[rows[span]]], values, weights)
    return _from_kernel(*stack)


def window_roots(
    values: Floats, weights: Floats, starts: Integers, ends: Integers, rows: Integers
) -> Iterator[tuple[Integers, RootStack]]:
    """Yield some of the `ends` at a time, with the roots of their windows.

    Args:
        values: The features and then the targets, in rows.
        weights: One for each row.
        starts: The first row of each window. They must never fall.
        ends: The last row of each window, in rising order.
        rows: The number of rows with positive weight in each.
    """
    from slopewise.kernels import many_sums

    size = values.shape[1]
    needed = min(starts[-1] - starts[0], (ends - starts).max())
    slots = 2 + min(int(needed), _KEPT_CELLS // (size + 8) ** 2)
    kept_grams, kept_roots = many_sums.blank_grams(slots, size), _blank(slots, size)
    tile, work = np.zeros((1, kept_grams.shape[1])), np.zeros((3, size))
    cursors = np.full((2, 3), -1)
    for span in _spans(len(ends), size**2):
        first, last = starts[span], ends[span]
        grams, shifts = np.empty((size + 1, size + 1, len(last))), np.empty((size, len(last)))
        many_sums.window_grams(
            grams, shifts, kept_grams, cursors[0], tile, first, last, values, weights
        )
        stack, is_clear = RootStack.of_grams(grams, shifts, rows[span].copy())
        if len(again := np.flatnonzero(~is_clear)):
            roots, windows = _blank(len(again), size), (first[again], last[again])
            many_sums.window_roots(roots, kept_roots, cursors[1], work, *windows, values, weights)
            stack.put(again, _from_kernel(*roots))
        yield last, stack
