"""Finish exactly on the few rows near a kink, holding every other row's slope as it is.

This follows Portnoy and Koenker's preprocessing. Holding the slopes of a rounded loss, and not
only signs, also copes with more ties than there is room for: a sample of them is enough.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from slopewise.data.block import Block
from slopewise.numeric import GOLDEN_RATIO, Floats, Integers, on_host
from slopewise.problem.objective import Problem
from slopewise.solvers.robust.held import HeldRows, HeldSlopes, find, picked
from slopewise.solvers.robust.interior import InteriorPoint
from slopewise.solvers.robust.newton import Survey
from slopewise.solvers.robust.rounded import Progress, Residuals, RoundedSlopes, Steps
from slopewise.solvers.robust.systems import Freedom

_TITLE = "Newton's method on a rounded loss, then interior points on the rows near a kink"
_MAX_ROUNDS = 6
# The rows within this many reaches of a kink are set free.
_BAND = 2
# Rows that cannot balance the others send the step off to infinity. So many deviations show it.
_FARTHEST = 1e3


def finish_near_kinks(
    problem: Problem,
    freedom: Freedom,
    survey: Survey,
    share: float,
    room: int,
) -> Steps:
    """Solve on a `share` of the rows near a kink, then add those that it wronged.

    Args:
        problem: The objective.
        freedom: The coefficients to solve for.
        survey: Of nearly the optimum of a rounded loss.
        share: The share of those rows to free.
        room: About the most rows to add in a round.
    """
    point, rounded, source = survey.point, survey.rounded, problem.source
    start = point.params
    held = RoundedSlopes(rounded, Residuals.at(problem, start))
    blocks, positions, pull = source.sum(partial(_near_rows, held, share))
    for _ in range(_MAX_ROUNDS if blocks else 0):
        rows = HeldRows(blocks, np.concatenate(positions), problem.centre)
        solver = InteriorPoint(problem, freedom, rows, start, pull / problem.weight, point.loss[0])
        for _ in solver.steps(_FARTHEST * max(solver.deviation, rounded.reach)):
            pass
        params, order = solver.with_zeros(), np.argsort(rows.positions)
        free, after = rows.positions[order], Residuals.at(problem, params)
        slack = 4 * float(problem.blur(params)[0]) + 1e-8 * min(rounded.reach, solver.deviation)
        wronged = partial(_wronged_rows, held, after, free, slack, room / source.rows)
        more_blocks, more_positions, freed = source.sum(wronged)
        # A proof any sooner could pass on an objective that a few wild targets have inflated.
        if not more_blocks:
            if solver.is_solved:
                yield Progress(params, _TITLE, slopes=HeldSlopes(free, solver.slopes[order], held))
            return
        blocks, positions, pull = blocks + more_blocks, positions + more_positions, pull - freed


def _near_rows(held: RoundedSlopes, share: float, block: Block) -> tuple[Any, ...]:
    """Return the rows to free, their positions, and the pull of the others."""
    r, rounded = held.residuals(block), held.rounded.on(block)
    is_near = block.weigh(rounded.distance(r) <= _BAND * rounded.reach)
    if share < 1:
        chance = share * (rounded.reach / held.rounded.reach)
        is_near = is_near * (block.positions * GOLDEN_RATIO % 1 < chance)
    rows, slopes = np.flatnonzero(is_near), block.weigh(rounded.slope(r))
    slopes[rows] = 0
    pull = block.features.weighted_sums(slopes[None], held.residuals.centre)[0]
    return *picked(block, rows), pull


def _wronged_rows(
    held: RoundedSlopes, after: Residuals, free: Integers, slack: float, share: float, block: Block
) -> tuple[Any, ...]:
    """Return held rows whose slope no longer suits them, first those that went wrong soonest."""
    loss, before, r = held.rounded.loss, held.residuals(block), after(block)
    u = held.rounded.on(block).slope(before)
    error = np.maximum(loss.slope(r - slack) - u, u - loss.slope(r + slack))
    is_wronged = block.weigh(error > 1e-12 * np.abs(u))
    is_wronged[find(block, free)[0]] = False
    rows = np.flatnonzero(is_wronged)
    if not len(rows):
        return [], [], 0.0
    soonest: Floats = held.rounded.distance(before[rows]) / np.abs(r - before)[rows]
    rows = np.sort(rows[np.argsort(on_host(soonest))[: int(share * block.rows) + 64]])
    slopes = np.zeros(block.rows)
    slopes[rows] = on_host(u[rows])
    pull = block.features.weighted_sums(block.weigh(slopes)[None], held.residuals.centre)[0]
    return *picked(block, rows), pull
