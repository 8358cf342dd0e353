"""Finish exactly on the few rows near a kink, holding every other row's slope as it is.

This follows Portnoy and Koenker's preprocessing. Holding the slopes of a smoothed loss, and not
only signs, also copes with more ties than there is room for: a sample of them is enough.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from slopewise.core.numeric import GOLDEN_RATIO, Floats, Integers, on_host
from slopewise.problem.problem import Problem
from slopewise.solvers.robust.damped_newton import LocalModel
from slopewise.solvers.robust.held_rows import HeldRows, HeldSlopes, find, picked
from slopewise.solvers.robust.interior_point import InteriorPoint
from slopewise.solvers.robust.reduced_hessian import FreeColumns
from slopewise.solvers.robust.smoothed_loss import (
    Candidate,
    Candidates,
    Residuals,
    SmoothedLoss,
    SmoothedSlopes,
)
from slopewise.sources.block import Block

_MAX_ROUNDS = 6
# The rows within this many bandwidths of a kink are set free.
_BAND = 2
# Rows that cannot balance the others send the step off to infinity. So many deviations show it.
_FARTHEST = 1e3


def finish_near_kinks(
    problem: Problem,
    free_columns: FreeColumns,
    local: LocalModel,
    share: float,
    room: int,
) -> Candidates:
    """Solve on a `share` of the rows near a kink, then add those that violate the optimum.

    Args:
        problem: The objective.
        free_columns: The coefficients to solve for.
        local: Of nearly the optimum of a smoothed loss.
        share: The share of those rows to free.
        room: About the most rows to add in a round.
    """
    point, smoothed, source = local.point, local.smoothed, problem.source
    start = point.params
    held = SmoothedSlopes(smoothed, Residuals.at(problem, start))
    categories = source.indicators if free_columns.levels else ()
    brackets = source.sum(partial(_Brackets.of, held, categories)) if categories else None
    blocks, positions, correlation = source.sum(partial(_near_rows, held, share, brackets))
    for _ in range(_MAX_ROUNDS if blocks else 0):
        rows = HeldRows(blocks, np.concatenate(positions), problem.centre)
        solver = InteriorPoint(
            problem, free_columns, rows, start, correlation / problem.weight, point.loss[0]
        )
        for _ in solver.steps(_FARTHEST * max(solver.deviation, smoothed.bandwidth)):
            pass
        params, order = solver.with_zeros(), np.argsort(rows.positions)
        free, after = rows.positions[order], Residuals.at(problem, params)
        slack = 4 * float(problem.roundoff(params)[0]) + 1e-8 * min(
            smoothed.bandwidth, solver.deviation
        )
        violating = partial(_violating_rows, held, after, free, slack, room / source.rows)
        more_blocks, more_positions, freed = source.sum(violating)
        # A proof any sooner could pass on an objective that a few wild targets have inflated.
        if not more_blocks:
            if solver.is_solved:
                yield Candidate(params, slopes=HeldSlopes(free, solver.slopes[order], held))
            return
        blocks, positions, correlation = (
            blocks + more_blocks,
            positions + more_positions,
            correlation - freed,
        )


@dataclass(frozen=True)
class _Brackets:
    """For each level of a category, how far from a kink its nearest held row is, on each side.

    Those two rows are freed too. A level has few rows in the band, and with none to one side of
    its optimum nothing would stop its coefficient.
    """

    categories: tuple[range, ...]
    distances: Floats

    @classmethod
    def of(cls, held: SmoothedSlopes, categories: tuple[range, ...], block: Block) -> _Brackets:
        r, smoothed = held.residuals(block), held.smoothed.on(block)
        distance = smoothed.distance(r)
        brackets = cls(categories, np.full(2 * block.features.shape[1] + 2, np.inf))
        rows = np.flatnonzero(block.weigh(distance > _BAND * smoothed.bandwidth))
        for places in brackets.places(smoothed, r, block):
            np.minimum.at(brackets.distances, places[rows], distance[rows])
        return brackets

    def __add__(self, other: _Brackets) -> _Brackets:
        return _Brackets(self.categories, np.minimum(self.distances, other.distances))

    def places(self, smoothed: SmoothedLoss, r: Floats, block: Block) -> Iterator[Integers]:
        """For each category, yield the entry of `distances` for each row's level and side."""
        distance = smoothed.distance(r)
        is_below = smoothed.distance(r + distance) < distance / 2
        for levels in self.categories:
            groups = block.features.split_category(levels)[1]
            yield 2 * np.where(groups < 0, -1, groups + levels.start) + is_below


def _near_rows(
    held: SmoothedSlopes, share: float, brackets: _Brackets | None, block: Block
) -> tuple[Any, ...]:
    """Return the rows to free, their positions, and the correlation of the others."""
    r, smoothed = held.residuals(block), held.smoothed.on(block)
    distance = smoothed.distance(r)
    is_near = block.weigh(distance <= _BAND * smoothed.bandwidth)
    if share < 1:
        chance = share * (smoothed.bandwidth / held.smoothed.bandwidth)
        is_near = is_near * (block.positions * GOLDEN_RATIO % 1 < chance)
    if brackets is not None:
        for places in brackets.places(smoothed, r, block):
            is_near = is_near + block.weigh(distance == brackets.distances[places])
    rows, slopes = np.flatnonzero(is_near), block.weigh(smoothed.slope(r))
    slopes[rows] = 0
    correlation = block.features.weighted_sums(slopes[None], held.residuals.centre)[0]
    return *picked(block, rows), correlation


def _violating_rows(
    held: SmoothedSlopes, after: Residuals, free: Integers, slack: float, share: float, block: Block
) -> tuple[Any, ...]:
    """Return held rows whose slope no longer suits them, first those that went wrong soonest."""
    loss, before, r = held.smoothed.loss, held.residuals(block), after(block)
    u = held.smoothed.on(block).slope(before)
    error = np.maximum(loss.slope(r - slack) - u, u - loss.slope(r + slack))
    is_violating = block.weigh(error > 1e-12 * np.abs(u))
    is_violating[find(block, free)[0]] = False
    rows = np.flatnonzero(is_violating)
    if not len(rows):
        return [], [], 0.0
    soonest: Floats = held.smoothed.distance(before[rows]) / np.abs(r - before)[rows]
    rows = np.sort(rows[np.argsort(on_host(soonest))[: int(share * block.rows) + 64]])
    slopes = np.zeros(block.rows)
    slopes[rows] = on_host(u[rows])
    correlation = block.features.weighted_sums(block.weigh(slopes)[None], held.residuals.centre)[0]
    return *picked(block, rows), correlation
