"""`method="auto"`: hand a plan to the family of solvers that it is for."""

from __future__ import annotations

from slopewise.core.numeric import Floats
from slopewise.options.methods import SMOOTH_LOSSES
from slopewise.problem.problem import Problem
from slopewise.solvers.least_squares import least_squares_stages
from slopewise.solvers.loop import Iterates
from slopewise.solvers.plan import Plan, Task, make_plan
from slopewise.solvers.shape import Shape

AUTOMATIC_STEPS = 10_000


def plan_for(problem: Problem, task: Task | None = None) -> Plan:
    """Make the plan for a problem, by default that of the automatic method."""
    shape, task = Shape.of(problem.source, problem.stats), task or Task.of_problem(problem)
    task = task._replace(is_bounded=problem.is_bounded, spares_features=problem.spares_features)
    if task.method == "auto" and task.loss not in SMOOTH_LOSSES and not problem.has_moments:
        from slopewise.solvers.robust.dual_ascent import has_random_access

        shape = shape._replace(has_random_access=has_random_access(problem))
    return make_plan(shape, task)


def automatic(problem: Problem, plan: Plan, start: Floats) -> Iterates:
    """Descend from `start` by the plan's stages."""
    start = problem.feasible(start)
    if not problem.is_squared:
        from slopewise.solvers.robust.targets import robust

        return robust(problem, plan, start)
    if problem.has_kinks:
        from slopewise.solvers.lasso import Lasso

        return Lasso().iterates(problem, plan, problem.evaluate(start))
    return least_squares_stages(problem, plan, problem.evaluate(start))
