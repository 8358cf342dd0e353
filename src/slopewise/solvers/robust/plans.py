"""Choose the solvers for one target from the shape of the data, and certify what they yield."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from slopewise.numeric import Floats
from slopewise.problem.certificates import bound
from slopewise.problem.duality import DualityGap
from slopewise.problem.objective import Problem
from slopewise.problem.preconditioners import whole_gram
from slopewise.solvers.loop import Iterate
from slopewise.solvers.robust.columns import Whitened, needs_whitening
from slopewise.solvers.robust.factored import factored, least_squares
from slopewise.solvers.robust.rounded import Progress, Steps

# Once this is proved, more work would gain nothing.
_FINAL_GAP = 1e-11


def one_target(problem: Problem, start: Floats) -> Iterator[Iterate]:
    """Yield the start, and then every iterate with the best bound proved so far."""
    gap = DualityGap(problem, True)
    lowest, certified, best, last = np.zeros(1), True, None, None
    for count, (params, title, point, slopes) in enumerate(_steps(problem, gap, start)):
        settled = False
        if slopes is not None:
            point, proof = gap.certify(params, slopes)
            lowest = np.maximum(lowest, point.loss - proof.excess)
            certified, settled = proof.certified, proof.settled
        point = point or problem.measure(params)
        blur = problem.blur(params)
        settled |= bool(point.loss <= problem.loss.value(blur) + problem.loss.value(-blur))
        known = bound(problem, point.loss, np.maximum(point.loss - lowest, 0), certified, settled)
        last = Iterate(point, known, steps=min(count, 1), title=title)
        yield last
        if settled or known.gap <= _FINAL_GAP:
            return
        if slopes is not None and (best is None or known.gap < best.bound.gap):
            best = last
    if best and last and best.bound.gap < last.bound.gap:
        yield best


def _steps(problem: Problem, gap: DualityGap, start: Floats) -> Steps:
    first = problem.measure(start)
    yield Progress(start, "Newton's method", first)
    if needs_whitening(problem, gap.gram):
        white = Whitened(problem, gap.gram)
        gram = whole_gram(white.problem)
        start = least_squares(white.problem, gram)
        yield Progress(white.restored(start), "a step to a first fit")
        yield from white.restored_steps(factored(white.problem, gram, start))
        return
    guess = least_squares(problem, gap.gram) if problem.pilot is None else problem.pilot
    leap = problem.measure(guess)
    if leap.loss < first.loss:
        start = leap.params
        yield Progress(start, "a step to a first fit", leap)
    yield from factored(problem, gap.gram, start)
