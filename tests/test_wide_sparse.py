"""Sparse data with thousands of columns: hashed text, and proofs that invert nothing."""

import copy
import pickle
from functools import partial

import numpy as np
import pytest
from scipy import sparse

import slopewise as sw
from slopewise.io.arrays import as_block
from slopewise.linalg.blocked_cholesky import blocked_inverse_root
from slopewise.linalg.threaded import product
from slopewise.matrix.compiled import DenseMatrix
from slopewise.problem.least_curvature import proved_scaling
from slopewise.problem.problem import Problem
from slopewise.sources.memory import MemorySource


def words(rows, width, per_row, targets=()):
    rng = np.random.default_rng(0)
    share = 1 / np.arange(10, width + 10)
    columns = rng.choice(width, rows * per_row, p=share / share.sum())
    places = np.repeat(np.arange(rows), per_row), rng.permutation(width)[columns]
    X = sparse.csr_array((rng.exponential(size=len(columns)), places), (rows, width))
    return X, X @ rng.normal(size=(width, *targets)) + rng.normal(size=(rows, *targets)) + 3


def ridge_optimum(X, y, alpha, weights, fit_intercept):
    """Solve on the rows' side, densely."""
    shares, used = weights / weights.sum(), np.unique(X.indices)
    values = X[:, used].toarray()
    mean, target_mean = shares @ values * fit_intercept, shares @ y * fit_intercept
    values -= mean
    gram = values @ values.T + np.diag(alpha / shares)
    coef = np.zeros((X.shape[1], *y.shape[1:]))
    coef[used] = values.T @ np.linalg.solve(gram, y - target_mean)
    return coef.T, target_mean - mean @ coef[used]


@pytest.mark.parametrize(("fit_intercept", "targets"), [(True, ()), (False, ()), (True, (2,))])
def test_ridge_on_hashed_text_is_exact(fit_intercept, targets):
    X, y = words(700, 2**17, 20, targets)
    weights = np.random.default_rng(1).uniform(0.2, 2, 700)
    model = sw.fit(X, y, weights, alpha=1e-3, fit_intercept=fit_intercept)
    coef, intercept = ridge_optimum(X, y, 1e-3, weights, fit_intercept)
    assert (model.stage.factor, model.certified) == ("common_columns", True)
    assert model.gap <= 1e-10
    np.testing.assert_allclose(model.coef, coef, atol=1e-4)
    np.testing.assert_allclose(model.intercept, intercept, atol=1e-4)
    np.testing.assert_array_equal(model.history.coef[-1], model.coef)


@pytest.mark.parametrize(
    "options", [{}, {"alpha": 0.1, "l1_ratio": 1}, {"alpha": "cv"}, {"loss": "huber", "alpha": 0.1}]
)
def test_unused_columns_change_nothing(options):
    narrow, y = words(400, 30, 6)
    narrow = sparse.hstack([narrow, narrow[:, :1], np.ones((400, 1))], "csr")
    used = np.arange(32) * 600 + 7
    X = sparse.csr_array((narrow.data, used[narrow.indices], narrow.indptr), (400, 20_000))
    model, expected = sw.fit(X, y, **options), sw.fit(narrow, y, **options)
    np.testing.assert_allclose(model.coef[used], expected.coef, atol=1e-6)
    assert np.count_nonzero(model.coef) == np.count_nonzero(model.coef[used])
    assert model.collinear == tuple(used[list(expected.collinear)])
    assert model.constant == tuple(np.setdiff1d(np.arange(20_000), used[:-1]))
    np.testing.assert_array_equal(model.identified[used], expected.identified)
    assert "Constant columns" in model.summary()


def test_a_bad_value_is_named_by_its_own_column():
    X, y = words(300, 50_000, 5)
    X.data[0] = np.nan
    with pytest.raises(sw.InputError, match=f"NaN in column {X.indices[0]} of X, at row 0"):
        sw.fit(X, y, alpha=1)


def test_a_model_of_hashed_text_is_stored_without_its_zeros(tmp_path):
    X, y = words(300, 2**16, 10)
    model = sw.fit(X, y, alpha=1e-3)
    assert len(pickle.dumps(model)) < model.params.nbytes / 2
    model.save(tmp_path / "model.json")
    assert (tmp_path / "model.json").stat().st_size < 3 * model.params.nbytes
    for other in (
        pickle.loads(pickle.dumps(model)),
        copy.copy(model),
        sw.load(tmp_path / "model.json"),
    ):
        np.testing.assert_array_equal(other.params, model.params)
        np.testing.assert_array_equal(other.history.coef, model.history.coef)
        np.testing.assert_array_equal(other.curvature.variance, model.curvature.variance)
        assert other.constant == model.constant


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("distance", [1, 0.1, 0.02, 1e-3, 0])
def test_the_proved_curvature_lies_below_the_true_one(distance, fit_intercept):
    X, y = words(4000, 600, 12)
    X = sparse.hstack([X, X[:, [5]] + distance * X[:, [6]].sqrt()], "csr")
    weights = np.random.default_rng(1).uniform(0, 2, 4000)
    problem = Problem.of(MemorySource(as_block(X, y, weights)), fit_intercept=fit_intercept)
    scale = problem.scale[:-1]
    least = np.linalg.eigvalsh(problem.with_moments().covariance / np.outer(scale, scale))[0]
    factor = proved_scaling(problem)
    assert (factor is None) == (least < 1e-4)
    assert factor is None or 0 < factor.share < least


@pytest.mark.parametrize(("is_collinear", "factor"), [(False, "diagonal"), (True, "dense")])
def test_thousands_of_columns_are_proved_without_a_penalty(is_collinear, factor):
    X, y = words(20_000, 2100, 10)
    X = sparse.hstack([X, X[:, : 1 * is_collinear]], "csr")
    model = sw.fit(X, y)
    assert (model.stage.factor, model.certified, model.status) == (factor, True, "converged")
    assert len(model.collinear) == 2 * is_collinear
    assert model.mse == pytest.approx(sw.fit(X, y, method="exact").mse, rel=1e-10)


def test_products_and_factors_on_threads_agree_with_numpy():
    values = np.random.default_rng(0).normal(size=(900, 600))
    gram = product(values.T, values)
    close = partial(np.testing.assert_allclose, atol=1e-10)
    close(gram, values.T @ values)
    root = blocked_inverse_root(gram)
    close(root @ gram @ root.T, np.eye(600))
    assert blocked_inverse_root(gram - 100 * np.eye(600)) is None


@pytest.mark.parametrize(("width", "targets", "dtype"), [(600, 1, np.int16), (40, 500, float)])
def test_a_wide_gram_matrix_has_the_same_bits_on_any_threads(width, targets, dtype, monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 99, (900, width)).astype(dtype), rng.normal(size=(900, targets))
    whole, grams = DenseMatrix(X), []
    for count in (1, 2, 11):
        monkeypatch.setattr("slopewise.core.threads.available", partial(int, count))
        grams.append(whole.gram(y, np.zeros(width + targets), None))
        np.testing.assert_array_equal(grams[-1], grams[0])
    columns = np.column_stack([X, y, np.ones(900)])
    np.testing.assert_allclose(grams[0], columns.T @ columns, atol=1e-8)
