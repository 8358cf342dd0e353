"""The named methods: their formulas step for step, and their untuned convergence."""

import numpy as np
import pytest
from scipy import sparse

import slopewise as sw
from slopewise.options.methods import METHODS
from tests.oracles import true_gap

RULES = ["minibatch", "momentum", "nesterov", "adagrad", "rmsprop", "adam"]
NAMED = [name for name in METHODS if name != "auto"]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = rng.normal([0, 1, -0.5], size=(103, 3))
    return X, X @ [1, -2, 0.5] + 3 + 0.3 * rng.normal(size=103)


def textbook(method, X, y, rate, batch_size, epochs, alpha=0.0):
    """Return every iterate of sequential descent from zero, the intercept last."""
    A, params = np.c_[X, np.ones(len(X))], np.zeros(X.shape[1] + 1)
    m, v, path = 0, 0, [params]
    for t, start in enumerate([*range(0, len(X), batch_size)] * epochs, 1):
        rows, targets = A[start : start + batch_size], y[start : start + batch_size]
        g = 2 * rows.T @ (rows @ params - targets) / len(rows) + 2 * alpha * np.r_[params[:-1], 0]
        if method in ("momentum", "nesterov"):
            m = 0.9 * m + g
            g = m if method == "momentum" else g + 0.9 * m
        elif method == "adagrad":
            v = v + g**2
            g = g / (np.sqrt(v) + 1e-10)
        elif method == "rmsprop":
            v = 0.99 * v + 0.01 * g**2
            g = g / (np.sqrt(v) + 1e-8)
        elif method == "adam":
            m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
            g = m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
        params = params - rate * g
        path.append(params)
    return np.array(path)


def path_of(model):
    return np.c_[model.history.coef, model.history.intercept]


@pytest.mark.parametrize("method", RULES)
@pytest.mark.parametrize(("batch_size", "record"), [(103, "step"), (10, "step"), (10, "epoch")])
def test_rules_follow_the_textbook(data, method, batch_size, record):
    batches = {"batch_size": batch_size, "sampling": "sequential", "max_epochs": 4}
    model = sw.fit(*data, method=method, learning_rate=0.02, alpha=0.1, record=record, **batches)
    expected = textbook(method, *data, 0.02, batch_size, 4, alpha=0.1)
    np.testing.assert_allclose(path_of(model), expected[model.history.step], atol=1e-10)


@pytest.mark.parametrize("method", RULES)
def test_descend_follows_the_textbook(data, method):
    def gradient(params, X, y):
        A = np.c_[X, np.ones(len(X))]
        return 2 * A.T @ (A @ params - y) / len(y)

    batches = {"batch_size": 10, "sampling": "sequential", "max_epochs": 2, "record": "step"}
    result = sw.descend(gradient, np.zeros(4), *data, method=method, learning_rate=0.02, **batches)
    np.testing.assert_allclose(result.history.coef, textbook(method, *data, 0.02, 10, 2))


@pytest.mark.parametrize("record", ["step", "epoch"])
def test_averaging_returns_the_mean_iterate(data, record):
    options = {"batch_size": 10, "sampling": "sequential", "max_epochs": 3, "record": record}
    model = sw.fit(*data, learning_rate=0.02, average=True, **options)
    expected = textbook("minibatch", *data, 0.02, 10, 3)[1:].mean(axis=0)
    np.testing.assert_allclose(path_of(model)[-1], expected)


@pytest.mark.parametrize(
    ("options", "factors"),
    [
        ({"schedule": "constant"}, np.ones(22)),
        ({"schedule": "exponential", "decay": 0.5}, np.repeat([1, 0.5], 11)),
        ({"schedule": "inverse", "decay": 0.7}, np.arange(1, 23) ** -0.7),
        ({"schedule": "cosine"}, (1 + np.cos(np.pi * np.arange(22) / 22)) / 2),
    ],
)
def test_schedules(data, options, factors):
    options |= {"learning_rate": 0.02, "batch_size": 10, "max_epochs": 2}
    watched, compiled = sw.fit(*data, record="step", **options), sw.fit(*data, **options)
    np.testing.assert_allclose(watched.history.learning_rate[1:], 0.02 * factors)
    np.testing.assert_allclose(compiled.coef, watched.coef)


@pytest.mark.parametrize("sampling", ["shuffle", "random", "sequential"])
@pytest.mark.parametrize("method", ["sgd", "svrg", "adam"])
def test_kernels_and_arrays_take_the_same_steps(data, method, sampling):
    X, y = data
    weights, targets = np.arange(len(y)) % 3, np.c_[y, X[:, 0] ** 2]
    options = {"method": method, "sampling": sampling, "max_steps": 250, "tol": None}
    options |= {"batch_size": 7} if method == "adam" else {}
    watched = sw.fit(X, targets, weights, record="step", **options)
    compiled = sw.fit(X, targets, weights, **options)
    assert compiled.history.step[-1] == 250
    np.testing.assert_allclose(compiled.params, watched.params, rtol=1e-7)


@pytest.mark.parametrize("method", NAMED)
def test_untuned_methods_converge_on_a_raw_table(penguins, method):
    model = sw.fit(penguins, target="body_mass_g", method=method)
    best = sw.fit(penguins, target="body_mass_g")
    assert (model.status, model.certified, model.method) == ("converged", True, method)
    assert 1 - best.mse / model.mse <= model.gap + 1e-13 <= 1e-2


@pytest.mark.parametrize("loss", ["huber", "quantile", "epsilon_insensitive"])
@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("method", NAMED)
def test_each_pair_is_served_or_refused_as_the_table_says(data, method, loss, l1_ratio):
    X, y = data[0] * [1, 100, 0.1], 1000 * data[1]
    options = {"loss": loss, "alpha": 1e-5, "l1_ratio": l1_ratio}
    if not METHODS[method].serves(loss, bool(l1_ratio)):
        with pytest.raises(sw.InputError, match="These do: 'auto'"):
            sw.fit(X, y, method=method, **options)
        return
    model, best = sw.fit(X, y, method=method, **options), sw.fit(X, y, **options)
    assert (model.status, model.certified) == ("converged", True)
    assert 1 - best.history.loss[-1] / model.history.loss[-1] <= model.gap + 1e-12


@pytest.mark.parametrize("method", ["gd", "momentum", "nesterov", "svrg"])
def test_proximal_steps_give_exact_zeros(data, method):
    model = sw.fit(*data, method=method, alpha=0.7, l1_ratio=1)
    np.testing.assert_allclose(model.coef, sw.fit(*data, alpha=0.7, l1_ratio=1).coef, atol=1e-3)
    assert model.coef[2] == 0


@pytest.mark.parametrize("precondition", ["none", "scale", "full"])
@pytest.mark.parametrize("method", ["gd", "minibatch", "cg", "lbfgs"])
def test_preconditioning_leaves_the_problem_as_it_is(data, method, precondition):
    model = sw.fit(*data, method=method, precondition=precondition, alpha=0.3)
    assert model.status == "converged"
    assert true_gap(model, *data, alpha=0.3) <= model.gap + 1e-14


@pytest.fixture(scope="module")
def wide_sparse():
    rng = np.random.default_rng(1)
    X = sparse.random_array((1500, 400), density=0.01, format="csr", rng=rng)
    return X, X @ rng.normal(size=400) + 2 + 0.1 * rng.normal(size=1500)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "sgd"},
        {"method": "sgd", "alpha": 0.5, "average": True},
        {"batch_size": 4, "alpha": 1e-3, "l1_ratio": 0.5, "sampling": "random"},
        {"method": "momentum", "batch_size": 8},
        {"method": "minibatch", "precondition": "scale", "learning_rate": 1e-3},
        {"method": "adam"},
    ],
)
def test_dense_and_sparse_take_the_same_steps(wide_sparse, options):
    X, y = wide_sparse
    options = {"learning_rate": 0.02, "max_epochs": 2} | options
    expected = sw.fit(X.toarray(), y, **options).params
    np.testing.assert_allclose(sw.fit(X, y, **options).params, expected, atol=1e-10)
    column_major = sw.fit(np.asfortranarray(X.toarray()), y, **options)
    np.testing.assert_allclose(column_major.params, expected, atol=1e-10)


@pytest.mark.parametrize("alpha", [0, 1e-3])
def test_untuned_sgd_converges_on_sparse_rows(wide_sparse, alpha):
    model = sw.fit(*wide_sparse, method="sgd", alpha=alpha)
    assert model.status == "converged"
    assert true_gap(model, *wide_sparse, alpha=alpha) <= model.gap


def test_a_badly_conditioned_fit_points_to_auto():
    rng = np.random.default_rng(2)
    level, gap = rng.normal(size=(2, 200))
    with pytest.warns(sw.ConvergenceWarning, match="method='auto'"):
        model = sw.fit(np.c_[level, level + 1e-3 * gap], gap, method="gd", max_epochs=500)
    assert model.status == "budget"


@pytest.mark.parametrize("method", ["sgd", "minibatch", "momentum", "nesterov"])
def test_the_rate_that_a_divergence_names_is_stable(data, method):
    X, y = data[0] * 30, data[1]
    with pytest.raises(sw.DivergenceError) as raised:
        sw.fit(X, y, method=method, learning_rate=0.01, max_epochs=50)
    stable = 0.98 * raised.value.max_learning_rate
    model = sw.fit(X, y, method=method, learning_rate=stable, max_epochs=500)
    assert model.history.loss[-1] < model.history.loss[0]


@pytest.mark.parametrize(
    "options",
    [{"validation": 0.2, "patience": 3}, {"schedule": "exponential", "max_steps": 9}],
)
def test_early_stopping_and_schedules_hide_no_divergence(data, options):
    with pytest.raises(sw.DivergenceError):
        sw.fit(*data, learning_rate=1.5 * sw.stability(*data).max_learning_rate, **options)


def test_an_overshoot_at_a_stable_rate_is_no_divergence():
    options = {"method": "momentum", "learning_rate": 1.899, "fit_intercept": False}
    overshot = sw.fit([-1, 1], [-1, 1], max_steps=15, **options).history.loss
    assert overshot[-1] > 100 * overshot[0]
    assert sw.fit([-1, 1], [-1, 1], **options).status == "converged"


def test_descend_notices_a_slow_divergence():
    def gradient(w, x, y):
        return 2 * np.mean((w * x - y) * x)

    sw.descend(gradient, [0], [-1, 1], [-1, 1], learning_rate=0.99, max_steps=20)
    with pytest.raises(sw.DivergenceError, match="overshoots"):
        sw.descend(gradient, [0], [-1, 1], [-1, 1], learning_rate=1.01, max_steps=20)


@pytest.mark.parametrize("method", METHODS)
def test_without_a_tolerance_every_method_spends_its_budget(data, method):
    assert sw.fit(*data, method=method, tol=None, max_steps=60).history.step[-1] == 60


@pytest.mark.parametrize("precondition", ["none", "scale", "full"])
def test_a_preconditioner_needs_no_method(data, precondition):
    model = sw.fit(*data, precondition=precondition)
    assert (model.method, model.status) == ("cg", "converged")


def test_a_callback_changes_nothing_by_accident(data):
    def careless(row):
        row.coef[:] = 0
        return row.coef

    assert true_gap(sw.fit(*data, method="gd", callback=careless), *data) < 1e-10


def test_a_callback_sees_each_row_and_can_stop(data):
    seen = []

    def stop_at_five(row):
        seen.append(row.loss)
        return row.step == 5

    model = sw.fit(*data, method="gd", callback=stop_at_five)
    assert model.status == "stopped"
    np.testing.assert_array_equal(seen, model.history.loss[1:])


@pytest.mark.parametrize("given", [True, False])
def test_early_stopping_returns_the_best_epoch(given):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(120, 50))
    y = X[:, 0] + rng.normal(size=120)
    validation = (X[60:], y[60:]) if given else 0.5
    rows = 60 if given else 120
    model = sw.fit(X[:rows], y[:rows], method="gd", validation=validation, patience=5)
    assert model.status == "stopped"
    history, row = model.history, model.history.model_row
    assert history.validation_loss[row] == history.validation_loss.min()
    assert history.epoch[-1] == history.epoch[row] + 5
    assert (history.coef[row] == model.coef).all()
    if given:
        held_out = np.mean((model.predict(X[60:]) - y[60:]) ** 2)
        assert history.validation_loss[row] == pytest.approx(held_out)


def test_a_long_history_is_thinned(data):
    model = sw.fit(*data, method="sgd", learning_rate=1e-3, max_steps=40_001, record="step")
    assert 4000 < len(model.history) < 20_000
    assert (model.history.step[0], model.history.step[-1]) == (0, 40_001)


@pytest.mark.parametrize(
    ("returned", "message"),
    [(np.zeros(3), "step 3 has shape"), ([0, np.nan], "step 3 holds a NaN")],
)
def test_descend_names_the_step_of_a_bad_gradient(data, returned, message):
    gradients = iter([np.ones(2), np.ones(2), returned])
    with pytest.raises(sw.InputError, match=message):
        sw.descend(lambda *_: next(gradients), [0, 0], *data, learning_rate=0.1)


def test_descend_needs_a_rate_and_notices_divergence(data):
    with pytest.raises(sw.InputError, match="numeric learning_rate"):
        sw.descend(lambda w, X, y: 2 * w, [1.0], *data)
    with pytest.raises(sw.DivergenceError):
        sw.descend(lambda w, X, y: 2 * w, [1.0], *data, learning_rate=1.1)


def test_stability_matches_the_hessian(data):
    X, y = data[0] * [1, 1000, 0.001], data[1]
    A = np.c_[X, np.ones(len(X))]
    largest, *_, smallest = 2 * np.linalg.svd(A, compute_uv=False) ** 2 / len(X)
    found = sw.stability(X, y)
    assert found.max_learning_rate == pytest.approx(2 / largest)
    assert found.best_learning_rate == pytest.approx(2 / (largest + smallest))
    assert found.condition_number == pytest.approx(largest / smallest)
    assert found.columns == ("x1", "x2")


def test_stability_refuses_too_many_columns():
    with pytest.raises(sw.InputError, match="stability takes at most"):
        sw.stability(sparse.eye_array(3, 10_000), [1, 2, 3])


def test_stability_leaves_out_directions_that_change_nothing(data):
    X = np.c_[data[0], 3 * data[0][:, 0], np.full(103, 2.0)]
    values = np.linalg.svd(np.c_[X, np.ones(103)], compute_uv=False)[:4] ** 2
    found = sw.stability(X, data[1])
    assert found.condition_number == pytest.approx(values[0] / values[-1])
    assert found.collinear_columns == ("x0", "x3")
