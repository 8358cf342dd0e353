"""From the options to a solver."""

from __future__ import annotations

from slopewise.core.numeric import Floats
from slopewise.options import Options
from slopewise.problem.problem import Problem
from slopewise.solvers.automatic import AUTOMATIC_STEPS, automatic
from slopewise.solvers.loop import Solver, budget
from slopewise.solvers.plan import Plan


def choose_solver(problem: Problem, plan: Plan, start: Floats, options: Options) -> Solver:
    """Set up the method that the options name."""
    if options.method in ("auto", "exact"):
        return Solver(automatic(problem, plan, start), budget(options, AUTOMATIC_STEPS))
    from slopewise.solvers.classic.named import named_solver

    return named_solver(problem, plan.stages[0], start, options)
