"""Coordinate ascent on the dual of a loss with sharp kinks."""

from __future__ import annotations

from slopewise.core.numeric import Floats, Integers
from slopewise.kernels.compiler import inlined, kernel
from slopewise.kernels.intrinsics import prefetch
from slopewise.kernels.rows import StoredRows, entry, fetch, span, weight_of
from slopewise.objective.penalties import soft_threshold

_AHEAD = 4

inlined(soft_threshold)


@kernel
def ascend(
    slopes: Floats,
    columns: Floats,
    rows: StoredRows,
    order: Integers,
    targets: Floats,
    weights: Floats,
    form: tuple[float, float, float],
) -> None:
    """Give each row of `order` in turn its best slope, and move the coefficients to match.

    `columns` has a row for each coefficient and then the intercept: its value, the value before
    thresholding, how far a unit of correlation moves that, and the threshold. `form` is
    the lowest
    slope, the highest, and half the width of the loss's flat part.
    """
    low, high, flat = form
    last = len(columns) - 1
    for place in range(len(order)):
        i = order[place]
        if place + _AHEAD < len(order):
            ahead = order[place + _AHEAD]
            fetch(rows, ahead)
            prefetch(targets, 0, ahead)
            prefetch(slopes, 0, ahead)
        residual, curvature = targets[i] - columns[last, 0], columns[last, 2]
        start, stop = span(rows, i)
        for position in range(start, stop):
            j, value = entry(rows, i, position)
            residual -= value * columns[j, 0]
            curvature += value * value * columns[j, 2]
        weight = weight_of(weights, i)
        curvature = max(curvature * weight, 1e-300)
        best = min(
            max(soft_threshold(residual + curvature * slopes[i], flat) / curvature, low), high
        )
        change = weight * (best - slopes[i])
        if change == 0:
            continue
        slopes[i] = best
        columns[last, 0] += change * columns[last, 2]
        for position in range(start, stop):
            j, value = entry(rows, i, position)
            columns[j, 1] += change * value * columns[j, 2]
            columns[j, 0] = soft_threshold(columns[j, 1], columns[j, 3])
