"""Peers in R, each in a process of its own, where it is given raw doubles and timed.

`Rscript` is the one that the environment variable `RSCRIPT` names, or else the one on the path.
"""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks.harness import Peer, Timed

_SERVER = Path(__file__).with_name("peer.R")


@contextmanager
def _session(package, inputs, setup, read):
    """Start `peer.R`, and give the work. `read` turns its numbers into an answer."""
    if not (rscript := shutil.which(os.environ.get("RSCRIPT", "Rscript"))):
        raise ImportError("there is no Rscript on the path or in RSCRIPT")
    with tempfile.TemporaryDirectory() as folder:
        for name, values in inputs().items():
            np.asarray(values, np.float64).ravel("F").tofile(Path(folder, f"{name}.doubles"))
        Path(folder, "setup.R").write_text(setup)
        command = [rscript, "--vanilla", _SERVER, folder, package]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env={**os.environ, "TMPDIR": folder}, **pipes) as process:

            def reply():
                if not (line := process.stdout.readline().strip()):
                    raise RuntimeError(f"R stopped while running {package}")
                return line

            def work(tolerance):
                try:
                    print(tolerance or "NA", file=process.stdin, flush=True)
                    seconds = float(reply())
                except BaseException:  # Once cut off, it must not take a core from the others.
                    process.kill()
                    raise
                return Timed(seconds, read(np.fromfile(Path(folder, "answer"))))

            if reply() == "absent":
                raise ImportError(f"R has no package {package}")
            yield work


def _on_matrix(package, X, y, call, numbers, read, loosest, **more):
    """Return a peer whose `call` finds `X` as a matrix by columns, `y`, `tol` and any `more`."""

    def inputs():
        if not sparse.issparse(X):
            return {"x": X, "shape": X.shape, "y": y, **more}
        by_columns = X.tocsc()
        stored = {"x": by_columns.data, "i": by_columns.indices, "p": by_columns.indptr}
        return {**stored, "shape": X.shape, "y": y, **more}

    matrix = "matrix(x, shape[1])"
    if sparse.issparse(X):
        slots = "x = x, i = as.integer(i), p = as.integer(p), Dim = as.integer(shape)"
        matrix = f'new("dgCMatrix", {slots})'
    setup = f"X <- {matrix}\nwork <- function(tol) {call}\nnumbers <- function(fit) {numbers}\n"
    return Peer(partial(_session, package, inputs, setup, read), loosest)


def glmnet(X, y, alphas, l1_ratio, loosest, lower="-Inf", standardize="FALSE"):
    """The lasso or ridge. An answer is the coefficients, a column a strength, and intercepts."""
    # glmnet scales y to unit variance, which divides a ridge's strength by its deviation.
    strengths = np.asarray(alphas) * (1 if l1_ratio else y.std())
    call = f"""glmnet(
        X, y, alpha = {l1_ratio}, lambda = strengths, lower.limits = {lower},
        standardize = {standardize}, control = list(thresh = tol, fdev = 0, devmax = 1))"""

    def read(numbers):
        params = numbers.reshape(len(strengths), -1).T
        return params[1:], params[0]

    numbers = "as.matrix(coef(fit))"
    return _on_matrix("glmnet", X, y, call, numbers, read, loosest, strengths=strengths)


def cv_glmnet(X, y):
    """The lasso by five folds. An answer is the coefficients and the intercept."""
    call, numbers = "cv.glmnet(X, y, nfolds = 5)", 'as.matrix(coef(fit, s = "lambda.min"))'
    return _on_matrix("glmnet", X, y, call, numbers, lambda found: (found[1:], found[0]), None)


def rlm(design, y):
    """Huber's loss. An answer is the parameters, and the `delta` that it settled on."""

    def read(numbers):
        return numbers[:-1], {"delta": numbers[-1]}

    call, numbers = "rlm(X, y, acc = tol, maxit = 100)", "c(coef(fit), 1.345 * fit$s)"
    return _on_matrix("MASS", design, y, call, numbers, read, 1e-1)


def rq_pfn(design, y, quantile):
    """Interior points after Portnoy and Koenker's preprocessing. An answer is as `rlm`'s."""

    def read(numbers):
        return numbers, {"quantile": quantile}

    call = f'rq.fit(X, y, tau = {quantile}, method = "pfn", eps = tol)'
    return _on_matrix("quantreg", design, y, call, "coef(fit)", read, 1e-2)


def fixest(table, features, effects=(), vcov='"iid"', numbers="c(coef(fit), se(fit))"):
    """Least squares on a table's `y`. An answer is by default the coefficients, then their errors.

    `vcov` and `numbers` are R code. The `effects` are columns of whole numbers.
    """
    formula = " | ".join(" + ".join(names) for names in (features, effects) if names)
    setup = f"""
        table <- data.frame({", ".join(table)})
        for (name in c({", ".join(map(repr, effects))})) table[[name]] <- as.integer(table[[name]])
        work <- function(tol) feols(
            y ~ {formula}, table, vcov = {vcov}, fixef.tol = tol, nthreads = 0, notes = FALSE)
        numbers <- function(fit) {numbers}
    """
    return Peer(partial(_session, "fixest", partial(dict, table), setup, np.asarray), 1e-2)
