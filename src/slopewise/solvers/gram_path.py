"""Minimise `w' G w - 2 c' w + alpha * (l1' |w| + l2' w**2)` at each of many strengths.

Both functions take `gram`, which is G, and `terms`, which has the rows c, l1, l2, and the lower and
upper limits of w. They return a row of coefficients for each strength, for the caller to prove.
"""

from __future__ import annotations

import numpy as np

from slopewise.core import threads
from slopewise.core.numeric import EPSILON, Floats, Integers
from slopewise.core.thresholds import THRESHOLDS
from slopewise.linalg.quadratic_l1 import minimise_quadratic_l1
from slopewise.objective.penalties import unblocked

# A call of the kernel is short enough for Ctrl-C, and a strength that takes this many is given up.
_ROUNDS, _MAX_CALLS = 8, 100
# From this size on, LAPACK factors a face faster than the kernel borders it.
_LAPACK_FROM = 48
# How many strengths the signs of one fit are tried on.
_LOOK_AHEAD = 64


def path_by_signs(gram: Floats, terms: Floats, start: Floats, alphas: Floats) -> Floats:
    """Solve for all the strengths that share their signs at once. This needs no compiler.

    With signs s the optimum is `inverse(G + alpha * l2) (c - alpha * l1 * s / 2)`, on the
    coefficients that are not zero.
    """
    correlation, l1, l2 = terms[:3]
    limits = terms[3:] if np.isfinite(terms[3:]).any() else None
    path, coef, done = np.empty((len(alphas), len(start))), start, 0
    while done < len(alphas):
        alpha = alphas[done]
        gradient = 2 * (gram @ coef + alpha * l2 * coef - correlation)
        coef = path[done] = minimise_quadratic_l1(
            gram, gradient, coef, alpha * l1, alpha * l2, limits
        )
        run = _with_signs(gram, terms, np.sign(coef), alphas[done + 1 : done + _LOOK_AHEAD, None])
        path[done + 1 : done + 1 + len(run)] = run
        done += 1 + len(run)
        coef = path[done - 1]
    return path


def _with_signs(gram: Floats, terms: Floats, signs: Floats, alphas: Floats) -> Floats:
    """Return the fits with these signs, up to the first strength at which they are not optimal."""
    correlation, l1, l2 = terms[:3]
    face, fits = np.flatnonzero(signs), np.zeros((len(alphas), len(signs)))
    matrix, right = gram[face][:, face], (correlation - alphas * (l1 * signs / 2))[:, face]
    try:
        if l2.any():
            matrices = matrix + alphas[:, None] * np.diag(l2[face])
            fits[:, face] = np.linalg.solve(matrices, right[..., None])[..., 0]
        else:
            fits[:, face] = np.linalg.solve(matrix, right.T).T
    except np.linalg.LinAlgError:
        return fits[:0]
    is_held = np.abs(unblocked(0.0, fits @ gram - correlation, terms[3:])) <= alphas * l1 * (
        0.5 + 64 * EPSILON
    )
    is_inside = (fits * signs > 0) & (terms[3] <= fits) & (fits <= terms[4])
    is_optimal = np.where(signs, is_inside, is_held).all(axis=1)
    return fits[: np.append(is_optimal, False).argmin()]


def path_by_updates(gram: Floats, terms: Floats, start: Floats, alphas: Floats) -> Floats:
    """Go from each strength to the next by a compiled active-set method."""
    from slopewise.kernels.active_set import WORK_ROWS, minimise

    width, l2 = len(start), terms[2]
    gram, coef, path = (
        np.require(gram, float, ["C", "W"]),
        start.copy(),
        np.empty((len(alphas), width)),
    )
    room, has_ridge = min(width, 2 * THRESHOLDS.max_working_set), l2.any()
    root, work = np.zeros((room, room)), np.empty((WORK_ROWS, width))
    face, size = np.empty(room, np.intp), 0
    for place, alpha in enumerate(alphas.tolist()):
        if has_ridge or not place:  # The ridge term changes the whole factor.
            free = np.flatnonzero((coef != 0) & (terms[3] < coef) & (coef < terms[4]))[:room]
            factor = _factor(gram, alpha * l2, free)
            size = len(factor)
            root[:size, :size], face[:size] = factor, free[:size]
        for _ in range(_MAX_CALLS):
            threads.stop_if_cancelled()
            size, is_done = minimise(coef, root, face, size, gram, terms, alpha, work, _ROUNDS)
            if is_done:
                break
        path[place] = coef
    return path


def _factor(gram: Floats, ridge: Floats, face: Integers) -> Floats:
    """Return the upper Cholesky factor of a face, or an empty one to leave that to the kernel."""
    if len(face) < _LAPACK_FROM:
        return np.empty((0, 0))
    from scipy.linalg import lapack

    matrix = gram.take(face, axis=0).take(face, axis=1)
    matrix.flat[:: len(face) + 1] += ridge[face]
    with threads.limit():
        lower, failed = lapack.dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)
    return np.empty((0, 0)) if failed else lower.T
