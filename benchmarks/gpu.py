"""S3 and S4 on a GPU, with PyTorch and with CuPy. Without one, these rows say so and skip."""

from contextlib import suppress
from functools import partial

import slopewise as sw
from benchmarks.accuracy import ridge_error
from benchmarks.harness import Race, row
from benchmarks.workloads import dense


def libraries():
    """Yield each library that has a GPU, with its ways to put an array there and to fetch one."""
    with suppress(ImportError):
        import torch

        if torch.cuda.is_available():
            yield torch, partial(torch.asarray, device="cuda"), lambda x: x.cpu().numpy()
    with suppress(ImportError):
        import cupy

        if cupy.is_available():
            yield cupy, cupy.asarray, cupy.asnumpy


def centred(solve, fetch, X, y):
    """Fit by `solve` on centred columns. Fetching the answer waits for the GPU to finish."""
    middle, level = X.mean(0), y.mean()
    coef = solve(X - middle, (y - level)[:, None])[:, 0]
    return fetch(coef), float(level - middle @ coef)


def cuml(X, y):
    from cuml.linear_model import LinearRegression

    peer = LinearRegression(output_type="numpy").fit(X, y)
    return peer.coef_, float(peer.intercept_)


def races(name, rows, width):
    found = list(libraries())
    if not found:
        print(f"{name}  skipped: neither PyTorch nor CuPy finds a GPU here")
        return
    on_host = dense(rows, width)
    error = ridge_error(*on_host)
    for library, put, fetch in found:
        X, y = map(put, on_host)
        linalg = library.linalg
        solvers = {
            "linalg.lstsq": lambda X, y, linalg=linalg: linalg.lstsq(X, y, rcond=None)[0],
            "normal equations": lambda X, y, linalg=linalg: linalg.solve(X.T @ X, X.T @ y),
        }
        peers = {peer: partial(centred, solve, fetch, X, y) for peer, solve in solvers.items()}
        peers["cuML"] = partial(cuml, X, y)
        title = f"{rows:,} x {width:,} on a GPU, in {library.__name__}"
        yield Race(title, 2, partial(sw.fit, X, y), peers, error)


row("S3-gpu")(partial(races, "S3-gpu", 1_000_000, 100))
row("S4-gpu")(partial(races, "S4-gpu", 200_000, 1000))
