"""The array-API path. array-api-strict's other device refuses every implicit copy to the host."""

import numpy as np
import pytest

import slopewise as sw
from slopewise.io.arrays import as_matrix
from slopewise.matrix.device import device_matrix as matrix
from slopewise.matrix.device import row_values as rows
from slopewise.matrix.device.transfer import download
from slopewise.matrix.wrapping import compiled
from slopewise.sources import device_source as source

xp = pytest.importorskip("array_api_strict")
pytest.importorskip("array_api_compat")

ROWS = 3000


def strict(values, device="device1"):
    return xp.asarray(values, device=xp.Device(device))


@pytest.fixture(params=["strict", "torch", "torch-cuda", "cupy"])
def put(request, monkeypatch):
    """Copies an array to a device. PyTorch's CPU counts as one, once it is denied its view."""
    if request.param == "strict":
        return strict
    if request.param == "cupy":
        cupy = pytest.importorskip("cupy")
        if not cupy.is_available():
            pytest.skip("there is no GPU")
        return cupy.asarray
    torch = pytest.importorskip("torch")
    if request.param == "torch":
        monkeypatch.setattr("slopewise.io.arrays.host_view", lambda tensor: None)
        return torch.tensor
    if not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    return lambda values: torch.tensor(values, device="cuda")


@pytest.fixture
def largest_download(monkeypatch):
    """Tells the most numbers that have crossed to the host at once."""
    sizes = [0]

    def watched(values):
        sizes.append(np.prod(values.shape))
        return download(values)

    monkeypatch.setattr(rows, "download", watched)
    monkeypatch.setattr("slopewise.matrix.device.tensors.download", watched)
    return lambda: max(sizes)


def arrays(count=ROWS, width=4, dtype=np.float64):
    generator = np.random.default_rng(0)
    X = generator.standard_normal((count, width)) * np.logspace(-1, 1, width) + 30
    y = (X / X.std(axis=0)) @ generator.standard_normal(width) + generator.standard_t(4, count)
    return X.astype(dtype), y.astype(dtype), generator.uniform(0.5, 2, count).astype(dtype)


def assert_same(model, local, rtol=1e-8):
    assert (model.status, model.certified) == (local.status, local.certified)
    np.testing.assert_allclose(model.params, local.params, rtol=rtol, atol=rtol)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"alpha": 0.1, "fit_intercept": False},
        {"alpha": 0.1, "l1_ratio": 1.0},
        {"validation": 0.25},
        {"method": "gd"},
        {"method": "cg"},
        {"method": "lbfgs"},
        {"method": "minibatch", "max_steps": 20, "tol": None},
        {"method": "adam", "batch_size": 256, "max_epochs": 2, "tol": None},
        {"method": "svrg", "batch_size": 100, "max_epochs": 2, "tol": None},
    ],
    ids=str,
)
def test_fit_is_the_local_one_and_only_small_results_cross(put, largest_download, options):
    X, y, weights = arrays()
    model = sw.fit(put(X), put(y), put(weights), **options)
    assert_same(model, sw.fit(X, y, weights, **options), 1e-6)
    assert 0 < largest_download() <= 36


@pytest.mark.parametrize("loss", ["huber", "quantile", "epsilon_insensitive"])
def test_robust_losses_fetch_only_a_bounded_sample(put, largest_download, loss):
    X, y, weights = arrays(60_000, 2)
    model = sw.fit(put(X), put(y), put(weights), loss=loss)
    assert_same(model, sw.fit(X, y, weights, loss=loss), 1e-5)
    assert largest_download() <= 10_000


@pytest.mark.parametrize("options", [{}, {"errors": "robust"}, {"cluster": np.arange(ROWS) % 9}])
def test_standard_errors(put, largest_download, options):
    X, y, _ = arrays()
    model = sw.fit(put(X), put(y), **options)
    np.testing.assert_allclose(model.stderr, sw.fit(X, y, **options).stderr, rtol=1e-8)
    assert largest_download() <= 60  # Six sums for each cluster, and a zero.


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_ill_conditioned_columns(put, loss):
    X, y = np.vander(np.linspace(1, 2, ROWS), 9)[:, :-1].copy(), arrays()[1]
    model, local = sw.fit(put(X), put(y), loss=loss), sw.fit(X, y, loss=loss)
    assert model.certified
    assert model.mse == pytest.approx(local.mse, rel=1e-7)


def test_float32_gets_a_true_certificate(put):
    X, y, _ = arrays(dtype=np.float32)
    X += np.float32(1e4)
    model = sw.fit(put(X), put(y))
    centred = X.astype(float) - X.mean(axis=0, dtype=float)
    target = y.astype(float) - y.mean(dtype=float)
    best = np.mean((target - centred @ np.linalg.lstsq(centred, target)[0]) ** 2)
    reached = np.mean((y - X.astype(float) @ model.coef - model.intercept) ** 2)
    assert model.certified
    assert model.gap <= 1e-10
    assert (reached - best) / reached <= model.gap + 1e-12


def test_predictions_stay_on_the_device(put, largest_download):
    X, y, _ = arrays()
    for targets in (y, np.column_stack([y, -y])):
        model, given = sw.fit(put(X), targets), put(X)
        predictions = model.predict(given)
        assert type(predictions) is type(given)
        assert predictions.device == given.device
        assert model.score(given, put(targets)) == pytest.approx(np.mean(model.r2))
        assert largest_download() <= 49
        np.testing.assert_allclose(download(predictions), model.predict(X))
    assert tuple(model.predict(put(X[0])).shape) == (1, 2)


def test_estimator(put):
    X, y, _ = arrays()
    regressor = sw.GDRegressor().fit(put(X), put(y))
    np.testing.assert_allclose(regressor.coef_, sw.fit(X, y).coef)
    assert type(regressor.predict(put(X))) is type(put(X))
    assert regressor.score(put(X), put(y)) == pytest.approx(regressor.model_.r2)


def test_many_blocks_wide_collinear_and_whole_numbers(put, monkeypatch):
    monkeypatch.setattr(matrix, "STRIP_CELLS", 2**19)
    monkeypatch.setattr(source.DeviceSource, "block_cells", 2**21)
    X, y, _ = arrays(16_000, 520)
    model = sw.fit(put(X), put(y))
    assert model.stage.factor == "sampled"
    assert model.mse == pytest.approx(sw.fit(X, y).mse, rel=1e-9)
    X = np.rint(X[:500, -3:]).astype(np.int32)[:, [0, 1, 2, 2]]
    assert_same(sw.fit(put(X), put(y[:500] > 0)), sw.fit(X, y[:500] > 0))


def test_bad_input_is_named(put):
    X, y, weights = arrays()
    model = sw.fit(X, y)
    weights[7] = -1
    with pytest.raises(sw.InputError, match=r"-1.0 at row 7"):
        sw.fit(put(X), put(y), put(weights))
    with pytest.raises(sw.InputError, match="X has 3,000 rows, but y has 5"):
        sw.fit(put(X), put(y[:5]))
    with pytest.raises(sw.InputError, match="real numbers"):
        sw.fit(put(X + 0j), put(y))
    with pytest.raises(sw.InputError, match="no rows"):
        sw.fit(put(X[:0]), put(y[:0]))
    X[12, 1] = np.nan
    for work in (lambda: sw.fit(put(X), put(y)), lambda: model.predict(put(X))):
        with pytest.raises(sw.InputError, match=r"NaN in column 1 of X, at row 12"):
            work()


def test_a_device_that_truncates_float64_is_refused(monkeypatch):
    """JAX does so by default, with only a warning."""
    X, y, _ = arrays(dtype=np.float32)
    X = strict(X)
    xp = X.__array_namespace__()
    zeros = xp.zeros
    monkeypatch.setattr(xp, "zeros", lambda n, dtype, device: zeros(n, dtype=xp.float32))
    with pytest.raises(sw.InputError, match="no float64"):
        sw.fit(X, y)


def test_what_cannot_run_on_a_device_is_refused():
    X, y, _ = arrays(dtype=np.float32)
    with pytest.raises(sw.InputError, match="no float64"):
        sw.fit(strict(X, "no_float64"), y)
    with pytest.raises(sw.InputError, match="Move them to the CPU"):
        sw.fit(X, y).predict_interval(strict(X))


@pytest.mark.parametrize("library", ["array_api_strict", "torch"])
def test_cpu_tensors_take_the_compiled_path_without_a_copy(library):
    X, y, _ = arrays(100_000, dtype=np.float32)
    tensor, target = map(pytest.importorskip(library).asarray, (X, y))
    if library == "torch":
        tensor.requires_grad_()
    features = as_matrix(tensor)
    assert compiled(features) is features
    assert np.shares_memory(features.values, X)
    model = sw.fit(tensor, target)
    assert_same(model, sw.fit(X, y))
    assert type(model.predict(tensor)) is type(tensor)
