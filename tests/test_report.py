"""The HTML report: as a file, and in a headless browser where one is installed."""

import base64
import json
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from playwright.sync_api import expect, sync_playwright
from typer.testing import CliRunner

import slopewise as sw
from slopewise.cli import app

X, y = sw.make_data(100, [5.1], 2.3, 2, x_range=(0, 5), random_state=1)
HOSTILE = "</script><script>window.ran=1</script>"


def data_of(path, target=0):
    text = re.search(r'application/json">(.*?)</script>', path.read_text("utf-8"))[1]
    return json.loads(text)[target]


def words_in_pictures(path):
    images = re.findall(r"data:image/svg\+xml;base64,([^\"]+)", path.read_text("utf-8"))
    return ["".join(ElementTree.fromstring(base64.b64decode(x)).itertext()) for x in images]


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        pytest.skip("no browser is installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def visit(browser):
    """Opens a report offline. The test fails if it logs anything or asks for anything."""
    page, complaints, requests = browser.new_page(offline=True), [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("request", lambda request: requests.append(request.url))

    def go(path):
        page.goto(path.as_uri())
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
        return page

    yield go
    assert not complaints
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    page.close()


def reading(page, name):
    return float(page.locator(f"#{name}").get_attribute("data-value"))


def test_the_player_steps_through_the_history(visit, tmp_path):
    model = sw.fit(X, y, learning_rate=0.1, max_steps=60)
    page = visit(sw.report(model, X, y, path=tmp_path / "r.html"))
    caption, lines = page.locator("#caption"), page.locator("#player .window path")

    def drawn():
        return [line.get_attribute("d") for line in lines.all()]

    at_the_end = drawn()
    page.locator("#frame").fill("7")
    expect(caption).to_have_text(f"step 7 of 60, loss {model.history.loss[7]:.6g}")
    assert [a != b for a, b in zip(drawn(), at_the_end, strict=True)] == [True] * 3
    page.click("#forward")
    expect(caption).to_contain_text("step 8 of")
    page.click("#back")
    expect(caption).to_contain_text("step 7 of")
    page.locator("#frame").fill("57")
    page.click("#play")
    expect(caption).to_contain_text("step 60 of")
    expect(page.locator("#play")).to_have_text("Play")
    assert drawn() == at_the_end


@pytest.mark.parametrize(("width", "steps"), [(3, 100), (600, 20)], ids=["narrow", "wide"])
def test_the_slider_gives_the_numbers_that_python_does(visit, tmp_path, width, steps):
    X, y = sw.make_data(300, np.ones(width), 2, scales=np.linspace(1, 4, width), x_range=(0, 1))
    problem = {"alpha": 0.1, "coef_init": 0.5, "intercept_init": 1.0}
    model = sw.fit(X, y, **problem)
    page = visit(sw.report(model, X, y, path=tmp_path / "r.html"))
    limit = sw.stability(X, y, alpha=0.1).max_learning_rate
    assert reading(page, "limit") == pytest.approx(limit, rel=1e-4)
    assert reading(page, "best-loss") == pytest.approx(model.history.loss[-1])
    for columns in ("none", "scale"):
        page.select_option("#columns", columns)
        for percent in ("10", "95", "101"):
            page.locator("#rate").fill(percent)
            descent = {"learning_rate": reading(page, "rate-value"), "precondition": columns}
            try:
                history = sw.fit(X, y, max_steps=steps, **descent, **problem).history
            except sw.DivergenceError as error:
                history = error.history
            assert reading(page, "final-loss") == pytest.approx(history.loss[steps], rel=1e-8)
            assert ("Diverges" in page.inner_text("#verdict")) == (percent == "101")


def test_names_stay_text_in_a_comparison_that_diverges(visit, tmp_path):
    levels = np.where(y > 15, "<img src=x onerror=alert(1)>", "日本\x00")
    table = pl.DataFrame({"$a_$": X[:, 0], "kind": levels, HOSTILE: y})
    result = sw.compare(table, target=HOSTILE, learning_rate=[0.05, 1e3], max_steps=20)
    path = sw.report(result, table, path=tmp_path / "r.html")
    page = visit(path)
    assert page.evaluate("window.ran") is None
    assert HOSTILE in page.inner_text("h1")
    assert "$a_$" in page.inner_text("#summary")
    assert "diverged" in page.inner_text("#runs")
    assert any("$a_$" in words and HOSTILE in words for words in words_in_pictures(path))
    page.select_option("#steps", "10000")
    page.locator("#rate").fill("125")
    expect(page.locator("#final-loss")).to_have_text("overflow")


def test_the_largest_comparison_stays_under_three_megabytes(tmp_path):
    X, y = sw.make_data(3000, np.ones(40))
    steps = {"learning_rate": np.geomspace(1e-3, 0.3, 30), "max_steps": 150, "record": "step"}
    result = sw.compare(X, y, "minibatch", **steps)
    assert sw.report(result, X, y, path=tmp_path / "r.html").stat().st_size < 3e6


def test_with_no_rows_allowed_it_shows_what_the_saved_model_alone_would(tmp_path):
    model = sw.fit(X, y, learning_rate=0.1, max_steps=5)
    path = sw.report(model, X, y, path=tmp_path / "r.html", max_rows=0)
    assert "none of the rows" in path.read_text("utf-8")
    assert not any("Fit" in words or "Residuals" in words for words in words_in_pictures(path))
    model.save(tmp_path / "model.json")
    alone = sw.report(sw.load(tmp_path / "model.json"), path=tmp_path / "alone.html")
    assert data_of(alone)["player"] == data_of(path)["player"]
    assert_allclose(*(data_of(x)["slider"]["systems"]["none"]["curvatures"] for x in (alone, path)))


def test_another_loss_says_what_the_slider_minimises(tmp_path):
    path = sw.report(sw.fit(X, y, loss="quantile"), X, y, path=tmp_path / "r.html")
    assert "not this fit's own objective" in path.read_text("utf-8")
    assert data_of(path)["slider"]["bestLoss"] == pytest.approx(sw.fit(X, y).mse)


@pytest.mark.parametrize("command", [["fit"], ["compare", "--methods", "gd,cg"]])
def test_the_commands_report_on_standard_input(command, penguins, tmp_path):
    arguments = [*command, "-", "--target", "body_mass_g", "--report", str(tmp_path / "r.html")]
    result = CliRunner().invoke(app, arguments, penguins.read_bytes(), catch_exceptions=False)
    assert result.exit_code == 0
    assert "342 rows" in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize("clash", ["data.csv", "model.json"])
def test_a_report_replaces_neither_the_input_nor_the_model(clash, penguins, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(penguins, "data.csv")
    arguments = ["fit", "data.csv", "--target", "year", "-o", "model.json", "--report", clash]
    assert CliRunner().invoke(app, arguments).exit_code == 2
    assert (tmp_path / "data.csv").read_bytes() == penguins.read_bytes()
    assert not (tmp_path / "model.json").exists()
