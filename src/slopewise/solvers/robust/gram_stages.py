"""The stages for one target of a robust loss that have a Gram matrix to factor."""

from __future__ import annotations

from itertools import islice

from slopewise.certify.robust_gap import DualityGap, Slopes
from slopewise.core.numeric import Floats
from slopewise.problem.gram_factor import GramFactor
from slopewise.problem.problem import Evaluation, Problem
from slopewise.solvers.plan import Stage, Task, make_plan
from slopewise.solvers.robust.continuation import Continuation
from slopewise.solvers.robust.damped_newton import least_squares_fit
from slopewise.solvers.robust.held_rows import HeldRows, HeldSlopes
from slopewise.solvers.robust.interior_point import InteriorPoint
from slopewise.solvers.robust.reduced_hessian import FreeColumns
from slopewise.solvers.robust.smoothing import FINAL_GAP, Candidate, Candidates
from slopewise.solvers.shape import Shape


def on_gram(gap: DualityGap, stage: Stage, params: Floats, point: Evaluation | None) -> Candidates:
    """Run one stage from `params`, whose objective is `point` if that is known."""
    problem, gram = gap.problem, gap.gram
    match stage.solver:
        case "first_fit":
            guess = least_squares_fit(problem, gram) if problem.pilot is None else problem.pilot
            return if_better(problem, guess, point or problem.measure(params))
        case "interior_point":
            return interior_on_all_rows(problem, gram, params)
        case "near_kinks":
            room = Shape.of(problem.source, problem.stats).working_rows
            return Continuation(problem, gram, room).steps(params)
    return Continuation(problem, gram, 0).steps(params, is_near=stage.solver == "polishing")


def if_better(problem: Problem, guess: Floats, point: Evaluation) -> Candidates:
    """Yield a guess, unless it is worse than `point`."""
    at_guess = problem.measure(guess)
    if at_guess.loss < point.loss:
        yield Candidate(guess, at_guess)


def interior_on_all_rows(problem: Problem, gram: GramFactor | None, start: Floats) -> Candidates:
    rows = HeldRows.all_of(problem.source, problem.centre)
    solver = InteriorPoint(problem, FreeColumns(problem, gram), rows, start)
    for _ in solver.steps():
        yield Candidate(solver.params)
    yield Candidate(solver.with_zeros(), slopes=HeldSlopes(rows.positions, solver.slopes))


def solve_on_gram(problem: Problem, point: Evaluation) -> tuple[Floats, Slopes | None]:
    """Return the optimum of a problem that has its moments, and the slopes that prove it."""
    plan = make_plan(Shape.of(problem.source, problem.stats), Task.of_problem(problem))
    gap, latest = DualityGap(problem, True), Candidate(point.params, point)
    proved = latest
    for stage in plan.stages:
        candidates = on_gram(gap, stage, latest.params, latest.point)
        for latest in islice(candidates, stage.max_steps):
            if latest.slopes is not None:
                proved, proof = latest, gap.certify(latest.params, latest.slopes)[1]
                if proof.settled or proof.gap <= FINAL_GAP:
                    return proved.params, proved.slopes
    return proved.params, proved.slopes
