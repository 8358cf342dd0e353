"""A fit for each group of rows, and for each window over them."""

from functools import partial

import numpy as np
import polars as pl

import slopewise as sw
from benchmarks.harness import Race, row
from benchmarks.workloads import dense, groups

_NAMES = [f"x{column}" for column in range(5)]


def _ours_by_group(frame):
    return sw.fit_groups(frame, target="y", by="group").coef


def _polars_ds_by_group(frame):
    import polars_ds

    fit = polars_ds.lin_reg(*_NAMES, target="y", add_bias=True).alias("params")
    params = frame.group_by("group").agg(fit).sort("group")["params"]
    return params.list.to_array(len(_NAMES) + 1).to_numpy()[:, :-1]


def _ours_rolling(X, y, window):
    return sw.rolling(X, y, window=window).coef


def _polars_ds_rolling(frame, window):
    import polars_ds

    fit = polars_ds.rolling_lin_reg(*_NAMES, target="y", window_size=window, add_bias=True)
    params = frame.select(fit.alias("fit"))["fit"].struct.field("coeffs")
    return params.list.to_array(len(_NAMES) + 1).to_numpy()[:, :-1]


def _worst_error(X, y, rows_by_fit, coef):
    """The largest error among some of the fits, in standard deviations of the target."""
    errors = []
    for fit, rows in rows_by_fit.items():
        centred, target = X[rows] - X[rows].mean(axis=0), y[rows] - y[rows].mean()
        exact = np.linalg.lstsq(centred, target)[0]
        errors.append(np.abs((coef[fit] - exact) * centred.std(axis=0)).max() / target.std())
    return float(np.max(errors))


@row("S33")
def by_group():
    frame = pl.DataFrame(groups(1_000_000, 5, 10_000))
    X, y, labels = frame[_NAMES].to_numpy(), frame["y"].to_numpy(), frame["group"].to_numpy()
    checked = {group: np.flatnonzero(labels == group) for group in range(0, 10_000, 100)}
    yield Race(
        "10,000 groups in 1,000,000 x 5",
        4,
        partial(_ours_by_group, frame),
        {"polars-ds": partial(_polars_ds_by_group, frame)},
        partial(_worst_error, X, y, checked),
        input_bytes=frame.estimated_size(),
    )


@row("S34")
def rolling():
    (X, y), window = dense(200_000, 5), 250
    frame = pl.DataFrame(X, _NAMES).with_columns(y=y)
    checked = {end: slice(end + 1 - window, end + 1) for end in range(window - 1, len(y), 2_000)}
    yield Race(
        "200,000 x 5, in windows of 250 rows",
        4,
        partial(_ours_rolling, X, y, window),
        {"polars-ds": partial(_polars_ds_rolling, frame, window)},
        partial(_worst_error, X, y, checked),
        input_bytes=X.nbytes,
    )
