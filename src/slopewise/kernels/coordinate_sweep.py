"""Coordinate descent on sparse columns, and the pass that checks it, for eight fits at once."""

from __future__ import annotations

from typing import Any

from slopewise.core.numeric import Floats, Integers, Numbers
from slopewise.kernels.compiler import inlined, kernel
from slopewise.kernels.lanes import any_positive, greater, lesser, load_row, repeat, store_row
from slopewise.kernels.rows import SparseRows, entry, span, weight_of

# A zero is worth visiting again once its correlation reaches this share of its threshold.
_NEAR = 0.95


@inlined
def _dot(lines: SparseRows, line: int, table: Floats) -> Any:
    total = repeat(0.0)
    start, stop = span(lines, line)
    for position in range(start, stop):
        i, value = entry(lines, line, position)
        total = total + repeat(value) * load_row(table, i)
    return total


@inlined
def _add(table: Floats, lines: SparseRows, line: int, factor: Any, weights: Floats) -> None:
    start, stop = span(lines, line)
    for position in range(start, stop):
        i, value = entry(lines, line, position)
        store_row(table, i, load_row(table, i) + repeat(value * weight_of(weights, i)) * factor)


@kernel
def sweep(
    coef: Floats,
    residuals: Floats,
    state: Floats,
    is_active: Numbers,
    columns: SparseRows,
    order: Integers,
    features: Floats,
    weights: Floats,
    weight: float,
    relaxation: float,
) -> None:
    """Move each coefficient of `order` in turn `relaxation` times as far as its best value.

    The objective of a lane is the mean squared residual plus `alpha * (l1 * |w| + l2 * w**2)`,
    with w between its limits.

    Args:
        coef: A lane table with a row for each feature.
        residuals: A lane table of the weighted residuals, all but a part that the rows share.
        state: A lane table of six rows. It gives alpha, that shared part and the mean residual.
            It gets the worst slope that was met, over its yardstick; the sum of the squared
            slopes over the ridge term; and the penalty on the features of `order`.
        is_active: Gets whether each feature is, or nearly is, non-zero in some lane.
        columns: The stored columns, as the rows of their transpose.
        order: The features to visit.
        features: For each: the mean of its stored values, their centre, their mean square about
            that, l1, l2, the lower and the upper limit, and one over the slope's yardstick.
        weights: One for each row, or none.
        weight: Their total.
        relaxation: From 1 to below 2.
    """
    alpha, shared, mean_residual = load_row(state, 0), load_row(state, 1), load_row(state, 2)
    zero = worst = ridge_gap = penalty = repeat(0.0)
    for j in order:
        mean, centre, square, l1, l2, lower, upper, sensitivity = features[j]
        old, ridge, threshold = load_row(coef, j), alpha * repeat(l2), alpha * repeat(l1 / 2)
        correlation = _dot(columns, j, residuals) * repeat(1 / weight) - ridge * old
        correlation = correlation + shared * repeat(mean) - mean_residual * repeat(centre)
        stiffness = (repeat(square) + ridge) * repeat(1 / relaxation)
        pushed = stiffness * old + correlation
        beyond = greater(pushed, zero - pushed) - repeat(_NEAR) * threshold
        is_active[j] = any_positive(greater(beyond, greater(old, zero - old)))
        if not is_active[j]:
            continue
        new = (pushed - lesser(greater(pushed, zero - threshold), threshold)) / stiffness
        new = lesser(greater(new, repeat(lower)), repeat(upper))
        penalty = penalty + repeat(2.0) * threshold * greater(new, zero - new) + ridge * new * new
        fall = old - new
        slope = greater(fall, zero - fall) * stiffness
        if any_positive(slope):
            worst = greater(worst, slope * repeat(sensitivity))
            ridge_gap = ridge_gap + slope * slope / greater(ridge, repeat(1e-300))
            store_row(coef, j, new)
            _add(residuals, columns, j, fall, weights)
            shared = shared - fall * repeat(centre)
            mean_residual = mean_residual + fall * repeat(mean - centre)
    store_row(state, 1, shared)
    store_row(state, 2, mean_residual)
    store_row(state, 3, repeat(2.0) * worst / alpha)
    store_row(state, 4, ridge_gap)
    store_row(state, 5, penalty)


@kernel
def residual_sums(
    sums: Floats, rows: SparseRows, params: Floats, targets: Floats, weights: Floats
) -> None:
    """Add `[X, 1]' W r`, and then `r' W r`, to `sums`, for the residuals r of each lane."""
    width, no_weights = len(params) - 1, weights[:0]
    total = squares = repeat(0.0)
    for i in range(len(targets)):
        residual = (load_row(targets, i) - load_row(params, width)) - _dot(rows, i, params)
        weighted = residual * repeat(weight_of(weights, i))
        _add(sums, rows, i, weighted, no_weights)
        total, squares = total + weighted, squares + weighted * residual
    store_row(sums, width, total)
    store_row(sums, width + 1, squares)
