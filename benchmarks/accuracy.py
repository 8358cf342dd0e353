"""How far an answer to a least-squares problem is from the optimum, found independently."""

import numpy as np
from scipy import sparse
from scipy.optimize import nnls
from scipy.sparse.linalg import LinearOperator, cg


def parameters(answer):
    """Return the coefficients and intercept of our model, a peer's, or a pipeline with a scaler."""
    if isinstance(answer, tuple):
        return answer
    if hasattr(answer, "steps"):
        coef, intercept = parameters(answer[-1])
        coef = coef / answer[0].scale_
        return coef, intercept - coef @ answer[0].mean_
    if hasattr(answer, "coef_"):
        return np.squeeze(answer.coef_.T), np.squeeze(answer.intercept_)
    return answer.coef.T, answer.intercept


def size_of(X):
    return X.data.nbytes + X.indices.nbytes + X.indptr.nbytes if sparse.issparse(X) else X.nbytes


def ridge_error(X, y, alpha=0.0, weights=None):
    """Return the function that gives an answer's relative excess over the least objective."""
    X, y = X.astype(np.float64, copy=False), y.astype(np.float64).reshape(len(y), -1)
    shares = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()

    def objective(coef, intercept):
        coef = np.asarray(coef, np.float64).reshape(X.shape[1], -1)
        return np.sum(shares @ (y - X @ coef - intercept) ** 2) + alpha * np.sum(coef**2)

    mean, centred = shares @ X, y - shares @ y
    solve = _sparse_optimum if sparse.issparse(X) else _dense_optimum
    coef = solve(X, mean, centred, shares, alpha).reshape(X.shape[1], -1)
    least, constant = objective(coef, shares @ y - mean @ coef), objective(0 * coef, shares @ y)
    return lambda answer: (
        max(objective(*parameters(answer)) - least, 0) / (least + 1e-12 * constant)
    )


def _dense_optimum(X, mean, y, shares, alpha):
    Z, y = X - mean, y * np.sqrt(shares)[:, None]
    Z *= np.sqrt(shares)[:, None]
    if len(Z) < Z.shape[1]:
        return Z.T @ np.linalg.lstsq(Z @ Z.T + alpha * np.eye(len(Z)), y)[0]
    gram = Z.T @ Z + alpha * np.eye(Z.shape[1])
    scale = np.sqrt(gram.diagonal())[:, None]
    return np.linalg.solve(gram / scale / scale.T, Z.T @ y / scale) / scale


def _sparse_optimum(X, mean, y, shares, alpha):
    if alpha and X.shape[0] < X.shape[1]:
        return _sparse_optimum_by_rows(X, mean, y, shares, alpha)
    width, diagonal = X.shape[1], shares @ X.power(2) - mean**2 + alpha
    curvature = LinearOperator(
        (width, width), lambda v: (shares * (X @ v - mean @ v)) @ X + alpha * v, dtype=float
    )
    return cg(curvature, (shares * y[:, 0]) @ X, M=sparse.diags_array(1 / diagonal), rtol=1e-8)[0]


def _sparse_optimum_by_rows(X, mean, y, shares, alpha):
    def coef(dual):
        return dual @ X - mean * dual.sum()

    def product(dual):
        found = coef(dual)
        return X @ found - mean @ found + alpha * dual / shares

    return coef(cg(LinearOperator((len(y), len(y)), product, dtype=float), y[:, 0], rtol=1e-8)[0])


def nonnegative_error(X, y):
    """As `ridge_error`, for least squares with no coefficient below zero."""
    standardised, centred = (X - X.mean(axis=0)) / X.std(axis=0), y - y.mean()
    lower = np.linalg.cholesky(standardised.T @ standardised)
    best = nnls(lower.T, np.linalg.solve(lower, centred @ standardised))[0]
    least = np.mean((centred - standardised @ best) ** 2)

    def error(answer):
        coef, intercept = map(np.squeeze, parameters(answer))
        excess = np.mean((y - X @ coef - intercept) ** 2) / least - 1
        return max(excess, 0) if coef.min() >= 0 else np.inf

    return error


def largest_alpha(X, y):
    """Return the least strength at which a lasso is all zeros, for each column of `y`."""
    return np.abs(X.T @ (y - y.mean(axis=0))).max(axis=0) / len(y)


def lasso_error(X, y, alphas, good):
    """Return the function that gives a lasso's worst relative excess over its strengths.

    The residuals of a `good` answer, scaled to be dual feasible, bound each optimum from below.
    That holds however poor the answer is, so it may be one of the contenders.
    """
    centred, alphas = (y - y.mean())[:, None], np.asarray(alphas)

    def fitted(answer):
        coef = parameters(answer)[0]
        coef = coef.toarray() if sparse.issparse(coef) else coef.reshape(X.shape[1], -1)
        residuals = centred - X @ coef
        return residuals - residuals.mean(axis=0), 2 * alphas * np.abs(coef).sum(axis=0)

    dual = fitted(good)[0]
    dual /= np.maximum(largest_alpha(X, dual) / alphas, 1)
    least = np.mean(dual * (2 * centred - dual), axis=0)

    def error(answer):
        residuals, penalty = fitted(answer)
        return max(np.max(1 - least / (np.mean(residuals**2, axis=0) + penalty)), 0)

    return error
