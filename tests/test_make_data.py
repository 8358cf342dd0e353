import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import slopewise as sw


def test_a_seed_gives_the_rows_that_numpy_would():
    random = np.random.RandomState(42)
    x = random.uniform(-10, 10, 500)
    X, y = sw.make_data(500, 0.1, 1.2, 0.2, x_range=(-10, 10), random_state=42)
    assert_allclose(X[:, 0], x, rtol=1e-14)
    assert_allclose(y, 1.2 + 0.1 * x + 0.2 * random.normal(size=500), atol=1e-14)
    assert_array_equal(sw.make_data(5, [1, 2])[1], sw.make_data(5, [1, 2])[1])


@pytest.mark.parametrize("correlation", [-0.3, 0.0, 0.9])
@pytest.mark.parametrize(("x_range", "spread"), [(None, 1), ((2, 8), 3**0.5)])
def test_columns_have_the_range_scales_and_correlation_asked_for(x_range, spread, correlation):
    scales = np.array([1, 10, 100])
    X, y = sw.make_data(
        40_000, [1, 2, 3], 4, 0.5, x_range=x_range, scales=scales, correlation=correlation
    )
    assert_allclose(X.std(axis=0), spread * scales, rtol=0.02)
    assert_allclose(np.corrcoef(X.T)[np.triu_indices(3, 1)], correlation, atol=0.015)
    assert np.std(y - X @ [1, 2, 3] - 4) == pytest.approx(0.5, rel=0.02)
    if x_range:
        assert 2 <= (X / scales).min() < (X / scales).max() <= 8


def test_several_targets():
    coef = np.array([[1, 2, 3], [4, 5, 6]])
    X, y = sw.make_data(10, coef, intercept=[7, 8], noise=0)
    assert_allclose(y, X @ coef.T + [7, 8])


@pytest.mark.parametrize(
    "bad",
    [
        {"n": 0},
        {"n": 2.5},
        {"coef": []},
        {"coef": [1, np.nan]},
        {"noise": -1},
        {"scales": [1, 2]},
        {"correlation": -0.6},
        {"x_range": (1, 1)},
        {"random_state": -1},
    ],
)
def test_bad_arguments_are_named(bad):
    with pytest.raises(sw.InputError, match=next(iter(bad))):
        sw.make_data(**{"n": 10, "coef": [1, 2, 3]} | bad)
