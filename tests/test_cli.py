"""The command line, in this process where that is enough and in its own where it is not."""

import csv
import io
import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import slopewise as sw
from slopewise.cli import app, main
from slopewise.options import FIELDS
from slopewise.options.registry import TABLE_OPTIONS

COMMAND = [sys.executable, "-m", "slopewise"]
LINE = "x,y\n1,3.1\n2,4.9\n3,7.2\n4,8.8\n"

posix_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's pipes and limits")


def run(*arguments, status=0, input=None):
    result = CliRunner().invoke(app, list(map(str, arguments)), input, catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def rows_of(result):
    return list(csv.reader(io.StringIO(result.stdout)))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A working folder with `line.csv`, and `line.json` fitted on it."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "line.csv").write_text(LINE)
    sw.fit("line.csv", target="y").save("line.json")
    return tmp_path


def test_fit_show_predict_and_score_agree_with_python(penguins):
    model = sw.fit(penguins, target="body_mass_g")
    fitted = run("fit", penguins, "--target", "body_mass_g", "-o", "m.json")
    assert "species[Gentoo]" in fitted.stdout
    assert run("show", "m.json").stdout == fitted.stdout

    facts = json.loads(run("show", "m.json", "--json").stdout)
    assert facts["coef"] == dict(zip(model.feature_names, model.coef, strict=True))
    for name in [
        "status",
        "gap",
        "certified",
        "rows_used",
        "rows_dropped",
        "intercept",
        "mse",
        "r2",
    ]:
        assert facts[name] == getattr(model, name)

    header, *rows = rows_of(run("predict", "m.json", penguins))
    assert header == ["prediction"]
    assert_allclose([float(cell or "nan") for (cell,) in rows], model.predict(penguins), rtol=1e-15)

    assert "on 342 rows" in run("score", "m.json", penguins).stdout
    scores = json.loads(run("score", "m.json", penguins, "--json").stdout)
    assert scores["r2"] == pytest.approx(model.r2)


def test_options_reach_python_with_their_types(penguins):
    options = "--features flipper_length_mm,sex --term flipper_length_mm^2 --no-fit-intercept "
    options += "--method minibatch --batch-size 8 --max-steps 30 --tol none --alpha 1e-3 --average"
    result = run("fit", penguins, "--target", "body_mass_g", "--json", *options.split())
    model = sw.fit(
        penguins,
        target="body_mass_g",
        features=["flipper_length_mm", "sex"],
        terms=["flipper_length_mm^2"],
        fit_intercept=False,
        method="minibatch",
        batch_size=8,
        max_steps=30,
        tol=None,
        alpha=1e-3,
        average=True,
    )
    assert list(json.loads(result.stdout)["coef"].values()) == model.coef.tolist()


def test_the_help_lists_every_option():
    help = run("fit", "--help").stdout
    for name in {*FIELDS, *TABLE_OPTIONS} - {"callback"}:
        assert f"--{name.replace('_', '-')}" in help


def test_standard_input_and_several_targets():
    run("fit", "-", "--target", "y,z", "-o", "m.json", input="x,y,z\n1,2,3\n2,4,2\n3,6,1\n")
    header, row = rows_of(run("predict", "m.json", "-", input="x\n4\n"))
    assert header == ["prediction_y", "prediction_z"]
    assert list(map(float, row)) == pytest.approx([8, 0], abs=1e-9)
    assert json.loads(run("show", "m.json", "--json").stdout)["coef"]["x"] == pytest.approx([2, -1])


def test_kept_cells_keep_their_spelling_but_never_run():
    cells = ["007", "NA", "-1.50", "=1+1", " @x", "-2+3", "a,\nb"]
    lines = "".join(f'"{cell}",1.0\n' for cell in cells)
    rows = rows_of(run("predict", "line.json", "-", "--keep", "=id,x", input=f"=id,x\n{lines}"))
    assert rows[0] == ["'=id", "x", "prediction"]
    assert [row[0] for row in rows[1:]] == ["007", "NA", "-1.50", "'=1+1", "' @x", "'-2+3", "a,\nb"]
    assert rows[1][1] == "1.0"


def test_a_file_with_no_rows_gives_only_the_header():
    assert run("predict", "line.json", "-", input="x\n").stdout == "prediction\n"


def test_names_and_levels_stay_text(folder):
    levels = ["a", "[bold]b[/red]", "\x1b[2Jc"]
    (folder / "a.csv").write_text("k,y\n" + "".join(f"{levels[n % 3]},{n}\n" for n in range(9)))
    summary = run("fit", "a.csv", "--target", "y", "--alpha", "0.1").stdout
    assert "[bold]b[/red]" in summary
    assert "\x1b" not in summary + run("fit", "\x1b[2J.csv", status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit lin.csv --target y", "Did you mean 'line.csv'"),
        ("fit line.csv", "target"),
        ("fit line.csv --target z", "no column 'z'"),
        ("fit line.csv --target y --method adom", "Did you mean 'adam'"),
        ("fit line.csv --target y --max-steps 1.5", "max_steps must be a whole number"),
        ("fit line.csv --target y --delta 1", "no meaning"),
        ("predict line.csv line.csv", "line.csv"),
        ("predict line.json bad.csv", "'oops' in column 'x', line 3"),
        ("predict line.json bad.csv --keep z", "no column 'z'"),
        ("predict line.json line.csv bad.csv", "line 3 of bad.csv"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_the_output(folder, arguments, message):
    (folder / "bad.csv").write_text("x\n1\noops\n")
    (folder / "out").write_text("old")
    before = set(folder.iterdir())
    result = run(*arguments.split(), "-o", "out", status=2)
    assert message in result.stderr
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    assert (folder / "out").read_text() == "old"
    assert set(folder.iterdir()) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit line.csv --target y -o ./line.csv", "also an input"),
        ("fit *.csv --target y -o line.csv", "also an input"),
        ("predict line.json line.csv -o line.json", "also an input"),
        ("fit line.csv --target y -o nowhere/m.json", "no such folder"),
        ("fit line.csv --target y -o .", "not a folder"),
    ],
)
def test_an_unusable_output_is_refused(folder, arguments, message):
    assert message in run(*arguments.split(), status=2).stderr
    assert (folder / "line.csv").read_text() == LINE


def test_not_converged_and_diverged_exit_with_three(folder):
    fit = ["fit", "line.csv", "--target", "y", "--json", "-o", "m.json"]
    diverged = run(*fit, "--learning-rate", "10", status=3)
    assert (diverged.stdout, (folder / "m.json").exists()) == ("", False)
    short = run(*fit, "--method", "adam", "--max-steps", "1", status=3)
    assert short.stderr.startswith("warning: ")
    assert json.loads(short.stdout, parse_constant=pytest.fail)["status"] == "budget"
    assert sw.load("m.json").status == "budget"


def test_a_small_fit_imports_no_heavy_library(penguins):
    arguments = ["fit", penguins, "--target", "body_mass_g", "-o", "m.json"]
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "polars" in imported
    assert not imported & {"numba", "scipy", "pandas", "sklearn", "matplotlib"}


@pytest.fixture
def long_file(folder):
    np.savetxt("long.csv", np.arange(200_000), "%d", header="x", comments="")
    return "long.csv"


@posix_only
def test_a_closed_pipe_ends_quietly(long_file):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "predict", "line.json", long_file], **pipes) as process:
        assert process.stdout.readline() == b"prediction\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@posix_only
def test_a_full_disk_is_a_clear_error_and_loses_nothing(folder, long_file):
    predict = [*COMMAND, "predict", "line.json", long_file]
    with open("/dev/full", "wb") as full:
        result = subprocess.run(predict, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "No space left" in result.stderr

    (folder / "out.csv").write_text("old")
    before = set(folder.iterdir())
    limited = ["sh", "-c", 'ulimit -f 100; exec "$@"', "sh", *predict, "-o", "out.csv"]
    result = subprocess.run(limited, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (
        2,
        "error: Cannot write out.csv: File too large.\n",
    )
    assert ((folder / "out.csv").read_text(), set(folder.iterdir())) == ("old", before)


@posix_only
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_an_interruption_ends_quietly_and_leaves_no_file(folder, stop):
    stop = getattr(signal, stop)
    before = set(folder.iterdir())
    with subprocess.Popen(
        [*COMMAND, "predict", "line.json", "-", "-o", "out.csv"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(folder)},
        preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL),
    ) as process:
        process.stdin.write(b"1\n" * 200_000)  # More than a pipe holds, so it has begun to read.
        process.stdin.flush()
        process.send_signal(stop)
        assert (process.wait(timeout=30), process.stderr.read()) == (128 + stop, b"")
    assert set(folder.iterdir()) == before


@posix_only
def test_a_hang_up_is_ignored_under_nohup():
    command = ["nohup", *COMMAND, "predict", "line.json", "-", "-o", "out.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        process.stdin.write(b"x\n" + b"1\n" * 200_000)
        process.stdin.flush()
        process.send_signal(signal.SIGHUP)
    assert process.returncode == 0


@posix_only
def test_appending_through_dev_stdout_keeps_the_file(folder):
    (folder / "all.csv").write_text("kept\n")
    with open("all.csv", "a") as output:
        command = [*COMMAND, "predict", "line.json", "line.csv", "-o", "/dev/stdout"]
        subprocess.run(command, stdout=output, check=True)
    assert (folder / "all.csv").read_text().startswith("kept\nprediction\n")


@posix_only
@pytest.mark.parametrize(
    ("shell", "cause"), [('ulimit -f 2; "$@" > out.csv', "File too large"), ('"$@" >&-', "closed")]
)
def test_output_that_is_cut_short_is_an_error(shell, cause):
    np.savetxt("some.csv", np.arange(300), "%d", header="x", comments="")
    result = subprocess.run(
        ["sh", "-c", shell, "sh", *COMMAND, "predict", "line.json", "some.csv"],
        env=os.environ | {"PYTHONUNBUFFERED": "1"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 2
    assert cause in result.stderr


def test_typer_is_told_to_expand_no_names_on_windows(monkeypatch):
    settings = {}
    monkeypatch.setattr("slopewise.cli._exit_on_signals", lambda: None)
    monkeypatch.setattr("slopewise.cli._tune_process", lambda: None)
    monkeypatch.setattr("slopewise.cli.app", settings.update)
    main()
    assert settings["windows_expand_args"] is False
