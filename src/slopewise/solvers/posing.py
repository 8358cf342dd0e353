"""From a dataset and options to the problem that they state."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from slopewise.core.errors import InputError
from slopewise.inputs.dataset import Dataset
from slopewise.objective.losses import NAMED_LOSSES, Loss
from slopewise.objective.penalties import Penalty, penalty_units
from slopewise.options.checked import Options
from slopewise.problem.problem import Problem
from slopewise.solvers.by_feature import limits_of, penalty_factors
from slopewise.solvers.constant_columns import with_intercept
from slopewise.solvers.plan import Task, starts_with_moments
from slopewise.solvers.shape import Shape
from slopewise.sources.moments import Moments, Stats
from slopewise.sources.statistics import gather_marginals, gather_moments


def first_pass(dataset: Dataset, options: Options) -> Stats:
    """Gather the statistics that the plan for these options starts from, unless they are known."""
    source, known = dataset.source, dataset.stats
    if isinstance(known, Moments):
        return known
    if starts_with_moments(Shape.of(source, known), Task.of(options)):
        return gather_moments(source)
    return known or gather_marginals(source)


def pose(dataset: Dataset, options: Options, finds_delta: bool = True) -> Problem:
    """State the objective. A path finds Huber's default delta for each alpha, so not here."""
    source, design, stats = dataset.source, dataset.design, first_pass(dataset, options)
    penalty = Penalty.none(source.width)
    if options.is_penalised:
        variance, mean = stats.variance[: source.width], stats.mean[: source.width]
        units = penalty_units(variance, options.standardize_penalty is True, design.binary)
        # A constant column that can move no prediction is held at zero by a penalty of its own.
        is_idle = np.append((variance == 0) & (options.fit_intercept | (mean == 0)), False)
        units[is_idle] = 1
        if (factors := penalty_factors(options, design)) is not None:
            factors[is_idle & (factors == 0)] = 1
            units[factors == 0] = 0
        penalty = Penalty(float(options.alpha), options.l1_ratio, units, factors)
    if options.is_bounded:
        penalty = replace(penalty, limits=limits_of(options, design))
    loss = loss_of(options, source.n_targets)
    problem = Problem.of(source, stats, loss, options.fit_intercept, penalty)
    return with_found_delta(problem) if finds_delta and options.finds_delta else problem


def with_found_delta(problem: Problem) -> Problem:
    """Return a Huber problem with its default delta."""
    from slopewise.solvers.robust.huber_delta import with_default_delta

    solved = with_intercept(problem)
    found = with_default_delta(solved)
    return found if solved is problem else problem.with_loss(found.loss)


def loss_of(options: Options, n_targets: int) -> Loss:
    """Return the loss that the options name. Huber's delta is 1 until it has been found."""
    named = NAMED_LOSSES[options.loss]
    parameters: list[Any] = []
    for name, default in zip(named.formula._fields, named.defaults, strict=True):
        values = np.array(options.given.get(name, default), float).reshape(-1, 1)
        if len(values) not in (1, n_targets):
            raise InputError(f"{name} has {len(values)} values, but y has {n_targets} columns.")
        parameters.append(values.item() if len(values) == 1 else values)
    return named.formula(*parameters)
