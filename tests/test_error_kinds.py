"""HC1, Newey-West, several ways of clustering, counts, and the errors of robust losses."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import slopewise as sw
from slopewise.cli import app
from slopewise.inference import covariance
from slopewise.sources.memory import MemorySource

FEATURES = ["value", "capital"]


@pytest.fixture(scope="module")
def firms():
    """Grunfeld's panel of 11 firms over 20 years."""
    table = sm.datasets.grunfeld.load_pandas().data
    return table.assign(year=table.year.astype(int), n=np.arange(len(table)) % 9)


def fit(data, **options):
    return sw.fit(data, **{"target": "invest", "features": FEATURES} | options)


def ols(table, weights=1.0, **kind):
    return sm.WLS(table.invest, sm.add_constant(table[FEATURES]), weights).fit(use_t=True, **kind)


def assert_same(model, expected):
    assert_allclose(model.covariance(), expected.cov_params(), rtol=1e-8)
    assert_allclose(model.to_frame()["p"], expected.pvalues, rtol=1e-8)
    assert_allclose(model.inference.f_test.value, expected.fvalue, rtol=1e-8)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(MemorySource, "block_cells", 150)
    monkeypatch.setattr(covariance.Whitening, "chunks", short_chunks)


def short_chunks(whitening, rows):
    return (slice(start, start + 11) for start in range(0, rows, 11))


def test_hc1_matches_statsmodels(firms):
    assert_same(fit(firms, errors="hc1"), ols(firms, cov_type="HC1"))
    weighted = fit(firms, errors="hc1", sample_weight=firms.n + 1)
    assert_same(weighted, ols(firms, firms.n + 1, cov_type="HC1"))


@pytest.mark.parametrize("lags", [0, 4, 30, None])
def test_newey_west_matches_statsmodels(lags, firms, small_blocks):
    expected = ols(firms, cov_type="HAC", cov_kwds={"maxlags": lags, "use_correction": True})
    assert_same(fit(firms, errors="hac", lags=lags), expected)
    days = pd.date_range("2020-01-01", periods=len(firms), freq="B")
    for times in (np.arange(len(firms)) - 50.5, days, days.astype(str)):
        shuffled = firms.assign(t=times).sample(frac=1, random_state=0)
        assert_same(fit(shuffled, errors="hac", lags=lags, time="t"), expected)
    X, y = shuffled[FEATURES].to_numpy(), shuffled.invest.to_numpy()
    assert_same(sw.fit(X, y, errors="hac", lags=lags, time=days[shuffled.index].values), expected)


def test_rows_of_one_time_are_added_up(firms):
    kind = {"time": firms.year.to_numpy() - 1935, "maxlags": 3, "use_correction": "hac"}
    expected = ols(firms, cov_type="hac-groupsum", cov_kwds=kind)
    model = fit(firms, errors="hac", lags=3, time="year")
    assert_allclose(model.covariance(), expected.cov_params(), rtol=1e-8)


@pytest.mark.filterwarnings("ignore:The inplace keyword")
@pytest.mark.parametrize("effects", [[], ["firm"], ["year"], ["firm", "year"]])
@pytest.mark.parametrize("ways", [["firm"], ["firm", "year"], ["year", "n"]])
def test_clusters_match_pyfixest(effects, ways, firms):
    pyfixest = pytest.importorskip("pyfixest")
    formula = "invest ~ value + capital" + " | " * bool(effects) + " + ".join(effects)
    expected = pyfixest.feols(formula, firms, vcov={"CRV1": "+".join(ways)})
    model = fit(firms, features=FEATURES + effects, categorical=effects, cluster=ways)
    for name in FEATURES:
        known = expected.se()[name], expected.pvalue()[name]
        assert_allclose([model[name].stderr, model[name].p], known, rtol=1e-8, atol=1e-15)


def test_nested_categories_count_once_however_they_are_coded(firms):
    table = firms.assign(sector=firms.firm.str[0])
    expected = fit(table, features=[*FEATURES, "firm"], cluster="sector").stderr[:2]
    for options in ({"fit_intercept": False}, {"features": [*FEATURES, "firm", "sector"]}):
        model = fit(table, **{"features": [*FEATURES, "firm"], "cluster": "sector"} | options)
        assert_allclose(model.stderr[:2], expected, rtol=1e-8)


@pytest.mark.parametrize("is_absorbed", [False, True])
def test_three_ways_count_each_pair_of_rows_once(is_absorbed, thresholds):
    rng = np.random.default_rng(0)
    labels, (x, y) = rng.integers(30, size=(3, 400)), rng.standard_normal((2, 400))
    levels = np.arange(400) % 12
    if is_absorbed:
        thresholds(narrow_width=4, little_work=0)
    model = sw.fit(pd.DataFrame({"x": x, "k": levels}), y, categorical="k", cluster=list(labels))
    design = np.c_[np.ones(400), x, np.eye(12)[levels, 1:]]
    influence = np.linalg.pinv(design) * sm.OLS(y, design).fit().resid
    shared = (labels[:, :, None] == labels[:, None, :]).any(axis=0)
    variances = np.diag(influence @ shared @ influence.T) * 30 / 29 * 399 / 387
    assert_allclose(model.to_frame()["stderr"] ** 2, variances, rtol=1e-9)


ROUTES = [
    {},
    {"errors": "robust"},
    {"errors": "hc1"},
    {"errors": "hac", "lags": 3},
    {"errors": "hac", "lags": 3, "time": "year"},
    {"cluster": ["firm", "year"]},
    {"loss": "huber", "delta": 40, "errors": "robust"},
    {"loss": "quantile", "quantile": 0.7, "cluster": "year"},
]


@pytest.mark.parametrize("options", ROUTES, ids=str)
def test_counts_give_the_results_of_repeated_rows(options, firms):
    repeated = firms.loc[firms.index.repeat(firms.n)]
    model, expected = fit(firms, counts="n", **options), fit(repeated, **options)
    tolerance = 1e-4 if "loss" in options else 1e-9
    assert_allclose(model.covariance(), expected.covariance(), rtol=tolerance)
    assert (model.rows_used, model.inference.df) == (len(repeated), expected.inference.df)
    figures = (
        [one.aic, one.r2, one.inference.adjusted_r2, one.inference.f_test.value]
        for one in (model, expected)
    )
    assert_allclose(*figures, rtol=tolerance)
    if not options:
        diagnosed = model.diagnose(firms).to_numpy().repeat(firms.n, axis=0)
        assert_allclose(diagnosed, expected.diagnose(repeated), rtol=1e-9)
        assert_allclose(model.predict_interval(firms), expected.predict_interval(firms))


@pytest.mark.parametrize("options", ROUTES[3:], ids=str)
def test_files_and_dask_give_the_errors_of_a_frame(options, firms, tmp_path, small_chunks):
    dd = pytest.importorskip("dask.dataframe")
    expected = fit(firms, counts="n", **options)
    firms.to_csv(tmp_path / "t.csv", index=False)
    for data in (tmp_path / "t.csv", dd.from_pandas(firms, npartitions=3)):
        model = fit(data, counts="n", **options)
        assert_allclose(model.covariance(), expected.covariance(), rtol=1e-4)
        assert_allclose(model.diagnose(data)["leverage"], expected.diagnose(firms)["leverage"])


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"counts": "value"}, "whole numbers, but it has 3078.5 at row 0"),
        ({"counts": "n", "weights": "year"}, "Both counts and weights"),
        ({"lags": 2}, "no meaning without errors='hac'"),
        ({"errors": "hac", "lags": 20, "time": "year"}, "more periods than the 20"),
        ({"errors": "hac", "time": "firm"}, "numbers, or dates"),
        ({"errors": "hc1", "cluster": "firm"}, "no meaning"),
    ],
)
def test_bad_requests_are_refused(options, complaint, firms):
    with pytest.raises(sw.InputError, match=complaint):
        fit(firms, **options)


def test_a_repeated_cluster_flag_adds_a_way(firms, tmp_path):
    firms.to_csv(tmp_path / "t.csv", index=False)
    words = f"fit {tmp_path}/t.csv --target invest --drop n --cluster firm --cluster year --json"
    shown = json.loads(CliRunner().invoke(app, words.split()).stdout)
    model = fit(firms, cluster=["firm", "year"])
    assert_allclose(list(shown["stderr"].values()), model.stderr)
    assert "11 clusters of firm and 20 clusters of year" in " ".join(model.summary().split())


@pytest.mark.parametrize("options", [{"errors": "robust"}, {"cluster": "firm"}])
def test_huber_with_no_outliers_has_the_errors_of_least_squares(options, firms):
    model, expected = fit(firms, loss="huber", delta=1e4, **options), fit(firms, **options)
    assert_allclose(model.covariance(), expected.covariance(), rtol=1e-6)


@pytest.mark.parametrize("is_clustered", [False, True])
@pytest.mark.parametrize("quantile", [None, 0.5, 0.9])
def test_intervals_of_robust_losses_cover(quantile, is_clustered):
    """Each target is a replication, with heavy tails and noise that grows with the first column."""
    rng, groups = np.random.default_rng(0), np.arange(500) % 100
    X = rng.uniform(size=(500, 3)) + rng.uniform(size=(100, 3))[groups]
    shared = rng.standard_normal((100, 100))[groups] * is_clustered
    noise = rng.standard_t(3, (500, 100)) + shared
    options = {"loss": "quantile", "quantile": quantile} if quantile else {"loss": "huber"}
    options |= {"cluster": groups} if is_clustered else {"errors": "robust"}
    model = sw.fit(X, noise * (0.5 + X[:, :1]), **options)
    truth = {"x0": np.quantile(noise, quantile or 0.5), "x1": 0, "x2": 0}
    covered = [(model[x].lower < value) & (value < model[x].upper) for x, value in truth.items()]
    assert 0.91 <= np.mean(covered) <= 0.985
    assert_allclose(np.mean(np.median(model.stderr, 0) / model.coef.std(0)), 1, 0.2)


def test_a_fill_value_leaves_robust_errors_as_any_outlier_does(firms):
    models = [
        fit(
            firms.assign(invest=firms.invest.mask(firms.n == 1, far)), loss="quantile", errors="hc1"
        )
        for far in (1e4, 1e20)
    ]
    assert_allclose(models[1].covariance(), models[0].covariance(), rtol=1e-3)


def test_a_quantile_shows_its_own_loss_and_no_normal_interval(firms):
    model = fit(firms, loss="quantile", quantile=0.9, errors="robust")
    residuals = firms.invest - model.predict(firms)
    pinball = np.maximum(0.9 * residuals, -0.1 * residuals).mean()
    assert f"pinball loss {pinball:.6g}" in model.summary()
    assert "R²" not in model.summary()
    with pytest.raises(sw.InputError, match="needs loss='squared'"):
        model.predict_interval(firms)
    with pytest.warns(sw.DataWarning, match="tied"):
        fit(firms.assign(invest=1.0 * (firms.n == 0)), loss="quantile", errors="robust")


@pytest.mark.parametrize(
    ("step", "spelling"), [("5D", "%d/%m/%Y"), ("5D", "%b %d, %Y"), ("MS", "%Y-%m")]
)
def test_times_are_ordered_as_dates_however_a_file_spells_them(tmp_path, step, spelling):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(60, 2)).cumsum(axis=0), columns=["x", "y"])
    options = {"target": "y", "errors": "hac", "lags": 3}
    days = pd.date_range("2024-01-01", periods=60, freq=step).strftime(spelling)
    table.assign(day=days).sample(frac=1, random_state=0).to_csv(tmp_path / "a.csv", index=False)
    model = sw.fit(tmp_path / "a.csv", time="day", **options)
    assert model.stderr == pytest.approx(sw.fit(table, **options).stderr)
