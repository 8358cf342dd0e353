"""What the plots draw is checked against NumPy. Every figure is rendered, too."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import sparse

import slopewise as sw
from slopewise import plot
from tests.pictures import draw, points

pytestmark = pytest.mark.filterwarnings("error::slopewise.DataWarning")

X, y = sw.make_data(100, [5.1], 2.3, 2, x_range=(0, 5), random_state=1)
WIDE_X, WIDE_Y = sw.make_data(200, [1, -2, 0.5], 3, scales=[1, 5, 0.2], correlation=0.5)
SLOPE, INTERCEPT = np.polyfit(X[:, 0], y, 1)
STEPS = {"learning_rate": 0.01, "max_steps": 40}
PLOTS = [plot.fit, plot.loss, plot.path, plot.coefficients, plot.residuals]


def contour_points(ax):
    """Return the level of every vertex in view, and the vertices."""
    (contours,) = (c for c in ax.collections if isinstance(c, ContourSet) and not c.filled)
    paths = [path.vertices for path in contours.get_paths()]
    levels, vertices = np.repeat(contours.levels, list(map(len, paths))), np.vstack(paths)
    seen = (np.abs(ax.transLimits.transform(vertices) - 0.5) < 0.5).all(axis=1)
    assert len(set(levels[seen])) >= 8
    return levels[seen], vertices[seen]


@pytest.fixture(scope="module")
def model():
    return sw.fit(X, y, **STEPS)


def test_fit_draws_the_data_with_the_fitted_and_true_lines(model):
    ax = draw(plot.fit, model, X, y, truth=([5.1], 2.3))
    assert_allclose(points(ax, "100 rows"), np.c_[X, y])
    x, fitted = points(ax, "fitted").T
    assert_allclose(x, [X.min(), X.max()])
    assert_allclose(fitted, model.predict(x))
    assert_allclose(points(ax, "true")[:, 1], 2.3 + 5.1 * x)


def test_several_features_give_predicted_against_observed_and_residuals():
    model = sw.fit(WIDE_X, WIDE_Y)
    predicted = model.predict(WIDE_X)
    cloud = points(draw(plot.fit, model, WIDE_X, WIDE_Y), "200 rows")
    assert_allclose(cloud, np.c_[WIDE_Y, predicted])
    cloud = points(draw(plot.residuals, model, WIDE_X, WIDE_Y), "200 rows")
    assert_allclose(cloud, np.c_[predicted, WIDE_Y - predicted])


@pytest.mark.parametrize("by", ["step", "epoch", "passes", "seconds"])
def test_loss_draws_the_history(model, by):
    history = model.history
    curve = points(draw(plot.loss, model, by=by), "gd")
    assert_array_equal(curve, np.c_[getattr(history, by), history.loss])


def test_distance_and_excess_are_from_the_optimum_with_no_data_needed(model):
    history, ax = model.history, draw(plot.loss, model, measure="distance")
    expected = np.hypot(history.coef[:, 0] - SLOPE, history.intercept - INTERCEPT)
    assert_allclose(points(ax, "gd")[:, 1], expected)
    assert ax.get_yscale() == "log"
    best = np.mean((y - SLOPE * X[:, 0] - INTERCEPT) ** 2)
    excess = points(draw(plot.loss, model, measure="excess"), "gd")[:, 1]
    assert_allclose(excess, history.loss - best)


def test_a_validated_fit_is_measured_on_the_rows_that_it_was_fitted_to():
    model = sw.fit(X, y, validation=0.3, **STEPS)
    curve = points(draw(plot.loss, model), "validation")
    assert_array_equal(curve[:, 1], model.history.validation_loss)
    exact = sw.fit(X, y, validation=0.3)
    optimum = points(draw(plot.path, model, X, y), "optimum")
    assert_allclose(optimum, [[exact.intercept, *exact.coef]])


def test_path_marks_start_optimum_and_truth(model):
    ax = draw(plot.path, model, X, y, truth=(5.1, 2.3), pair=("x0", "intercept"))
    assert_allclose(
        points(ax, "gd"), np.c_[model.history.coef, model.history.intercept], atol=1e-14
    )
    marks = [points(ax, name)[0] for name in ("start", "optimum", "true")]
    assert_allclose(marks, [[0, 0], [SLOPE, INTERCEPT], [5.1, 2.3]], atol=1e-10)


@pytest.mark.parametrize(
    ("options", "objective"),
    [
        ({}, lambda r, w: r**2),
        ({"alpha": 2, "l1_ratio": 0.5}, lambda r, w: r**2 + 2 * np.abs(w) + w**2),
        ({"loss": "huber", "delta": 1}, lambda r, w: np.where(abs(r) < 1, r**2, 2 * abs(r) - 1)),
        ({"loss": "quantile", "quantile": 0.8}, lambda r, w: 2 * np.maximum(0.8 * r, -0.2 * r)),
        ({"loss": "epsilon_insensitive", "epsilon": 1}, lambda r, w: 2 * (abs(r) - 1).clip(0)),
    ],
)
def test_contours_are_those_of_the_true_weighted_objective(options, objective):
    weights = np.arange(100) % 4
    model = sw.fit(X, y, weights, **options, **STEPS)
    levels, vertices = contour_points(draw(plot.path, model, X, y, sample_weight=weights))
    b, w = vertices.T[:, :, None]
    assert_allclose(np.average(objective(y - b - w * X.T, w), 1, weights), levels, rtol=0.02)


def test_contours_from_a_sample_follow_all_the_rows():
    X, y = sw.make_data(80_000, [1], 2)
    model = sw.fit(X, y, loss="quantile", coef_init=1.02, intercept_init=2.03)
    ax = draw(plot.path, model, X, y)
    assert "25,000 rows" in ax.get_title("left")
    levels, vertices = (part[::20] for part in contour_points(ax))
    losses = [np.abs(y - b - w * X[:, 0]).mean() for b, w in vertices]
    assert_allclose(losses, levels, atol=0.15 * np.ptp(levels))


def test_a_path_in_one_plane_lies_at_its_own_loss_on_the_contours():
    model = sw.fit(WIDE_X, WIDE_Y, coef_init="random")
    ax = draw(plot.path, model, WIDE_X, WIDE_Y)
    assert "100% of the path" in ax.get_xlabel()
    levels, vertices = contour_points(ax)
    terms = [np.c_[u * u, u * v, v * v, u**0] for u, v in (vertices.T, points(ax, "auto").T)]
    bowl = np.linalg.lstsq(terms[0], levels)[0]
    assert_allclose(terms[1] @ bowl, model.history.loss, atol=0.01 * model.history.loss[0])


def test_coefficients_stand_beside_the_exact_ones_and_others():
    model = sw.fit(WIDE_X, WIDE_Y, **STEPS)
    ax = draw(plot.coefficients, model, others={"_mine": [1, 2, 3]}, truth=([1, -2, 0.5], 3))
    exact = np.linalg.lstsq(np.c_[WIDE_X, np.ones(200)], WIDE_Y)[0][:3]
    assert_allclose(points(ax, "exact")[:, 0], exact)
    assert_array_equal(points(ax, "gd")[:, 0], model.coef)
    assert_array_equal(points(ax, " _mine")[:, 0], [1, 2, 3])
    assert len(ax.get_legend().get_texts()) == 4


def test_a_wide_sparse_model_shows_its_largest_effects():
    X = sparse.random(400, 3000, density=0.01, format="csr", random_state=0)
    fullest = X.getnnz(axis=0).argmax()
    y = X @ (np.arange(3000) == fullest) * 100
    model = sw.fit(X, y, alpha=1e-3)
    names = [text.get_text() for text in draw(plot.coefficients, model, X, y).get_yticklabels()]
    assert (names[0], len(names)) == (f"x{fullest}", 20)
    cloud = points(draw(plot.fit, model, X, y, max_rows=50), "50 of 400 rows")
    assert np.isin(cloud[:, 1].round(9), model.predict(X).round(9)).all()


def test_the_sample_comes_from_all_the_files(tmp_path):
    for part in range(3):
        x = np.arange(1000.0) + 1000 * part
        pl.DataFrame({"x": x, "y": 2 * x}).write_csv(tmp_path / f"{part}.csv")
    model = sw.fit(tmp_path / "*.csv", target="y")
    x, y = points(draw(plot.fit, model, tmp_path / "*.csv", max_rows=300), "300 of 3,000 rows").T
    assert_array_equal(y, 2 * x)
    assert np.bincount((x // 1000).astype(int)).min() > 70


@pytest.mark.parametrize("function", PLOTS)
def test_a_comparison_shows_every_run_that_can_be_shown(function):
    result = sw.compare(X, y, learning_rate=[0.01, 0.1, 0.2], max_steps=40)
    ax = draw(function, result, X, y)
    names = {text.get_text() for text in ax.get_legend().get_texts()}
    assert {"gd (rate 0.01)", "gd (rate 0.1)"} <= names
    assert ("gd (rate 0.2), diverged" in names) == (function in PLOTS[:3])
    assert np.abs([*ax.get_xlim(), *ax.get_ylim()]).max() < 1e5


@pytest.mark.parametrize("function", PLOTS)
@pytest.mark.parametrize("rate", [0.2, 1e140])
def test_a_diverged_history_can_be_drawn(function, rate):
    with pytest.raises(sw.DivergenceError) as caught:
        sw.fit(X, y, learning_rate=rate, max_steps=99)
    ax = draw(function, caught.value.history, X, y)
    assert ax.lines
    assert np.isfinite([*ax.get_xlim(), *ax.get_ylim()]).all()


@pytest.mark.parametrize("columns", [np.c_[np.ones(100), X], np.c_[X, np.ones(100)]])
@pytest.mark.parametrize("has_ones", [True, False])
def test_a_descend_result_is_drawn_wherever_its_intercept_is(model, columns, has_ones):
    result = sw.descend(lambda w, A, y: 2 * A.T @ (A @ w - y) / len(y), [0, 0], columns, y, **STEPS)
    data = (columns if has_ones else X), y
    x, fitted = points(draw(plot.fit, result, *data), "fitted").T
    assert_allclose(fitted, model.predict(x))
    assert_allclose(points(draw(plot.loss, result, *data), "descent")[:, 1], model.history.loss)
    optimum = points(draw(plot.path, result, *data), "optimum")[0]
    assert_allclose(sorted(optimum), [INTERCEPT, SLOPE])
    assert "gradient" in draw(plot.loss, result).get_ylabel()


def test_output_chooses_among_several_targets():
    Y = np.c_[y, 3 - 2 * y]
    model = sw.fit(X, Y, loss="huber", **STEPS)
    ax = draw(plot.fit, model, X, Y, output="y1")
    x, fitted = points(ax, "fitted").T
    assert ax.get_ylabel() == "y1"
    assert_allclose(fitted, model.predict(x)[:, 1])
    exact = sw.fit(X, Y[:, 1], loss="huber")
    optimum = points(draw(plot.path, model, X, Y, output=1), "optimum")
    assert_allclose(optimum, [[exact.intercept, *exact.coef]], rtol=1e-3)


@pytest.mark.parametrize("function", [plot.fit, plot.path, plot.coefficients, plot.residuals])
def test_names_stay_text(function):
    table = pl.DataFrame({"$a_$": X[:, 0], "$b_$": y})
    ax = draw(function, sw.fit(table, target="$b_$"), table, target="$b_$")
    assert "_$" in ax.get_xlabel() + ax.get_ylabel()


def test_the_optimum_is_never_quietly_that_of_other_data(model):
    optimum = points(draw(plot.path, model, X[:50], y[:50]), "optimum")
    assert_allclose(optimum, [[INTERCEPT, SLOPE]])
    with pytest.warns(sw.DataWarning, match="own rows"):
        draw(plot.path, model.history, X[:50], y[:50])


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (plot.loss, {"by": "epoc"}, "Did you mean 'epoch'"),
        (plot.loss, {"measure": "error"}, "measure must be"),
        (plot.path, {"pair": ("x0", "x7")}, "pair"),
        (plot.path, {"pair": (0, "x0")}, "twice"),
        (plot.path, {"truth": [1, 2, 3]}, "truth must be a pair"),
        (plot.fit, {"output": 1}, "output"),
        (plot.fit, {"alpha": 1}, "option of the fit"),
        (plot.coefficients, {"others": {"a": [1, 2]}}, "must hold 1 number"),
    ],
)
def test_bad_arguments_leave_the_axes_untouched(model, function, options, message):
    ax = Figure().add_subplot()
    with pytest.raises(sw.InputError, match=message):
        function(model, X, y, ax=ax, **options)
    assert not ax.has_data()


def test_the_animation_is_a_gif_that_moves(model, tmp_path):
    animation = plot.animate(model, X, y, tmp_path / "descent.gif", frames=6)
    with Image.open(tmp_path / "descent.gif") as gif:
        assert gif.n_frames == 6
        first = np.asarray(gif.convert("L"))
        gif.seek(5)
        changed = np.asarray(gif.convert("L")) != first
    assert all(panel.any() for panel in np.array_split(changed[:-30], 3, axis=1))
    assert "data:image/gif" in animation._repr_html_()
    with pytest.raises(sw.InputError, match="gif"):
        plot.animate(model, X, y, tmp_path / "descent.mp4")


def test_matplotlib_is_imported_on_first_use_and_left_as_it_was(tmp_path):
    script = """
import sys, slopewise as sw
X, y = sw.make_data(20, [1])
model = sw.fit(X, y)
assert "matplotlib" not in sys.modules
import matplotlib
matplotlib.use("agg")
before = dict(matplotlib.rcParams)
sw.report(model, X, y), sw.plot.animate(model, X, y)
assert "matplotlib.pyplot" not in sys.modules
assert sw.plot.loss(model).figure.number == 1
assert dict(matplotlib.rcParams) == before
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path, timeout=120)


@pytest.mark.parametrize("record", ["epoch", "step"])
def test_the_loss_is_drawn_by_what_was_recorded(record):
    model = sw.fit(np.arange(9), np.arange(9) % 4, method="sgd", record=record)
    assert sw.plot.loss(model).get_xlabel() == record
