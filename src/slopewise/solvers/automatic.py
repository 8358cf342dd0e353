"""`method="auto"`: choose a preconditioner from the shape of the data, with fallbacks."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from slopewise.certify.bounds import cautious_estimate, curvature_bound, ridge_bound
from slopewise.core.numeric import Floats
from slopewise.problem.absorbed_factor import absorbable, absorbed_gram
from slopewise.problem.gram_factor import (
    MAX_FACTOR_WIDTH,
    GramFactor,
    partial_scaling,
    sampled_gram,
    scaling,
    whole_gram,
)
from slopewise.problem.problem import Evaluation, Problem
from slopewise.solvers.conjugate_gradients import conjugate_gradients
from slopewise.solvers.loop import Iterate, Iterates
from slopewise.solvers.newton import newton
from slopewise.solvers.row_space import row_space_newton
from slopewise.sources.source import NARROW_WIDTH, Source

# Multiplications that take a few hundredths of a second.
_LITTLE_WORK = 4e9
# Reading a stored value takes as long as about this many multiplications inside a Gram matrix.
_DENSE_READ, _SPARSE_READ = 30, 100
_MAX_SAMPLED_STEPS = 30


def is_dense(source: Source) -> bool:
    return source.cells == source.rows * source.width


def has_few_rows(source: Source) -> bool:
    """Tell whether the n x n side is the smaller one, and can be had."""
    is_smaller = source.width > max(source.rows, 64) and source.known_moments is None
    return is_smaller and source.in_memory() is not None


def is_narrow(source: Source) -> bool:
    """Tell whether the whole Gram matrix costs no more than a few passes."""
    if source.width <= NARROW_WIDTH or source.known_moments is not None:
        return not has_few_rows(source)
    return not has_few_rows(source) and factoring_work(source) < _LITTLE_WORK


def factoring_work(source: Source) -> float:
    """Count the multiplications in forming and inverting the smaller Gram matrix."""
    side = source.rows if has_few_rows(source) else source.width
    if is_dense(source):
        return source.cells * side + side**3
    other_side = source.rows + source.width - side
    return _SPARSE_READ * source.cells**2 / other_side / 2 + side**3


def can_factor(source: Source) -> bool:
    return (source.rows if has_few_rows(source) else source.width) <= MAX_FACTOR_WIDTH


def direct(problem: Problem, point: Evaluation) -> Iterates:
    """Solve a squared loss by factoring whichever Gram matrix is smaller."""
    source = problem.source
    if levels := _levels_to_absorb(source):
        return newton(problem, absorbed_gram(problem, levels), point)
    whole = source.in_memory() if has_few_rows(source) and can_factor(source) else None
    if whole is not None:
        return row_space_newton(problem, whole.take(slice(None)), point)
    return _whole(problem, point)


def _whole(problem: Problem, point: Evaluation) -> Iterates:
    return newton(problem, whole_gram(problem), point)


def automatic(problem: Problem, start: Floats) -> Iterates:
    """Run the plans in turn, each from where the last one gave up."""
    if not problem.is_squared:
        from slopewise.solvers.robust.targets import robust

        yield from robust(problem, start)
        return
    point, is_first = problem.evaluate(start), True
    for plan in _plans(problem):
        for iterate in plan(problem, point):
            if iterate.steps or is_first:
                point, is_first = iterate.point, False
                yield iterate


def _plans(problem: Problem) -> Iterator[partial[Iterates]]:
    source = problem.source
    if problem.has_l1:
        from slopewise.solvers.lasso import Lasso

        yield partial(Lasso().iterates)
        return
    if _levels_to_absorb(source):
        yield partial(direct)
        return
    if not can_factor(source):
        yield partial(_scaled, max_steps=None)
        return
    if not is_narrow(source):
        read = _DENSE_READ if is_dense(source) else _SPARSE_READ
        affordable = int(factoring_work(source) / (read * (source.cells + 8 * source.width)))
        if is_dense(source) and not has_few_rows(source):
            yield partial(_sampled)
        elif problem.alpha and not is_dense(source) and affordable > 20:
            yield partial(_scaled, max_steps=affordable)
    yield partial(direct)
    if problem.alpha and has_few_rows(source) and source.width <= MAX_FACTOR_WIDTH:
        # A penalty fixes the columns' units, so on the rows' side a huge one can swamp the rest.
        yield partial(_whole)


def _levels_to_absorb(source: Source) -> range | None:
    return absorbable(source) if source.indicators and not is_narrow(source) else None


def _scaled(problem: Problem, point: Evaluation, max_steps: int | None) -> Iterates:
    """Conjugate gradients on standardised columns: the only plan that needs no matrix."""
    is_ridge_ruled = problem.alpha and problem.source.rows < problem.source.width
    preconditioner = partial_scaling(problem) if is_ridge_ruled else scaling(problem)
    certify = ridge_bound(problem) if problem.alpha else cautious_estimate(problem)
    iterates = conjugate_gradients(problem, preconditioner.solve, certify, point)
    return _limited(iterates, preconditioner, max_steps)


def _sampled(problem: Problem, point: Evaluation) -> Iterates:
    """Conjugate gradients, preconditioned by a sample of the rows and begun at its best fit."""
    found = sampled_gram(problem)
    if found is None:
        return
    preconditioner, to_best_fit = found
    certify = partial(curvature_bound, problem, preconditioner)
    yield Iterate(point, certify(point), 1.0, 0, preconditioner)
    at_guess = problem.measure(problem.move(problem.constant_model(), to_best_fit))
    if (at_guess.loss < point.loss).all():
        point = at_guess
        yield Iterate(point, certify(point), 1.0, 1, preconditioner)
    iterates = conjugate_gradients(problem, preconditioner.solve, certify, point)
    yield from _limited(iterates, preconditioner, _MAX_SAMPLED_STEPS)


def _limited(iterates: Iterates, preconditioner: GramFactor, max_steps: int | None) -> Iterates:
    for step, iterate in enumerate(iterates):
        yield iterate._replace(preconditioner=preconditioner)
        if step == max_steps:
            return
