"""Huber and quantile regression. An answer is the coefficients followed by the intercept."""

from functools import partial

import numpy as np

import slopewise as sw
from benchmarks.harness import Race, row
from benchmarks.r_peers import rlm, rq_pfn
from benchmarks.tables import flights_table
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
    design = np.column_stack([X, np.ones(rows)])
    return Race(
        f"Huber, {rows:,} x {width}, each with its own scale",
        30,
        partial(_ours, X, y, loss="huber"),
        {"MASS::rlm": rlm(design, y), "HuberRegressor": partial(_huber_regressor, X, y)},
        partial(_excess, X, y, "huber"),
        input_bytes=X.nbytes,
    )


def _quantile_race(rows, width):
    X, y = heavy_tails(rows, width)
    design = np.column_stack([X, np.ones(rows)])
    return Race(
        f"0.9 quantile, {rows:,} x {width}",
        10,
        partial(_ours, X, y, loss="quantile", quantile=0.9),
        {
            "quantreg, pfn": rq_pfn(design, y, 0.9),
            "statsmodels": partial(_quant_reg, design, y, 0.9),
        },
        partial(_excess, X, y, "quantile"),
        input_bytes=X.nbytes,
    )


@row("S15")
def huber():
    yield _huber_race(200_000, 50)


@row("S16")
def quantile():
    yield _quantile_race(200_000, 50)


def _newton_excess(X, y, model):
    """Return the share of a Huber objective that one more Newton step would remove."""
    design, delta = np.column_stack([X, np.ones(len(y))]), model.loss.delta
    params = np.append(model.coef, model.intercept)
    units = X.var(axis=0) if model.standardize_penalty else np.ones(X.shape[1])
    ridge, residuals = model.alpha * np.append(units, 0), y - design @ params
    clipped = residuals.clip(-delta, delta)
    slope, inside = clipped @ design / len(y) - ridge * params, design[clipped == residuals]
    step = np.linalg.solve(inside.T @ inside / len(y) + np.diag(ridge), slope)
    return slope @ step / (np.mean(clipped * (2 * residuals - clipped)) + ridge @ params**2)


# No peer does the next two, so each is set beside a simpler fit of our own.
@row("S29")
def huber_by_cross_validation():
    X, y = heavy_tails(150_000, 12)
    single = partial(sw.fit, X, y, loss="huber")
    title, ours = 'Huber with `alpha="cv"`, 150,000 x 12', partial(single, alpha="cv")
    yield Race(title, 1 / 20, ours, {"our single fit": single}, partial(_newton_excess, X, y))


@row("S30")
def huber_on_many_levels():
    squared = partial(sw.fit, *flights_table())
    title, ours = "Huber on flights with tailnum", partial(squared, loss="huber")
    yield Race(title, 1 / 20, ours, {"our squared fit": squared}, lambda model: model.gap)
