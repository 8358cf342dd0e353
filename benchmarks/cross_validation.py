"""Choosing a strength: S14, S27 and S28.

The contenders choose from different grids and folds, so only their predictions compare.
"""

from functools import partial

import numpy as np
from sklearn.linear_model import LassoCV, RidgeCV

import slopewise as sw
from benchmarks.accuracy import parameters
from benchmarks.harness import Race, row
from benchmarks.r_peers import cv_glmnet
from benchmarks.workloads import dense, few_signals, many_targets

# The strengths that `RidgeCV` tries.
_DEFAULT, _TWENTY = (0.1, 1.0, 10.0), np.geomspace(1e-1, 1e6, 20)


def _on_standardised(estimator, X, y):
    """Return work that fits columns standardised beforehand, and answers in their own units."""
    mean, scale = X.mean(axis=0), X.std(axis=0)
    standardised = np.asfortranarray((X - mean) / scale)

    def work():
        estimator.fit(standardised, y)
        coef = estimator.coef_ / scale
        return coef.T, estimator.intercept_ - coef @ mean

    return work


def _squared_errors(X, y, answer):
    coef, intercept = parameters(answer)
    return np.mean((y - X @ coef - intercept) ** 2, axis=0)


def _excess_over_ridge(X, y, new_X, new_y):
    """Return the function that sets an answer beside the ridge that suits the new rows best."""
    mean, level = X.mean(axis=0), y.mean(axis=0)
    scale = X.std(axis=0)
    left, singular, right = np.linalg.svd((X - mean) / scale, full_matrices=False)
    rotated, projected = (new_X - mean) / scale @ right.T, left.T @ (y - level)
    predictions = (
        rotated * (singular / (singular**2 + strength)) @ projected + level
        for strength in np.geomspace(1e-2, 1e7, 28)
    )
    least = np.min([np.mean((new_y - one) ** 2, axis=0) for one in predictions], axis=0)
    return lambda answer: max(np.mean(_squared_errors(new_X, new_y, answer) / least) - 1, 0)


def _races(X, y, error, tolerance, lasso_goal, ridge_goal, grids):
    lasso_peers = {
        "LassoCV": _on_standardised(LassoCV(precompute=True), X, y),
        "cv.glmnet": cv_glmnet(X, y),
    }
    ridge_peers = {
        f"RidgeCV, {len(grid)} strengths": _on_standardised(RidgeCV(grid), X, y) for grid in grids
    }
    for penalty, l1_ratio, goal, peers in (
        ("lasso", 1, lasso_goal, lasso_peers),
        ("ridge", 0, ridge_goal, ridge_peers),
    ):
        title = f'{penalty} with `alpha="cv"`, {len(X):,} x {X.shape[1]}'
        ours = partial(sw.fit, X, y, alpha="cv", l1_ratio=l1_ratio)
        yield Race(title, goal, ours, peers, error, tolerance, X.nbytes * (X.nbytes > 1e7))


@row("S14")
def on_many_rows():
    X, y = few_signals(120_000, 200)
    (X, new_X), (y, new_y) = np.split(X, [100_000]), np.split(y, [100_000])
    yield from _races(X, y, _excess_over_ridge(X, y, new_X, new_y), 1e-3, 15, 30, [_DEFAULT])


@row("S27")
def for_each_target():
    X, y = many_targets(4_000, 500, 1_000)
    (X, new_X), (y, new_y) = np.split(X, [3_000]), np.split(y, [3_000])
    peer = RidgeCV(_TWENTY, alpha_per_target=True)
    yield Race(
        "leave-one-out for each of 1,000 targets, 3,000 x 500",
        2,
        partial(sw.fit, X, y, alpha="cv", cv="loo", alpha_per_target=True),
        {"RidgeCV, 20 strengths": _on_standardised(peer, X, y)},
        _excess_over_ridge(X, y, new_X, new_y),
        tolerance=1e-2,
    )


@row("S28")
def on_few_rows():
    X, y = dense(100, 3)
    yield from _races(X, y, _excess_over_ridge(X, y, X, y), 0.05, 1, 1, [_DEFAULT, _TWENTY])
