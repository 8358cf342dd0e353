"""The lasso and cross-validation: S13, S14, a sparse lasso on S6's data, and other shapes."""

from functools import partial
from importlib import import_module

import numpy as np
from sklearn.linear_model import Lasso, LassoCV, RidgeCV

import slopewise as sw
from benchmarks.accuracy import size_of
from benchmarks.harness import Race, row
from benchmarks.workloads import few_signals, tfidf


def largest_alpha(X, y):
    return np.abs(X.T @ (y - y.mean())).max() / len(y)


def coef_of(answer):
    return answer.coef if isinstance(answer, sw.Model) else answer.coef_


def duality_gap(X, y, alpha, answer):
    """Return a lasso's relative duality gap, with the intercept at its best."""
    coef = coef_of(answer)
    residuals = y - X @ coef
    residuals -= residuals.mean()
    primal = np.mean(residuals**2) + 2 * alpha * np.abs(coef).sum()
    dual = residuals / max(largest_alpha(X, residuals) / alpha, 1)
    return max(1 - np.mean(dual * (2 * (y - y.mean()) - dual)) / primal, 0)


def excess_over(best, X, y, alpha, answer):
    """Return the relative excess of a lasso's objective over that of a certified fit."""
    ours, theirs = (
        np.var(y - X @ w) + 2 * alpha * np.abs(w).sum() for w in (best, coef_of(answer))
    )
    return max(1 - ours / theirs, 0)


def peer_lasso(package, X, y, alpha, tol):
    """skglm stops on the gradient, in the units of alpha, and celer on a relative duality gap."""
    tol = tol * alpha if package == "skglm" else tol
    return import_module(package).Lasso(alpha=alpha, tol=tol, max_iter=1000).fit(X, y)


def dense_lasso(rows, width, fraction):
    X, y = few_signals(rows, width)
    alpha = largest_alpha(X, y) / fraction
    ours = partial(sw.fit, X, y, alpha=alpha, l1_ratio=1)
    return Race(
        f"lasso, {rows:,} x {width:,}, alpha 1/{fraction} of the largest",
        2,
        ours,
        {
            "Lasso": lambda: Lasso(alpha, precompute=rows > width).fit(X, y),
            "skglm": partial(peer_lasso, "skglm", X, y, alpha, 1e-3),
            "celer": partial(peer_lasso, "celer", X, y, alpha, 1e-5),
        },
        partial(excess_over, ours().coef, X, y, alpha),
        input_bytes=X.nbytes,
    )


@row("S13")
def lasso():
    yield dense_lasso(200_000, 300, 100)


@row("lasso-shapes")
def lasso_on_other_shapes():
    yield dense_lasso(30_000, 2000, 100)
    yield dense_lasso(1000, 10_000, 10)
    yield dense_lasso(500, 5000, 100)


@row("S14")
def cross_validation():
    X, y = few_signals(220_000, 300)
    (X, new_X), (y, new_y) = np.split(X, [200_000]), np.split(y, [200_000])
    best = np.mean((new_y - sw.fit(X, y).predict(new_X)) ** 2)

    def excess_on_new_rows(answer):
        """The contenders choose from different grids and folds, so only predictions compare."""
        return max(np.mean((new_y - answer.predict(new_X)) ** 2) / best - 1, 0)

    decades = np.geomspace(1e-4, 1e8, 13)
    for title, goal, l1_ratio, peer in [
        ("lasso", 20, 1, LassoCV()),
        ("ridge beside 13 strengths", 30, 0, RidgeCV(decades)),
        ("ridge beside the peer's default three", 30, 0, RidgeCV()),
    ]:
        yield Race(
            f"alpha='cv' on 200,000 x 300, {title}",
            goal,
            partial(sw.fit, X, y, alpha="cv", l1_ratio=l1_ratio),
            {type(peer).__name__: partial(peer.fit, X, y)},
            excess_on_new_rows,
            tolerance=1e-3,
            input_bytes=X.nbytes,
        )


@row("sparse-lasso")
def sparse_lasso():
    X, y = tfidf(500_000, 100_000, 40)
    by_columns = X.tocsc()  # The peers' own layout, which they are spared converting to.
    for fraction in (10, 100):
        alpha = largest_alpha(X, y) / fraction
        yield Race(
            f"lasso on S6's data, alpha 1/{fraction} of the largest, to a duality gap of 1e-10",
            2,
            partial(sw.fit, X, y, alpha=alpha, l1_ratio=1),
            {
                "skglm": partial(peer_lasso, "skglm", by_columns, y, alpha, 1e-9),
                "celer": partial(peer_lasso, "celer", by_columns, y, alpha, 1e-10),
            },
            partial(duality_gap, X, y, alpha),
            tolerance=1e-10,
            input_bytes=size_of(X),
        )
