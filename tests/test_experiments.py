"""Five classic experiments of a course on gradient descent, and the mistakes to avoid in them."""

import numpy as np
import pytest

import slopewise as sw


@pytest.fixture
def data_a():
    random = np.random.RandomState(42)
    x = random.uniform(-10, 10, 500)
    return x, 1.2 + 0.1 * x + 0.2 * random.normal(size=500)


@pytest.fixture
def random_b():
    return np.random.RandomState(1)


@pytest.fixture
def data_b(random_b):
    x = 5 * random_b.rand(100)
    return x, 2.3 + 5.1 * x + 2 * random_b.randn(100)


@pytest.fixture
def data_c(random_b, data_b):
    random_b.randn(2)
    X, w = 5 * random_b.randn(1000, 5), random_b.randn(5)
    return X, X @ w + random_b.randn(1000), random_b.randn(5)


MINI_BATCHES = {"method": "minibatch", "learning_rate": 0.005, "max_steps": 500, "record": "step"}
START_B = {"coef_init": 0.43668993178389104, "intercept_init": -2.263142425136052}


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_mini_batches(data_a, seed):
    x, y = data_a
    start = {"coef_init": -0.35929209, "intercept_init": 0.58392819}
    model = sw.fit(x, y, random_state=seed, **start, **MINI_BATCHES)
    history = model.history
    assert 1.195 <= model.intercept <= 1.2
    assert 0.09 <= model.coef[0] <= 0.115
    np.testing.assert_array_equal(history.step, np.arange(501))
    assert (history.coef[0, 0], history.intercept[0]) == (-0.35929209, 0.58392819)
    assert (history.coef[-1, 0], history.intercept[-1]) == (model.coef[0], model.intercept)
    errors = y - history.coef * x - history.intercept[:, None]
    np.testing.assert_allclose(history.loss, (errors**2).mean(axis=1), rtol=1e-12)


def test_own_gradient(data_a):
    def gradient(params, x, y):
        errors = params[0] + params[1] * x - y
        return 2 * np.array([errors.mean(), (errors * x).mean() + 1e-4 * params[1]])

    result = sw.descend(gradient, [0.58392819, -0.35929209], *data_a, **MINI_BATCHES)
    assert 1.195 <= result.params[0] <= 1.2
    assert 0.09 <= result.params[1] <= 0.115
    assert len(result.history) == 501


def test_full_batch(data_b):
    model = sw.fit(*data_b, learning_rate=0.1, max_steps=99, **START_B)
    assert (model.coef[0], model.intercept) == pytest.approx((4.98099133, 2.75130442), abs=1e-8)
    assert sw.stability(*data_b).max_learning_rate == pytest.approx(0.11333809, abs=1e-8)


@pytest.mark.parametrize("rate", [0.114, 0.2, 1e200])
def test_full_batch_past_the_stable_rate(data_b, rate):
    with pytest.raises(sw.DivergenceError, match=r"0\.11333809") as raised:
        sw.fit(*data_b, learning_rate=rate, max_steps=99, **START_B)
    assert raised.value.history.coef[0, 0] == START_B["coef_init"]
    assert np.isfinite(raised.value.history.loss).all()


def test_five_features(data_c):
    X, y, start = data_c
    model = sw.fit(X, y, learning_rate=0.001, max_steps=99, coef_init=start, fit_intercept=False)
    expected = [-0.18613581, -0.74929568, 0.95245495, -2.602146, 0.73246543]
    np.testing.assert_allclose(model.coef, expected, atol=1e-7)


def test_decaying_rate(data_c):
    X, y, start = data_c
    rate = {"learning_rate": 0.001, "schedule": "exponential", "decay": 0.9}
    batches = {"batch_size": 20, "sampling": "random", "max_epochs": 100}
    model = sw.fit(X, y, coef_init=start, fit_intercept=False, **rate, **batches)
    expected = [-0.18436863, -0.74857614, 0.94694161, -2.61888883, 0.74952717]
    np.testing.assert_allclose(model.coef, expected, atol=0.01)
    np.testing.assert_allclose(model.history.learning_rate[1:], 0.001 * 0.9 ** np.arange(100))


def test_decaying_too_fast_says_so(data_b):
    with pytest.warns(sw.ConvergenceWarning, match="decay more slowly"):
        model = sw.fit(
            *data_b, learning_rate=0.01, schedule="exponential", decay=0.5, tol=1e-6, max_epochs=100
        )
    assert model.status == "budget"


def test_the_first_epoch_is_shuffled(data_a):
    seen = []

    def gradient(params, x, y):
        seen.extend(x)
        return 0 * params

    sw.descend(gradient, [0.0], *data_a, learning_rate=1, batch_size=32, max_epochs=2)
    first, second = seen[:500], seen[500:]
    assert sorted(first) == sorted(second) == sorted(data_a[0])
    assert list(data_a[0]) != first != second


def test_a_long_epoch_is_a_fair_shuffle():
    rows, seen = np.arange(300_000.0), []

    def gradient(params, x, y):
        seen.append(x)
        return 0 * params

    sw.descend(gradient, [0.0], rows, rows, learning_rate=1, batch_size=30_000, max_epochs=1)
    np.testing.assert_array_equal(np.sort(np.concatenate(seen)), rows)
    np.testing.assert_allclose(np.mean(seen, axis=1), rows.mean(), rtol=0.02)
