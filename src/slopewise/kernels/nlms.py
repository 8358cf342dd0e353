"""The normalised least-mean-squares filter."""

from __future__ import annotations

from slopewise.core.numeric import Floats
from slopewise.kernels.compiler import kernel
from slopewise.kernels.rows import add_row, entry, span, weight_of
from slopewise.kernels.running import ROWS, SPREAD, TYPICAL_LOSS, StreamRows, count_row, is_usable

# A row with less than this share of the recent energy mostly carries noise, so it moves less.
_QUIET = 1e-2
_SILENT = 1e-290
# The filter judges no losses, so that place in `totals` holds the mean square of an input.
_POWER = TYPICAL_LOSS


@kernel
def nlms(
    params: Floats,
    totals: Floats,
    chunk: StreamRows,
    rate: float,
    forget: float,
    has_intercept: bool,
) -> int:
    """Move the prediction for each row `rate` of the way to its target, by the shortest step.

    The intercept's input is as large as the other inputs have lately been, whatever their scale. It
    must not follow the row's own: steps that are shortest in ever-changing units can diverge.
    """
    rows = chunk.rows
    for i in range(len(chunk.targets)):
        target, weight = chunk.targets[i], weight_of(chunk.weights, i)
        prediction = energy = inputs = 0.0
        start, stop = span(rows, i)
        for position in range(start, stop):
            j, value = entry(rows, i, position)
            prediction += value * params[j]
            energy += value * value
            inputs += 1.0 if value else 0.0
        if not energy + target * target < chunk.limit**2 and not is_usable(chunk, i):
            return i
        prediction += params[-1]
        if len(chunk.predictions):
            chunk.predictions[i] = prediction
        if not weight:
            continue
        error = target - prediction
        step = min(rate * count_row(totals, target, error, weight), max(rate, 1.0))
        totals[SPREAD] = max(forget * totals[SPREAD] + (1 - forget) * energy, _SILENT)
        if inputs:
            recency = max(1 / totals[ROWS], 1 - forget) if totals[_POWER] else 1.0
            totals[_POWER] += (energy / inputs - totals[_POWER]) * recency
        power = max(totals[_POWER], _SILENT) if has_intercept else 0.0
        norm = max(energy + power, _QUIET * totals[SPREAD])
        params[-1] += step * error * (power / norm)
        if inputs:
            add_row(params, rows, i, error * (step / norm))
    return len(chunk.targets)
