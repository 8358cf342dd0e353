"""Least squares and ridge on arrays: S1 to S6, S26, S31, S32 and S35."""

import pickle
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsmr
from sklearn.linear_model import LinearRegression, Ridge

import slopewise as sw
from benchmarks.accuracy import nonnegative_error, ridge_error, size_of
from benchmarks.harness import Peer, Race, row, tuned
from benchmarks.r_peers import glmnet
from benchmarks.workloads import counts, dense, many_targets, tfidf

# Rows, columns and the goal.
_DENSE = {
    "S1": (500, 1, 2),
    "S2": (2_000_000, 10, 3.5),
    "S3": (1_000_000, 100, 5),
    "S4": (200_000, 1000, 6),
}


def dense_peers(X, y, alpha=0.0, weights=None):
    """The two fastest. glum, `LinearRegression` and `SGDRegressor` are slower on every shape."""

    def ridge(module):
        estimator = import_module(module).Ridge(max(alpha, 1e-15) * len(y))
        return estimator.fit(X, y, weights)

    return {
        "Ridge": lambda: ridge("sklearn.linear_model"),
        "scikit-learn-intelex": lambda: ridge("sklearnex.linear_model"),
    }


def _scaled_lsmr(X, y, alpha, tol):
    """SciPy's LSMR on centred CSR columns, scaled to unit length with the penalty's rows."""
    rows, width = X.shape
    mean, transposed, root = np.ravel(X.mean(axis=0)), X.T, np.sqrt(rows * alpha)
    squares = np.bincount(X.indices, X.data**2, width) - rows * mean**2 + root**2
    scale = 1 / np.sqrt(np.where(squares > 0, squares, 1))

    def forward(scaled):
        coef = scale * scaled
        return np.append(X @ coef - mean @ coef, root * coef)

    def backward(errors):
        fitted, penalised = errors[:rows], errors[rows:]
        return scale * (transposed @ fitted - mean * fitted.sum() + root * penalised)

    operator = LinearOperator((rows + width, width), forward, backward, dtype=float)
    coef = scale * lsmr(operator, np.append(y - y.mean(), np.zeros(width)), atol=tol, btol=0)[0]
    return coef, y.mean() - mean @ coef


def _sparse_peers(X, y, alpha):
    """cyanure is several times slower than the best of these, and cannot be cut off."""

    def ridge(tol):
        return Ridge(alpha * len(y), solver="sparse_cg", tol=tol).fit(X, y)

    return {
        "glmnet": glmnet(X, y, [alpha], 0, 1e-6),
        "LSMR, scaled": tuned(partial(_scaled_lsmr, X, y, alpha), 1e-3),
        "Ridge, sparse_cg": tuned(ridge, 1e-3),
    }


def _race(title, goal, X, y, peers, alpha=0.0, error=None):
    ours, size = partial(sw.fit, X, y, alpha=alpha), size_of(X) if size_of(X) > 1e7 else 0
    return Race(title, goal, ours, peers, error or ridge_error(X, y, alpha), input_bytes=size)


def _dense_races(rows, width, goal, by_estimator=False):
    X, y = dense(rows, width)
    race = _race(f"dense, {rows:,} x {width:,}", goal, X, y, dense_peers(X, y))
    yield race._replace(ours=lambda: sw.GDRegressor().fit(X, y)) if by_estimator else race


for _name, _case in _DENSE.items():
    row(_name)(partial(_dense_races, *_case))


@row("estimator")
def through_the_estimator():
    for case in _DENSE.values():
        yield from _dense_races(*case, by_estimator=True)


@cache
def large_ridge(generator, alpha):
    """Return the data of S5 or S6, which other rows use too, and an answer's error on it."""
    X, y = generator(500_000, 100_000, 40)
    return X, y, ridge_error(X, y, alpha)


def _large_races(kind, goal, generator, alpha):
    X, y, error = large_ridge(generator, alpha)
    peers = _sparse_peers(X, y, alpha)
    yield _race(f"ridge on sparse {kind}, 500,000 x 100,000", goal, X, y, peers, alpha, error)


row("S5")(partial(_large_races, "counts", 30, counts, 1e-5))
row("S6")(partial(_large_races, "TF-IDF", 15, tfidf, 2e-6))


@row("S26")
def ridge_on_many_targets():
    X, y = many_targets(10_000, 768, 300)
    yield _race("ridge, 10,000 x 768, 300 targets", 1.5, X, y, dense_peers(X, y, 0.01), 0.01)


@row("S31")
def sparse_without_a_penalty():
    X, y = counts(100_000, 7_000, 30)
    title = "sparse 100,000 x 7,000, no penalty; only ours is proved"
    yield _race(title, 0.1, X, y, _sparse_peers(X, y, 0.0))


@row("S32")
def hashed_text():
    (X, y), alpha = counts(6_000, 2**20, 80), 1e-3
    peers = dict(reversed(_sparse_peers(X, y, alpha).items()))
    ours = sw.fit(X, y, alpha=alpha)
    theirs = Ridge(alpha * len(y), solver="sparse_cg", tol=1e-8).fit(X, y)
    sizes = [len(pickle.dumps(model)) / 1e6 for model in (ours, theirs)]
    pickles = "pickle {:.1f} MB, Ridge's {:.1f}, goal 16".format(*sizes)
    race = _race("ridge on hashed text, 6,000 x 1,048,576", 2, X, y, peers, alpha)
    yield race._replace(remark=lambda: pickles)

    one = X[:1]
    expected = theirs.predict(one)
    yield Race(
        "predict on one row of it",
        2,
        partial(ours.predict, one),
        {"Ridge": partial(theirs.predict, one)},
        lambda predicted: np.abs(predicted - expected).max() / y.std(),
        tolerance=1e-4,
    )


@contextmanager
def _nonnegative_glum(X, y):
    from glum import GeneralizedLinearRegressor

    by_columns, bounded = np.asfortranarray(X), {"alpha": 0, "lower_bounds": np.zeros(X.shape[1])}
    yield lambda tol: GeneralizedLinearRegressor(gradient_tol=tol, **bounded).fit(by_columns, y)


@row("S35")
def nonnegative():
    X, y = dense(50_000, 200)
    yield Race(
        "`positive=True`, 50,000 x 200",
        5,
        partial(sw.fit, X, y, positive=True),
        {
            "glum": Peer(partial(_nonnegative_glum, X, y), 1.0),
            "glmnet": glmnet(X, y, [0], 1, 1e-7, lower=0, standardize="TRUE"),
            "LinearRegression": lambda: LinearRegression(positive=True).fit(X, y),
        },
        nonnegative_error(X, y),
        input_bytes=X.nbytes,
    )
