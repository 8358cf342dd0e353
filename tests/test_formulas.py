"""Formulas, splines, calendar terms, baselines and `where`, against statsmodels."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

import slopewise as sw
from slopewise.cli import app
from slopewise.design import quantiles


@pytest.fixture(scope="module")
def wages():
    generator, rows = np.random.default_rng(0), 400
    return pd.DataFrame(
        {
            "wage": generator.lognormal(size=rows),
            "educ": generator.integers(8, 13, rows),
            "age": generator.uniform(18, 65, rows),
            "net.worth": generator.normal(size=rows),
            "female": generator.integers(0, 2, rows),
            "arm": generator.choice(["A", "B", "control"], rows),
            "town": generator.choice(["p", "q"], rows),
            "t": pd.Timestamp("2021") + pd.to_timedelta(generator.integers(0, 20_000, rows), "h"),
        }
    )


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("log(wage) ~ educ + female * arm", "np.log(wage) ~ educ + female * arm"),
        ("sqrt(wage) ~ (age + arm + town)^2 - age:town", "np.sqrt(wage) ~ (age + town) * arm"),
        ("wage ~ arm + age - 1", None),
        ("wage ~ 0 + age", None),
        ("wage ~ arm / age + arm:town", None),
        ("wage ~ . - t - net.worth", "wage ~ educ + age + female + arm + town"),
        ("wage ~ C(educ) * town + educ:age", None),
        ("wage ~ poly(age, 3):town", "wage ~ (age + I(age**2) + I(age**3)):town"),
        ("wage ~ I(educ + age^2) + I(-(age + 1)^2)", "wage ~ I(educ + age**2) + I(-(age + 1)**2)"),
        ("wage ~ I(age > 30 & arm != 'B')", "wage ~ I((age > 30) & (arm != 'B'))"),
        ("wage ~ exp(`net.worth`) + log1p(age)", "wage ~ np.exp(Q('net.worth')) + np.log1p(age)"),
        ("I(wage / age) ~ bs(age, df=6) * town", None),
        ("wage ~ bs(log(age), knots=[3.4, 3.8])", "wage ~ bs(np.log(age), knots=[3.4, 3.8])"),
        ("wage ~ year(t) + month(t)", "wage ~ t.dt.year + C(t.dt.month)"),
        ("wage ~ weekday(t) + hour(t)", "wage ~ C(t.dt.day_of_week) + C(t.dt.hour)"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*(rank|singular)")
def test_predictions_are_those_of_statsmodels(wages, ours, theirs, tmp_path):
    expected = smf.ols(theirs or ours, wages).fit()
    sw.fit(wages, formula=ours).save(tmp_path / "model.json")
    model = sw.load(tmp_path / "model.json")
    assert_allclose(model.predict(wages), expected.fittedvalues, atol=1e-7)
    assert_allclose(model.score(wages), model.r2, atol=1e-9)


def test_features_are_named_as_typed_and_the_summary_names_baselines(wages):
    model = sw.fit(wages, formula="wage ~ arm*age + I(age^2) + C(female)", baseline={"arm": "B"})
    names = ["age", "I(age^2)", "arm[A]", "arm[control]", "C(female)[1]", "arm[A]:age"]
    summary = model.summary()
    assert [
        line.split()[0] for line in summary.splitlines() if line.split()[:1] in [[x] for x in names]
    ] == names
    assert "Baselines: arm[B], C(female)[0]." in summary


def test_terms_take_the_same_functions(wages):
    model = sw.fit(wages, target="wage", features="arm", terms=["bs(age, df=4)", "sqrt(educ):arm"])
    same = sw.fit(wages, formula="wage ~ arm + bs(age, df=4) + sqrt(educ):arm")
    assert_allclose(model.predict(wages), same.predict(wages))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "wage ~ np.log(age)"}, "no function 'np.log'.*log1p, sqrt"),
        ({"formula": "wage ~ I(__import__('os'))"}, "no function '__import__'"),
        ({"formula": "wage ~ I(age[0])"}, "cannot be read"),
        ({"formula": "wage ~ age +"}, "cannot be read"),
        ({"formula": "wage + age"}, "Put ~"),
        ({"formula": "wage ~ agee"}, "Did you mean 'age'"),
        ({"formula": "wage ~ age", "target": "wage"}, "replaces target"),
        ({"formula": "wage ~ age - 1", "fit_intercept": True}, "no intercept"),
        ({"formula": "wage ~ log(arm)"}, "needs numbers"),
        ({"formula": "wage ~ month(age)"}, "needs dates"),
        ({"formula": "log(female) ~ age"}, "'female' is 0 at row.*above zero"),
        ({"formula": "wage ~ bs(age, df=2)"}, "Write bs"),
        ({"formula": "wage ~ bs(age, knots=[99])"}, "knot at 99"),
        ({"formula": "wage ~ arm", "baseline": {"arm": "contrl"}}, "Did you mean 'control'"),
        ({"formula": "wage ~ educ", "baseline": {"educ": 9}}, "not a category"),
        ({"formula": "wage ~ age + arm", "where": "arm = 'A'"}, "'arm'.*single level"),
        ({"target": "wage", "where": "age > 99"}, "none of the 400"),
        ({"target": "wage", "where": "age > AVG(age)"}, "one row at a time"),
        ({"target": "wage", "where": "educ > 9 & female"}, "AND and OR"),
        ({"target": "wage", "where": "age + 1"}, "true or false"),
        ({"target": "wage", "where": "age > 1) FROM (x"}, "cannot be used"),
    ],
)
def test_mistakes_are_named(wages, options, message):
    with pytest.raises(sw.InputError, match=message):
        sw.fit(wages, **options)


def test_a_model_file_cannot_name_an_unknown_function(wages, tmp_path):
    sw.fit(wages, formula="wage ~ sqrt(age)").save(path := tmp_path / "model.json")
    path.write_text(path.read_text().replace('"sqrt"', '"eval"'))
    with pytest.raises(sw.InputError, match="no operation 'eval'"):
        sw.load(path)


def test_a_spline_goes_on_straight_beyond_the_data(wages):
    model = sw.fit(wages, formula="wage ~ bs(age, df=5)")
    for end, outward in (wages.age.min(), -1), (wages.age.max(), 1):
        steps = end + outward * np.array([-1e-5, 0, 10, 50])
        slopes = np.diff(model.predict({"age": steps})) / np.diff(steps)
        assert_allclose(slopes, slopes[1], rtol=1e-4)


def test_counts_move_the_knots_as_repeated_rows_would(wages):
    table, formula = wages.assign(n=(wages.age // 20).astype(int)), "wage ~ bs(age, df=6)"
    repeated = sw.fit(table.loc[table.index.repeat(table.n)], formula=formula)
    assert_allclose(sw.fit(table, formula=formula, counts="n").params, repeated.params)


def test_quantiles_are_exact_in_little_memory(monkeypatch):
    monkeypatch.setattr(quantiles, "MAX_BINS", 256)
    values = np.append(np.random.default_rng(0).standard_cauchy(3_000), [0, -0.0] * 200)
    parts, shares = np.array_split(values, 7), np.linspace(0, 1, 8)

    def read(tally):
        first, *rest = (tally(part, np.ones(len(part))) for part in parts)
        return sum(rest, first)

    assert_allclose(quantiles.quantiles(read, shares), np.quantile(values, shares), rtol=1e-14)


@pytest.mark.parametrize(
    ("function", "inverse"), [("log", np.exp), ("log1p", np.expm1), ("sqrt", np.square)]
)
def test_the_original_scale_undoes_the_function(wages, function, inverse):
    model = sw.fit(wages, formula=f"{function}(age) ~ educ")
    assert_allclose(model.predict(wages, original_scale=True), inverse(model.predict(wages)))
    ends = model.predict_interval(wages, original_scale=True)
    assert_allclose(ends, inverse(model.predict_interval(wages)))


def test_the_calendar_follows_the_zone_of_the_fit(wages):
    zoned = wages.assign(t=wages.t.dt.tz_localize("Asia/Kolkata"), y=wages.t.dt.hour**2)
    model = sw.fit(zoned, formula="y ~ hour(t)")
    assert_allclose(model["hour(t)[5]"].coef, 25)
    assert_allclose(model.predict(zoned.assign(t=zoned.t.dt.tz_convert("UTC"))), zoned.y, atol=1e-7)


def test_where_picks_the_rows_to_fit_and_update_on(wages):
    where = "Female = 1 AND educ IN (9, 10, 11) AND t >= '2021-06-01' AND town <> 'z'"
    options = {"formula": "log(wage) ~ age + C(educ)"}
    picked = wages[(wages.female == 1) & wages.educ.between(9, 11) & (wages.t >= "2021-06-01")]
    expected = sw.fit(picked, **options)
    stream = sw.Online(where=where, **options)
    assert_array_equal(np.flatnonzero(~np.isnan(stream.run(wages))), picked.index)
    resumed = sw.Online.resume(sw.fit(wages[:200], where=where, **options)).update(wages[200:])
    for model in sw.fit(wages, where=where, **options), stream.model, resumed.model:
        assert_allclose(model.params, expected.params)
        assert f"{400 - len(picked)} left out by where" in model.summary()
        assert np.isfinite(model.predict(picked.assign(female=0))).all()


def test_complete_also_drops_a_row_that_lacks_a_category(wages):
    table = wages.assign(arm=wages.arm.mask(wages.index < 9), name=wages.age.astype(str) + "x")
    table.loc[300:, "name"] = None
    model = sw.fit(table[["wage", "age", "arm", "name"]], target="wage", missing="complete")
    assert_allclose(model.predict(table), smf.ols("wage ~ age + arm", table).fit().predict(table))
    assert (model.rows_dropped, list(model.omissions.columns)) == (9, ["name"])


def test_a_stream_refuses_only_a_spline_that_looks_ahead(wages):
    with pytest.raises(sw.InputError, match="look ahead"):
        sw.Online(formula="wage ~ bs(age, df=5)").update(wages)
    formula = "wage ~ bs(age, knots=[40], lower_bound=18, upper_bound=65) + month(t) - 1"
    stream = sw.Online(formula=formula).update(wages[:5]).update(wages[5:])
    assert_allclose(stream.predict(wages), sw.fit(wages, formula=formula).predict(wages))


def test_the_estimator_takes_a_formula(wages):
    formula = "log(wage) ~ bs(age, df=4) + arm * female - 1"
    expected = sw.fit(wages, formula=formula).predict(wages, original_scale=True)
    whole = sw.GDRegressor(formula=formula).fit(wages)
    assert_allclose(whole.predict(wages, original_scale=True), expected)
    assert len(whole.coef_) == wages.shape[1]
    X, y = wages.drop(columns="wage"), wages.wage
    parts = sw.GDRegressor(formula="~ age - 1").partial_fit(X[:9], y[:9]).partial_fit(X[9:], y[9:])
    assert_allclose(parts.expanded_coef_, [X.age @ y / (X.age @ X.age)])


def test_the_shell_takes_a_formula(wages, tmp_path):
    data, saved = str(tmp_path / "wages.csv"), str(tmp_path / "model.json")
    wages.assign(age=wages.age.mask(wages.index < 2)).to_csv(data, index=False)
    options = ["--formula", "log(wage) ~ age + arm", "--baseline", "arm=control", "--json"]
    run = CliRunner().invoke
    facts = run(app, ["fit", data, *options, "--where", "educ > 8", "--cluster", "t", "-o", saved])
    assert list(json.loads(facts.stdout)["coef"]) == ["age", "arm[A]", "arm[B]"]
    assert "t" in json.loads(facts.stdout)["columns_left_out"]
    done = run(app, ["predict", saved, data, "--original-scale", "--interval", "0.9"])
    assert "2 of 400 rows" in done.stderr
    model = sw.load(saved)
    expected = np.exp([model.predict(data), *model.predict_interval(data, 0.9)])
    assert_allclose(np.genfromtxt(done.stdout.splitlines()[1:], delimiter=","), expected.T)
