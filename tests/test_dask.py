"""Dask collections, on a real cluster of two worker processes and on the local scheduler."""

import _thread
import gc
import json
import os
import pickle
import signal
import sys
import threading
import time

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from typer.testing import CliRunner

import slopewise as sw
from slopewise.cli import app

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")
Partitions = pytest.importorskip("slopewise.sources.dask_partitions").Partitions

pytestmark = pytest.mark.xdist_group("dask")


@pytest.fixture(scope="module")
def cluster():
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=60,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster):
    with cluster.as_current():
        yield cluster


def arrays(rows=600, width=4, seed=0):
    generator = np.random.default_rng(seed)
    X = generator.standard_normal((rows, width)) * np.logspace(-1, 2, width) + 50
    y = (X / X.std(axis=0)) @ generator.standard_normal(width) + generator.standard_t(4, rows)
    return X, y, generator.uniform(0.5, 2, rows)


def table(rows=400, seed=0):
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "size": generator.uniform(1, 9, rows),
            "age": generator.normal(40, 10, rows),
            "town": np.sort(generator.choice(["Ayr", "Bath", "Cork", "Derry"], rows))[::-1],
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(rows), "D"),
            "name": [f"row {row}" for row in range(rows)],
            "w": generator.uniform(0.5, 2, rows),
        }
    )
    frame["price"] = 3 * frame["size"] + frame.town.str.len() + generator.standard_normal(rows)
    frame.loc[[5, 250], "age"] = np.nan
    frame.loc[[7, 390], "town"] = None
    frame.loc[11, "price"] = np.nan
    return frame


def assert_same(remote, local, rtol=1e-8):
    assert remote.feature_names == local.feature_names
    assert (remote.rows_used, remote.rows_dropped) == (local.rows_used, local.rows_dropped)
    assert (remote.status, remote.certified) == (local.status, local.certified)
    np.testing.assert_allclose(remote.params, local.params, rtol=rtol, atol=rtol)


def wait_until(is_true, seconds=20):
    deadline = time.monotonic() + seconds
    while not is_true():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def task_states(client):
    return {task.state for task in list(client.cluster.scheduler.tasks.values())}


def test_narrow_array_takes_one_round(client):
    X, y, weights = arrays()
    lazy = da.from_array(X, (37, 3)), da.from_array(y, 37), da.from_array(weights, 37)
    for given in (lazy, dask.persist(*lazy)):
        model = sw.fit(*given)
        assert_same(model, sw.fit(X, y, weights))
        assert model.passes == 1


def test_unknown_sizes_and_empty_partitions(client):
    X, y, _ = arrays()
    kept = (np.arange(600) >= 200) & (np.arange(600) % 3 > 0)
    mask = da.from_array(kept, 100)
    lazy_X, lazy_y = da.from_array(X, (100, -1))[mask], da.from_array(y, 100)[mask]
    local = sw.fit(X[kept], y[kept])
    model = sw.fit(lazy_X, lazy_y)
    assert_same(model, local)
    assert model.passes == 1
    assert_same(sw.fit(lazy_X, y[kept]), local)
    assert_same(sw.fit(lazy_X, da.from_array(y[kept], 45)), local)
    np.testing.assert_allclose(model.predict(lazy_X).compute(), local.predict(X[kept]))


@pytest.mark.parametrize(
    "options",
    [
        {"alpha": 0.1},
        {"fit_intercept": False},
        {"method": "exact"},
        {"validation": 0.2},
        {"method": "momentum"},
        {"alpha": 0.1, "l1_ratio": 1.0},
        {"alpha": "cv"},
    ],
    ids=str,
)
def test_options_give_the_local_answer(client, options):
    X, y, _ = arrays()
    model = sw.fit(da.from_array(X, (250, -1)), y, **options)
    assert_same(model, sw.fit(X, y, **options))


@pytest.mark.parametrize("loss", ["huber", "quantile"])
def test_other_losses_take_few_rounds_and_a_bounded_sample(client, loss, monkeypatch):
    X, y, _ = arrays(100_000)
    sizes, fold = [], Partitions.fold

    def measured(*arguments):
        sizes.append(len(pickle.dumps(result := fold(*arguments))))
        return result

    monkeypatch.setattr(Partitions, "fold", measured)
    lazy = da.random.default_rng(0).standard_normal(X.shape, chunks=(20_000, -1))
    assert_same(sw.fit(lazy, y, loss=loss), sw.fit(lazy.compute(), y, loss=loss), 1e-5)
    assert len(sizes) <= 25
    assert max(sizes) < X.nbytes / 10


@pytest.mark.parametrize("options", [{}, {"errors": "robust"}, {"cluster": "town"}], ids=str)
def test_standard_errors_and_intervals(client, options):
    frame = table().dropna()
    lazy = dd.from_pandas(frame, npartitions=3)
    model, local = (sw.fit(data, target="price", **options) for data in (lazy, frame))
    np.testing.assert_allclose(model.stderr, local.stderr, rtol=1e-6)
    assert model.passes == 1 + len(options)
    lower, _ = model.predict_interval(lazy)
    np.testing.assert_allclose(lower.compute(), local.predict_interval(frame)[0], rtol=1e-6)


def test_clusters_that_span_the_chunks_of_an_array():
    X, y, _ = arrays()
    labels = np.arange(600)[::-1] // 45
    local = sw.fit(X, y, cluster=labels)
    for given in (labels, da.from_array(labels, 70)):
        model = sw.fit(da.from_array(X, 100), y, cluster=given)
        np.testing.assert_allclose(model.stderr, local.stderr, rtol=1e-8)


def test_estimator_and_plots(client):
    frame = table().dropna()
    lazy, columns = dd.from_pandas(frame, npartitions=3), ["size", "town"]
    regressor = sw.GDRegressor().fit(lazy[columns], lazy.price)
    local = sw.GDRegressor().fit(frame[columns], frame.price)
    assert list(regressor.feature_names_in_) == columns
    assert isinstance(regressor.predict(lazy[columns]), dd.Series)
    assert regressor.score(lazy[columns], lazy.price) == pytest.approx(local.model_.r2)
    X, y, _ = arrays()
    lazy = da.from_array(X, 200)
    model = sw.GDRegressor(method="gd").fit(lazy, y).model_
    assert sw.plot.path(model, lazy, y, ax=Figure().add_subplot()).lines


def test_wide_array_takes_few_rounds(client):
    X = da.random.default_rng(0).standard_normal((30_000, 520), chunks=(10_000, -1))
    X, y = dask.persist(X, X.sum(axis=1) + X[:, 0] ** 2)
    model = sw.fit(X, y)
    assert model.certified
    assert model.passes <= 15
    assert model.mse == pytest.approx(sw.fit(*dask.compute(X, y)).mse, rel=1e-9)


def test_several_targets_one_column_and_sparse_chunks():
    X, y, _ = arrays()
    Y = np.column_stack([y, X[:, 0] - y])
    model = sw.fit(da.from_array(X, 200), da.from_array(Y, (150, 1)))
    assert_same(model, sw.fit(X, Y))
    np.testing.assert_allclose(model.predict(da.from_array(X, 2 * 99)).compute(), model.predict(X))
    assert_same(sw.fit(da.from_array(X[:, 0], 200), y), sw.fit(X[:, 0], y))
    assert_same(sw.fit(da.from_array(X, 200).map_blocks(sparse.csr_matrix), y), sw.fit(X, y))


@pytest.mark.parametrize("scale", [1e-200, 1, 1e300])
def test_weights_are_relative_across_partitions(scale):
    X, y, weights = arrays()
    weights[:200], weights[400:] = 0, weights[400:] * 1e-13
    model = sw.fit(da.from_array(X, 200), y, weights * scale)
    assert_same(model, sw.fit(X, y, weights))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"missing": "mean", "weights": "w"},
        {"terms": ["size^2", "size:town", "log(age)"], "missing": "mean"},
        {"alpha": 0.01, "drop": "day"},
    ],
    ids=str,
)
def test_frame_gives_the_local_answer(client, options):
    frame = table()
    lazy = dd.from_pandas(frame, npartitions=8)
    lazy, frame = (one[~one.day.between("2024-04-01", "2024-06-01")] for one in (lazy, frame))
    model, local = sw.fit(lazy, target="price", **options), sw.fit(frame, target="price", **options)
    assert_same(model, local, 1e-6)
    assert model.omissions == local.omissions
    assert model.passes == (2 if "terms" in options else 1)
    predictions = model.predict(lazy)
    assert isinstance(predictions, dd.Series)
    assert predictions.compute().index.equals(frame.index)
    np.testing.assert_allclose(predictions.compute(), local.predict(frame))
    assert model.score(lazy) == pytest.approx(local.score(frame))


def test_categories_that_dask_does_not_know_are_sorted():
    frame = table().assign(floor=np.arange(400)[::-1] // 34)
    types = {"town": "category", "floor": "category"}
    model = sw.fit(dd.from_pandas(frame, npartitions=5).astype(types), target="price")
    assert_same(model, sw.fit(frame.astype(types), target="price"), 1e-6)


def test_a_column_that_is_empty_in_one_partition_drops_its_rows():
    frame = table().reset_index(names="Unnamed: 0")
    frame.loc[:9, "size"] = np.nan
    options = {"target": "price", "validation": 0.2}
    model = sw.fit(dd.from_pandas(frame, chunksize=10), **options)
    assert_same(model, sw.fit(frame, **options), 1e-6)


def test_target_beside_a_frame():
    frame = table()
    lazy, columns = dd.from_pandas(frame, npartitions=4), ["size", "town"]
    local = sw.fit(frame[columns], frame.price, frame.w)
    for y in (lazy.price, frame.price, lazy.price.repartition(npartitions=3)):
        model = sw.fit(lazy[columns], y, frame.w.to_numpy())
        assert_same(model, local)
        assert model.target_names == ["price"]
    assert model.score(lazy[columns], lazy.price) == pytest.approx(local.score(frame))


def test_columns_of_a_shuffled_table_stay_in_line():
    rows = np.arange(20_000)
    frame = pd.DataFrame({"x": rows, "y": 2 * rows, "key": rows % 97})
    lazy = dd.from_pandas(frame, npartitions=16).shuffle("key")
    assert sw.fit(lazy[["x"]], lazy.y).r2 == pytest.approx(1)


def test_predictions_are_lazy_but_wrong_columns_are_refused_at_once():
    X, y, _ = arrays()
    model = sw.fit(X, y)
    never = da.from_delayed(dask.delayed(pytest.fail)("computed"), X.shape, float)
    assert model.predict(never).shape == (600,)
    with pytest.raises(sw.InputError, match="fitted on 4 columns, but X has 3"):
        model.predict(never[:, :3])
    assert model.score(da.from_array(X, 100), y) == pytest.approx(model.r2)
    lazy = dd.from_pandas(pd.DataFrame(X), npartitions=3)
    np.testing.assert_allclose(model.predict(lazy).compute(), model.predict(X))
    assert model.score(lazy, y) == pytest.approx(model.r2)


@pytest.mark.parametrize("options", [{"method": "sgd"}, {"method": "adam", "batch_size": 64}])
def test_row_by_row_methods_are_refused_before_any_work(options):
    never = da.from_delayed(dask.delayed(pytest.fail)("computed"), (9, 2), float)
    with pytest.raises(sw.InputError, match=r"cannot run on Dask.*method='auto'"):
        sw.fit(never, np.ones(9), **options)


def test_bad_data_names_its_partition(client):
    X, y, weights = arrays()
    bad = X.copy()
    bad[[345, 590], 2] = np.nan
    with pytest.raises(sw.InputError, match=r"NaN in column 2 .* row 345 .* row 45 of partition 3"):
        sw.fit(da.from_array(bad, 100), y)
    with pytest.raises(sw.InputError, match=r"partition 3\b.*NaN in column 2 .* row 45"):
        sw.fit(X, y).predict(da.from_array(bad[:400], 100)).compute()
    weights[120] = -1
    with pytest.raises(sw.InputError, match=r"partition 1\b.* -1.0 at row 20"):
        sw.fit(da.from_array(X, 100), y, weights)
    frame = table()
    frame.loc[210, "size"] = np.inf
    with pytest.raises(sw.InputError, match=r"partition 2\b.*'size' is inf at row 10"):
        sw.fit(dd.from_pandas(frame, npartitions=4), target="price")


def test_bad_arguments():
    X, y, _ = arrays()
    lazy = da.from_array(X, 100)
    for arguments, message in [
        ((lazy,), "no target"),
        ((lazy, y[1:]), "X has 600 rows, but y has 599"),
        ((lazy[:0], y[:0]), "no rows"),
        ((lazy[:, :0], y), "no columns"),
        ((lazy[:, :, None], y), "one or two dimensions"),
        ((lazy, y, 0 * y), "Every weight is zero"),
    ]:
        with pytest.raises(sw.InputError, match=message):
            sw.fit(*arguments)


def test_command_line_reads_files_on_the_workers(client, tmp_path):
    frame = table()
    for number in range(4):
        frame[100 * number :][:100].to_csv(tmp_path / f"part{number}.csv", index=False)
    command = ["fit", str(tmp_path / "*.csv"), "--target", "price", "--term", "log(age)", "--json"]
    command += ["--missing", "mean"]
    local = json.loads(CliRunner().invoke(app, command).stdout)
    result = CliRunner().invoke(app, [*command, "--scheduler", client.scheduler.address])
    assert result.exit_code == 0, result.output
    remote = json.loads(result.stdout)
    assert remote["rows_used"] == local["rows_used"]
    assert remote["coef"] == pytest.approx(local["coef"])


def test_missing_extra_says_what_to_install(monkeypatch, penguins):
    monkeypatch.setitem(sys.modules, "distributed", None)
    command = ["fit", str(penguins), "--target", "body_mass_g", "--scheduler", "unused"]
    result = CliRunner().invoke(app, command)
    assert result.exit_code == 2
    assert 'pip install ".[dask]"' in result.stderr


def test_a_fit_leaves_nothing_on_the_cluster(client):
    X, y, _ = arrays()
    gc.collect()
    model = sw.fit(da.from_array(X, 100), y, method="gd", validation=0.2)
    assert model.passes > 1
    wait_until(lambda: not task_states(client))


def test_ctrl_c_leaves_no_tasks_and_spares_persisted_data(client):
    X, y, _ = arrays()
    persisted = da.from_array(y, 3).persist()
    slow = da.from_array(X, (3, -1)).map_blocks(lambda x: time.sleep(0.3) or x, meta=X[:0])
    distributed.wait(persisted)

    def interrupt():
        wait_until(lambda: "processing" in task_states(client))
        _thread.interrupt_main()

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt) as traceback_keeper:  # noqa: F841
        sw.fit(slow, persisted)
    # All 200 partitions would take 30 s.
    wait_until(lambda: task_states(client) <= {"memory", "released"}, seconds=10)
    np.testing.assert_array_equal(persisted.compute(), y)


def test_a_killed_worker_does_not_change_the_answer(client):
    X, y, _ = arrays()
    lazy = dask.persist(da.from_array(X, (50, -1)), da.from_array(y, 50))
    victims = [min(client.run(os.getpid).values())]

    def kill(row):
        if victims:
            os.kill(victims.pop(), signal.SIGKILL)

    options = {"method": "gd", "loss": "huber", "delta": 1.0, "tol": None, "max_steps": 4}
    model = sw.fit(*lazy, callback=kill, **options)
    assert not victims
    assert_same(model, sw.fit(X, y, **options))
    client.wait_for_workers(2)


@pytest.mark.parametrize("repeats", [1, 3])
def test_all_the_partitions_decide_whether_months_are_dates(repeats):
    months = pd.date_range("2021-01-01", periods=24, freq="MS").strftime("%Y-%m").tolist()
    frame = pd.DataFrame({"month": months * repeats, "y": np.arange(24.0 * repeats)})
    remote, local = (sw.fit(one, target="y") for one in (dd.from_pandas(frame, 3), frame))
    assert remote.feature_names == local.feature_names
    assert remote.coef == pytest.approx(local.coef)
