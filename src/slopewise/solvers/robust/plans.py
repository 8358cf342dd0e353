"""Choose the solvers for one target from the shape of the data, and certify what they yield."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from slopewise.numeric import Floats
from slopewise.problem.certificates import bound
from slopewise.problem.duality import DualityGap
from slopewise.problem.objective import Evaluation, Problem
from slopewise.solvers.loop import Iterate
from slopewise.solvers.robust.columns import Whitened, needs_whitening
from slopewise.solvers.robust.factored import factored, least_squares
from slopewise.solvers.robust.rounded import Progress, Steps

# Once this is proved, more work would gain nothing.
_FINAL_GAP = 1e-11
_FIRST_FIT = "a step to a first fit"


def one_target(problem: Problem, start: Floats) -> Iterator[Iterate]:
    """Yield the start, and then every iterate with the best bound proved so far."""
    point = problem.measure(start)
    first = Iterate(point, bound(problem, point.loss, point.loss), steps=0, title=_FIRST_FIT)
    yield first
    if not point.loss.any():
        return
    gap = DualityGap(problem, True)
    if needs_whitening(problem, gap.gram):
        yield from _on_whitened_columns(problem, Whitened(problem, gap.gram))
    else:
        yield from _certified(gap, _with_gram(gap, point))


def _with_gram(gap: DualityGap, point: Evaluation) -> Steps:
    problem = gap.problem
    guess = least_squares(problem, gap.gram) if problem.pilot is None else problem.pilot
    leap = problem.measure(guess)
    if leap.loss < point.loss:
        point = leap
        yield Progress(guess, _FIRST_FIT, leap)
    yield from factored(problem, gap.gram, point.params)


def _on_whitened_columns(problem: Problem, white: Whitened) -> Iterator[Iterate]:
    """The two problems have one optimum, and their objectives differ only by rounding."""
    gap = DualityGap(white.problem, True)
    start = white.problem.measure(white.problem.constant_model())
    for iterate in _certified(gap, _with_gram(gap, start)):
        point, known = problem.measure(white.restored(iterate.point.params)), iterate.bound
        excess = known.excess + np.abs(point.loss - iterate.point.loss)
        settled = known.settled or known.gap <= _FINAL_GAP or _is_exact(problem, point)
        title = f"{iterate.title}, on whitened columns"
        yield Iterate(point, bound(problem, point.loss, excess, True, settled), title=title)


def _is_exact(problem: Problem, point: Evaluation) -> bool:
    blur = problem.blur(point.params)
    return bool(point.loss <= problem.loss.value(blur) + problem.loss.value(-blur))


def _certified(gap: DualityGap, steps: Steps) -> Iterator[Iterate]:
    problem, lowest, certified = gap.problem, np.zeros(1), True
    best = last = None
    for params, title, point, slopes in steps:
        settled = False
        if slopes is not None:
            point, proof = gap.certify(params, slopes)
            lowest = np.maximum(lowest, point.loss - proof.excess)
            certified, settled = proof.certified, proof.settled
        point = point or problem.measure(params)
        settled = settled or _is_exact(problem, point)
        known = bound(problem, point.loss, np.maximum(point.loss - lowest, 0), certified, settled)
        yield (last := Iterate(point, known, title=title))
        if settled or known.gap <= _FINAL_GAP:
            return
        if slopes is not None and (best is None or known.gap < best.bound.gap):
            best = last
    if best and last and best.bound.gap < last.bound.gap:
        yield best
