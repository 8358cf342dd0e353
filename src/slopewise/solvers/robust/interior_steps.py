"""Two ways to find an interior-point step.

Each solves for a `step` in the parameters and a `change` in the rows' slopes, such that

    change = scaling * (aim - [X, 1] @ step),    diagonal * step = correlation + [X, 1]' change
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from slopewise.core.numeric import Floats, ratio
from slopewise.linalg.cholesky import damped_solver
from slopewise.problem.problem import Problem
from slopewise.solvers.robust.held_rows import HeldRows
from slopewise.solvers.robust.hessians import hessian_of
from slopewise.solvers.robust.reduced_hessian import FreeColumns

# From `aim` and `correlation` to `step`, `[X, 1] @ step` and `change`.
SolveStep: TypeAlias = Callable[[Floats, Floats], tuple[Floats, Floats, Floats]]
# From `scaling` and `diagonal` to that.
Side: TypeAlias = Callable[[Floats, Floats], SolveStep]

# Up to this width the columns' side costs little whatever the rows.
_ALWAYS_BY_COLUMNS = 256


def choose_side(problem: Problem, free_columns: FreeColumns, rows: HeldRows) -> Side:
    count, width = len(rows.targets), problem.source.width
    # Where the rows leave many directions to an L1 penalty alone, only their side can see those.
    most = count if problem.has_l1 else max(2 * count, _ALWAYS_BY_COLUMNS)
    is_even = not problem.spares_features and (problem.alpha or not problem.is_bounded)
    if width > most and is_even and rows.is_one_block and not free_columns.levels:
        return partial(_by_rows, problem, rows)
    return partial(_by_columns, problem, free_columns, rows)


def _by_columns(
    problem: Problem, free_columns: FreeColumns, rows: HeldRows, scaling: Floats, diagonal: Floats
) -> SolveStep:
    sums = rows.hessian_sums(scaling, free_columns.levels, free_columns.origin)
    inverse = hessian_of(problem, free_columns, sums).inverse(diagonal)

    def solve(aim: Floats, correlation: Floats) -> tuple[Floats, Floats, Floats]:
        step = inverse(correlation + rows.sums(scaling * aim))
        moves = rows.matvec(step)
        return step, moves, scaling * (aim - moves)

    return solve


def _by_rows(problem: Problem, rows: HeldRows, scaling: Floats, diagonal: Floats) -> SolveStep:
    scale = problem.scale[:-1]
    # With no penalty, a faint one on the step itself picks the shortest.
    diagonal = diagonal if problem.alpha else 1e-4 * scaling.min() * scale**2 * len(scale)
    inverse_diagonal = ratio(1.0 * (scale > 0), diagonal)
    matrix = rows.row_gram(inverse_diagonal)
    matrix.flat[:: len(matrix) + 1] += 1 / scaling
    inverse = damped_solver(matrix, matrix.diagonal().copy())
    to_constant = inverse(np.ones(len(scaling))) * problem.fit_intercept

    def solve(aim: Floats, correlation: Floats) -> tuple[Floats, Floats, Floats]:
        change = inverse(aim - rows.matvec(np.append(inverse_diagonal * correlation[:-1], 0)))
        intercept = float(ratio(change.sum() + correlation[-1], to_constant.sum()))
        change -= intercept * to_constant
        step = np.append(inverse_diagonal * (correlation + rows.sums(change))[:-1], intercept)
        return step, rows.matvec(step), change

    def refined(aim: Floats, correlation: Floats) -> tuple[Floats, Floats, Floats]:
        """A coefficient with almost no curvature multiplies the rounding in its correlation."""
        step, moves, change = solve(aim, correlation)
        more = solve(aim - moves - change / scaling, 0 * correlation)
        return step + more[0], moves + more[1], change + more[2]

    return refined
