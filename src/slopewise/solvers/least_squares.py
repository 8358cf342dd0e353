"""The stages for the squared loss, with or without a ridge penalty."""

from __future__ import annotations

from collections.abc import Iterator

from slopewise.certify.bounds import certificate, curvature_bound
from slopewise.problem.absorbed_factor import absorbed_gram
from slopewise.problem.gram_factor import (
    GramFactor,
    on_feature_moments,
    on_moments,
    partial_scaling,
    sampled_gram,
    scaling,
    whole_gram,
)
from slopewise.problem.problem import Evaluation, Problem
from slopewise.solvers.conjugate_gradients import conjugate_gradients
from slopewise.solvers.loop import Iterate, Iterates
from slopewise.solvers.newton import newton
from slopewise.solvers.plan import Plan, Stage
from slopewise.solvers.row_space import row_space_newton
from slopewise.solvers.shape import Shape


def least_squares_stages(problem: Problem, plan: Plan, point: Evaluation) -> Iterates:
    """Run the stages in turn, each from where the last one gave up."""
    is_first = True
    for stage in plan.stages:
        for iterate in _iterates(problem, stage, point):
            if iterate.steps or is_first:
                point, is_first = iterate.point, False
                yield iterate if stage is plan.stages[0] else iterate._replace(stage=stage)


def _iterates(problem: Problem, stage: Stage, point: Evaluation) -> Iterator[Iterate]:
    match stage.factor:
        case "dense":
            problem = on_moments(problem)
            return newton(problem, whole_gram(problem), point)
        case "features":
            problem = on_feature_moments(problem)
            return newton(problem, whole_gram(problem), point)
        case "absorbed":
            levels = Shape.of(problem.source, problem.stats).levels
            return newton(problem, absorbed_gram(problem, levels), point)
        case "row_side":
            return row_space_newton(problem, point)
        case "common_columns":
            return row_space_newton(problem, point, stage.max_steps)
        case "sampled":
            return _from_a_sample(problem, stage, point)
    if stage.certificate == "curvature":
        from slopewise.problem.least_curvature import proved_scaling

        proved = proved_scaling(problem)
        return iter(()) if proved is None else _preconditioned(problem, stage, proved, point)
    is_ridge_ruled = problem.alpha and problem.source.rows < problem.source.width
    factor = partial_scaling(problem) if is_ridge_ruled else scaling(problem)
    return _preconditioned(problem, stage, factor, point)


def _from_a_sample(problem: Problem, stage: Stage, point: Evaluation) -> Iterator[Iterate]:
    """Conjugate gradients, preconditioned by a sample of the rows and begun at its best fit."""
    found = sampled_gram(problem)
    if found is None:
        return
    factor, to_best_fit = found
    yield Iterate(point, curvature_bound(problem, factor, point), 1.0, 0, factor)
    guess = problem.measure(problem.move(problem.constant_model(), to_best_fit))
    if (guess.loss < point.loss).all():
        point = guess
        yield Iterate(point, curvature_bound(problem, factor, point), 1.0, 1, factor)
    yield from _preconditioned(problem, stage, factor, point)


def _preconditioned(
    problem: Problem, stage: Stage, factor: GramFactor, point: Evaluation
) -> Iterator[Iterate]:
    certify = certificate(stage.certificate, problem, factor)
    for step, iterate in enumerate(conjugate_gradients(problem, factor.solve, certify, point)):
        yield iterate._replace(factor=factor)
        if step == stage.max_steps:
            return
