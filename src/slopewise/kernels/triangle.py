"""Recursive least squares on a triangular factor, by Givens rotations.

The columns are the features and then the targets. `root' root` is their centred Gram matrix, but
rotating rows into `root` never squares the condition number. The rows of `columns` hold each
column's mean, as a shift and what rounding left of it, and its sum of squares about that.
`totals` holds the number of rows and their weight.
"""

from __future__ import annotations

import math

from slopewise.core.numeric import EPSILON, Floats, Integers
from slopewise.kernels.compiler import in_order, inlined, kernel

_SHIFT, _OFFSET, _SQUARES = 0, 1, 2
_ROWS, _WEIGHT = 0, 1
# What stands for the category of a feature that has none.
NUMBER, BOOLEAN = -1, -2
# What is left of a column, once earlier ones are taken out, is rounding below this share of it.
# The rounding of values far from zero can raise that share, up to the second.
_NOISE, _MOST_NOISE = 1e-12, 1e-9
# A variance that forgetting has brought this low is about to underflow.
_FADED = 1e-280
# A standardised ridge too small to matter, except that it picks the solution of least norm.
_TIE_BREAK = 1e-14


@in_order
def _less_mean(value: float, shift: float, offset: float) -> float:
    return (value - shift) - offset


@in_order
def _two_sum(left: float, right: float) -> tuple[float, float]:
    """Return the rounded sum and its rounding error."""
    total = left + right
    taken = total - left
    return total, (left - (total - taken)) + (right - taken)


@inlined
def _rotate_in(root: Floats, row: Floats, floors: Floats, first: int) -> None:
    """Add `row' row` to `root' root`. A square below its floor cannot open a new direction."""
    for j in range(first, len(row)):
        pivot, value = root[j, j], row[j]
        squared = pivot * pivot + value * value
        if value == 0 or squared <= floors[j]:
            continue
        inverse = 1 / math.sqrt(squared)
        cosine, sine = pivot * inverse, value * inverse
        upper, lower = root[j, j:], row[j:]
        for k in range(len(upper)):
            above, below = upper[k], lower[k]
            upper[k] = cosine * above + sine * below
            lower[k] = cosine * below - sine * above


@inlined
def _floor(squares: float, mean: float, weight: float) -> float:
    rounding = (16 * EPSILON * mean) ** 2 * weight
    return min(_NOISE**2 * squares + rounding, _MOST_NOISE**2 * squares) + 1e-305


@inlined
def _add(root: Floats, columns: Floats, row: Floats, floors: Floats, weight: float) -> None:
    """Add a centred row that stands for data of this weight."""
    for j in range(len(row)):
        columns[_SQUARES, j] += row[j] * row[j]
        floors[j] = _floor(columns[_SQUARES, j], columns[_SHIFT, j], weight)
    _rotate_in(root, row, floors, 0)


@inlined
def _fade(root: Floats, columns: Floats, totals: Floats, factor: float) -> None:
    """Multiply the weight of every row so far by `factor`."""
    totals[_WEIGHT] *= factor
    length = math.sqrt(factor)
    for j in range(len(root)):
        upper = root[j, j:]
        for k in range(len(upper)):
            upper[k] *= length
        columns[_SQUARES, j] *= factor
        if 0 < columns[_SQUARES, j] < _FADED * totals[_WEIGHT]:
            columns[_SQUARES, j] = columns[_OFFSET, j] = 0
            if abs(columns[_SHIFT, j]) ** 2 < _FADED:
                columns[_SHIFT, j] = 0
            for k in range(j + 1):
                root[k, j] = 0


@inlined
def _pool(
    columns: Floats, totals: Floats, shift: Floats, offset: Floats, weight: float, row: Floats
) -> None:
    """Take in the mean of some rows by Chan's update. `row` gets what that adds to the root."""
    old = totals[_WEIGHT]
    totals[_WEIGHT] = total = old + weight
    length = math.sqrt(weight * (old / total))
    for j in range(len(row)):
        own_shift, own_offset = columns[_SHIFT, j], columns[_OFFSET, j]
        distance = _less_mean(shift[j], own_shift, own_offset - offset[j])
        row[j] = length * distance
        if old >= weight:  # The heavier mean moves less, and so rounds less.
            mean = _two_sum(own_shift, own_offset + distance * (weight / total))
        else:
            mean = _two_sum(shift[j], offset[j] - distance * (old / total))
        columns[_SHIFT, j], columns[_OFFSET, j] = mean


@kernel
def merge(
    root: Floats,
    columns: Floats,
    totals: Floats,
    work: Floats,
    other_root: Floats,
    shift: Floats,
    offset: Floats,
    weight: float,
    fading: float,
) -> None:
    """Add rows that are known by any root of theirs, their mean and their weight."""
    row, floors = work[0], work[1]
    if fading != 1:
        _fade(root, columns, totals, fading)
    _pool(columns, totals, shift, offset, weight, row)
    for i in range(len(other_root)):
        for j in range(len(row)):
            columns[_SQUARES, j] += other_root[i, j] ** 2
    _add(root, columns, row, floors, weight)
    for i in range(len(other_root)):
        for j in range(len(row)):
            row[j] = other_root[i, j]
        _rotate_in(root, row, floors, 0)


@inlined
def _substitute(root: Floats, row: Floats, floors: Floats, width: int) -> bool:
    """Take the features out of `row`. Tells whether the rows so far determine the result."""
    leverage, is_determined = 1.0, True
    for j in range(width):
        pivot = root[j, j]
        if pivot * pivot <= floors[j]:
            is_determined &= row[j] * row[j] <= floors[j] * leverage
            continue
        factor = row[j] / pivot
        leverage += factor * factor
        upper, lower = root[j, j:], row[j:]
        for k in range(len(upper)):
            lower[k] -= factor * upper[k]
    return is_determined


@inlined
def _question(
    columns: Floats, values: Floats, categories: Integers, centred: bool, row: Floats
) -> None:
    """Set `row` to the features to predict from. A new level stands for the average level."""
    width = len(categories)
    for j in range(len(row)):
        value = values[j] if j < width else 0.0
        row[j] = _less_mean(value, columns[_SHIFT, j], columns[_OFFSET, j]) if centred else value
    for j in range(width):
        if columns[_SQUARES, j] == 0 and (centred or columns[_SHIFT, j] == 0):
            row[j] = 0
            if categories[j] >= 0 and values[j] > columns[_SHIFT, j] + 0.5:
                for k in range(width):
                    if categories[k] == categories[j]:
                        row[k] = 0.0 if centred else columns[_SHIFT, k]


@inlined
def _predict(
    root: Floats,
    columns: Floats,
    weight: float,
    work: Floats,
    values: Floats,
    categories: Integers,
    centred: bool,
    raw_ridge: float,
    standardised_ridge: float,
) -> None:
    """Leave minus the predictions at the end of `work[0]`."""
    row, floors, zeros, copy = work[0], work[1], work[2], work[3:]
    width, is_penalised = len(categories), raw_ridge + standardised_ridge > 0
    about_zero = 0.0 if centred else weight
    for j in range(len(row)):
        shift = columns[_SHIFT, j]
        floors[j] = _floor(columns[_SQUARES, j] + about_zero * shift * shift, shift, weight)
    if centred and not is_penalised:
        _question(columns, values, categories, centred, row)
        if _substitute(root, row, floors, width):
            return
    for j in range(len(row)):
        row[j] = math.sqrt(about_zero) * columns[_SHIFT, j]
        for k in range(j, len(row)):
            copy[j, k] = root[j, k]
    if not centred:
        _rotate_in(copy, row, floors, 0)
        _question(columns, values, categories, centred, row)
        if not is_penalised and _substitute(copy, row, floors, width):
            return
    for j in range(width):
        squares, shift = columns[_SQUARES, j], columns[_SHIFT, j]
        has_units = categories[j] == NUMBER and (squares > 0 or about_zero * shift != 0)
        ridge = raw_ridge * weight + standardised_ridge * (squares if has_units else weight)
        for k in range(j, len(row)):
            row[k] = 0
        row[j] = math.sqrt(ridge if ridge else _TIE_BREAK * (squares + about_zero * shift * shift))
        _rotate_in(copy, row, zeros, j)
    _question(columns, values, categories, centred, row)
    _substitute(copy, row, zeros, width)


@kernel
def learn(
    root: Floats,
    columns: Floats,
    totals: Floats,
    work: Floats,
    values: Floats,
    weights: Floats,
    predictions: Floats,
    categories: Integers,
    forget: float,
    centred: bool,
    raw_ridge: float,
    standardised_ridge: float,
    limit: float,
) -> int:
    """Take in rows of features and targets, first predicting each if `predictions` has room.

    `categories` numbers the category whose level each feature marks, or is `NUMBER` or `BOOLEAN`.
    It stops at the first row with a value that is not below `limit`, and returns how many it took.
    """
    row, floors, zeros, width = work[0], work[1], work[2], len(categories)
    for i in range(len(values)):
        line, weight, size = values[i], weights[i], 0.0
        for j in range(len(line)):
            size += not abs(line[j]) < (limit if weight else math.inf)
        if size:
            return i
        if len(predictions):
            _predict(
                root,
                columns,
                totals[_WEIGHT],
                work,
                line,
                categories,
                centred,
                raw_ridge,
                standardised_ridge,
            )
            for k in range(predictions.shape[1]):
                predictions[i, k] = 0.0 - row[width + k]
        if weight:
            if forget != 1:
                _fade(root, columns, totals, forget)
            totals[_ROWS] += 1
            _pool(columns, totals, line, zeros, weight, row)
            _add(root, columns, row, floors, weight)
    return len(values)
