"""Choose the solvers for one target from the shape of the data, and certify what they yield."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

import numpy as np

from slopewise.certify.bounds import bound
from slopewise.certify.robust_gap import DualityGap
from slopewise.core.numeric import Floats
from slopewise.objective.losses import Squared
from slopewise.problem.problem import Evaluation, Problem
from slopewise.solvers.automatic import can_factor, direct, factoring_work, has_few_rows, is_dense
from slopewise.solvers.loop import Iterate
from slopewise.solvers.robust.column_generation import MAX_WORKING_SET, on_working_sets
from slopewise.solvers.robust.continuation import FIRST_FIT, interior, with_gram
from slopewise.solvers.robust.dual_ascent import can_ascend, coordinate_ascent
from slopewise.solvers.robust.quasi_newton import quasi_newton
from slopewise.solvers.robust.smoothing import FINAL_GAP, Candidate, Candidates, SmoothedLoss
from slopewise.solvers.robust.whitened import Whitened, needs_whitening
from slopewise.sources.source import NARROW_WIDTH

# What a solver with no matrix settles for by default, once it has tried for better.
_SLOW_GAP = 1e-2
# Reading a stored value twice takes as long as about this many multiplications in a factoring.
_READ = 200
_STEPS_TO_FIND_SUPPORT = 30


def prefers_gram(problem: Problem) -> bool:
    """Tell whether to factor the columns' Gram matrix from the start."""
    source = problem.source
    if source.width <= NARROW_WIDTH or source.known_moments is not None:
        return True
    if has_few_rows(source) or not can_factor(source):
        return False
    return not problem.alpha or (is_dense(source) and not problem.has_l1)


def one_target(problem: Problem, start: Floats) -> Iterator[Iterate]:
    """Yield the start, and then every iterate with the best bound proved so far."""
    point = problem.measure(start)
    yield Iterate(point, bound(problem, point.loss, point.loss), steps=0, title=FIRST_FIT)
    if not point.loss.any():
        return
    gap = DualityGap(problem, prefers_gram(problem))
    if not gap.may_factor:
        yield from _certified(gap, _wide(gap, point))
        return
    if needs_whitening(problem, gap.gram):
        iterates = _on_whitened_columns(problem, Whitened(problem, gap.gram))
    else:
        iterates = _certified(gap, with_gram(gap, point))
    for iterate in iterates:
        yield iterate._replace(preconditioner=gap.gram)  # It names any collinear columns.


def _wide(gap: DualityGap, point: Evaluation) -> Candidates:
    """Do without a matrix for as long as an exact method would take, then use one if any fits."""
    problem, source, params = gap.problem, gap.problem.source, point.params
    if problem.pilot is not None and problem.measure(problem.pilot).loss < point.loss:
        params = problem.pilot
    has_rows_side = has_few_rows(source) and can_factor(source)
    if has_rows_side and not problem.alpha:
        for params in _interpolate(problem):
            yield Candidate(params, "least squares on the Gram matrix of the rows")
    cheap = coordinate_ascent(problem, params) if can_ascend(problem) else quasi_newton(gap, params)
    patience = int(factoring_work(source) / (_READ * (source.cells + 8 * source.width)))
    if SmoothedLoss.of(problem.loss).bandwidth:
        patience *= 5
    if problem.has_l1:
        patience = min(
            patience,
            _STEPS_TO_FIND_SUPPORT * (1 + 4 * bool(SmoothedLoss.of(problem.loss).bandwidth)),
        )
    elif not can_factor(source):
        patience = 0
    for candidate in islice(cheap, patience):
        params = candidate.params
        yield candidate._replace(accepts_loose_gap=False)
    if problem.has_l1 and np.count_nonzero(params) <= 0.8 * MAX_WORKING_SET:
        yield from on_working_sets(problem, params if patience else 0 * params)
    if has_rows_side:
        yield from interior(problem, None, params)
    elif can_factor(source):
        gap.may_factor = True
        yield from with_gram(gap, problem.measure(params))
    else:
        yield from cheap


def _interpolate(problem: Problem) -> Iterator[Floats]:
    """With more columns than rows, least squares usually fits every row, and so suits any loss."""
    squared = Problem(problem.source, Squared(), problem.fit_intercept)
    for iterate in direct(squared, squared.evaluate(squared.constant_model())):
        if iterate.steps:
            yield iterate.point.params


def _on_whitened_columns(problem: Problem, white: Whitened) -> Iterator[Iterate]:
    """The two problems have one optimum, and their objectives differ only by rounding."""
    gap = DualityGap(white.problem, True)
    start = white.problem.measure(white.problem.constant_model())
    for iterate in _certified(gap, with_gram(gap, start)):
        point, known = problem.measure(white.restored(iterate.point.params)), iterate.bound
        excess = known.excess + np.abs(point.loss - iterate.point.loss)
        settled = known.settled or known.gap <= FINAL_GAP or _is_exact(problem, point)
        title = f"{iterate.title}, on whitened columns"
        yield Iterate(point, bound(problem, point.loss, excess, True, settled), title=title)


def _is_exact(problem: Problem, point: Evaluation) -> bool:
    roundoff = problem.roundoff(point.params)
    return bool(point.loss <= problem.loss.value(roundoff) + problem.loss.value(-roundoff))


def _certified(gap: DualityGap, steps: Candidates) -> Iterator[Iterate]:
    problem, lowest, certified = gap.problem, np.zeros(1), True
    best = last = None
    for params, title, point, slopes, accepts_loose_gap in steps:
        settled = False
        if slopes is not None:
            point, proof = gap.certify(params, slopes)
            lowest = np.maximum(lowest, point.loss - proof.excess)
            certified, settled = proof.certified, proof.settled
        point = point or problem.measure(params)
        settled = settled or _is_exact(problem, point)
        known = bound(problem, point.loss, np.maximum(point.loss - lowest, 0), certified, settled)
        yield (last := Iterate(point, known, title=title, loose_tol=_SLOW_GAP * accepts_loose_gap))
        if settled or known.gap <= FINAL_GAP:
            return
        if slopes is not None and (best is None or known.gap < best.bound.gap):
            best = last
    if best and last and best.bound.gap < last.bound.gap:
        yield best
