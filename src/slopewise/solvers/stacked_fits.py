"""Least squares or ridge for each root of a stack, by substitution.

With `[R, B; 0, C]` for the root of the centred features and targets, the coefficients are
`inverse(R) B`, the residual sums of squares are those of C's columns, and the coefficients'
covariance is the noise times `inverse(R) inverse(R)'`. That is Newton's step, taken exactly.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import EPSILON, Floats, Integers, Numbers
from slopewise.design.base import Design
from slopewise.linalg import stacked
from slopewise.options import Options
from slopewise.sources.root_stack import RootStack

STATUSES = ("ok", "collinear", "too few rows")
OK, COLLINEAR, TOO_FEW_ROWS = range(3)
# What is left of a column, once the others are taken out, is rounding below this share of it.
# The rounding of values far from zero can raise that share, up to the second.
_NOISE, _MOST_NOISE = 1e-12, 1e-9


class Estimates(NamedTuple):
    """Many fits. The last axis of each array counts them.

    Attributes:
        params: For each target, the coefficients and then the intercept.
        stderr: Their classical errors, or NaN.
        r2: The share of each target's variance that is explained.
        rows: The number of rows with positive weight.
        rank: The number of parameters that the rows tell apart, the intercept included.
        status: A position in `STATUSES`.
    """

    params: Floats
    stderr: Floats
    r2: Floats
    rows: Integers
    rank: Integers
    status: Integers


@np.errstate(all="ignore")
def solve_stack(stack: RootStack, design: Design, options: Options) -> Estimates:
    """Fit each set of rows as `fit` would, with the solution of least norm where there are many."""
    width, has_intercept = design.width, options.fit_intercept
    mean, weight, roots = stack.shift + stack.offset, stack.weight, stack.roots
    squares = centred_squares = _column_squares(roots)
    if not has_intercept:
        stacked.rotate_in(roots := roots.copy(), mean * np.sqrt(weight))
        squares = _column_squares(roots)
    unpenalised = roots
    if options.is_penalised:
        roots = _with_ridge(roots, centred_squares[:width], weight, design.binary, options)
        squares = _column_squares(roots)
    squares, is_constant = squares[:width], squares[:width] == 0
    rounding = (16 * EPSILON * mean[:width]) ** 2 * weight
    noise = np.minimum(_NOISE**2 * squares + rounding, _MOST_NOISE**2 * squares)

    solved = stacked.back_substitute(roots[:width], is_constant)
    inverse, coef = solved[:, :width], solved[:, width:]
    variances = np.empty((width + 1, len(weight)))
    variances[:-1] = np.einsum("ijn,ijn->in", inverse, inverse)
    at_mean = np.einsum("in,ijn->jn", mean[:width], inverse)
    variances[-1] = np.einsum("in,in->n", at_mean, at_mean) + 1 / weight
    rank = width - is_constant.sum(axis=0)
    residual = _column_squares(roots[width:, width:])
    if len(singular := np.flatnonzero(~(np.einsum("in,in->n", variances[:-1], noise) < 1))):
        parts = (x[..., singular] for x in (roots[:width], squares, noise, mean[:width], weight))
        coef[..., singular], variances[:, singular], rank[singular] = _least_norm(*parts)
    if len(singular) or options.is_penalised:
        fitted = np.einsum("ijn,jkn->ikn", unpenalised[:, :width], coef)
        residual = _column_squares(unpenalised[:, width:] - fitted)

    params = np.zeros((len(residual), *variances.shape))
    params[:, :-1] = coef.transpose(1, 0, 2)
    if has_intercept:
        params[:, -1] = mean[width:] - np.einsum("in,ikn->kn", mean[:width], coef)
    else:
        variances[-1] = np.nan
    if not np.isfinite(params).all():
        raise InputError("The coefficients have overflowed. Bring the columns' units closer.")
    variances[:-1][is_constant] = np.nan
    status, rank = np.where(rank < width, COLLINEAR, OK), rank + has_intercept
    df = np.where(stack.rows > rank, stack.rows - rank, np.nan)
    if options.is_penalised:
        df[:] = np.nan
    else:
        status[stack.rows <= width + has_intercept] = TOO_FEW_ROWS
    stderr = np.sqrt(residual / df)[:, None] * np.sqrt(variances)
    total = centred_squares[width:]
    r2 = 1 - np.where(total > 0, residual / total, residual > 0)
    return Estimates(params, stderr, r2, stack.rows, rank, status)


def _column_squares(roots: Floats) -> Floats:
    return np.einsum("ijn,ijn->jn", roots, roots)


def _with_ridge(
    roots: Floats, squares: Floats, weight: Floats, binary: Numbers | None, options: Options
) -> Floats:
    """Add a row for each feature's penalty. Standardising leaves indicators alone."""
    roots = roots.copy()
    for j, own in enumerate(squares):
        has_units = options.standardize_penalty is True and (binary is None or not binary[j])
        row = np.zeros(roots.shape[1:])
        row[j] = np.sqrt(options.alpha * (own if has_units else weight))
        stacked.rotate_in(roots, row, j)
    return roots


def _least_norm(
    upper: Floats, squares: Floats, noise: Floats, mean: Floats, weight: Floats
) -> tuple[Floats, Floats, Integers]:
    """Return the coefficients, variances and rank, by an SVD of the standardised columns.

    A parameter that others could stand in for has no variance.
    """
    width, units = len(squares), np.sqrt(np.where(squares > 0, squares, np.inf))
    left, values, right = np.linalg.svd(np.moveaxis(upper[:, :width] / units, -1, 0))
    is_there = values**2 > np.einsum("nij,jn->ni", right**2, noise / units**2) + EPSILON**2
    right = right / units.T[:, None]
    inverse = right * np.where(is_there, 1 / values, 0)[..., None]
    coef = np.einsum("nij,nik->jkn", inverse, np.einsum("nji,jkn->nik", left, upper[:, width:]))
    at_mean = np.einsum("nij,jn->ni", inverse, mean)
    variances = np.vstack([(inverse**2).sum(axis=1).T, (at_mean**2).sum(axis=1) + 1 / weight])
    null = right * ~is_there[..., None]
    is_free = np.einsum("nij,nij->jn", null, null) * squares > 1e-12
    variances[:-1][is_free] = np.nan
    terms = null * (mean * is_free).T[:, None]
    slack = 1e-6 / np.sqrt(weight)[:, None] + 1e-10 * np.abs(terms).sum(axis=2)
    variances[-1, (np.abs(terms.sum(axis=2)) > slack).any(axis=1)] = np.nan
    return coef, variances, is_there.sum(axis=1)
