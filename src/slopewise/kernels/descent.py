"""Mini-batch descent, compiled: any loss, any update rule, any way of storing rows."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from slopewise.core.numeric import Floats, Integers
from slopewise.kernels.compiler import bridge, inlined, kernel
from slopewise.kernels.intrinsics import prefetch
from slopewise.kernels.rows import StoredRows, add_row, dot, entry, fetch, locate, span, weight_of
from slopewise.objective.losses import Loss
from slopewise.objective.penalties import soft_threshold
from slopewise.objective.rules import Rule

# Shuffled rows wait on memory, not on arithmetic, so each is requested this many rows early.
_AHEAD = 8

inlined(soft_threshold)


@bridge
def slope(loss: Loss, r: float) -> float:
    return loss.slope(r)


@bridge
def direction(rule: Rule, state: Floats, j: Any, gradient: float, step: int) -> float:
    return rule.direction(state, j, gradient, step)


@bridge
def gain(rule: Rule, state: Floats, j: Any, step: int) -> float:
    return rule.gain(state, j, step)


class Examples(NamedTuple):
    """Rows with one target, and the order in which to visit them.

    Attributes:
        rest: What is still to be subtracted from each row; empty if nothing.
        mean_weight: The mean weight of all the rows of the fit.
    """

    rows: StoredRows
    rest: Floats
    targets: Floats
    weights: Floats
    mean_weight: float
    order: Integers


class Position(NamedTuple):
    """One target's share of a walker. An array that is not in use is empty.

    Attributes:
        params: The coefficients, then the intercept.
        state: The rule's running values.
        total: The sum of the iterates, for their average.
        gradient_scale: Multiplies a gradient on its way into the rule.
        step_scale: Multiplies the rule's direction on its way out.
        l1: The L1 strength of each parameter.
        l2: The ridge strength of each parameter.
        anchor: SVRG's reference point.
        anchor_gradient: The gradient of the mean loss there.
        sums: Minus the summed gradient of the batch so far.
        lower: The least value of each parameter.
        upper: The greatest.
    """

    params: Floats
    state: Floats
    total: Floats
    gradient_scale: Floats
    step_scale: Floats
    l1: Floats
    l2: Floats
    anchor: Floats
    anchor_gradient: Floats
    sums: Floats
    lower: Floats = np.empty(0)
    upper: Floats = np.empty(0)


@inlined
def _visit(examples: Examples, place: int) -> int:
    """Return the row at `place` in the order, having asked memory for a later one."""
    last = len(examples.order) - 1
    locate(examples.rows, examples.order[min(place + 3 * _AHEAD, last)])
    later = examples.order[min(place + _AHEAD, last)]
    fetch(examples.rows, later)
    prefetch(examples.targets, 0, later)
    if len(examples.weights):
        prefetch(examples.weights, 0, later)
    return examples.order[place]


@inlined
def offset_of(params: Floats, rest: Floats) -> float:
    """Return the prediction for a row of zeros."""
    offset = params[-1]
    for j in range(len(rest)):
        offset -= params[j] * rest[j]
    return offset


@inlined
def _slope_at(loss: Loss, examples: Examples, i: int, params: Floats, offset: float) -> float:
    return slope(loss, (examples.targets[i] - offset) - dot(examples.rows, i, params))


@kernel
def take_steps(
    at: Position,
    examples: Examples,
    loss: Loss,
    rule: Rule,
    rates: Floats,
    steps_before: int,
    batch_size: int,
    filled: int,
    ends_batch: bool,
) -> None:
    """Take a step after every `batch_size` rows, and after the last one if `ends_batch`.

    A batch can span calls: `filled` of its rows are in `at.sums` already.
    """
    rest, count, step = examples.rest, len(examples.order), 0
    offset = offset_of(at.params, rest)
    anchor_offset = offset_of(at.anchor, rest) if len(at.anchor) else 0.0
    for place in range(count):
        i = _visit(examples, place)
        weight = weight_of(examples.weights, i)
        if weight:
            factor = _slope_at(loss, examples, i, at.params, offset)
            if len(at.anchor):
                factor -= _slope_at(loss, examples, i, at.anchor, anchor_offset)
            add_row(at.sums, examples.rows, i, weight * factor)
            at.sums[-1] += weight * factor
        filled += 1
        if filled == batch_size or (ends_batch and place == count - 1):
            subtract_rest(at.sums, rest)
            share = 1 / (filled * examples.mean_weight)
            apply_step(at, rule, rates[step], steps_before + step + 1, share)
            offset, filled, step = offset_of(at.params, rest), 0, step + 1


@inlined
def subtract_rest(sums: Floats, rest: Floats) -> None:
    total = sums[-1]
    for j in range(len(rest)):
        sums[j] -= total * rest[j]


@inlined
def apply_step(at: Position, rule: Rule, rate: float, step: int, share: float) -> None:
    params, sums = at.params, at.sums
    for j in range(len(at.anchor)):
        sums[j] -= at.anchor_gradient[j] / share
    for j in range(len(params)):
        gradient = 2 * at.l2[j] * params[j] - share * sums[j]
        params[j] -= (
            rate
            * at.step_scale[j]
            * direction(rule, at.state, j, at.gradient_scale[j] * gradient, step)
        )
        sums[j] = 0.0
    for j in range(len(at.l1)):
        rate_scale = rate * gain(rule, at.state, j, step) * at.gradient_scale[j] * at.step_scale[j]
        params[j] = soft_threshold(params[j], rate_scale * at.l1[j])
    for j in range(len(at.lower)):
        if params[j] < at.lower[j]:
            params[j] = at.lower[j]
        elif params[j] > at.upper[j]:
            params[j] = at.upper[j]
    for j in range(len(at.total)):
        at.total[j] += params[j]


@kernel
def take_lazy_steps(
    at: Position,
    examples: Examples,
    loss: Loss,
    rates: Floats,
    batch_size: int,
    rate_scale: Floats,
    decay: float,
    factors: Floats,
) -> None:
    """Take the same plain steps as `take_steps`, touching only the columns that a batch holds.

    The ridge term shrinks every coefficient by the same factor, `1 - rate * decay`, so the
    coefficients are kept as `size * params`. L1 thresholds add up, so each column pays what it
    owes when it is next needed; `at.sums` holds what it has paid. `rate_scale` is the
    product of the two scales,
    empty if that is all ones, and `factors` is room for a batch.
    """
    params, rows, order = at.params, examples.rows, examples.order
    size, owed, summed_sizes = 1.0, 0.0, 0.0
    for step in range(len(rates)):
        first, rate = step * batch_size, rates[step]
        count = min(batch_size, len(order) - first)
        for k in range(count):
            i = _visit(examples, first + k)
            if len(at.l1):
                start, stop = span(rows, i)
                for position in range(start, stop):
                    _pay(at, rate_scale, entry(rows, i, position)[0], owed)
            weight = weight_of(examples.weights, i)
            residual = (examples.targets[i] - params[-1]) - size * dot(rows, i, params)
            factors[k] = weight * slope(loss, residual) if weight else 0.0
        size *= 1 - rate * decay
        if not 1e-3 < size < 1e3:
            _settle(at, rate_scale, size, owed, summed_sizes)
            size, owed, summed_sizes = 1.0, 0.0, 0.0
        pace = rate / (count * examples.mean_weight * size)
        for k in range(count):
            i, move = order[first + k], factors[k] * pace
            params[-1] += move * (size * at.gradient_scale[-1] * at.step_scale[-1])
            _add_scaled_row(params, rows, i, move, rate_scale)
            if len(at.total):
                _add_scaled_row(at.total, rows, i, -summed_sizes * move, rate_scale)
        owed, summed_sizes = owed + rate / size, summed_sizes + size
        if len(at.total):
            at.total[-1] += params[-1]
    _settle(at, rate_scale, size, owed, summed_sizes)


@inlined
def _add_scaled_row(
    total: Floats, rows: StoredRows, i: int, factor: float, rate_scale: Floats
) -> None:
    if not len(rate_scale):
        add_row(total, rows, i, factor)
        return
    start, stop = span(rows, i)
    for position in range(start, stop):
        j, value = entry(rows, i, position)
        total[j] += factor * value * rate_scale[j]


@inlined
def _pay(at: Position, rate_scale: Floats, j: int, owed: float) -> None:
    threshold = (owed - at.sums[j]) * at.l1[j] * weight_of(rate_scale, j)
    at.params[j], at.sums[j] = soft_threshold(at.params[j], threshold), owed


@inlined
def _settle(
    at: Position, rate_scale: Floats, size: float, owed: float, summed_sizes: float
) -> None:
    """Bring every coefficient up to date."""
    for j in range(len(at.params) - 1):
        if len(at.l1):
            _pay(at, rate_scale, j, owed)
            at.sums[j] = 0.0
        if len(at.total):
            at.total[j] += summed_sizes * at.params[j]
        at.params[j] *= size
