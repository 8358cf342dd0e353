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
    from slopewise.kernels import stacked

    width, has_intercept, weight = design.width, options.fit_intercept, stack.weight
    mean, roots = np.add(stack.shift, stack.offset, order="C"), np.ascontiguousarray(stack.roots)
    work = np.empty((2 * width + 1, len(weight)))
    squares = centred_squares = _column_squares(roots)
    if not has_intercept:
        stacked.rotate_in(roots := roots.copy(), mean * np.sqrt(weight), work, 0)
        squares = _column_squares(roots)
    unpenalised = roots
    if options.is_penalised:
        roots = _with_ridge(roots, centred_squares[:width], weight, design.binary, options)
        squares = _column_squares(roots)
    squares, is_constant = squares[:width], squares[:width] == 0
    rounding = (16 * EPSILON * mean[:width]) ** 2 * weight
    noise = np.minimum(_NOISE**2 * squares + rounding, _MOST_NOISE**2 * squares)

    variances = np.zeros((width + 1, len(weight)))
    params = np.empty((len(roots) - width, *variances.shape))
    stacked.substitute(params, variances, work, roots, mean)
    variances[-1] += 1 / weight
    coef, residual = params[:, :-1].transpose(1, 0, 2), _column_squares(roots, width)[width:]
    rank = np.count_nonzero(roots.diagonal()[:, :width].T, axis=0)
    is_clear = np.einsum("in,in->n", variances[:-1], noise) < 1
    if len(singular := np.flatnonzero(~is_clear | (rank + is_constant.sum(axis=0) < width))):
        parts = (x[..., singular] for x in (roots[:width], squares, noise, mean[:width], weight))
        coef[..., singular], variances[:, singular], rank[singular] = _least_norm(*parts)
        params[:, -1] = mean[width:] - np.einsum("in,ikn->kn", mean[:width], coef)
    if len(singular) or options.is_penalised:
        fitted = np.einsum("ijn,jkn->ikn", unpenalised[:, :width], coef)
        residual = ((unpenalised[:, width:] - fitted) ** 2).sum(axis=0)

    if not has_intercept:
        params[:, -1], variances[-1] = 0, np.nan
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


def _column_squares(roots: Floats, first_row: int = 0) -> Floats:
    from slopewise.kernels.stacked import add_column_squares

    add_column_squares(squares := np.zeros(roots.shape[1:]), roots, first_row)
    return squares


def _with_ridge(
    roots: Floats, squares: Floats, weight: Floats, binary: Numbers | None, options: Options
) -> Floats:
    """Add a row for each feature's penalty. Standardising leaves indicators alone."""
    from slopewise.kernels.stacked import rotate_in

    roots, work = roots.copy(), np.empty((2, len(weight)))
    for j, own in enumerate(squares):
        has_units = options.standardize_penalty is True and (binary is None or not binary[j])
        row = np.zeros(roots.shape[1:])
        row[j] = np.sqrt(options.alpha * (own if has_units else weight))
        rotate_in(roots, row, work, j)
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
