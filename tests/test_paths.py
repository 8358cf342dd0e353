"""Many strengths solved and proved together."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import slopewise as sw
from slopewise.certify.lasso_gap import stack_gaps
from slopewise.objective.penalties import Penalty
from slopewise.problem.problem import Problem
from slopewise.problem.stack import Stack
from slopewise.solvers.coordinate_descent import CoordinateDescent
from slopewise.solvers.gram_path import path_by_signs, path_by_updates
from slopewise.solvers.penalty_path import PathSolver
from slopewise.solvers.ridge_path import PrincipalComponents
from tests.hard_cases import CASES, MUST_REJECT
from tests.problems import problem_of
from tests.test_lasso import signals


def assert_stationary(slopes, coef, l1, lower=-np.inf, upper=np.inf, atol=1e-7):
    """No coefficient gains by moving either way. `slopes` is the gradient of the smooth part."""
    upwards = slopes + l1 * np.where(coef < 0, -1, 1)
    downwards = -slopes + l1 * np.where(coef > 0, -1, 1)
    assert ((lower <= coef) & (coef <= upper)).all()
    assert upwards[coef < upper].min() > -atol
    assert downwards[coef > lower].min() > -atol


@pytest.mark.parametrize("shape", [(100, 14), (300, 60), (20, 300), (60, 700), (600, 5000, 0.01)])
@pytest.mark.parametrize(("l1_ratio", "fit_intercept"), [(1, True), (0.5, False)])
def test_every_strength_is_optimal_without_a_fit_of_its_own(
    shape, l1_ratio, fit_intercept, monkeypatch
):
    monkeypatch.delattr(PathSolver, "solve")
    X, y = signals(*shape)
    if sparse.issparse(X):  # A column far from zero is stored less a typical value.
        X = sparse.hstack([X, 3 + 0.1 * np.cos(y[:, None])]).tocsr()
    Y, weights = np.c_[y, y[::-1]], np.arange(len(y)) % 4
    top = np.abs(X.T @ (y - y.mean())).max() / len(y)
    alphas = top * np.r_[np.geomspace(2, 0.3, 12), 0.05]
    options = {"l1_ratio": l1_ratio, "fit_intercept": fit_intercept}
    result = sw.path(X, Y, alphas, sample_weight=weights, **options)
    assert result.gaps.max() <= 1e-10
    for alpha, coef, intercept in zip(alphas, result.coef, result.intercept, strict=True):
        residuals = (Y - X @ coef.T - intercept).T * weights / weights.sum()
        slopes = (1 - l1_ratio) * coef - residuals @ X / alpha
        assert_stationary(slopes, coef, l1_ratio, atol=1e-7 if l1_ratio == 1 else 1e-2)


@pytest.mark.parametrize("name", sorted(set(CASES) - MUST_REJECT))
def test_the_hard_cases_have_proved_paths(name):
    case, alphas = CASES[name](), np.geomspace(1, 1e-4, 5)
    for l1_ratio in (0, 1):
        assert sw.path(**case, alphas=alphas, l1_ratio=l1_ratio).gaps.max() <= 1e-10


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_no_gap_of_a_stack_is_below_the_true_one(l1_ratio):
    (X, y), rng, alphas = signals(50, 20), np.random.default_rng(0), np.geomspace(1, 0.01, 30)
    best = sw.path(X, y, alphas, l1_ratio=l1_ratio).params[:, 0]
    params = best * (1 + 10 ** rng.uniform(-5, 0, (30, 1)) * rng.normal(size=best.shape))
    params *= rng.random(best.shape) > 0.01

    def objective(params):
        coef = params[:, :-1]
        penalty = (2 * l1_ratio * np.abs(coef) + (1 - l1_ratio) * coef**2).sum(axis=1)
        return np.mean((y - coef @ X.T - params[:, -1:]) ** 2, axis=1) + alphas * penalty

    problem = problem_of(X, y, alpha=1, l1_ratio=l1_ratio)
    with np.errstate(all="ignore"):
        gaps = stack_gaps(problem, Stack.of(problem, np.zeros(30, int), params), alphas)
    assert (gaps >= 1 - objective(best) / objective(params)).all()


@pytest.mark.parametrize("rows", [15, 200])
@pytest.mark.parametrize("ridge", [0, 0.5])
def test_the_active_set_takes_repeated_columns_free_ones_and_limits(rows, ridge):
    X, y = signals(rows, 60)
    X = np.c_[X, X[:, :5], np.zeros(rows)]
    gram, correlation, l1 = X.T @ X / rows, y @ X / rows, 1.0 * (np.arange(66) % 20 > 0)
    limits = np.tile([[-np.inf, 0, -0.1, 0.05, -1, -np.inf], [np.inf, 9, 0.1, 1, -0.02, 0]], 11)
    alphas, unlimited = np.geomspace(10, 1e-3, 20), np.repeat([[-np.inf], [np.inf]], 66, axis=1)
    for follow, ends in [(path_by_updates, limits), (path_by_signs, unlimited)]:
        terms = np.vstack([correlation, l1, ridge * l1, ends])
        path = follow(gram, terms, np.zeros(66).clip(*ends), alphas)
        for alpha, coef in zip(alphas, path, strict=True):
            slopes = 2 * (gram @ coef - correlation + alpha * ridge * l1 * coef)
            assert_stationary(slopes[:-1], coef[:-1], alpha * l1[:-1], *ends[:, :-1])


def test_coordinate_descent_takes_free_columns_and_limits(monkeypatch):
    X, y = signals(600, 3000, 0.01)
    limits = np.tile([[-np.inf, 0, -0.1, 0.001], [np.inf, 9, 0.1, 1]], 750)
    monkeypatch.setattr(Problem, "limits", limits)
    penalty = Penalty(1.0, 1.0, np.r_[np.arange(3000) % 100 > 0, 0.0])
    problem, alphas = problem_of(X, y).with_penalty(penalty), np.array([0.03, 0.01])
    found = CoordinateDescent(problem).solve(np.zeros((2, 3000)), np.zeros(2, int), alphas, 1e-10)
    used = problem.scale[:-1] > 0
    for alpha, coef in zip(alphas, found, strict=True):
        residuals = y - X @ coef
        slopes = (residuals - residuals.mean()) @ X * (-2 / len(y))
        assert_stationary(slopes[used], coef[used], alpha * penalty.l1[:-1][used], *limits[:, used])


def test_a_spectrum_leaves_some_columns_unpenalised():
    X, y = signals(50, 14)
    units = np.r_[np.arange(14) % 3, 0.0]
    problem = problem_of(X, y).with_moments().with_penalty(Penalty(1.0, 0.0, units))
    centred = X - X.mean(axis=0)
    exact = np.linalg.solve(centred.T @ centred + 50 * 0.3 * np.diag(units[:-1] ** 2), y @ centred)
    assert_allclose(PrincipalComponents.of(problem).coef(np.array([0.3]), np.array([0]))[0], exact)


def test_few_candidates_among_sparse_columns_take_three_passes():
    X, y = signals(4000, 5000, 0.01)
    model = sw.fit(X, y, alpha=np.abs(X.T @ (y - y.mean())).max() / len(y) / 3, l1_ratio=1)
    assert (model.status, model.passes) == ("converged", 3)
