"""The exact stream on arrays: it is the batch fit, and bad input costs nothing."""

import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import slopewise as sw


def raw_data(rows=1500, seed=0):
    """A timestamp, a year with its square and cube, a faint column and a large one."""
    rng = np.random.default_rng(seed)
    time, year, faint, large = rng.normal(size=(4, rows))
    year = 2000 + 8 * year
    X = np.column_stack([1.7e9 + 100 * time, year, year**2, year**3, 1 + 1e-4 * faint, 1e7 * large])
    return X, time + ((year - 1995) / 8) ** 3 + faint + large + rng.normal(size=rows)


def tame_data(rows=700, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4)) * [1, 10, 0.1, 1] + [0, 50, 1, -3]
    return X, X @ [1, 0.2, 5, 0] + 3 + rng.normal(size=rows)


def fed(online, X, y, size, weights=None):
    for start in range(0, len(y), size):
        rows = start if size == 1 else slice(start, start + size)
        online.update(X[rows], y[rows], None if weights is None else weights[rows])
    return online


@pytest.mark.parametrize("size", [1, 7, 600, 1500])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_equals_the_batch_fit_whatever_the_order_and_chunking(size, is_sorted):
    X, y = raw_data()
    order = np.argsort(X[:, 1]) if is_sorted else np.arange(len(y))
    model, batch = fed(sw.Online(), X[order], y[order], size).model, sw.fit(X, y)
    assert_allclose(model.params, batch.params, rtol=1e-8)
    assert_allclose(model.stderr, batch.stderr, rtol=1e-6)
    assert (model.rows_used, model.status, model.certified) == (1500, "converged", True)


@pytest.mark.parametrize(
    "options",
    [
        {"fit_intercept": False},
        {"alpha": 0.3},
        {"alpha": 0.3, "standardize_penalty": True},
        {"alpha": 0.1, "l1_ratio": 1},
    ],
)
def test_weights_targets_and_penalties(options):
    X, y = tame_data()
    Y, weights = np.column_stack([y, -X[:, 0] * y]), np.arange(len(y)) % 3 * 1e-20
    for size in (50, 600):
        model = fed(sw.Online(**options), X, Y, size, weights).model
        assert_allclose(model.params, sw.fit(X, Y, weights, **options).params, rtol=1e-8)
        assert model.rows_used == np.count_nonzero(weights)


@pytest.mark.parametrize("size", [1, 1000])
def test_collinear_and_constant_columns_get_the_batch_solution(size):
    rng = np.random.default_rng(1)
    levels = np.eye(3)[np.r_[0, rng.integers(1, 3, 19_999)]]
    start = 1.7e9 + rng.uniform(0, 1e4, (20_000, 1))
    length = rng.uniform(0, 60, (20_000, 1))
    X = np.hstack([levels[:, ::-1], start, start + length, length, np.full_like(start, 0.1)])
    y = levels @ [1, 2, 3] + 0.1 * length[:, 0] + rng.normal(size=20_000)
    model, batch = fed(sw.Online(), X, y, size).model, sw.fit(X, y)
    assert (model.collinear, model.constant) == (batch.collinear, batch.constant)
    assert_allclose(model.coef, batch.coef, rtol=1e-6, atol=1e-8)


def test_a_row_may_come_in_any_form():
    X, y = tame_data(9)
    online = sw.Online().update(X[0].tolist(), y[0]).update(tuple(X[1]), [y[1]])
    online.update(X[2:3], y[2:3]).update(X[3], np.array(y[3]), 1).update(
        sparse.csr_array(X[4:6]), y[4:6]
    )
    online.update(X[6:].tolist(), y[6:, None])
    assert_allclose(online.model.params, sw.fit(X, y).params, rtol=1e-9)
    assert_allclose(online.predict(X[0]), online.predict(X)[:1])


def test_one_dimension_is_a_column_if_the_target_is_as_long():
    online = sw.Online().update([1, 2, 3], [3, 5, 7]).update(4, 9).update([5], 11)
    assert_allclose(online.predict([10, 20]), [21, 41])


@pytest.mark.parametrize(
    "options",
    [{}, {"forget": 0.9}, {"fit_intercept": False}, {"alpha": 0.1}, {"alpha": 0.1, "l1_ratio": 1}],
)
def test_run_predicts_each_row_from_the_fit_of_the_earlier_ones(options):
    X, y = tame_data(25)
    online = sw.Online(**options)
    predictions, forget = online.run(X, y), options.get("forget", 1)
    objective = {name: value for name, value in options.items() if name != "forget"}
    fits = [sw.fit(X[:k], y[:k], forget ** np.arange(k)[::-1], **objective) for k in range(1, 26)]
    expected = [0, *(fit.predict(row)[0] for fit, row in zip(fits, X[1:], strict=False))]
    assert_allclose(predictions, expected, rtol=1e-6)
    assert_allclose(online.model.params, fits[-1].params, rtol=1e-8)
    assert online.running_loss.mean[-1] == pytest.approx(np.mean((predictions - y) ** 2))


def test_the_running_loss_stays_small_and_ignores_chunking():
    X, y = tame_data(20_001)
    whole, pieces = sw.Online(), sw.Online()
    whole.run(X, y)
    for start in range(0, len(y), 777):
        pieces.run(X[start : start + 777], y[start : start + 777])
    assert len(whole.running_loss.rows) <= 4096
    assert whole.running_loss.rows[-1] == len(y)
    assert_allclose(pieces.running_loss, whole.running_loss)


@pytest.mark.parametrize("size", [1, 40, 700])
def test_forget_weights_each_row_by_its_age(size):
    X, y = tame_data()
    weights = np.arange(len(y)) % 4 * 1.0
    ages = np.cumsum(weights[::-1] > 0)[::-1]
    model = fed(sw.Online(forget=0.98), X, y, size, weights).model
    assert_allclose(model.params, sw.fit(X, y, weights * 0.98**ages).params, rtol=1e-9)
    assert model.inference is None


@pytest.mark.parametrize("quiet", [0, 3.7])
@pytest.mark.parametrize("method", ["update", "run"])
def test_forget_survives_an_input_that_goes_quiet(quiet, method):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1_002_000, 3))
    X[1000:-1000, 1] = quiet
    y = X @ [1, 2, 3] + 0.01 * rng.normal(size=len(X))
    online, edges = sw.Online(forget=0.99), [0, 5000, 9000, 66_000, 1_001_000, len(y)]
    for rows in map(slice, edges, edges[1:]):
        getattr(online, method)(X[rows], y[rows])
        assert np.abs(online.model.coef).max() < 3.1
    assert_allclose(online.model.coef, [1, 2, 3], atol=0.01)


@pytest.mark.parametrize("method", ["auto", "sgd", "nlms", "adam"])
def test_bad_or_empty_input_changes_nothing(method):
    X, y = tame_data()
    online = sw.Online(method).update(X[:50], y[:50]).update(X[50], y[50])
    before, holed = pickle.dumps(online), X.copy()
    holed[650, 2] = np.nan
    bad = {
        "NaN in column 2 of X, at row 650": (holed, y),
        "NaN in column 2 of X, at row 9": (holed[641:651], y[:10]),
        "NaN in column 2 of X, at row 0": (holed[650], 1.0),
        "infinity in y": (X[0], np.inf),
        "too large": (X[0] * 1e200, 1.0),
        "4 columns, but X has 3": (X[0, :3], 1.0),
        "y has 2": (X[:5], np.ones((5, 2))),
        "5 rows, but y has 4": (X[:5], y[:4]),
        "not negative": (X[0], 1.0, -1.0),
        "too far above": (X[0], 1.0, 1e300),
        "rectangle of numbers": (["a", 1, 2, 3], 1.0),
        "no target": (X[0],),
    }
    for message, arguments in bad.items():
        for learn in (online.update, online.run):
            with pytest.raises(sw.InputError, match=message):
                learn(*arguments)
    online.update(X[:0], y[:0]).update([], []).update(X, y, np.zeros(len(y))).update(X[0], 1.0, 0)
    assert pickle.dumps(online) == before


def test_a_stream_that_has_learnt_nothing_predicts_zero():
    online = sw.Online().update(np.ones((2, 3)), [1, 2], [0, 0])
    assert_array_equal(online.predict(np.ones((2, 5))), [0, 0])
    assert_array_equal(online.predict({"a": 1}), [0])
    with pytest.raises(sw.InputError, match="no model yet"):
        _ = online.model


@pytest.mark.parametrize(
    "options",
    [{}, {"forget": 0.99}, {"method": "nlms"}, {"loss": "huber"}, {"method": "adam", "beta1": 0.8}],
)
def test_a_saved_pickled_or_copied_stream_goes_on_exactly(options, tmp_path):
    X, y = tame_data(200)
    online = fed(sw.Online(**options), X[:100], y[:100], 1)
    online.model.save(tmp_path / "model.json")
    twins = [pickle.loads(pickle.dumps(online)), copy.copy(online)]
    twins.append(sw.Online.resume(tmp_path / "model.json"))
    earlier = online.model
    params = earlier.params.copy()
    expected = fed(online, X[100:], y[100:], 1).model.params
    for twin in [*twins, sw.Online.resume(earlier)]:
        assert_array_equal(fed(twin, X[100:], y[100:], 1).model.params, expected)
    assert_array_equal(earlier.params, params)


@pytest.mark.parametrize("data", [raw_data, tame_data])
def test_goes_on_from_a_saved_fit(data, tmp_path):
    X, y = data()
    sw.fit(X[:600], y[:600]).save(tmp_path / "model.json")
    model = sw.Online.resume(tmp_path / "model.json").update(X[600:], y[600:]).model
    assert_allclose(model.params, sw.fit(X, y).params, rtol=1e-8)
    assert model.certified


@pytest.mark.parametrize("seed", range(5))
def test_goes_on_from_a_close_fit_of_collinear_columns(seed):
    X = tame_data(seed=seed)[0]
    X = np.column_stack([X, X[:, 0] + X[:, 1]])
    y = X @ np.arange(5) + 1e-4 * np.random.default_rng(seed + 9).normal(size=len(X))
    model = sw.Online.resume(sw.fit(X[:500], y[:500])).update(X[500:], y[500:]).model
    assert_allclose(model.coef, sw.fit(X, y).coef, rtol=1e-8)
    assert model.collinear == (0, 1, 4)


def test_goes_on_from_a_fit_of_512_columns_or_any_that_had_its_gram_matrix():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(700, 513)), rng.normal(size=700)
    online = sw.Online.resume(sw.fit(X[:100, 1:], y[:100])).update(X[100:, 1:], y[100:])
    assert_allclose(online.model.coef, sw.fit(X[:, 1:], y).coef, atol=1e-10)
    assert online.model.certified
    online = sw.Online.resume(sw.fit(X[:600], y[:600])).update(X[600:], y[600:])
    assert_allclose(online.model.coef, sw.fit(X, y).coef, atol=1e-10)


def test_claims_no_more_than_its_moments_prove():
    X, y = raw_data()
    X = np.column_stack([X, X[:, 1] ** 4])
    unmeasured = replace(sw.fit(X, y), root=None)
    with pytest.warns(sw.ConvergenceWarning, match="nearly collinear"):
        assert not sw.Online.resume(unmeasured).update(X[0], y[0]).model.certified

    x = np.linspace(5, 9, 200)
    X, y = x[:, None] ** np.arange(1, 12), np.sin(40 * x)
    with pytest.warns(sw.ConvergenceWarning, match="nearly collinear"):
        model = fed(sw.Online(), X, y, 1).model
    basis = np.polynomial.Chebyshev.fit(x, y, 11)
    optimum = np.mean((basis(x) - y) ** 2)
    assert 1 - optimum / np.mean((model.predict(X) - y) ** 2) <= model.gap < 1e-2


def test_a_damaged_state_is_refused():
    model = sw.Online().update(*tame_data(20)).model
    stream = model.stream._replace(arrays={**model.stream.arrays, "root": np.ones((2, 2))})
    with pytest.raises(sw.InputError, match="damaged"):
        sw.Online.resume(replace(model, stream=stream))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "lbfgs"}, "must be one of"),
        ({"forget": 0}, "forget must be"),
        ({"max_epochs": 3}, "sees each row once"),
        ({"alpha": "cv"}, "keeps no rows"),
        ({"errors": "robust"}, "need the rows again"),
        ({"errors": "classical", "method": "sgd"}, "no least-squares fit"),
        ({"errors": "classical", "forget": 0.9}, "no least-squares fit"),
        ({"method": "nlms", "alpha": 1}, "takes no alpha"),
        ({"method": "nlms", "learning_rate": 2}, "below 2"),
        ({"method": "sgd", "learning_rate": 0.1, "forget": 0.9}, "no meaning"),
        ({"method": "adam", "schedule": "cosine"}, "no epochs"),
    ],
)
def test_options_that_mean_nothing_are_refused(options, message):
    with pytest.raises(sw.InputError, match=message):
        sw.Online(**options)
