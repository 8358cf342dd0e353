"""How far an answer to a least-squares problem is from the optimum, found independently."""

import numpy as np
from scipy import sparse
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
    width, diagonal = X.shape[1], shares @ X.power(2) - mean**2 + alpha
    curvature = LinearOperator(
        (width, width), lambda v: (shares * (X @ v - mean @ v)) @ X + alpha * v, dtype=float
    )
    return cg(curvature, (shares * y[:, 0]) @ X, M=sparse.diags_array(1 / diagonal), rtol=1e-10)[0]
