"""`fit`: from data and options to a model."""

from __future__ import annotations

import time
from contextlib import closing
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from slopewise.api import validation
from slopewise.core import progress, threads
from slopewise.core.errors import ConvergenceWarning, InputError, warn
from slopewise.inference import estimation
from slopewise.inputs.dataset import Dataset
from slopewise.inputs.loading import load
from slopewise.model.assembly import assemble
from slopewise.model.model import Model
from slopewise.objective.losses import NAMED_LOSSES, Loss
from slopewise.options import Options, split_options
from slopewise.options.signatures import FitOptions, lists_options
from slopewise.problem.problem import Problem
from slopewise.solvers.automatic import is_narrow
from slopewise.solvers.constant_columns import solver_for, with_intercept
from slopewise.solvers.loop import Observer, run
from slopewise.solvers.start import starting_point
from slopewise.sources.source import Source


@lists_options(FitOptions)
def fit(X: Any, y: Any = None, sample_weight: Any = None, **options: Unpack[FitOptions]) -> Model:
    """Fit a linear model by gradient descent, with no scaling or tuning needed.

    Args:
        X: An array, a list, a sparse matrix, a dataframe, a path, a glob or a list of paths.
        y: The target, or a column for each of several. A table can name its own with `target`.
        sample_weight: A relative weight for each row.
        **options: The options of the descent, such as `method`, `alpha` or `learning_rate`, and
            for a table `target`, `features`, `drop`, `terms`, `categorical`, `weights` and
            `missing`.

    Returns:
        The model, with a bound on its distance from the optimum and the history of its descent.

    Raises:
        InputError: The data or the options cannot be used.
        DivergenceError: The learning rate was too large.

    Examples:
        >>> model = fit([1, 2, 3, 4], [3, 5, 7, 9])
        >>> model.coef.round(6), round(model.intercept, 6), model.status
        (array([2.]), 1.0, 'converged')
    """
    began = time.perf_counter()
    table, checked = split_options(options)
    with threads.limit(checked.n_threads), progress.display(checked.progress):
        dataset = load(X, y, sample_weight, table, checked)
        with closing(dataset.source):
            model = fit_dataset(dataset, checked, began)
    warn_if_short(model, checked)
    return model


def fit_dataset(dataset: Dataset, options: Options, began: float) -> Model:
    """Fit data that is already loaded. The history's clock starts at `began`."""
    if dataset.source.binary is None:  # The rows that stand in for a stream's are plain numbers.
        dataset.source.binary = dataset.design.binary
    source, held_out = validation.split(dataset, options)
    settled, curve = options, None
    if options.alpha == "cv":
        from slopewise.api.cross_validation import choose_alpha

        settled, curve = choose_alpha(dataset, source, options, pose)
    problem = pose(source, settled)
    scorer = validation.mean_loss(held_out, problem.loss) if held_out else None
    observer = Observer(problem, began, scorer)
    with np.errstate(all="ignore"):  # The solvers look for overflow themselves.
        solver = solver_for(problem, starting_point(problem, settled), settled)
        solution = run(solver, observer, options)
    model = assemble(dataset, problem, solution, options)
    scores = validation.quality(held_out, model.params) if held_out else None
    quality = replace(model.quality, weighted=dataset.is_weighted, held_out=scores)
    return replace(model, quality=quality, validation_curve=curve, passes=dataset.source.passes)


def pose(source: Source, options: Options) -> Problem:
    """State the objective that the options ask for."""
    estimation.prepare(source, options)
    if is_narrow(source):
        source.moments()  # The one pass gives the marginals too.
    problem = Problem(
        source,
        loss_of(options, source.n_targets),
        options.fit_intercept,
        float(options.alpha),
        options.l1_ratio,
        options.standardize_penalty is True,
    )
    if options.finds_delta:
        from slopewise.solvers.robust.huber_delta import with_default_delta

        problem.loss = with_default_delta(with_intercept(problem)).loss
    return problem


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


def warn_if_short(model: Model, options: Options) -> None:
    """Warn if a fit missed its tolerance, saying how far off it is and what to change."""
    if model.status != "budget" or options.tol is None:
        return
    advice = ["raise max_epochs or max_steps" if options.has_budget else "set a larger max_epochs"]
    if options.schedule not in ("auto", "constant"):
        advice.append("let the rate decay more slowly")
    if options.method != "auto":
        advice.append("use method='auto', which needs no tuning")
    elif not options.has_budget:  # It gave up by itself, so more steps would not help.
        advice = ["leave out columns that nearly repeat others", "raise alpha"]
    warn(
        f"The fit stopped after {model.history.step[-1]:,} steps with a gap of {model.gap:.2g}, "
        f"short of tol={options.tol:g}: its loss may be that share above the best possible. To "
        f"get closer, {', or '.join(advice)}.",
        ConvergenceWarning,
    )
