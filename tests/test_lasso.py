"""The lasso and the elastic net with `method="auto"`."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import ElasticNet

import slopewise as sw
from slopewise.certify.lasso_gap import lasso_gap, support_gap
from slopewise.linalg.quadratic_l1 import minimise_quadratic_l1
from tests.hard_cases import CASES, MUST_REJECT
from tests.problems import problem_of


def signals(rows, width, density=1.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, width)) + 0.5 * rng.normal(size=(rows, 1)) + 1
    X *= rng.random(X.shape) < density
    y = X[:, :12] @ rng.normal(size=12) + rng.normal(size=rows) + 3
    return (X if density == 1 else sparse.csr_array(X)), y


def assert_optimal(model, X, y, weights=None, tolerance=1e-6):
    """Check the conditions for an optimum, which hold only if the zeros are exact."""
    weights = np.ones(len(y)) if weights is None else weights
    residuals = (y - X @ model.coef - model.intercept) * weights / weights.sum()
    slopes = X.T @ residuals - model.alpha * (1 - model.l1_ratio) * model.coef
    slopes, used = slopes / (model.alpha * model.l1_ratio), model.coef != 0
    assert_allclose(slopes[used], np.sign(model.coef[used]), atol=tolerance)
    assert np.abs(slopes).max() <= 1 + tolerance
    assert abs(residuals.sum()) < 1e-9 if model.fit_intercept else model.intercept == 0
    assert (model.status, model.certified) == ("converged", True)


@pytest.mark.parametrize("rows", [5, 40])
def test_the_quadratic_solver_takes_singular_matrices_and_free_coefficients(rows):
    rng = np.random.default_rng(1)
    units = 10.0 ** rng.uniform(-6, 6, 32)
    A = rng.normal(size=(rows, 20))
    A = np.c_[A, A[:, :5], A[:, :6] + A[:, 6:12], np.zeros(rows)] * units
    start, l1 = rng.normal(size=32) / units, units * np.r_[0, np.ones(31)]
    target = 3 * rng.normal(size=rows)
    coef = minimise_quadratic_l1(A.T @ A, 2 * A.T @ (A @ start - target), start, l1)
    slopes = 2 * A.T @ (target - A @ coef) / units
    assert_allclose(slopes[coef != 0], (l1 / units * np.sign(coef))[coef != 0], atol=1e-9)
    assert (np.abs(slopes) <= 1 + 1e-9).all()
    assert coef[-1] == 0


@pytest.mark.parametrize("name", sorted(set(CASES) - MUST_REJECT))
def test_the_hard_cases_converge_at_any_strength(name):
    case = CASES[name]()
    plain = sw.fit(**case)
    for alpha, l1_ratio in [(1e-9, 1), (1e-3, 1), (1e-3, 0.5), (0.3, 1)]:
        model = sw.fit(**case, alpha=alpha, l1_ratio=l1_ratio)
        assert model.gap <= 1e-10
        assert model.certified
        # The unpenalised fit is one candidate, and nothing has a smaller squared error.
        penalty = 2 * l1_ratio * np.abs(plain.coef).sum() + (1 - l1_ratio) * plain.coef @ plain.coef
        slack = 1e-7 * model.history.loss[0]
        assert plain.mse - slack <= model.history.loss[-1] <= plain.mse + alpha * penalty + slack


@pytest.mark.parametrize(
    ("shape", "alpha", "factor"),
    [
        ((300, 40), 0.05, "dense"),
        ((60, 700), 1e-3, "working_set"),
        ((1600, 1500), 0.02, "working_set"),
        ((2000, 3000, 0.01), 2e-3, "diagonal"),
    ],
)
@pytest.mark.parametrize(("l1_ratio", "fit_intercept"), [(1, True), (0.5, False)])
def test_every_plan_reaches_the_optimum(shape, alpha, factor, l1_ratio, fit_intercept):
    X, y = signals(*shape)
    weights = np.random.default_rng(2).integers(0, 4, len(y))
    model = sw.fit(X, y, weights, alpha=alpha, l1_ratio=l1_ratio, fit_intercept=fit_intercept)
    assert model.stage.factor == factor
    assert_optimal(model, X, y, weights, 1e-6 if l1_ratio == 1 else 1e-2)
    assert 0 < np.count_nonzero(model.coef) < X.shape[1]


def test_ill_conditioned_sparse_columns_fall_back_on_working_sets():
    X, y = signals(2000, 1000, 0.01)
    X = sparse.hstack([X, X + 1e-3 * signals(2000, 1000, 0.01, seed=1)[0]]).tocsr()
    model = sw.fit(X, y, alpha=2e-3, l1_ratio=1)
    assert model.stage.factor == "working_set"
    assert_optimal(model, X, y)


def test_a_table_with_a_large_category():
    rng = np.random.default_rng(3)
    x, shop = rng.normal(1e4, 50, 9000), rng.integers(0, 1800, 9000)
    y = 0.1 * x + 5 * (shop < 30) + rng.normal(size=9000)
    table = pl.DataFrame({"x": x, "shop": shop, "y": y})
    model = sw.fit(table, target="y", categorical=["shop"], alpha=1e-3, l1_ratio=1, tol=1e-15)
    levels = np.unique(shop, return_inverse=True)[1]
    X = sparse.hstack([x[:, None], sparse.csr_array((np.ones(9000), (np.arange(9000), levels)))])
    assert model.stage.factor == "working_set"
    assert_optimal(model, X.tocsr(), y, tolerance=1e-4)


@pytest.mark.parametrize("shape", [(200, 20), (60, 700), (2000, 3000, 0.01)])
def test_several_targets_are_separate_fits(shape):
    X, y = signals(*shape)
    Y = np.c_[y, 0.1 * y[::-1], np.full(len(y), 7.0)]
    together = sw.fit(X, Y, alpha=3e-3, l1_ratio=1)
    for k in range(3):
        assert_allclose(
            together.coef[k], sw.fit(X, Y[:, k], alpha=3e-3, l1_ratio=1).coef, atol=1e-6
        )


def test_a_standardised_penalty_is_a_raw_one_on_scaled_columns():
    X, y = signals(200, 20)
    X *= 10.0 ** np.arange(-10, 10)
    model = sw.fit(X, y, alpha=0.1, l1_ratio=0.7, standardize_penalty=True)
    peer = ElasticNet(alpha=0.1, l1_ratio=0.7, tol=1e-13, max_iter=10**5).fit(X / X.std(axis=0), y)
    assert_allclose(model.coef * X.std(axis=0), peer.coef_, atol=1e-9)


@pytest.mark.parametrize("shape", [(200, 20), (60, 700)])
def test_a_strong_penalty_zeroes_everything_from_any_start(shape):
    X, y = signals(*shape)
    X[:, 3] = 2.0
    model = sw.fit(X, y, alpha=1e3, l1_ratio=1, coef_init="random")
    assert_array_equal(model.coef, 0)
    assert model.intercept == pytest.approx(y.mean())


@pytest.mark.parametrize("name", ["well_scaled", "full_one_hot", "more_columns_than_rows"])
@pytest.mark.parametrize("l1_ratio", [1, 0.5])
def test_no_gap_is_below_the_true_excess(name, l1_ratio):
    case, rng = CASES[name](), np.random.default_rng(4)
    best = sw.fit(**case, alpha=0.02, l1_ratio=l1_ratio)
    problem = problem_of(case["X"], case["y"], alpha=0.02, l1_ratio=l1_ratio)
    for size in 10.0 ** rng.uniform(-6, 0, 40):
        kept = (best.params != 0) | (rng.random(best.params.shape) < size)
        params = (best.params + size * rng.normal(size=best.params.shape)) * kept
        point = problem.measure(params * (rng.random(params.shape) > size / 2))
        excess = point.loss[0] - best.history.loss[-1] - 1e-14
        assert excess <= support_gap(problem, point, None, 1000).excess[0]
        assert excess <= lasso_gap(problem, point).excess[0]


def test_small_fits_load_nothing_heavy():
    script = (
        "import sys, slopewise as sw\n"
        "X, y = sw.make_data(100, [1, 0, 2])\n"
        "sw.fit(X, y, alpha=0.1, l1_ratio=1), sw.fit(X, y, alpha='cv'), sw.path(X, y, l1_ratio=1)\n"
        "assert not {'numba', 'scipy', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
