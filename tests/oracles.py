"""Independent answers to check fits against."""

from fractions import Fraction

import numpy as np
from scipy import sparse


def _dense(X, y, sample_weight):
    X = (X.toarray() if sparse.issparse(X) else np.asarray(X)).astype(float).reshape(len(y), -1)
    weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
    kept = weights > 0
    return X[kept], np.asarray(y, float)[kept], weights[kept] / weights.sum()


def least_squares(X, y, sample_weight=None, fit_intercept=True, alpha=0.0):
    """Return the coefficients of least standardised norm, and the least objective."""
    X, y, weights = _dense(X, y, sample_weight)
    if fit_intercept:
        X, y = X - X[0], y - y[0]
        X, y = X - weights @ X, y - weights @ y
    scale = np.sqrt(weights @ X**2)
    scale[scale == 0] = 1
    design, target = X / scale * np.sqrt(weights)[:, None], y * np.sqrt(weights)
    if alpha:
        design = np.vstack([design, np.diag(np.sqrt(alpha) / scale)])
        target = np.pad(target, (0, len(scale)))
    solution = np.linalg.lstsq(design, target, rcond=1e-11)[0]
    return solution / scale, np.sum((target - design @ solution) ** 2)


def true_gap(model, X, y, sample_weight=None, fit_intercept=True, alpha=0.0):
    """Return what `gap` bounds, for a squared loss."""
    optimum = least_squares(X, y, sample_weight, fit_intercept, alpha)[1]
    X, y, weights = _dense(X, y, sample_weight)
    # The first row's large terms cancel once, exactly, so that offsets cost no digits.
    first = sum(map(_exact, model.coef, X[0]), _exact(model.intercept, 1) - _exact(y[0], 1))
    errors = (y - y[0]) - (X - X[0]) @ model.coef - float(first)
    objective = weights @ errors**2 + alpha * model.coef @ model.coef
    baseline = weights @ (y - weights @ y) ** 2
    return (objective - optimum) / (objective + 1e-12 * baseline or 1)


def _exact(left, right):
    return Fraction(float(left)) * Fraction(float(right))
