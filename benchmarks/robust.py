"""Huber and quantile regression. An answer is the coefficients followed by the intercept."""

from functools import partial

import numpy as np

import slopewise as sw
from benchmarks.harness import Race, row
from benchmarks.workloads import heavy_tails


def _ours(X, y, **options):
    model = sw.fit(X, y, **options)
    return np.append(model.coef, model.intercept), model.loss._asdict()


def _huber_regressor(X, y):
    from sklearn.linear_model import HuberRegressor

    peer = HuberRegressor(alpha=0, max_iter=1000).fit(X, y)
    return np.append(peer.coef_, peer.intercept_), {"delta": peer.epsilon * peer.scale_}


def _quant_reg(design, y, quantile):
    import statsmodels.api as sm

    return sm.QuantReg(y, design).fit(q=quantile).params, {"quantile": quantile}


def _excess(X, y, loss, answer):
    """Return how far an answer is above a certified lower bound, for the loss that it fitted."""
    params, settings = answer
    best = sw.fit(X, y, loss=loss, **settings)
    objective = best.loss.value(y - X @ params[:-1] - params[-1]).mean()
    return 1 - best.history.loss[-1] * (1 - best.gap) / objective


def _huber_race(rows, width):
    X, y = heavy_tails(rows, width)
    return Race(
        f"Huber, {rows:,} x {width}, each with its own scale",
        30,
        partial(_ours, X, y, loss="huber"),
        {"HuberRegressor": partial(_huber_regressor, X, y)},
        partial(_excess, X, y, "huber"),
        input_bytes=X.nbytes,
    )


def _quantile_race(rows, width):
    X, y = heavy_tails(rows, width)
    return Race(
        f"0.9 quantile, {rows:,} x {width}",
        20,
        partial(_ours, X, y, loss="quantile", quantile=0.9),
        {"statsmodels QuantReg": partial(_quant_reg, np.column_stack([X, np.ones(rows)]), y, 0.9)},
        partial(_excess, X, y, "quantile"),
        input_bytes=X.nbytes,
    )


@row("S15")
def huber():
    yield _huber_race(200_000, 50)


@row("S16")
def quantile():
    yield _quantile_race(200_000, 50)
