"""Which columns inflate a fit's errors, and which rows sway it."""

from __future__ import annotations

from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.core import threads
from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats, on_host
from slopewise.design.base import Design
from slopewise.inference.covariance import Whitening
from slopewise.inference.identification import variance_inflation
from slopewise.inference.results import Inference
from slopewise.inputs.loading import load_for
from slopewise.model.coefficients import required_inference
from slopewise.problem.gram_factor import whole_gram
from slopewise.problem.problem import Problem
from slopewise.sources.block import Block
from slopewise.sources.statistics import refuse_bad_values

if TYPE_CHECKING:
    from slopewise.model.model import Model

# A leverage this close to one is one.
_SATURATED = 1e-10


def inflation_factors(model: Model) -> Floats:
    """Return each feature's VIF, from the fit or else from the moments that it kept."""
    if model.inference is not None and model.inference.vif is not None:
        return model.inference.vif
    if model.moments is None:
        required_inference(model, "Here vif")
        raise InputError("This model was saved without what vif needs. Fit it again.")
    problem = Problem.of_moments(model.moments, fit_intercept=model.fit_intercept)
    return variance_inflation(problem, whole_gram(problem))


def row_diagnostics(
    model: Model, data: Any, y: Any, sample_weight: Any, table: dict[str, Any]
) -> list[dict[str, Floats]]:
    """Return the columns of `Model.diagnose` for each target, by one pass over the rows."""
    inference = model.inference
    # The leverage that absorbed effects give a row cannot be told from the model.
    is_known = inference is not None and inference.whole is None
    whitening = inference.covariance.whitening if inference and is_known else None

    def read(design: Design) -> tuple[Floats, ...]:
        source = load_for(design, data, y, sample_weight, **design.row_options | table).source
        with closing(source):
            parts = source.sum(partial(_block_figures, model.params, whitening))
            figures = tuple(map(np.hstack, zip(*parts, strict=True)))
            if not np.isfinite(figures[1][:, figures[3] > 0]).all():
                refuse_bad_values(source)
            return figures

    with threads.limit(model.options.get("n_threads")):
        fitted, residuals, distances, weights = read(model.design)
        if model.design.effects:  # They were taken off the targets, so the residuals show them.
            fitted += read(model.design.without_effects())[1] - residuals
    if not model.quality.weighted:
        weights = np.ones(len(weights))
    elif sample_weight is None and (weights == 1).all() and not _has_equal_weights(inference):
        raise InputError("The model was fitted with weights, so diagnose needs them too.")
    weights = weights / weights[weights > 0].mean()
    leverage = distances * weights / model.rows_used
    columns = []
    for target, residual in enumerate(residuals):
        influence = _influence(inference, target, residual * np.sqrt(weights), leverage)
        figures = fitted[target], residual, leverage, *influence
        names = "fitted", "residual", "leverage", "studentized", "cooks"
        columns.append(dict(zip(names, figures, strict=True)))
    return columns


def _has_equal_weights(inference: Inference | None) -> bool:
    """Without standard errors the weights change no figure, so they count as equal."""
    return inference is None or abs(inference.log_weight or 0) < 1e-12


def _block_figures(
    params: Floats, whitening: Whitening | None, block: Block
) -> list[tuple[Floats, ...]]:
    fitted = block.features.matvec(params[:, :-1], np.zeros(params.shape[1] - 1)) + params[:, -1:]
    distances = np.full(block.rows, np.nan)
    if whitening is not None:
        basis = whitening.basis()
        for rows in whitening.chunks(block.rows):
            part = block.features.take(rows)
            distances[rows] = on_host(whitening.distances(part, whitening.coordinates(part, basis)))
    weights = np.ones(block.rows) if block.weights is None else on_host(block.weights)
    return [(on_host(fitted), on_host(block.targets.T - fitted), distances, weights)]


@np.errstate(all="ignore")
def _influence(
    inference: Inference | None, target: int, residuals: Floats, leverage: Floats
) -> tuple[Floats, Floats]:
    """Return the externally studentised residuals, and Cook's distances.

    With `t = residual / (s * sqrt(1 - h))` they are `t * sqrt((df - 1) / (df - t**2))` and
    `t**2 * h / (k * (1 - h))`.
    """
    if inference is None or not inference.is_least_squares:
        return np.full(len(leverage), np.nan), np.full(len(leverage), np.nan)
    freedom, df = np.where(leverage < 1 - _SATURATED, 1 - leverage, np.nan), inference.residual_df
    internal = residuals / (np.ravel(inference.residual_sd)[target] * np.sqrt(freedom))
    external = internal * np.sqrt((df - 1) / np.maximum(df - internal**2, 0))
    return external, internal**2 * leverage / (inference.rank * freedom)
