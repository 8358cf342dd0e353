import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

import slopewise as sw
from slopewise.cli import app

X, y = sw.make_data(100, [5.1], 2.3, 2, x_range=(0, 5), random_state=1)


def test_each_run_is_the_fit_that_its_options_give():
    shared = {"learning_rate": 0.01, "max_epochs": 5, "coef_init": "random", "random_state": 3}
    result = sw.compare(X, y, ["gd", "minibatch", "momentum"], beta1=0.5, **shared)
    assert list(result.models) == ["gd", "minibatch", "momentum", "exact"]
    for method, own in [("gd", {}), ("minibatch", {}), ("momentum", {"beta1": 0.5})]:
        alone = sw.fit(X, y, method=method, **own, **shared)
        assert_array_equal(result.models[method].history.coef, alone.history.coef)
    assert_allclose([*result.exact.coef, result.exact.intercept], np.polyfit(X[:, 0], y, 1))


@pytest.mark.parametrize(
    "options",
    [{}, {"learning_rate": 0.01}, {"coef_init": "random", "random_state": None}],
)
def test_all_runs_share_one_start(options):
    result = sw.compare(X, y, ["cg", "gd", "adam", "auto"], max_steps=3, **options)
    starts = [[*h.coef[0], h.intercept[0], h.loss[0]] for h in result.histories.values()]
    assert_allclose(starts, [starts[0]] * 5, rtol=1e-12)


def test_a_diverged_run_keeps_its_history_and_ends_nothing():
    result = sw.compare(X, y, learning_rate=np.array([0.2, 0.1]), max_steps=99)
    assert list(result.models) == ["gd (rate 0.1)", "exact"]
    assert result.diverged["gd (rate 0.2)"].max_learning_rate == pytest.approx(0.11333809)
    losses = result.histories["gd (rate 0.2)"].loss
    assert losses[-1] > 1e3 * losses[0]
    frame = result.to_frame()
    assert frame["status"].to_list() == ["diverged", "budget", "converged"]
    assert frame["loss"].is_null().to_list() == [True, False, False]
    assert frame["steps"][1] == 99
    assert "diverged" in str(pickle.loads(pickle.dumps(result)))
    assert "gd (rate 0.2)" in result._repr_html_()


def test_a_run_is_not_charged_for_the_passes_of_the_others():
    first, second = (
        sw.compare(X, y, order, max_epochs=4, tol=None).models
        for order in (["sgd", "gd"], ["gd", "sgd"])
    )
    assert first["gd"].passes == second["gd"].passes == 1
    assert first["sgd"].passes == second["sgd"].passes > 4


@pytest.mark.parametrize(
    "objective",
    [
        {"loss": "huber"},
        {"loss": "quantile", "quantile": 0.8},
        {"alpha": 0.1, "l1_ratio": 1},
        {"alpha": "cv"},
        {"validation": 0.3, "random_state": None},
    ],
)
def test_the_exact_solution_is_of_the_same_problem(objective):
    result = sw.compare(X, y, ["gd"], max_steps=2, **objective)
    run, exact = result.models["gd"], result.exact
    assert exact.status == "converged"
    assert (run.loss, run.alpha, run.rows_used) == (exact.loss, exact.alpha, exact.rows_used)
    assert run.history.loss[0] == pytest.approx(exact.history.loss[0])
    assert exact.history.loss[-1] <= run.history.loss[-1] * (1 + 1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["adan"]}, "Did you mean 'adam'"),
        ({"methods": []}, "nothing to compare"),
        ({"methods": ["gd"], "method": "gd"}, "not both"),
        ({"methods": ["gd", "cg"], "beta1": 0.5}, "None of these methods takes beta1"),
        ({"methods": ["cg"], "loss": "huber"}, "does not serve"),
        ({"learning_rate": [0.1, -1]}, "learning_rate must be"),
        ({"learning_rate": np.linspace(0.1, 1, 31)}, "at most 30"),
    ],
)
def test_bad_options_are_refused_before_the_data_is_read(options, message):
    with pytest.raises(sw.InputError, match=message):
        sw.compare("no such file.csv", target="y", **options)


def test_the_command_compares_rates_on_a_file(penguins):
    arguments = ["compare", str(penguins), "--target", "body_mass_g", "--methods", "gd, cg"]
    arguments += ["--learning-rate", "1e-7,1e-3", "--max-steps", "50"]
    result = CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False)
    assert result.exit_code == 0
    runs = json.loads(result.stdout)["runs"]
    assert [run["status"] for run in runs] == ["budget", "diverged", "converged", "converged"]
    assert_allclose(runs[-1]["coef"], sw.fit(penguins, target="body_mass_g").coef)
    assert "gd (rate 0.001)" in CliRunner().invoke(app, arguments).stdout


def test_each_run_of_a_dict_has_its_own_options():
    X, y = sw.make_data(200, [2, -1])
    runs = {"gd": {}, "fast": {"method": "adam", "learning_rate": [0.5, 0.1], "max_steps": 7}}
    histories = sw.compare(X, y, runs, learning_rate=0.02, max_steps=20).histories
    assert list(histories) == ["gd", "fast (rate 0.5)", "fast (rate 0.1)", "exact"]
    ends = [(history.learning_rate[1], history.step[-1]) for history in histories.values()]
    assert ends[:3] == [(0.02, 20), (0.5, 7), (0.1, 7)]


def test_a_run_may_have_its_own_start():
    X, y = sw.make_data(200, [2, -1])
    runs = {"gd": {}, "far": {"method": "gd", "coef_init": [9, 9]}}
    histories = sw.compare(X, y, runs, learning_rate=0.1, max_steps=2).histories
    assert [histories[name].coef[0].tolist() for name in runs] == [[0, 0], [9, 9]]


def test_each_objective_has_its_own_exact_solution():
    X, y = sw.make_data(200, [2, -1])
    table = {"x": X[:, 0], "sign": np.where(X[:, 1] > 0, "plus", "minus").tolist()}
    result = sw.compare(table, y, "cg", alpha=[0, 1, "cv"], cv=3)
    for alpha in 0, 1, "cv":
        alone = sw.fit(table, y, alpha=alpha, **({"cv": 3} if alpha == "cv" else {}))
        np.testing.assert_allclose(result.exact_for(f"cg (alpha {alpha})").coef, alone.coef, 1e-5)
    assert result.exact is result.exact_for("cg (alpha 0)")
    assert max(row["distance"] for row in result.rows()) < 1e-4
    assert "The objectives differ" in result.summary()


@pytest.mark.parametrize(
    ("runs", "shared", "message"),
    [
        ({"fast": {}}, {}, "must name one"),
        ({"gd": 0.1}, {}, "dict of its options"),
        ({"gd": {"beta1": 0.5}}, {}, "takes no beta1"),
        ({"gd": {"rate": 0.5}}, {}, "no option 'rate'"),
        ({"gd": {"drop": "x"}}, {}, "All runs share drop"),
        ({"exact": {"method": "gd"}}, {}, "name of an exact solution"),
        ({"gd": {"max_steps": 5}}, {"max_steps": 9}, "has its own"),
        ("gd", {"cv": 5}, "cv has no meaning"),
        ("gd", {"sampling": "random"}, "takes sampling"),
    ],
)
def test_no_setting_of_a_run_is_ignored(runs, shared, message):
    with pytest.raises(sw.InputError, match=message):
        sw.compare([1, 2, 3], [2, 4, 7], runs, **shared)
