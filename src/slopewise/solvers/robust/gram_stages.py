"""The stages for one target of a robust loss that have a Gram matrix to factor."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from slopewise.certify.robust_gap import DualityGap, Slopes
from slopewise.core.numeric import Floats
from slopewise.problem.problem import Evaluation, Problem
from slopewise.solvers.plan import Stage, Task, make_plan, working_rows
from slopewise.solvers.robust.continuation import Continuation
from slopewise.solvers.robust.first_guesses import least_squares_fit
from slopewise.solvers.robust.held_rows import HeldRows, HeldSlopes
from slopewise.solvers.robust.interior_point import InteriorPoint
from slopewise.solvers.robust.reduced_hessian import FreeColumns
from slopewise.solvers.robust.smoothed_loss import FINAL_GAP, Candidate, Candidates
from slopewise.solvers.shape import Shape


def with_factor(problem: Problem, stage: Stage) -> DualityGap:
    """Return the certificate for a stage, which also holds any factor that the stage works on."""
    if stage.factor == "absorbed":
        return DualityGap(problem, True, Shape.of(problem.source, problem.stats).levels)
    if stage.factor == "dense":
        return DualityGap(problem.with_moments(), True)
    return DualityGap(problem, False)


def on_gram(
    gap: DualityGap, stages: Sequence[Stage], start: Candidate
) -> Iterator[tuple[Stage, Candidate]]:
    """Run the stages in turn, each from where the last one gave up."""
    problem, latest, guess = gap.problem, start, None
    free_columns = FreeColumns(problem, gap.gram, gap.levels)
    for stage in stages:
        if stage.solver == "first_fit":
            guess = least_squares_fit(problem, gap.gram) if problem.pilot is None else problem.pilot
            continue
        run = _interior if stage.solver == "interior_point" else _newton
        candidates = run(problem, free_columns, stage, latest, guess)
        for latest in islice(candidates, stage.max_steps):
            yield stage, latest
        guess = None


def _newton(
    problem: Problem,
    free_columns: FreeColumns,
    stage: Stage,
    start: Candidate,
    guess: Floats | None,
) -> Candidates:
    """Newton's first pass also tells whether the guess is better than the start."""
    room = working_rows(Shape.of(problem.source, problem.stats), stage.factor)
    solver = Continuation(problem, free_columns, room if stage.solver == "near_kinks" else 0)
    if guess is not None:
        local = solver.begin(guess, is_near=guess is problem.pilot, is_guess=True)
        if local.point.loss < (start.point or problem.measure(start.params)).loss:
            yield Candidate(local.point.params, local.point)
            yield from solver.steps(local)
            return
    yield from solver.steps(solver.begin(start.params, is_near=stage.solver == "polishing"))


def _interior(
    problem: Problem,
    free_columns: FreeColumns,
    stage: Stage,
    start: Candidate,
    guess: Floats | None,
) -> Candidates:
    if guess is not None:
        for better in if_better(problem, guess, start.point or problem.measure(start.params)):
            yield (start := better)
    yield from interior_on_all_rows(problem, free_columns, start.params)


def if_better(problem: Problem, guess: Floats, point: Evaluation) -> Candidates:
    """Yield a guess, unless it is worse than `point`."""
    at_guess = problem.measure(guess)
    if at_guess.loss < point.loss:
        yield Candidate(guess, at_guess)


def interior_on_all_rows(problem: Problem, free_columns: FreeColumns, start: Floats) -> Candidates:
    rows = HeldRows.all_of(problem.source, problem.centre)
    solver = InteriorPoint(problem, free_columns, rows, start)
    for _ in solver.steps():
        yield Candidate(solver.params)
    yield Candidate(solver.with_zeros(), slopes=HeldSlopes(rows.positions, solver.slopes))


def solve_on_gram(problem: Problem, point: Evaluation) -> tuple[Floats, Slopes | None]:
    """Return the optimum of a problem that has its moments, and the slopes that prove it."""
    plan = make_plan(Shape.of(problem.source, problem.stats), Task.of_problem(problem))
    gap = with_factor(problem, plan.stages[0])
    proved = Candidate(point.params, point)
    for _, candidate in on_gram(gap, plan.stages, proved):
        if candidate.slopes is not None:
            proved, proof = candidate, gap.certify(candidate.params, candidate.slopes)[1]
            if proof.settled or proof.gap <= FINAL_GAP:
                break
    return proved.params, proved.slopes
