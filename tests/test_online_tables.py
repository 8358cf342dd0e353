"""Streams of frames, dicts and files, and the ways to reach them: the estimator and the shell."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

import slopewise as sw
from slopewise.cli import app
from slopewise.design.stored_design import design_to_dict

TARGET = "body_mass_g"


@pytest.fixture
def frame(penguins):
    """Backwards, so that each new species sorts before the baseline so far."""
    return pd.read_csv(penguins).iloc[::-1].reset_index(drop=True)


def assert_same_fit(model, batch):
    assert model.feature_names == batch.feature_names
    assert_allclose(model.params, batch.params, rtol=1e-8, atol=1e-10 * np.abs(batch.params).max())
    assert (model.rows_used, model.omissions) == (batch.rows_used, batch.omissions)


def in_chunks(online, frame, size):
    for start in range(0, len(frame), size):
        online.update(frame.iloc[start : start + size])
    return online


OPTIONS = [
    {"missing": "drop"},
    {"missing": "mean", "alpha": 0.5},
    {"missing": "drop", "fit_intercept": False, "categorical": "year"},
    {"missing": "drop", "weights": "year", "terms": ["species:sex", "species:bill_depth_mm"]},
]


@pytest.mark.filterwarnings("ignore::slopewise.DataWarning")
@pytest.mark.parametrize("options", OPTIONS)
def test_levels_may_appear_at_any_time(frame, options):
    batch = sw.fit(frame, target=TARGET, **options)
    assert_same_fit(in_chunks(sw.Online(target=TARGET, **options), frame, 23).model, batch)
    online = sw.Online(target=TARGET, **options)
    for row in frame.to_dict("records"):
        online.update(row)
    assert_same_fit(online.model, batch)
    assert online.model.design.survey.gaps == batch.design.survey.gaps


@pytest.mark.parametrize("options", OPTIONS)
def test_a_saved_fit_takes_levels_before_its_baseline(frame, options, tmp_path):
    path = tmp_path / "model.json"
    sw.fit(frame[:150], target=TARGET, **options).save(path)
    for rows in (slice(150, 250), slice(250, None)):
        sw.Online.resume(path).update(frame[rows]).model.save(path)
    assert_same_fit(sw.load(path), sw.fit(frame, target=TARGET, **options))


def test_levels_that_only_look_alike_stay_apart_across_chunks(save):
    versions = ["1.1", "02", None] * 4 + ["1.10", "2", "NA", "02", None, "2"] * 2
    table = pd.DataFrame({"version": versions, "y": np.sqrt(np.arange(24))})
    options = {"target": "y", "categorical": "version"}
    assert_same_fit(in_chunks(sw.Online(**options), table, 12).model, sw.fit(table, **options))
    files = [save(table[k : k + 12].to_csv(index=False), f"{k}.csv") for k in (0, 12)]
    online = sw.Online.resume(sw.fit(files[0], **options))
    assert_same_fit(online.update(files[1]).model, sw.fit(files, **options))
    padded = sw.Online(**options).update(table[:12]).update({"version": 2, "y": 1.0})
    assert padded.model.feature_names == ["version[02]", "version[missing]"]


def test_columns_that_start_empty_or_distinct_are_kept_in_reserve(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=200), "town": [f"t{k % 30}" for k in range(200)]})
    table = table.assign(pool=[None] * 60 + ["a", None] * 70, name=[f"n{k}" for k in range(200)])
    table["y"] = table.x + rng.normal(size=200)
    online = in_chunks(sw.Online(target="y"), table[:25], 5)
    assert_same_fit(online.model, sw.fit(table[:25], target="y"))
    online.model.save(tmp_path / "model.json")
    online = sw.Online.resume(tmp_path / "model.json")
    predictions = online.run(table[25:])
    assert_same_fit(online.model, sw.fit(table, target="y"))
    assert predictions[-1] == pytest.approx(sw.fit(table[:-1], target="y").predict(table[-1:])[0])


def test_a_number_that_starts_late_costs_only_a_few_rows():
    rows = [{"a": k, "b": None, "y": k} for k in range(200)]
    late = {"a": [1, 2, 4, 8], "b": [1, 0, 0, 3], "y": [2, 2, 4, 11]}
    with pytest.warns(sw.DataWarning, match="none in the first 3 rows"):
        online = sw.Online(target="y").update(rows[:3]).update(late)
    assert_allclose(online.model.coef, [1, 1])
    assert (online.model.rows_used, online.model.rows_dropped) == (4, 3)
    with pytest.raises(sw.InputError, match="none in the first 200 rows"):
        sw.Online(target="y").update(rows).update(late)


@pytest.mark.filterwarnings("ignore::slopewise.DataWarning")
@pytest.mark.parametrize("method", ["auto", "sgd"])
def test_run_matches_predicting_and_updating_row_by_row(frame, method):
    features, y = frame.drop(columns=TARGET), frame[TARGET]
    predictions = sw.Online(method).run(features, y)
    online, expected = sw.Online(method, missing="drop"), []
    for row, target in zip(features.to_dict("records"), y, strict=True):
        expected.append(online.predict(row)[0])
        online.update(row, pd.Series([target]) if np.isnan(target) else target)
    assert_array_equal(np.isnan(predictions), y.isna())
    # How the first row of a level is predicted depends on whether the level is known by then.
    is_known = frame.assign(gap=y.isna()).duplicated(["species", "island", "sex", "gap"])
    is_known[:20] = False
    assert_allclose(predictions[is_known], np.array(expected)[is_known], rtol=1e-7)


def test_a_row_may_be_a_dict_a_series_or_a_list_with_its_own_weight(frame):
    frame = frame.dropna()[:60].assign(twice=lambda table: 2 * table[TARGET])
    X, Y, weights = (
        frame.drop(columns=[TARGET, "twice"]),
        frame[[TARGET, "twice"]],
        frame.year - 2006,
    )
    online = sw.Online().update(X.iloc[0].to_dict(), Y.iloc[0].tolist(), weights.iloc[0])
    for k in range(1, 60):
        online.update(X[k : k + 1], Y[k : k + 1], weights.iloc[k])
    assert_allclose(online.model.params, sw.fit(X, Y, weights).params, rtol=1e-8)
    online = sw.Online()
    for k, (_, row) in enumerate(X.iterrows()):
        online.update(row.tolist() if k % 2 else row, Y.iloc[k, 0], weights.iloc[k])
    assert_allclose(online.model.params, sw.fit(X, Y[TARGET], weights).params, rtol=1e-8)


def test_run_gives_a_new_level_the_average_of_the_others():
    table = {"kind": ["a", "a", "a", "b", "c"], "y": [1, 1, 1, 5, 9]}
    assert_allclose(sw.Online(target="y").run(table), [0, 1, 1, 1, 2])


@pytest.mark.usefixtures("small_chunks")
def test_a_bad_row_or_file_changes_nothing(frame, save, monkeypatch):
    monkeypatch.setattr("slopewise.io.table_kinds.MEMORY_CELLS", 1000)
    online = sw.Online(target=TARGET).update(frame)
    row = frame.iloc[0].to_dict()
    before = pickle.dumps(online.update(row))
    text = pd.concat([frame] * 4).to_csv(index=False) + "Emperor,Ross,1,2,oops,4,male,2020\n"
    bad = {
        "'bill_depth_mm' lacks 1": row | {"bill_depth_mm": np.nan, "species": "Emperor"},
        "infinity": row | {"bill_depth_mm": np.inf},
        "no column 'island'": {name: cell for name, cell in row.items() if name != "island"},
        "must hold numbers": row | {"year": "last"},
        "oops": save(text),
    }
    for message, data in bad.items():
        with pytest.raises(sw.InputError, match=message):
            online.update(data)
    online.update(frame[:0]).update(frame[:2].assign(island="Ross"), sample_weight=[0, 0])
    assert_array_equal(online.model.params, pickle.loads(before).model.params)
    assert design_to_dict(online.model.design) == design_to_dict(pickle.loads(before).model.design)


def test_a_table_too_wide_for_exact_updates():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"shop": rng.integers(1500, size=9000).astype(str)})
    table["y"] = table.shop.astype(int) % 7
    model = sw.Online(target="y").update(table).model
    assert not model.certified
    assert model.score(table) > 0.8
    online = sw.Online(target="y").update(table[table.shop < "11"])
    assert online.update(table[table.shop < "2"]).model.certified
    more = table.assign(shop="new " + table.shop)
    with pytest.raises(sw.InputError, match="up to 2,048 features"):
        sw.Online.resume(online.model, "exact").update(more)
    assert online.update(more).update(table).model.score(table) > 0.99


def test_real_tables_sorted_by_their_target(shared_data):
    for name, target in (("king_county", "price"), ("diamonds", "price")):
        table = pd.read_parquet(shared_data / "tables" / f"{name}.parquet").sort_values(target)
        online = in_chunks(sw.Online(target=target), table, 3000)
        assert_same_fit(online.model, sw.fit(table, target=target))


def test_partial_fit_goes_on_from_fit_and_follows_new_options(frame):
    frame = frame.dropna()
    X, y = frame.drop(columns=TARGET), frame[TARGET]
    regressor = (
        sw.GDRegressor(max_epochs=9).fit(X[:100], y[:100]).partial_fit(X[100:200], y[100:200])
    )
    regressor = pickle.loads(pickle.dumps(regressor)).partial_fit(X[:0], y[:0])
    regressor.set_params(alpha=0.1).partial_fit(X[200:], y[200:])
    assert_same_fit(regressor.model_, sw.fit(X, y, alpha=0.1))
    assert regressor.fit(X[:50], y[:50]).model_.rows_used == 50


def test_a_failed_first_partial_fit_leaves_the_estimator_unfitted():
    regressor = sw.GDRegressor()
    with pytest.raises(sw.InputError, match="NaN"):
        regressor.partial_fit([[1.0], [np.nan]], [1, 2])
    assert vars(regressor) == vars(sw.GDRegressor())
    assert not hasattr(sw.GDRegressor(method="cg"), "partial_fit")


def shell(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


@pytest.fixture
def thirds(frame, save):
    return [save(frame[k : k + 115].to_csv(index=False), f"{k}.csv") for k in (0, 115, 230)]


def test_update_in_the_shell(thirds, save, tmp_path):
    path = tmp_path / "model.json"
    shell("fit", thirds[0], "--target", TARGET, "-o", path)
    before = path.read_bytes()
    shell("update", path, thirds[1], save("species,year\nAdelie,2007\n"), status=2)
    shell("update", path, thirds[1], "-o", tmp_path / "other.json")
    assert path.read_bytes() == before
    assert json.loads(shell("update", path, *thirds[1:], "--json").stdout)["certified"]
    assert_same_fit(sw.load(path), sw.fit(thirds, target=TARGET))


def test_update_goes_on_from_any_loss_with_no_method_named(thirds, tmp_path):
    path = tmp_path / "model.json"
    sw.fit(thirds[:2], target=TARGET, loss="huber").save(path)
    delta = sw.load(path).loss.delta
    assert "not certified" in shell("update", path, thirds[2]).stdout
    batch = sw.fit(thirds, target=TARGET, loss="huber", delta=delta)
    assert sw.load(path).feature_names == batch.feature_names
    assert sw.load(path).score(thirds) == pytest.approx(batch.score(thirds), abs=0.002)
    shell("update", path, thirds[0], "--method", "sgd")
    assert sw.load(path).loss.delta == delta
    assert sw.load(path).score(thirds[0]) > 0.3


def test_update_says_that_robust_errors_are_lost(thirds, tmp_path):
    sw.fit(thirds[0], target=TARGET, errors="robust").save(tmp_path / "model.json")
    with pytest.warns(sw.DataWarning, match="robust standard errors would need its rows"):
        sw.Online.resume(tmp_path / "model.json")


def test_updates_at_once_are_all_kept(thirds, tmp_path):
    path = tmp_path / "model.json"
    sw.Online(target=TARGET).update(thirds[0]).model.save(path)
    commands = ([sys.executable, "-m", "slopewise", "update", path, file] for file in thirds[1:])
    running = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
    assert [process.wait(120) for process in running] == [0, 0]
    assert_allclose(sw.load(path).params, sw.fit(thirds, target=TARGET).params, rtol=1e-8)


# The command, held up at one of the calls that save the model until it is killed.
HELD_UP = """
import os, sys, time
from slopewise.cli import main

name, when = sys.argv.pop(1).split()
call = getattr(os, name)

def held_up(*arguments):
    if when == "after":
        call(*arguments)
    print("held up", flush=True)
    time.sleep(120)

setattr(os, name, held_up)
main()
"""


@pytest.mark.parametrize("moment", ["fsync before", "replace before", "replace after"])
def test_a_killed_update_leaves_a_whole_file_and_no_lock(thirds, tmp_path, moment):
    path = tmp_path / "model.json"
    sw.fit(thirds[0], target=TARGET).save(path)
    shell("update", path, thirds[1], "-o", tmp_path / "other.json")  # It compiles the kernels.
    command = [sys.executable, "-c", HELD_UP, moment, "update", path, thirds[1]]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        said = process.stdout.readline()
        process.kill()
    assert said == "held up\n"
    learnt = thirds[: 2 if moment == "replace after" else 1]
    assert_same_fit(sw.load(path), sw.fit(learnt, target=TARGET))
    assert "Waiting" not in shell("update", path, thirds[2]).stderr
    assert_same_fit(sw.load(path), sw.fit([*learnt, thirds[2]], target=TARGET))
