"""Dask: S20, and how rounds and bytes grow with the number of partitions."""

import pickle
import statistics
import time
import warnings
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import slopewise as sw
from benchmarks.accuracy import ridge_error
from benchmarks.harness import Race, row
from benchmarks.workloads import dense, heavy_tails

PARTITION_COUNTS = (2, 8, 32, 128, 512)


@contextmanager
def two_workers():
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield client


def persisted(client, X, y, partitions):
    """Deal the rows out to the workers in turn, which Dask by itself may not."""
    import dask.array as da

    workers, step = sorted(client.nthreads()), -(-len(y) // partitions)

    def dealt(values):
        chunks = []
        for turn, start in enumerate(range(0, len(y), step)):
            chunk = values[start : start + step]
            (future,) = client.scatter([chunk], workers[turn % len(workers)], hash=False)
            chunks.append(da.from_delayed(future, chunk.shape, chunk.dtype))
        return da.concatenate(chunks).persist()

    return dealt(X), dealt(y)


def dask_array(count):
    X, y = dense(2_000_000, 50)
    error = ridge_error(X, y)
    with two_workers() as client:
        data = persisted(client, X, y, count)
        title = f"persisted Dask array of 2,000,000 x 50 in {count} partitions, two workers"
        peers = {"dask-ml (Newton)": partial(dask_ml, *data)}
        yield Race(title, 10, partial(sw.fit, *data), peers, error)


row("S20")(partial(dask_array, 4))
row("S20-partitions")(partial(dask_array, 16))


def dask_ml(X, y):
    from dask_ml.linear_model import LinearRegression

    return LinearRegression(solver="newton").fit(X, y)


@row("rounds")
def rounds():
    """Print a table, and race nobody."""
    works = [
        ("squared, 100,000 x 50", dense(100_000, 50), {}),
        ("squared, 60,000 x 1,000", dense(60_000, 1000), {}),
        ("Huber, 100,000 x 50", heavy_tails(100_000, 50), {"loss": "huber"}),
    ]
    print("rounds  The median round and the largest: bytes out of the client, and back to it")
    with two_workers() as client:
        for title, (X, y), options in works:
            print(
                f"    {title}\n    partitions rounds   median out, back    largest out, back",
                end="",
            )
            print("  between workers  seconds")
            for count in PARTITION_COUNTS:
                print(
                    f"    {count:>10} {traffic(client, *persisted(client, X, y, count), options)}"
                )
    yield from ()


def traffic(client, X, y, options):
    """Fit once, measuring each round's pickled function and result, and what workers exchange."""
    from distributed import wait

    from slopewise.sources.dask_partitions import Partitions

    out, back, fold = [], [], Partitions.fold

    def measured(partitions, function, *label):
        import cloudpickle

        result = fold(partitions, function, *label)
        out.append(len(cloudpickle.dumps(function)))
        back.append(len(pickle.dumps(result)))
        return result

    def received():
        logs = client.run(lambda dask_worker: dask_worker.transfer_outgoing_log)
        sent = (one for log in logs.values() for one in log if one["who"] in logs)
        return {(one["who"], one["start"]): one["compressed"] for one in sent}

    wait([X, y])
    before, began = received(), time.perf_counter()
    with patch.object(Partitions, "fold", measured):
        sw.fit(X, y, **options)
    seconds = time.perf_counter() - began
    between = sum(size for key, size in received().items() if key not in before)
    sizes = (pick(side) for pick in (statistics.median_low, max) for side in (out, back))
    return (
        f"{len(out):>6}"
        + "".join(f"{size:>10,}" for size in sizes)
        + f"{between:>17,}{seconds:>9.2f}"
    )
