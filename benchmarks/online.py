"""S18 and S19: a stream given single rows, chunks, and a whole signal to run through."""

import numpy as np

import slopewise as sw
from benchmarks.harness import Race, row

TAPS = 16
SINGLE_ROWS = 2_000


def signal(rows):
    """Return a noisy system's inputs and outputs, and its taps."""
    rng = np.random.default_rng(0)
    X, taps = rng.normal(size=(rows, TAPS)), rng.normal(size=TAPS)
    return X, X @ taps + 0.01 * rng.normal(size=rows), taps


def as_rows(X, y):
    """Pair each row with its target, as an array and as a dict."""
    arrays = list(zip(X, y.tolist(), strict=True))
    return arrays, [({f"x{k}": cell for k, cell in enumerate(x.tolist())}, t) for x, t in arrays]


def tap_error(taps):
    return lambda coef: float(np.linalg.norm(coef - taps) / np.linalg.norm(taps))


def each_of(pieces, learner, learn, coefficients):
    """Return work that makes a learner, gives it the pieces one call each, and reads it once."""

    def work():
        made = learner()
        call = getattr(made, learn)
        for X, y in pieces:
            call(X, y)
        return coefficients(made)

    return work


def ours(pieces, method):
    return each_of(pieces, lambda: sw.Online(method), "update", lambda made: made.model.coef)


def river(dicts):
    def learner():
        from river.linear_model import LinearRegression

        return LinearRegression()

    return each_of(dicts, learner, "learn_one", lambda made: np.array([*made.weights.values()]))


def scikit_learn(chunks):
    from sklearn.linear_model import SGDRegressor

    return each_of(chunks, SGDRegressor, "partial_fit", lambda made: made.coef_)


@row("S18")
def single_rows():
    X, y, taps = signal(SINGLE_ROWS)
    accuracy = {"error": tap_error(taps), "tolerance": 0.05}
    arrays, dicts = as_rows(X, y)
    peers, count = {"river": river(dicts)}, f"{SINGLE_ROWS:,} calls of"
    yield Race(f"{count} Online('nlms').update", 1, ours(arrays, "nlms"), peers, **accuracy)
    chunks = [(X[k : k + 1], y[k : k + 1]) for k in range(SINGLE_ROWS)]
    work = each_of(chunks, sw.GDRegressor, "partial_fit", lambda made: made.coef_)
    yield Race(f"{count} partial_fit", 5, work, {"SGDRegressor": scikit_learn(chunks)}, **accuracy)


@row("S18-rows")
def other_single_rows():
    """These and the chunks have no goal of their own, so each is set beside its peer."""
    X, y, taps = signal(SINGLE_ROWS)
    arrays, dicts = as_rows(X, y)
    for method, pieces, kind in (
        ("auto", arrays, "arrays"),
        ("sgd", arrays, "arrays"),
        ("nlms", dicts, "dicts"),
        ("auto", dicts, "dicts"),
    ):
        title = f"{SINGLE_ROWS:,} calls of Online({method!r}).update on {kind}"
        yield Race(title, 1, ours(pieces, method), {"river": river(dicts)}, tap_error(taps), 0.05)


@row("S18-chunks")
def chunks_of_rows():
    for size in (10, 100, 1_000, 10_000, 100_000):
        X, y, taps = signal(min(300 * size, 200_000))
        chunks = [(X[k : k + size], y[k : k + size]) for k in range(0, len(y), size)]
        title = f"{len(chunks)} chunks of {size:,} rows, the default method"
        peers = {"SGDRegressor": scikit_learn(chunks)}
        yield Race(title, 1, ours(chunks, "auto"), peers, tap_error(taps), 0.05)


@row("S19")
def run():
    X, y, _ = signal(200_000)

    def padasip(name, mu):
        import padasip

        return getattr(padasip.filters, name)(TAPS, mu=mu, w="zeros").run(y, X)[0]

    def error(predictions):
        return float(np.std((predictions - y)[1_000:]) / y.std())

    peers = {"padasip": lambda: padasip("FilterNLMS", 0.5)}
    title = "Online('nlms').run on 200,000 x 16"
    yield Race(title, 100, lambda: sw.Online("nlms").run(X, y), peers, error, 0.01)
    peers = {"padasip RLS": lambda: padasip("FilterRLS", 0.99)}
    title = "Online(forget=0.99).run on the same"
    yield Race(title, 1, lambda: sw.Online(forget=0.99).run(X, y), peers, error, 0.01)
