"""Bad input gets one message that names the cause and the place."""

import numpy as np
import pytest
from scipy import sparse

import slopewise as sw

X, Y = np.arange(12.0).reshape(6, 2) ** 2, np.arange(6.0)


def with_value(array, place, value):
    array = array.copy()
    array[place] = value
    return array


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((with_value(X, (4, 1), np.nan), Y), "a NaN in column 1 of X, at row 4"),
        ((X, with_value(Y, 2, np.inf)), "an infinity in y, at row 2"),
        ((with_value(X, (3, 0), 1e200), Y), "column 0 of X, at row 3.*too large"),
        ((X * 1e-170, Y), "column 0 of X vary by less"),
        ((X, Y[:5]), "6 rows, but y has 5"),
        ((X[:0], Y[:0]), "no rows"),
        ((X[:, :0], Y), "no columns"),
        ((X,), "no target"),
        ((X[None], Y), "one or two dimensions"),
        (([[1, 2], [3]], [1, 2]), "rectangle of numbers"),
        ((X + 1j, Y), "real numbers"),
        ((X, Y, Y - 1), "-1.0 at row 0"),
        ((X, Y, 0 * Y), "Every weight is zero"),
        ((X, Y, Y[:2]), "sample_weight has shape"),
    ],
)
def test_data(arguments, message):
    with pytest.raises(sw.InputError, match=message):
        sw.fit(*arguments)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learning_rte": 0.1}, "Did you mean 'learning_rate'"),
        ({"method": "adamm"}, "Did you mean 'adam'"),
        ({"learning_rate": -1}, "learning_rate must be a positive number"),
        ({"max_steps": 2.5}, "max_steps must be a whole number"),
        ({"method": "gd", "batch_size": 8}, "takes no batch_size"),
        ({"method": "exact", "learning_rate": 0.1}, "takes no learning_rate"),
        ({"method": "sgd", "beta1": 0.5}, "takes no beta1"),
        ({"method": "gd", "decay": 0.5}, "decay has no meaning without schedule"),
        ({"fit_intercept": False, "intercept_init": 1}, "intercept_init has no meaning"),
        ({"method": "adam", "batch_size": 10**12, "sampling": "random"}, "more than the 6 rows"),
        ({"patience": 3}, "patience has no meaning without validation"),
        ({"coef_init": [1, 2, 3]}, r"coef_init must have shape \(2,\)"),
        ({"target": "y"}, "target applies to a table"),
        ({"validation": (X[:, :1], Y)}, "In the validation data"),
    ],
)
def test_options(options, message):
    with pytest.raises(sw.InputError, match=message):
        sw.fit(X, Y, **options)


@pytest.mark.parametrize("index", [-1, 2, 10**9])
def test_a_sparse_index_out_of_range(index):
    matrix = sparse.csr_array(X)
    matrix.indices[3] = index
    with pytest.raises(sw.InputError, match="stored value 3 has the column index"):
        sw.fit(matrix, Y)
    with pytest.raises(sw.InputError, match="malformed"):
        sw.fit(X, Y).predict(matrix)


def test_sparse_rows_that_overlap():
    matrix = sparse.csr_array(X)
    matrix.indptr[2] = 10**6
    with pytest.raises(sw.InputError, match="indptr"):
        sw.fit(matrix, Y)


@pytest.mark.parametrize(
    ("data", "message"),
    [(X[:, :1], "fitted on 2 columns"), (with_value(X, (1, 1), np.nan), "column 1 of X, at row 1")],
)
def test_predict(data, message):
    with pytest.raises(sw.InputError, match=message):
        sw.fit(X, Y).predict(data)
