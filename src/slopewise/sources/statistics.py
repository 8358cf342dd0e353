"""Gather the moments of a source's rows, and refuse values that cannot be fitted."""

from __future__ import annotations

from typing import TypeVar

import numpy as np

from slopewise.core.errors import InputError
from slopewise.sources.block import Block
from slopewise.sources.moments import Marginals, Moments, Stats
from slopewise.sources.source import Source

AnyStats = TypeVar("AnyStats", bound=Stats)

# Squares of values outside this range overflow or vanish in float64.
SMALLEST_SPREAD, LARGEST_VALUE = 1e-140, 1e140


def gather_moments(source: Source) -> Moments:
    """Return the means and the centred Gram matrix, in one pass."""
    return checked(source.sum(Block.moments, source.rows_for_moments(gram_rows(source))), source)


def gather_marginals(source: Source) -> Marginals:
    """Return each column's mean, variance and products with the targets, in one pass."""
    return checked(source.sum(Block.marginals), source)


def gram_rows(source: Source) -> int:
    """Return how long a block must be for the merging of Gram matrices to cost little."""
    return max(64 * source.width * source.width * source.rows // max(source.cells, 1), 1)


def rows_for_copied_gram(source: Source, width: int) -> int:
    """Return the fewest rows worth copying for a Gram matrix this wide, which is merged."""
    return int(8 * width * width / max(min(source.cells / source.rows, width), 1)) + 1


def checked(moments: AnyStats, source: Source) -> AnyStats:
    """Return moments or marginals, unless they show values that cannot be fitted."""
    squares = moments.squares
    if np.count_nonzero(squares < LARGEST_VALUE**2 * (moments.weight or 1)) < len(squares):
        refuse_bad_values(source)
    if not moments.weight:
        raise InputError("Every weight is zero, so there is nothing to fit.")
    smallest = SMALLEST_SPREAD**2 * moments.weight
    if np.count_nonzero(squares < smallest):
        spread = np.abs(moments.offset)
        vanished = (squares < smallest) & (spread > 0) & (spread < SMALLEST_SPREAD)
        if vanished.any():
            raise InputError(
                f"The values of {source.describe(int(vanished.argmax()))} vary by less than "
                f"{SMALLEST_SPREAD:g}, too little to square. Use smaller units."
            )
    return moments


def refuse_bad_values(source: Source) -> None:
    """Name the first value that is NaN, infinite or too large, if there is one.

    A sum that is not finite is what calls for this search, so good input never pays for it.
    """
    for row, column, value in source.sum(first_bad_value)[:1]:
        place = f"at {source.place(row)}"
        if np.isfinite(value):
            raise InputError(
                f"The value {value:g} in {source.describe(column)}, {place}, is too large to "
                f"square: the limit is {LARGEST_VALUE / 4:g}. Use larger units."
            )
        raise InputError(
            f"There is {'a NaN' if np.isnan(value) else 'an infinity'} in "
            f"{source.describe(column)}, {place}. Remove that row or fill the value in."
        )


def first_bad_value(block: Block) -> list[tuple[int, int, float]]:
    """Return the row, column and value of the block's first unusable number, if any."""
    width = block.features.shape[1]
    sizes = block.features.row_squares(np.ones(width), np.zeros(width))
    sizes = sizes + (block.targets**2).sum(axis=1)
    for row in np.flatnonzero(~(sizes < (LARGEST_VALUE / 4) ** 2)):
        values = np.append(block.features.take(slice(row, row + 1)).to_array(), block.targets[row])
        ignored = block.weights is not None and block.weights[row] == 0
        bad = ~(np.abs(values) < (np.inf if ignored else LARGEST_VALUE / 4))
        if bad.any():
            return [(block.start + int(row), int(bad.argmax()), float(values[bad.argmax()]))]
    return []
