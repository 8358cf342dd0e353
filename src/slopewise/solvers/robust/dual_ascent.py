"""Dual coordinate ascent, for a loss with sharp kinks on rows in memory. It needs no matrix.

A faint proximal term, centred on the last round's coefficients, makes them a function of the rows'
slopes whatever the penalty, and each row's best slope is then a formula. This is the proximal-point
method. A strong term settles the coefficients and a weak one balances the slopes, so it cycles.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from slopewise.certify.robust_gap import slope_range
from slopewise.core.numeric import Floats, Integers, ratio
from slopewise.matrix.wrapping import compiled
from slopewise.objective.penalties import soft_threshold
from slopewise.problem.problem import Problem
from slopewise.solvers.robust.smoothed_loss import Candidate, Candidates, Residuals, SmoothedLoss
from slopewise.sources.block import Block

_WEAKEST, _WEAKEST_BESIDE_RIDGE = 0.03, 0.003
_ROUNDS_PER_CYCLE, _ROUNDS_FOR_PRECISION, _MAX_ROUNDS = 32, 96, 1024
# A round works as long as this many passes, but only on the rows whose slope may change.
_PASSES_PER_ROUND, _MOST_SWEEPS = 4, 30
# A zero that is far from waking is held harder, so that it does not shorten the others' steps.
_ASLEEP = 30
_ROWS_PER_CALL = 2**17


def has_random_access(problem: Problem) -> bool:
    """Tell whether the kernel can read the rows in any order, as they are."""
    whole = problem.source.in_memory()
    if whole is None or not whole.features.is_compilable:
        return False
    features = compiled(whole.features)
    if not features.has_contiguous_rows:
        return False
    rest = features.rows(problem.centre)[1]
    return problem.fit_intercept or rest is None or not rest.any()


def coordinate_ascent(problem: Problem, params: Floats) -> Candidates:
    """Yield after each round."""
    from slopewise.kernels.ascent import ascend
    from slopewise.matrix.compiled import vector

    loss: Any = problem.loss
    source, (low, high) = problem.source, slope_range(loss)
    l1, l2 = problem.penalty.l1, problem.penalty.l2
    whole: Any = source.in_memory()
    # Sparse rows cannot be centred, so the kernel's columns lie `rest` above the centred ones.
    rows, rest = compiled(whole.features).rows(problem.centre)
    rest = np.zeros(len(l1)) if rest is None else np.append(rest, 0)
    squares = (problem.scale**2 + rest**2) * (problem.scale > 0)
    data = vector(whole.targets[:, 0]), vector(whole.weights), (low, high, loss.hinges()[-1].kink)
    slopes, correlation, generator = (
        np.zeros(source.rows),
        np.zeros(len(l1)),
        np.random.default_rng(0),
    )
    dual, before = partial(_own, slopes), None
    weakest = _WEAKEST_BESIDE_RIDGE if l2.any() else _WEAKEST
    for done in range(1, _MAX_ROUNDS + 1):
        now = Residuals.at(problem, params)
        size, parts = source.sum(partial(_review, loss, slopes, now, before))
        unsettled, before = np.concatenate(parts), now
        coef = problem.centred(params)[0]
        coef[-1] -= coef @ rest

        is_awake = ((coef != 0) | (np.abs(correlation) >= 0.9 * l1)) & (squares > 0)
        size = size / problem.weight + 0.01 * problem.target_variance[0] ** 0.5
        strength = weakest ** abs(np.sin(np.pi * done / _ROUNDS_PER_CYCLE))
        strength *= min((is_awake.sum() + 1) / source.rows, 1) * (high - low) / 2 / (size or 1)
        proximal_weights = np.maximum(
            strength * squares * np.where(is_awake, 1, _ASLEEP) - 2 * l2, 0
        )
        step_sizes = ratio(1.0 * (squares > 0), proximal_weights + 2 * l2)
        free = (correlation + proximal_weights * coef) * step_sizes
        columns = np.column_stack(
            [soft_threshold(free, l1 * step_sizes), free, step_sizes, l1 * step_sizes]
        )
        columns[:, 2] /= problem.weight
        sweeps = min(_PASSES_PER_ROUND * source.rows // max(len(unsettled), 1), _MOST_SWEEPS)
        for _ in range(sweeps):
            generator.shuffle(unsettled)
            for first in range(0, len(unsettled), _ROWS_PER_CALL):
                ascend(slopes, columns, rows, unsettled[first : first + _ROWS_PER_CALL], *data)
        source.passes += sweeps * len(unsettled) // source.rows

        columns[-1, 1] = columns[-1, 0]
        correlation, coef = (
            columns[:, 1] * (proximal_weights + 2 * l2) - proximal_weights * coef,
            columns[:, 0].copy(),
        )
        coef[-1] += coef @ rest
        params = problem.move(0 * params, coef[None])
        accepts_loose_gap = done >= _ROUNDS_FOR_PRECISION and not done % _ROUNDS_PER_CYCLE
        yield Candidate(params, slopes=dual, accepts_loose_gap=accepts_loose_gap)


def _own(slopes: Floats, block: Block) -> Floats:
    return slopes[block.start : block.start + block.rows]


def _review(
    loss: Any, slopes: Floats, now: Residuals, before: Residuals | None, block: Block
) -> tuple[float, list[Integers]]:
    """Sum the residuals' sizes, and list the rows whose slope is wrong or may soon be."""
    r = now(block)
    margin = np.inf
    if before is not None:
        margin = 3 * block.weigh(np.abs(r - before(block))).sum() / (block.weight or 1)
    is_wrong = np.abs(_own(slopes, block) - loss.slope(r)) > 1e-9
    is_open = block.weigh(is_wrong | (SmoothedLoss.of(loss).distance(r) <= margin))
    return float(block.weigh(np.abs(r)).sum()), [block.start + np.flatnonzero(is_open)]
