"""Cholesky factorisations, of matrices that may be singular to within their rounding."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeAlias, TypeVar

import numpy as np

from slopewise.core import threads
from slopewise.core.numeric import EPSILON, Floats, ratio

Factored = TypeVar("Factored")
Solve: TypeAlias = Callable[[Floats], Floats]

# Small fits do not wait for SciPy to load.
_SCIPY_FROM_WIDTH = 100
# From here there are enough panels to keep several threads busy.
_THREADED_FROM_WIDTH = 2048
# From here one LAPACK call takes about a second.
BLOCKED_FROM_WIDTH = 5000


def inverse_root(matrix: Floats) -> Floats | None:
    """Return W with `inverse(matrix) = W' W`, or None if the matrix is not positive definite."""
    if len(matrix) < _SCIPY_FROM_WIDTH:
        return _numpy_inverse_root(matrix)
    from scipy.linalg import lapack

    from slopewise.linalg.blocked_cholesky import blocked_inverse_root

    with threads.limit():
        if len(matrix) >= _THREADED_FROM_WIDTH:
            return blocked_inverse_root(matrix)
        upper, failed = lapack.dpotrf(matrix.T)
        return None if failed else lapack.dtrtri(upper, overwrite_c=True)[0].T


def split_small_pivots(scaled: Floats, least: float) -> tuple[Floats, Floats]:
    """Whiten the clear directions by pivoted Cholesky, and return the faint ones beside them.

    The matrix is overwritten.
    """
    from scipy.linalg import lapack

    from slopewise.linalg.blocked_cholesky import pivoted_cholesky, reorder_columns, whitening_rows

    with threads.limit():
        if len(scaled) >= BLOCKED_FROM_WIDTH:
            upper, pivots = pivoted_cholesky(scaled, least)
            rank = len(upper)
        else:
            upper, pivots, rank, _ = lapack.dpstrf(scaled.T, tol=least, overwrite_a=True)
            rank *= upper[0, 0] ** 2 > least  # LAPACK takes any positive first pivot.
        rows = whitening_rows(upper[:rank])
    reorder_columns(rows, np.argsort(pivots))
    return rows[:rank], rows[rank:]


def cholesky_solver(matrix: Floats) -> Solve | None:
    """Return what multiplies by the inverse, or None if the matrix is not positive definite."""
    if len(matrix) < 2 * _SCIPY_FROM_WIDTH:
        root = _numpy_inverse_root(matrix)
        return None if root is None else lambda right: (root @ right) @ root
    from scipy.linalg import cho_solve, lapack

    with threads.limit():
        upper, failed = lapack.dpotrf(matrix.T)
    return None if failed else partial(cho_solve, (upper, False), check_finite=False)


def with_least_damping(
    factorise: Callable[[Floats], Factored | None], matrix: Floats, damping: float
) -> Factored | None:
    """Factor a matrix with a diagonal near one, raised by the least `damping` that will do."""
    diagonal, factored = matrix.diagonal().copy(), None
    while factored is None and damping < 1e3:
        np.fill_diagonal(matrix, diagonal + damping)
        factored, damping = factorise(matrix), 30 * damping
    np.fill_diagonal(matrix, diagonal)
    return factored


def damped_solver(matrix: Floats, sizes: Floats) -> Solve:
    """Factor a matrix in any units, which is overwritten.

    `sizes` holds what each diagonal entry was added up from. An entry of size zero is left out.
    """
    unit = ratio(np.ones(1), np.sqrt(sizes))
    matrix *= unit
    matrix *= unit[:, None]
    np.fill_diagonal(matrix, np.where(unit > 0, matrix.diagonal(), 1))
    solve = with_least_damping(cholesky_solver, matrix, 4 * EPSILON)
    return np.zeros_like if solve is None else lambda right: unit * solve(unit * right)


def _numpy_inverse_root(matrix: Floats) -> Floats | None:
    if matrix.size == 1:
        return 1 / np.sqrt(matrix) if matrix.item() > 0 else None
    try:
        return np.linalg.inv(np.linalg.cholesky(matrix))
    except np.linalg.LinAlgError:
        return None
