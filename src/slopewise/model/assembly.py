"""Put a solver's result, and what is known of the data, together as a model."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from slopewise.core.errors import DivergenceError
from slopewise.core.thresholds import THRESHOLDS
from slopewise.inference import estimation
from slopewise.inference.identification import exact_factor, unidentified
from slopewise.inference.scores import Absorbed
from slopewise.inputs.dataset import Dataset
from slopewise.model.curvature import MAX_KEPT_WIDTH, Curvature
from slopewise.model.model import Model
from slopewise.model.quality import Quality
from slopewise.objective.losses import SQUARED
from slopewise.options import Options
from slopewise.options.methods import METHODS
from slopewise.problem.gram_root import root_if_ill_conditioned
from slopewise.problem.problem import Problem
from slopewise.solvers.by_feature import penalty_factors
from slopewise.solvers.loop import Solution
from slopewise.solvers.plan import Plan

OVERFLOW = "The coefficients have overflowed. Bring the units of X and y closer together."


def assemble(
    dataset: Dataset,
    problem: Problem,
    plan: Plan,
    solution: Solution,
    options: Options,
    settled: Options,
    absorbed: Absorbed = Absorbed(),  # noqa: B008
) -> Model:
    """Return the model of a finished descent. `settled` has any alpha that the data chose."""
    last, source = solution.last, problem.source
    params, factor, stage = last.point.params, last.factor, last.stage or plan.stages[0]
    if np.count_nonzero(np.isfinite(params)) < params.size:
        raise DivergenceError(OVERFLOW, solution.history)
    is_narrow = problem.is_squared and source.width <= THRESHOLDS.narrow_width
    is_narrow = is_narrow and stage.factor != "features"
    gathered = factor.moments if factor else None
    if is_narrow or (gathered is not None and gathered.n_targets == source.n_targets):
        problem = problem.with_moments(gathered)
    squares = last.point if problem.is_squared else problem.with_loss(SQUARED).evaluate(params)
    exact = exact_factor(problem, factor)
    inference, why_no_errors = estimation.estimate(
        problem, last, exact, solution.status, options, absorbed
    )
    known = exact or (factor if factor and factor.null is not None else None)
    is_restrained = problem.alpha or problem.is_bounded
    unsettled = () if is_restrained else unidentified(problem, known).nonzero()[0].tolist()
    if inference is not None:
        inference = estimation.with_likelihood(inference, problem, dataset.is_weighted, options)
    quality = Quality.of(problem, squares.data_loss, dataset.is_weighted)
    if options.counts is not None:
        rows = estimation.observations(problem, options)
        quality = replace(quality, rows=rows, weighted=False, counted=True)
    if not problem.is_squared:
        quality = replace(quality, loss=last.point.data_loss)
    is_kept = problem.is_squared and problem.has_moments and source.width <= MAX_KEPT_WIDTH
    factors = penalty_factors(settled, dataset.design)
    return Model(
        params=params.copy(),
        status=solution.status,
        gap=last.bound.gap,
        certified=last.bound.certified,
        history=solution.history,
        method=options.method,
        description=stage.describe() if options.method == "auto" else METHODS[options.method].title,
        plan=plan,
        stage=stage,
        loss=problem.loss,
        alpha=float(settled.alpha),
        l1_ratio=settled.l1_ratio,
        standardize_penalty=settled.standardize_penalty is True,
        penalty_factor=None if factors is None else factors[:-1],
        bounds=problem.limits if problem.is_bounded else None,
        fit_intercept=problem.fit_intercept,
        options=options.storable,
        design=dataset.design,
        omissions=dataset.omissions,
        quality=quality,
        collinear=tuple(known.collinear.tolist()) if known else (),
        unidentified=tuple(unsettled),
        constant=tuple((problem.scale[:-1] == 0).nonzero()[0].tolist()),
        moments=problem.moments if is_kept else None,
        root=root_if_ill_conditioned(problem, factor) if is_narrow else None,
        curvature=None if is_kept else Curvature.of_fit(problem, last),
        inference=inference,
        why_no_errors=why_no_errors,
        singletons=absorbed.singletons,
        passes=source.passes,
    )
