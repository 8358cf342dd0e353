"""Bounds, `positive` and `penalty_factor`, against SciPy's solvers."""

import json

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from scipy.optimize import linprog, lsq_linear, minimize, nnls
from typer.testing import CliRunner

import slopewise as sw
from slopewise.cli import app

LOWER = np.array([0, 0, -np.inf, 0.5, -1, -np.inf, 0.25, -np.inf])
UPPER = np.array([np.inf, 0.3, -0.2, 2, 1e9, np.inf, 0.25, 0])
FACTORS = np.array([0, 1, 2, 0.5, 1, 0, 1, 3])
PENALTIES = [(0, 0), (0.1, 0), (0.1, 0.5), (0.1, 1)]


def data(rows=120, width=8, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, width)) + 0.7 * rng.normal(size=(rows, 1)) + 1
    return X, X[:, :8] @ rng.normal(size=8) + 3 + rng.standard_t(4, rows)


def objective(X, y, coef, intercept, alpha, l1_ratio, factors, loss="squared"):
    r = np.abs(y - X @ coef - intercept)
    losses = {"squared": r * r, "huber": np.where(r < 1, r * r, 2 * r - 1), "quantile": r}
    penalty = 2 * l1_ratio * np.abs(coef) + (1 - l1_ratio) * coef**2
    return losses[loss].mean() + alpha * (factors * penalty).sum()


def optimum(X, y, alpha, l1_ratio, factors, lower, upper, loss="squared"):
    """Split each coefficient into its positive and negative parts, which makes it smooth."""
    rows, width = X.shape
    factors, lower, upper = (np.broadcast_to(x, width) for x in (factors, lower, upper))
    ends = np.c_[np.r_[lower, -upper], np.r_[upper, -lower]].clip(0)
    ends, A = [*ends, (None, None)], np.c_[X, -X, np.ones(rows)]
    l1 = np.r_[factors, factors, 0] * 2 * alpha * l1_ratio
    l2 = np.r_[factors, factors, 0] * alpha * (1 - l1_ratio)
    if loss == "quantile":
        cost, A = np.r_[l1, np.full(2 * rows, 1 / rows)], np.c_[A, np.eye(rows), -np.eye(rows)]
        return linprog(cost, A_eq=A, b_eq=y, bounds=ends + [(0, None)] * 2 * rows).fun

    def value_and_gradient(w):
        r = y - A @ w
        u = r.clip(-1, 1) if loss == "huber" else r
        return u @ (2 * r - u) / rows + l1 @ w + l2 @ w**2, l1 + 2 * l2 * w - 2 * u @ A / rows

    stop = {"ftol": 0, "gtol": 1e-11, "maxiter": 5000}
    start = np.zeros(A.shape[1])
    return minimize(value_and_gradient, start, jac=True, bounds=ends, options=stop).fun


def check(X, y, alpha=0, l1_ratio=0, factors=1, lower=-np.inf, upper=np.inf, **options):
    """Fit, and see that the result is within its bounds and as good as its gap says."""
    loss = options.get("loss", "squared")
    options |= {"delta": 1} if loss == "huber" else {}
    dense = X.toarray() if sparse.issparse(X) else X
    penalty = {"alpha": alpha, "l1_ratio": l1_ratio}
    penalty["penalty_factor"] = np.broadcast_to(factors, X.shape[1])
    model = sw.fit(X, y, bounds=(lower, upper), **penalty, **options)
    assert model.certified
    assert ((lower <= model.coef) & (model.coef <= upper)).all()
    found = objective(dense, y, model.coef, model.intercept, alpha, l1_ratio, factors, loss)
    best = optimum(dense, y, alpha, l1_ratio, factors, lower, upper, loss)
    assert found - best <= (model.gap + 1e-11) * found + 1e-12
    return model


def test_positive_is_nonnegative_least_squares():
    X, y = data(300, 60)
    model, expected = sw.fit(X, y, positive=True, fit_intercept=False), nnls(X, y)[0]
    assert model.certified
    assert model.gap < 1e-10
    np.testing.assert_allclose(model.coef, expected, atol=1e-10)
    assert ((model.coef == 0) == (expected == 0)).all()


def test_bounds_are_met_exactly_in_any_units():
    (X, y), units = data(), 10.0 ** np.arange(-4, 4)
    upper = np.where(LOWER == UPPER, 0.7, UPPER)
    ends = np.r_[LOWER, -np.inf], np.r_[upper, np.inf]
    expected = lsq_linear(np.c_[X, np.ones(len(X))], y, ends, "bvls")
    model = sw.fit(X * units, y, bounds=(LOWER / units, upper / units))
    np.testing.assert_allclose(model.coef * units, expected.x[:-1], atol=1e-10)
    is_at_bound = (model.coef == LOWER / units) | (model.coef == upper / units)
    assert (is_at_bound == (expected.active_mask[:-1] != 0)).all()


@pytest.mark.parametrize("is_bounded", [False, True])
@pytest.mark.parametrize(
    ("loss", "alpha", "l1_ratio"),
    [(loss, *penalty) for loss in ("squared", "huber") for penalty in PENALTIES]
    + [("quantile", 0, 0), ("quantile", 0.1, 1)],
)
def test_every_loss_and_penalty(loss, alpha, l1_ratio, is_bounded):
    ends = (LOWER, UPPER) if is_bounded else ()
    for seed in range(3):
        model = check(*data(seed=seed), alpha, l1_ratio, FACTORS, *ends, loss=loss)
        assert model.status == "converged"
        if is_bounded:
            distance = np.abs(model.coef - [LOWER, UPPER]).min(axis=0)
            assert ((distance == 0) | (distance > 1e-7)).all()


@pytest.mark.parametrize("loss", ["squared", "huber", "quantile"])
def test_collinear_and_constant_columns(loss):
    X, y = data()
    X = np.c_[X, X[:, :4], X[:, 0] - X[:, 1], np.full(len(X), 2.0)]
    lower = np.r_[np.zeros(13), 1]
    model = check(X, y, lower=lower, loss=loss)
    assert model.status == "converged"
    assert model.coef[-1] == 1
    assert check(X, y, 0.1, 1, np.r_[FACTORS, np.zeros(6)], loss=loss).status == "converged"


@pytest.mark.parametrize("lower", [0, -np.inf])
@pytest.mark.parametrize(("alpha", "l1_ratio"), PENALTIES)
@pytest.mark.parametrize("is_sparse", [False, True])
def test_more_columns_than_rows(is_sparse, alpha, l1_ratio, lower):
    X, y = data(50, 130)
    X = sparse.csr_array(X * (X > 2.2)) if is_sparse else X
    factors = np.r_[FACTORS, np.ones(122)]
    assert check(X, y, alpha, l1_ratio, factors, lower).status == "converged"


@pytest.mark.parametrize("loss", ["huber", "quantile"])
def test_a_robust_loss_with_more_columns_than_rows(loss):
    X, y = data(30, 520)
    model = check(X, y, 0.1, 1, np.r_[FACTORS, np.ones(512)], 0, loss=loss)
    assert (model.status, model.stage.factor) == ("converged", "working_set")
    assert check(X, y, lower=0, upper=0.002, loss=loss).status == "converged"


def test_the_barrier_does_not_drive_coefficients_far_from_a_bound():
    X, y = data(6, 80)
    lower, upper = np.tile([[0, -np.inf, -np.inf, 0], [np.inf, 1e6, np.inf, 1e6]], 20)
    assert np.abs(check(X, y, lower=lower, upper=upper, loss="quantile").coef).max() < 1e3


@pytest.mark.parametrize("method", ["gd", "momentum", "adam", "minibatch", "sgd", "svrg"])
def test_named_methods_project_their_steps(method):
    X, y = data()
    model = check(X, y, 0.1, 0, FACTORS, LOWER, UPPER, method=method)
    assert model.status == "converged"
    assert ((model.history.coef >= LOWER) & (model.history.coef <= UPPER)).all()
    assert check(X, y, lower=0, method=method, max_steps=2, tol=None).gap > 1e-4


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize(("loss", "width"), [("squared", 8), ("squared", 130), ("huber", 8)])
def test_a_path_has_the_single_fits(loss, width, l1_ratio):
    X, y = data(60, width)
    options = {"loss": loss, "l1_ratio": l1_ratio, "standardize_penalty": False}
    options |= {"bounds": (0, 0.8), "penalty_factor": {"x0": 0, "x2": 3}}
    options |= {"delta": 1} if loss == "huber" else {}
    path = sw.path(X, y, [3, 1, 0.3, 0.1, 0.03], **options)
    assert path.gaps.max() < 1e-9
    for alpha, coef in zip(path.alphas, path.coef, strict=True):
        np.testing.assert_allclose(coef, sw.fit(X, y, alpha=alpha, **options).coef, atol=1e-5)


def test_a_path_starts_with_the_unpenalised_features_alone():
    X, y = data()
    path = sw.path(X, y, l1_ratio=1, penalty_factor=FACTORS)
    alone = sw.fit(X[:, FACTORS == 0], y).coef
    np.testing.assert_allclose(path.coef[0, FACTORS == 0], alone)
    assert np.abs(path.coef[0, FACTORS > 0]).max() < 1e-12 < np.abs(path.coef[1, FACTORS > 0]).max()


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_the_folds_keep_within_the_bounds(l1_ratio):
    (X, y), folds = data(), np.arange(120) % 3
    options = {"l1_ratio": l1_ratio, "positive": True, "penalty_factor": FACTORS}
    options["standardize_penalty"] = False
    model = sw.fit(X, y, alpha="cv", cv=folds, **options)
    fits = (sw.fit(X[folds != k], y[folds != k], alpha=model.alpha, **options) for k in range(3))
    errors = [(y - fit.predict(X))[folds == k] for k, fit in enumerate(fits)]
    curve = model.validation_curve
    assert curve.loss[curve.chosen] == pytest.approx(np.mean(np.square(errors)))


def test_each_target_keeps_within_the_bounds():
    X, y = data()
    Y, options = np.c_[y, -y], {"positive": True, "standardize_penalty": True}
    model = sw.fit(X, Y, alpha="cv", alpha_per_target=True, **options)
    for coef, target, alpha in zip(model.coef, Y.T, model.alpha, strict=True):
        np.testing.assert_allclose(coef, sw.fit(X, target, alpha=alpha, **options).coef, atol=1e-8)


@pytest.fixture
def table():
    X, y = data()
    shop = np.array(["a", "b", "c"])[np.arange(len(y)) % 3]
    return pl.DataFrame({"price": X[:, 0], "size": X[:, 1], "shop": shop, "y": X[:, 0] + y / 9})


def test_a_table_names_features_and_columns(table, tmp_path):
    bounds = {"price": (None, 0), "shop[b]": (1, 2), "shop": (0, 0)}
    model = sw.fit(table, target="y", bounds=bounds)
    coef = dict(zip(model.feature_names, model.coef, strict=True))
    assert (coef["price"], coef["shop[b]"], coef["shop[c]"]) == (0, 1, 0)
    assert np.isnan(model.stderr).all()
    model.save(tmp_path / "model.json")
    loaded = sw.load(tmp_path / "model.json")
    np.testing.assert_array_equal(loaded.bounds, model.bounds)
    lines = {line.split()[0]: line for line in str(loaded.summary()).splitlines() if line.strip()}
    assert "at upper bound" in lines["price"]
    assert "bound" not in lines["size"]
    with pytest.raises(sw.InputError, match="cannot be updated"):
        sw.Online.resume(loaded)
    regressor = sw.GDRegressor(bounds=bounds).fit(table.drop("y"), table["y"])
    np.testing.assert_allclose(regressor.expanded_coef_, model.coef)


def test_absorbed_effects_are_free(table):
    options = {"target": "y", "bounds": {"price": (None, 0.5)}}
    absorbed, plain = sw.fit(table, absorb="shop", **options), sw.fit(table, **options)
    np.testing.assert_allclose(absorbed.coef, plain.coef[:2])
    assert absorbed.coef[0] == 0.5


def test_the_shell(table, tmp_path):
    table.write_csv(file := tmp_path / "table.csv")
    flags = "--target y --positive --bounds price=:0.5 --alpha 1 --penalty-factor price=0 --json"
    result = CliRunner().invoke(app, ["fit", str(file), *flags.split()])
    options = {"bounds": {"price": (0, 0.5)}, "alpha": 1, "penalty_factor": {"price": 0}}
    expected = sw.fit(table, target="y", positive=True, **options).coef
    np.testing.assert_allclose(list(json.loads(result.stdout)["coef"].values()), expected)


def test_a_comparison_measures_against_the_bounded_optimum():
    X, y = data()
    best = sw.fit(X, y, positive=True).coef
    comparison = sw.compare(X, y, ["gd", "momentum"], positive=True)
    np.testing.assert_allclose(comparison.exact.coef, best)
    np.testing.assert_allclose(comparison.models["gd"].coef, best, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": (1, 0)}, "'x0' contradict"),
        ({"bounds": {"x3": (None, -1)}, "positive": True}, "'x3' contradict"),
        ({"bounds": {"x9": (0, 1)}}, "no feature"),
        ({"bounds": {"x1": 0}}, "a pair"),
        ({"bounds": ([0, 0], None)}, "each of 8 features"),
        ({"bounds": (np.nan, None)}, "NaN"),
        ({"alpha": 1, "penalty_factor": {"x1": -1}}, "at least 0"),
        ({"penalty_factor": FACTORS}, "without alpha"),
        ({"positive": True, "alpha": "cv", "cv": "loo"}, "bounds"),
        ({"positive": True, "method": "gd", "precondition": "full"}, "bounds"),
        *(({"positive": True, "method": name}, "bounds") for name in ("cg", "lbfgs", "exact")),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(sw.InputError, match=message):
        sw.fit(*data(), **options)


@pytest.mark.parametrize(
    "option", [{"positive": True}, {"bounds": (0, 1)}, {"penalty_factor": FACTORS}]
)
def test_what_cannot_honour_them_refuses(option, table):
    (X, y), option = data(), option | {"alpha": 1}
    for call in (
        lambda: sw.Online(**option),
        lambda: sw.GDRegressor(**option).partial_fit(X, y),
        lambda: sw.stability(X, y, **option),
        lambda: sw.rolling(X, y, window=20, **option),
        lambda: sw.fit_groups(table, by="shop", target="y", **option),
    ):
        with pytest.raises(sw.InputError, match=next(iter(option))):
            call()
