"""Which columns inflate a fit's errors, and which rows sway it."""

from __future__ import annotations

from collections.abc import Callable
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
from slopewise.inputs.dataset import Dataset
from slopewise.inputs.loading import load_for
from slopewise.io.files.reading import name_key
from slopewise.io.labels import absorbed_kind
from slopewise.model.coefficients import required_inference
from slopewise.problem.gram_factor import whole_gram
from slopewise.problem.problem import Problem
from slopewise.sources.block import Block
from slopewise.sources.source import Source
from slopewise.sources.statistics import gather_moments, refuse_bad_values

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
    """Return the columns of `Model.diagnose` for each target."""
    inference = model.inference
    # The leverage that absorbed effects give a row cannot be told from the model alone.
    is_known = inference is not None and inference.whole is None
    whitening = inference.covariance.whitening if inference and is_known else None

    def read(design: Design) -> tuple[Floats, ...]:
        options = design.row_options | table
        source = load_for(design, data, y, sample_weight, _labels(model), **options).source
        with closing(source):
            parts = source.sum(partial(_block_figures, model.params, whitening))
            figures = tuple(map(np.hstack, zip(*parts, strict=True)))
            if not np.isfinite(figures[1][:, figures[3] > 0]).all():
                refuse_bad_values(source)
            if design.effects and inference and not isinstance(data, Dataset):
                figures[2][:] = _distances_with_effects(model, inference, source)
            return figures

    with threads.limit(model.options.get("n_threads")):
        fitted, residuals, distances, weights = read(model.design)
        if model.design.effects:  # They were taken off the targets, so the residuals show them.
            fitted += read(model.design.without_effects())[1] - residuals
    is_plain = sample_weight is None and (weights == 1).all()
    if model.quality.counted:  # Each copy of a row has weight 1.
        weights = np.ones(len(weights))
    elif model.quality.weighted and is_plain and not _has_equal_weights(inference):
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


def _labels(model: Model) -> dict[str, str]:
    """Return the absorbed columns, and the other labels whose gaps cost the fit some rows."""
    given = (model.options.get(option) for option in ("cluster", "groups", "time"))
    items = (x for one in given for x in (one if isinstance(one, list | tuple) else [one]))
    named = {name_key(item) for item in items if isinstance(item, str)}
    lacking = {name: name for name in model.omissions.missing if name_key(name) in named}
    return lacking | {absorbed_kind(x.column): x.column for x in model.design.effects}


def _distances_with_effects(model: Model, inference: Inference, source: Source) -> Floats | float:
    """Absorb the effects again, and add their part of each row's distance to the features'."""
    from slopewise.problem.absorbed import parameters
    from slopewise.problem.absorbed.absorption import absorb

    kinds = [absorbed_kind(effect.column) for effect in model.design.effects]
    absorption = absorb(source, gather_moments(source), kinds, None)
    # The rank differs for other rows, or if categories among the features were absorbed too.
    is_same = absorption.rank == inference.absorbed + inference.singletons + 1
    if not (is_same and parameters.has_distances(absorption.categories)):
        return np.nan
    of_effects, weight = parameters.distances(absorption), absorption.whole.weight
    both = partial(_added_distances, inference.covariance.whitening, of_effects, weight)
    return np.hstack(absorption.source.sum(both))


def _added_distances(
    whitening: Whitening, of_effects: Callable[[Block], Floats], weight: float, block: Block
) -> list[Floats]:
    """Both parts count the intercept."""
    return [_distances(whitening, block) + weight * of_effects(block) - 1]


def _distances(whitening: Whitening, block: Block) -> Floats:
    distances, basis = np.empty(block.rows), whitening.basis()
    for rows in whitening.chunks(block.rows):
        part = block.features.take(rows)
        distances[rows] = on_host(whitening.distances(part, whitening.coordinates(part, basis)))
    return distances


def _has_equal_weights(inference: Inference | None) -> bool:
    """Without standard errors the weights change no figure, so they count as equal."""
    return inference is None or abs(inference.log_weight or 0) < 1e-12


def _block_figures(
    params: Floats, whitening: Whitening | None, block: Block
) -> list[tuple[Floats, ...]]:
    fitted = block.features.matvec(params[:, :-1], np.zeros(params.shape[1] - 1)) + params[:, -1:]
    distances = np.full(block.rows, np.nan) if whitening is None else _distances(whitening, block)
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
    return external, internal**2 * leverage / ((inference.rank + inference.singletons) * freedom)
