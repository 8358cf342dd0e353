"""Updates that stand on the earlier rows' curvature: any loss, any width, any order."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import slopewise as sw
from slopewise.online.partial import stream_for
from slopewise.options import DEFAULTS

OBJECTIVES = [
    {"loss": "huber"},
    {"loss": "huber", "delta": 0.1},
    {"loss": "huber", "alpha": 0.1, "l1_ratio": 1},
    {"loss": "huber", "alpha": 0.1, "standardize_penalty": True},
    {"loss": "huber", "fit_intercept": False},
    {"loss": "quantile"},
    {"loss": "quantile", "quantile": 0.9},
    {"loss": "quantile", "alpha": 0.01, "l1_ratio": 0.5},
    {"loss": "epsilon_insensitive", "epsilon": 0.3},
]


def excess(model, best, X, y):
    """The share by which a model's objective lies above that of the batch fit."""
    units = X.std(axis=0) if best.standardize_penalty else 1

    def objective(one):
        coef, ratio = one.coef * units, best.l1_ratio
        penalty = 2 * ratio * np.abs(coef).sum() + (1 - ratio) * coef @ coef
        return best.loss.value(y - one.predict(X)).mean() + best.alpha * penalty

    return objective(model) / objective(best) - 1


def through_file(model, folder):
    model.save(folder / "model.json")
    return sw.load(folder / "model.json")


def days(count, rng):
    """The temperature hardly varies within a day, and each day has its own luck."""
    temp = np.repeat(rng.uniform(0, 30, count), 100) + 0.05 * rng.normal(size=100 * count)
    price, luck = rng.uniform(5, 50, 100 * count), np.repeat(rng.normal(size=count), 100)
    y = 500 - 3 * price + 2 * temp + 5 * luck + 5 * rng.normal(size=100 * count)
    return pd.DataFrame({"price": price, "temp": temp, "y": y})


@pytest.mark.parametrize("options", OBJECTIVES, ids=str)
@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_stream_ends_near_the_batch_fit(options, is_sorted):
    X, y = sw.make_data(4000, [3, -2, 0.5, 0], intercept=options.get("fit_intercept", 5), noise=0.5)
    best, order = sw.fit(X, y, **options), np.argsort(y) if is_sorted else np.arange(len(y))
    by_chunks, by_rows = sw.Online(**options), sw.Online(**options)
    for rows in np.split(order, 20):
        by_chunks.update(X[rows], y[rows])
    for row in order:
        by_rows.update(X[row], y[row])
    for model in (by_chunks.model, by_rows.model):
        assert excess(model, best, X, y) < (0.05 if is_sorted else 0.005)
        assert model.rows_used == len(y)
        assert model.r2 == pytest.approx(model.score(X, y), abs=0.02)


@pytest.mark.parametrize("options", OBJECTIVES, ids=str)
def test_a_saved_fit_goes_on_with_weights_and_several_targets(options, tmp_path):
    X, y = sw.make_data(3000, [3, -2, 0.5, 0], noise=0.5)
    Y, weights = np.column_stack([y, 10 * y + 30 * X[:, 0]]), np.arange(3000) % 3
    model = sw.fit(X[:1500], Y[:1500], weights[:1500], **options)
    for rows in np.split(np.arange(1500, 3000), [5, 700]):
        online = sw.Online.resume(through_file(model, tmp_path))
        model = online.update(X[rows], Y[rows], weights[rows]).model
    best = sw.fit(X, Y, weights, **options)
    assert_allclose(model.params / [[1], [10]], best.params / [[1], [10]], atol=0.04)


@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1}, {"loss": "huber", "delta": 1}], ids=str)
def test_a_standardised_penalty_leaves_indicators_and_booleans_unscaled(options):
    rng = np.random.default_rng(0)
    x, kind, flag = rng.normal(size=120), rng.choice(["a", "b"], 120), rng.random(120) < 0.3
    table = pd.DataFrame({"x": 9 * x, "kind": kind, "flag": flag, "y": x + (kind == "a") + flag})
    options = options | {"target": "y", "alpha": 0.1, "standardize_penalty": True}
    online = sw.Online.resume(sw.fit(table[:100], **options)).update(table[100:-1])
    expected = sw.fit(table[:-1], **options).predict(table[-1:])
    assert_allclose(online.run(table[-1:]), expected, atol=0.01 if "loss" in options else 1e-6)


def test_a_lasso_keeps_its_zeros():
    X, y = sw.make_data(3000, [3, -2, 0, 0, 0])
    model = sw.fit(X[:2000], y[:2000], loss="huber", alpha=0.1, l1_ratio=1)
    assert np.count_nonzero(sw.Online.resume(model).update(X[2000:], y[2000:]).model.coef) == 2


@pytest.mark.parametrize("method", [None, "sgd", "adam", "nlms"])
@pytest.mark.parametrize("has_curvature", [True, False])
def test_a_day_of_rows_hardly_moves_a_year_s_model(method, has_curvature, tmp_path):
    rng = np.random.default_rng(2)
    model = sw.fit(days(365, rng), target="y", loss="squared" if method == "nlms" else "huber")
    if not has_curvature:  # As in a file of format 1.
        model = replace(model, curvature=None, moments=None)
    after = model
    for _ in range(2):
        online = sw.Online.resume(through_file(after, tmp_path), method)
        after = online.update(days(1, rng)).model
    assert_allclose(after.coef, model.coef, atol=0.02)
    row = {"price": 10.0, "temp": 20.0, "y": 500.0}
    expected = after.predict(row)
    assert_allclose(expected, model.predict(row), atol=0.5)
    assert_allclose([online.predict(row), online.run(row)], [expected, expected])


@pytest.mark.parametrize("method", ["auto", "sgd"])
def test_five_rows_do_not_spoil_a_wide_fit(method):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(9000, 768)) * np.arange(1, 769) ** -0.5 + rng.normal(size=(9000, 1)) / 20
    y = X @ rng.normal(size=768) + rng.normal(size=9000)
    model = sw.fit(X[:8000], y[:8000])
    assert model.moments is None
    after = sw.Online.resume(model, method).update(X[8000:8005], y[8000:8005]).model
    assert after.score(X[8005:], y[8005:]) > model.score(X[8005:], y[8005:]) - 0.002


@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1}, {"loss": "huber"}], ids=str)
def test_wide_sparse_rows_may_come_sorted(options, tmp_path):
    rng, options = np.random.default_rng(0), options | {"alpha": 1e-4}
    X = sparse.random_array((20_000, 2100), density=0.003, format="csr", rng=rng)
    y = X @ rng.normal(size=2100) + 0.3 * rng.normal(size=20_000)
    best = sw.fit(X, y, **options).score(X, y)
    fitted = through_file(sw.fit(X[:10_000], y[:10_000], **options), tmp_path)
    for online, first in ((sw.Online(**options), 0), (sw.Online.resume(fitted), 10_000)):
        for rows in np.split(first + np.argsort(y[first:]), 10):
            online.update(X[rows], y[rows])
        assert online.model.score(X, y) > best - (0.01 if first else 0.08)


@pytest.mark.parametrize(
    ("count", "loss", "within"),
    [(600, "squared", 1e-9), (3000, "squared", 0.02), (40, "huber", 0.02)],
)
def test_a_table_of_stores_takes_new_ones(count, loss, within, tmp_path):
    rng = np.random.default_rng(0)
    store, x = rng.integers(count, size=20_000), rng.normal(size=20_000)
    y = 2 * x + 3 * rng.normal(size=count)[store] + rng.normal(size=20_000)
    table = pd.DataFrame({"x": x, "store": [f"s{k:04}" for k in store], "y": y})
    is_old = (np.arange(20_000) < 15_000) & (store > 4)
    model = through_file(sw.fit(table[is_old], target="y", loss=loss), tmp_path)
    assert (tmp_path / "model.json").stat().st_size < 6e6
    model = sw.Online.resume(model).update(table[~is_old]).model
    best = sw.fit(table, target="y", loss=loss)
    assert model.feature_names == best.feature_names
    assert np.std(model.predict(table) - best.predict(table)) < within


@pytest.mark.parametrize("loss", ["huber", "quantile"])
def test_fill_values_in_the_target_do_no_harm(loss):
    X, y = sw.make_data(3000, [3, -2], intercept=5, noise=0.3)
    y[::50], y[2000:2100] = 1e20, -3.4e38
    online = sw.Online(loss=loss)
    for rows in np.split(np.arange(3000), 30):
        online.update(X[rows], y[rows])
    assert_allclose(online.model.params[0], [3, -2, 5], atol=0.06)


@pytest.mark.parametrize(
    "options", [{"loss": "huber"}, {"loss": "quantile", "quantile": 0.8}], ids=str
)
def test_new_levels_may_lie_far_from_the_old_ones(options):
    rng = np.random.default_rng(0)
    shop, x = np.r_[rng.integers(3, size=3000), rng.integers(9, size=600)], rng.normal(size=3600)
    effects = np.array([0, 1, 2, 30, -500, 4e3, -2e4, 1e5, 1e6])
    y = x + effects[shop] + rng.normal(size=3600)
    table = pd.DataFrame({"x": x, "shop": pd.Categorical(shop), "y": y})
    model = sw.Online.resume(sw.fit(table[:3000], target="y", **options)).update(table[3000:]).model
    assert_allclose(model.params, sw.fit(table, target="y", **options).params, atol=0.15)


def test_a_wide_fit_of_correlated_columns_goes_on_to_the_fit_of_all_rows(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 20)) @ rng.normal(size=(20, 768)) + rng.normal(size=(12_000, 768))
    y = X @ rng.normal(size=768) / 30 + rng.normal(size=12_000)
    model = through_file(sw.fit(X[:8000], y[:8000], alpha=0.01), tmp_path)
    model = sw.Online.resume(model).update(X[8000:], y[8000:]).model
    assert excess(model, sw.fit(X, y, alpha=0.01), X, y) < 0.002


@pytest.mark.parametrize("loss", ["huber", "quantile"])
def test_a_start_that_fits_exactly_does_not_hold_the_model_for_ever(loss):
    X, y = sw.make_data(4000, [3, -2])
    y[:100] = 0
    online = sw.Online(loss=loss)
    for rows in np.split(np.arange(4000), 400):
        online.update(X[rows], y[rows])
    assert_allclose(online.model.coef, [3, -2], rtol=0.1)


def test_a_robust_stream_follows_a_change_and_scores_rows_before_it_learns_them():
    X, y = sw.make_data(4000, [3, -2], noise=0.1)
    y[2000:] *= -1
    online = sw.Online(loss="huber", forget=0.99)
    errors = np.abs(online.run(X, y) - y)
    assert_allclose(online.model.coef, [-3, 2], atol=0.05)
    assert errors[2000:2005].mean() > 1 > 5 * errors[3000:].mean()


@pytest.mark.parametrize("errors", [{"errors": "robust"}, {"cluster": "group"}], ids=str)
def test_classical_errors_never_stand_in_for_others(errors, tmp_path):
    table = days(40, np.random.default_rng(0)).assign(group=np.arange(4000) // 100)
    with pytest.warns(sw.DataWarning, match="has none"):
        online = sw.Online.resume(sw.fit(table[:-2], target="y", **errors))
    model = through_file(online.update(table[-2:-1]).model, tmp_path)
    model = stream_for(model, DEFAULTS).update(table[-1:]).model
    assert np.isnan(model.stderr).all()
    assert "earlier rows again" in model.summary()
    assert np.isfinite(sw.Online.resume(model, errors="classical").model.stderr).all()


def test_a_filled_in_mean_that_moves_under_a_term_stops_only_an_exact_update():
    table = days(20, np.random.default_rng(0))
    table.loc[::50, "price"] = np.nan
    options = {"target": "y", "missing": "mean", "terms": ["price^2"]}
    model = sw.fit(table[:1000], **options)
    with pytest.raises(sw.InputError, match="cannot go on exactly"):
        sw.Online.resume(model, "exact").update(table[1000:])
    score = sw.Online.resume(model).update(table[1000:]).model.score(table)
    assert score == pytest.approx(sw.fit(table, **options).score(table), abs=1e-3)


def test_an_estimator_s_table_options_reach_its_stream():
    table = days(3, np.random.default_rng(0))
    X, y = table.drop(columns="y").mask(np.eye(300, 2, dtype=bool)), table.y
    options = {"missing": "mean", "drop": "temp"}
    given = DEFAULTS | options | {"terms": None}
    model = stream_for(None, given).update(X[:100], y[:100]).model
    model = stream_for(model, given).update(X[100:], y[100:]).model
    assert_allclose(model.params, sw.fit(X, y, **options).params)
