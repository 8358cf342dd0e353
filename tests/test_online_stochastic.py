"""The one-pass methods: untuned descent, NLMS and the named rules."""

import copy

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import slopewise as sw
from benchmarks.workloads import dense


def excess(model, best, X, y):
    losses = [best.loss.value(y - one.predict(X)).mean() for one in (model, best)]
    return losses[0] / losses[1] - 1


@pytest.mark.parametrize(
    "options", [{"method": "sgd"}, {"loss": "huber"}, {"loss": "quantile", "quantile": 0.9}]
)
def test_one_pass_over_raw_columns_comes_close_and_claims_nothing(options):
    X, y = dense(30_000, 8)
    model = sw.Online(**{"method": "sgd"} | options).update(X, y).model
    best = sw.fit(X, y, **{name: value for name, value in options.items() if name != "method"})
    assert excess(model, best, X, y) < 0.02
    assert (model.certified, model.status, model.gap) == (False, "budget", 1)


@pytest.mark.parametrize("method", ["sgd", "adam"])
def test_units_and_chunking_do_not_matter(method):
    X, y = dense(300, 5)
    online = sw.Online(method)
    by_rows = [(online.predict(x)[0], online.update(x, t))[0] for x, t in zip(X, y, strict=True)]
    assert_allclose(by_rows, sw.Online(method).run(X, y), rtol=1e-9)
    rescaled = sw.Online(method).run(X * [1e-8, 1, 1e3, 1e9, 7], y * 1e-6)
    assert_allclose(rescaled * 1e6, by_rows, rtol=1e-6)


@pytest.mark.parametrize("method", ["sgd", "adam"])
@pytest.mark.parametrize("scale", [1e-100, 1e120])
def test_extreme_scales_do_not_overflow(method, scale):
    X, y = dense(300, 5)
    expected = sw.Online(method).update(X, y).model.coef
    assert_allclose(sw.Online(method).update(X * scale, y * scale).model.coef, expected, rtol=1e-6)


def test_wide_sparse_rows_are_learnt_as_dense_ones_would_be():
    rng = np.random.default_rng(0)
    X = sparse.random_array((20_000, 1100), density=0.005, format="csr", rng=rng)
    y = X @ rng.normal(size=1100) + 0.1 * rng.normal(size=20_000)
    online = sw.Online("sgd")
    predictions = online.run(X, y)
    assert_allclose(predictions[:500], sw.Online("sgd").run(X[:500].toarray(), y[:500]), atol=1e-12)
    assert online.model.score(X, y) > 0.98
    assert not online.model.certified
    assert_allclose(online.predict(X[:9]), online.model.predict(X[:9]))
    before, holed = online.model.params, X[:9].copy()
    holed.data[-1] = np.nan
    for use in (online.predict, lambda rows: online.update(rows, y[:9])):
        with pytest.raises(sw.InputError, match="NaN"):
            use(holed)
    assert_array_equal(copy.copy(online).model.params, before)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_penalty_leads_to_the_penalised_fit(l1_ratio):
    X, y = sw.make_data(40_000, [3, -2, 0], intercept=5)
    options = {"alpha": 0.5, "l1_ratio": l1_ratio}
    model = sw.Online("sgd", **options).update(X, y).model
    assert_allclose(model.coef, sw.fit(X, y, **options).coef, atol=0.05)


def test_a_fitted_model_is_not_spoilt_by_going_on():
    X, y = dense(6000, 30)
    best = sw.fit(X[:5000], y[:5000], loss="huber")
    regressor = sw.GDRegressor(loss="huber").fit(X[:5000], y[:5000])
    for rows in (slice(5000, 5010), slice(5010, None)):
        assert excess(regressor.partial_fit(X[rows], y[rows]).model_, best, X, y) < 0.03
    assert regressor.model_.rows_used == 6000


@pytest.mark.parametrize(
    "options",
    [
        {"method": "sgd"},
        {"method": "minibatch", "batch_size": 7, "alpha": 0.1, "l1_ratio": 0.5, "average": True},
        {"method": "adam", "batch_size": 4, "schedule": "inverse", "fit_intercept": False},
    ],
)
def test_a_numeric_rate_takes_the_steps_of_one_epoch_of_fit(options):
    X, y = sw.make_data(100, [3, -2], intercept=5)
    options = options | {"learning_rate": 0.003, "coef_init": [1, 1]}
    epoch = sw.fit(X, y, max_epochs=1, sampling="sequential", **options)
    online = sw.Online(**options).update(X[:56], y[:56]).update(X[56:], y[56:])
    assert_allclose(online.model.params, epoch.params, rtol=1e-10)


def test_divergence_raises_and_keeps_the_state():
    X, y = sw.make_data(300, [3, -2])
    online = sw.Online("sgd", learning_rate=0.001).update(X, y)
    before = online.model.params
    for rows, targets in ((X * 30, y), (X[0] * 1e4, y[0])):
        with pytest.raises(sw.DivergenceError, match="smaller learning_rate"):
            online.update(rows, targets)
    with pytest.raises(sw.DivergenceError):
        sw.Online("gd", learning_rate=1).update(X + 2000, y)
    assert_array_equal(copy.copy(online).model.params, before)
    assert_allclose(online.predict(X[0]), X[0] @ before[0, :-1] + before[0, -1])


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_nlms_learns_a_line_on_positive_inputs(scale):
    x = np.random.default_rng(0).uniform(size=(2000, 1))
    model = sw.Online("nlms").update(scale * x, 3 * x[:, 0] + 5).model
    assert_allclose(model.params[0] * [scale, 1], [3, 5], atol=0.01)


def test_a_model_that_has_overflowed_is_never_returned():
    x = np.arange(1.0, 50)[:, None]
    with pytest.raises(sw.DivergenceError, match=r"overflowed"):
        _ = sw.Online("nlms").update(x * 1e-160, x[:, 0] * 1e137).model


def test_nlms_is_the_classic_filter():
    X, y = np.random.default_rng(0).normal(size=(2, 200, 8))
    taps, expected = np.zeros(8), []
    for x, target in zip(X, y[:, 0], strict=True):
        expected.append(x @ taps)
        taps += 0.3 * (target - x @ taps) * x / (x @ x)
    online = sw.Online("nlms", learning_rate=0.3, fit_intercept=False)
    assert_allclose(online.run(X, y[:, 0]), expected, atol=1e-12)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e6])
@pytest.mark.parametrize("options", [{"method": "nlms"}, {"forget": 0.99}])
def test_follows_a_change_of_taps_at_any_scale(options, scale):
    rng = np.random.default_rng(0)
    X = np.lib.stride_tricks.sliding_window_view(scale * rng.normal(size=4015), 16)
    old, new = rng.normal(size=(2, 16))
    y = np.r_[X[:3000] @ old, X[3000:] @ new]
    online = sw.Online(**options).update(X, y + rng.normal(size=4000) * y.std() * 10 ** (-50 / 20))
    assert 20 * np.log10(np.linalg.norm(online.model.coef - new) / np.linalg.norm(new)) < -45


def test_the_running_loss_is_plotted():
    X, y = dense(1000, 3)
    online = sw.Online("nlms")
    with pytest.raises(sw.InputError, match="no running loss"):
        sw.plot.loss(online)
    errors = online.run(X, y) - y
    recent, so_far = sw.plot.loss(online, ax=Figure().add_subplot()).get_lines()
    assert recent.get_ydata()[-1] == pytest.approx(np.mean(errors[-5:] ** 2))
    assert so_far.get_ydata()[-1] == pytest.approx(np.mean(errors**2))
