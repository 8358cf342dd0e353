"""`alpha_per_target=True`: the final fit, in which each target has a strength of its own."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from slopewise.certify.bounds import Bound, no_bound
from slopewise.certify.lasso_gap import stack_gaps
from slopewise.core.numeric import Floats, Integers
from slopewise.objective.losses import Huber
from slopewise.objective.penalties import Penalty
from slopewise.options import Options
from slopewise.problem.problem import Evaluation, Problem
from slopewise.problem.stack import Stack
from slopewise.solvers.automatic import plan_for
from slopewise.solvers.constant_columns import solver_for
from slopewise.solvers.loop import Iterate, Iterates, Observer, Solver, run
from slopewise.solvers.posing import with_found_delta
from slopewise.solvers.ridge_path import PrincipalComponents
from slopewise.solvers.start import starting_point
from slopewise.sources.block import Block
from slopewise.sources.source import MappedSource


def solve_per_target(
    problem: Problem, alphas: Floats, options: Options, spectrum: PrincipalComponents | None
) -> tuple[Problem, Solver]:
    """Fit every target, and return the problem and a solver that gets there in one step.

    The problem has any deltas that were found. Its penalty is left to the iterates, whose
    gradients are the shortest subgradients.
    """
    params, count = problem.feasible(starting_point(problem, options)), len(alphas)
    start, is_settled = params.copy(), np.zeros(count, bool)
    gaps: Floats = np.ones(count)
    is_ridge = problem.is_squared and not problem.has_kinks and not problem.unpenalised.any()
    stack = None
    if is_ridge and (spectrum := spectrum or PrincipalComponents.of(problem)):
        params = problem.with_best_intercept(spectrum.coef(alphas, np.arange(count)))
        stack = Stack.of(problem, np.arange(count), params)
        gaps = stack_gaps(problem, stack, alphas)
    is_open, is_proved, deltas = ~(gaps <= (options.tol or 0)), True, np.ones((count, 1))
    for alpha in np.unique(alphas[is_open]):
        targets = np.flatnonzero(is_open & (alphas == alpha))
        part = _of_targets(problem, targets).with_alpha(float(alpha))
        if options.finds_delta:
            part = with_found_delta(part)
            deltas[targets] = cast(Huber, part.loss).delta
        solver = solver_for(part, plan_for(part), params[targets], options)
        point, bound = run(solver, Observer(part, 0.0), options).last[:2]
        params[targets], gaps[targets], is_settled[targets] = point.params, bound.gap, bound.settled
        is_proved &= bound.certified

    bare = problem.with_penalty(replace(problem.penalty, l1_ratio=0.0, units=0 * params[0]))
    bare = bare.with_loss(Huber(deltas)) if options.finds_delta else bare
    first = bare.evaluate(start)
    last = bare.evaluate(params) if stack is None or is_open.any() else bare.evaluation(*stack[1:])
    first, last = (_penalised(point, problem.penalty, alphas) for point in (first, last))
    unsettled = float(np.where(is_settled, 0, gaps).max())
    bound = Bound(gaps * last.loss, float(gaps.max()), is_proved, bool(is_settled.all()), unsettled)
    return bare, Solver(_in_turn(Iterate(first, no_bound(first), steps=0), Iterate(last, bound)), 1)


def _in_turn(*iterates: Iterate) -> Iterates:
    for iterate in iterates:  # noqa: UP028 (the loop sends values, which a tuple cannot take)
        yield iterate


def _penalised(point: Evaluation, penalty: Penalty, alphas: Floats) -> Evaluation:
    loss, gradient = point.data_loss.copy(), point.data_gradient.copy()
    for alpha in np.unique(alphas):
        own, rows = penalty.with_alpha(float(alpha)), np.flatnonzero(alphas == alpha)
        params = point.params[rows]
        loss[rows] += own.value(params)
        gradient[rows] = own.least_subgradient(params, gradient[rows] + own.ridge_gradient(params))
    return point._replace(loss=loss, gradient=gradient)


def _of_targets(problem: Problem, targets: Integers) -> Problem:
    """Return the problem of some of the targets, which takes no pass."""
    stats, count = problem.stats.of_targets(targets), len(targets)
    take = partial(_take_targets, targets)
    source = MappedSource(problem.source, take, n_targets=count, names=None)
    own = targets if count > 1 else (targets[0], 0)  # One target's parameter is a plain number.
    whole: Any = problem.loss
    loss = whole._make(value[own] if np.ndim(value) else value for value in whole)
    return Problem.of(source, stats, loss, problem.fit_intercept, problem.penalty)


def _take_targets(targets: Integers, block: Block) -> Block:
    return block._replace(targets=block.targets[:, targets])
