"""Run a plan for one target of a robust loss, and certify what its stages yield."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

import numpy as np

from slopewise.certify.bounds import bound
from slopewise.certify.robust_gap import DualityGap
from slopewise.core.numeric import Floats
from slopewise.core.thresholds import THRESHOLDS
from slopewise.objective.losses import Squared
from slopewise.problem.problem import Evaluation, Problem
from slopewise.solvers.loop import Iterate
from slopewise.solvers.plan import Plan, Stage, Task, make_plan
from slopewise.solvers.robust.column_generation import on_working_sets
from slopewise.solvers.robust.dual_ascent import coordinate_ascent
from slopewise.solvers.robust.first_guesses import bounded_least_squares
from slopewise.solvers.robust.gram_stages import (
    if_better,
    interior_on_all_rows,
    on_gram,
    with_factor,
)
from slopewise.solvers.robust.quasi_newton import quasi_newton
from slopewise.solvers.robust.reduced_hessian import FreeColumns
from slopewise.solvers.robust.smoothed_loss import FINAL_GAP, Candidate, Candidates
from slopewise.solvers.robust.whitened import Whitened, needs_whitening
from slopewise.solvers.row_space import row_space_newton
from slopewise.solvers.shape import Shape

# What a solver with no matrix settles for by default, once it has tried for better.
_LOOSE_GAP = 1e-2
# Working sets need room to grow beyond the support that they start from.
_SUPPORT_SHARE = 0.8


def one_target(problem: Problem, plan: Plan, start: Floats) -> Iterator[Iterate]:
    """Yield the start, and then every iterate with the best bound proved so far."""
    point = problem.measure(start)
    yield Iterate(point, bound(problem, point.loss, point.loss), steps=0, stage=plan.stages[0])
    if not point.loss.any():
        return
    gap = with_factor(problem, plan.stages[0])
    if plan.stages[0].factor == "dense" and needs_whitening(problem, gap.gram):
        iterates = _on_whitened_columns(problem, Whitened(problem, gap.gram))
    else:
        iterates = _certified(_candidates(gap, plan, point))
    for iterate in iterates:  # The factor names any collinear columns.
        yield iterate._replace(factor=gap.gram) if gap.may_factor else iterate


def _candidates(
    gap: DualityGap, plan: Plan, point: Evaluation
) -> Iterator[tuple[Stage, DualityGap, Candidate]]:
    """Run the stages in turn, each from where the last one gave up."""
    problem, latest = gap.problem, Candidate(point.params, point)
    if problem.pilot is not None and not gap.may_factor:
        latest = next(if_better(problem, problem.pilot, point), latest)
    matrix_free: Candidates | None = None
    for place, stage in enumerate(plan.stages):
        params = latest.params
        if stage.factor in ("dense", "absorbed"):  # All the later stages use the same factor.
            gap = gap if gap.may_factor else with_factor(problem, stage)
            for running, candidate in on_gram(gap, plan.stages[place:], latest):
                yield running, gap, candidate
            return
        if stage.solver == "interpolation":
            candidates = _interpolate(problem)
        elif stage.solver == "interior_point":
            candidates = interior_on_all_rows(problem, FreeColumns(problem, None), params)
        elif stage.solver == "column_generation":
            if np.count_nonzero(params) > _SUPPORT_SHARE * THRESHOLDS.max_working_set:
                continue
            candidates = on_working_sets(
                problem, params if matrix_free else problem.feasible(0 * params)
            )
        elif stage.solver == "dual_ascent":  # A later stage takes up where an earlier one paused.
            candidates = matrix_free = matrix_free or coordinate_ascent(problem, params)
        else:
            candidates = matrix_free = matrix_free or quasi_newton(gap, params)
        for candidate in islice(candidates, stage.max_steps):
            latest = latest if stage.solver == "column_generation" else candidate
            yield stage, gap, candidate


def _interpolate(problem: Problem) -> Candidates:
    """With more columns than rows, least squares usually fits every row, and so suits any loss."""
    if problem.is_bounded:
        yield Candidate(bounded_least_squares(problem).params)
        return
    squared = problem.with_loss(Squared())
    for iterate in row_space_newton(squared, squared.evaluate(squared.constant_model())):
        if iterate.steps:
            yield Candidate(iterate.point.params)


def _on_whitened_columns(problem: Problem, white: Whitened) -> Iterator[Iterate]:
    """The two problems have one optimum, and their objectives differ only by rounding."""
    inner = white.problem
    plan = make_plan(Shape.of(inner.source, inner.stats), Task.of_problem(inner))
    start = inner.measure(inner.constant_model())
    for iterate in _certified(_candidates(DualityGap(inner, True), plan, start)):
        point, known = problem.measure(white.restored(iterate.point.params)), iterate.bound
        excess = known.excess + np.abs(point.loss - iterate.point.loss)
        settled = known.settled or known.gap <= FINAL_GAP or _is_exact(problem, point)
        yield Iterate(point, bound(problem, point.loss, excess, True, settled), stage=iterate.stage)


def _is_exact(problem: Problem, point: Evaluation) -> bool:
    roundoff = problem.roundoff(point.params)
    return bool(point.loss <= problem.loss.value(roundoff) + problem.loss.value(-roundoff))


def _certified(candidates: Iterator[tuple[Stage, DualityGap, Candidate]]) -> Iterator[Iterate]:
    """Hold each candidate against the highest lower bound on the optimum so far."""
    lowest, certified = np.zeros(1), True
    best = last = None
    for stage, gap, (params, point, slopes, accepts_loose_gap) in candidates:
        problem, settled = gap.problem, False
        if slopes is not None:
            point, proof = gap.certify(params, slopes)
            lowest = np.maximum(lowest, point.loss - proof.excess)
            certified, settled = proof.certified, proof.settled
        point = point or problem.measure(params)
        settled = settled or _is_exact(problem, point)
        known = bound(problem, point.loss, np.maximum(point.loss - lowest, 0), certified, settled)
        loose_tol = _LOOSE_GAP * (accepts_loose_gap and stage.max_steps is None)
        yield (last := Iterate(point, known, stage=stage, loose_tol=loose_tol))
        if settled or known.gap <= FINAL_GAP:
            return
        if slopes is not None and (best is None or known.gap < best.bound.gap):
            best = last
    if best and last and best.bound.gap < last.bound.gap:
        yield best
