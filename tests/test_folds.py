"""Which rows are held out together, and what a fit with `validation` returns and reports."""

import json

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.model_selection import GroupKFold, KFold, LeaveOneGroupOut, PredefinedSplit
from typer.testing import CliRunner

import slopewise as sw
from slopewise.cli import app

pytestmark = pytest.mark.filterwarnings("ignore:.*(cluster|standard errors)")


def repeated_rows(groups, rng):
    """Runs of ten rows that are nearly the same."""
    Z = rng.normal(size=(groups, 40))
    X = np.repeat(Z, 10, 0) + 0.05 * rng.normal(size=(10 * groups, 40))
    y = np.repeat(Z[:, :3].sum(1) / 2 + rng.normal(size=groups), 10)
    return X, y + 0.3 * rng.normal(size=10 * groups)


def mse(model, X, y):
    return model.evaluate(X, y).mse


@pytest.fixture
def panel():
    rng = np.random.default_rng(0)
    firm = rng.integers(12, size=240)
    frame = pd.DataFrame(rng.normal(size=(240, 3)), columns=["a", "b", "c"])
    return frame.assign(y=frame.a + firm / 4 + rng.normal(size=240), firm=firm)


@pytest.mark.parametrize("option", [None, "cluster", "groups"])
def test_folds_do_not_leak_between_neighbouring_rows(option):
    rng, group = np.random.default_rng(0), np.repeat(np.arange(50), 10)
    (X, y), test = repeated_rows(50, rng), repeated_rows(500, rng)
    fair = sw.fit(X, y, alpha="cv", l1_ratio=1, cv=list(GroupKFold().split(X, y, group)))
    model = sw.fit(X, y, alpha="cv", l1_ratio=1, **({option: group} if option else {}))
    assert mse(model, *test) < 1.3 * mse(fair, *test)


def test_a_validation_share_does_not_leak_between_neighbouring_rows():
    X, y = repeated_rows(50, np.random.default_rng(0))
    quality = sw.fit(X, y, validation=0.2).quality
    assert quality.held_out.mse > 1


def test_rows_sorted_by_the_target_choose_as_well_as_shuffled_ones():
    X, y = sw.make_data(5200, np.linspace(0, 0.3, 60), noise=1)
    order, test = np.argsort(y[:200]), (X[200:], y[200:])
    in_order, shuffled = (sw.fit(X[rows], y[rows], alpha="cv") for rows in (order, slice(200)))
    assert mse(in_order, *test) < 1.05 * mse(shuffled, *test)


def test_rows_of_no_weight_do_not_change_the_folds():
    X, y = sw.make_data(400, [1, 2, 0], noise=1)
    weighted, alone = (
        sw.fit(X, y, np.arange(400) < 15, alpha="cv"),
        sw.fit(X[:15], y[:15], alpha="cv"),
    )
    assert_allclose(weighted.validation_curve.fold_losses, alone.validation_curve.fold_losses)


@pytest.mark.parametrize("kind", [None, "groups", "cv"])
def test_every_route_holds_out_the_same_rows(panel, kind, tmp_path, monkeypatch):
    X, y, labels = panel[["a", "b", "c"]].to_numpy(), panel.y.to_numpy(), panel.firm.to_numpy()
    options = {"alpha": "cv", "standardize_penalty": True, "validation": 0.25}
    beside = {kind: labels} if kind else {}
    named = {"groups": "firm"} if kind == "groups" else {"drop": "firm", **beside}
    expected = sw.fit(X, y, **beside, **options)
    monkeypatch.setattr("slopewise.io.table_kinds.MEMORY_CELLS", 0)
    paths = [tmp_path / "1.parquet", tmp_path / "2.parquet"]
    panel[:100].to_parquet(paths[0]), panel[100:].to_parquet(paths[1])
    arrays = sparse.csr_array(X), da.from_array(X, chunks=(70, 3))
    tables = panel, paths, dd.from_pandas(panel, npartitions=3)
    for model in (
        *(sw.fit(data, y, **beside, **options) for data in arrays),
        *(sw.fit(data, target="y", **named, **options) for data in tables),
    ):
        assert_allclose(model.validation_curve.loss, expected.validation_curve.loss)
        assert_allclose(model.quality.held_out.mse, expected.quality.held_out.mse)


def test_there_are_no_more_folds_than_groups_and_their_column_is_no_feature(panel):
    model = sw.fit(panel, target="y", alpha="cv", cv=20, groups="firm")
    each = sw.fit(panel, target="y", alpha="cv", cv=LeaveOneGroupOut(), groups="firm")
    assert (model.validation_curve.folds, model.feature_names) == (12, ["a", "b", "c"])
    assert_allclose(model.validation_curve.loss, each.validation_curve.loss)
    assert "firm (it holds the groups)" in model.summary()
    path = sw.path(panel, target="y", alpha="cv", cv=20, groups="firm")
    assert_allclose(path.validation_curve.loss, each.validation_curve.loss)


@pytest.mark.parametrize(("splitter", "takes_them"), [(GroupKFold(3), True), (KFold(3), False)])
def test_clusters_go_to_a_splitter_that_takes_groups(panel, splitter, takes_them):
    X, y, firm = panel[["a", "b"]].to_numpy(), panel.y.to_numpy(), panel.firm.to_numpy()
    pairs = list(splitter.split(X, y, firm if takes_them else None))
    curve = sw.fit(X, y, alpha="cv", cv=splitter, cluster=firm).validation_curve
    assert_allclose(curve.loss, sw.fit(X, y, alpha="cv", cv=pairs).validation_curve.loss)


def test_fold_numbers_follow_their_rows_when_some_are_dropped(panel):
    panel.loc[[3, 50], "a"] = np.nan
    folds, kept = panel.pop("firm") % 3 + 1, panel.a.notna()
    model = sw.fit(panel, target="y", alpha="cv", cv=folds.tolist())
    expected = sw.fit(panel[kept], target="y", alpha="cv", cv=PredefinedSplit(folds[kept]))
    assert_allclose(model.validation_curve.fold_losses, expected.validation_curve.fold_losses)


def test_a_validation_share_takes_whole_groups():
    X, y = sw.make_data(370, [1, 2])
    assert sw.fit(X, y, validation=0.25, groups=np.arange(370) % 10).quality.held_out.rows in (
        74,
        111,
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": [1, 2]}, "240 rows, but groups has 2"),
        ({"groups": "firm"}, "X is a plain array"),
        ({"groups": np.ones(240)}, "all the rows one label"),
        ({"groups": np.arange(240), "cv": np.arange(240) % 2}, "groups has no effect"),
    ],
)
def test_bad_groups_are_refused(options, message):
    with pytest.raises(sw.InputError, match=message):
        sw.fit(*sw.make_data(240, [1, 2]), alpha="cv", **options)


@pytest.mark.parametrize(
    "ending",
    [{"max_epochs": 12}, {"patience": 10_000}, {"callback": lambda row: row.step == 12}],
    ids=["budget", "convergence", "callback"],
)
def test_validation_returns_the_best_epoch_however_the_descent_ends(ending):
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 1, 15))
    y = np.sin(2 * np.pi * x) + 0.3 * rng.normal(size=15)
    held = rng.uniform(0, 1, 100)
    held = np.vander(held, 10)[:, :-1], np.sin(2 * np.pi * held) + 0.3 * rng.normal(size=100)
    X, seen = np.vander(x, 10)[:, :-1], []
    sw.fit(
        X, y, method="cg", validation=held, callback=lambda row: seen.append(row.validation_loss)
    )
    model = sw.fit(X, y, method="cg", validation=held, **ending)
    assert mse(model, *held) == pytest.approx(min(seen))
    assert (model.status, model.held_out.mse) == ("stopped", pytest.approx(min(seen)))


def test_held_out_rows_and_weights_reach_the_summary_the_file_and_the_shell(tmp_path):
    X, y = sw.make_data(500, [1, 2])
    model = sw.fit(X, y, np.arange(500) % 3 + 1, validation=0.2)
    assert model.held_out.mse == pytest.approx(model.history.validation_loss[-1])
    model.save(tmp_path / "model.json")
    loaded = sw.load(tmp_path / "model.json")
    for text in (loaded.summary(), loaded._repr_html_()):
        assert "400 used with weights, 100 held out" in text
        assert f"held-out rows: R² {model.held_out.r2:.6g}" in text
    shown = CliRunner().invoke(app, ["show", str(tmp_path / "model.json"), "--json"])
    facts = json.loads(shown.stdout)
    assert (facts["rows_held_out"], facts["weighted"]) == (100, True)
    assert facts["held_out_mse"] == model.held_out.mse
    assert CliRunner().invoke(app, ["show", str(tmp_path / "model.json")]).stdout.count("held") == 2
    assert "weight" not in sw.fit(X, y).summary()


def test_the_scores_of_one_target_are_plain_numbers():
    X, y = sw.make_data(100, [1, 2])
    model, halves = sw.fit(X, y, validation=0.2), np.arange(100) % 2
    by_group = sw.fit_groups(X, y, by=halves).evaluate(X, y, by=halves)
    for scores in model.evaluate(X, y), model.held_out, by_group:
        assert [type(figure) for figure in (scores.mse, scores.rmse, scores.r2)] == [float] * 3
    assert model.evaluate(X, y).rmse == pytest.approx(np.sqrt(np.mean((y - model.predict(X)) ** 2)))
    both = sw.fit(X, np.c_[y, 2 * y])
    assert both.evaluate(X, np.c_[y, 2 * y]).mse.shape == (2,)
    assert both.held_out is None
