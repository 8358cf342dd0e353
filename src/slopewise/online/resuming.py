"""From a model back to the state of a stream."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import EPSILON, Floats, ratio
from slopewise.design.base import ArrayDesign
from slopewise.design.growing import GrowingTable
from slopewise.design.table_design import TableDesign
from slopewise.model.curvature import Curvature
from slopewise.model.model import Model
from slopewise.model.stream_record import EXACT, RENEWABLE, Stream
from slopewise.objective.losses import Huber
from slopewise.objective.penalties import Penalty, penalty_units
from slopewise.online import curve
from slopewise.online.exact import Exact
from slopewise.online.learner import VALUE_LIMIT
from slopewise.online.portions import Columns
from slopewise.online.renewable import Renewable
from slopewise.online.settings import EXPERTS, NLMS, SANDWICH_LOST, START_OPTIONS, Settings
from slopewise.online.state import LEARNERS, StreamState, max_width
from slopewise.online.stochastic import Stochastic
from slopewise.options.methods import LOSS_PARAMETERS, METHOD_OPTIONS
from slopewise.sources.root_source import plain_root

FEATURE_OPTIONS = ("features", "drop", "terms", "categorical", "formula", "baseline", "absorb")
_OBJECTIVE_OPTIONS = ("loss", *LOSS_PARAMETERS, "l1_ratio", "fit_intercept")


def resumed_settings(
    model: Model, method: str | None, forget: float | None, changes: Mapping[str, Any]
) -> Settings:
    """Keep the model's objective, and its stream's method and forgetting, unless told otherwise."""
    if np.ndim(model.alpha):
        raise InputError(
            "This model has an alpha for each target, and an update takes only one. Fit all the "
            "rows again, or keep a model for each target."
        )
    if model.within is not None:
        raise InputError(
            "A model with absorbed categories cannot be updated. Fit all the rows together."
        )
    if not model.design.width:
        raise InputError("A model with no features cannot be updated. Fit all the rows together.")
    if model.bounds is not None or model.penalty_factor is not None:
        raise InputError(
            "A model with bounds or a penalty_factor cannot be updated. Fit all the rows together."
        )
    if model.quality.counted:
        raise InputError("A model with counts cannot be updated. Fit all the rows together.")
    stream, stored = model.stream, model.options
    method = method or (model.method if stream else "auto")
    kept = [*_OBJECTIVE_OPTIONS, "n_threads", "progress"]
    kept += METHOD_OPTIONS if stream and method == model.method else ()
    if changes.get("loss", stored.get("loss")) != stored.get("loss"):
        kept = [name for name in kept if name not in ("loss", *LOSS_PARAMETERS)]
    given = {name: stored[name] for name in kept if name in stored} | {"alpha": model.alpha}
    if model.alpha:
        given["standardize_penalty"] = model.standardize_penalty or "auto"
    follows_errors = stream is not None and "delta" not in stored
    if isinstance(model.loss, Huber) and "loss" in given and not follows_errors:
        given["delta"] = np.squeeze(model.loss.delta).tolist()
    had_sandwich = has_sandwich(model) or model.why_no_errors == SANDWICH_LOST
    if stored.get("errors", "auto") is None:
        given["errors"] = None
    if forget is None:
        forget = stream.forget if stream else 1.0
    settings = Settings.of(method, forget, given | dict(changes))
    fixed = [*START_OPTIONS, *FEATURE_OPTIONS]
    fixed += ["missing"] if changes.get("missing") != "drop" else []
    if refused := [name for name in fixed if changes.get(name) is not None]:
        raise InputError(f"{refused[0]} cannot be given here, as the model has settled that.")
    return replace(settings, had_sandwich=had_sandwich and changes.get("errors") != "classical")


def has_sandwich(model: Model) -> bool:
    """Tell whether a model's standard errors are robust or clustered."""
    return model.inference is not None and model.inference.kind != "classical"


def _next_learner(model: Model, settings: Settings) -> str:
    """Choose the best learner that what the model has kept allows."""
    if settings.method not in ("auto", "exact"):
        return settings.learner
    own = model.stream.learner if model.stream else None
    if settings.learner == EXACT and (own == EXACT or model.moments is not None):
        return EXACT
    if settings.method == "exact":
        raise InputError(
            "This model cannot be updated exactly, as it does not hold the moments of its rows. "
            "Use method='auto', or fit all the rows again."
        )
    return RENEWABLE if own == RENEWABLE or model.moments or model.curvature else EXPERTS


def resumed_state(model: Model, settings: Settings, name: str | None = None) -> StreamState:
    """Return the state to go on from: the model's own if the learner is the same."""
    stream, name = model.stream, name or _next_learner(model, settings)
    same_rule = name in (EXACT, RENEWABLE, EXPERTS, NLMS) or settings.method == model.method
    if stream is not None and stream.learner == name and same_rule:
        try:
            return _restored(model, stream, settings)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"The model's stream is damaged: {error}.") from error
    columns, runs = _columns(model, name), stream.curve if stream else curve.NO_RUNS
    keys = model.design.layout.keys if isinstance(model.design, TableDesign) else []
    n_targets, width = model.params[:, :-1].shape
    learner = LEARNERS[name](settings, width, n_targets)
    if isinstance(learner, Stochastic):
        learner.anchor_at(model.params, model.rows_used, _variance(model))
        if isinstance(columns, GrowingTable):
            places = {key: k for k, key in enumerate(keys)}
            sources = np.array([places.get(key, -1) for key in columns.layout.keys])
            learner = learner.rearranged(sources)
        return StreamState(columns, learner, 1.0, runs)
    if isinstance(learner, Renewable):
        old = _curvature(model)
        learner.start_at(model.params, model.rows_used, model.quality.mse, old)
        if isinstance(columns, GrowingTable):
            learner = learner.combined(columns.in_terms_of(keys), columns.layout.indicators)
    else:
        assert isinstance(learner, Exact)
        _take_moments(learner, model)
        if isinstance(columns, GrowingTable):
            learner = learner.combined(columns.in_terms_of(keys))
    unit = stream.weight_unit if stream else float(isinstance(columns, GrowingTable))
    return StreamState(columns, learner, unit, runs)


def _variance(model: Model) -> Floats:
    """Return each feature's variance, or else that at which its effect would equal the noise."""
    coef = model.params[:, :-1]
    if model.curvature:
        return model.curvature.variance[: coef.shape[1]]
    if model.moments:
        return np.maximum(model.moments.squares[: coef.shape[1]], 0) / model.moments.weight
    with np.errstate(over="ignore"):
        return np.minimum(ratio(model.quality.mse[:, None], coef * coef), VALUE_LIMIT**2)


def _curvature(model: Model) -> Curvature:
    """Return a fit's curvature, with the gradient that balances its penalty."""
    old = model.curvature
    if old is None:
        assert model.moments is not None
        old = Curvature.of_moments(model.moments, model.params, model.quality.mse)
    coef = model.params[:, :-1]
    variance = old.variance[: coef.shape[1]]
    units = penalty_units(variance, model.standardize_penalty, model.design.binary)
    penalty = Penalty(float(model.alpha), model.l1_ratio, units)
    l1, measured = penalty.l1[:-1], 0 if old.gradient is None else old.gradient
    gradient: Floats = np.where(coef, -l1 * np.sign(coef), np.clip(measured, -l1, l1))
    if old.whitening is not None:
        old = old._replace(covariance=old.sampled_covariance(penalty.l2[:-1]))
    return old._replace(gradient=gradient - penalty.ridge_gradient(model.params)[:, :-1])


def _columns(model: Model, learner: str) -> Columns:
    design = model.design
    if not isinstance(design, TableDesign):
        assert isinstance(design, ArrayDesign)
        return design
    inputs = design.survey.recipe.inputs
    left_out = {name: why for name, why in model.omissions.columns.items() if name not in inputs}
    return GrowingTable(
        design.survey, design.formats, left_out, max_width(learner), model.omissions.notes
    )


def _take_moments(learner: Exact, model: Model) -> None:
    moments, root = model.moments, model.root
    assert moments is not None
    if root is not None:
        if root.shape[1:] != moments.shift.shape or not np.isfinite(root).all():
            raise InputError("The model's root is damaged.")
        learner.merge(root, moments)
        return
    root, curvatures = plain_root(moments)
    learner.merge(root, moments)
    varying = min(int(np.count_nonzero(moments.squares[: moments.width] > 0)), moments.rows - 1)
    # Only a fit that looked at the rows can tell a missing direction from a faint one.
    is_proved = len(curvatures) >= varying or bool(model.collinear or model.alpha)
    learner.distrust(16 * EPSILON / curvatures.min(initial=1) ** 0.5, not is_proved)


def _restored(model: Model, stream: Stream, settings: Settings) -> StreamState:
    columns = _columns(model, stream.learner)
    n_targets, width = model.params[:, :-1].shape
    if isinstance(columns, GrowingTable):
        stored = GrowingTable.from_dict(stream.table, columns.formats, columns.max_width)
        columns = replace(stored, notes=columns.notes)
        width = columns.layout.width
    learner = LEARNERS[stream.learner](settings, width, n_targets)
    shapes = dict.fromkeys(stream.arrays, (n_targets, width + 1))  # That of an anchor.
    for name, shape in (shapes | {k: blank.shape for k, blank in learner.arrays.items()}).items():
        if stream.arrays[name].shape != shape or not np.isfinite(stream.arrays[name]).all():
            raise ValueError(f"its {name} cannot belong to this model")
    if not 0 <= stream.weight_unit < np.inf:
        raise ValueError("its unit of weight is impossible")
    learner.restore(stream.arrays)
    return StreamState(columns, learner, stream.weight_unit, stream.curve.reshape(-1, 3))
