"""Every feature on shapes between and beyond the benchmark's. The goal is to lose to no peer."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import slopewise as sw
from benchmarks.accuracy import ridge_error, size_of
from benchmarks.harness import Race, row
from benchmarks.least_squares import dense_peers
from benchmarks.workloads import counts, dense, few_signals, heavy_tails

# Among these are both sides of each switch: arrays to kernels at 2**18 cells, the whole Gram
# matrix to a sampled one at 512 columns, and columns to rows.
SHAPES = [
    *[(100, 1), (100, 20), (3000, 7), (26_000, 10), (27_000, 10), (10_000_000, 1), (10_000_000, 3)],
    *[(2000, 130), (300_000, 33), (50_000, 250), (60_000, 510), (60_000, 515), (4000, 900)],
    *[(30_000, 2000), (12_000, 5000), (700, 650), (650, 700), (300, 5000)],
]


def _linear_models():
    from sklearn import linear_model

    return linear_model


def _race(title, X, y, weights=None, alpha=0.0, given=None):
    """`given` is the same data in another container."""
    given, size = X if given is None else given, size_of(X)
    ours = partial(sw.fit, given, y, weights, alpha=alpha)
    error = ridge_error(X, y, alpha, weights)
    peers = dense_peers(given, y, alpha, weights)
    return Race(title, 1, ours, peers, error, input_bytes=size * (size > 5e7))


@row("shapes")
def shapes():
    for rows, width in SHAPES:
        alpha = 0.1 * (width > 0.9 * rows)
        yield _race(f"{rows:,} x {width:,}", *dense(rows, width, seed=1), alpha=alpha)


@row("storage")
def storage():
    import pandas as pd
    import polars as pl

    for rows, width in (400, 6), (700_000, 24), (40_000, 700):
        X, y = dense(rows, width, seed=2)
        shape, names = f"{rows:,} x {width}", [f"c{j}" for j in range(width)]
        yield _race(f"{shape}, float32", X.astype(np.float32), y.astype(np.float32))
        yield _race(f"{shape}, integers", (10 * X).astype(np.int32), y)
        yield _race(f"{shape}, column-major", np.asfortranarray(X), y)
        yield _race(f"{shape}, weighted", X, y, np.random.default_rng(0).exponential(size=rows))
        yield _race(f"{shape}, 12 targets", X, y[:, None] + X[:, np.arange(12) % width] ** 2)
        yield _race(f"{shape}, pandas", X, y, given=pd.DataFrame(X, columns=names))
        yield _race(f"{shape}, Polars", X, y, given=pl.DataFrame(X, schema=names))
        X[:, 1] = X[:, 0] + 1e-5 * X[:, 1] * X[:, 0].std() / X[:, 1].std()
        yield _race(f"{shape}, ill-conditioned", X, y)


@row("sparse")
def sparse_shapes():
    for rows, width, per_row in (
        (2000, 300, 9),
        (300_000, 400, 9),
        (40_000, 3000, 25),
        (3000, 50_000, 90),
        (100_000, 30_000, 20),
    ):
        X, y = counts(rows, width, per_row, seed=3)
        error = ridge_error(X, y, 1e-3)
        for name, stored in ("CSR", X), ("CSC", X.tocsc()):
            peer = _linear_models().Ridge(1e-3 * rows, solver="sparse_cg", tol=1e-5)
            ours, peers = (
                partial(sw.fit, stored, y, alpha=1e-3),
                {"Ridge": partial(peer.fit, stored, y)},
            )
            yield Race(f"{rows:,} x {width:,}, {name}", 1, ours, peers, error)


@row("features")
def features():
    """Times only: the rows S13 to S17 and the tests check these answers."""
    import statsmodels.api as sm

    models = _linear_models()
    for rows, width in (100, 3), (3000, 25), (20_000, 150):
        X, y = few_signals(rows, width, seed=4)
        tails, ones = heavy_tails(rows, width, seed=4)[1], sm.add_constant(X)
        three_epochs = {"learning_rate": "constant", "eta0": 2e-4, "max_iter": 3, "tol": None}
        races = [
            (
                {"alpha": 0.05, "l1_ratio": 1},
                y,
                partial(models.Lasso(0.05, precompute=True).fit, X, y),
            ),
            ({"alpha": "cv", "l1_ratio": 1}, y, partial(models.LassoCV().fit, X, y)),
            ({"alpha": "cv"}, y, partial(models.RidgeCV(np.geomspace(1e-3, 1e5, 100)).fit, X, y)),
            ({"loss": "huber"}, tails, partial(models.HuberRegressor().fit, X, tails)),
            ({"loss": "quantile"}, tails, lambda t=tails, A=ones: sm.QuantReg(t, A).fit(0.5)),
            ({"errors": "robust"}, y, lambda t=y, A=ones: sm.OLS(t, A).fit(cov_type="HC3").bse),
            (
                {"method": "sgd", "learning_rate": 1e-4, "max_epochs": 3},
                y,
                partial(models.SGDRegressor(penalty=None, **three_epochs).fit, X, y),
            ),
        ]
        for options, target, peer in races:
            title = f"{rows:,} x {width}, {' '.join(map(str, options.values()))}"
            yield Race(title, 1, partial(sw.fit, X, target, **options), {"peer": peer})


def _distance(expected, scale, answer):
    return np.abs(answer - expected).max() / scale


@row("predict")
def predictions():
    for rows, width in (1, 10), (100, 10), (20_000, 10), (5_000_000, 4), (200_000, 300):
        X, y = dense(max(rows, 1000), width, seed=5)
        ours, peer = sw.GDRegressor().fit(X, y), _linear_models().Ridge(1e-9).fit(X, y)
        error = partial(_distance, peer.predict(X[:rows]), y.std())
        for name, new in ("rows", X[:rows]), ("column-major", np.asfortranarray(X[:rows])):
            peers = {"Ridge": partial(peer.predict, new)}
            yield Race(f"{rows:,} x {width}, {name}", 1, partial(ours.predict, new), peers, error)


@row("saving")
def saving():
    """No peer has a safe, readable model file, so these are times alone."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "model.json"
        for X, y in dense(1000, 10), dense(5000, 500), counts(50_000, 100_000, 20):
            model = sw.fit(X, y, alpha=1e-3)
            yield Race(f"save {X.shape[1]:,} columns", 1, partial(model.save, file), {})
            yield Race(f"load {X.shape[1]:,} columns", 1, partial(sw.load, file), {})
