"""Dataframes and files: S10 to S12, plain frames, and a file larger than a memory cap."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from sklearn.linear_model import Ridge

import slopewise as sw
from benchmarks.harness import Race, row
from benchmarks.r_peers import fixest
from benchmarks.workloads import dense

ROOT = Path(__file__).parent.parent
# The `flights` table of the nycflights13 package.
FLIGHTS = ROOT.parent / "shared" / "data" / "tables" / "nyc_flights.parquet"
SLOPEWISE = [sys.executable, "-m", "slopewise"]

FIT_SCRIPT = """
import json, sys, polars as pl
from sklearn.linear_model import Ridge
frame = pl.read_csv(sys.argv[1])
model = Ridge(1e-9).fit(frame.drop("y").to_numpy(), frame["y"].to_numpy())
coef = dict(zip(frame.drop("y").columns, model.coef_))
print(json.dumps({"coef": coef, "intercept": model.intercept_}))
"""
PREDICT_SCRIPT = """
import json, sys, numpy as np, polars as pl
model = json.loads(sys.argv[1])
X = pl.read_csv(sys.argv[2], columns=list(model["coef"])).to_numpy()
predictions = X @ np.array(list(model["coef"].values())) + model["intercept"]
pl.DataFrame({"prediction": predictions}).write_csv(sys.argv[3])
"""
# A child's peak counts the memory of the process that started it, so a small one must do that.
PEAK_SCRIPT = """
import resource, subprocess, sys
if cap := int(sys.argv[1]):
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
subprocess.run(sys.argv[2:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


def output_of(*command):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE).stdout


def peak_memory(*command, cap=0):
    """Return a command's peak resident memory in MB, run under a `cap` on its address space."""
    return f"{int(output_of(sys.executable, '-c', PEAK_SCRIPT, cap, *command)) / 1e6:,.0f} MB"


def excess_over(best, y):
    """Return the function that gives the relative excess of some predictions' squared error."""
    return lambda predictions: max(np.mean((y - predictions) ** 2) / best - 1, 0)


def least_mse(features, y, groups):
    """Solve by QR on scaled columns, with the means of `groups` swept out."""
    columns = pd.get_dummies(features, dtype=float).assign(target=y).astype(float)
    columns = columns.loc[:, columns.nunique() > 1]
    swept = (columns - columns.groupby(groups).transform("mean")) / columns.std()
    triangle = np.linalg.qr(swept.to_numpy(), mode="r")
    coef = np.linalg.lstsq(triangle[:, :-1], triangle[:, -1], rcond=1e-11)[0]
    return np.sum((triangle[:, -1] - triangle[:, :-1] @ coef) ** 2) / len(y) * y.var()


def glum(X, y):
    from glum import GeneralizedLinearRegressor

    # The table has collinear columns, which glum can only factor with a little ridge.
    return GeneralizedLinearRegressor(alpha=1e-9, l1_ratio=0, drop_first=True).fit(X, y)


def flights_table():
    table = pd.read_parquet(FLIGHTS).drop(columns=["arr_time", "time_hour"]).dropna()
    table = table.astype(dict.fromkeys(["carrier", "tailnum", "origin", "dest"], "category"))
    return table.drop(columns="arr_delay"), table["arr_delay"]


@row("S10")
def flights():
    table, y = flights_table()
    yield flights_race("flights without tailnum", 2, table.drop(columns="tailnum"), y, "dest")
    yield flights_race("flights with tailnum", 5, table, y, "tailnum")


def flights_race(title, goal, X, y, largest):
    excess = excess_over(least_mse(X.drop(columns=largest), y, X[largest]), y)
    effects = list(X.select_dtypes("category"))
    coded = X.assign(y=y, **{name: X[name].cat.codes for name in effects})
    features = list(X.columns.drop(effects))
    # fixest drops the rows that are alone in their level, whose residuals are zero.
    residuals = "replace(numeric(nrow(table)), obs(fit), resid(fit))"
    peers = {
        "glum": lambda: glum(X, y),
        "fixest": fixest(coded, features, effects, numbers=f"y - {residuals}"),
    }

    def error(answer):
        return excess(answer if isinstance(answer, np.ndarray) else answer.predict(X))

    return Race(title, goal, lambda: sw.fit(X, y), peers, error)


def write_large_csv(path):
    X, y = dense(2_000_000, 20)
    frame = pl.DataFrame(X, [f"x{column}" for column in range(20)]).with_columns(y=y)
    frame.write_csv(path, float_precision=4)
    return X.round(4), y.round(4)


def large_csv(with_memory=False):
    with tempfile.TemporaryDirectory() as folder:
        path, saved, output = (Path(folder, name) for name in ("a.csv", "model.json", "out.csv"))
        X, y = write_large_csv(path)
        excess = excess_over(least_mse(pd.DataFrame(X), pd.Series(y), np.zeros(len(y))), y)

        def error(printed):
            model = json.loads(printed)
            return excess(X @ list(model["coef"].values()) + model["intercept"])

        ours = [*SLOPEWISE, "fit", path, "--target", "y", "--json", "-o", saved]
        script = [sys.executable, "-c", FIT_SCRIPT, path]
        title = f"CSV of 2,000,000 x 21 ({path.stat().st_size / 1e6:.0f} MB)"
        yield process_race(
            f"{title} to a model", 5, ours, "Polars + Ridge", script, error, with_memory
        )

        model = output_of(*ours).decode()
        ours = [*SLOPEWISE, "predict", saved, path, "-o", output]
        script = [sys.executable, "-c", PREDICT_SCRIPT, model, path, output]
        yield process_race(
            f"{title} to predictions",
            1,
            ours,
            "Polars + NumPy",
            script,
            lambda _: excess(pl.read_csv(output)["prediction"].to_numpy()),
            with_memory,
        )


def process_race(title, goal, ours, peer, theirs, error=None, with_memory=False):
    def peaks():
        return f"peak memory: {peak_memory(*ours)}; {peer} {peak_memory(*theirs)}"

    return Race(
        title,
        goal,
        lambda: output_of(*ours),
        {peer: lambda: output_of(*theirs)},
        error,
        remark=peaks if with_memory else None,
    )


def small_csv(with_memory=False):
    imports = [sys.executable, "-c", "import pandas, sklearn.linear_model"]
    fit = [*SLOPEWISE, "fit", ROOT / "examples" / "penguins.csv", "--target", "body_mass_g"]
    yield process_race(
        "slopewise fit on penguins", 1.5, fit, "importing the peers", imports, None, with_memory
    )
    yield Race("slopewise --help", 1, lambda: output_of(*SLOPEWISE, "--help"), {})


row("S11")(large_csv)
row("S12")(small_csv)


@row("process-memory")
def memory_of_whole_processes():
    yield from large_csv(with_memory=True)
    yield from small_csv(with_memory=True)


@row("cap")
def larger_than_memory():
    """Fit ten times the rows of S11 in a process that may address only a third of the file."""
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small.csv"), Path(folder, "large.csv")
        write_large_csv(small)
        with small.open("rb") as rows, large.open("wb") as file:
            file.write(header := rows.readline())
            for _ in range(10):
                rows.seek(len(header))
                shutil.copyfileobj(rows, file)
        fit, size = [*SLOPEWISE, "fit", "--target", "y", "--json"], large.stat().st_size
        expected = list(json.loads(output_of(*fit, small))["coef"].values())
        yield Race(
            f"CSV of 20,000,000 x 21 ({size / 1e9:.1f} GB) to a model",
            1,
            lambda: list(json.loads(output_of(*fit, large))["coef"].values()),
            {},
            lambda coef: np.abs(np.divide(coef, expected) - 1).max(),
            remark=lambda: (
                f"peak memory under a cap of {size / 3e9:.1f} GB: "
                f"{peak_memory(*fit, large, cap=size // 3)}; "
                f"at a tenth of the rows {peak_memory(*fit, small)}"
            ),
        )


@row("frames")
def frames_of_numbers():
    for rows, width in (1_000, 10), (2_000_000, 10), (500_000, 100):
        X, y = dense(rows, width)
        excess = excess_over(least_mse(pd.DataFrame(X), pd.Series(y), np.zeros(rows)), y)
        columns = {f"x{k}": column.copy() for k, column in enumerate(X.T)}
        for library in pd, pl:
            title = f"{library.__name__} frame of {rows:,} x {width}"
            yield from frame_races(title, library.DataFrame(columns), y, excess)


def frame_races(title, frame, y, excess):
    yield Race(
        f"{title}: fit",
        2,
        lambda: sw.fit(frame, y),
        {"Ridge": lambda: Ridge(1e-9).fit(frame, y)},
        lambda model: excess(model.predict(frame)),
        input_bytes=8 * len(frame) * len(frame.columns),
    )
    ours, theirs = sw.fit(frame, y), Ridge(1e-9).fit(frame, y)
    peers = {"Ridge": lambda: theirs.predict(frame)}
    yield Race(f"{title}: predict", 1, lambda: ours.predict(frame), peers, excess)
