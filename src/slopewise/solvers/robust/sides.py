"""Two ways to find an interior-point step.

Each solves for a `step` in the parameters and a `change` in the rows' slopes, such that

    change = yielding * (aim - [X, 1] @ step),    diagonal * step = pull + [X, 1]' change
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from slopewise.numeric import Floats, ratio
from slopewise.problem.objective import Problem
from slopewise.solvers.robust.held import HeldRows
from slopewise.solvers.robust.systems import Curvature, Freedom, inverse_of

# From `aim` and `pull` to `step`, `[X, 1] @ step` and `change`.
Solve: TypeAlias = Callable[[Floats, Floats], tuple[Floats, Floats, Floats]]
# From `yielding` and `diagonal` to that.
Side: TypeAlias = Callable[[Floats, Floats], Solve]

# Up to this width the columns' side costs little whatever the rows.
_ALWAYS_BY_COLUMNS = 256


def choose_side(problem: Problem, freedom: Freedom, rows: HeldRows) -> Side:
    count, width = len(rows.targets), problem.source.width
    # Where the rows leave many directions to an L1 penalty alone, only their side can see those.
    most = count if problem.has_l1 else max(2 * count, _ALWAYS_BY_COLUMNS)
    if width > most and rows.is_one_block:
        return partial(_by_rows, problem, rows)
    return partial(_by_columns, problem, freedom, rows)


def _by_columns(
    problem: Problem, freedom: Freedom, rows: HeldRows, yielding: Floats, diagonal: Floats
) -> Solve:
    inverse = Curvature(problem, freedom, rows.moments(yielding)).inverse(diagonal)

    def solve(aim: Floats, pull: Floats) -> tuple[Floats, Floats, Floats]:
        step = inverse(pull + rows.sums(yielding * aim))
        moves = rows.times(step)
        return step, moves, yielding * (aim - moves)

    return solve


def _by_rows(problem: Problem, rows: HeldRows, yielding: Floats, diagonal: Floats) -> Solve:
    scale = problem.scale[:-1]
    # With no penalty, a faint one on the step itself picks the shortest.
    diagonal = diagonal if problem.alpha else 1e-4 * yielding.min() * scale**2 * len(scale)
    give = ratio(1.0 * (scale > 0), diagonal)
    matrix = rows.row_gram(give)
    matrix.flat[:: len(matrix) + 1] += 1 / yielding
    inverse = inverse_of(matrix, matrix.diagonal().copy())
    to_constant = inverse(np.ones(len(yielding))) * problem.fit_intercept

    def solve(aim: Floats, pull: Floats) -> tuple[Floats, Floats, Floats]:
        change = inverse(aim - rows.times(np.append(give * pull[:-1], 0)))
        intercept = float(ratio(change.sum() + pull[-1], to_constant.sum()))
        change -= intercept * to_constant
        step = np.append(give * (pull + rows.sums(change))[:-1], intercept)
        return step, rows.times(step), change

    def refined(aim: Floats, pull: Floats) -> tuple[Floats, Floats, Floats]:
        """A coefficient that gives way very easily multiplies the rounding in its pull."""
        step, moves, change = solve(aim, pull)
        more = solve(aim - moves - change / yielding, 0 * pull)
        return step + more[0], moves + more[1], change + more[2]

    return refined
