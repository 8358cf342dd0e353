"""The named update rules on a stream, with its columns as they are or scaled as they go by."""

from __future__ import annotations

import math

from slopewise.core.numeric import Floats
from slopewise.kernels.compiler import inlined, kernel
from slopewise.kernels.descent import Position, apply_step, offset_of, subtract_rest
from slopewise.kernels.rows import add_row, dot, weight_of
from slopewise.kernels.running import (
    EARLIER_ROWS,
    FIRST_ERROR,
    ROWS,
    SPREAD,
    STEPS,
    TARGET_MEAN,
    TARGET_SQUARES,
    TYPICAL_SQUARE,
    WEIGHT,
    StreamRows,
    count_row,
    is_usable,
    slope_in_units,
    track_size,
    track_spread,
)
from slopewise.objective.losses import Loss
from slopewise.objective.rules import Rule

# A step has diverged if it raises an error to this many times the targets and the first error.
_BLOW_UP = 1e3
# The largest standardised coefficient that a column keeps when its size jumps.
_PLAUSIBLE = 2.0


@inlined
def _rescale(
    at: Position,
    columns: Floats,
    centre: Floats,
    values: Floats,
    totals: Floats,
    is_smooth: bool,
    has_intercept: bool,
) -> float:
    """Take a row into the columns' centres and sizes, and return its squared scaled length."""
    target_size = math.sqrt(totals[TARGET_SQUARES] / totals[WEIGHT]) or abs(totals[TARGET_MEAN])
    gradient_size = target_size if is_smooth and target_size else 1.0
    length = 1.0
    for j in range(len(centre)):
        if has_intercept:
            change = (values[j] - centre[j]) / totals[ROWS]
            centre[j] += change
            at.params[-1] += at.params[j] * change
        centred, values[j] = values[j] - centre[j], 0.0
        earlier = columns[j, TYPICAL_SQUARE]
        track_size(columns[j], centred)
        if columns[j, TYPICAL_SQUARE] > 1e-290:
            inverse = 1 / math.sqrt(columns[j, TYPICAL_SQUARE])
            at.gradient_scale[j], at.step_scale[j] = inverse / gradient_size, inverse * target_size
            length += (centred * inverse) ** 2
            if columns[j, TYPICAL_SQUARE] > 2 * earlier and not totals[EARLIER_ROWS]:
                most = _PLAUSIBLE * at.step_scale[j]  # It was learnt on far smaller values.
                at.params[j] = min(max(at.params[j], -most), most)
    at.gradient_scale[-1], at.step_scale[-1] = 1 / gradient_size, has_intercept * target_size
    return length


@inlined
def _has_blown_up(
    params: Floats, centre: Floats, totals: Floats, chunk: StreamRows, i: int, before: float
) -> bool:
    after = chunk.targets[i] - offset_of(params, centre) - dot(chunk.rows, i, params)
    size = abs(totals[TARGET_MEAN]) + math.sqrt(totals[TARGET_SQUARES] / totals[WEIGHT])
    return not abs(after) <= max(abs(before), _BLOW_UP * (size + totals[FIRST_ERROR]))


@kernel
def textbook(
    at: Position,
    total: Floats,
    columns: Floats,
    centre: Floats,
    values: Floats,
    totals: Floats,
    chunk: StreamRows,
    rates: Floats,
    loss: Loss,
    is_smooth: bool,
    scales_loss: bool,
    rule: Rule,
    batch_size: int,
    has_intercept: bool,
    is_cautious: bool,
    touches_values_only: bool,
) -> int:
    """Take a step after every `batch_size` rows and after the last. Stops if it has diverged.

    The columns are scaled unless `centre` is empty; `values` is zeros, as room for a row.
    `total` sums the iterates unless it is empty. `is_cautious` shortens long rows' gradients, which
    keeps an automatic rate from diverging.
    """
    filled = steps = 0
    for i in range(len(chunk.targets)):
        if not is_usable(chunk, i):
            return i
        target, weight = chunk.targets[i], weight_of(chunk.weights, i)
        prediction = offset_of(at.params, centre) + dot(chunk.rows, i, at.params)
        if len(chunk.predictions):
            chunk.predictions[i] = prediction
            if len(total) and totals[STEPS]:
                chunk.predictions[i] = (total[-1] + dot(chunk.rows, i, total)) / totals[STEPS]
        error = target - prediction
        if weight:
            totals[FIRST_ERROR] = totals[FIRST_ERROR] or abs(error)
            factor = count_row(totals, target, error, weight)
            if len(centre):
                if has_intercept and totals[ROWS] + totals[EARLIER_ROWS] == 1:
                    at.params[-1], error = at.params[-1] + error, 0.0
                add_row(values, chunk.rows, i, 1.0)
                length = _rescale(at, columns, centre, values, totals, is_smooth, has_intercept)
                if is_cautious:
                    factor = min(factor, len(at.params) / length)
            track_spread(totals, error, totals[ROWS])
            factor *= slope_in_units(loss, error, totals[SPREAD] if scales_loss else 1.0)
            if touches_values_only:
                add_row(at.params, chunk.rows, i, rates[steps] * factor)
                at.params[-1] += rates[steps] * factor * has_intercept
            else:
                add_row(at.sums, chunk.rows, i, factor)
                at.sums[-1] += factor
            filled += 1
        if filled == batch_size or (filled and i == len(chunk.targets) - 1):
            totals[STEPS] += 1
            if not touches_values_only:
                subtract_rest(at.sums, centre)
                apply_step(at, rule, rates[steps], int(totals[STEPS]), 1 / filled)
            for j in range(len(total)):
                total[j] += at.params[j] if j < len(total) - 1 else offset_of(at.params, centre)
            filled, steps = 0, steps + 1
            if not is_cautious and _has_blown_up(at.params, centre, totals, chunk, i, error):
                return i
    return len(chunk.targets)
