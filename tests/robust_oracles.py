"""Optima of the robust losses, from SciPy's general solvers and the losses' definitions."""

import numpy as np
from scipy import optimize, sparse


def _rows(X, y, sample_weight):
    weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
    kept = weights > 0
    X = sparse.csr_array(X)[kept] if sparse.issparse(X) else np.asarray(X)[kept]
    return X.astype(float), np.asarray(y, float)[kept], weights[kept] / weights.sum()


def _values(loss, r):
    if hasattr(loss, "delta"):
        return np.where(abs(r) <= loss.delta, r**2, 2 * loss.delta * abs(r) - loss.delta**2)
    if hasattr(loss, "quantile"):
        return 2 * np.maximum(loss.quantile * r, (loss.quantile - 1) * r)
    return 2 * np.maximum(abs(r) - loss.epsilon, 0)


def _strengths(model):
    return 2 * model.alpha * model.l1_ratio, model.alpha * (1 - model.l1_ratio)


def objective(model, X, y, sample_weight=None):
    X, y, weights = _rows(X, y, sample_weight)
    (l1, l2), coef = _strengths(model), model.coef
    data = weights @ _values(model.loss, (y - model.intercept) - X @ coef)
    return data + l1 * abs(coef).sum() + l2 * coef @ coef


def best_known(model, X, y, sample_weight=None):
    """Return the least objective that another solver finds, on standardised columns."""
    X, y, weights = _rows(X, y, sample_weight)
    if sparse.issparse(X):
        X = X[:, np.unique(X.indices)].toarray()
    if model.fit_intercept:
        X, y = X - X[0], y - np.median(y)
        X = X - weights @ X
    scale = np.sqrt(weights @ X**2)
    design = np.c_[X[:, scale > 0] / scale[scale > 0], np.full(len(y), 1.0 * model.fit_intercept)]
    unit, (l1, l2) = np.append(1 / scale[scale > 0], 0), _strengths(model)
    solve = _smooth if hasattr(model.loss, "delta") else _quadratic if l2 else _linear
    return solve(model.loss, design, y, weights, l1 * unit, l2 * unit**2)


def _smooth(loss, design, y, weights, l1, l2):
    """L-BFGS-B on the positive and negative parts of the coefficients."""
    size, width = np.std(y) or 1, design.shape[1]

    def value_and_gradient(parts):
        up, down = size * parts[:width], size * parts[width:]
        coef = up - down
        r = y - design @ coef
        gradient = 2 * l2 * coef - 2 * (weights * r.clip(-loss.delta, loss.delta)) @ design
        value = weights @ _values(loss, r) + l1 @ (up + down) + l2 @ coef**2
        return value / size**2, np.r_[l1 + gradient, l1 - gradient] / size

    found = optimize.minimize(
        value_and_gradient,
        np.zeros(2 * width),
        jac=True,
        bounds=optimize.Bounds(0),
        options={"ftol": 1e-15, "gtol": 1e-12, "maxiter": 2000},
    )
    return found.fun * size**2


def _slopes(loss):
    """Return the slopes of the loss below and above, and half the width of its flat part."""
    if hasattr(loss, "quantile"):
        return 2 - 2 * loss.quantile, 2 * loss.quantile, 0
    return 2, 2, loss.epsilon


def _linear(loss, design, y, weights, l1, l2):
    """HiGHS on the dual program. Its multipliers are the coefficients."""
    (below, above, flat), (rows, width) = _slopes(loss), design.shape
    size, shares = np.std(y) or 1, rows * weights
    found = optimize.linprog(
        np.r_[flat - y, flat + y, np.zeros(width)] / size,
        A_eq=sparse.hstack([design.T, -design.T, sparse.eye_array(width)]),
        b_eq=np.zeros(width),
        bounds=np.c_[
            np.r_[np.zeros(2 * rows), -rows * l1], np.r_[above * shares, below * shares, rows * l1]
        ],
    )
    coef = -size * found.eqlin.marginals
    value = weights @ _values(loss, y - design @ coef) + l1 @ abs(coef)
    assert abs(value + found.fun * size / rows) <= 1e-6 * size
    return value


def _quadratic(loss, design, y, weights, l1, l2):
    """SLSQP on the dual program, whose value is the optimum. The rows must be few."""
    (below, above, flat), rows = _slopes(loss), len(y)
    signed = np.r_[design, -design] * np.tile(weights, 2)[:, None]
    gains, inverse = np.r_[y - flat, -y - flat] * np.tile(weights, 2), 1 / l2[:-1]

    def value_and_gradient(slopes):
        pull = slopes @ signed[:, :-1]
        excess = np.sign(pull) * np.maximum(abs(pull) - l1[:-1], 0)
        value = excess**2 @ inverse / 4 - gains @ slopes
        return rows * value, rows * (signed[:, :-1] @ (excess * inverse) / 2 - gains)

    balance = optimize.LinearConstraint(rows * signed[:, -1], 0, 0)
    found = optimize.minimize(
        value_and_gradient,
        np.zeros(2 * rows),
        jac=True,
        method="SLSQP",
        bounds=optimize.Bounds(0, np.repeat([above, below], rows)),
        constraints=[balance] * bool(signed[:, -1].any()),
        options={"ftol": 1e-14, "maxiter": 1000},
    )
    return -found.fun / rows
