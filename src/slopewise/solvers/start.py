"""Where a descent begins."""

from __future__ import annotations

from typing import Any

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats
from slopewise.io.arrays import as_numbers
from slopewise.options import Options
from slopewise.problem.problem import Problem


def starting_point(problem: Problem, options: Options) -> Floats:
    """Return the parameters that the user gave, with the rest chosen to suit them.

    Textbook descent, on raw columns, starts from zero. Otherwise the intercept starts where it
    makes the mean residual zero.
    """
    params = problem.constant_model()
    coef_init = options.coef_init
    _fill_in(params, options)
    if options.intercept_init is None and not isinstance(coef_init, str):
        if options.precondition == "none":
            params[:, -1] = 0
        elif coef_init is not None:
            params[:, -1] -= params[:, :-1] @ problem.centre
    if coef_init is not None and options.precondition != "none":
        # Centred, a constant column is zero and never moves, so the intercept takes its part.
        params = problem.move(params, -params * (problem.scale == 0))
    return params


def given_start(options: Options, n_targets: int, width: int) -> Floats | None:
    """Return the parameters that the user gave, if any, with zeros for the rest."""
    if options.coef_init is None and options.intercept_init is None:
        return None
    params = np.zeros((n_targets, width + 1))
    _fill_in(params, options)
    return params


def _fill_in(params: Floats, options: Options) -> None:
    if isinstance(options.coef_init, str):
        params[:] = options.generator().standard_normal(params.shape)
        params[:, -1] *= options.fit_intercept
    elif options.coef_init is not None:
        params[:, :-1] = _shaped(options.coef_init, "coef_init", params[:, :-1].shape)
    if options.intercept_init is not None:
        params[:, -1:] = _shaped(options.intercept_init, "intercept_init", (len(params), 1))


def _shaped(given: Any, name: str, shape: tuple[int, ...]) -> Floats:
    """Accept a value for each place in `shape`, one row for all targets, or a single number."""
    values = as_numbers(given, name).astype(np.float64)
    if not np.isfinite(values).all():
        raise InputError(f"{name} must be finite, but it holds a NaN or an infinity.")
    lengths = values.squeeze().shape
    if lengths == tuple(length for length in shape if length != 1):
        return values.reshape(shape)
    if values.ndim == 0 or values.shape == shape[1:]:
        return values
    wanted = shape[1:] if shape[0] == 1 else shape[:1] if shape[1] == 1 else shape
    raise InputError(f"{name} must have shape {wanted}, not {values.shape}.")
