"""Put a solver's result, and what is known of the data, together as a model."""

from __future__ import annotations

import numpy as np

from slopewise.core.errors import DivergenceError
from slopewise.inference import estimation
from slopewise.inputs.dataset import Dataset
from slopewise.model.curvature import MAX_KEPT_WIDTH, Curvature
from slopewise.model.model import Model
from slopewise.model.quality import Quality
from slopewise.objective.losses import Squared
from slopewise.options import Options
from slopewise.options.methods import METHODS
from slopewise.problem.gram_root import root_if_ill_conditioned
from slopewise.problem.problem import Problem
from slopewise.solvers.loop import Solution
from slopewise.sources.moments import Moments
from slopewise.sources.source import NARROW_WIDTH

OVERFLOW = "The coefficients have overflowed. Bring the units of X and y closer together."


def assemble(dataset: Dataset, problem: Problem, solution: Solution, options: Options) -> Model:
    """Return the model of a finished descent."""
    last, source = solution.last, problem.source
    params, preconditioner = last.point.params, last.preconditioner
    if not np.isfinite(params).all():
        raise DivergenceError(OVERFLOW, solution.history)
    squares = last.point if problem.is_squared else Problem(source, Squared()).evaluate(params)
    description = last.title or METHODS[options.method].title
    if factor and options.method == "auto" and not last.title:
        description = f"descent preconditioned by {factor.title}"
    inference, why_no_errors = estimation.estimate(problem, last, solution.status, options)
    is_narrow = problem.is_squared and source.width <= NARROW_WIDTH
    known = source.moments() if is_narrow else source.marginals()
    is_kept = problem.is_squared and source.width <= MAX_KEPT_WIDTH
    moments = known if is_kept and isinstance(known, Moments) else None
    return Model(
        params=params.copy(),
        status=solution.status,
        gap=last.bound.gap,
        certified=last.bound.certified,
        history=solution.history,
        method=options.method,
        description=description,
        loss=problem.loss,
        alpha=problem.alpha,
        l1_ratio=problem.l1_ratio,
        standardize_penalty=problem.standardize_penalty,
        fit_intercept=problem.fit_intercept,
        options=options.storable,
        design=dataset.design,
        omissions=dataset.omissions,
        quality=Quality.of(problem, squares.data_loss),
        collinear=tuple(factor.collinear.tolist()) if factor else (),
        constant=tuple((problem.scale[:-1] == 0).nonzero()[0].tolist()),
        moments=moments,
        root=root_if_ill_conditioned(source, preconditioner) if is_narrow else None,
        curvature=None if moments else Curvature.of_fit(problem, last),
        inference=inference,
        why_no_errors=why_no_errors,
        passes=source.passes,
    )
