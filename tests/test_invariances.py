"""Properties that must hold on any data."""

from fractions import Fraction
from unittest import mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import slopewise as sw


@st.composite
def problems(draw, most_rows=60):
    """Correlated columns in any units, with weights that may be zero."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    rows, width = draw(st.integers(2, most_rows)), draw(st.integers(1, 6))
    X = rng.normal(size=(rows, width)) + draw(st.sampled_from([0, 3, 100])) * rng.normal(
        size=(rows, 1)
    )
    X *= rng.random((rows, width)) < draw(st.sampled_from([0.5, 1]))
    y = X @ rng.normal(size=width) + draw(st.sampled_from([0, 1e-3, 1])) * rng.normal(size=rows)
    weights = rng.integers(0, 4, rows)
    weights[:2] = 1
    return X * 10.0 ** rng.integers(-4, 5, width), y + 5, weights, rng


def assert_same_predictions(left, right, y):
    np.testing.assert_allclose(left, right, atol=1e-7 * np.abs(y).max())


@given(problems())
def test_the_order_of_rows_and_columns_does_not_matter(problem):
    X, y, weights, rng = problem
    rows, columns = rng.permutation(len(X)), rng.permutation(X.shape[1])
    moved = sw.fit(X[rows][:, columns], y[rows], weights[rows])
    assert_same_predictions(moved.predict(X[:, columns]), sw.fit(X, y, weights).predict(X), y)


@given(problems())
def test_units_and_offsets_do_not_matter(problem):
    X, y, weights, rng = problem
    other = (X + 1e3 * X.std(axis=0)) * 10.0 ** rng.integers(-30, 30, X.shape[1])
    converted = sw.fit(other, 1e9 * y - 4e11, weights * 1e-7).predict(other)
    assert_same_predictions((converted + 4e11) / 1e9, sw.fit(X, y, weights).predict(X), y)


@given(problems(), st.sampled_from([0, 0.1]))
def test_a_whole_weight_is_a_repeated_row(problem, alpha):
    X, y, weights, _ = problem
    repeated = sw.fit(X.repeat(weights, axis=0), y.repeat(weights), alpha=alpha)
    assert_same_predictions(repeated.predict(X), sw.fit(X, y, weights, alpha=alpha).predict(X), y)


@given(
    problems(),
    st.sampled_from([np.asarray, np.asfortranarray, sparse.csr_array, sparse.csc_array]),
    st.integers(1, 300),
)
def test_storage_and_block_size_do_not_matter(problem, store, block_cells):
    X, y, weights, _ = problem
    with (
        mock.patch("slopewise.sources.memory.MemorySource.block_cells", block_cells),
        mock.patch("slopewise.matrix.base.SMALL_CELLS", 0),
        mock.patch("slopewise.io.arrays.SMALL_CELLS", 0),
    ):
        in_blocks = sw.fit(store(X), y, weights).predict(store(X))
    assert_same_predictions(in_blocks, sw.fit(X, y, weights).predict(X), y)


def exact_objective(A, y, weights, alpha, params):
    return weights @ (y - A @ params) ** 2 + alpha * (params[:-1] @ params[:-1])


def exact_minimiser(A, y, weights, alpha):
    """Solve the normal equations in rational arithmetic, by Gauss and Jordan."""
    size = A.shape[1]
    system = (A.T * weights) @ np.c_[A, y]
    system[range(size - 1), range(size - 1)] += alpha
    for j in range(size):
        if system[j, j]:
            system[j] /= system[j, j]
            others = np.arange(size) != j
            system[others] -= np.outer(system[others, j], system[j])
    return system[:, -1]


@given(
    problems(most_rows=20),
    st.sampled_from([0.0, 1e-6, 1.0]),
    st.sampled_from(["auto", "gd", "sgd", "adam", "cg", "lbfgs"]),
    st.integers(0, 30),
)
def test_a_certified_gap_is_never_below_the_exact_one(problem, alpha, method, steps):
    X, y, weights, _ = problem
    model = sw.fit(X, y, weights, alpha=alpha, method=method, max_steps=steps, tol=None)
    rational = np.vectorize(lambda value: Fraction(float(value)), otypes=[object])
    shares = rational(weights) / int(weights.sum())
    data = rational(np.c_[X, np.ones(len(X))]), rational(y), shares, Fraction(alpha)
    objective = exact_objective(*data, rational(model.params[0]))
    excess = objective - exact_objective(*data, exact_minimiser(*data))
    baseline = shares @ (data[1] - shares @ data[1]) ** 2
    assert model.certified
    assert excess <= Fraction(model.gap) * (objective + baseline / 10**12) * Fraction(1 + 1e-12)
