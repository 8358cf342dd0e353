"""From the options to a solver."""

from __future__ import annotations

from slopewise.core.numeric import Floats
from slopewise.options import Options
from slopewise.problem.problem import Problem
from slopewise.solvers.automatic import automatic, direct
from slopewise.solvers.loop import Solver, budget

AUTOMATIC_STEPS = 10_000


def choose_solver(problem: Problem, start: Floats, options: Options) -> Solver:
    """Set up the method that the options name."""
    if options.method == "auto":
        return Solver(automatic(problem, start), budget(options, AUTOMATIC_STEPS))
    if options.method == "exact":
        return Solver(direct(problem, problem.evaluate(start)), budget(options, AUTOMATIC_STEPS))
    from slopewise.solvers.classic.named import named_solver

    return named_solver(problem, start, options)
