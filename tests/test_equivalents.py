"""Each line of docs/equivalents.md, against the peer that it names."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model as peers
from sklearn.model_selection import KFold

import slopewise as sw

RNG = np.random.default_rng(0)
n = 200
X = RNG.normal(size=(n, 12)) + 0.5 * RNG.normal(size=(n, 1)) + 1
y = X[:, :4] @ [2, -1, 1, 0.5] + 3 + 1.5 * RNG.standard_t(3, n)
WEIGHTS = RNG.uniform(0.5, 3, n)
TIGHT = {"tol": 1e-12, "max_iter": 10**5}

weighted_or_not = pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])


def assert_same(model, peer, atol=1e-8):
    assert_allclose(model.coef, peer.coef_, atol=atol)
    assert_allclose(model.intercept, np.squeeze(peer.intercept_), atol=atol)


@weighted_or_not
def test_linear_regression(weights):
    assert_same(sw.fit(X, y, weights), peers.LinearRegression().fit(X, y, weights))


@weighted_or_not
def test_ridge(weights):
    total = n if weights is None else weights.sum()
    assert_same(sw.fit(X, y, weights, alpha=30 / total), peers.Ridge(30).fit(X, y, weights))


@weighted_or_not
def test_lasso(weights):
    model = sw.fit(X, y, weights, alpha=0.2, l1_ratio=1)
    peer = peers.Lasso(0.2, **TIGHT).fit(X, y, weights)
    assert_same(model, peer)
    assert_array_equal(model.coef == 0, peer.coef_ == 0)


@weighted_or_not
def test_elastic_net(weights):
    peer = peers.ElasticNet(0.2, l1_ratio=0.3, **TIGHT).fit(X, y, weights)
    assert_same(sw.fit(X, y, weights, alpha=0.2, l1_ratio=0.3), peer)


@pytest.mark.parametrize(
    ("peer", "l1_ratio"),
    [(peers.LassoCV(**TIGHT), 1), (peers.ElasticNetCV(l1_ratio=0.5, **TIGHT), 0.5)],
)
def test_lasso_and_elastic_net_cv(peer, l1_ratio):
    model = sw.fit(X, y, alpha="cv", l1_ratio=l1_ratio, cv=KFold(5), standardize_penalty=False)
    peer.fit(X, y)
    assert model.alpha == pytest.approx(peer.alpha_)
    assert_allclose(model.validation_curve.alphas, peer.alphas_)
    assert_allclose(model.validation_curve.fold_losses, peer.mse_path_, rtol=1e-6)
    assert_same(model, peer)


def test_ridge_cv():
    alphas = np.geomspace(0.1, 1000, 9)
    peer = peers.RidgeCV(alphas, store_cv_results=True).fit(X, y)
    curve = sw.path(X, y, alphas / (n - 1), alpha="cv", cv=n).validation_curve
    assert_allclose(curve.loss[::-1], peer.cv_results_.mean(axis=0))
    assert_same(sw.fit(X, y, alpha=curve.alpha * (n - 1) / n), peer)


def test_huber_regressor():
    peer = peers.HuberRegressor(epsilon=1.5, alpha=5, tol=1e-12, max_iter=1000).fit(X, y)
    model = sw.fit(X, y, loss="huber", delta=1.5 * peer.scale_, alpha=5 * peer.scale_ / n)
    assert_same(model, peer, 1e-4)


@weighted_or_not
def test_quantile_regressor(weights):
    peer = peers.QuantileRegressor(quantile=0.8, alpha=0.01).fit(X, y, weights)
    model = sw.fit(X, y, weights, loss="quantile", quantile=0.8, alpha=0.01, l1_ratio=1)
    assert_same(model, peer, 1e-4)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({}, {"alpha": 0.1}),
        ({"penalty": None}, {}),
        ({"penalty": "l1"}, {"alpha": 0.1, "l1_ratio": 1}),
        ({"penalty": "elasticnet", "l1_ratio": 0.3}, {"alpha": 0.1, "l1_ratio": 0.3}),
        ({"loss": "huber", "epsilon": 1.5}, {"alpha": 0.1, "loss": "huber", "delta": 1.5}),
        (
            {"loss": "epsilon_insensitive", "epsilon": 0.5},
            {"alpha": 0.1, "loss": "epsilon_insensitive", "epsilon": 0.5},
        ),
    ],
)
def test_sgd_regressor_heads_for_the_same_optimum(theirs, ours):
    steps = {"eta0": 0.1, "power_t": 0.55, "max_iter": 20_000, "tol": None, "random_state": 0}
    peer = peers.SGDRegressor(alpha=0.1, **steps, **theirs).fit(X - 1, y)
    assert_same(sw.fit(X - 1, y, **ours), peer, 0.01)


def test_sgd_regressor_takes_the_same_steps():
    steps = {"learning_rate": "constant", "eta0": 0.01, "max_iter": 3, "tol": None}
    peer = peers.SGDRegressor(penalty=None, shuffle=False, **steps).fit(X, y)
    model = sw.fit(X, y, method="sgd", learning_rate=0.01 / 2, sampling="sequential", max_epochs=3)
    assert_same(model, peer)


GROUPS = np.arange(n) % 40


@pytest.mark.parametrize(
    ("weights", "theirs", "ours"),
    [
        (None, {}, {}),
        (None, {"cov_type": "HC3"}, {"errors": "robust"}),
        (None, {"cov_type": "cluster", "cov_kwds": {"groups": GROUPS}}, {"cluster": GROUPS}),
        (WEIGHTS, {}, {}),
    ],
)
def test_statsmodels(weights, theirs, ours):
    design = sm.add_constant(X)
    peer = (sm.OLS(y, design) if weights is None else sm.WLS(y, design, weights)).fit(**theirs)
    model = sw.fit(X, y, weights, **ours)
    assert_allclose([model.intercept, *model.coef], peer.params)
    assert_allclose([model.intercept_stderr, *model.stderr], peer.bse)
    assert model.r2 == pytest.approx(peer.rsquared)
