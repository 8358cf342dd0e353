"""What the one-pass methods share: a check on each row, and sizes estimated as the rows go by.

Each of their kernels learns one target. It predicts a row, stores that if `predictions` has room,
and then learns the row. It stops before a row that it cannot use, and returns how many it took.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from slopewise.core.numeric import Floats
from slopewise.kernels.compiler import in_order, inlined, kernel
from slopewise.kernels.descent import slope
from slopewise.kernels.rows import StoredRows, entry, span, weight_of
from slopewise.objective.losses import Loss

# The places in `totals`: counts, typical sizes of the residuals and losses, and updates made.
ROWS, WEIGHT, EARLIER_ROWS, SPREAD, TYPICAL_LOSS, STEPS = range(6)
# The target's weighted mean and sum of squares, the errors' sum of squares, and the first error.
TARGET_MEAN, TARGET_SQUARES, ERROR_SQUARES, FIRST_ERROR = range(6, 10)
TOTALS = 10
# The places in what is known of one column.
SQUARES, TYPICAL_SQUARE = range(2)
COLUMN_FACTS = 2

# Makes the mean of |r|, capped at three times the result, the standard deviation of normal noise.
_NORMAL_SPREAD = 1.256


class StreamRows(NamedTuple):
    """Rows with one target. `limit` is the size that no value may reach."""

    rows: StoredRows
    targets: Floats
    weights: Floats
    predictions: Floats
    limit: float


@inlined
def is_usable(chunk: StreamRows, i: int) -> bool:
    limit = chunk.limit if weight_of(chunk.weights, i) else math.inf
    faults = 0 if abs(chunk.targets[i]) < limit else 1
    start, stop = span(chunk.rows, i)
    for position in range(start, stop):
        faults += not abs(entry(chunk.rows, i, position)[1]) < limit
    return faults == 0


@kernel
def count_usable(chunk: StreamRows) -> int:
    """Return how many rows come before the first that cannot be used."""
    for i in range(len(chunk.targets)):
        if not is_usable(chunk, i):
            return i
    return len(chunk.targets)


@inlined
def count_row(totals: Floats, target: float, error: float, weight: float) -> float:
    """Add a row to the totals. Returns its weight as a share of the mean weight."""
    totals[ROWS] += 1
    totals[WEIGHT] += weight
    share, distance = weight / totals[WEIGHT], target - totals[TARGET_MEAN]
    totals[TARGET_MEAN] += share * distance
    totals[TARGET_SQUARES] += weight * (1 - share) * distance * distance
    if totals[ROWS] + totals[EARLIER_ROWS] > 1:  # Nothing could have predicted the first row.
        totals[ERROR_SQUARES] += weight * error * error
    return share * totals[ROWS]


@inlined
def track_spread(totals: Floats, error: float, age: float) -> None:
    """Follow a robust scale of the recent errors."""
    spread, size = totals[SPREAD], _NORMAL_SPREAD * abs(error)
    if spread:
        totals[SPREAD] += (min(size, 3 * _NORMAL_SPREAD * spread) - spread) / math.sqrt(age + 1)
    else:
        totals[SPREAD] = size


@in_order
def track_size(column: Floats, value: float) -> None:
    """Follow the mean square, weighted by the squares: it is 1 for a level, however rare."""
    square = value * value
    if square:
        column[SQUARES] += square
        column[TYPICAL_SQUARE] += (square - column[TYPICAL_SQUARE]) * (square / column[SQUARES])


@inlined
def slope_in_units(loss: Loss, error: float, unit: float) -> float:
    """Return the slope of a loss whose parameter is counted in `unit`s, as Huber's may be."""
    return unit * slope(loss, error / unit) if unit else 2 * error
