"""Formulas, fixed effects, clusters and weights together, by several routes and from a file."""

import warnings

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import slopewise as sw


@pytest.fixture
def panel():
    random, rows = np.random.default_rng(0), 240
    table = pd.DataFrame(
        {
            "firm": np.r_[100:103, random.integers(0, 20, rows - 3)],  # Three are singletons.
            "year": random.integers(2000, 2004, rows),
            "arm": random.choice(list("ABC"), rows),
            "b": random.random(rows) < 0.4,
            "c": random.random(rows) < 0.5,
            "x": random.normal(size=rows),
            "w": random.uniform(0.5, 2, rows),
        }
    )
    return table.assign(y=table.x + table.b + np.sin(table.firm) + random.normal(size=rows))


def reopened(model, folder):
    model.save(folder / "model.json")
    return sw.load(folder / "model.json")


@pytest.mark.parametrize(
    "terms", ["b:x", "b + b:x", "b + x - 1", "b:arm", "b / arm", "b:c", "b * x", "arm + b - 1"]
)
def test_a_boolean_in_a_formula_is_coded_as_in_statsmodels(panel, tmp_path, terms):
    formula = f"y ~ {terms}"
    expected = smf.ols(formula, panel).fit().fittedvalues
    panel.to_csv(path := tmp_path / "panel.csv", index=False)
    stream = sw.Online(formula=formula)
    stream.update(panel[:100])
    stream.update(panel[100:])
    for model in sw.fit(panel, formula=formula), sw.fit(path, formula=formula), stream.model:
        for data in panel, path:
            assert_allclose(reopened(model, tmp_path).predict(data), expected, atol=1e-8)


@pytest.mark.parametrize(
    ("terms", "names"), [("b * x", ["b", "x", "b:x"]), ("b:c | firm", ["b:c"])]
)
def test_a_boolean_keeps_its_name_where_false_is_the_baseline(panel, terms, names):
    assert sw.fit(panel, formula=f"y ~ {terms}").feature_names == names


def test_an_absorbed_category_gives_its_interactions_a_baseline(panel, tmp_path):
    model = reopened(sw.fit(panel, formula="y ~ C(year):arm | year"), tmp_path)
    expected = smf.ols("y ~ C(year) + C(year):arm", panel).fit()
    assert model.identified.all()
    assert_allclose(model["C(year)[2001]:arm[B]"].stderr, expected.bse["C(year)[2001]:arm[T.B]"])


def test_an_event_study_compares_with_the_baseline_year(panel, tmp_path):
    panel["treated"] = panel.firm % 2
    formula = "y ~ treated:C(year) | firm + year"
    model = reopened(sw.fit(panel, formula=formula, baseline={"year": 2001}), tmp_path)
    expected = smf.ols("y ~ treated * C(year, Treatment(2001)) + C(firm)", panel).fit().params
    assert model.identified.all()
    assert_allclose(model.coef, expected.filter(like="treated:"))


@pytest.mark.parametrize("route", ["frame", "file", "dask"])
@pytest.mark.parametrize("absorbed", [[], ["firm"], ["firm", "year"]])
def test_diagnostics_are_of_the_rows_fitted_with_the_effects(panel, tmp_path, absorbed, route):
    panel.loc[10:12, "arm"], panel.loc[20:21, "firm"] = None, np.nan
    panel.to_csv(path := tmp_path / "panel.csv", index=False)
    data = {"frame": panel, "file": path, "dask": dd.from_pandas(panel, 3)}[route]
    options = {"cluster": "arm", "weights": "w", "where": "x < 2", "absorb": absorbed or None}
    model = reopened(sw.fit(panel, formula="y ~ x", **options), tmp_path)
    with dask.config.set(scheduler="sync"):
        found = model.diagnose(data)
    used = panel.dropna(subset=["arm", *absorbed]).query("x < 2")
    ols = smf.wls(" + ".join(["y ~ x", *map("C({})".format, absorbed)]), used, weights=used.w)
    expected = sm.OLS(ols.wendog, ols.wexog).fit().get_influence()
    assert_allclose(found["fitted"], ols.fit().fittedvalues, atol=1e-8)
    assert_allclose(found["leverage"], expected.hat_matrix_diag, atol=1e-8)
    with np.errstate(all="ignore"):
        cooks = expected.cooks_distance[0]
    assert_allclose(found["cooks"][3:], cooks[3:], atol=1e-8)


def test_predictions_count_the_rows_that_they_leave_blank(panel):
    model, groups = sw.fit(panel, formula="y ~ x"), sw.fit_groups(panel, formula="y ~ x", by="arm")
    regressor = sw.GDRegressor(formula="y ~ x").fit(panel)
    panel.loc[:2, "x"] = np.nan
    for predict in model.predict, model.predict_interval, groups.predict:
        with pytest.warns(sw.DataWarning, match="No prediction for 3 of 240 rows"):
            predict(panel)
    with warnings.catch_warnings(action="error"):
        assert np.isfinite(regressor.predict(panel)).all()


@pytest.mark.parametrize(("ours", "theirs"), [("y ~ 1", "y ~ 1"), ("y ~ 1 | firm", "y ~ C(firm)")])
def test_a_formula_needs_no_features(panel, tmp_path, ours, theirs):
    panel.to_csv(path := tmp_path / "panel.csv", index=False)
    model, expected = reopened(sw.fit(path, formula=ours), tmp_path), smf.ols(theirs, panel).fit()
    assert_allclose(model.aic, expected.aic)
    assert_allclose(model.intercept_stderr, (expected.scale / expected.nobs) ** 0.5, rtol=0.02)
    for data in panel, path:
        assert_allclose(model.predict(data), expected.fittedvalues)
    assert "(intercept)" in str(sw.table([model]))


def test_what_needs_features_refuses_a_formula_without_any(panel):
    model = sw.fit(panel, formula="y ~ 1")
    for call in (
        lambda: sw.rolling(panel, formula="y ~ 1", window=9),
        lambda: sw.path(panel, formula="y ~ 1"),
        lambda: sw.fit(panel, formula="y ~ 1", alpha="cv"),
        lambda: sw.fit(panel, formula="y ~ 0"),
        lambda: sw.Online.resume(model),
        lambda: sw.report(model, panel),
    ):
        with pytest.raises(sw.InputError, match=r"no (features|columns)"):
            call()


@pytest.mark.parametrize(("step", "zone"), [("D", None), ("h", None), ("h", "Europe/Paris")])
def test_dates_as_levels_are_the_same_by_every_route(panel, tmp_path, step, zone):
    panel["day"] = pd.Timestamp("2020-01-01", tz=zone) + pd.to_timedelta(panel.year - 2000, step)
    panel.to_csv(text := tmp_path / "panel.csv", index=False)
    panel.to_parquet(typed := tmp_path / "panel.parquet")
    shifts, slopes = (smf.ols(f"y ~ x {sign} C(year)", panel).fit().fittedvalues for sign in "+*")
    for old, new in (panel, typed), (typed, text), (text, panel):
        for formula in "y ~ x | day", "y ~ x + C(day)":
            assert_allclose(sw.fit(old, formula=formula).predict(new), shifts)
        assert_allclose(sw.fit_groups(old, formula="y ~ x", by="day").predict(new), slopes)


@pytest.mark.parametrize("formula", ["y ~ x:arm", "y ~ arm - 1"])
def test_a_baseline_that_would_be_ignored_is_refused(panel, formula):
    with pytest.raises(sw.InputError, match="'arm' has no baseline here"):
        sw.fit(panel, formula=formula, baseline={"arm": "B"})


def test_a_weighted_stream_has_the_diagnostics_of_a_fit(panel):
    options, (X, y, w) = {"formula": "y ~ x", "weights": "w"}, panel[["x", "y", "w"]].to_numpy().T
    expected = sw.fit(panel, **options).diagnose(panel).to_numpy()
    of_table, of_arrays = sw.Online(**options), sw.Online()
    of_table.update(panel)
    of_arrays.update(X[:, None], y, w)
    assert_allclose(of_table.model.diagnose(panel).to_numpy(), expected)
    assert_allclose(of_arrays.model.diagnose(X, y, w).to_numpy(), expected)
    assert "with weights" in of_table.model.summary()


@pytest.mark.parametrize("formula", ["y ~ a*b + b*c", "y ~ a*b*c + b*d"])
def test_an_unseen_level_of_overlapping_interactions_is_the_average_level(formula):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.choice(list("pqr"), 900) for name in "abcd"})
    table["y"] = rng.normal(size=900) + 3 * (table.b == table.a) + 2 * (table.b == table.c)
    row = {"a": "p", "c": "r", "d": "q"}
    for baseline in "pr":
        model = sw.fit(table, formula=formula, baseline=dict.fromkeys("abc", baseline))
        with pytest.warns(sw.DataWarning, match="not seen"):
            predicted = model.predict(table[:1].assign(**row, b="new"))
        assert predicted == pytest.approx(model.predict(table.assign(**row)).mean())


def test_an_empty_cell_of_overlapping_interactions_does_not_depend_on_the_baselines():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.choice(list("pqr"), 900) for name in "abc"})
    table["y"] = rng.normal(size=900) + 3 * (table.b == table.a) + 2 * (table.b == table.c)
    table = table.query("not (a == 'p' and b == 'p')")
    for baseline in "pr":
        model = sw.fit(table, formula="y ~ a*b + b*c", baseline=dict.fromkeys("abc", baseline))
        with pytest.warns(sw.DataWarning, match="not seen"):
            predicted = model.predict(table[:1].assign(a="p", b="p", c="r"))
        complete = table.query("b != 'p'").assign(a="p", c="r")
        assert predicted == pytest.approx(model.predict(complete).mean())
