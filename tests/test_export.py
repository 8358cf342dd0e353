"""Exported models are run, and must predict what the model does."""

import subprocess
import sys
from datetime import date, datetime, timedelta
from functools import cache

import duckdb
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import slopewise as sw
from slopewise.cli import app
from tests import runtimes

pytestmark = [
    pytest.mark.filterwarnings("ignore::slopewise.DataWarning"),
    pytest.mark.xdist_group("postgres"),
]
AWKWARD = ["O'Neil", 'a "b"', "back\\", "\\'; DROP TABLE t; --", "two\nlines", "`?%s{0}", "é😀"]


@pytest.fixture(scope="module", params=["python", "sqlite", "duckdb", "postgres", "onnx"])
def run(request):
    if request.param == "postgres":
        with runtimes.postgres_runner() as runner:
            yield runner
    else:
        yield getattr(runtimes, f"in_{request.param}")


def assert_agrees(run, model, frame):
    expected = model.predict(frame).reshape(len(frame), -1)
    assert np.isfinite(expected).any()
    assert_allclose(run(model, frame), expected, rtol=1e-10, atol=1e-10)


@cache
def table(is_new=False, rows=400):
    """New rows have gaps everywhere, unseen levels, empty cells and numbers beyond the ends."""
    rng = np.random.default_rng(int(is_new))
    wide = 1 + is_new

    def choice(*levels):
        return [levels[k] for k in rng.integers(len(levels) - 1 + is_new, size=rows)]

    steps = rng.integers(-(10**15) * wide, 10**15 * wide, rows).tolist()
    frame = pl.DataFrame(
        {
            "x": rng.normal(size=rows) * wide,
            "p": rng.uniform(0.5, 3 * wide, rows),
            "n": choice(0, 1, 2, 3, 7),
            "flag": rng.random(rows) < 0.5,
            "a": choice("a1", "a2", "a3", None, "new"),
            "b": choice("b1", "b2", "b3", "NA"),
            "c": choice("c1", "c2", "c3", "new"),
            "day": [date(2020, 2, 27) + timedelta(k) for k in choice(0, 1, 2, 3, 400)],
            "at": [datetime(1990, 1, 1) + timedelta(microseconds=k) for k in steps],
            "y": rng.normal(size=rows),
            "z": rng.normal(size=rows),
        }
    )
    if not is_new:
        frame = frame.filter(~(pl.col("a").eq_missing("a2") & (pl.col("b") == "b3")))
        frame = frame.filter(~((pl.col("b") == "b1") & (pl.col("c") == "c2")))
    gappy = frame.columns[:-2] if is_new else ["x", "at"]
    kept = {name: pl.Series(rng.random(len(frame)) > 0.05) for name in gappy}
    return frame.with_columns(pl.when(kept[name]).then(pl.col(name)) for name in gappy)


FITS = {
    "columns": {"target": "y", "drop": "z"},
    "means": {"formula": "y ~ x * p + at + month(at) + bs(x, df=4) + flag", "missing": "mean"},
    "complete": {"formula": "y ~ x + a + b", "missing": "complete"},
    "functions": {"formula": "y ~ log(p) + log1p(p) + sqrt(p) + exp(x) + poly(x, 3) + I(-x / p)"},
    "powers": {"formula": "y ~ I(p^x) + I(x^-2) + I(n / 2) + I((x + 1 / 3)^(1 + 1)) + I(2^-n)"},
    "comparisons": {
        "formula": "y ~ I(x > 0) + I(n != 2) + I(x <= 1 & n >= 1) + I(!flag | p < 1) + a"
        " + I(a == 'a2'):x + I(c == 'new') + I(x / n > 1) + I(log(n) < 1) + I(n == 1)",
        "alpha": 0.01,
    },
    "splines": {"formula": "y ~ bs(x, df=6) + bs(p, knots=[1, 2]):c"},
    "nested": {
        "formula": "y ~ bs(at, df=4):c + I(log1p(exp(x / sqrt(p)))^p > 1 & year(at) > 1990)"
    },
    "calendar": {"formula": "y ~ year(at) + month(at) + weekday(at) + hour(at) + weekday(day)"},
    "slopes": {"formula": "y ~ a * x + b:c:p + flag:x + flag:n"},
    "interactions": {"formula": "y ~ a * b + b * c"},
    "three ways": {"formula": "y ~ a * b * c", "alpha": 0.01},
    "no intercept": {"formula": "y ~ a:b + C(n) * c - 1"},
    "numbers as levels": {"formula": "y ~ n + C(n) + C(x > 0) + C(flag) + C(day)", "alpha": 0.1},
    "targets": {"target": ["y", "z"], "categorical": ["n", "day"], "alpha": 0.02, "l1_ratio": 1},
    "only effects": {"formula": "y ~ 1 | c"},
    "absorbed": {"target": ["y", "z"], "features": ["x", "c"], "absorb": ["a", "b", "n", "day"]},
}


@cache
def fitted(name):
    return sw.fit(table(), **FITS[name])


@pytest.mark.parametrize("name", FITS)
def test_every_kind_of_term(run, name):
    assert_agrees(run, fitted(name), table(is_new=True))


@pytest.mark.parametrize("name", FITS)
def test_a_slim_model_predicts_the_same(name, tmp_path):
    fitted(name).save(tmp_path / "slim.json", slim=True)
    slim, new = sw.load(tmp_path / "slim.json"), table(is_new=True)
    assert_allclose(slim.predict(new), fitted(name).predict(new), rtol=0, atol=1e-13)
    assert_agrees(runtimes.in_python, slim, new)


def test_an_array_with_more_columns_than_an_expression_is_deep(run):
    X = np.random.default_rng(0).normal(size=(5, 1010))
    assert_agrees(
        run, sw.fit(X, X[:, :2], alpha=1), pl.DataFrame(X, [f"x{k}" for k in range(1010)])
    )


def test_thousands_of_levels(run):
    rng, ids = np.random.default_rng(0), np.arange(6000) % 3000
    columns = {"x": rng.normal(size=6000), "y": rng.normal(size=6000)}
    frame = pl.DataFrame({"shop": [f"s{k}" for k in ids], "id": rng.permutation(ids), **columns})
    new = frame.sample(40, seed=0).with_columns(pl.col("id") * 2)
    assert_agrees(run, sw.fit(frame, formula="y ~ x + shop", alpha=0.1), new)
    assert_agrees(run, sw.fit(frame, formula="y ~ x | id"), new)


def test_names_and_levels_stay_text(run):
    rng = np.random.default_rng(0)
    columns = {name: rng.choice(AWKWARD, 99) for name in AWKWARD[:4]}
    numbers = [*AWKWARD[4:], "prediction", "value0", "select", 'y"', "y'"]
    frame = pl.DataFrame(columns | {name: rng.normal(size=99) for name in numbers})
    assert_agrees(run, sw.fit(frame, target=numbers[-2:]), frame)


def test_levels_are_found_however_they_are_held(run):
    levels = {"n": [1, 2, 30], "flag": [True, False, True], "code": ["1.1", "1.10", "007"]}
    frame = pl.concat([pl.DataFrame(levels)] * 3).with_columns(y=np.arange(9.0))
    model = sw.fit(frame, target="y", categorical=list(levels), alpha=0.1)
    codes = pl.Series(["1.10", "1.100", "7"])
    assert_agrees(run, model, frame[:3].with_columns(pl.col("n").cast(float), code=codes))
    assert_agrees(run, model, frame.with_columns(pl.col("n", "flag").cast(str)))


def test_nan_is_missing(run):
    assert_agrees(run, fitted("means"), table(is_new=True).with_columns(x=np.nan))


def test_a_row_that_predict_refuses_has_no_prediction(run):
    frame = table().drop_nulls()[:3].with_columns(p=pl.Series([-2.0, 0.0, 1.0]))
    assert np.isnan(run(fitted("functions"), frame)).ravel().tolist() == [True, True, False]


def test_the_calendar_goes_by_the_zone_or_is_refused(run):
    frame = table().with_columns(pl.col("at").dt.convert_time_zone("America/New_York"))
    model = sw.fit(frame, formula="y ~ at + hour(at)")
    if run in (runtimes.in_sqlite, runtimes.in_onnx):
        with pytest.raises(sw.InputError, match=r"'hour\(at\)' cannot be exported.*New_York"):
            run(model, frame)
    else:
        assert_agrees(run, model, frame)


def test_a_clock_time_is_never_taken_for_utc_by_a_zoned_model(run):
    plain = table()
    zoned = plain.with_columns(pl.col("at").dt.convert_time_zone("Asia/Tokyo"))
    model = sw.fit(zoned, formula="y ~ at")
    assert_agrees(run, model, zoned)
    if run is runtimes.in_python:
        assert_agrees(run, model, plain)
    elif run is not runtimes.in_onnx:  # Which takes days, not times.
        with pytest.raises(Exception, match="has no time zone"):
            run(model, plain)


def test_the_calendar_goes_by_an_offset(run, save):
    lines = (f"2021-03-01T{k % 24:02}:{k:02}:00-03:30,{k % 7}\n" for k in range(60))
    model = sw.fit(save("at,y\n" + "".join(lines)), formula="y ~ hour(at)")
    assert_agrees(run, model, table().with_columns(pl.col("at").dt.replace_time_zone("UTC")))


def test_what_sql_cannot_express_is_named():
    model = sw.fit({"x": [1, 2, 4, 3], "X": [0, 1, 0, 5], "y": [1, 2, 2, 7]}, target="y")
    with pytest.raises(sw.InputError, match="'x' cannot be exported to DuckDB"):
        model.export("sql")
    model = sw.fit({"town": ["a\0", "b", "b"], "y": [1, 2, 4]}, target="y")
    with pytest.raises(sw.InputError, match="'town' cannot be exported to PostgreSQL"):
        model.export("sql", dialect="postgres")


def test_an_absent_column_is_an_error_in_sqlite():
    with pytest.raises(Exception, match="no such column: p"):
        runtimes.in_sqlite(fitted("columns"), table().drop("p"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["pmml"], "'sql', 'python' or"), (["sql", "postgresql"], "mean"), (["onnx", "x"], "Leave")],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(sw.InputError, match=message):
        fitted("columns").export(*arguments)


def test_the_module_needs_only_the_standard_library(tmp_path):
    model, row = fitted("slopes"), table().drop("day", "at").drop_nulls().row(0, named=True)
    (tmp_path / "scorer.py").write_text(model.export("python") + f"print(predict({row}))")
    printed = subprocess.check_output([sys.executable, "-I", "-S", tmp_path / "scorer.py"])
    assert float(printed) == pytest.approx(model.predict(row)[0], abs=1e-12)


def test_the_commands(penguins, tmp_path):
    def invoke(*arguments):
        return CliRunner().invoke(app, list(map(str, arguments)))

    fit, path = ("fit", penguins, "--target", "body_mass_g"), tmp_path / "model.json"
    assert "-o" in invoke(*fit, "--slim").stderr
    assert invoke(*fit, "--slim", "-o", path).exit_code == 0
    assert invoke("export", path, "--to", "sql").stdout == sw.load(path).export("sql") + "\n"
    invoke("export", path, "--to", "onnx", "-o", tmp_path / "model.onnx")
    assert (tmp_path / "model.onnx").read_bytes() == sw.load(path).export("onnx")
    assert "also an input" in invoke("export", path, "--to", "sql", "-o", path).stderr
    assert invoke("predict", path, penguins).exit_code == 0
    for more in ("show", path), ("update", path, penguins):
        assert "saved slim" in invoke(*more).stderr
    invoke(*fit, "--by", "species", "-o", path)
    assert "each group" in invoke("export", path, "--to", "sql").stderr


def test_the_example_scores_parquet_files_in_sql(penguins, tmp_path):
    script = penguins.parent / "parquet_to_sql.py"
    subprocess.run([sys.executable, "-W", "error", script, tmp_path], check=True, timeout=120)
    new = tmp_path / "new.parquet"
    query = f"SELECT {(tmp_path / 'model.sql').read_text()} FROM read_parquet(?)"
    scored = np.array(duckdb.execute(query, [str(new)]).fetchall(), float).ravel()
    assert_allclose(scored, sw.load(tmp_path / "model.json").predict(new), rtol=1e-10)


def test_times_as_levels(run):
    times = [datetime(2020, 1, 1), datetime(2020, 1, 1, 9, 30), datetime(1969, 5, 6, 7, 8, 9, 5000)]
    for zone in None, "Asia/Tokyo":
        frame = pl.DataFrame({"at": times * 2, "x": [1, 2, 3, 5, 4, 9], "y": [1, 5, 2, 7, 3, 3]})
        frame = frame.with_columns(pl.col("at").dt.convert_time_zone(zone) if zone else "at")
        model = sw.fit(frame, formula="y ~ x | at")
        if run is runtimes.in_onnx:
            frame = frame.with_columns(at=pl.Series(model.design.effects[0].names * 2))
        assert_agrees(run, model, frame)


def test_times_as_levels_in_another_spelling(run):
    if run is runtimes.in_onnx:
        pytest.skip("ONNX takes a level as it is spelled")
    times = ["2020-01-01 00:00:00", "2020-01-01 09:30:00"] * 2
    frame = pl.DataFrame({"at": times, "x": [1, 2, 3, 5], "y": [1, 5, 2, 7]})
    model = sw.fit(frame, formula="y ~ x | at")
    for at in pl.col("at"), pl.col("at").str.to_datetime(), pl.col("at").str.replace(" ", "T"):
        assert_agrees(run, model, frame.with_columns(at))


def test_an_intercept_alone(run):
    model = sw.fit(table(), formula="y ~ 1")
    if run is runtimes.in_onnx:
        with pytest.raises(sw.InputError, match="intercept"):
            run(model, table())
    else:
        assert_agrees(run, model, table())


def test_a_missing_cell_is_not_an_absorbed_level_called_na(run):
    frame = pl.DataFrame({"g": ["NA", "EU"] * 2, "x": [1, 2, 3, 2**53 + 1], "y": [1, 5, 2, 7]})
    new = frame.with_columns(g=pl.Series(["NA", None, "EU", "AS"]))
    assert_agrees(run, sw.fit(frame, formula="y ~ x | g"), new)


def test_a_column_of_lists():
    frame = table().select("p", "y", emb=pl.concat_list("z", "n"))
    model = sw.fit(frame, target="y")
    frame = frame.with_columns(pl.when(pl.col("p") > 1).then("emb"))
    for run in runtimes.in_python, runtimes.in_sqlite, runtimes.in_duckdb:
        assert_agrees(run, model, frame)


def test_sqlite_tells_every_level_that_is_a_long_decimal():
    rng = np.random.default_rng(4)  # SQLite 3.40 misreads the digits of one of these.
    frame = pl.DataFrame({"g": np.tile(rng.random(20).round(6), 2), "y": rng.random(40)})
    assert_agrees(runtimes.in_sqlite, sw.fit(frame, formula="y ~ C(g)"), frame)


def test_dates_as_text(run):
    if run is runtimes.in_onnx:
        pytest.skip("ONNX takes dates as numbers")
    for pattern in "%F", "%F %R", "%FT%T%.6f", "%FT%TZ", "%F %T-03:30":
        frame = table().with_columns(pl.col("at").dt.strftime(pattern))
        assert_agrees(run, sw.fit(frame, formula="y ~ at + month(at)", missing="mean"), frame)
    with pytest.raises(Exception, match="01/02/2020"):
        run(fitted("means"), table().with_columns(at=pl.lit("01/02/2020")))


def test_durations():
    frame = table().select("y", wait=pl.duration(hours=pl.col("n") * 11 - 20))
    for run in runtimes.in_python, runtimes.in_duckdb, runtimes.in_onnx:
        assert_agrees(run, sw.fit(frame, target="y"), frame)
