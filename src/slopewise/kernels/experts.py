"""Stochastic descent with no rate to choose: several rates run side by side, and the best lead.

Each expert is a linear model. It steps as AdaGrad would on columns of unit size, but implicitly,
so that no rate can carry a prediction past its target. The model is their mean, weighted by their
recent losses on rows not yet learnt. Zeros are skipped, so sparse rows cost only their values.
"""

from __future__ import annotations

import math

from slopewise.core.numeric import Floats
from slopewise.kernels.compiler import bridge, inlined, kernel
from slopewise.kernels.rows import entry, span, weight_of
from slopewise.kernels.running import (
    EARLIER_ROWS,
    ROWS,
    SPREAD,
    SQUARES,
    TYPICAL_LOSS,
    TYPICAL_SQUARE,
    StreamRows,
    count_row,
    is_usable,
    slope_in_units,
    track_size,
    track_spread,
)
from slopewise.objective.losses import Loss
from slopewise.objective.penalties import soft_threshold

# Five experts settle, at different speeds. The intercepts of the other three never do.
RATES = (0.01, 0.05, 0.25, 1.25, 6.0, 0.1, 0.3, 3.0)
_LEVEL_RATES = (0.0, 0.0, 0.0, 0.0, 0.0, 0.05, 0.5, 6.0)
EXPERTS = len(RATES)
# The further places in what is known of a column. `COUNT` is how often it was not zero.
CENTRE, COUNT, _GAIN = 2, 3, 4
COLUMN_FACTS = 5
# The rows of `panel`, which has a column for each expert.
INTERCEPT, REGRET, TRUST, _PREDICTION, _STEP, _SHRINK = range(6)
PANEL_FACTS = 6

# A column steps gently until it has shown about this many values.
_WARM_UP = 6.0
# How strongly regret lowers an expert's trust, and how quickly it is forgiven.
_STRICTNESS, _FORGIVENESS = 0.5, 0.5
_HOPELESS = 0.01


@bridge
def value(loss: Loss, r: float) -> float:
    return loss.value(r)


@inlined
def _predict(coef: Floats, panel: Floats, chunk: StreamRows, i: int) -> float:
    predictions = panel[_PREDICTION]
    for k in range(EXPERTS):
        predictions[k] = panel[INTERCEPT, k]
    start, stop = span(chunk.rows, i)
    for position in range(start, stop):
        j, x = entry(chunk.rows, i, position)
        for k in range(EXPERTS if x else 0):
            predictions[k] += x * coef[j, k]
    return _mean(panel, predictions)


@inlined
def _mean(panel: Floats, values: Floats) -> float:
    total = 0.0
    for k in range(EXPERTS):
        total += panel[TRUST, k] * values[k]
    return total


@inlined
def _measure(column: Floats, x: float, rows: float, age: float, has_intercept: bool) -> float:
    """Take a value into its column's size and gain, and return it less the column's centre.

    Only a column that has never been zero is centred, since its zeros would have to be visited.
    """
    column[COUNT] += 1
    if has_intercept and column[COUNT] == rows:
        column[CENTRE] += (x - column[CENTRE]) / min(rows, age)
    elif column[CENTRE]:
        column[SQUARES] += (column[COUNT] - 1) * column[CENTRE] ** 2
        column[TYPICAL_SQUARE] += column[CENTRE] ** 2
        column[CENTRE] = 0
    centred = x - column[CENTRE]
    track_size(column, centred)
    if column[SQUARES] > 1e-290:
        shown = column[SQUARES] / column[TYPICAL_SQUARE]
        evidence = max(shown * (age / rows), 1.0)
        column[_GAIN] = shown / (shown + _WARM_UP) / (math.sqrt(evidence) * column[TYPICAL_SQUARE])
    return centred


@inlined
def _judge(
    panel: Floats, totals: Floats, loss: Loss, target: float, error: float, unit: float, age: float
) -> None:
    """Add each expert's loss, less the model's, to its regret."""
    own, recency = value(loss, error / unit) * unit * unit, 1 / math.sqrt(age)
    totals[TYPICAL_LOSS] += (own - totals[TYPICAL_LOSS]) * recency
    for k in range(EXPERTS if totals[TYPICAL_LOSS] > 1e-290 else 0):
        excess = value(loss, (target - panel[_PREDICTION, k]) / unit) * unit * unit - own
        panel[REGRET, k] *= 1 - _FORGIVENESS * recency
        panel[REGRET, k] += min(excess / totals[TYPICAL_LOSS], 1e6)


@inlined
def _trust(panel: Floats) -> None:
    least, total = math.inf, 0.0
    for k in range(EXPERTS):
        least = min(least, panel[REGRET, k])
    for k in range(EXPERTS):
        panel[TRUST, k] = math.exp(_STRICTNESS * max(least - panel[REGRET, k], -100.0))
        total += panel[TRUST, k]
    for k in range(EXPERTS):
        panel[TRUST, k] /= total


@inlined
def _restart(values: Floats, panel: Floats) -> None:
    """Give the model's value to the hopeless experts. A slow one could never catch up alone."""
    mean = _mean(panel, values)
    for k in range(EXPERTS):
        if panel[TRUST, k] < _HOPELESS:
            values[k] = mean


@inlined
def _penalise(
    coef: Floats, column: Floats, panel: Floats, totals: Floats, l1: float, l2: float
) -> None:
    """Shrink a column's coefficients, and count their penalty as regret."""
    owed = totals[ROWS] / column[COUNT]  # It also pays for the rows in which it was zero.
    for k in range(EXPERTS):
        step = owed * column[_GAIN] * panel[_SHRINK, k]
        shrunk = soft_threshold(coef[k], step * l1) / (1 + step * l2)
        panel[INTERCEPT, k] += (coef[k] - shrunk) * column[CENTRE]
        coef[k] = shrunk
        if totals[TYPICAL_LOSS] > 1e-290:
            penalty = owed * (2 * l1 * abs(shrunk) + l2 * shrunk * shrunk)
            panel[REGRET, k] += min(penalty / totals[TYPICAL_LOSS], 1e6)


@kernel
def experts(
    coef: Floats,
    columns: Floats,
    panel: Floats,
    totals: Floats,
    chunk: StreamRows,
    loss: Loss,
    is_smooth: bool,
    scales_loss: bool,
    memory: float,
    has_intercept: bool,
    l1: float,
    l2: float,
    standardised: Floats,
) -> int:
    """Learn the rows. `coef` has a row for each feature and a column for each expert.

    `scales_loss` counts the loss's parameter in spreads of the error. Steps stop shortening after
    `memory` rows. The penalty is `2 * l1 * |w| + l2 * w**2`, on standardised coefficients for the
    features that `standardised` marks. That may be empty.
    """
    rows = chunk.rows
    for i in range(len(chunk.targets)):
        if not is_usable(chunk, i):
            return i
        target, weight = chunk.targets[i], weight_of(chunk.weights, i)
        prediction = _predict(coef, panel, chunk, i)
        if len(chunk.predictions):
            chunk.predictions[i] = prediction
        if not weight:
            continue
        importance = count_row(totals, target, target - prediction, weight)
        count = totals[ROWS]
        age, is_first = min(count + totals[EARLIER_ROWS], memory), count + totals[EARLIER_ROWS] == 1

        squared_norm = at_centre = 0.0
        start, stop = span(rows, i)
        for position in range(start, stop):
            j, x = entry(rows, i, position)
            if x:
                centred = _measure(columns[j], x, count, age, has_intercept)
                squared_norm += columns[j, _GAIN] * centred * centred
                at_centre += columns[j, _GAIN] * centred * columns[j, CENTRE]

        if not is_first:
            track_spread(totals, target - prediction, min(count, age - 1))
        unit = totals[SPREAD] if scales_loss else 1.0
        if unit and not is_first:
            _judge(panel, totals, loss, target, target - prediction, unit, min(count, age - 1))
        # A loss with a corner has no scale of its own, so the errors lend it theirs.
        size = 1.0 if is_smooth else totals[SPREAD]
        for k in range(EXPERTS):
            error, rate = target - panel[_PREDICTION, k], RATES[k]
            level = 1e30 if is_first else 1 / (age - 1) + rate / math.sqrt(age) + _LEVEL_RATES[k]
            level *= has_intercept
            half_slope = size * slope_in_units(loss, error, unit) / 2 if size else error
            stiffness = importance * (rate * squared_norm + level)
            share = stiffness * half_slope / error if error else math.inf
            # A smooth slope eases as the error shrinks, but a straight one holds to the corner.
            step = importance * half_slope / (1 + share if is_smooth else max(share, 1.0))
            panel[INTERCEPT, k] += step * (level - rate * at_centre)
            panel[_STEP, k] = rate * step
            panel[_SHRINK, k] = rate * size / (1 + is_smooth * stiffness)

        for position in range(start, stop):
            j, x = entry(rows, i, position)
            if x:
                move = columns[j, _GAIN] * (x - columns[j, CENTRE])
                for k in range(EXPERTS):
                    coef[j, k] += move * panel[_STEP, k]
        for position in range(start, stop if l1 + l2 else start):
            j, x = entry(rows, i, position)
            if x:
                is_scaled = len(standardised) > 0 and standardised[j] > 0
                variance = columns[j, SQUARES] / count if is_scaled else 1.0
                own_l1, own_l2 = l1 * math.sqrt(variance), l2 * variance
                _penalise(coef[j], columns[j], panel, totals, own_l1, own_l2)

        _trust(panel)
        ever = int(count + totals[EARLIER_ROWS])
        if ever >= 8 and ever & (ever - 1) == 0:  # At each power of two.
            for j in range(len(coef)):
                if columns[j, COUNT]:
                    _restart(coef[j], panel)
            _restart(panel[INTERCEPT], panel)
            _restart(panel[REGRET], panel)
    return len(chunk.targets)
