"""Many strengths of a robust loss in shared passes, against one fit at a time."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import slopewise as sw
from slopewise.io.arrays import as_block
from slopewise.problem.medians import MedianSketch, bins_around, exact_medians, medians_from_bins
from slopewise.solvers.robust_path import RobustPath
from slopewise.sources.shared_passes import SharedSource
from slopewise.sources.source import MappedSource
from tests.robust_oracles import objective
from tests.test_robust import Streamed, heavy_tails

ALPHAS = [3, 0.1, 1e-4]


@pytest.fixture
def stack_alone(monkeypatch):
    """Fail if the stack leaves any fit to the plan of a single one."""

    def singly(self, alphas, params, places):
        assert not len(places)
        return []

    monkeypatch.setattr(RobustPath, "_singly", singly)


def curve_by_single_fits(X, y, weights, folds, **options):
    losses = np.empty((len(ALPHAS), folds.max() + 1))
    for place, fold in np.ndindex(losses.shape):
        held = folds == fold
        model = sw.fit(X[~held], y[~held], weights[~held], alpha=ALPHAS[place], **options)
        r = y[held] - model.predict(X[held])
        is_absolute = options["loss"] == "huber" and "delta" not in options
        terms = np.abs(r) if is_absolute else model.loss.value(r)
        losses[place, fold] = np.average(terms, weights=weights[held])
    return losses


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (300, {"loss": "huber"}),
        (300, {"loss": "huber", "l1_ratio": 1, "fit_intercept": False}),
        (300, {"loss": "huber", "delta": 0.5, "l1_ratio": 0.5}),
        (70_000, {"loss": "huber"}),
        (70_000, {"loss": "quantile", "quantile": 0.7}),
        (70_000, {"loss": "epsilon_insensitive", "epsilon": 0.3}),
    ],
    ids=str,
)
def test_the_curve_is_that_of_single_fits(rows, options, stack_alone):
    (X, y), weights, folds = heavy_tails(rows, 4), np.arange(rows) % 5 / 2, np.arange(rows) // 7 % 2
    result = sw.path(X, y, ALPHAS, sample_weight=weights, alpha="cv", cv=folds, **options)
    expected = curve_by_single_fits(X, y, weights, folds, **options)
    assert_allclose(result.validation_curve.fold_losses, expected, rtol=5e-4)


@pytest.mark.parametrize("rows", [200, 70_000])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_the_gaps_of_a_stack_hold(rows, l1_ratio, stack_alone):
    X, y = heavy_tails(rows, 4)
    options = {"loss": "huber", "delta": 1.0, "l1_ratio": l1_ratio}
    result = sw.path(X, y, ALPHAS, **options)
    assert result.gaps.max() <= 1e-10
    for alpha, params, gap in zip(ALPHAS, result.params, result.gaps, strict=True):
        alone = sw.fit(X, y, alpha=alpha, **options)
        assert_allclose(params, alone.params, atol=1e-7)
        assert ((params == 0) == (alone.params == 0)).all()
        reached = objective(replace(alone, params=params), X, y)
        assert 1 - objective(alone, X, y) / reached <= gap + 1e-14


@pytest.mark.parametrize("name", ["mostly zero", "leverage", "two targets"])
def test_what_a_stack_gives_up_is_fitted_singly(name):
    X, y = heavy_tails(400, 4)
    if name == "leverage":
        X = np.exp(X)
        y = y + X.sum(axis=1)
    y = {"mostly zero": y * (np.arange(400) % 4 == 0), "two targets": np.c_[y, -9 * y]}.get(name, y)
    result = sw.path(X, y, ALPHAS, loss="huber")
    for alpha, params in zip(ALPHAS, result.params, strict=True):
        assert_allclose(params, sw.fit(X, y, alpha=alpha, loss="huber").params, 1e-3, 1e-3)


@pytest.mark.parametrize("loss", ["huber", "quantile"])
def test_cross_validation_on_dask_takes_few_rounds(loss):
    put = partial(pytest.importorskip("dask.array").from_array, chunks=300)
    X, y = heavy_tails(600, 3)
    model, local = (sw.fit(*data, loss=loss, alpha="cv") for data in ((put(X), put(y)), (X, y)))
    assert model.passes < 100
    assert model.alpha == pytest.approx(local.alpha)


def test_solvers_that_share_passes_can_share_them_further():
    base = Streamed(as_block(*heavy_tails(10, 3)))
    outer = SharedSource(base)

    def fold(factor, solvers):
        inner = SharedSource(
            MappedSource(outer, lambda block: block.reweighted(np.full(10, factor)))
        )
        return inner.together([partial(inner.sum, lambda block: block.weight)] * solvers)

    assert outer.together([partial(fold, 2.0, 1), partial(fold, 3.0, 2)]) == [[20], [30, 30]]
    assert base.passes == 1


def test_the_medians_of_a_stack_are_those_of_a_sketch():
    rng = np.random.default_rng(0)
    sizes, counts = rng.exponential(size=(3, 20_000)), rng.integers(1, 4, 20_000)
    assert_allclose(exact_medians(sizes, 1.0 * counts), np.median(sizes.repeat(counts, 1), axis=1))
    sketched = np.array([MedianSketch(row, None, 0.3).median() for row in sizes])
    edges = bins_around(sketched, 0.3)
    assert_allclose(medians_from_bins(edges, (sizes[:, None] < edges[..., None]).mean(2)), sketched)
