"""Each line of docs/equivalents.md, against the peer that it names."""

import math
import os
import shutil
import subprocess

import numpy as np
import polars as pl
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


def test_positive_linear_regression():
    assert_same(sw.fit(X, y, positive=True), peers.LinearRegression(positive=True).fit(X, y))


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
    curve = sw.path(X, y, alphas / (n - 1), alpha="cv", cv="loo").validation_curve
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
        (None, {"cov_type": "HC1"}, {"errors": "hc1"}),
        (
            None,
            {"cov_type": "HAC", "cov_kwds": {"maxlags": 4, "use_correction": True}},
            {"errors": "hac", "lags": 4},
        ),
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


TABLE = pl.DataFrame(
    {
        **{f"x{j}": column for j, column in enumerate(X.T)},
        "y": y,
        "w": WEIGHTS,
        "g": RNG.choice(["A", "B", "C"], n),
        "firm": GROUPS % 20,
        "year": np.arange(n) // 20,
        "fold": np.arange(n) % 5 + 1,
    }
)


@pytest.fixture
def in_r(tmp_path):
    """Evaluate R expressions, with the table as `d`, and return the numbers of each."""
    if not (rscript := shutil.which(os.environ.get("RSCRIPT", "Rscript"))):
        pytest.skip("there is no Rscript on the path or in RSCRIPT")
    TABLE.write_csv(tmp_path / "d.csv")

    def evaluate(package, setup, expressions):
        script = [
            f'if (!require("{package}", quietly = TRUE)) quit()',
            'd <- read.csv("d.csv", stringsAsFactors = TRUE); x <- as.matrix(d[1:12]); y <- d$y',
            setup,
            *(f'cat(sprintf("%.17g", as.numeric({each})), "\\n")' for each in expressions),
        ]
        (tmp_path / "peer.R").write_text("\n".join(script))
        printed = subprocess.check_output([rscript, "--vanilla", "peer.R"], cwd=tmp_path, text=True)
        if not printed:
            pytest.skip(f"R has no package {package}")
        return [np.array(line.split(), float) for line in printed.splitlines()]

    return evaluate


def assert_as_in_r(in_r, package, setup, ours, **tolerance):
    for (expression, numbers), theirs in zip(ours.items(), in_r(package, setup, ours), strict=True):
        assert_allclose(np.ravel(numbers), theirs, err_msg=expression, **tolerance)


def params(model):
    return [model.intercept, *model.coef]


def test_lm(in_r):
    def fit(formula="y ~ x0 + g", **options):
        return sw.fit(TABLE, formula=formula, missing="complete", **options)

    m = fit()
    rows = m.diagnose(TABLE)
    ours = {
        "coef(m)": params(m),
        "coef(update(m, weights = w))": params(fit(weights="w")),
        "coef(update(m, subset = x0 > 0))": params(fit(where="x0 > 0")),
        "coef(lm(y ~ factor(year), d))": params(fit("y ~ C(year)")),
        'coef(lm(y ~ x0 + relevel(g, "B"), d))': params(fit(baseline={"g": "B"})),
        "coef(lm(y ~ poly(x0, 2, raw = TRUE), d))": params(fit("y ~ poly(x0, 2)")),
        "coef(lm(y ~ splines::bs(x0, df = 5), d))": params(fit("y ~ bs(x0, df=5)")),
        "fitted(lm(y ~ x0 + x1 * g, d))": fit("y ~ x0 + x1 * g").predict(TABLE),
        "confint(m)": m.to_frame().select("lower", "upper").to_numpy().T,
        "vcov(m)": m.covariance(),
        "anova(lm(y ~ x0, d), m)$F[2]": m.test("g").statistic,
        'predict(m, d, interval = "prediction")[, -1]': m.predict_interval(TABLE),
        'predict(m, d, interval = "confidence")[, -1]': m.predict_interval(TABLE, weight=math.inf),
        "hatvalues(m)": rows["leverage"],
        "rstudent(m)": rows["studentized"],
        "cooks.distance(m)": rows["cooks"],
        "c(AIC(m), BIC(m))": [m.aic + 2, m.bic + math.log(n)],
    }
    assert_as_in_r(in_r, "stats", "m <- lm(y ~ x0 + g, d)", ours)


def test_glmnet(in_r):
    def fit(**options):
        return params(sw.fit(X, y, **{"standardize_penalty": True, **options}))

    def path(**options):
        return sw.path(X, y, strengths, l1_ratio=1, standardize_penalty=True, **options)

    s, strengths, folds = np.std(y), 0.8 ** np.arange(20), TABLE["fold"].to_numpy() - 1
    k = 0.3 + (1 - 0.3) / s
    setup = """
        net <- function(...) coef(glmnet(x, y, ..., thresh = 1e-20))
        searched <- cv.glmnet(x, y, lambda = 0.8^(0:19), foldid = d$fold)
    """
    ours = {
        "net(lambda = 0.2)": fit(alpha=0.2, l1_ratio=1),
        "net(lambda = 0.2, alpha = 0)": fit(alpha=0.2 / s),
        "net(lambda = 0.2, alpha = 0.3)": fit(alpha=0.2 * k, l1_ratio=0.3 / k),
        "net(lambda = 0.2, standardize = FALSE)": fit(
            alpha=0.2, l1_ratio=1, standardize_penalty=False
        ),
        "net(lambda = 0.2, lower.limits = -0.5, upper.limits = 1)": fit(
            alpha=0.2, l1_ratio=1, bounds=(-0.5, 1)
        ),
        "net(lambda = 0.2, penalty.factor = 0:11)": fit(
            alpha=0.2, l1_ratio=1, penalty_factor=np.arange(12) / 5.5
        ),
        "net(lambda = 0.8^(0:19))[-1, ]": path().coef,
        "searched$lambda.min": path(alpha="cv", cv=folds).validation_curve.alpha,
        "searched$lambda.1se": path(alpha="cv1se", cv=folds).validation_curve.alpha,
    }
    assert_as_in_r(in_r, "glmnet", setup, ours, atol=1e-7)


def test_quantreg(in_r):
    m = sw.fit(TABLE, formula="y ~ x0 + x1", loss="quantile", quantile=0.8, errors="robust")
    setup = "m <- rq(y ~ x0 + x1, tau = 0.8, data = d)"
    coef, stderr = in_r("quantreg", setup, ["coef(m)", 'coef(summary(m, se = "ker"))[, 2]'])
    assert_allclose(params(m), coef, atol=1e-4)
    assert_allclose([m.intercept_stderr, *m.stderr], stderr, rtol=0.15)


def test_fixest(in_r):
    def fit(**options):
        return sw.fit(TABLE, formula="y ~ x0 + x1 | firm + year", **options)

    def table(**options):
        model = fit(**options)
        return [model.coef, model.stderr]

    setup = """
        m <- feols(y ~ x0 + x1 | firm + year, d)
        table <- function(...) coeftable(feols(y ~ x0 + x1 | firm + year, d, ...))[, 1:2]
    """
    ours = {
        'table(vcov = "iid")': table(),
        'table(vcov = "hetero")': table(errors="hc1"),
        "table(cluster = ~firm)": table(cluster="firm"),
        "table(cluster = ~firm + year)": table(cluster=["firm", "year"]),
        'table(vcov = "iid", weights = ~w)': table(weights="w"),
        'r2(m, "wr2")': fit().within_r2,
        "fixef(m)$firm - mean(fixef(m)$firm)": fit().effects("firm")["effect"],
    }
    assert_as_in_r(in_r, "fixest", setup, ours, atol=1e-6)
