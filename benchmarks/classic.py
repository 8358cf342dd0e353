"""S7 to S9: the classic methods at a fixed rate, for a fixed budget."""

from functools import partial

import numpy as np

import slopewise as sw
from benchmarks.accuracy import parameters, ridge_error, size_of
from benchmarks.harness import Race, row
from benchmarks.workloads import counts, dense

# Shuffles differ between contenders, so an answer need only be this close to the optimum.
_NOISE = 0.05


def _standardised(rows, width):
    X, y = dense(rows, width)
    X -= X.mean(axis=0)
    X /= X.std(axis=0)
    return X, y


def _sgd_race(title, X, y, rate, alpha=0.0):
    def peer():
        from sklearn.linear_model import SGDRegressor

        # Its objective is half ours, so the same steps take twice the rate.
        steps = {"learning_rate": "constant", "eta0": 2 * rate, "max_iter": 3, "tol": None}
        return SGDRegressor(penalty="l2" if alpha else None, alpha=alpha, **steps).fit(X, y)

    ours = partial(sw.fit, X, y, method="sgd", learning_rate=rate, max_epochs=3, alpha=alpha)
    error = ridge_error(X, y, alpha)
    tolerance = max(_NOISE, 1.1 * error(peer()))
    return Race(title, 4, ours, {"SGDRegressor": peer}, error, tolerance, size_of(X))


@row("S7")
def stochastic():
    for rows, width in (2_000_000, 10), (1_000_000, 100):
        yield _sgd_race(f"sgd, 3 epochs, {rows:,} x {width}", *_standardised(rows, width), 1e-4)
    X, y = counts(500_000, 100_000, 40)
    yield _sgd_race("sgd, 3 epochs, sparse 500,000 x 100,000", X, y, 1e-3, alpha=1e-5)


def _numpy_batches(X, y, rate, is_adam):
    """Three epochs in batches of 32, as a course would write them."""
    rng, params, m, v, t = np.random.default_rng(0), np.zeros(X.shape[1] + 1), 0, 0, 0
    for _ in range(3):
        order = rng.permutation(len(X))
        for start in range(0, len(X), 32):
            batch = order[start : start + 32]
            rows = X[batch]
            errors = rows @ params[:-1] + params[-1] - y[batch]
            step = np.append(errors @ rows, errors.sum()) * (2 / len(batch))
            if is_adam:
                m, v, t = 0.9 * m + 0.1 * step, 0.999 * v + 0.001 * step**2, t + 1
                step = m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
            params -= rate * step
    return params[:-1], params[-1]


@row("S8")
def mini_batches():
    X, y = _standardised(1_000_000, 100)
    error = ridge_error(X, y)
    for method, rate in ("minibatch", 1e-3), ("adam", 3e-3):
        ours = partial(sw.fit, X, y, method=method, batch_size=32, learning_rate=rate, max_epochs=3)
        peers = {"NumPy loop": partial(_numpy_batches, X, y, rate, method == "adam")}
        yield Race(f"{method}, 3 epochs, 1,000,000 x 100", 3, ours, peers, error, _NOISE, X.nbytes)


def _numpy_full_batch(X, y, rate):
    coef, intercept = np.zeros(X.shape[1]), 0.0
    for _ in range(1000):
        errors = X @ coef + intercept - y
        coef, intercept = (
            coef - rate * 2 * (errors @ X) / len(y),
            intercept - rate * 2 * errors.mean(),
        )
    return coef, intercept


@row("S9")
def full_batch():
    X, y = _standardised(1_000_000, 100)
    ours = partial(sw.fit, X, y, learning_rate=0.01, max_steps=1000)
    reached = ours().coef

    def distance(answer):
        return np.abs(parameters(answer)[0] - reached).max()

    peers = {"NumPy loop": partial(_numpy_full_batch, X, y, 0.01)}
    yield Race("gd, 1,000 steps, 1,000,000 x 100", 200, ours, peers, distance)
    for method in "momentum", "nesterov", "adagrad", "rmsprop", "adam":
        yield Race(f"{method}, the same", 200, partial(ours, method=method), {})
