"""S1 to S6: the default fit on dense and sparse arrays."""

from importlib import import_module

import slopewise as sw
from benchmarks.accuracy import ridge_error, size_of
from benchmarks.harness import Race, row
from benchmarks.workloads import counts, dense, tfidf


def dense_peers(X, y, alpha=0.0, weights=None):
    """The two fastest. glum, `LinearRegression` and `SGDRegressor` are slower on every shape."""

    def ridge(module):
        estimator = import_module(module).Ridge(max(alpha, 1e-15) * len(y))
        return estimator.fit(X, y, weights)

    return {
        "Ridge": lambda: ridge("sklearn.linear_model"),
        "scikit-learn-intelex": lambda: ridge("sklearnex.linear_model"),
    }


def _sparse_peers(X, y, alpha, tol):
    def ridge():
        from sklearn.linear_model import Ridge

        return Ridge(alpha * len(y), solver="sparse_cg", tol=tol).fit(X, y)

    def cyanure():
        from cyanure.estimators import Regression
        from scipy.sparse import csr_matrix

        peer = Regression(lambda_1=alpha, fit_intercept=True, tol=1e-3, verbose=False)
        peer.fit(csr_matrix(X), y)
        return peer

    return {"Ridge, sparse_cg": ridge, "cyanure": cyanure}


def _races(title, goal, X, y, peers, alpha=0.0):
    """Race `fit`, then time the estimator beside it."""
    error = ridge_error(X, y, alpha)
    size = size_of(X) if size_of(X) > 1e7 else 0
    yield Race(title, goal, lambda: sw.fit(X, y, alpha=alpha), peers, error, input_bytes=size)
    if not alpha:
        estimator = sw.GDRegressor
        yield Race(f"{title}, estimator", goal, lambda: estimator().fit(X, y), peers, error)


def _dense_races(rows, width, goal):
    X, y = dense(rows, width)
    return _races(f"dense, {rows:,} x {width:,}", goal, X, y, dense_peers(X, y))


row("S1")(lambda: _dense_races(500, 1, 2))
row("S2")(lambda: _dense_races(2_000_000, 10, 2))
row("S3")(lambda: _dense_races(1_000_000, 100, 2.5))
row("S4")(lambda: _dense_races(200_000, 1000, 4))


# Every peer's `tol` is the loosest power of ten that gets it within 1e-6 of the optimum.
@row("S5")
def word_counts():
    X, y = counts(500_000, 100_000, 40)
    peers = _sparse_peers(X, y, 1e-5, tol=1e-5)
    return _races("sparse counts, 500,000 x 100,000", 30, X, y, peers, alpha=1e-5)


@row("S6")
def unit_rows():
    X, y = tfidf(500_000, 100_000, 40)
    peers = _sparse_peers(X, y, 2e-6, tol=1e-4)
    return _races("sparse TF-IDF, 500,000 x 100,000", 10, X, y, peers, alpha=2e-6)
