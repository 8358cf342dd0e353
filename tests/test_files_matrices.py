"""Files that hold matrices, and pandas objects that come apart from their table."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import slopewise as sw


@pytest.mark.parametrize("first", [0, 1])
def test_a_libsvm_file_holds_its_own_target(tmp_path, save, first):
    X = sparse.random(60, 4, density=0.6, format="csr", random_state=0)
    path = str(tmp_path / "train")
    dump_svmlight_file(X, X @ [1, 2, 3, 4], path, zero_based=not first)
    sw.fit(path).save(tmp_path / "model.json")
    model = sw.load(tmp_path / "model.json")
    assert_allclose(model.coef, [1, 2, 3, 4])
    assert model.score(path) == pytest.approx(1)
    assert_allclose(model.predict(save(f"0 {first + 1}:1\n0 {first + 2}:2.5\n")), [2, 7.5])
    with pytest.warns(sw.DataWarning, match="never saw"):
        assert_allclose(model.predict(save(f"0 {first + 1}:1 9:1\n")), [2])
    stream = sw.Online()
    stream.update(path)
    stream.update(save(f"2 {first + 1}:1\n"))
    assert_allclose(stream.model.coef, [1, 2, 3, 4])
    assert_allclose(sw.GDRegressor().fit(path).predict(path), X @ [1, 2, 3, 4], atol=1e-8)


def test_npy_files_may_hold_the_two_arrays(tmp_path):
    X = np.random.default_rng(0).normal(size=(20, 2))
    np.save(tmp_path / "X.npy", X)
    np.save(tmp_path / "y.npy", X @ [1, 2])
    model = sw.fit(tmp_path / "X.npy", tmp_path / "y.npy")
    assert_allclose(model.predict(tmp_path / "X.npy"), X @ [1, 2])


def test_the_same_index_in_another_order_is_refused():
    X = pd.DataFrame({"x": [1.0, 2, 3, 4]})
    backwards, y = X[::-1], 2 * X.x
    with pytest.raises(sw.InputError, match=r"y\.loc\[X\.index\].*y\.to_numpy\(\)"):
        sw.fit(backwards, y)
    with pytest.raises(sw.InputError, match="X and sample_weight"):
        sw.fit(X, y).score(X, y, backwards.x)
    assert_allclose(sw.fit(backwards, y.set_axis([5, 6, 7, 8])).coef, [-2])
    regressor = sw.GDRegressor().fit(backwards, y)
    assert_allclose(regressor.coef_, [-2])
    assert regressor.score(backwards, y) == pytest.approx(1)
