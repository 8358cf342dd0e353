"""Seeded data for the benchmarks. Each function returns (X, y), or a dict of columns."""

import numpy as np
from scipy import sparse


def _correlated(rng, n, d):
    """Columns that share a common factor and lean on their neighbour."""
    X = rng.standard_normal((n, d))
    X += 0.7 * rng.standard_normal((n, 1))
    X[:, 1:] += 0.9 * X[:, :-1]
    return X


def _noisy_target(rng, X):
    signal = X @ rng.standard_normal(X.shape[1])
    return signal + 0.5 * signal.std() * rng.standard_normal(X.shape[0]) + 3


def dense(n, d, seed=0):
    """Correlated columns in mixed units, away from zero."""
    rng = np.random.default_rng(seed)
    X = _correlated(rng, n, d)
    y = _noisy_target(rng, X)
    X *= 10 ** rng.uniform(-1, 2, d)
    X += rng.uniform(-50, 50, d)
    return X, y


def counts(n, d, per_row, seed=0):
    """Sparse rows whose columns are as unevenly used as words are."""
    rng = np.random.default_rng(seed)
    share = 1 / np.arange(10, d + 10)
    columns = rng.choice(d, n * per_row, p=share / share.sum()).astype(np.int32)
    starts = np.arange(0, n * per_row + 1, per_row, dtype=np.int32)
    X = sparse.csr_array((rng.exponential(size=n * per_row), columns, starts), shape=(n, d))
    X.sum_duplicates()
    return X, _noisy_target(rng, X)


def tfidf(n, d, per_row, seed=0):
    """The same rows, reweighted and scaled to unit length."""
    from sklearn.feature_extraction.text import TfidfTransformer

    X = TfidfTransformer().fit_transform(counts(n, d, per_row, seed)[0])
    return X, _noisy_target(np.random.default_rng(seed + 1), X)


def few_signals(n, d, seed=0):
    """Only a tenth of the columns matter."""
    rng = np.random.default_rng(seed)
    X = _correlated(rng, n, d)
    coef = rng.standard_normal(d) * (rng.random(d) < 0.1)
    return X, X @ coef + 3 * rng.standard_normal(n)


def wide(n, d, signals=30, seed=0):
    """More columns than rows, as in genomics. Only a few matter."""
    rng = np.random.default_rng(seed)
    X = _correlated(rng, n, d)
    signal = X[:, rng.choice(d, signals, replace=False)] @ rng.standard_normal(signals)
    return X, signal + 0.6 * signal.std() * rng.standard_normal(n)


def many_targets(n, d, targets, seed=0):
    """Targets whose noise differs a hundredfold, so that each wants a penalty of its own."""
    rng = np.random.default_rng(seed)
    X = _correlated(rng, n, d)
    signal = X @ rng.standard_normal((d, targets))
    noise = signal.std(axis=0) * 10 ** rng.uniform(-1, 1, targets)
    return X, signal + noise * rng.standard_normal((n, targets))


def heavy_tails(n, d, seed=0):
    """Noise with infinite variance."""
    rng = np.random.default_rng(seed)
    X = _correlated(rng, n, d)
    return X, X @ rng.standard_normal(d) + rng.standard_t(2, n)


def groups(n, d, count, seed=0):
    """Shuffled groups of uneven size, each with its own slopes, as a dict of columns."""
    rng = np.random.default_rng(seed)
    share = rng.lognormal(0, 1, count)
    uneven = rng.choice(count, n - 15 * count, p=share / share.sum())
    group = rng.permutation(np.append(np.arange(15 * count) % count, uneven))
    X = _correlated(rng, n, d)
    y = (X * rng.standard_normal((count, d))[group]).sum(axis=1) + rng.standard_normal(n)
    return {**{f"x{j}": X[:, j] * 10**j + 50 for j in range(d)}, "group": group, "y": y}
