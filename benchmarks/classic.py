"""S7 to S9: the classic methods at a fixed rate, for a fixed budget."""

import time
from functools import cache, partial

import numpy as np

import slopewise as sw
from benchmarks.accuracy import parameters, ridge_error, size_of
from benchmarks.harness import Race, Timed, row
from benchmarks.least_squares import large_ridge
from benchmarks.workloads import counts, dense

# Shuffles differ between contenders, so an answer need only be this close to the optimum.
_NOISE = 0.05


@cache
def _standardised(rows, width):
    """Return the data, and an answer's error on it."""
    X, y = dense(rows, width)
    X -= X.mean(axis=0)
    X /= X.std(axis=0)
    return X, y, ridge_error(X, y)


def _sgd_race(title, X, y, error, rate, alpha=0.0):
    def peer():
        from sklearn.linear_model import SGDRegressor

        # Its objective is half ours, so the same steps take twice the rate.
        steps = {"learning_rate": "constant", "eta0": 2 * rate, "max_iter": 3, "tol": None}
        return SGDRegressor(penalty="l2" if alpha else None, alpha=alpha, **steps).fit(X, y)

    ours = partial(sw.fit, X, y, method="sgd", learning_rate=rate, max_epochs=3, alpha=alpha)
    tolerance = max(_NOISE, 1.1 * error(peer()))
    return Race(title, 4, ours, {"SGDRegressor": peer}, error, tolerance, size_of(X))


@row("S7")
def stochastic():
    for rows, width in (2_000_000, 10), (1_000_000, 100):
        yield _sgd_race(f"sgd, 3 epochs, {rows:,} x {width}", *_standardised(rows, width), 1e-4)
    yield _sgd_race("sgd, 3 epochs, S5's data", *large_ridge(counts, 1e-5), 1e-3, alpha=1e-5)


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
    X, y, error = _standardised(1_000_000, 100)
    for method, rate in ("minibatch", 1e-3), ("adam", 3e-3):
        ours = partial(sw.fit, X, y, method=method, batch_size=32, learning_rate=rate, max_epochs=3)
        peers = {"NumPy loop": partial(_numpy_batches, X, y, rate, method == "adam")}
        yield Race(f"{method}, 3 epochs, 1,000,000 x 100", 3, ours, peers, error, _NOISE, X.nbytes)


def _numpy_full_batch(X, y, rate, steps):
    coef, intercept = np.zeros(X.shape[1]), 0.0
    for _ in range(steps):
        errors = X @ coef + intercept - y
        coef, intercept = (
            coef - rate * 2 * (errors @ X) / len(y),
            intercept - rate * 2 * errors.mean(),
        )
    return coef, intercept


@row("S9")
def full_batch():
    X, y, _ = _standardised(1_000_000, 100)
    gram, slope = X.T @ X / len(y), y @ X / len(y)

    def distance(answer):
        """From where that many steps lead, by the closed form of the recurrence."""
        steps, (coef, _) = answer
        left = np.linalg.matrix_power(np.eye(len(gram)) - 0.02 * gram, steps)
        optimum = np.linalg.solve(gram, slope)
        return np.abs(coef - (optimum - left @ optimum)).max()

    def ours():
        return 1000, parameters(sw.fit(X, y, learning_rate=0.01, max_steps=1000))

    def loop():
        """Every step costs the loop the same, so a tenth of them gives its time."""
        began = time.perf_counter()
        answer = 100, _numpy_full_batch(X, y, 0.01, 100)
        return Timed(10 * (time.perf_counter() - began), answer)

    peers = {"NumPy loop, 10 x 100 steps": loop}
    yield Race("gd, 1,000 steps, 1,000,000 x 100", 200, ours, peers, distance)


@row("S9-rules")
def other_full_batch_rules():
    """Times alone, to set beside S9's."""
    X, y, _ = _standardised(1_000_000, 100)
    for method in "momentum", "nesterov", "adagrad", "rmsprop", "adam":
        ours = partial(sw.fit, X, y, method=method, learning_rate=0.01, max_steps=1000)
        yield Race(f"{method}, 1,000 steps, 1,000,000 x 100", 200, ours, {})
