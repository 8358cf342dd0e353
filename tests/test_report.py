"""The HTML report: as a file, and in a headless browser where one is installed."""

import base64
import io
import json
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from playwright.sync_api import expect
from scipy import sparse
from typer.testing import CliRunner

import slopewise as sw
from slopewise.cli import app
from tests import browsers

# The browsers are started once, so one worker runs these.
pytestmark = pytest.mark.xdist_group("report")

X, y = sw.make_data(100, [5.1], 2.3, 2, x_range=(0, 5), random_state=1)
HOSTILE = "</script><script>window.ran=1</script>"


def data_of(path, target=0):
    text = re.search(r'application/json">(.*?)</script>', path.read_text("utf-8"))[1]
    return json.loads(text)[target]


def sections(path):
    return re.findall(r'<section id="(\w+)"', path.read_text("utf-8"))


def table_in(path, section):
    """Return the cells of a section's first table, by the text of each row's heading."""
    html = path.read_text("utf-8").split(f'<section id="{section}"')[1].split("</tbody>")[0]
    rows = re.findall(r'<tr><th scope="row">(.*?)</th>(.*?)</tr>', html)
    return {
        name: re.sub("<.*?>", "", cells.replace("</td>", "|")).split("|") for name, cells in rows
    }


def words_in_pictures(path):
    images = re.findall(r"data:image/svg\+xml;base64,([^\"]+)", path.read_text("utf-8"))
    return ["".join(ElementTree.fromstring(base64.b64decode(x)).itertext()) for x in images]


@pytest.fixture(scope="module")
def browser():
    with browsers.chromium() as browser:
        yield browser


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def tab(request, tmp_path_factory):
    if request.param == "chromium":
        yield browsers.Chromium(request.getfixturevalue("browser").new_page(offline=True))
    else:
        with browsers.firefox(tmp_path_factory.mktemp("profile")) as tab:
            yield tab


@pytest.fixture(scope="module")
def lesson(tmp_path_factory):
    """A long descent from zero, on a target that is far from there, and its report."""
    model = sw.fit(X, y + 100, learning_rate=0.02, max_steps=700)
    return model, sw.report(model, X, y + 100, path=tmp_path_factory.mktemp("lesson") / "r.html")


@pytest.fixture(scope="module")
def two_targets(penguins, tmp_path_factory):
    features = ["species", "flipper_length_mm"]
    model = sw.fit(penguins, target=["bill_depth_mm", "body_mass_g"], features=features)
    return model, sw.report(model, penguins, path=tmp_path_factory.mktemp("two") / "r.html")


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


def test_the_player_prints_every_recorded_step_and_starts_in_view(tab, lesson):
    model, path = lesson
    tab.open(path.as_uri())
    assert sections(path)[0] == "player"
    assert tab.of("#frame", "it.max") == ["700"]
    for step in (0, 1, 433, 700):
        tab.set("#frame", step)
        slope, intercept = model.history.coef[step, 0], model.history.intercept[step]
        assert tab.text("#caption").startswith(f"step {step} of 700,")
        assert tab.texts("#parameters span") == [f"slope {slope:.6g}", f"intercept {intercept:.6g}"]
    tab.set("#frame", 0)
    top, height = map(int, tab.of(".window", "it.getAttribute('viewBox')")[0].split()[1::2])
    line = tab.of(".window path", "it.getAttribute('d')")[0]
    assert all(top < int(y) < top + height for y in re.findall(r" (-?\d+)", line))


def test_the_moving_cloud_is_the_predictions_at_each_step(tmp_path):
    X, y = sw.make_data(60, [1, -2, 3], 5)
    model = sw.fit(X, y, method="sgd", learning_rate=0.02, max_steps=400, record="step")
    (cloud,) = data_of(sw.report(model, X, y, tmp_path / "r.html"))["player"]["panels"][0]
    heights = (np.array(cloud["weights"]) @ cloud["basis"]).ravel() * cloud["unit"]
    predictions = (model.history.coef @ X.T + model.history.intercept[:, None]).ravel()
    assert np.ptp(heights) > 500  # Quarters of a point.
    assert_allclose(heights, np.polyval(np.polyfit(predictions, heights, 1), predictions), atol=2)


@pytest.mark.parametrize("move", ["back", "reload"])
def test_the_readings_follow_the_controls_on_return(tab, lesson, two_targets, move):
    model, path = two_targets
    tab.open(path.as_uri())
    for control, value in {"#target": 1, "#rate": 110, "#frame": 0, "#columns": "scale"}.items():
        tab.set(control, value)
    assert tab.text("#verdict").startswith("Diverges")
    if move == "back":
        tab.open(lesson[1].as_uri())
    getattr(tab, move)()
    target, frame, percent = map(float, tab.of("#target, #frame, #rate", "it.value"))
    assert tab.text("#verdict").startswith("Diverges") == (percent > 100)
    rate, limit, best = map(float, tab.of("#rate-value, #limit, #best-loss", "it.dataset.value"))
    assert (100 * rate / limit, best) == pytest.approx((percent, model.mse[int(target)]))
    assert tab.text("#caption").startswith(f"step {frame:g} of")


def test_each_target_has_its_own_figures(tab, two_targets):
    model, path = two_targets
    tab.open(path.as_uri())
    for target, name in enumerate(model.target_names):
        tab.set("#target", target)
        assert tab.text("#player h2") == f"The descent, for {name}"
        assert tab.text("#caption").endswith(f"loss {model.mse[target]:.6g}")
        assert tab.texts("#summary tbody td")[0] == f"{model.intercept[target]:.6g}"
        assert f"R² {model.r2[target]:.6g}" in tab.text("#findings .lead")


def test_the_slider_tells_slow_from_best_from_oscillating(tab, lesson):
    tab.open(lesson[1].as_uri())
    assert tab.texts(".marks > *") == ["slow", "oscillating", "diverging", "best"]
    for percent, word in {0.5: "Slow:", 99.5: "Oscillating", 100.5: "Diverges"}.items():
        tab.set("#rate", percent)
        assert tab.text("#verdict").startswith(word)
    tab.set("#steps", 10_000)
    tab.click("#best")
    assert tab.text("#verdict").startswith("Best")
    best = sw.stability(X, y).best_learning_rate
    assert float(tab.text("#rate-value")) == pytest.approx(best, rel=0.01)


def test_the_table_sorts_and_filters(tab, two_targets):
    model, path = two_targets
    tab.open(path.as_uri())
    shown, frame = "#summary [data-target='0']", model.to_frame().filter(target="bill_depth_mm")
    for descending in (False, True):
        tab.click(f"{shown} thead th:nth-child(2) button")
        expected = frame.sort("coef", descending=descending)["name"]
        assert tab.texts("#summary tbody th") == expected.to_list()
    tab.set(f"{shown} input", "GENT")
    assert tab.texts("#summary tbody th") == ["species[Gentoo]"]
    assert tab.text(f"{shown} output") == "1 of 4"


def test_a_phone_keeps_the_controls_and_the_names_in_view(tab, two_targets):
    tab.open(two_targets[1].as_uri())
    tab.resize(390, 700)
    assert tab.evaluate("document.documentElement.scrollWidth") <= 390
    for panel in (1, 3):
        tab.of(f"#player [data-target='0'] figure:nth-child({panel})", "it.scrollIntoView(false)")
        assert 0 <= tab.of("#play", "it.getBoundingClientRect().top")[0] < 660
    assert tab.of("#summary .table", "(it.scrollLeft = 999, it.scrollLeft)")[0] > 100
    assert tab.of("#summary tbody th", "it.getBoundingClientRect().left")[0] > 0
    tab.resize(1280, 720)


def test_the_page_follows_dark_mode(visit, lesson):
    page = visit(lesson[1])
    for scheme, is_dark in {"dark": True, "light": False}.items():
        page.emulate_media(color_scheme=scheme)
        for selector in ("h1", "#player .panel"):
            with Image.open(io.BytesIO(page.locator(selector).first.screenshot())) as shot:
                levels = np.asarray(shot.convert("L"))
            assert (np.median(levels) < 60) == is_dark
            assert np.ptp(levels) > 150


def test_a_default_fit_leads_with_the_loss_that_dropping_each_column_adds(tmp_path):
    rng = np.random.default_rng(0)
    a, b, x = rng.normal(size=(3, 200))
    kind = np.array(["a lone one", *rng.choice(["p", "q", "r"], 199)])
    columns = {"kind": kind, "a": a, "b": b, "total": a + b, "x": x, "noise": rng.normal(size=200)}
    y = 3 * x + a + (kind == "q") + 9 * (kind == "a lone one") + rng.normal(size=200)
    table = pl.DataFrame(columns | {"y": y})
    model = sw.fit(table, target="y")
    path = sw.report(model, table, path=tmp_path / "r.html")
    assert sections(path)[:4] == ["findings", "effects", "summary", "checks"]
    ranked = table_in(path, "findings")
    dropped = {"x": ["x"], "a, b, total (together)": ["a", "b", "total"]}
    dropped |= {"kind <small>mostly 1 row of a lone one</small>": ["kind"], "noise": ["noise"]}
    assert list(ranked) == list(dropped)
    for name, cells in ranked.items():
        added = sw.fit(table, target="y", drop=dropped[name]).mse - model.mse
        assert float(cells[2]) == pytest.approx(added, rel=1e-3)
    assert float(ranked["noise"][1]) == pytest.approx(model["noise"].p, rel=1e-2)
    listed = table_in(path, "summary")
    assert [listed[name][0] for name in ("a", "b", "total")] == ["not identified"] * 3
    other = sw.fit(table, target="y", baseline={"kind": "r"})
    assert table_in(sw.report(other, path=tmp_path / "saved.html"), "findings") == ranked


def test_no_p_value_prints_as_zero(tmp_path):
    X, y = sw.make_data(2000, [100])
    path = sw.report(sw.fit(X, y), path=tmp_path / "r.html")
    assert table_in(path, "findings")["x0"][1] == table_in(path, "summary")["x0"][3] == "&lt;1e-300"


def test_of_too_many_coefficients_the_strongest_are_listed(tmp_path):
    X = sparse.random(300, 5200, density=0.01, format="csr", random_state=0)
    strongest = 5100 + X[:, 5100:].getnnz(axis=0).argmax()
    model = sw.fit(X, X @ (np.arange(5200) == strongest), alpha=1e-3)
    path = sw.report(model, path=tmp_path / "r.html")
    assert len(listed := table_in(path, "summary")) == 5001
    assert next(iter(table_in(path, "findings"))) == f"x{strongest}"
    assert f"x{strongest}" in listed
    assert "200 more coefficients" in path.read_text("utf-8")


def test_outside_a_notebook_it_is_written_unasked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = sw.descend(lambda w: 2 * w, [1, 2], loss=lambda w: w @ w, learning_rate=0.1)
    assert sw.report(result).samefile("report.html")


def test_a_fit_that_diverges_is_reported_with_its_step_and_its_reason(penguins, tmp_path):
    path, descent = tmp_path / "r.html", ["--method", "sgd", "--learning-rate", "0.1"]
    arguments = ["fit", str(penguins), "--target", "body_mass_g", *descent, "--report", str(path)]
    assert CliRunner().invoke(app, arguments).exit_code == 3
    assert table_in(path, "runs")["sgd"][:2] == ["diverged", "342"]
    assert re.search(r'>sgd</th>.*\n<tr class="reason">.*by step 342', path.read_text("utf-8"))
    (run,) = data_of(path)["player"]["runs"]
    assert run["readings"][-1] > 1e6 * run["readings"][0]


@pytest.mark.parametrize("source", ["file", "standard input"])
def test_a_fit_with_fixed_effects_is_reported_within_them(penguins, tmp_path, source):
    path, columns = tmp_path / "r.html", ["flipper_length_mm", "bill_depth_mm"]
    formula = "body_mass_g ~ {} | species + year"
    arguments = ["fit", str(penguins) if source == "file" else "-", "--report", str(path)]
    arguments += ["--formula", formula.format(" + ".join(columns))]
    result = CliRunner().invoke(app, arguments, penguins.read_bytes(), catch_exceptions=False)
    assert result.exit_code == 0
    model = sw.fit(penguins, formula=formula.format(" + ".join(columns)))
    without = sw.fit(penguins, formula=formula.format(columns[1]))
    share, p, added, *_ = table_in(path, "findings")[columns[0]]
    assert float(added) == pytest.approx(without.mse - model.mse, rel=1e-3)
    assert float(share.rstrip("%")) == pytest.approx(100 * (model.r2 - without.r2), rel=1e-2)
    assert float(p) == pytest.approx(model[columns[0]].p, rel=1e-2, abs=0)
    slider = data_of(path)["slider"]
    assert (slider["startLoss"], slider["bestLoss"]) == pytest.approx(model.history.loss[[0, -1]])
    assert ("effects" in sections(path)) == (source == "file")
