"""Wages on worker, firm and year effects, with errors clustered by worker."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import cg, splu

import slopewise as sw
from benchmarks.harness import Race, row, tuned
from benchmarks.r_peers import fixest
from benchmarks.workloads import _correlated

FEATURES = ["x0", "x1", "x2"]


def panel(workers, movers=None, seed=0):
    """Ten years of workers at firms, as a dict of columns.

    By default a worker draws a firm each year. With `movers`, that share move each year, and only
    to a firm nearby, which leaves the firms poorly connected.
    """
    rng = np.random.default_rng(seed)
    n, firms = 10 * workers, workers // 10
    share = rng.lognormal(0, 1, firms)
    firm = rng.choice(firms, n, p=share / share.sum())
    if movers is not None:
        hops = rng.integers(-5, 6, (workers, 10)) * (rng.random((workers, 10)) < movers)
        firm = ((firm[:workers, None] + hops.cumsum(axis=1)) % firms).ravel()
    keys = {"worker": np.arange(n) // 10, "firm": firm, "year": np.arange(n) % 10}
    effect = sum(rng.standard_normal(key.max() + 1)[key] for key in keys.values())
    X = _correlated(rng, n, 3) + 0.5 * effect[:, None]
    y = X @ [1, -0.5, 0.2] + effect + rng.standard_t(5, n)
    kept = rng.random(n) < 0.95
    columns = {"x0": X[:, 0], "x1": X[:, 1], "x2": X[:, 2], **keys, "y": y}
    return {name: values[kept] for name, values in columns.items()}


def _ours(table, effects):
    model = sw.fit(table, target="y", features=FEATURES, absorb=effects, cluster="worker")
    return np.append(model.coef, model.stderr)


def _feols(library, table, effects, tol):
    formula = f"y ~ {' + '.join(FEATURES)} | {' + '.join(effects)}"
    settings = {"fixef_tol": tol, "copy_data": False, "store_data": False}
    fitted = __import__(library).feols(formula, table, vcov={"CRV1": "worker"}, **settings)
    return np.append(fitted.coef(), fitted.se())


def _by_sparse_algebra(table, effects, is_well_connected):
    """The coefficients and their errors, straight from the definitions."""
    while (alone := sum(~table.duplicated(name, keep=False) for name in effects) > 0).any():
        table = table[~alone]
    rows, codes = len(table), [pd.factorize(table[name])[0] for name in effects]
    workers, *rest = (sparse.csr_array((np.ones(rows), (np.arange(rows), one))) for one in codes)
    others, means = sparse.hstack(rest), sparse.diags_array(1 / workers.sum(axis=0)) @ workers.T
    values = table[[*FEATURES, "y"]].to_numpy()
    values = values - workers @ (means @ values)
    schur = (others.T @ others - others.T @ workers @ (means @ others)).tocsc()
    if is_well_connected:
        scaling = sparse.diags_array(1 / others.sum(axis=0))
        solved = [cg(schur, others.T @ one, rtol=1e-11, M=scaling)[0] for one in values.T]
    else:
        factor = splu(schur + 1e-10 * sparse.eye_array(schur.shape[0]), "MMD_AT_PLUS_A")
        solved = [factor.solve(others.T @ one) for one in values.T]
    fitted = others @ np.column_stack(solved)
    within = values - fitted + workers @ (means @ fitted)
    X, y = within[:, :-1], within[:, -1]
    bread = np.linalg.inv(X.T @ X)
    coef = bread @ (y @ X)
    scores = workers.T @ (X * (y - X @ coef)[:, None]) @ bread
    k, clusters = len(coef) + 1 + others.shape[1] - len(rest), len(scores)
    factor = clusters / (clusters - 1) * (rows - 1) / (rows - k)
    return np.append(coef, np.sqrt(factor) * np.linalg.norm(scores, axis=0))


def _worst_error(expected, answer):
    return float(np.abs(answer / expected - 1).max())


def _races(title, effects, movers=None, shuffles=False):
    table = pd.DataFrame(panel(100_000, movers))
    error = partial(_worst_error, _by_sparse_algebra(table, effects, movers is None))
    if shuffles:
        table = table.sample(frac=1, random_state=0, ignore_index=True)
    peers = {
        "fereg": tuned(partial(_feols, "fereg", table, effects), 1e-2),
        "fixest": fixest(table, FEATURES, effects, vcov="~worker"),
    }
    if not movers:  # On few movers it takes minutes, in one call that cannot be cut off.
        peers["pyfixest"] = tuned(partial(_feols, "pyfixest", table, effects), 1e-2)
    size = int(table.memory_usage().sum())
    yield Race(title, 2, partial(_ours, table, effects), peers, error, 1e-6, size)


@row("effects-shuffled")
def in_any_order():
    yield from _races("worker and year effects, shuffled", ["worker", "year"], shuffles=True)
    for movers in None, 0.05:
        title = f"with firm effects{', 5% movers' if movers else ''}, shuffled"
        yield from _races(title, ["worker", "firm", "year"], movers, shuffles=True)


@row("S21")
def two_ways():
    yield from _races("950,000 rows, worker and year effects", ["worker", "year"])


@row("S22")
def three_ways():
    yield from _races("the same with firm effects", ["worker", "firm", "year"])


@row("S23")
def few_movers():
    yield from _races("the same with 5% movers", ["worker", "firm", "year"], 0.05)
