"""Factor and solve thousands of small matrices at once.

The matrices are stacked along the last axis, so each step of an algorithm is one long vector
operation. LAPACK, called for each matrix, would spend ten times as long on its own overhead.
"""

from __future__ import annotations

import numpy as np

from slopewise.core.numeric import Floats, Numbers


def cholesky(grams: Floats, clear: float) -> Numbers:
    """Turn the upper triangles of `grams` into R with `R' R = gram`. A zero column stays zero.

    Returns marks on those in which each column keeps the share `clear` of its square, once the
    earlier columns are taken out. Rounding swamps the others.
    """
    is_clear = np.ones(grams.shape[-1], bool)
    for j in range(len(grams)):
        row, least = grams[j, j:], clear * grams[j, j]
        if j:
            row -= np.einsum("in,ijn->jn", grams[:j, j], grams[:j, j:])
        is_clear &= row[0] >= least
        row *= 1 / np.sqrt(row[0] + (row[0] == 0))
    return is_clear


def rotate_in(roots: Floats, row: Floats, first: int = 0) -> None:
    """Add `row' row` to each `R' R` by Givens rotations. `row` is zero before `first`."""
    for j in range(first, len(roots)):
        upper, lower = roots[j, j:], row[j:]
        length = np.sqrt(upper[0] ** 2 + lower[0] ** 2)
        is_idle = length == 0
        cosine, sine = (upper[0] + is_idle) / (length + is_idle), lower[0] / (length + is_idle)
        upper[:], lower[:] = cosine * upper + sine * lower, cosine * lower - sine * upper


def back_substitute(upper: Floats, is_idle: Numbers) -> Floats:
    """Return `[inverse(R), inverse(R) B]` for `upper = [R, B]`, with zeros in the idle rows."""
    width = len(upper)
    solved = np.zeros(upper.shape)
    for j in reversed(range(width)):
        row = solved[j, j:]
        row[0], row[width - j :] = 1, upper[j, width:]
        row[1:] -= np.einsum("in,ijn->jn", upper[j, j + 1 : width], solved[j + 1 :, j + 1 :])
        row *= ~is_idle[j] / (upper[j, j] + is_idle[j])
    return solved
