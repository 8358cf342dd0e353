"""What a course needs beyond a fit: its own gradients and iterates, and pictures for a slide."""

from itertools import combinations, pairwise

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from typer.testing import CliRunner

import slopewise as sw
from slopewise import plot
from slopewise.cli import app
from tests.pictures import draw, line, points

pytestmark = pytest.mark.filterwarnings("error::slopewise.DataWarning")

X, y = sw.make_data(100, [5.1], 2.3, 2, x_range=(0, 5), random_state=1)
ONES_FIRST = np.c_[np.ones(100), X]
STEPS = {"learning_rate": 0.05, "max_steps": 30}


def mse(params, X, y):
    return np.mean((X @ params - y) ** 2)


def mse_gradient(params, X, y):
    return 2 * X.T @ (X @ params - y) / len(y)


@pytest.fixture(scope="module")
def model():
    return sw.fit(X, y, **STEPS)


@pytest.fixture(scope="module")
def wave():
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 1, 15))
    return pl.DataFrame({"x": x, "y": np.sin(2 * np.pi * x) + 0.3 * rng.normal(size=15)})


@pytest.fixture(scope="module")
def wages():
    rng = np.random.default_rng(1)
    age, hours, arm = rng.uniform(20, 60, 200), rng.uniform(1, 9, 200), rng.choice([*"abb"], 200)
    wage = np.exp(np.log(age) + 0.1 * hours + (arm == "b") + 0.2 * rng.normal(size=200))
    return pl.DataFrame({"age": age, "hours": hours, "arm": arm, "wage": wage})


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("scale", [1e-4, 1, 1e5])
def test_a_right_gradient_passes_at_any_scale_and_beside_kinks(scale):
    A = ONES_FIRST * [1, scale]
    assert sw.check_gradient(mse_gradient, mse, [1, -2], A, y).ok
    absolute = lambda w, A, y: np.abs(A @ w - y).mean()  # noqa: E731
    signs = lambda w, A, y: A.T @ np.sign(A @ w - y) / len(y)  # noqa: E731
    assert sw.check_gradient(signs, absolute, [2, 5 / scale], A, y).ok
    assert not sw.check_gradient(lambda *x: mse_gradient(*x) * [1, 1.001], mse, [1, -2], A, y).ok


@pytest.mark.parametrize(
    ("factor", "wrong", "words"),
    [
        (-1, [True, True], "sign is flipped"),
        (0.5, [True, True], "constant factor of 0.5"),
        (100, [True, True], "a sum over the rows"),
        (-3, [True, True], "subtracts it.\nIt is off by a constant factor of 3"),
        (np.array([1, 7]), [False, True], "1 of 2 entries:\n  params[1]"),
    ],
)
def test_a_wrong_gradient_is_diagnosed(factor, wrong, words):
    check = sw.check_gradient(lambda *x: factor * mse_gradient(*x), mse, [1, -2], ONES_FIRST, y)
    assert (check.ok, bool(check), check.wrong.tolist()) == (False, False, wrong)
    assert words in check.message == str(check)
    assert_allclose(check.numeric, mse_gradient(np.array([1, -2]), ONES_FIRST, y))


@pytest.mark.parametrize("gradient", [lambda w: 2 * (w - 3), lambda w, X, y: 2 * (w - 3)])
def test_descend_needs_no_data(gradient):
    result = sw.descend(gradient, [0, 1], loss=lambda w: np.sum((w - 3) ** 2), **STEPS)
    assert_allclose(result.params, 3 - np.array([3, 2]) * 0.9**30)
    ax = draw(plot.path, result)
    assert_allclose(points(ax, "descent"), result.history.coef)
    assert len(ax.collections) == 2  # The contours of its own loss.
    with pytest.raises(sw.InputError, match="Batches need rows"):
        sw.descend(gradient, [0], method="sgd", **STEPS)


def test_a_loss_that_rises_points_to_the_check():
    uphill = lambda *x: -mse_gradient(*x)  # noqa: E731
    with pytest.warns(sw.ConvergenceWarning, match="rose from .* slopewise.check_gradient"):
        sw.descend(uphill, [0, 0], ONES_FIRST, y, mse, learning_rate=1e-4, max_steps=5)
    with pytest.raises(sw.DivergenceError, match="check_gradient"):
        sw.descend(uphill, [0, 0], ONES_FIRST, y, mse, learning_rate=0.1)


@pytest.mark.parametrize(
    ("name", "hint"), [("lr", "'learning_rate'"), ("momentum", "beta1.*method=.momentum")]
)
def test_a_name_from_another_library_gets_a_hint(name, hint):
    with pytest.raises(sw.InputError, match=hint):
        sw.fit(X, y, **{name: 0.1})


def test_early_stopping_keeps_the_turn_and_draws_the_best_epoch(tmp_path):
    A, b = sw.make_data(90, np.eye(1, 25)[0], random_state=3)
    model = sw.fit(A[:30], b[:30], method="gd", validation=(A[30:], b[30:]), patience=7)
    history, best = model.history, model.history.validation_loss.argmin()
    assert (history.model_row, len(history)) == (best, best + 8)
    assert_array_equal(history.coef[best], model.coef)
    ax = draw(plot.loss, model)
    assert_array_equal(points(ax, "best epoch"), points(ax, "validation")[[best]])
    assert_allclose(points(draw(plot.fit, model, A, b), "90 rows")[:, 1], model.predict(A))
    assert_array_equal(
        points(draw(plot.coefficients, model, max_features=25), "gd")[:, 0], model.coef
    )
    model.save(tmp_path / "m.json")
    assert sw.load(tmp_path / "m.json").history.model_row == best
    assert f"that of step {best})" in " ".join(model.summary().split())


def test_a_thinned_history_keeps_the_best_epoch(monkeypatch):
    monkeypatch.setattr("slopewise.core.history.MAX_ROWS", 8)
    A, b = sw.make_data(90, np.eye(1, 25)[0], random_state=3)
    model = sw.fit(A[:30], b[:30], method="gd", validation=(A[30:], b[30:]), patience=500)
    assert_array_equal(model.history.coef[model.history.model_row], model.coef)
    assert (np.diff(model.history.step) > 0).all()


@pytest.mark.parametrize("right", ["poly(x, 9)", "bs(x, df=6)", "log(x) + sqrt(x)"])
def test_the_curve_is_drawn_between_the_rows_too(wave, right):
    fits = {"curve": sw.fit(wave, formula=f"y ~ {right}"), "line": sw.fit(wave, target="y")}
    ax = draw(plot.fit, fits, wave)
    assert_allclose(points(ax, "15 rows"), wave.to_numpy())
    for name, model in fits.items():
        x, drawn = points(ax, name).T
        assert np.diff(x).max() < 0.005
        assert_allclose(drawn, model.predict({"x": x}), atol=1e-6)


def test_an_array_of_powers_is_a_curve_too(wave):
    powers = np.vander(wave["x"], 10)
    model = sw.fit(powers, wave["y"])
    ax = draw(plot.fit, model, powers, wave["y"])
    x, drawn = points(ax, "fitted").T
    assert_allclose(drawn, model.predict(np.vander(x, 10)), atol=1e-6)
    assert ax.get_ylim()[1] > drawn.max() > 1.5 * wave["y"].max()


@pytest.mark.parametrize("function", [plot.fit, plot.loss, plot.path, plot.coefficients])
def test_iterates_and_dicts_are_drawn_as_their_model_is(model, function):
    iterates = np.c_[model.history.intercept, model.history.coef]
    expected = points(draw(function, {"a": model, "b": model}, X, y), "a")
    ax = draw(function, {"mine": iterates, "history": model.history}, X, y)
    for name in ("mine", "history"):
        assert_allclose(points(ax, name)[:, 0], expected[:, 0], atol=1e-12)
    assert_allclose(points(ax, "mine"), expected, atol=1e-12)


def test_data_is_drawn_with_no_model():
    table = pl.DataFrame({"x": X[:, 0], "y": y})
    for data, options in [((X, y), {}), ((None, X, y), {}), ((table,), {"target": "y"})]:
        (rows,) = draw(plot.fit, *data, **options).lines
        assert_allclose(rows.get_xydata(), np.c_[X, y])
        (optimum,) = draw(plot.path, *data, **options).lines
        assert_allclose(optimum.get_xydata()[0], np.polyfit(X[:, 0], y, 1)[::-1])


def test_runs_with_different_objectives_each_have_their_own_optimum():
    result = sw.compare(X, y, "gd", alpha=[0, 3], learning_rate=0.05, max_steps=2500)
    exact = [result.exact_for(name) for name in ("gd (alpha 0)", "gd (alpha 3)")]
    stars = [
        one.get_xydata()[0] for one in draw(plot.path, result).lines if one.get_marker() == "*"
    ]
    assert_allclose(stars, [[one.intercept, *one.coef] for one in exact])
    rings = [x for x in draw(plot.coefficients, result).lines if x.get_markerfacecolor() == "none"]
    assert_allclose([ring.get_xdata() for ring in rings], [one.coef for one in exact])
    for given in (result, {name: result.models[name] for name in ("gd (alpha 0)", "gd (alpha 3)")}):
        for measure in ("excess", "distance"):
            assert all(
                x.get_ydata()[-1] < 1e-8 for x in draw(plot.loss, given, measure=measure).lines
            )


def test_one_of_several_targets_has_its_own_loss():
    Y = np.c_[y, 100 * y]
    both, alone = sw.fit(X, Y, **STEPS), sw.fit(X, y, **STEPS)
    assert_allclose(points(draw(plot.loss, both, output=0), "gd")[:, 1], alone.history.loss)
    assert "mean of the targets" in draw(plot.loss, both).get_ylabel()


def test_the_path_lies_on_the_bowl(model):
    ax, history = draw(plot.surface, model, projection="3d"), model.history
    expected = history.intercept, history.coef[:, 0], history.loss
    assert_allclose(line(ax, "gd").get_data_3d(), expected, atol=1e-10)
    with pytest.raises(sw.InputError, match="3-D axes"):
        draw(plot.surface, model)


def test_in_standardised_coordinates_the_loss_is_the_squared_distance(model):
    ax, history = draw(plot.path, model, standardize=True), model.history
    slope = history.coef[:, 0]
    assert_allclose(
        points(ax, "gd").T, [history.intercept + slope * X.mean(), slope * X.std()], atol=1e-12
    )
    squares = np.sum((points(ax, "gd") - points(ax, "optimum")) ** 2, axis=1)
    assert_allclose(squares, history.loss - sw.fit(X, y).mse)
    assert ax.get_aspect() == 1


def test_a_learning_curve_follows_the_theory():
    """For p parameters and n rows the losses are about 1 - p / n and 1 + p / (n - p - 1)."""
    A, b = sw.make_data(3000, np.ones(9))
    ax, sizes = draw(plot.learning_curve, A, b, sizes=[20, 40, 2250]), np.array([20, 40, 2250])
    assert_allclose(points(ax, "training"), np.c_[sizes, 1 - 10 / sizes], rtol=0.25)
    assert_allclose(points(ax, "held out"), np.c_[sizes, 1 + 10 / (sizes - 11)], rtol=0.25)
    with pytest.raises(sw.InputError, match="1 to 2,250"):
        draw(plot.learning_curve, A, b, sizes=[2251])


def test_a_learning_curve_ends_at_the_fit_of_all_the_rows():
    options = {"alpha": 2.0, "validation": (X[60:], y[60:])}
    ax, whole = (
        draw(plot.learning_curve, X[:60], y[:60], **options),
        sw.fit(X[:60], y[:60], alpha=2),
    )
    assert_allclose(points(ax, "training")[-1], [60, whole.mse])
    assert_allclose(points(ax, "held out")[-1, 1], whole.evaluate(X[60:], y[60:]).mse)


def test_an_effect_is_the_average_prediction_with_its_band(wages):
    formula = "log(wage) ~ log(age) + hours + arm"
    ax = draw(plot.effect, sw.fit(wages, formula=formula), wages, "age")
    age, drawn = points(ax, "prediction").T
    frame = wages.with_columns(b=1.0 * (pl.col("arm") == "b")).to_pandas()
    peer = smf.ols("np.log(wage) ~ np.log(age) + hours + b", frame).fit()
    rows = {"age": age, "hours": 0 * age + frame.hours.mean(), "b": 0 * age + frame.b.mean()}
    expected = peer.get_prediction(pl.DataFrame(rows).to_pandas())
    assert_allclose(age[[0, -1]], [frame.age.min(), frame.age.max()])
    assert_allclose(drawn, expected.predicted_mean)
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose(np.unique(band), np.unique(expected.conf_int()))


def test_an_effect_holds_what_it_interacts_with_at_a_typical_value(wages):
    model = sw.fit(wages, formula="wage ~ hours * arm")
    ax = draw(plot.effect, model, wages, "hours")
    hours, drawn = points(ax, "prediction").T
    assert ax.get_title("left") == "hours, at arm = b"
    assert_allclose(drawn, model.predict({"hours": hours, "arm": ["b"] * len(hours)}))
    typical = wages["hours"].quantile(0.5, "lower")
    drawn = points(draw(plot.effect, model, wages, "arm"), "prediction")[:, 0]
    assert_allclose(drawn, model.predict({"hours": [typical] * 2, "arm": ["a", "b"]}))
    with pytest.raises(sw.InputError, match="Did you mean 'hours'"):
        draw(plot.effect, model, wages, "hour")


def test_what_the_data_cannot_settle_is_not_drawn(wages):
    table = wages.with_columns(months=12 * pl.col("age"))
    model = sw.fit(table, target="wage")
    ax = draw(plot.coefficients, model)
    names = [text.get_text() for text in ax.get_yticklabels()]
    noted = {names[int(text.get_position()[1])]: text.get_text() for text in ax.texts}
    assert noted == {"age": "not identified", "months": "not identified"}
    for label in ("auto", "exact"):
        assert np.isnan(points(ax, label)[:, 0]).tolist() == [name in noted for name in names]
    interval = ax.collections[0].get_segments()[names.index("hours")][:, 0]
    assert_allclose(interval, [model["hours"].lower, model["hours"].upper])
    ax = draw(plot.effect, model, table, "age")
    assert np.isnan(points(ax, "prediction")[:, 1]).all()
    assert ax.texts[0].get_text() == "not identified"


def test_the_diagnostics_are_those_of_statsmodels_and_keep_the_outlier(wages):
    model, peer = (
        sw.fit(wages, target="wage"),
        smf.ols("wage ~ age + hours + arm", wages.to_pandas()),
    )
    peer = peer.fit()
    influence = peer.get_influence()
    student, axes = influence.resid_studentized_external, Figure().subplots(2, 2)
    normal = stats.norm.ppf((stats.rankdata(student) - 0.5) / 200)
    expected = [
        (peer.fittedvalues, peer.resid),
        (normal, student),
        (peer.fittedvalues, np.sqrt(np.abs(student))),
        (influence.hat_matrix_diag, student),
    ]
    for ax, cloud in zip(plot.diagnostics(model, wages, ax=axes).flat, expected, strict=True):
        assert_allclose(ax.lines[0].get_data(), cloud, atol=1e-9)
    few = plot.diagnostics(model, wages, max_rows=50)[1, 1].lines[0].get_ydata()
    assert (len(few), few.max()) == (50, pytest.approx(student.max()))


@pytest.mark.parametrize("function", [plot.fit, plot.loss, plot.path, plot.coefficients])
def test_plots_follow_large_text_on_a_dark_slide(function):
    table = pl.DataFrame({"the length of the flipper in millimetres": X[:, 0], "y": 1e5 * y})
    model = sw.fit(table, target="y")
    poster = {"font.size": 20, "lines.linewidth": 3, "lines.markersize": 12}
    with plt.style.context(["dark_background", poster]):
        ax = function({"a": model, "b": model}, table)
        ax.figure.draw_without_rendering()
    texts = ax.xaxis.label, ax.yaxis.label, *ax.get_xticklabels(), *ax.get_legend().get_texts()
    assert min(text.get_fontsize() for text in texts) > 16
    labels = [label for label in (ax.xaxis.label, ax.yaxis.label) if label.get_text()]
    for artist in (*labels, ax.get_legend()):
        box = artist.get_window_extent()
        assert all(ax.figure.bbox.padded(1).contains(*corner) for corner in box.get_points())
    low, high = ax.get_xlim()
    ticks = [
        x.get_window_extent() for x in ax.get_xticklabels() if low <= x.get_position()[0] <= high
    ]
    assert len(ticks) > 1
    assert all(left.x1 < right.x0 for left, right in pairwise(ticks))
    for mark in (one for one in ax.lines if one.get_marker() not in ("", "None")):
        assert mark.get_markersize() > 6
        colors = mark.get_markerfacecolor(), mark.get_markeredgecolor()
        assert max(np.mean(to_rgb(color)) for color in colors) > 0.4


@pytest.mark.parametrize("count", [8, 30])
def test_runs_that_coincide_differ_in_colour_and_width(model, count):
    lines = draw(plot.loss, {f"run {k}": model for k in range(count)}).lines
    assert all(a.get_color() != b.get_color() for a, b in combinations(lines, 2))
    assert (np.diff([one.get_linewidth() for one in lines]) < 0).all()


def test_targets_that_chose_their_own_alpha_are_drawn_on_their_own_loss():
    Y = np.c_[y, np.random.default_rng(0).normal(size=100)]
    model = sw.fit(X, Y, alpha="cv", alpha_per_target=True)
    for output, alpha in enumerate(model.alpha):
        alone = sw.fit(X, Y[:, output], alpha=alpha, standardize_penalty=model.standardize_penalty)
        curve = points(draw(plot.loss, model, X, Y, output=output), "auto")
        assert curve[-1, 1] == pytest.approx(alone.history.loss[-1])


def test_the_shell_gives_the_hint_too(penguins):
    result = CliRunner().invoke(app, ["fit", str(penguins), "--target", "year", "--lr=0.1"])
    assert (result.exit_code, "Did you mean --learning-rate?" in result.output) == (2, True)
