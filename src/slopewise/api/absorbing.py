"""A fit with fixed effects: absorb them, fit the within rows as any others, and join the two."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.history import History
from slopewise.core.numeric import Floats, ratio
from slopewise.core.thresholds import THRESHOLDS
from slopewise.design.fixed_effects import FixedEffect
from slopewise.design.table_design import TableDesign
from slopewise.inference.identification import unit_null
from slopewise.inference.results import Inference
from slopewise.inference.scores import Absorbed
from slopewise.inputs.dataset import Dataset
from slopewise.io.labels import absorbed_kind, cluster_ways
from slopewise.model.model import Model
from slopewise.options import Options
from slopewise.problem.absorbed import parameters
from slopewise.problem.absorbed.absorption import Absorption, absorb
from slopewise.problem.absorbed.among_features import AbsorbedFeatures
from slopewise.problem.gram_factor import whole_gram
from slopewise.problem.problem import Problem
from slopewise.solvers.plan import ABSORPTION, Plan
from slopewise.sources.block import Block
from slopewise.sources.moments import Moments
from slopewise.sources.source import Source
from slopewise.sources.statistics import gather_moments


def fit_absorbing(
    dataset: Dataset,
    categories: Sequence[range],
    options: Options,
    fit_within: Callable[..., Model],
) -> Model:
    """Fit with the effects that `absorb` names, and with these `categories` among the features."""
    _refuse_unserved(options)
    features = AbsorbedFeatures.of(categories, dataset.source.width)
    rows = dataset.on(features.split(dataset.source)) if categories else dataset
    if rows.source.width > THRESHOLDS.max_factor_width:
        raise InputError(
            f"Beside absorbed categories there can be {THRESHOLDS.max_factor_width:,} features, "
            f"not {rows.source.width:,}. Absorb the large categories among them too."
        )
    moments = rows.stats if isinstance(rows.stats, Moments) else gather_moments(rows.source)
    kinds = [*map(absorbed_kind, dataset.absorbed), *features.levels]
    absorption = absorb(rows.source, moments, kinds, options.tol)
    within = rows.on(absorption.source, absorption.moments)
    model = fit_within(within, absorbed=_absorbed_parameters(rows.source, absorption, options))
    model = _with_absorption(model, absorption, options.tol, rows.source.passes)
    if dataset.absorbed:
        model = _with_effects(model, dataset, absorption)
    return _with_levels(model, features, absorption) if categories else model


def _refuse_unserved(options: Options) -> None:
    if options.loss != "squared":
        raise InputError(
            f"absorb serves the squared loss, not loss={options.loss!r}. Name the categories in "
            "categorical instead."
        )
    if not options.fit_intercept:
        raise InputError(
            "Absorbed effects include a constant, so the intercept cannot be left out."
        )
    if options.splits_rows:
        raise InputError(
            "absorb cannot go with validation or a cross-validated alpha, as the held-out rows "
            "would shape the effects. Give a number for alpha, or name the categories in "
            "categorical."
        )


def _absorbed_parameters(source: Source, absorption: Absorption, options: Options) -> Absorbed:
    """Work out what these options' standard errors need to know."""
    categories, has_counts = absorption.categories, options.counts is not None
    singletons = parameters.Singletons.of(source, categories, has_counts)
    ways = cluster_ways(options.cluster)
    nested = {absorbed_kind(way) for way in ways.values() if isinstance(way, str)}
    nested &= set(categories.kinds)
    pairs = [(kind, way) for kind in categories.kinds if kind not in nested for way in ways]
    if pairs:
        nested |= parameters.nested_kinds(source, categories, singletons, pairs)
    leverage = None
    if options.errors == "robust" and not options.is_penalised:
        distances = parameters.distances(absorption)
        leverage = partial(_leverage, distances, absorption.whole.weight, has_counts)
    return Absorbed(
        rank=absorption.rank - singletons.rows - 1,
        clustered_rank=parameters.clustered_rank(absorption, singletons, nested) - 1,
        singletons=singletons.rows,
        is_singleton=singletons.among,
        leverage=leverage,
    )


def _leverage(
    distances: Callable[[Block], Floats], weight: float, has_counts: bool, block: Block
) -> Floats:
    """The intercept's part is counted with the features. Each of a row's copies has weight 1."""
    beyond_intercept = distances(block) - 1 / weight
    return beyond_intercept if has_counts else block.weigh(beyond_intercept)


def _with_absorption(model: Model, absorption: Absorption, tol: float | None, passes: int) -> Model:
    """Turn the gap, the plan and the scores of the within rows into those of the whole model."""
    assert model.plan is not None
    variance, quality = absorption.whole.variance[absorption.whole.width :], model.quality
    added = absorption.gap(model.params, quality.mse)
    share = 1.0 if np.any(model.alpha) else absorption.objective_share(quality.mse)
    gaps = np.append(model.history.gap, model.gap * share) + added
    stage = ABSORPTION if absorption.certified else ABSORPTION._replace(certificate="estimate")
    is_short = tol is not None and added > tol and not absorption.settled
    r2 = np.where(variance > 0, 1 - ratio(quality.mse, variance), 1)
    first = stage.describe() if absorption.held else "the absorbed levels' means"
    return replace(
        model,
        status="budget" if is_short else model.status,
        gap=min(float(gaps[-1]), 1.0),
        certified=model.certified and absorption.certified,
        history=replace(model.history, gap=np.minimum(gaps[:-1], 1)),
        description=f"{first}, then {model.description}",
        plan=Plan((stage, *model.plan.stages)),
        passes=passes,
        quality=replace(quality, r2=r2),
        within=quality.r2,
        inference=model.inference and model.inference._replace(whole=variance),
        moments=None,  # They are of the within rows, from which no update could go on.
        root=None,
        curvature=None,
    )


def _with_effects(model: Model, dataset: Dataset, absorption: Absorption) -> Model:
    categories, values = absorption.categories, absorption.effects_of(model.params)
    rows, numbering = (
        dict(zip(categories.kinds, categories.counts, strict=True)),
        dataset.source.numbering,
    )
    effects = tuple(
        FixedEffect.of(column, numbering[kind], values[kind], rows[kind])
        for column, kind in zip(dataset.absorbed, map(absorbed_kind, dataset.absorbed), strict=True)
    )
    return replace(model, design=replace(cast("TableDesign", model.design), effects=effects))


def _with_levels(model: Model, features: AbsorbedFeatures, absorption: Absorption) -> Model:
    """Put the absorbed levels back among the features, with their effects as coefficients."""

    def widened(params: Floats) -> Floats:
        return features.params(params, absorption.effects_of(params))

    def among_all(positions: Sequence[int]) -> list[int]:
        return [int(features.others[k]) for k in positions if k < len(features.others)]

    moved = features.unidentified(absorption, _null_directions(model, absorption)).tolist()
    is_explained = absorption.whole.squares > 0
    collinear = among_all([*model.collinear, *(k for k in model.constant if is_explained[k])])
    return replace(
        model,
        params=widened(model.params),
        history=_widened_history(model.history, widened),
        collinear=tuple(sorted([*collinear, *(k for k in moved if k < features.width)])),
        constant=tuple(among_all([k for k in model.constant if not is_explained[k]])),
        unidentified=tuple(sorted([*among_all(model.unidentified or ()), *moved])),
        inference=model.inference and _widened_inference(model.inference, features),
    )


def _null_directions(model: Model, absorption: Absorption) -> Floats:
    """Return as rows the coefficients that the within rows show nothing of, for unit variances."""
    width = absorption.whole.width
    null = np.eye(width)[list(model.constant)] * ratio(
        np.ones(1), absorption.whole.variance[:width] ** 0.5
    )
    if not model.collinear:
        return null
    others = unit_null(whole_gram(Problem.of(absorption.source, absorption.moments)))
    return null if others is None else np.vstack([null, others])


def _widened_history(history: History, widened: Callable[[Floats], Floats]) -> History:
    pairs = zip(history.coef, history.intercept, strict=True)
    rows = np.array(
        [widened(np.atleast_2d(np.append(coef, at[..., None], -1))) for coef, at in pairs]
    )
    rows = rows.reshape(*history.intercept.shape, -1)
    return replace(history, coef=rows[..., :-1], intercept=rows[..., -1])


def _widened_inference(inference: Inference, features: AbsorbedFeatures) -> Inference:
    """The levels get no errors, and nor does the intercept, which is their baselines' effect."""
    whitening, null, vif = inference.whitening, inference.null, inference.vif
    stderr = features.spread(inference.stderr, np.nan)
    if whitening is not None:
        centre, root = features.spread(whitening.centre), features.spread(whitening.root)
        whitening = whitening._replace(centre=centre, root=root)
    note = "The large categories were absorbed, so their levels and the intercept have no errors."
    return inference._replace(
        stderr=np.pad(stderr, ((0, 0), (0, 1)), constant_values=np.nan),
        whitening=whitening,
        null=None if null is None else features.spread(null),
        vif=None if vif is None else features.spread(vif, np.nan),
        notes=(*inference.notes, note),
    )
