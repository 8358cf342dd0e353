"""What a standardised penalty does to indicators, Booleans and constant columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import slopewise as sw
from slopewise.certify.bounds import ridge_bound
from slopewise.certify.lasso_gap import lasso_gap, support_gap
from slopewise.certify.robust_gap import DualityGap
from slopewise.inputs.loading import load_for
from slopewise.objective.losses import Huber, Squared
from tests.problems import problem_of

NO_INTERCEPT = {"fit_intercept": False, "standardize_penalty": True}


def with_constant(rows=200, width=3, value=2.0):
    rng = np.random.default_rng(0)
    X = np.c_[np.full(rows, value), rng.normal(3, 2, size=(rows, width))]
    return X, 1000 + X[:, 1] + rng.normal(size=rows)


def test_indicators_and_booleans_are_not_scaled():
    rng = np.random.default_rng(0)
    x, flag, shop = rng.normal(0, 9, 300), rng.random(300) < 0.1, rng.choice(list("abc"), 300)
    y = x + 3 * flag + (shop == "a") + rng.normal(size=300)
    frame = pd.DataFrame({"x": np.where(x > 12, np.nan, x), "flag": flag, "shop": shop, "y": y})
    options = {"target": "y", "terms": ["flag:shop", "x:flag"], "missing": "mean"}
    options["standardize_penalty"] = True
    model = sw.fit(frame, alpha=0.3, **options)
    X = load_for(model.design, frame).source.in_memory().features.to_array()
    X = X - X.mean(0)
    units = np.where(np.isin(model.feature_names, ["x", "x:flag"]), X.var(0), 1)
    best = np.linalg.solve(X.T @ X / 300 + 0.3 * np.diag(units), X.T @ y / 300)
    assert_allclose(model.coef, best, atol=1e-8)
    assert_allclose(sw.path(frame, alphas=[0.3], **options).coef[0], best, atol=1e-8)


def test_a_stream_leaves_indicators_unscaled_too(penguins):
    frame, options = pd.read_csv(penguins).dropna(), {"alpha": 0.3, "standardize_penalty": True}
    streamed = sw.Online(target="body_mass_g", **options).update(frame).model
    assert_allclose(streamed.coef, sw.fit(frame, target="body_mass_g", **options).coef, rtol=1e-6)


@pytest.mark.parametrize("shape", [(200, 3), (30, 100)])
@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_a_constant_column_is_spared_like_an_intercept(shape, l1_ratio, loss):
    (X, y), options = with_constant(*shape), {"l1_ratio": l1_ratio, "loss": loss}
    model = sw.fit(X, y, alpha=0.3, **options, **NO_INTERCEPT)
    usual = sw.fit(X[:, 1:], y, alpha=0.3, standardize_penalty=True, **options)
    assert (model.status, model.certified, model.intercept) == ("converged", True, 0)
    assert_allclose(model.coef, [usual.intercept / 2, *usual.coef], atol=1e-3)
    assert_allclose(sw.path(X, y, [0.3], **options, **NO_INTERCEPT).coef[0], model.coef, atol=1e-3)


@pytest.mark.parametrize("method", ["auto", "gd"])
def test_cross_validation_spares_a_constant_column(method):
    X, y = with_constant()
    model = sw.fit(X, y, alpha="cv", method=method, fit_intercept=False)
    usual = sw.fit(X[:, 1:], y, alpha="cv")
    assert model.alpha == pytest.approx(usual.alpha)
    assert_allclose(model.predict(X), usual.predict(X[:, 1:]), atol=1e-2)


@np.errstate(all="ignore")
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("loss", [Squared(), Huber(1.0)])
def test_no_bound_overlooks_an_unpenalised_feature(loss, l1_ratio):
    X, y = with_constant()
    X[:, 1:] -= X[:, 1:].mean(0)  # So only the constant's slope shows that it is misplaced.
    penalty = {
        "alpha": 0.3,
        "l1_ratio": l1_ratio,
        "standardize_penalty": True,
        "fit_intercept": False,
    }
    problem = problem_of(X, y, **penalty).with_loss(loss)
    robust = {} if problem.is_squared else {"loss": "huber", "delta": 1.0}
    best = sw.fit(X, y, alpha=0.3, l1_ratio=l1_ratio, **robust, **NO_INTERCEPT).params
    point = problem.measure(best - 0.1 * np.eye(1, 5))

    def slopes(block):
        return loss.slope(y - X @ point.params[0, :-1])

    if robust:
        bounds = [
            DualityGap(problem, factors).certify(point.params, slopes)[1]
            for factors in (False, True)
        ]
    elif l1_ratio:
        bounds = [lasso_gap(problem, point), support_gap(problem, point, None, 4)]
    else:
        bounds = [ridge_bound(problem)(point)]
    excess = point.loss - problem.measure(best).loss
    assert all(bound.excess >= 0.999 * excess or not bound.certified for bound in bounds)
