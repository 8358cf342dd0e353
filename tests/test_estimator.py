import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import config_context
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks

import slopewise as sw
from slopewise.options import OPTIONS


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3)) * [1, 100, 0.01] + [0, 5000, 1]
    return X, X @ [1, 0.02, 50] + rng.normal(size=200)


@parametrize_with_checks([sw.GDRegressor(), sw.GDRegressor(alpha=1e-3)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_takes_every_option_of_fit():
    assert set(sw.GDRegressor().get_params()) == {*OPTIONS, "warm_start"}


def test_matches_ridge(data):
    X, y = data
    ours, ridge = sw.GDRegressor(alpha=0.1).fit(X, y), Ridge(0.1 * len(y)).fit(X, y)
    np.testing.assert_allclose(ours.coef_, ridge.coef_, rtol=1e-8)
    assert ours.intercept_ == pytest.approx(ridge.intercept_)
    assert ours.n_iter_ >= 1
    assert ours.model_.certified


def test_searches_in_a_pipeline_and_pickles(data):
    X, y = data
    pipeline = make_pipeline(PolynomialFeatures(2), sw.GDRegressor())
    search = GridSearchCV(pipeline, {"gdregressor__alpha": [1e-6, 1e9]}).fit(X, y)
    assert search.best_params_ == {"gdregressor__alpha": 1e-6}
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


def test_warm_start_goes_on_from_the_last_fit(data):
    X, y = data
    options = {"learning_rate": 0.05, "precondition": "scale"}
    twice = sw.GDRegressor(warm_start=True, max_steps=10, **options).fit(X, y).fit(X, y)
    once = sw.GDRegressor(max_steps=20, **options).fit(X, y)
    np.testing.assert_allclose(twice.coef_, once.coef_)


def test_reads_a_frame_with_categories(penguins):
    frame = pd.read_csv(penguins).dropna()
    X, y = frame.drop(columns="body_mass_g"), frame["body_mass_g"]
    regressor = sw.GDRegressor().fit(X, y)
    assert list(regressor.feature_names_in_) == list(X.columns)
    assert "species[Gentoo]" in regressor.model_.feature_names
    assert regressor.score(X, y) > 0.87


def test_a_failed_fit_changes_nothing(data):
    X, y = data
    regressor = sw.GDRegressor().fit(X, y)
    before = regressor.predict(X)
    with pytest.raises(sw.InputError, match="NaN"):
        regressor.fit(np.full((200, 5), np.nan), y)
    np.testing.assert_array_equal(regressor.predict(X), before)


@pytest.fixture
def shops():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"sex": rng.choice(["f", "m"], 600), "shop": rng.choice([*"abcde"], 600)})
    X = X.assign(id=rng.normal(size=600), signal=rng.normal(size=600), noise=rng.normal(size=600))
    y = 10 * X.signal - 2 * (X.sex == "m") + 5 * (X.shop == "c") + 0.1 * rng.normal(size=600)
    return X, y


@pytest.mark.parametrize("alpha", [0, 1e-6])
def test_coefficients_follow_the_input_columns(shops, alpha):
    X, y = shops
    regressor = sw.GDRegressor(drop="id", alpha=alpha).fit(X, y)
    # Two in five of the pairs of different shops hold "c".
    np.testing.assert_allclose(regressor.coef_, [-2, 5 * 0.4**0.5, 0, 10, 0], rtol=0.06, atol=0.02)
    expanded = dict(zip(regressor.expanded_feature_names_, regressor.expanded_coef_, strict=True))
    assert expanded["shop[c]"] - expanded["shop[b]"] == pytest.approx(5, abs=0.05)
    chosen = SelectFromModel(regressor, max_features=2, threshold=0).fit(X, y)
    assert list(chosen.get_feature_names_out()) == ["shop", "signal"]


def test_coefficients_reproduce_the_predictions_on_numbers(shops):
    X, y = shops[0][["id", "signal", "noise"]], shops[1]
    regressor = sw.GDRegressor(features=["noise", "signal"]).fit(X, np.c_[y, -y])
    np.testing.assert_allclose(X @ regressor.coef_.T + regressor.intercept_, regressor.predict(X))
    with pytest.warns(UserWarning, match="feature names"):
        np.testing.assert_allclose(regressor.predict(X.to_numpy()), regressor.predict(X))


def test_a_column_is_credited_with_its_terms():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"income": rng.uniform(4e4, 6e4, 2000), "bowl": rng.normal(size=2000)})
    X["arm"], X["dose"] = rng.choice(["a", "b"], 2000), rng.normal(size=2000)
    y = X.bowl**2 - 5 * np.log(X.income) + 2 * X.dose * (X.arm == "b") + rng.normal(0, 0.01, 2000)
    regressor = sw.GDRegressor(terms=["log(income)", "bowl^2", "arm:dose"]).fit(X, y)
    np.testing.assert_allclose(abs(regressor.coef_), [1e-4, 2**0.5, 2, 2**0.5], rtol=0.1)
    assert regressor.coef_[0] < 0 < regressor.coef_[3]


def test_elimination_works_with_gaps(shops):
    X, y = shops[0][["id", "signal", "noise"]], shops[1]
    X = X.mask(np.arange(X.size).reshape(X.shape) % 50 == 0)
    chosen = RFE(sw.GDRegressor(missing="mean"), n_features_to_select=1).fit(X, y)
    assert list(chosen.get_feature_names_out()) == ["signal"]


@pytest.mark.filterwarnings("ignore::slopewise.DataWarning")
@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error"])
@pytest.mark.parametrize(
    "options", [{}, {"missing": "mean"}, {"terms": "signal^2"}, {"loss": "huber"}]
)
def test_a_search_works_with_gaps_and_unseen_levels(shops, options, scoring):
    X, y = shops
    X.loc[::50, "signal"], X.loc[0, "shop"] = np.nan, "new"
    grid = {"alpha": [1000, 0.001, 0], "l1_ratio": [0.5]}
    search = GridSearchCV(sw.GDRegressor(**options), grid, scoring=scoring, cv=2).fit(X, y)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert search.best_params_["alpha"] < 1


@pytest.mark.parametrize("levels", [2, 600])
def test_a_gap_is_predicted_as_the_column_s_mean(levels):
    x = np.random.default_rng(0).normal(5, 1, 3000)
    X = pd.DataFrame({"x": x, "shop": pd.Categorical(np.arange(3000) % levels)})
    regressor = sw.GDRegressor(alpha=1e-6).fit(X, 3 * x)
    assert regressor.predict(X[:1].assign(x=np.nan)) == pytest.approx(3 * x.mean(), rel=1e-4)
    with pytest.raises(sw.InputError, match="row 0"):
        regressor.set_params(missing="error").fit(X, 3 * x).predict(X[:1].assign(x=np.nan))


def test_a_score_leaves_out_rows_with_no_target(shops):
    X, y = shops
    assert cross_val_score(sw.GDRegressor(), X, y.mask(y.index % 60 == 0), cv=2).min() > 0.99


@pytest.mark.parametrize(
    "kind", [lambda X: X.to_dict("list"), lambda X: X.to_dict("records"), pl.from_pandas]
)
def test_other_tables_work_as_a_pandas_frame_does(shops, kind):
    X, y = shops
    ours, expected = sw.GDRegressor().fit(kind(X), y), sw.GDRegressor().fit(X, y)
    assert list(ours.feature_names_in_) == list(X)
    np.testing.assert_allclose(ours.coef_, expected.coef_)
    np.testing.assert_allclose(ours.predict(kind(X)), expected.predict(X))
    assert ours.score(kind(X), y) == pytest.approx(expected.score(X, y))


def test_a_table_may_hold_its_target(shops, tmp_path):
    X, y = shops
    X.assign(y=y).to_csv(file := tmp_path / "shops.csv", sep=";", index=False)
    on_frame = sw.GDRegressor(target="y").fit(X.assign(y=y))
    on_file = sw.GDRegressor(target="y", separator=";").fit(file)
    np.testing.assert_allclose(on_file.predict(file), on_frame.predict(X))
    np.testing.assert_allclose(on_file.coef_, on_frame.coef_[:-1])
    assert on_file.score(file) > 0.99


def test_table_options_carry_through_partial_and_warm_fits(shops):
    X, y = shops
    options = {"drop": "id", "terms": "signal^2"}
    whole = sw.GDRegressor(warm_start=True, **options).fit(X, y).fit(X, y)
    for begin in "fit", "partial_fit":
        regressor = getattr(sw.GDRegressor(**options), begin)(X[:300], y[:300])
        regressor = pickle.loads(pickle.dumps(regressor)).partial_fit(X[300:], y[300:])
        np.testing.assert_allclose(regressor.predict(X), whole.predict(X), atol=1e-6)


def test_skops_saves_a_fit_on_a_frame(shops):
    skops = pytest.importorskip("skops.io")
    X, y = shops
    regressor = sw.GDRegressor(terms="signal:sex").fit(X, y)
    loaded = skops.loads(skops.dumps(regressor), trusted=[sw.GDRegressor])
    np.testing.assert_array_equal(loaded.predict(X), regressor.predict(X))
    np.testing.assert_array_equal(loaded.coef_, regressor.coef_)


@pytest.mark.parametrize("options", [{"alpha": "cv"}, {}])
def test_groups_are_routed_to_a_fit_that_splits_its_rows(data, options):
    (X, y), groups = data, np.arange(200) % 20
    with config_context(enable_metadata_routing=True):
        found = cross_validate(
            sw.GDRegressor(**options),
            X,
            y,
            cv=GroupKFold(2),
            params={"groups": groups},
            return_estimator=True,
            return_indices=True,
        )
    rows = found["indices"]["train"][0]
    expected = sw.fit(X[rows], y[rows], **options, groups=groups[rows] if options else None)
    np.testing.assert_array_equal(found["estimator"][0].coef_, expected.coef)


def test_groups_are_never_ignored(data):
    with pytest.raises(sw.InputError, match="groups has no meaning"):
        sw.GDRegressor().fit(*data, groups=np.arange(200))
    with pytest.raises(sw.InputError, match="not to both"):
        sw.GDRegressor(alpha="cv", groups="shop").fit(*data, groups=np.arange(200))


def test_partial_fit_refuses_a_change_of_features():
    table = {"x": [1.0, 2, 3, 5], "z": [0.0, 1, 0, 2]}
    regressor = sw.GDRegressor().partial_fit(table, [1, 2, 3, 4])
    with pytest.raises(sw.InputError, match="cannot change the features"):
        regressor.set_params(terms=["x^2"]).partial_fit(table, [1, 2, 3, 4])


def test_a_column_of_lists_has_a_coefficient_for_each_position():
    X = np.random.default_rng(0).normal(size=(40, 4))
    frame = pd.DataFrame({"a": X[:, 0], "emb": X[:, 1:3].tolist(), "b": X[:, 3]})
    np.testing.assert_allclose(sw.GDRegressor().fit(frame, X @ [1, 2, 3, 4]).coef_, [1, 2, 3, 4])
