"""Several targets, each with a solver of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from slopewise.certify.bounds import Bound
from slopewise.core.numeric import Floats
from slopewise.objective.losses import for_target
from slopewise.problem.problem import Evaluation, Problem
from slopewise.solvers.loop import Iterate, Iterates
from slopewise.solvers.robust.plans import one_target
from slopewise.sources.block import Block
from slopewise.sources.moments import Marginals, Moments
from slopewise.sources.shared_passes import SharedSource
from slopewise.sources.source import MappedSource, Source

Together: TypeAlias = Callable[[Sequence[Callable[[], Any]]], list[Any]]


class _OneTarget(MappedSource):
    """A source with only one of its targets, and what is known of it already."""

    def __init__(self, base: Source, target: int, known: Moments | Marginals) -> None:
        super().__init__(base, partial(_take_target, target))
        self.n_targets = 1
        kept = np.append(np.arange(base.width), base.width + target)
        rows = kept if isinstance(known, Moments) else np.array([0, 1 + target])
        own = replace(
            known,
            shift=known.shift[kept],
            offset=known.offset[kept],
            products=known.products[np.ix_(rows, kept)],
            n_targets=1,
        )
        if isinstance(own, Moments):
            self.known_moments = own
        else:
            self._marginals = own


def _take_target(target: int, block: Block) -> Block:
    return block._replace(targets=block.targets[:, target : target + 1])


def split(problem: Problem) -> tuple[list[Problem], Together]:
    """Return a problem for each target, and what runs functions of them on shared passes."""
    source = problem.source
    if source.n_targets == 1:
        return [problem], lambda works: [works[0]()]
    shared = SharedSource(source)
    parts = [problem.on(_OneTarget(shared, k, source.marginals())) for k in range(source.n_targets)]
    for k, part in enumerate(parts):
        part.loss = for_target(problem.loss, k)
        part.pilot = None if problem.pilot is None else problem.pilot[k : k + 1]
    return parts, shared.together


def robust(problem: Problem, start: Floats) -> Iterates:
    """Step every target that is not finished, until all are."""
    parts, together = split(problem)
    solvers = [one_target(part, start[k : k + 1]) for k, part in enumerate(parts)]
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
