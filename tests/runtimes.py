"""Run an exported model on a Polars frame. Each runner returns a column for each target."""

import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from datetime import date, datetime
from pathlib import Path

import duckdb
import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest

_POSTGRES_TYPES = {pl.Float64: "float8", pl.Int64: "bigint", pl.Boolean: "boolean", pl.Date: "date"}


def _quoted(name):
    return '"' + name.replace('"', '""') + '"'


def in_python(model, frame):
    module = {}
    exec(model.export("python"), module)
    return np.array([np.ravel(module["predict"](row)) for row in frame.iter_rows(named=True)])


def in_sqlite(model, frame):
    spellings = {date: str, datetime: str, list: json.dumps}
    rows = [[spellings.get(type(x), lambda x: x)(x) for x in row] for row in frame.iter_rows()]
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE t ({', '.join(map(_quoted, frame.columns))})")
        database.executemany(f"INSERT INTO t VALUES ({', '.join('?' * frame.width)})", rows)
        query = f"SELECT {model.export('sql', dialect='sqlite')} FROM t"
        return np.array(database.execute(query).fetchall(), float)


def in_duckdb(model, frame):
    with duckdb.connect(config={"threads": 1}) as database:
        database.execute("SET TimeZone = 'Pacific/Auckland'")
        database.register("t", frame.to_arrow())
        return np.array(database.execute(f"SELECT {model.export('sql')} FROM t").fetchall(), float)


def in_onnx(model, frame):
    graph = model.export("onnx")
    onnx.checker.check_model(graph, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, options)

    def cells(wanted):
        if wanted.name not in frame.columns:
            return frame.to_numpy()
        column = frame[wanted.name]
        if wanted.type == "tensor(string)":
            return column.cast(pl.String).fill_null("").to_numpy()[:, None]
        if column.dtype.is_temporal():
            is_duration = column.dtype == pl.Duration
            ticks = column.dt.total_microseconds() if is_duration else column.dt.epoch("us")
            return ticks.to_numpy()[:, None] / 86_400e6
        return column.cast(pl.Float64).to_numpy()[:, None]

    return session.run(None, {one.name: cells(one) for one in session.get_inputs()})[0]


def _postgres_programs():
    if initdb := shutil.which("initdb"):
        return Path(initdb).resolve().parent
    if shutil.which("pg_config"):
        folder = subprocess.run(["pg_config", "--bindir"], capture_output=True, text=True).stdout
        if folder and (Path(folder.strip()) / "initdb").exists():
            return Path(folder.strip())
    pytest.skip("PostgreSQL is not installed")


def _postgres_type(dtype):
    if dtype == pl.Datetime:
        return "timestamptz" if dtype.time_zone else "timestamp"
    return _POSTGRES_TYPES.get(dtype.base_type(), "text")


@contextmanager
def postgres_runner():
    """Start a server that listens only on a socket in a private folder."""
    if os.name != "posix":
        pytest.skip("the server is reached by a Unix socket")
    programs = _postgres_programs()
    user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    # No PGHOST or the like may point the programs at another server.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments, script=None):
            done = subprocess.run(
                [programs / program, *arguments],
                input=script and script.encode(),
                capture_output=True,
                cwd=folder,
                env=environment,
                user=user,
                timeout=120,
            )
            assert done.returncode == 0, done.stderr.decode()[:2000]
            return done.stdout.decode()

        def in_postgres(model, frame):
            columns = (f"{_quoted(name)} {_postgres_type(x)}" for name, x in frame.schema.items())
            script = (
                f"SET TimeZone = 'Pacific/Auckland'; CREATE TEMP TABLE t ({', '.join(columns)});\n"
                f"COPY t FROM STDIN (FORMAT csv, HEADER);\n{frame.write_csv()}\\.\n"
                f"SELECT {model.export('sql', dialect='postgres')} FROM t;"
            )
            options = ["-XqAt", "-v", "ON_ERROR_STOP=1", "-P", "null=nan"]
            printed = run("psql", *options, "-h", folder, "-U", "test", "postgres", script=script)
            return np.array([line.split("|") for line in printed.splitlines()], float)

        if user:
            shutil.chown(folder, user)
        run("initdb", "-D", "data", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale", "-N")
        settings = f"-c listen_addresses='' -c unix_socket_directories='{folder}' -c fsync=off"
        run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", settings)
        try:
            yield in_postgres
        finally:
            run("pg_ctl", "stop", "-D", "data", "-m", "immediate")
