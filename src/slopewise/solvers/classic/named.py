"""From the name of a method to its parts, put together."""

from __future__ import annotations

from functools import partial
from itertools import islice

import numpy as np

from slopewise.certify.bounds import (
    Certificate,
    certificate,
    optimum_bound,
)
from slopewise.core.history import MAX_ROWS
from slopewise.core.numeric import Floats
from slopewise.matrix.wrapping import compiled
from slopewise.objective.rules import RULES
from slopewise.objective.schedules import Schedule
from slopewise.options import Options
from slopewise.options.methods import METHODS, SMOOTH_LOSSES
from slopewise.problem.gram_factor import GramFactor, whole_gram
from slopewise.problem.problem import Evaluation, Problem
from slopewise.solvers.automatic import AUTOMATIC_STEPS, automatic, plan_for
from slopewise.solvers.classic.batches import Batches, Epoch
from slopewise.solvers.classic.coordinates import Coordinates, coordinates, sparse_coordinates
from slopewise.solvers.classic.divergence import DivergenceCheck
from slopewise.solvers.classic.gradient_descent import descent
from slopewise.solvers.classic.learning_rates import (
    AutomaticRate,
    LearningRate,
    automatic_rate,
    epoch_memory,
)
from slopewise.solvers.classic.optimizer import Optimizer, update_rule
from slopewise.solvers.classic.spectrum import Spectrum
from slopewise.solvers.classic.steppers import (
    ArrayBatches,
    CompiledBatches,
    FullBatch,
    LazyBatches,
    Stepper,
)
from slopewise.solvers.conjugate_gradients import conjugate_gradients
from slopewise.solvers.lbfgs import lbfgs
from slopewise.solvers.loop import Solver, budget, is_converged
from slopewise.solvers.plan import Stage
from slopewise.sources.block import Block, spread_rows
from slopewise.sources.source import Source

# A default budget is this many values read, which takes seconds, within these numbers of epochs.
_DEFAULT_WORK = 4e9
_LEAST_EPOCHS, _MOST_EPOCHS = 50, 40_000
# Python's share of the time of an epoch, and of a step on arrays, in values read.
_EPOCH_OVERHEAD, _ARRAY_STEP_OVERHEAD = 1e5, 5e4
_COSINE_EPOCHS = 1000
# Skipping untouched columns pays once they outnumber a batch's stored values by this much. On
# single rows of any width, it also spares each step a sweep over the gradient.
_LAZY_FROM = 16


def named_solver(problem: Problem, stage: Stage, start: Floats, options: Options) -> Solver:
    """Set up any method but "auto" and "exact"."""
    source, batches = problem.source, None
    if METHODS[options.method].takes_steps:
        batches = Batches(_epochs(source), source.rows, options)
        if not batches.is_whole:
            source.epoch(None)  # A source with no rows to hand says so before any work.
    certify, exact = _certificate(problem, stage, options)
    if exact is not None and exact.moments is not None and problem.is_squared:
        problem = problem.with_moments(exact.moments)
    if batches is not None:
        return _stepping_solver(problem, start, batches, certify, options)._replace(factor=exact)
    solve = partial(coordinates(problem, options.precondition).solve, problem)
    method = conjugate_gradients if options.method == "cg" else lbfgs
    iterates = method(problem, solve, certify, problem.evaluate(start))
    epochs = _default_epochs(_evaluation_work(problem) + 2 * _EPOCH_OVERHEAD)
    return Solver(iterates, budget(options, epochs), factor=exact)


def _epochs(source: Source) -> Epoch[Block]:
    whole = source.in_memory()
    if whole is not None:
        return lambda generator: [(whole, whole.rows)]
    return lambda generator: ((block, block.rows) for block in source.epoch(generator))


def _certificate(
    problem: Problem, stage: Stage, options: Options
) -> tuple[Certificate, GramFactor | None]:
    if stage.certificate != "reference":
        exact = whole_gram(problem) if stage.certificate == "curvature" else None
        return certificate(stage.certificate, problem, exact), exact
    wanted = min(1e-6, (options.tol or 1e-6) / 100)
    iterates = automatic(problem, plan_for(problem), problem.constant_model())
    for best in islice(iterates, AUTOMATIC_STEPS):
        if is_converged(best.bound, wanted):
            break
    return optimum_bound(problem, best.point, best.bound), best.factor


def _stepping_solver(
    problem: Problem, start: Floats, batches: Batches[Block], certify: Certificate, options: Options
) -> Solver:
    point = problem.evaluate(start)
    kind, plain = _stepper_and_coordinates(problem, batches, options)
    sized = plain if options.has_numeric_rate else _for_targets(plain, problem, point, options)
    optimizer = Optimizer(start, sized, options, problem.penalty if problem.has_kinks else None)
    stepper = kind(problem, optimizer, batches)

    step_work = 0 if kind is FullBatch else 30 + stepper.work
    step_work += _ARRAY_STEP_OVERHEAD * (kind is ArrayBatches)
    epochs = _default_epochs(batches.per_epoch * step_work + _evaluation_work(problem))
    if options.schedule == "cosine":
        epochs = min(epochs, _COSINE_EPOCHS)
    max_steps = budget(options, epochs, batches.per_epoch)
    schedule = Schedule(options.schedule, options.decay, batches.per_epoch, max_steps)

    curvature, size = Spectrum(problem, plain), None if batches.is_whole else batches.size
    if options.has_numeric_rate:
        learning_rate = LearningRate(float(options.learning_rate), schedule)
        check = DivergenceCheck(problem, curvature, point, size, options)
    else:
        rule, check = update_rule(options), None
        rate = automatic_rate(curvature, rule, size, batches.per_epoch)
        halves = options.schedule == "auto" and not _settles(options, batches)
        memory = epoch_memory(curvature, rule, batches.per_epoch) if halves else None
        is_adaptive = METHODS[options.method].adaptive and size is not None
        learning_rate = AutomaticRate(rate, schedule, (point, certify(point)), memory, is_adaptive)
    iterates = descent(stepper, learning_rate, certify, point, max_steps, options.method == "svrg")
    return Solver(iterates, max_steps, batches.per_epoch, check=check)


def _settles(options: Options, batches: Batches[Block]) -> bool:
    """Tell whether the method reaches the optimum at a constant rate."""
    if options.loss not in SMOOTH_LOSSES or METHODS[options.method].adaptive:
        return False
    if options.method in RULES and (options.has_kinks or options.loss != "squared"):
        return False
    return batches.is_whole or options.method == "svrg"


def _stepper_and_coordinates(
    problem: Problem, batches: Batches[Block], options: Options
) -> tuple[type[Stepper], Coordinates]:
    source, usual = problem.source, coordinates(problem, options.precondition)
    if batches.is_whole:
        return FullBatch, usual
    whole = source.in_memory()
    # Where Python looks at every step anyway, a kernel would save less than it takes to load.
    is_watched = (
        options.record == "step" and budget(options, MAX_ROWS, batches.per_epoch) < MAX_ROWS
    )
    if usual.mixing is not None or is_watched or not source.is_compilable:
        return ArrayBatches, usual
    is_plain = options.method in ("minibatch", "sgd") and not (options.average and problem.has_l1)
    if not (whole and is_plain) or problem.is_bounded or problem.spares_features:
        return CompiledBatches, usual
    lazy = usual
    if source.width > _LAZY_FROM * batches.size * source.cells / source.rows:
        if not options.has_numeric_rate and "precondition" not in options.given:
            typical = whole.features.typical(spread_rows(whole.rows, whole.weights, 5))
            lazy = sparse_coordinates(problem, typical * problem.fit_intercept)
    elif batches.size > 1 or problem.has_l1 or not compiled(whole.features).has_contiguous_rows:
        return CompiledBatches, usual
    shrinkage = problem.penalty.l2[:-1] * lazy.gradient_scale[0, :-1] ** 2
    is_even = np.ptp(shrinkage) <= 1e-12 * shrinkage.max()
    if is_even and not np.any(compiled(whole.features).rows(lazy.origin)[1]):
        return LazyBatches, lazy
    return CompiledBatches, usual


def _for_targets(
    plain: Coordinates, problem: Problem, start: Evaluation, options: Options
) -> Coordinates:
    """Make an automatic rate independent of the targets' units."""
    if options.loss not in SMOOTH_LOSSES:  # Their gradients have no units, but steps need them.
        sizes = np.maximum(start.data_loss, np.sqrt(problem.target_variance))
        return plain.sized(np.ones(1), sizes)
    if not METHODS[options.method].adaptive:
        return plain
    sizes = np.sqrt(np.maximum(start.data_loss, problem.target_variance))
    sizes[sizes == 0] = 1
    return plain.sized(sizes, sizes)


def _evaluation_work(problem: Problem) -> float:
    source = problem.source
    from_moments = problem.is_squared and problem.has_moments
    work = source.width**2 if from_moments else source.cells + 20 * (source.rows + source.width)
    return source.n_targets * work + _EPOCH_OVERHEAD


def _default_epochs(epoch_work: float) -> int:
    return int(np.clip(_DEFAULT_WORK / epoch_work, _LEAST_EPOCHS, _MOST_EPOCHS))
