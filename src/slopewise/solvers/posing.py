"""From a dataset and options to the problem that they state."""

from __future__ import annotations

from typing import Any

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats, Numbers
from slopewise.inputs.dataset import Dataset
from slopewise.objective.losses import NAMED_LOSSES, Loss
from slopewise.objective.penalties import Penalty
from slopewise.options.checked import Options
from slopewise.problem.problem import Problem
from slopewise.solvers.constant_columns import with_intercept
from slopewise.solvers.plan import Task, starts_with_moments
from slopewise.solvers.shape import Shape
from slopewise.sources.moments import Stats


def with_first_pass(dataset: Dataset, options: Options) -> Dataset:
    """Gather the statistics that the plan for these options starts from, unless they are known."""
    if starts_with_moments(Shape.of(dataset.source, dataset.stats), Task.of(options)):
        return dataset.with_moments()
    return dataset.with_marginals()


def pose(dataset: Dataset, options: Options, finds_delta: bool = True) -> Problem:
    """State the objective. A path finds Huber's default delta for each alpha, so not here."""
    source, design, _, stats, *_ = with_first_pass(dataset, options)
    assert stats is not None
    penalty = None
    if options.is_penalised:
        is_standardised = options.standardize_penalty is True
        units = np.ones(source.width + 1)
        units[-1] = 0
        if is_standardised:
            units[:-1] = standard_units(stats, design.binary, options.fit_intercept)
        penalty = Penalty(float(options.alpha), options.l1_ratio, units)
    loss = loss_of(options, source.n_targets)
    problem = Problem.of(source, stats, loss, options.fit_intercept, penalty)
    return with_found_delta(problem) if finds_delta and options.finds_delta else problem


def standard_units(stats: Stats, binary: Numbers | None, fit_intercept: bool) -> Floats:
    """Return what standardises each coefficient: its column's deviation, or 1 if that is binary."""
    deviation = np.sqrt(stats.variance[: stats.width])
    # A constant column that can move no prediction is held at zero by a penalty of its own.
    is_idle = (deviation == 0) & (fit_intercept | (stats.mean[: stats.width] == 0))
    return np.where(is_idle if binary is None else is_idle | binary, 1.0, deviation)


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
