"""A fit must be a good guest in someone else's process."""

import multiprocessing
import os
import shutil
import signal
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import joblib
import numpy as np
import pytest
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

import slopewise as sw
from benchmarks.harness import added_memory
from benchmarks.workloads import counts
from slopewise.core import threads
from tests.processes import run_python

SGD = {"method": "sgd", "max_epochs": 2, "tol": None}


def make(rows=200_000, width=12):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, width)) + 10
    return X, X @ rng.normal(size=width) + rng.normal(size=rows)


@pytest.fixture(scope="module")
def data():
    return make()


def fitted_params(_=None):
    return sw.fit(*make()).params


@pytest.mark.parametrize("options", [{}, SGD])
def test_the_same_bits_for_any_thread_count(data, options):
    first = sw.fit(*data, **options).params
    for n_threads in None, 1, 3:
        np.testing.assert_array_equal(sw.fit(*data, n_threads=n_threads, **options).params, first)


def test_fits_from_several_threads_at_once():
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(
            list(pool.map(fitted_params, range(6))), [fitted_params()] * 6
        )


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fits_after_a_fork():
    expected = fitted_params()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(fitted_params).get(60), expected)


def test_fits_under_joblib():
    results = joblib.Parallel(2)(joblib.delayed(sw.fit)(*make()) for _ in range(2))
    np.testing.assert_array_equal(results[1].params, fitted_params())


def test_respects_limits_on_threads():
    with threadpool_limits(1):
        assert threads.available() == 1
    with threads.limit(1):
        assert threads.available() == 1
    if hasattr(os, "sched_setaffinity"):
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, [min(cores)])
        try:
            with threads.limit(8):
                assert threads.available() == 1
        finally:
            os.sched_setaffinity(0, cores)


def blas_threads():
    return {one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"}


def test_another_thread_can_limit_blas_after_a_fit():
    def limited():
        with threadpool_limits(1):
            return blas_threads()

    sw.fit(*make(2000))
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limited).result() == {1}


@pytest.mark.parametrize("per_thread", [False, True])
def test_overlapping_fits_give_blas_its_threads_back(monkeypatch, per_thread):
    class Mkl(threading.local):
        filepath, threads = "mkl", 4

        def get_num_threads(self):
            return self.threads

        def set_num_threads(self, threads):
            self.threads = threads

    setting = blas_threads
    if per_thread:
        mkl = Mkl()
        monkeypatch.setattr(threads, "_blas", lambda: threads._Blas([], [mkl], nullcontext()))
        setting = lambda: {mkl.threads}  # noqa: E731
    before, first, second = setting(), threads.limit(), threads.limit()
    with ThreadPoolExecutor(1) as other:
        with first:
            other.submit(second.__enter__).result()
            assert list(threads.ordered_map(lambda _: setting(), range(4))) == [{1}] * 4
        assert other.submit(setting).result() == {1}
        other.submit(second.__exit__).result()
        assert setting() == other.submit(setting).result() == before


def test_a_fit_may_outlive_the_main_thread(penguins):
    code = f"""
import threading
import slopewise as sw

def late():
    threading.main_thread().join()
    print(sw.fit(*sw.make_data(200_000, [1] * 20)).status)
    print(sw.fit({str(penguins)!r}, target="body_mass_g").status)

threading.Thread(target=late).start()
"""
    assert run_python(code).split() == ["converged"] * 2


def test_leaves_its_input_and_the_process_as_they_were(data):
    X, y = data
    sw.fit(X, y, **SGD)

    def state():
        allowed = [library["num_threads"] for library in threadpool_info()]
        random = np.random.get_state()[1].tobytes()
        return X.tobytes(), y.tobytes(), allowed, random, np.geterr(), list(warnings.filters)

    before = state()
    sw.fit(X, y)
    sw.fit(X, y, coef_init="random", random_state=None, **SGD)
    assert state() == before


def test_leaves_a_sparse_matrix_with_repeats_as_it_was():
    rng = np.random.default_rng(0)
    parts = rng.normal(size=40_000), rng.integers(50, size=40_000), np.arange(0, 40_001, 4)
    X = sparse.csr_array(tuple(part.copy() for part in parts), shape=(10_000, 50))
    assert sw.fit(X, X @ np.ones(50)).coef == pytest.approx(1)
    for kept, original in zip((X.data, X.indices, X.indptr), parts, strict=True):
        np.testing.assert_array_equal(kept, original)


def test_an_interrupt_ends_an_endless_fit_and_the_next_one_works(data):
    expected = sw.fit(*data, **SGD).params
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("only the main thread hears signals")
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        sw.fit(*data, method="sgd", max_epochs=10**9, tol=None)
    np.testing.assert_array_equal(sw.fit(*data, **SGD).params, expected)


@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, np.float32, np.int16])
def test_a_large_fit_adds_a_fraction_of_its_input(store):
    X, y = make(1_000_000, 50)
    X = store(X)
    sw.fit(X, y)
    assert added_memory(lambda: sw.fit(X, y, n_threads=2)) < 0.25 * X.nbytes


def test_what_cannot_fit_in_memory_is_refused():
    X = sparse.eye_array(200_000, format="csr")
    with pytest.raises(sw.InputError, match=r"200,000 columns.*method='auto'"):
        sw.fit(X, np.arange(200_000.0), method="exact")


def test_a_small_fit_imports_nothing_heavy():
    code = "import sys, slopewise as sw; sw.fit([1, 2, 3], [2, 4, 7]); print(*sys.modules)"
    assert not {"matplotlib", "numba", "polars", "scipy", "sklearn"} & set(run_python(code).split())


KERNEL_RESULT = """
import numpy as np, slopewise as sw
options = dict(method="sgd", learning_rate=0.1, max_steps=1, fit_intercept=False)
print(sw.fit(np.ones((2, 1)), [1, 1], **options).coef[0])
"""


@pytest.fixture
def installed(tmp_path):
    unwanted = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(Path(sw.__file__).parent, tmp_path / "slopewise", ignore=unwanted)


def test_an_upgrade_never_runs_a_stale_kernel(installed):
    environment = {"PYTHONPATH": str(installed.parent), "NUMBA_CACHE_DIR": str(installed / "cache")}
    assert run_python(KERNEL_RESULT, **environment) == "0.2"
    assert list((installed / "cache").rglob("*.nbc"))
    losses = installed / "objective" / "losses.py"
    losses.write_text(losses.read_text().replace("return 2 * r\n", "return 2.5 * r\n"))
    assert run_python(KERNEL_RESULT, **environment) == "0.25"


def test_runs_with_no_writable_cache_folder(installed):
    # A file in a folder's place stops even root from writing there.
    blocker = installed / "kernels" / "__pycache__"
    blocker.touch()
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocker))
    assert run_python(KERNEL_RESULT, PYTHONPATH=str(installed.parent), **folders) == "0.2"


def test_a_damaged_cache_is_repaired(tmp_path):
    code = """
import numpy as np
from slopewise.kernels.gram import mirror
matrix = np.array([[1.0, 2], [0, 3]])
mirror(matrix)
print(matrix[1, 0], len(mirror.stats.cache_hits))
"""

    def run():
        return run_python(code, NUMBA_CACHE_DIR=str(tmp_path))

    assert run() == "2.0 0"
    (index,), (entry,) = tmp_path.rglob("*.nbi"), tmp_path.rglob("*.nbc")
    content = bytearray(entry.read_bytes())
    content[1000] ^= 1
    entry.write_bytes(content)
    assert run() == "2.0 0"
    index.write_bytes(b"")
    assert [run(), run()] == ["2.0 0", "2.0 1"]
    index.unlink()
    index.mkdir()  # Now it can be neither read nor written.
    assert run() == "2.0 0"


def test_the_cache_s_key_follows_the_vector_width(monkeypatch):
    from slopewise.kernels import compiler

    monkeypatch.setattr(compiler, "VECTOR_BYTES", compiler.VECTOR_BYTES // 2)
    assert compiler._digest() != compiler._DIGEST


def test_kernels_run_as_plain_python():
    code = """
import numpy as np, slopewise as sw
from scipy import sparse
from slopewise.kernels.gram import dense_gram
X, y = sw.make_data(300, [1] * 40)
A = np.c_[X, y, np.ones(300)]
assert np.allclose(dense_gram(X, y[:, None], np.zeros(41), np.empty(0), np.float64), A.T @ A)
for rows in X, sparse.csr_array(X):
    print(*sw.fit(rows, y, method="adam", max_epochs=2, tol=None).coef)
"""
    plain, compiled = (run_python(code, NUMBA_DISABLE_JIT=flag).split() for flag in "10")
    np.testing.assert_allclose(np.array(plain, float), np.array(compiled, float), rtol=1e-8)


def test_word_counts_are_read_as_they_are():
    X, y = counts(300_000, 2000, 30)
    X.data = np.ceil(X.data)
    whole = X.astype(np.int64)
    np.testing.assert_allclose(sw.fit(whole, y, alpha=0.1).params, sw.fit(X, y, alpha=0.1).params)
    assert added_memory(lambda: sw.fit(whole, y, alpha=0.1)) < 0.25 * whole.data.nbytes
