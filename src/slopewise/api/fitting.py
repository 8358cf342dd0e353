"""`fit`: from data and options to a model."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from slopewise.api.session import Session
from slopewise.core.errors import ConvergenceWarning, warn
from slopewise.core.thresholds import THRESHOLDS
from slopewise.design.base import ArrayDesign
from slopewise.inference.estimation import refuse_impossible_errors
from slopewise.inference.scores import Absorbed
from slopewise.inputs.dataset import Dataset
from slopewise.io.labels import for_an_array
from slopewise.model.assembly import assemble
from slopewise.model.model import Model
from slopewise.model.quality import Quality
from slopewise.options import Options
from slopewise.options.signatures import FitOptions, lists_options
from slopewise.solvers.automatic import plan_for
from slopewise.solvers.clipping import ClippingLimits, clipping_limits, unchecked
from slopewise.solvers.constant_columns import solver_for
from slopewise.solvers.loop import Observer, run
from slopewise.solvers.plan import Task, categories_to_absorb
from slopewise.solvers.posing import pose
from slopewise.solvers.shape import Shape
from slopewise.solvers.start import starting_point
from slopewise.sources.root_source import RootSource
from slopewise.validation import holdout

# These options speak of every coefficient, so with any of them the levels stay features.
_BY_FEATURE = {"coef_init", "intercept_init", "callback", "bounds", "positive"}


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
    with Session(options, X) as session:
        dataset = session.load(X, y, sample_weight, may_absorb=True)
        model = fit_dataset(dataset, session.options, session.began)
    warn_if_short(model, session.options)
    return model


def fit_dataset(dataset: Dataset, options: Options, began: float) -> Model:
    """Fit data that is already loaded. The history's clock starts at `began`."""
    if dataset.is_sparse and dataset.source.width > THRESHOLDS.max_factor_width:
        from slopewise.api.unused_columns import fit_used_columns

        model = fit_used_columns(lambda used: fit_dataset(used, options, began), dataset, options)
        if model is not None:
            return model
    if options.cluster is not None and isinstance(dataset.design, ArrayDesign):
        options = for_an_array(options, dataset.source.rows)
    with np.errstate(all="ignore"):  # The solvers look for overflow themselves.
        if (categories := _large_categories(dataset, options)) or dataset.absorbed:
            from slopewise.api.absorbing import fit_absorbing

            return fit_absorbing(
                dataset, categories, options, partial(_fit, options=options, began=began)
            )
        training, held_out = holdout.split(dataset, options)
        for limits in clipping_limits(training.source, options):
            model = _fit(limits.clip(training), options, began, held_out and limits.clip(held_out))
            if limits.are_idle(training.source, model.loss, model.params[None]):
                model = _unclipped(model, limits, training, held_out)
                break
        else:
            model = _fit(training, options, began, held_out)
    return model if held_out is None else replace(model, passes=dataset.source.passes)


def _large_categories(dataset: Dataset, options: Options) -> list[range]:
    """Return the categories among the features that the plan absorbs."""
    source = dataset.source
    if not (source.indicators and options.fit_intercept) or options.splits_rows:
        return []
    if options.given.keys() & _BY_FEATURE or isinstance(source, RootSource):
        return []
    shape = Shape.of(source, dataset.stats)
    return categories_to_absorb(shape, Task.of(options), source.indicators, bool(dataset.absorbed))


def _fit(
    training: Dataset,
    options: Options,
    began: float,
    held_out: Dataset | None = None,
    absorbed: Absorbed = Absorbed(),  # noqa: B008
) -> Model:
    refuse_impossible_errors(training, options)
    settled, curve, alphas = options, None, None
    if options.alpha == "cv":
        from slopewise.validation.cross_validation import search_for
        from slopewise.validation.search import with_some_alpha

        search = search_for(training, options)
        training, curve = search.dataset, search.search()
        settled = with_some_alpha(training, options).changed(alpha=curve.alpha)
        alphas = curve.target_alphas
    problem = pose(training, settled)
    plan = plan_for(problem, Task.of(settled))
    if alphas is None:
        solver = solver_for(problem, plan, starting_point(problem, settled), settled)
    else:
        from slopewise.solvers.per_target import solve_per_target

        problem, solver = solve_per_target(problem, alphas, settled, search.spectrum)
    observer = Observer(problem, began, held_out and holdout.mean_loss(held_out, problem.loss))
    solution = run(solver, observer, options)
    model = assemble(training, problem, plan, solution, options, settled, absorbed)
    if held_out is not None:
        scores = Quality.measure(held_out, model.params, model.loss)
        model = replace(model, quality=replace(model.quality, held_out=scores))
    model = model if alphas is None else replace(model, alpha=alphas)
    return model if curve is None else replace(model, validation_curve=curve)


def _unclipped(
    model: Model, limits: ClippingLimits, training: Dataset, held_out: Dataset | None
) -> Model:
    """Give a model of clipped targets the losses and the scores of the targets as they are."""
    history, scores = model.history, None
    history = replace(history, loss=history.loss + limits.lost_loss(training.source, model.loss))
    if held_out is not None and history.validation_loss is not None:
        lost = limits.lost_loss(held_out.source, model.loss)
        history = replace(history, validation_loss=history.validation_loss + lost)
        scores = Quality.measure(unchecked(held_out), model.params, model.loss)
    whole = Quality.measure(unchecked(training), model.params, model.loss)
    quality = replace(model.quality, mse=whole.mse, r2=whole.r2, loss=whole.loss, held_out=scores)
    return replace(model, history=history, quality=quality, passes=training.source.passes)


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
