"""A fit with its standard errors."""

from functools import partial

import numpy as np
import pandas as pd

import slopewise as sw
from benchmarks.harness import Race, row
from benchmarks.r_peers import fixest
from benchmarks.workloads import heavy_tails


def _ours(X, y, **options):
    model = sw.fit(X, y, **options)
    return np.append(model.intercept_stderr, model.stderr)


def _statsmodels(design, y, **options):
    import statsmodels.api as sm

    return sm.OLS(y, design).fit(**options).bse


def _fereg(table, features, vcov):
    import fereg

    formula = f"y ~ {' + '.join(features)}"
    factors = fereg.ssc(k_adj=vcov != "HC3")  # By default it would scale HC3 by n / (n - k) too.
    fitted = fereg.feols(formula, table, vcov, ssc=factors, copy_data=False, store_data=False)
    return fitted.se().to_numpy()


def _by_qr(design, y, groups=None):
    """HC3 errors, or clustered ones, straight from their definitions."""
    (rows, width), (q, r) = design.shape, np.linalg.qr(design)
    residuals, influence = y - q @ (y @ q), q @ np.linalg.inv(r).T
    if groups is None:
        return np.linalg.norm(influence.T * (residuals / (1 - np.vecdot(q, q))), axis=1)
    sums = np.array([np.bincount(groups, column * residuals) for column in influence.T])
    count = sums.shape[1]
    return np.linalg.norm(sums, axis=1) * np.sqrt(count / (count - 1) * (rows - 1) / (rows - width))


def _worst_error(expected, answer):
    return float(np.abs(answer / expected - 1).max())


@row("S17")
def robust_errors():
    X, y = heavy_tails(200_000, 50)
    design = np.column_stack([np.ones(len(y)), X])
    groups = np.random.default_rng(0).integers(1000, size=len(y))
    features = [f"x{column}" for column in range(X.shape[1])]
    table = pd.DataFrame(X, columns=features).assign(y=y, group=groups)
    yield Race(
        "200,000 x 50, with HC3 errors",
        10,
        partial(_ours, X, y, errors="robust"),
        {
            "fereg": partial(_fereg, table, features, "HC3"),
            "fixest": fixest(table, features, vcov='"hc3"', numbers="se(fit)"),
            "statsmodels": partial(_statsmodels, design, y, cov_type="HC3"),
        },
        partial(_worst_error, _by_qr(design, y)),
        1e-7,
        X.nbytes,
    )
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    yield Race(
        "the same, with errors by 1,000 clusters",
        10,
        partial(_ours, X, y, cluster=groups),
        {
            "fereg": partial(_fereg, table, features, {"CRV1": "group"}),
            "fixest": fixest(table, features, vcov="~group", numbers="se(fit)"),
            "statsmodels": partial(_statsmodels, design, y, **clustered),
        },
        partial(_worst_error, _by_qr(design, y, groups)),
        1e-7,
        X.nbytes,
    )
