"""A constant column that the penalty spares is an intercept, so it is solved as one.

With intercept `b`, each of `k` such columns, of value `c`, gets the coefficient `b / (k * c)`.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from slopewise.core.numeric import Floats
from slopewise.options import Options
from slopewise.problem.problem import Evaluation, Problem
from slopewise.solvers.choice import choose_solver
from slopewise.solvers.loop import Iterates, Solver
from slopewise.solvers.plan import Plan


def with_intercept(problem: Problem) -> Problem:
    """Return the same objective with an intercept in place of any such columns."""
    if problem.fit_intercept or not (columns := problem.intercept_columns).any():
        return problem
    penalty, held = problem.penalty, np.append(columns, False)
    factors = None if penalty.factors is None else np.where(held, 1, penalty.factors)
    penalty = replace(penalty, units=penalty.units + held, factors=factors)
    return Problem.of(problem.source, problem.stats, problem.loss, True, penalty)


def into_intercept(problem: Problem, params: Floats) -> Floats:
    """Express the problem's parameters for `with_intercept(problem)`."""
    columns, result = np.flatnonzero(problem.intercept_columns), params.copy()
    result[..., -1] += params[..., columns] @ problem.mean[columns]
    result[..., columns] = 0
    return result


def out_of_intercept(problem: Problem, params: Floats) -> Floats:
    """Express parameters of `with_intercept(problem)` for the problem itself."""
    columns = np.flatnonzero(problem.intercept_columns)
    if not columns.size:
        return params
    result = params.copy()
    result[..., columns] += params[..., -1:] / (len(columns) * problem.mean[columns])
    result[..., -1] = 0
    return result


def solver_for(problem: Problem, plan: Plan, start: Floats, options: Options) -> Solver:
    """Set up the method that the options name, whether or not some columns are unpenalised."""
    solved, start = with_intercept(problem), problem.feasible(start)
    if solved is problem:
        return choose_solver(problem, plan, start, options)
    solver = choose_solver(solved, plan, into_intercept(problem, start), options)
    iterates = _restored(problem, solved, solver.iterates)
    return solver._replace(iterates=iterates, factor=None)


def _restored(problem: Problem, solved: Problem, iterates: Iterates) -> Iterates:
    """The objectives are equal at every point, so the bounds hold as they are."""

    def restore(point: Evaluation) -> Evaluation:
        params = out_of_intercept(problem, point.params)
        gradient = solved.raw_gradient(point.data_gradient)
        return problem.evaluation(params, point.data_loss, gradient, point.error_scale)

    with suppress(StopIteration):
        iterate = next(iterates)
        while True:
            stop = yield iterate._replace(point=restore(iterate.point), factor=None)
            iterate = iterates.send(stop)
