"""Fits by group and over rolling windows, each against a fit of its own rows."""

import inspect
import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

import slopewise as sw
from slopewise.api.many import groups
from slopewise.cli import app
from slopewise.io import table_kinds
from slopewise.io.labels import described
from slopewise.sources import root_stack
from tests.hard_cases import CASES, MUST_REJECT


def shops(rows=400, count=5):
    generator = np.random.default_rng(0)
    shop, (a, b, noise) = generator.integers(count, size=rows), generator.normal(size=(3, rows))
    kind = generator.choice(list("pqr"), rows)
    return pd.DataFrame(
        {
            "a": a,
            "b": 100 * b + 1e9,
            "kind": kind,
            "shop": 7 * shop - 3,
            "w": generator.integers(4, size=rows) / 2,
            "y": shop * a - b + (kind == "q") + noise,
        }
    )


def assert_same_fit(fits, place, own, rtol=1e-9):
    for name in "coef", "intercept", "stderr", "intercept_stderr", "r2":
        assert_allclose(getattr(fits, name)[place], getattr(own, name), rtol, 1e-11, err_msg=name)


OBJECTIVES = [
    {},
    {"weights": "w"},
    {"fit_intercept": False, "drop": "b"},
    {"alpha": 0.3, "weights": "w"},
    {"alpha": 0.3, "standardize_penalty": True},
    {"terms": ["a^2", "a:kind"]},
    {"target": ["y", "w"]},
    {"target": None, "formula": "log(y + 30) ~ poly(a, 2) + kind - 1"},
]


@pytest.mark.parametrize("options", OBJECTIVES)
def test_each_group_is_a_fit_of_its_own(options):
    table, options = shops(), {"target": "y"} | options
    fits = sw.fit_groups(table, by="shop", **options)
    assert list(fits) == [-3, 4, 11, 18, 25]
    assert set(fits.status) == {"ok"}
    predictions = fits.predict(table)
    for place, (key, model) in enumerate(fits.items()):
        rows = table[table.shop == key].drop(columns="shop")
        own = sw.fit(rows, **options)
        assert_same_fit(fits, place, own)
        assert_same_fit(fits, place, model)
        assert (model.status, model.rows_used) == ("converged", own.rows_used)
        assert_allclose(predictions[table.shop == key], own.predict(rows), atol=1e-7)


def test_ill_conditioned_groups_keep_their_digits(monkeypatch):
    monkeypatch.setattr(groups, "_BLOCK_CELLS", 1)
    monkeypatch.setattr("slopewise.sources.memory.MemorySource.block_cells", 1000)
    generator = np.random.default_rng(1)
    X, group = generator.normal(size=(900, 3)), generator.integers(3, size=900)
    X[:, 2] = X[:, 1] + X[:, 2] * 10.0 ** (-4 * group)
    y = X @ [1, 2, 3] + 1e-10 * generator.normal(size=900)
    fits = sw.fit_groups(X, y, by=group)
    for key in range(3):
        own = sw.fit(X[group == key], y[group == key])
        assert_allclose(fits.coef[key], own.coef, 1e-6)
        assert_allclose(fits[key].coef, own.coef, 1e-5)
        assert_allclose(fits.stderr[key], own.stderr, 1e-2)
    assert_allclose(fits.predict(X, by=group), y, atol=1e-9)


def test_a_far_first_row_of_little_weight_costs_no_digits():
    X, y = sw.make_data(60, [1, 2])
    X[0], weights = 1e12, np.append(1e-40, np.ones(59))
    assert_same_fit(sw.fit_groups(X, y, weights, by=[0] * 60), 0, sw.fit(X, y, weights))


def test_small_and_collinear_groups_are_marked():
    table = shops()[["a", "b", "w", "shop", "y"]]
    table.loc[table.shop == 4, "w"] = 3 * table.a
    table.loc[table.shop == 11, "w"] = 0.1
    table.loc[[0], "shop"], table.loc[[1, 2, 3], "shop"] = 98, 99
    fits = sw.fit_groups(table, target="y", by="shop")
    assert fits.status == ["ok", *["collinear"] * 2, "ok", "ok", *["too few rows"] * 2]
    for place, key in enumerate(fits):
        own = sw.fit(table[table.shop == key].drop(columns="shop"), target="y")
        assert_same_fit(fits, place, own, 1e-7)
        assert_allclose(fits[key].coef, own.coef, 1e-6, 1e-9)
    assert "3 ok, 2 collinear, 2 too few rows" in str(fits)
    assert "left out" not in str(fits)


def test_several_keys_and_the_frame():
    table = shops().drop(columns="w")
    fits = sw.fit_groups(pl.from_dict(table.to_dict("list")), target="y", by=["shop", "kind"])
    frame = fits.to_frame()
    assert frame.columns[:7] == ["shop", "kind", "rows", "r2", "intercept", "a", "b"]
    own = sw.fit(table.query("shop == 4 and kind == 'r'")[["a", "b", "y"]], target="y")
    row = frame.row(by_predicate=(pl.col("shop") == 4) & (pl.col("kind") == "r"), named=True)
    assert_allclose([row["a"], row["stderr_a"]], [own.coef[0], own.stderr[0]])
    assert_allclose(fits[4.0, "r"].coef, own.coef)
    assert (4, "s") not in fits
    with pytest.raises(KeyError, match="shop, kind"):
        fits[4]


@pytest.mark.parametrize(
    "keys",
    [
        ["01", "1"],
        ["1", "2"],
        [False, True],
        [2.5, 10.0],
        [2**62, 2**62 + 1],
        [-(2**63), 2**63 - 1],
    ],
)
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_keys_stay_apart(keys, frame):
    table = frame({"x": [1, 2, 3] * 2, "y": [1, 2, 3, 2, 4, 6], "g": np.repeat(keys, 3).tolist()})
    fits = sw.fit_groups(table, target="y", by="g")
    assert_allclose([fits[key].coef[0] for key in keys], [1, 2])
    assert_allclose(fits.predict(table), table["y"])
    assert list(fits) == fits.to_frame()["g"].to_list() == keys


def test_rows_of_unknown_groups_are_not_predicted_or_scored():
    table = shops().drop(columns="w")
    fits = sw.fit_groups(table[table.shop != 4], target="y", by="shop")
    table.loc[0, "a"] = np.nan
    with pytest.warns(sw.DataWarning, match="never fitted"):
        predictions = fits.predict(table)
    known = ~np.isnan(predictions)
    assert_array_equal(known, (table.shop != 4) & table.a.notna())
    with pytest.warns(sw.DataWarning, match="never fitted"):
        rows, mse, r2 = fits.evaluate(table)
    assert rows == known.sum()
    assert_allclose(mse, np.mean((table.y - predictions)[known] ** 2))
    assert_allclose(r2, 1 - mse / np.var(table.y[known]))


def test_files_and_dask_agree_with_the_frame(tmp_path, monkeypatch):
    table = shops().sort_values("shop", ascending=False)
    table.iloc[5, 0] = np.nan
    options = {"target": "y", "by": ["shop", "kind"], "weights": "w"}
    whole = sw.fit_groups(table, **options)
    for k in range(4):
        table[100 * k : 100 * k + 100].to_csv(tmp_path / f"{k}.csv", index=False)
    monkeypatch.setattr(table_kinds, "MEMORY_CELLS", 10)
    files, dask = str(tmp_path / "*.csv"), pytest.importorskip("dask.dataframe")
    for data in files, dask.from_pandas(table, npartitions=3, sort=False):
        fits = sw.fit_groups(data, **options)
        assert list(fits) == list(whole)
        assert_allclose(fits.coef, whole.coef, 1e-8)
        assert_allclose(fits.predict(data), whole.predict(table), atol=1e-7)
    assert_allclose(whole.score(files), whole.score(table))


def test_the_file_holds_every_group(tmp_path):
    table, path = shops(), tmp_path / "fits.json"
    fits = sw.fit_groups(table, target="y", by="shop", alpha=0.1)
    fits.save(path)
    loaded = sw.load(path)
    assert loaded.to_frame().equals(fits.to_frame())
    assert_array_equal(loaded[4].coef, fits[4].coef)
    stored = json.loads(path.read_text())
    for damage in {"codes": [[0, 1, 2, 3, 9]]}, {"codes": [[0]]}, {"options": {"alpha": "x"}}:
        path.write_text(json.dumps(stored | damage))
        with pytest.raises(sw.InputError, match="damaged"):
            sw.load(path)


@pytest.mark.parametrize("options", OBJECTIVES)
def test_each_window_is_a_fit_of_its_own(options):
    table, options = shops(130).drop(columns="shop"), {"target": "y"} | options
    fits = sw.rolling(table, window=50, **options)
    assert np.isnan(fits.coef[:49]).all()
    for end in 49, 50, 98, 99, 100, 129:
        assert_same_fit(fits, end, sw.fit(table[end - 49 : end + 1], **options))


@pytest.mark.parametrize("kept_cells", [2**23, 500])
@pytest.mark.parametrize("gap", [1, 1e-6])
def test_a_wild_row_leaves_no_trace(monkeypatch, kept_cells, gap):
    monkeypatch.setattr(root_stack, "_KEPT_CELLS", kept_cells)
    X, y = sw.make_data(90, [1, 2])
    X[:, 1] = X[:, 0] + gap * X[:, 1]
    clean = sw.rolling(X, y, window=12)
    for end in range(11, 90):
        design = np.column_stack([X[end - 11 : end + 1], np.ones(12)])
        assert_allclose(
            clean.coef[end], np.linalg.lstsq(design, y[end - 11 : end + 1])[0][:2], 1e-6
        )
    for row in range(20, 34):
        wild = X.copy(), y.copy()
        wild[0][row, 0], wild[1][row] = 1e30, -1e50
        fits, away = sw.rolling(*wild, window=12), np.r_[:row, row + 12 : 90]
        assert_array_equal(fits.coef[away], clean.coef[away])
        assert_array_equal(fits.stderr[away], clean.stderr[away])


def test_an_expanding_window_starts_once_it_has_a_row_for_each_parameter():
    X, y = sw.make_data(40, [1, 2])
    fits = sw.rolling(X, y, window=None)
    assert np.isnan(fits.coef[:2]).all()
    for end in 3, 20, 39:
        assert_same_fit(fits, end, sw.fit(X[: end + 1], y[: end + 1]))


def test_windows_of_time_with_gaps_and_rows_out_of_order(tmp_path):
    table = shops(200)[["a", "b", "y"]]
    hours = np.random.default_rng(0).permutation(600)[:200]
    table["day"] = pd.Timestamp("2024-03-01 00:00:07") + pd.to_timedelta(hours, "h")
    table.loc[[3, 50], "a"] = np.nan
    table.to_csv(tmp_path / "days.csv", index=False)
    fits = sw.rolling(table, target="y", window="3d", time="day")
    assert_array_equal(np.isnan(fits.intercept), hours < hours.min() + 72)
    assert_array_equal(fits.to_frame()["day"], table.day)
    for row in np.flatnonzero(hours >= hours.min() + 72):
        rows = table[(hours > hours[row] - 72) & (hours <= hours[row])].dropna()
        assert fits.rows[row] == len(rows)
        if row % 25 == 0:
            assert_same_fit(fits, row, sw.fit(rows.drop(columns="day"), target="y"))
    for data in tmp_path / "days.csv", table.astype({"day": str}):
        same = sw.rolling(data, target="y", window=pd.Timedelta(days=3), time="day")
        assert_allclose(same.coef, fits.coef, 1e-8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: sw.fit_groups(X, y), "by must name"),
        (lambda X, y: sw.fit_groups(X, y, by="shop"), "plain array"),
        (lambda X, y: sw.fit_groups(X, y, by=[1, 2]), "by has 2"),
        (lambda X, y: sw.fit_groups(X, y, by=y > 0, loss="huber"), "loss='huber' does not apply"),
        (lambda X, y: sw.fit_groups(X, y, by=y > 0, alpha="cv"), "alpha='cv' does not apply"),
        (lambda X, y: sw.fit_groups(X + np.inf, y, by=y > 0), "infinity in column 0"),
        (lambda X, y: sw.fit_groups(X, y, by=y > 0).predict(X), "pass these rows' labels"),
        (lambda X, y: sw.fit_groups(shops(), formula="y ~ a | kind", by="shop"), "absorbed"),
        (lambda X, y: sw.rolling(shops(), formula="y ~ a | kind", window=50), "absorbed"),
        (lambda X, y: sw.rolling(shops(), target="y", window=50, time="kind"), "holds text"),
        (
            lambda X, y: sw.fit_groups(np.eye(600, 500), np.ones(600), by=range(600)),
            "the limit is 534 groups",
        ),
        (lambda X, y: sw.rolling(X * np.nan, y, window=5), "NaN in column 0"),
        (lambda X, y: sw.rolling(X, y, window=5, l1_ratio=1), "does not apply"),
        (lambda X, y: sw.rolling(X, y, window=0), "window must be"),
        (lambda X, y: sw.rolling(X, y, window="1mo"), "window must be"),
        (lambda X, y: sw.rolling(X, y, window="3d"), "needs time"),
        (lambda X, y: sw.rolling(X, y, window=5, time=[1, 2]), "time has 2"),
    ],
)
def test_bad_calls_are_refused(call, message):
    with pytest.raises(sw.InputError, match=message):
        call(*sw.make_data(20, [1, 2]))


def test_the_signatures_list_only_the_options_that_apply():
    for function in sw.fit_groups, sw.rolling:
        names = inspect.signature(function).parameters.keys()
        assert {"alpha", "target", "separator"} <= names
        assert names.isdisjoint({"method", "loss", "absorb"})


def run(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result.stderr if status else result.stdout


def test_the_shell_agrees_with_python(tmp_path):
    table, data, path = shops().drop(columns="w"), tmp_path / "shops.csv", tmp_path / "fits.json"
    table.to_csv(data, index=False)
    fits = sw.fit_groups(table, target="y", by=["shop", "kind"])
    assert run("fit", data, "--target", "y", "--by", "shop,kind", "-o", path) == run("show", path)
    listed = json.loads(run("show", path, "--json"))["groups"]
    assert [(one["shop"], one["kind"]) for one in listed] == list(fits)
    predicted = pd.read_csv(io.StringIO(run("predict", path, data, "--keep", "shop")))
    assert list(predicted) == ["shop", "prediction"]
    assert_allclose(predicted.prediction, fits.predict(table), atol=1e-7)
    assert_allclose(json.loads(run("score", path, data, "--json"))["r2"], fits.score(table))
    assert "one for each group" in run("predict", path, data, "--interval", 0.9, status=2)
    assert "a fit for each group" in run("update", path, data, status=2)
    windows = pd.read_csv(io.StringIO(run("rolling", data, "--target", "y", "--window", 60)))
    assert_allclose(windows.a, sw.rolling(table, target="y", window=60).coef[:, 0])


def test_the_plot_draws_each_coefficient_in_its_band():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    X, y = sw.make_data(60, [1, 2])
    fits = sw.rolling(X, y, window=20)
    panels = sw.plot.rolling(fits, level=0.9)
    assert_array_equal(panels[1].lines[0].get_ydata(), fits.coef[:, 1])
    corners = panels[1].collections[0].get_paths()[0].vertices
    own = (
        sw.fit(X[-20:], y[-20:]).to_frame(0.9).row(by_predicate=pl.col("name") == "x1", named=True)
    )
    assert_allclose(np.unique(corners[corners[:, 0] == 59, 1]), [own["lower"], own["upper"]])
    pyplot.close("all")


@pytest.mark.parametrize("name", sorted(set(CASES) - MUST_REJECT))
def test_hard_cases_agree_with_fit(name):
    case = CASES[name]()
    own, rows = sw.fit(**case), len(case["y"])
    fits, windows = sw.fit_groups(**case, by=np.zeros(rows, int)), sw.rolling(**case, window=rows)
    tolerance = 1e-10 * np.abs(own.coef).max()
    assert_allclose(fits.coef[0], own.coef, 0, tolerance)
    assert_array_equal(np.isnan(fits.stderr[0]), np.isnan(own.stderr))
    is_enough = rows > len(own.coef)
    assert_allclose(windows.coef[-1], own.coef if is_enough else np.nan, 0, tolerance)


def test_formulas_with_where_the_original_scale_and_the_time():
    table, options = shops(), {"formula": "log(w) ~ a", "where": "w > 0"}
    fits = sw.fit_groups(table, by="shop", **options)
    rows = table[table.shop == 4]
    expected = sw.fit(rows, **options).predict(rows, original_scale=True)
    assert_allclose(fits.predict(rows, original_scale=True), expected)
    table = table[["a", "y"]].assign(t=np.arange(len(table)))
    for formula, names in ("y ~ .", ["a"]), ("y ~ a + t", ["a", "t"]):
        assert sw.rolling(table, formula=formula, window=9, time="t").feature_names == names


def test_new_rows_that_lack_the_groups_are_told_so():
    fits = sw.fit_groups(shops(), target="y", by="shop")
    with pytest.raises(sw.InputError, match="no column 'shop', which holds the groups"):
        fits.predict(shops().drop(columns="shop"))


def test_a_column_of_labels_is_left_out_for_a_reason_in_words():
    model = sw.fit(shops(), target="y", cluster=["shop", "kind"])
    assert [*model.omissions.columns.values()] == ["it holds the clusters"] * 2
    assert [described(kind) for kind in ("by", "by[1]", "cv")] == ["groups", "groups", "folds"]


def test_a_window_never_depends_on_later_rows():
    table = shops()[["a", "y"]]
    with pytest.raises(sw.InputError, match="later rows"):
        sw.rolling(table, target="y", window=30, missing="mean")
    with pytest.raises(sw.InputError, match="cannot look ahead to place"):
        sw.rolling(table, formula="y ~ bs(a, df=4)", window=30)
    placed = "y ~ bs(a, knots=[0], lower_bound=-9, upper_bound=9)"
    whole, start = (sw.rolling(rows, formula=placed, window=30) for rows in (table, table[:50]))
    assert_allclose(whole.coef[29:50], start.coef[29:], rtol=1e-6)
