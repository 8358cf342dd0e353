"""Several targets, each with a solver of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from slopewise.certify.bounds import Bound
from slopewise.core.numeric import Floats
from slopewise.objective.losses import for_target
from slopewise.problem.problem import Evaluation, Problem
from slopewise.solvers.loop import Iterate, Iterates
from slopewise.solvers.plan import Plan
from slopewise.solvers.robust.one_target import one_target
from slopewise.sources.block import Block
from slopewise.sources.source import MappedSource

Together: TypeAlias = Callable[[Sequence[Callable[[], Any]]], list[Any]]


def _take_target(target: int, block: Block) -> Block:
    return block._replace(targets=block.targets[:, target : target + 1])


def split_targets(problem: Problem) -> tuple[list[Problem], Together]:
    """Return a problem for each target, and what runs functions of them on shared passes."""
    if problem.source.n_targets == 1:
        return [problem], lambda works: [works[0]()]
    from slopewise.sources.shared_passes import SharedSource

    shared, parts = SharedSource(problem.source), []
    for k in range(shared.n_targets):
        source = MappedSource(shared, partial(_take_target, k), n_targets=1)
        loss, stats = for_target(problem.loss, k), problem.stats.of_target(k)
        part = Problem.of(source, stats, loss, problem.fit_intercept, problem.penalty)
        parts.append(part.with_loss(loss, None if problem.pilot is None else problem.pilot[[k]]))
    return parts, shared.together


def robust(problem: Problem, plan: Plan, start: Floats) -> Iterates:
    """Step every target that is not finished, until all are."""
    parts, together = split_targets(problem)
    solvers = [one_target(part, plan, start[k : k + 1]) for k, part in enumerate(parts)]
    steps = [partial(next, solver, None) for solver in solvers]
    latest = together(steps)
    yield _joined(problem, latest, 0)
    while any(news := together(steps)):
        latest = [new or old for new, old in zip(news, latest, strict=True)]
        yield _joined(problem, latest, 1)


def _joined(problem: Problem, iterates: Sequence[Iterate], steps: int) -> Iterate:
    if len(iterates) == 1:
        return iterates[0]
    point = Evaluation(*map(np.concatenate, zip(*(one.point for one in iterates), strict=True)))
    excess, gaps, certified, settled, _ = zip(*(one.bound for one in iterates), strict=True)
    unsettled = np.where(settled, 0, gaps).max()
    bound = Bound(np.concatenate(excess), max(gaps), all(certified), all(settled), unsettled)
    loose_tol = max(one.loose_tol for one in iterates)
    return iterates[-1]._replace(point=point, bound=bound, steps=steps, loose_tol=loose_tol)
