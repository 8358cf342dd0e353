import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks

import slopewise as sw
from slopewise.options import FIELDS


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3)) * [1, 100, 0.01] + [0, 5000, 1]
    return X, X @ [1, 0.02, 50] + rng.normal(size=200)


@parametrize_with_checks([sw.GDRegressor(), sw.GDRegressor(alpha=1e-3)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_takes_every_option_of_fit():
    assert set(sw.GDRegressor().get_params()) == {*FIELDS, "warm_start"}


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
