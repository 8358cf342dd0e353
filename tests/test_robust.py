"""The Huber, quantile and epsilon-insensitive losses, against optima found by other means."""

import json
import subprocess
import sys
from functools import partial

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import slopewise as sw
from benchmarks.harness import added_memory
from slopewise.certify.robust_gap import DualityGap, slope_range
from slopewise.core import threads
from slopewise.io.arrays import as_block
from slopewise.matrix.base import ArrayMatrix
from slopewise.matrix.compiled import DenseMatrix
from slopewise.objective.losses import EpsilonInsensitive, Huber, Quantile
from slopewise.problem.problem import Problem
from slopewise.problem.robust_terms import curvature_terms, gap_sums, slope_sums
from slopewise.solvers import automatic
from slopewise.solvers.automatic import plan_for
from slopewise.solvers.robust.hessian_savings import HessianSavings
from slopewise.sources.block import Block
from slopewise.sources.memory import MemorySource
from slopewise.sources.shared_passes import SharedSource
from tests.hard_cases import CASES, MUST_REJECT
from tests.problems import problem_of
from tests.robust_oracles import best_known, objective

HUBER, MEDIAN = {"loss": "huber"}, {"loss": "quantile"}
UPPER = {"loss": "quantile", "quantile": 0.9}
TUBE = {"loss": "epsilon_insensitive", "epsilon": 0.3}
LOSSES = pytest.mark.parametrize("loss", [HUBER, UPPER, TUBE], ids=lambda loss: loss["loss"])
PENALTIES = {
    "none": {},
    "ridge": {"alpha": 0.02},
    "lasso": {"alpha": 0.02, "l1_ratio": 1},
    "net": {"alpha": 0.02, "l1_ratio": 0.5},
}
VALID = [name for name in CASES if name not in MUST_REJECT]


def heavy_tails(rows, width, signals=3):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, width)) + rng.normal(size=(rows, 1))
    y = X[:, :signals] @ rng.normal(size=signals) + 2 + rng.standard_t(2, rows)
    return X * rng.uniform(0.5, 2, width) + 3, y


def sparse_rows(rows, width, per_row=8):
    rng = np.random.default_rng(0)
    columns = (width ** rng.random(rows * per_row)).astype(np.int32) - 1
    places = np.arange(rows, dtype=np.int32).repeat(per_row), columns
    X = sparse.csr_array((rng.exponential(size=len(columns)), places), (rows, width))
    return X, X @ rng.normal(size=width) + rng.standard_t(3, rows)


def check(X, y, sample_weight=None, fit_intercept=True, within=1e-7, **options):
    """Fit, and see that no other solver gets lower than the gap allows."""
    model = sw.fit(X, y, sample_weight, fit_intercept=fit_intercept, **options)
    reached = objective(model, X, y, sample_weight)
    excess = reached - best_known(model, X, y, sample_weight)
    rounding = 1e-12 * np.std(y) + 2 * np.spacing(np.abs(model.params).max())
    assert model.status == "converged"
    assert excess <= (min(model.gap, within) + 1e-9) * reached + rounding
    assert model.gap <= within or model.gap * reached <= 4 * rounding
    return model


@LOSSES
@pytest.mark.parametrize("name", VALID)
def test_hard_cases(name, loss):
    assert check(**CASES[name](), **loss).certified


@LOSSES
@pytest.mark.parametrize("name", VALID)
def test_hard_cases_with_a_penalty(name, loss):
    for penalty in PENALTIES.values():
        model = sw.fit(**CASES[name](), **loss, **penalty)
        assert (model.status, model.certified) == ("converged", True)


@LOSSES
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_every_loss_with_every_penalty(loss, penalty, fit_intercept):
    X, y = heavy_tails(60, 6)
    assert check(X, y, np.arange(60) % 4, fit_intercept, **loss, **PENALTIES[penalty]).certified


@LOSSES
@pytest.mark.parametrize("penalty", ["none", "lasso"])
def test_too_many_rows_to_hold(loss, penalty):
    model = check(*heavy_tails(9000, 5), **loss, **PENALTIES[penalty])
    assert model.stage.solver == "near_kinks"
    assert model.passes < 30


@pytest.mark.parametrize("quantile", [0.02, 0.5, 0.9])
def test_ties_and_rare_levels(quantile):
    rng = np.random.default_rng(0)
    levels = np.minimum(rng.geometric(0.4, 9000), 15) - 1
    y = np.maximum(np.round(levels % 3 + rng.normal(size=9000)) - 1, 0)
    model = check(np.eye(15)[levels], y, loss="quantile", quantile=quantile)
    assert len(model.collinear) == 15


def large_case(name):
    """Rows for which the Gram matrix is a poor Hessian, or a sample misses a column."""
    X, y = heavy_tails(16_000, 20)
    rng = np.random.default_rng(1)
    if name == "uneven noise":
        y = y * np.exp(X[:, 0] / 2)
    elif name == "leverage":
        X = np.exp(X)
    elif name == "rare columns":
        X[:, -3:] = rng.random((16_000, 3)) < 3e-4
    return X, y, rng.exponential(size=16_000).round() if name == "weights" else None


@pytest.mark.parametrize("loss", [HUBER, UPPER], ids=lambda loss: loss["loss"])
@pytest.mark.parametrize("penalty", ["none", "net"])
@pytest.mark.parametrize("name", ["plain", "weights", "uneven noise", "leverage", "rare columns"])
def test_cheaper_hessians_reach_the_same_optimum(name, penalty, loss, monkeypatch):
    X, y, weights = large_case(name)
    model = sw.fit(X, y, weights, **loss, **PENALTIES[penalty])
    assert (model.status, model.certified) == ("converged", True)
    assert model.passes < 45
    monkeypatch.setattr(HessianSavings, "of", lambda problem: HessianSavings())
    exact = sw.fit(X, y, weights, **loss | model.loss._asdict(), **PENALTIES[penalty])
    excess = objective(model, X, y, weights) / objective(exact, X, y, weights) - 1
    assert -1e-10 <= excess <= model.gap + 1e-14


def test_the_kernels_agree_with_the_array_formulas():
    X, y = heavy_tails(203, 5)
    weights, params, shift = np.arange(203) % 3.0, np.ones((1, 6)), X.mean(axis=0)
    for loss in (Huber(0.7), Quantile(0.8), EpsilonInsensitive(0.3)):
        for leverages in (None, 1 + weights):
            results = []
            for matrix in (ArrayMatrix(X), DenseMatrix(X), DenseMatrix(np.asfortranarray(X))):
                block = Block(matrix, y[:, None], weights)
                r, sums = slope_sums(block, loss, params, shift, 0.9, leverages)
                curvature = curvature_terms(block, loss, r, 0.9, leverages, 0.1)
                gaps = gap_sums(block, loss, r, loss.slope(r + 1), 1e-3)
                results.append(np.hstack([r, sums[0], *curvature, gaps]))
            assert np.array(results[1:]) == pytest.approx(np.array(results[:1] * 2), abs=1e-10)


def shops(rows, levels):
    """A table with many rare shops, each in one region."""
    X, y = heavy_tails(rows, 3)
    shop = (levels ** np.random.default_rng(1).random(rows)).astype(int)
    table = pl.DataFrame(X).with_columns(shop=shop.astype(str), region=(shop % 3).astype(str))
    return table, y + np.sin(shop)


@LOSSES
@pytest.mark.parametrize("rows", [400, 9000])
@pytest.mark.parametrize("options", [{}, {"alpha": 1e-3}, {"fit_intercept": False}], ids=str)
def test_absorbing_a_category_changes_no_optimum(loss, rows, options, thresholds):
    table, y = shops(rows, 80)
    weights, options = np.arange(rows) % 4, options | loss | {"categorical": ["shop", "region"]}
    whole = sw.fit(table, y, weights, **options)
    thresholds(min_absorbed_levels=10)
    model = sw.fit(table, y, weights, **options)
    assert (whole.stage.factor, model.stage.factor) == ("dense", "absorbed")
    assert (model.status, model.certified) == ("converged", True)
    assert model.loss == pytest.approx(whole.loss, rel=1e-3)
    model = sw.fit(table, y, weights, **options | whole.loss._asdict())
    assert model.history.loss[-1] == pytest.approx(whole.history.loss[-1], rel=1e-9)


@LOSSES
@pytest.mark.parametrize("width", [50, 700])
def test_more_columns_than_rows(loss, width):
    X, y = heavy_tails(30, width)
    assert sw.fit(X, y, **loss).history.loss[-1] < 1e-10
    check(X, y, **loss, alpha=0.5)
    assert 0 < np.count_nonzero(check(X, y, **loss, alpha=0.05, l1_ratio=1).coef) < 30


@LOSSES
def test_lasso_on_100_000_sparse_columns(loss):
    model = check(*sparse_rows(200, 100_000), **loss, alpha=0.02, l1_ratio=1)
    assert model.certified
    assert 0 < np.count_nonzero(model.coef) < 200


@LOSSES
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("penalty", [{}, {"alpha": 1e-3}, {"alpha": 1e-3, "l1_ratio": 1}], ids=str)
def test_without_a_matrix_the_gap_covers_the_truth(loss, penalty, fit_intercept, thresholds):
    X, y = sparse_rows(1500, 520, 12)
    options = {
        **loss,
        **penalty,
        "fit_intercept": fit_intercept,
        "delta": 1 if loss is HUBER else None,
    }
    exact = sw.fit(X, y, **options)
    thresholds(max_factor_width=10, little_work=0, max_working_set=-1)
    model = sw.fit(X, y, np.ones(len(y)), **options)
    assert model.stage.solver in ("dual_ascent", "lbfgs")
    assert (model.status, model.certified) == ("converged", bool(penalty))
    assert 1 - objective(exact, X, y) / objective(model, X, y) <= model.gap + 1e-12
    assert model.gap <= (1e-10 if loss is HUBER and penalty else 1e-2)


@pytest.mark.parametrize("loss", [Huber(0.7), Quantile(0.8), EpsilonInsensitive(0.3)], ids=repr)
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("may_factor", [True, False])
def test_no_slopes_can_prove_too_much(loss, penalty, may_factor):
    X, y = heavy_tails(40, 3)
    name = {Huber: "huber", Quantile: "quantile"}.get(type(loss), "epsilon_insensitive")
    best = sw.fit(X, y, loss=name, **loss._asdict(), **PENALTIES[penalty])
    problem = problem_of(X, y, loss=name, **loss._asdict(), **PENALTIES[penalty])
    gap, rng = DualityGap(problem, may_factor), np.random.default_rng(0)
    for size in np.geomspace(1e-6, 1, 200):
        params = best.params + size * rng.normal(size=4)
        r = y - X @ params[0, :-1] - params[0, -1]
        slopes = np.clip(loss.slope(r) + size * rng.normal(size=40), *slope_range(loss))
        point, bound = gap.certify(params, lambda block, slopes=slopes: slopes)
        assert not bound.certified or point.loss - bound.excess <= objective(best, X, y)


@pytest.mark.parametrize("loss", [Huber(0.7), Quantile(0.8), EpsilonInsensitive(0.3)], ids=repr)
def test_the_baseline_is_never_above_the_best_constant(loss):
    X, y = heavy_tails(200, 3)
    best = loss.value(y - np.linspace(-10, 10, 4001)[:, None]).mean(axis=1).min()
    assert best / 4 < Problem.of(MemorySource(as_block(X, y)), loss=loss).baseline[0] <= best


@LOSSES
@pytest.mark.parametrize("rows", [200, 9000])
def test_a_large_alpha_zeroes_everything(loss, rows):
    X, y = heavy_tails(rows, 4)
    model = sw.fit(X, y, **loss, alpha=100, l1_ratio=1)
    assert not model.coef.any()
    assert model.history.loss[-1] == pytest.approx(sw.fit(0 * y, y, **loss).history.loss[-1])


@LOSSES
@pytest.mark.parametrize("rows", [1, 50, 9000])
def test_constant_and_exact_targets(loss, rows):
    X = heavy_tails(rows, 3)[0]
    for y in (np.zeros(rows), np.full(rows, 0.1), X @ [1, 2, 3] + 4):
        assert sw.fit(X, y, **loss).predict(X) == pytest.approx(y, abs=1e-9)


@LOSSES
@pytest.mark.parametrize("rows", [500, 9000])
def test_the_size_of_an_outlier_changes_nothing(loss, rows):
    X, y = heavy_tails(rows, 3)
    near, far = (sw.fit(X, y + size * (np.arange(rows) < 5), **loss) for size in (1e3, 1e13))
    assert far.params == pytest.approx(near.params, abs=1e-3)


@LOSSES
def test_ill_conditioned_columns(loss):
    rng = np.random.default_rng(0)
    x = rng.random(400)
    y = np.sin(6 * x) + rng.standard_t(2, 400)
    raw = sw.fit(x[:, None] ** np.arange(1, 12), y, **loss)
    orthogonal = sw.fit(np.polynomial.legendre.legvander(2 * x - 1, 11)[:, 1:], y, **loss)
    assert raw.history.loss[-1] == pytest.approx(orthogonal.history.loss[-1], rel=1e-6)


@LOSSES
def test_a_weight_of_two_is_a_repeated_row(loss):
    X, y = heavy_tails(101, 3)
    counts = np.arange(101) % 3
    repeated = sw.fit(X.repeat(counts, axis=0), y.repeat(counts), **loss)
    assert sw.fit(X, y, counts, **loss).params == pytest.approx(repeated.params, abs=1e-6)


def test_the_default_delta_is_that_of_statsmodels():
    import statsmodels.api as sm

    X, y = heavy_tails(500, 3)
    peer, model = sm.RLM(y, np.c_[X, np.ones(500)]).fit(), sw.fit(X, y, **HUBER)
    assert model.loss.delta == pytest.approx(1.345 * peer.scale, rel=1e-3)
    assert model.params[0] == pytest.approx(peer.params, abs=1e-4)


@pytest.mark.parametrize("rows", [300, 20_000])
@pytest.mark.parametrize("mostly_zero", [False, True])
def test_the_default_delta_follows_each_targets_units(rows, mostly_zero):
    X, y = heavy_tails(rows, 3)
    y = y * (np.arange(rows) % 5 == 0) if mostly_zero else y
    units = np.array([[1], [-1e-7], [1e9]])
    model = sw.fit(X, (units * y).T, **HUBER)
    assert model.params / units == pytest.approx(model.params[[0, 0, 0]], rel=1e-6, abs=1e-11)
    assert model.loss.delta / abs(units) == pytest.approx(model.loss.delta[0, 0], rel=1e-6)
    if not mostly_zero:
        scale = np.median(np.abs(y - model.predict(X)[:, 0])) / 0.6745
        assert model.loss.delta[0, 0] == pytest.approx(1.345 * scale, rel=5e-3)


@LOSSES
def test_several_targets_are_fitted_as_if_alone_and_can_be_saved(loss, tmp_path):
    X, y = heavy_tails(200, 4)
    targets, options = np.c_[y, 100 * y[::-1], X[:, 0]], loss | PENALTIES["lasso"]
    sw.fit(X, targets, **options).save(tmp_path / "model.json")
    model = sw.load(tmp_path / "model.json")
    for params, target in zip(model.params, targets.T, strict=True):
        assert params == pytest.approx(sw.fit(X, target, **options).params[0], abs=1e-7)
    assert "converged" in str(model.summary())


def test_a_delta_for_each_target():
    X, y = heavy_tails(100, 3)
    model = sw.fit(X, np.c_[y, y], loss="huber", delta=[0.5, 1e9])
    assert model.coef[0] == pytest.approx(sw.fit(X, y, loss="huber", delta=0.5).coef)
    assert model.coef[1] == pytest.approx(sw.fit(X, y).coef)
    with pytest.raises(sw.InputError, match="delta has 3 values"):
        sw.fit(X, np.c_[y, y], loss="huber", delta=[1, 2, 3])
    with pytest.raises(sw.InputError, match="delta must be"):
        sw.fit(X, np.c_[y, y], loss="huber", delta=[1, -2])


def test_a_short_budget_warns_and_its_gap_still_holds():
    X, y = heavy_tails(200, 3)
    with pytest.warns(sw.ConvergenceWarning):
        model = sw.fit(X, y, **UPPER, max_steps=3)
    assert model.history.step[-1] == 3
    assert 1 - best_known(model, X, y) / objective(model, X, y) <= model.gap


@LOSSES
def test_little_memory_is_added(loss):
    X, y = heavy_tails(300_000, 20)
    sw.fit(X[:20_000], y[:20_000], **loss)
    assert added_memory(lambda: sw.fit(X, y, **loss, n_threads=2)) < 0.25 * X.nbytes


def test_the_command_line_fits_a_small_file_without_numba(penguins):
    arguments = ["fit", penguins, "--target", "body_mass_g", "--loss", "quantile", "--json"]
    command = [sys.executable, "-X", "importtime", "-m", "slopewise", *arguments]
    done = subprocess.run(command, capture_output=True, check=True, text=True)
    assert "numba" not in done.stderr
    expected = sw.fit(pl.read_csv(penguins, null_values="NA"), target="body_mass_g", **MEDIAN)
    assert list(json.loads(done.stdout)["coef"].values()) == pytest.approx(expected.coef, abs=1e-3)


class Streamed(MemorySource):
    """Rows that can only be read in order, as those of large files are."""

    def in_memory(self):
        return None


def fit_streamed(X, y, **options):
    problem = problem_of(Streamed(as_block(X, y)), None, **options)
    *_, last = automatic.automatic(problem, plan_for(problem), problem.constant_model())
    return last, problem.source.passes


@LOSSES
@pytest.mark.parametrize("rows", [300, 60_000])
def test_streamed_targets_share_their_passes(loss, rows):
    X, y = heavy_tails(rows, 12)
    targets = np.c_[y, 2 * y, y + X[:, 0], -y, X[:, 1]]
    together, passes = fit_streamed(X, targets, **loss)
    assert passes < 2 * fit_streamed(X, y, **loss)[1]
    expected = sw.fit(X, targets, **loss)
    assert expected.status == "converged"
    assert together.point.loss.mean() == pytest.approx(expected.history.loss[-1], rel=1e-7)


def test_an_error_in_a_shared_pass_reaches_the_caller():
    shared = SharedSource(Streamed(as_block(*heavy_tails(10, 3))))
    count = partial(shared.sum, lambda block: block.rows)
    assert shared.together([count, lambda: count() + count()]) == [10, 20]
    for failing in (lambda: 1 / 0, partial(shared.sum, lambda block: 1 / 0)):
        with pytest.raises(ZeroDivisionError):
            shared.together([count, failing])


@LOSSES
def test_streamed_sparse_rows_too_wide_to_factor(loss):
    X, y = sparse_rows(2000, 10_000)
    options = loss | {"alpha": 0.01, "delta": 1 if loss is HUBER else None}
    problem = problem_of(Streamed(as_block(X, y)), None, **options)
    iterates = automatic.automatic(problem, plan_for(problem), problem.constant_model())
    with threads.limit():
        last = next(one for one in iterates if one.bound.gap < 1e-4)
    assert 0 <= 1 - sw.fit(X, y, **options).history.loss[-1] / last.point.loss[0] <= last.bound.gap
