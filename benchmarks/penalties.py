"""The lasso, at one strength and along a path: S13, S24, S25 and `sparse-lasso`.

An answer is the coefficients, with a column for each strength. The intercept is taken at its best.
"""

from contextlib import contextmanager
from functools import partial
from importlib import import_module

import numpy as np
from scipy import sparse
from sklearn.linear_model import Lasso, lasso_path

import slopewise as sw
from benchmarks.accuracy import largest_alpha, lasso_error, size_of
from benchmarks.harness import Peer, Race, row
from benchmarks.least_squares import large_ridge
from benchmarks.r_peers import glmnet
from benchmarks.workloads import few_signals, tfidf, wide


def _by_columns(X):
    return sparse.csc_matrix(X) if sparse.issparse(X) else np.asfortranarray(X)


@contextmanager
def _working_sets(package, X, y, alpha):
    """skglm stops on the gradient, in the units of alpha, and celer on a relative duality gap."""
    lasso = partial(import_module(package).Lasso, alpha=alpha, max_iter=1000)
    X, unit = _by_columns(X), alpha if package == "skglm" else 1
    lasso(max_iter=2).fit(_by_columns(X[:50, :50]), 1e3 * y[:50])  # skglm compiles on first use.
    yield lambda tol: lasso(tol=tol * unit).fit(X, y)


@contextmanager
def _scikit_learn(X, y, alpha):
    X, is_tall = _by_columns(X), X.shape[0] > X.shape[1] and not sparse.issparse(X)
    yield lambda tol: Lasso(alpha, precompute=is_tall, tol=tol).fit(X, y)


@contextmanager
def _scikit_learn_path(X, y, alphas):
    X, y = _by_columns(X - X.mean(axis=0)), y - y.mean()
    yield lambda tol: (lasso_path(X, y, alphas=alphas, tol=tol, max_iter=10_000)[1], None)


@contextmanager
def _adelie(X, y, alphas):
    import adelie

    X = _by_columns(X)
    matrix = adelie.matrix.sparse(X) if sparse.issparse(X) else X
    whole = {"lmda_path": alphas, "early_exit": False, "progress_bar": False}

    def work(tol):
        state = adelie.grpnet(matrix, adelie.glm.gaussian(y), tol=tol, **whole)
        return state.betas.T, state.intercepts

    yield work


def _single_race(title, goal, X, y, fraction):
    alpha = largest_alpha(X, y) / fraction
    ours = partial(sw.fit, X, y, alpha=alpha, l1_ratio=1)
    peers = {
        "glmnet": glmnet(X, y, [alpha], 1, 1e-3 if sparse.issparse(X) else 1e-7),
        "Lasso": Peer(partial(_scikit_learn, X, y, alpha), 1e-3),
        "skglm": Peer(partial(_working_sets, "skglm", X, y, alpha), 1e-1),
        "celer": Peer(partial(_working_sets, "celer", X, y, alpha), 1e-3),
    }
    if not sparse.issparse(X):  # The likely winner goes first.
        peers = {"Lasso": peers["Lasso"], **peers}
    title = f"lasso, {title}, alpha 1/{fraction} of the largest"
    return Race(title, goal, ours, peers, lasso_error(X, y, [alpha], ours()), 1e-6, size_of(X))


def _dense_race(rows, width, fraction, goal=2):
    return _single_race(f"{rows:,} x {width:,}", goal, *few_signals(rows, width), fraction)


def _sparse_race(fraction):
    return _single_race("S6's data", 3, *large_ridge(tfidf, 2e-6)[:2], fraction)


@row("S13")
def lasso():
    yield _dense_race(200_000, 300, 100, goal=5)


@row("sparse-lasso")
def sparse_lasso():
    yield _sparse_race(10)


@row("lasso-shapes")
def lasso_on_other_shapes():
    yield _dense_race(30_000, 2000, 100)
    yield _dense_race(1000, 10_000, 10)
    yield _dense_race(500, 5000, 100)
    yield _sparse_race(100)


def _path_race(title, X, y, length, depth, loosest):
    alphas = largest_alpha(X, y) * np.geomspace(1, depth, length)

    def ours():
        result = sw.path(X, y, alphas, l1_ratio=1)
        return result.coef.T, result.intercept

    peers = {
        "glmnet": glmnet(X, y, alphas, 1, loosest),
        "adelie": Peer(partial(_adelie, X, y, alphas), loosest),
    }
    if not sparse.issparse(X):
        peers["lasso_path"] = Peer(partial(_scikit_learn_path, X, y, alphas), 1e-3)
    title = f"lasso path, {title}, {length} strengths down to {depth:.0%}"
    return Race(title, 2, ours, peers, lasso_error(X, y, alphas, ours()))


@row("S24")
def wide_path():
    yield _path_race("400 x 10,000", *wide(400, 10_000), 100, 0.02, 1e-10)


@row("S25")
def sparse_path():
    yield _path_race("TF-IDF of 20,000 x 30,000", *tfidf(20_000, 30_000, 40), 50, 0.01, 1e-7)
