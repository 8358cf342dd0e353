"""Standard errors, tests and intervals, against statsmodels, SciPy and NIST."""

import json
import pickle
from functools import reduce

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from typer.testing import CliRunner

import slopewise as sw
from slopewise.cli import app
from slopewise.inference import distributions, estimation, group_sums
from slopewise.sources.memory import MemorySource
from slopewise.sources.source import add

KINDS = ["classical", "robust", "clustered"]


def sample(rows=300, width=4, seed=0):
    """Columns in different units, uneven noise, weights and clusters."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, width))
    groups = rng.integers(40, size=rows)
    noise = rng.standard_normal(rows) * (1 + np.abs(X[:, 0])) + rng.standard_normal(40)[groups]
    y = X @ rng.standard_normal(width) / 4 + noise + 3
    return X * np.geomspace(0.1, 10, width) + 1, y, rng.uniform(0.2, 5, rows), groups


def ours(X, y, kind, groups=None, weights=None, **options):
    options |= {"cluster": groups} if kind == "clustered" else {"errors": kind}
    return sw.fit(X, y, weights, **options)


def theirs(design, y, kind, groups=None, weights=None):
    weights = np.ones(len(y)) if weights is None else weights
    fit = sm.WLS(y, design, weights).fit
    if kind == "clustered":
        return fit(cov_type="cluster", cov_kwds={"groups": groups}, use_t=True)
    return fit(cov_type="HC3", use_t=True) if kind == "robust" else fit()


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def errors_of(model):
    return model.to_frame()["stderr"].to_numpy()


def assert_same_intervals(model, expected, new, design, weight=1.0):
    ends = expected.get_prediction(design, weights=weight).conf_int(obs=True, alpha=0.1)
    assert_allclose(np.column_stack(model.predict_interval(new, 0.9)), ends, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("constant", ["intercept", "none", "column"])
def test_everything_matches_statsmodels(kind, is_weighted, constant):
    X, y, weights, groups = sample()
    weights = weights if is_weighted else np.ones(len(y))
    design = X if constant == "none" else with_ones(X)
    X = X if constant == "intercept" else design
    given = weights if is_weighted else None
    model = ours(X, y, kind, groups, given, fit_intercept=constant == "intercept")
    expected = theirs(design, y, kind, groups, weights)

    table = [expected.params, expected.bse, expected.tvalues, expected.pvalues]
    assert_allclose(model.to_frame(0.9).drop("name"), np.c_[*table, expected.conf_int(0.1)], 1e-9)
    assert_allclose(model.stderr, expected.bse[-X.shape[1] :], rtol=1e-9)
    inference = model.inference
    assert_allclose([model.aic, model.bic], [expected.aic, expected.bic], rtol=1e-10)
    assert_allclose(inference.r2, expected.rsquared, rtol=1e-9)
    assert_allclose(inference.adjusted_r2, expected.rsquared_adj, rtol=1e-9)
    assert_allclose(inference.f_test.value, expected.fvalue, rtol=1e-9)
    assert_allclose(inference.f_test.p, expected.f_pvalue, rtol=1e-8)
    assert_same_intervals(model, expected, X[:20], design[:20], weights.mean())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_many_blocks_and_several_targets(kind, layout):
    X, y, weights, groups = sample(80_000, 12)
    groups, Y = groups + 40 * (np.arange(len(y)) % 300), np.c_[y, 1e4 * y**2]
    model = ours(layout(X), Y, kind, groups, weights)
    lower, upper = model.predict_interval(layout(X))
    for k in range(2):
        expected = theirs(with_ones(X), Y[:, k], kind, groups, weights)
        assert_allclose([model.intercept_stderr[k], *model.stderr[k]], expected.bse, rtol=1e-9)
        assert_allclose(model.inference.f_test.value[k], expected.fvalue, rtol=1e-8)
        ends = expected.get_prediction(with_ones(X), weights=weights.mean()).conf_int(obs=True)
        assert_allclose(upper[:, k] - lower[:, k], ends[:, 1] - ends[:, 0], rtol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_weights_are_relative_and_zero_leaves_a_row_out(kind):
    X, y, weights, groups = sample()
    kept = groups > 5
    model = ours(X, y, kind, groups, 1e6 * weights * kept)
    expected = ours(X[kept], y[kept], kind, groups[kept], weights[kept])
    assert_allclose(model.to_frame().drop("name"), expected.to_frame().drop("name"), rtol=1e-9)
    assert_allclose(model.predict_interval(X), expected.predict_interval(X), rtol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_units_and_offsets_change_nothing(kind):
    X, y, _, groups = sample()
    X, units = np.round(X * 1024), np.array([1e-100, 1, 1, 1e100])
    moved = (X + np.array([0, 1e11, 0, 0])) * units
    model, expected = ours(moved, y * 1e50, kind, groups), ours(X, y, kind, groups)
    assert_allclose(model.stderr * units, expected.stderr * 1e50, rtol=1e-8)


def test_an_infinite_weight_gives_the_interval_of_the_mean():
    X, y, *_ = sample()
    ends = sm.OLS(y, with_ones(X)).fit().get_prediction().conf_int()
    assert_allclose(np.transpose(sw.fit(X, y).predict_interval(X, weight=np.inf)), ends, 1e-9)


def test_an_unseen_level_gets_an_interval_as_wide_as_the_levels_differ():
    noise = np.random.default_rng(0).standard_normal(300)
    model = sw.fit(pd.DataFrame({"kind": list("abc") * 100}), np.tile([0, 50, 100], 100) + noise)
    with pytest.warns(sw.DataWarning, match="not seen"):
        lower, upper = model.predict_interval(pd.DataFrame({"kind": ["a", "new"]}))
    assert_allclose((upper - lower) / 2, [2, 1.97 * np.std([0, 50, 100])], rtol=0.05)


def test_nist_certified_errors(shared_data):
    for name, known in json.loads((shared_data / "nist" / "certified.json").read_text()).items():
        table = np.genfromtxt(shared_data / "nist" / f"{name}.csv", delimiter=",", names=True)
        y, X = table["y"], np.column_stack([table[x] for x in table.dtype.names if x != "y"])
        X = X ** np.arange(1, known["degree"] + 1) if X.shape[1] == 1 else X
        model = sw.fit(X, y, fit_intercept=known["intercept"])
        tolerance = 1e-7 if name == "Filip" else 1e-9
        certified = np.array(known["stderr"], float)
        rounding = 0 if certified.any() else 1e-14  # Two sets are exact but for their input's.
        assert_allclose(errors_of(model), certified, tolerance, rounding, err_msg=name)
        assert_allclose(model.inference.r2, float(known["r2"]), tolerance, err_msg=name)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("closeness", [1e-3, 5e-5, 1e-7])
def test_nearly_collinear_columns_keep_their_digits(kind, closeness):
    X, y, _, groups = sample()
    blended = np.c_[X[:, :3], X[:, 2] + closeness * X[:, 3] / 10]
    expected = theirs(with_ones(X), y, kind, groups).bse[-1] * 10 / closeness
    assert_allclose(ours(blended, y, kind, groups).stderr[-1], expected, rtol=1e-8)


@pytest.mark.parametrize("kind", KINDS)
def test_only_identified_coefficients_get_errors(kind):
    X, y, _, groups = sample()
    padded = np.c_[X, 2 * X[:, 0], np.full(len(y), 7.0)]
    model, expected = ours(padded, y, kind, groups), theirs(with_ones(X), y, kind, groups)
    known = [expected.bse[0], np.nan, *expected.bse[2:], np.nan, np.nan]
    assert_allclose(errors_of(model), known, rtol=1e-9)
    assert_allclose(model.inference.f_test.value, expected.fvalue, rtol=1e-9)
    assert_same_intervals(model, expected, padded, with_ones(X))
    assert np.isnan(model.predict_interval(padded + np.eye(6)[0])).all()
    assert "not identified" in " ".join(model.summary().split())
    assert np.isnan(ours(np.c_[X, X[:, 0] + 1], y, kind, groups).intercept_stderr)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"alpha": 0.1}, "penalised"),
        ({"errors": None}, "turned them off"),
        ({"method": "gd", "max_steps": 1, "tol": None}, "not converged"),
        ({"method": "minibatch", "tol": 1e-2}, "not converged closely enough"),
        ({"loss": "huber"}, "errors='robust' asks"),
        ({"loss": "epsilon_insensitive"}, "only for the squared"),
    ],
)
def test_a_fit_without_errors_says_why(options, reason):
    X, y, *_ = sample()
    model = sw.fit(X, y, **options)
    assert np.isnan([model.intercept_stderr, *model.stderr, *errors_of(model)]).all()
    assert reason in " ".join(model.summary().split())
    with pytest.raises(sw.InputError, match=reason):
        model.predict_interval(X)


def test_errors_that_were_asked_for_are_never_dropped_in_silence():
    X, y, *_ = sample()
    for rows, options, reason in [
        (300, {"alpha": 1, "errors": "robust"}, "penalised"),
        (5, {"errors": "robust"}, "no degrees of freedom"),
        (300, {"cluster": np.zeros(300)}, "one cluster"),
    ]:
        with pytest.warns(sw.DataWarning, match=reason):
            assert np.isnan(sw.fit(X[:rows], y[:rows], **options).stderr).all()
    with pytest.raises(sw.InputError, match="need loss='squared'"):
        sw.fit(X, y, loss="quantile", errors="classical")


@pytest.mark.parametrize("method", ["gd", "cg", "exact"])
def test_any_method_that_converges_gets_errors(method):
    X, y, *_ = sample()
    assert_allclose(sw.fit(X, y, method=method).stderr, sw.fit(X, y).stderr, rtol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_an_exact_fit_has_no_uncertainty(kind):
    X = np.arange(8.0)
    for y in (2 * X + 1, np.ones(8)):
        model = ours(X, y, kind, X % 4)
        assert_allclose(model.predict_interval(X), [y, y], atol=1e-12)
        assert "nan" not in model.summary()
        assert "show only rounding" in model.summary()


def test_a_row_of_leverage_one_spoils_no_other_error():
    X, y, *_ = sample()
    model = sw.fit(np.c_[X, np.arange(len(y)) == 0], y, errors="robust")
    rest = theirs(with_ones(X[1:]), y[1:], "robust")
    assert_allclose(errors_of(model)[:-1], rest.bse, rtol=1e-9)
    own = rest.get_prediction(with_ones(X[:1])).var_pred_mean + rest.scale
    assert_allclose(model.stderr[-1] ** 2, own, rtol=1e-9)
    assert "leverage of one" in model.summary()


def test_few_clusters_give_errors_but_no_joint_test():
    X, y, _, groups = sample()
    model = sw.fit(X, y, cluster=groups % 3)
    assert_allclose(errors_of(model), theirs(with_ones(X), y, "clustered", groups % 3).bse, 1e-9)
    assert np.isnan(model.inference.f_test.value)
    assert "only 3 clusters" in model.summary()
    assert np.isnan(sw.fit(groups % 2, y, cluster=groups % 2).stderr)


def test_wide_data_gets_errors_when_asked():
    X, y, *_ = sample(12_000, 600)
    X, y = X - 1, y - 3
    unasked = sw.fit(X, y)
    assert "another pass" in unasked.why_no_errors
    design = with_ones(X)
    inverse = np.linalg.inv(design.T @ design)
    influence = design @ inverse
    residuals = y - design @ (y @ influence)
    left_out = residuals / (1 - np.vecdot(influence, design))
    robust = np.linalg.norm(influence * left_out[:, None], axis=0)
    assert_allclose(errors_of(sw.fit(X, y, errors="robust")), robust, rtol=1e-9)


def test_requests_that_are_too_large_are_refused(monkeypatch):
    X = sparse.random_array((20_000, 10_000), density=1e-4, rng=0, format="csr")
    with pytest.raises(sw.InputError, match="limit is 8,192"):
        sw.fit(X, np.arange(20_000.0), errors="classical")
    X, y, _, groups = sample()
    monkeypatch.setattr(group_sums, "MAX_GROUP_SUMS", 60)
    with pytest.raises(sw.InputError, match="over 10 labels"):
        sw.fit(X, y, cluster=groups)
    monkeypatch.setattr(estimation, "MAX_KEPT_UNASKED", 4)
    model = sw.fit(X, y)
    assert_array_equal(model.stderr, sw.fit(X, y, errors="classical").stderr)
    with pytest.raises(sw.InputError, match="errors='classical'"):
        model.predict_interval(X)


@pytest.mark.parametrize("kind", [*KINDS, "nested"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_an_absorbed_category_gives_the_errors_of_its_dummies(kind, fit_intercept, thresholds):
    X, y, weights, groups = sample(3000, 2)
    levels = np.arange(len(y)) % 100
    is_nested = kind == "nested"
    kind, groups = ("clustered", levels // 2) if is_nested else (kind, groups)
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "level": [f"{k:03}x" for k in levels]})
    thresholds(narrow_width=10)
    thresholds(little_work=0)
    model = ours(table, y, kind, groups, weights, fit_intercept=fit_intercept)
    assert model.stage.factor == "absorbed"
    dummies = np.eye(100)[levels]
    design = with_ones(np.c_[X, dummies[:, 1:]]) if fit_intercept else np.c_[X, dummies]
    expected = theirs(design, y, kind, groups, weights)
    if is_nested:  # The 99 nested levels do not count in k.
        expected.cov_params_default *= (3000 - 102) / (3000 - 3)
    assert_allclose(errors_of(model), expected.bse, rtol=1e-8)
    assert_same_intervals(model, expected, table, design, weights.mean())
    covariance = model.covariance()
    is_known = ~np.isnan(covariance)
    assert is_known.all() or (kind == "clustered" and is_known[:2].all())
    assert_allclose(covariance[is_known], expected.cov_params()[is_known], rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize("kind", KINDS[1:])
def test_the_work_on_a_block_can_be_sent_to_another_process(kind, monkeypatch):
    def by_pickle(source, function, min_rows=1):
        source.passes += 1
        sent, whole = pickle.loads(pickle.dumps(function)), source.in_memory()
        results = (sent(whole.take(slice(start, start + 7))) for start in range(0, whole.rows, 7))
        return reduce(add, (pickle.loads(pickle.dumps(result)) for result in results))

    X, y, weights, groups = sample()
    weights[:30] = 0
    expected = ours(X, y, kind, groups, weights)
    monkeypatch.setattr(MemorySource, "sum", by_pickle)
    assert_allclose(ours(X, y, kind, groups, weights).stderr, expected.stderr, rtol=1e-10)


@pytest.mark.parametrize("kind", KINDS)
def test_a_streamed_file_gives_the_same_errors(kind, tmp_path):
    X, y, weights, groups = sample(150_000, 3)
    table = pd.DataFrame(X, columns=list("abc")).assign(y=y, w=weights, g=groups)
    paths = [tmp_path / f"{k}.parquet" for k in range(3)]
    for k, path in enumerate(paths):
        table[k::3].to_parquet(path, index=False)
    options = {"cluster": "g"} if kind == "clustered" else {"errors": kind, "drop": "g"}
    model = sw.fit(paths, target="y", weights="w", **options)
    assert_allclose(errors_of(model), theirs(with_ones(X), y, kind, groups, weights).bse, 1e-9)
    assert_allclose(model.aic, theirs(with_ones(X), y, kind, groups, weights).aic, 1e-10)
    assert model.passes == 1 + (kind != "classical")


@pytest.mark.parametrize("kind", KINDS)
def test_dask_partitions_give_the_same_errors_and_lazy_intervals(kind):
    da = pytest.importorskip("dask.array")
    X, y, _, groups = sample()
    lazy_X, lazy_y, lazy_groups = (da.from_array(x, (70, 4)[: x.ndim]) for x in (X, y, groups))
    model, expected = ours(lazy_X, lazy_y, kind, lazy_groups), ours(X, y, kind, groups)
    assert_allclose(model.stderr, expected.stderr, rtol=1e-9)
    ends = [end.compute() for end in model.predict_interval(lazy_X)]
    assert_allclose(ends, expected.predict_interval(X), rtol=1e-9)


@pytest.mark.parametrize("level", [0, 1, 95, np.nan, "0.9", None])
def test_a_bad_level_is_refused(level):
    X, y, *_ = sample()
    with pytest.raises(sw.InputError, match="between 0 and 1"):
        sw.fit(X, y).predict_interval(X, level)


@pytest.mark.parametrize("df", [1, 2, 5, 30, 199, 201, 10**4, 10**6, 10**9])
def test_the_distributions_match_scipy(df):
    values = [0, 1e-9, 0.1, 0.9, 1, 1.1, 1.7, 1.8, 3, 10, 30, np.inf, np.nan]
    tails = [distributions.t_tails(-value, df) for value in values]
    assert_allclose(tails, 2 * stats.t.sf(values, df), rtol=1e-8)
    for tested in (2, 7, 500, 100_000):
        tails = [distributions.f_tail(value, tested, df) for value in values]
        assert_allclose(tails, stats.f.sf(values, tested, df), rtol=1e-6, atol=1e-250)
    for level in (0.01, 0.5, 0.95, 0.999999):
        assert_allclose(distributions.t_margin(level, df), stats.t.isf((1 - level) / 2, df), 1e-9)


@pytest.mark.parametrize("flags", [[], ["--errors", "robust"], ["--cluster", "year"]])
def test_errors_and_intervals_from_the_shell(flags, penguins, tmp_path):
    def run(*arguments):
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)

    options = {flags[0][2:]: flags[1]} if flags else {}
    model, path = sw.fit(penguins, target="body_mass_g", **options), tmp_path / "model.json"
    fitted = run("fit", penguins, "--target", "body_mass_g", "--json", "-o", path, *flags)
    assert list(json.loads(fitted.stdout)["stderr"].values()) == model.stderr.tolist()
    run("predict", path, penguins, "--interval", 0.8, "-o", tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv")
    assert list(written) == ["prediction", "lower", "upper"]
    assert_allclose(written.T, [model.predict(penguins), *model.predict_interval(penguins, 0.8)])
    refused = run("predict", path, penguins, "--interval", 95)
    assert (refused.exit_code, refused.stdout) == (2, "")
