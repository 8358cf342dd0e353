"""A target beyond a robust loss's kink must not matter, however far beyond it is."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import slopewise as sw

LOSSES = [
    {"loss": "huber"},
    {"loss": "huber", "delta": 0.5},
    {"loss": "quantile", "quantile": 0.7},
    {"loss": "epsilon_insensitive", "epsilon": 0.1},
]


def filled(rows, fill, every=23):
    X, y = sw.make_data(rows, [3, -1, 0.5], intercept=-2, noise=0.3)
    y[7::every] = fill
    return X, y


@pytest.mark.parametrize("options", LOSSES, ids=str)
@pytest.mark.parametrize("fill", [1e12, 1e20, -3.4e38, 1e300])
@pytest.mark.parametrize("rows", [30, 20_000])
def test_a_fill_value_counts_as_any_far_target(options, fill, rows):
    expected = sw.fit(*filled(rows, np.sign(fill) * 100), **options)
    model = sw.fit(*filled(rows, fill), **options)
    assert (model.status, model.certified) == ("converged", True)
    assert_allclose(model.params, expected.params, atol=1e-3)


def test_the_history_and_the_scores_are_those_of_the_targets_as_given():
    X, y = filled(200, 1e20)
    model = sw.fit(X, y, loss="quantile")
    residuals = y - model.predict(X)
    assert_allclose(model.history.loss[-1], np.abs(residuals).mean())
    assert_allclose(model.mse, np.mean(residuals**2))


def test_a_low_quantile_survives_a_majority_of_fill_values():
    X, y = sw.make_data(3000, [3, -1], noise=0.3)
    fits = [
        sw.fit(X, np.where(np.arange(3000) % 5 < 3, fill, y), loss="quantile", quantile=0.1)
        for fill in (1e3, 1e30)
    ]
    assert_allclose(fits[1].params, fits[0].params, atol=1e-4)


def test_a_huge_target_that_the_features_explain_is_not_clipped():
    X, y = filled(300, 1e20, every=100)
    X[0, 0], y[0] = 1e7, 3.5e7
    y[1::2] = X[1::2] @ [3.5, -1, 0.5] - 2
    y[7::100] = 1e20
    model = sw.fit(X, y, loss="quantile")
    assert_allclose(model.predict(X[:1]), 3.5e7, rtol=1e-6)


@pytest.mark.parametrize(
    "options",
    [{"alpha": "cv"}, {"validation": 0.2}, {"method": "lbfgs"}, {"alpha": 0.01, "l1_ratio": 1}],
    ids=str,
)
def test_other_ways_to_fit_ignore_it_too(options):
    model = sw.fit(*filled(400, 1e20), loss="huber", delta=0.5, **options)
    assert_allclose(model.coef, [3, -1, 0.5], atol=0.1)


def test_a_path_a_second_target_and_a_streamed_file(tmp_path, monkeypatch):
    X, y = filled(3000, -9.9e36)
    assert_allclose(sw.path(X, y, [1e-4], loss="huber").coef[0], [3, -1, 0.5], atol=0.03)
    both = sw.fit(X, np.c_[y, X[:, 0]], loss="quantile")
    assert_allclose(both.coef, [[3, -1, 0.5], [1, 0, 0]], atol=0.03)
    pl.DataFrame(np.c_[X, y], ["a", "b", "c", "y"]).write_csv(tmp_path / "rows.csv")
    monkeypatch.setattr("slopewise.io.table_kinds.MEMORY_CELLS", 0)
    streamed = sw.fit([tmp_path / "rows.csv"] * 2, target="y", loss="quantile")
    assert_allclose(streamed.coef, both.coef[0], atol=1e-4)


@pytest.mark.parametrize("options", LOSSES[::2], ids=str)
@pytest.mark.parametrize("place", ["dask", "device"])
def test_dask_and_devices_ignore_it_too(place, options):
    if place == "dask":
        put = partial(pytest.importorskip("dask.array").from_array, chunks=3000)
    else:
        xp = pytest.importorskip("array_api_strict")
        put = partial(xp.asarray, device=xp.Device("device1"))
    weights = 1.0 * (np.arange(12_000) % 5)
    expected = sw.fit(*filled(12_000, 100), weights, **options)
    model = sw.fit(*map(put, (*filled(12_000, 1e20), weights)), **options)
    assert (model.status, model.certified) == ("converged", True)
    assert_allclose(model.params, expected.params, atol=1e-3)
